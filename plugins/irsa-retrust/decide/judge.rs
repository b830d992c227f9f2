//! The verdict on one role.

use common::chain::{self, Question, Source};
use common::diagnosis::is_eks;
use common::inventory::Role;
use common::issuer::Issuer;
use common::service_account::{ServiceAccountName, is_namespace};
use common::standing::{self, Standing};
use common::trust::{Refusal, Transferred, TrustPolicy};

use super::scope::Scope;
use super::{Change, Item, Life, Observation, Reason, Request, Status, Verdict};

pub(super) fn standing<'a>(request: &Request, observation: &'a Observation, issuer: &Issuer) -> Standing<'a> {
    standing::standing(
        &observation.inventory,
        &observation.proofs,
        &request.issuers_gone,
        issuer,
    )
}

impl Scope<'_> {
    /// `None` for a role that neither this cluster nor another would let its ServiceAccounts use.
    pub(super) fn survey(&self, role: &Role) -> Option<Item> {
        let names = self.service_accounts_of(role);
        let refused = names.iter().filter(|name| self.is_refused_here(role, name));
        let mut sources: Vec<_> = refused
            .flat_map(|name| chain::admitting_issuers(role, self.cluster, Question::about(name)))
            .collect();
        let trusts_here = role.trust.grants().iter().any(|grant| grant.issuer == *self.here);
        if names.is_empty() && !trusts_here {
            // An add-on's stack does not say which ServiceAccount it is for.
            sources.extend(
                role.trust
                    .grants()
                    .into_iter()
                    .filter(|grant| grant.kubernetes && !self.cluster.identity.has_issuer(&grant.issuer))
                    .map(|grant| grant.issuer),
            );
        }

        let verdict = match sources.last() {
            Some(issuer) => Verdict::Blocked(Reason::SourceNeeded(Source::new(self.home, issuer))),
            None if trusts_here && names.iter().all(|name| !self.is_refused_here(role, name)) => self
                .require_provider()
                .map_or_else(Verdict::Blocked, |()| Verdict::Trusted),
            None => return None,
        };
        Some(self.item(role, verdict))
    }

    pub(super) fn judge(&self, role: &Role) -> Item {
        match self.change(role) {
            Ok((verdict, admitted)) => {
                let namespaces = admitted
                    .iter()
                    .filter_map(|subject| Some(Refusal::plain_subject(subject).split_once('/')?.0.to_owned()));
                let missing_namespaces = namespaces
                    .filter(|name| is_namespace(name) && self.cluster.namespaces.get(name).is_absent())
                    .collect();
                Item {
                    missing_namespaces,
                    ..self.item(role, verdict)
                }
            }
            Err(reason) => self.item(role, Verdict::Blocked(reason)),
        }
    }

    fn item(&self, role: &Role, verdict: Verdict) -> Item {
        Item {
            stack: self.stack_of(role).map(|stack| stack.name.clone()),
            other_stack: self.other_stack_of(role),
            ..Item::new(role, verdict)
        }
    }

    /// Also gives the subjects that it newly admits.
    fn change(&self, role: &Role) -> Result<(Verdict, Vec<String>), Reason> {
        let carried = self
            .request
            .from
            .as_ref()
            .map(|old| self.carry(role, old))
            .transpose()?
            .filter(|it| it.is_changed);
        let policy = carried
            .as_ref()
            .map_or_else(|| role.trust.clone(), |it| TrustPolicy::parse(&it.policy.to_string()));
        let dead = self.request.drop.as_ref().filter(|dead| policy.is_about(dead));
        let dropped = dead
            .map(|dead| self.drop(role, &policy, dead))
            .transpose()?
            .filter(|it| it.is_changed);

        let admitted = carried.as_ref().map(|it| it.admitted.clone()).unwrap_or_default();
        let (status, result) = match (carried, dropped) {
            (None, None) => return Ok((Verdict::Trusted, admitted)),
            (Some(carried), None) => (Status::Add, carried),
            (None, Some(dropped)) => (Status::Drop, dropped),
            (Some(_), Some(dropped)) => (Status::Replace, dropped),
        };
        Ok((
            Verdict::Change(Change {
                status,
                after: result.policy,
            }),
            admitted,
        ))
    }

    fn carry(&self, role: &Role, old: &Issuer) -> Result<Transferred, Reason> {
        let carried = role
            .trust
            .carried_over(&self.home.id, old, self.here)
            .map_err(Reason::Unsupported)?;
        self.require_provider()?;
        if carried.is_wide && !self.request.names(&role.arn) {
            Err(Reason::WideTrust)
        } else {
            Ok(carried)
        }
    }

    fn require_provider(&self) -> Result<(), Reason> {
        if self
            .home
            .providers
            .find(|provider| provider.issuer == *self.here)
            .is_absent()
        {
            return Err(Reason::ProviderMissing(self.cluster.identity.clone().into()));
        }
        Ok(())
    }

    fn drop(&self, role: &Role, policy: &TrustPolicy, dead: &Issuer) -> Result<Transferred, Reason> {
        if let Some((_, context)) = self
            .request
            .answering
            .iter()
            .find(|(issuer, _)| issuer.same_cluster(dead))
        {
            return Err(Reason::ClusterAlive(Life::Cluster(context.clone())));
        }
        match standing(self.request, self.observation, dead) {
            Standing::Gone(_) => Ok(()),
            Standing::Read(_) => Err(Life::Cluster(self.cluster.identity.name().to_owned())),
            Standing::Unread(cluster) => Err(Life::Cluster(cluster.name.clone())),
            Standing::Foreign => Err(Life::Unproven(dead.clone())),
            Standing::Unproven | Standing::Unreadable(_) => Err(Life::Unreadable),
        }
        .map_err(Reason::ClusterAlive)?;

        let dropped = policy.without_issuer(dead).map_err(Reason::Unsupported)?;
        let after = TrustPolicy::parse(&dropped.policy.to_string());
        let names = self.service_accounts_of(role);
        let has_grant_here = |name: &ServiceAccountName| {
            chain::may_admit(&after, &self.home.id, self.cluster, self.here, Question::about(name))
        };
        let has_association =
            |name: &ServiceAccountName| after.trusts_pod_identity() && self.diagnoser.associations.contains_key(name);
        // A ConfigMap that could not be read may give the role to a ServiceAccount too.
        if !self.cluster.webhook.is_whole() && !is_eks(&self.cluster.identity) {
            return Err(Reason::ClusterAlive(Life::Unreadable));
        }
        // An add-on's stack does not say which ServiceAccount it is for.
        let is_waiting = names.is_empty()
            && self.stack_of(role).is_some()
            && !after.trusts_pod_identity()
            && after.grants().iter().all(|it| it.issuer != *self.here);
        let loses_grant = |issuer: &Issuer| {
            is_waiting
                || names
                    .iter()
                    .any(|name| self.admits(role, issuer, name) && !has_grant_here(name) && !has_association(name))
        };
        // The policy may have the issuer under its other host.
        let mut spellings = role
            .trust
            .grants()
            .into_iter()
            .map(|grant| grant.issuer)
            .filter(|it| it.same_cluster(dead));
        if let Some(issuer) = spellings.find(loses_grant) {
            return Err(Reason::NotCarried(Source::new(self.home, &issuer)));
        }
        if dropped.has_allow && (!after.grants().is_empty() || after.other_principals_of(&role.arn).next().is_some()) {
            Ok(dropped)
        } else {
            Err(Reason::LastStatement)
        }
    }
}
