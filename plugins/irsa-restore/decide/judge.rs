//! The status of one ServiceAccount, and the smallest write that fixes it.

use std::collections::BTreeMap;

use common::arn::RoleArn;
use common::chain::{self, Chain, Fault, Link, Question, Refusal};
use common::inventory::{Lookup, Namespace, ServiceAccount, Stack};
use common::service_account::{AUDIENCE_ANNOTATION, ROLE_ANNOTATION, ServiceAccountName};

use super::credentials::Credentials;
use super::facts::placement;
use super::judgement::Verdict;
use super::wanted::Candidate;
use super::{
    CurrentRole, Judgement, MANAGED_BY, Metadata, NameProblem, Owner, Reason, Rules, Source, Status, Wanted, Write,
};

pub(super) struct Case<'a> {
    pub rules: &'a Rules<'a>,
    pub wanted: &'a Wanted,
    pub live: Option<&'a ServiceAccount>,
    pub current_role: Option<&'a str>,
    candidate: Option<&'a Candidate>,
    /// The candidate, as IAM spells it.
    pub role: Option<RoleArn>,
    /// To that role, by IRSA.
    pub chain: Option<Chain>,
}

impl Rules<'_> {
    /// `live` is given apart from the observation, so that `apply` can judge again after a conflict.
    pub fn judge(&self, wanted: &Wanted, live: Option<&ServiceAccount>) -> Judgement {
        Case::new(self, wanted, live).judge()
    }

    pub(super) fn live(&self, name: &ServiceAccountName) -> Option<&ServiceAccount> {
        self.observation.cluster.service_accounts.get(name).present()
    }

    pub(super) fn follow(&self, question: Question<'_>) -> Chain {
        chain::follow(&self.observation.inventory, &self.observation.cluster, question)
    }

    /// Where only a trust policy names a ServiceAccount, it may get its role without an annotation.
    fn current_role<'a>(&'a self, wanted: &Wanted, live: Option<&'a ServiceAccount>) -> Option<&'a str> {
        let annotated = live.and_then(ServiceAccount::role);
        if annotated.is_some() || wanted.source != Source::TrustPolicy {
            return annotated;
        }
        let mapped = self
            .observation
            .cluster
            .webhook
            .whole()
            .and_then(|map| map.role_of(&wanted.name));
        let is_candidate = |text: &&str| wanted.roles.iter().any(|it| names(text, &it.arn));
        mapped.or_else(|| self.workloads.role_in_templates(&wanted.name).filter(is_candidate))
    }

    /// IAM's spelling, where IAM was asked.
    fn exact_arn(&self, candidate: &Candidate, current_role: Option<&str>) -> RoleArn {
        if let Some(role) = self.observation.inventory.role(&candidate.arn).present() {
            return role.arn.clone();
        }
        // People write attachRoleARN without its path. Only IAM's word takes a path off a live annotation.
        let may_lack_its_path = candidate.stack.is_none() && !candidate.arn.has_path();
        match current_role.and_then(RoleArn::parse) {
            Some(live) if may_lack_its_path && live.has_path() && live.same_role(&candidate.arn) => live,
            _ => candidate.arn.clone(),
        }
    }
}

fn names(annotation: &str, role: &RoleArn) -> bool {
    role.account()
        .role_meant_by(annotation)
        .is_some_and(|meant| meant.same_role(role))
}

impl<'a> Case<'a> {
    pub(super) fn new(rules: &'a Rules<'a>, wanted: &'a Wanted, live: Option<&'a ServiceAccount>) -> Self {
        let current_role = rules.current_role(wanted, live);
        // Among several roles, the one in use is the one that was meant.
        let candidate = match wanted.roles.as_slice() {
            [only] => Some(only),
            several => several
                .iter()
                .find(|it| current_role.is_some_and(|current| names(current, &it.arn))),
        };
        let role = candidate.map(|candidate| rules.exact_arn(candidate, current_role));
        let mut case = Self {
            rules,
            wanted,
            live,
            current_role,
            candidate,
            role,
            chain: None,
        };
        case.chain = case
            .role
            .as_ref()
            .map(|role| rules.follow(case.question().with_role(role)));
        case
    }

    pub(super) fn judge(&self) -> Judgement {
        let Verdict {
            status,
            reason,
            write,
            credentials,
        } = self.verdict();
        let stack = self.candidate.and_then(|it| it.stack.clone());
        let is_created = matches!(write, Some(Write::Create { .. }));
        Judgement {
            status,
            reason,
            write,
            credentials,
            stack: stack.or_else(|| self.wanted.dead_stack.clone()),
            exists: self.live.is_some(),
            current_role: self.current_role.map(str::to_owned),
            current_role_state: (status == Status::Conflict).then(|| self.current_role_state()),
            owner: self.live.and_then(Owner::of),
            unchecked: self.chain.as_ref().is_some_and(Chain::role_is_unreadable),
            is_outside_pattern: self.is_outside_pattern(),
            is_association_untrusted: self.is_association_untrusted(),
            had_no_automount: is_created && self.rules.workloads.lack_api_token(&self.wanted.name),
            role: self.role.clone(),
        }
    }

    /// With the audience that it will have after the repair.
    pub(super) fn question(&self) -> Question<'a> {
        let declared = self
            .wanted
            .metadata
            .annotations
            .get(AUDIENCE_ANNOTATION)
            .filter(|_| !self.wanted.role_only);
        Question::about(&self.wanted.name).with_audience(declared.map(String::as_str).or_else(|| self.live?.audience()))
    }

    pub(super) fn stack(&self) -> Option<&'a Stack> {
        self.candidate?.stack.as_deref()
    }

    pub(super) fn irsa_fault(&self) -> Option<&Fault> {
        self.chain.as_ref()?.role_fault()
    }

    fn verdict(&self) -> Verdict {
        if let Some(verdict) = self.under_pod_identity() {
            return verdict;
        }
        if self.wanted.role_only {
            return self.role_only();
        }
        if self.rules.request.existing_only && self.live.is_none() {
            return Verdict::skipped(Reason::ExistingOnly);
        }
        if let Some(other) = self.other_user_of_role() {
            return Verdict::blocked(Reason::RoleOfAnother(other.clone()));
        }
        let verdict = match self
            .working_role()
            .and_then(|role| self.check_namespace().map(|()| role))
        {
            Ok(role) => self.repair(role),
            Err(reason) => return Verdict::blocked(reason),
        };
        match self.unconfirmed() {
            Some(reason) if verdict.write.is_some() => Verdict::blocked(reason),
            _ => verdict,
        }
    }

    /// It is never written, but it is checked.
    fn role_only(&self) -> Verdict {
        let role = match self.working_role() {
            Ok(role) => role,
            Err(reason) => return Verdict::blocked(reason),
        };
        let (workloads, name) = (&self.rules.workloads, &self.wanted.name);
        let gets_no_role = match (self.live, self.current_role) {
            (None, _) => workloads.run_as(name),
            (Some(_), None) => workloads.wait_for_a_role(name),
            (Some(_), Some(_)) => {
                workloads.run_as(name)
                    && matches!(self.current_role_state(), CurrentRole::Fails(_) | CurrentRole::NoArn)
                    && !self.is_outside_pattern()
            }
        };
        if gets_no_role {
            return Verdict::blocked(Reason::RoleOnly);
        }
        let has_this_role = self.current_role == Some(&role.to_string());
        Verdict::skipped(Reason::RoleOnly).giving(self.credentials(role).filter(|_| has_this_role))
    }

    /// What cannot be read or judged does not block.
    fn working_role(&self) -> Result<&RoleArn, Reason> {
        let Wanted {
            name,
            roles,
            dead_stack,
            ..
        } = self.wanted;
        if ServiceAccountName::new(&name.namespace, &name.name).is_none() {
            return Err(Reason::BadTag);
        }
        let role = self.role.as_ref().ok_or_else(|| match dead_stack {
            _ if roles.len() > 1 => Reason::Ambiguous(roles.iter().map(|it| it.arn.clone()).collect()),
            Some(stack) => Reason::StackUnusable(stack.status.clone()),
            None => Reason::NoStack(self.name_problem()),
        })?;
        let is_confirmed = self.chain.as_ref().is_some_and(|chain| chain.role == Link::Holds);
        if let Some(status) = self.candidate.and_then(Candidate::doubt).filter(|_| !is_confirmed) {
            return Err(Reason::StackUnusable(status.clone()));
        }
        match self.irsa_fault() {
            Some(Fault::ProviderMissing(_) | Fault::ProviderAudience { .. }) if !is_confirmed => Ok(role),
            Some(fault) if !self.is_outside_pattern() => Err(Reason::Role(fault.clone())),
            _ => Ok(role),
        }
    }

    fn name_problem(&self) -> Option<NameProblem> {
        let observation = self.rules.observation;
        let cluster = &observation.cluster.identity.eks.as_ref()?.name;
        let name = Stack::eksctl_name(cluster, &self.wanted.name);
        if !Stack::is_valid_name(&name) {
            return Some(NameProblem::Invalid(name));
        }
        let mut others = self
            .rules
            .request
            .declared
            .iter()
            .flatten()
            .filter(|it| it.name != self.wanted.name);
        let is_taken = observation.inventory.home.stacks_seen().any(|stack| stack.name == name)
            || others.any(|entry| entry.attach_role.is_none() && Stack::eksctl_name(cluster, &entry.name) == name);
        is_taken.then_some(NameProblem::Taken(name))
    }

    /// Whether the role turns it away, and admits others by a pattern. Only the template tells if that was meant.
    pub(super) fn may_be_outside_pattern(&self) -> bool {
        let observation = self.rules.observation;
        let role = self
            .role
            .as_ref()
            .and_then(|arn| observation.inventory.role(arn).present());
        let has_pattern = role.zip(observation.cluster.identity.issuer.as_ref());
        matches!(self.irsa_fault(), Some(Fault::Untrusted(Refusal::OtherSubject(_))))
            && has_pattern.is_some_and(|(role, issuer)| role.trust.has_pattern_on(issuer))
    }

    fn is_outside_pattern(&self) -> bool {
        let cluster = &self.rules.observation.cluster;
        let by_template = || {
            let stack = self.stack()?;
            let trust = self
                .rules
                .observation
                .template(stack)?
                .trust_policy(placement(stack, self.role.as_ref()?))?;
            Some(chain::is_outside_pattern(&trust, cluster, self.question()))
        };
        self.may_be_outside_pattern() && by_template() == Some(true)
    }

    fn namespace(&self) -> Lookup<'_, Namespace> {
        self.rules
            .observation
            .cluster
            .namespaces
            .get(&self.wanted.name.namespace)
    }

    pub(super) fn check_namespace(&self) -> Result<(), Reason> {
        let may_create = self.rules.request.may_create_namespace(&self.wanted.name);
        match self.namespace() {
            Lookup::Absent if self.live.is_none() && !may_create => Err(Reason::NamespaceMissing),
            Lookup::Present(namespace) if namespace.is_terminating => Err(Reason::NamespaceTerminating),
            _ => Ok(()),
        }
    }

    fn credentials(&self, role: &RoleArn) -> Option<Credentials> {
        let cluster = &self.rules.observation.cluster;
        (!self.is_outside_pattern()).then(|| Credentials::Irsa {
            role: role.clone(),
            audience: chain::audience(cluster, self.question()).map(str::to_owned),
            may_have_association: !self.association().is_absent(),
        })
    }

    fn repair(&self, role: &RoleArn) -> Verdict {
        let mut metadata = self.wanted.metadata_with(Some(role));
        let is_in_conflict = self.current_role.is_some_and(|current| !names(current, role));
        if is_in_conflict && !self.rules.request.override_existing {
            return Verdict::of(Status::Conflict, None);
        }
        let verdict = |status, write| Verdict::of(status, write).giving(self.credentials(role));
        let Some(live) = self.live else {
            let status = if is_in_conflict {
                Status::Conflict
            } else {
                Status::Missing
            };
            return verdict(status, Some(self.creation(metadata)));
        };
        let keep_differing = |wanted: &mut BTreeMap<String, String>, live: &BTreeMap<String, String>| {
            wanted.retain(|key, value| live.get(key) != Some(value));
        };
        keep_differing(&mut metadata.labels, &live.labels);
        keep_differing(&mut metadata.annotations, &live.annotations);
        if self.current_role == Some(&role.to_string()) {
            metadata.annotations.remove(ROLE_ANNOTATION);
        }
        let status = match self.current_role {
            None => Status::Unannotated,
            Some(_) if is_in_conflict => Status::Conflict,
            Some(_) if metadata == Metadata::default() => return verdict(Status::Ok, None),
            Some(_) => Status::Drifted,
        };
        let resource_version = live.resource_version.clone();
        verdict(
            status,
            Some(Write::Patch {
                metadata,
                resource_version,
                is_applied: live.is_applied,
            }),
        )
    }

    pub(super) fn creation(&self, mut metadata: Metadata) -> Write {
        // eksctl deletes only ServiceAccounts with this label.
        if self.wanted.source != Source::TrustPolicy {
            metadata.labels.insert(MANAGED_BY.to_owned(), "eksctl".to_owned());
        }
        Write::Create {
            metadata,
            pull_secrets: self.rules.workloads.inherited_pull_secrets(&self.wanted.name),
            with_namespace: self.namespace().is_absent(),
        }
    }

    fn current_role_state(&self) -> CurrentRole {
        let observation = self.rules.observation;
        let (home, cluster) = (&observation.inventory.home.id, &observation.cluster.identity);
        let Some(role) = self.current_role.and_then(|text| chain::role_in(text, home, cluster)) else {
            return CurrentRole::NoArn;
        };
        let chain = self.rules.follow(Question::about(&self.wanted.name).with_role(&role));
        match chain.role_fault() {
            Some(fault) => CurrentRole::Fails(fault.clone()),
            None if chain.role_works() => CurrentRole::Works,
            None => CurrentRole::Unchecked,
        }
    }

    /// A typing mistake in a trust policy names a ServiceAccount that was never meant to exist.
    fn other_user_of_role(&self) -> Option<&ServiceAccountName> {
        let is_in_doubt = self.wanted.source == Source::TrustPolicy && self.current_role.is_none();
        let role = self
            .role
            .as_ref()
            .filter(|_| is_in_doubt && self.rules.request.name.is_none())?;
        let all = self.rules.observation.cluster.service_accounts.seen();
        let mut users = all
            .filter(|(_, live)| live.role().is_some_and(|text| names(text, role)))
            .map(|(name, _)| name);
        users.find(|name| {
            matches!(
                self.rules.follow(Question::about(name).with_role(role)).trust,
                Link::Broken(_)
            )
        })
    }

    /// A forgotten role may be a powerful one, so a trust policy alone is no reason to write.
    fn unconfirmed(&self) -> Option<Reason> {
        let Rules {
            request, observation, ..
        } = self.rules;
        if self.wanted.source != Source::TrustPolicy {
            None
        } else if !request.has_selection() {
            Some(Reason::Unconfirmed)
        } else {
            let may_be_mapped = !observation.cluster.webhook.is_whole() && self.current_role.is_none();
            (may_be_mapped && !request.override_existing).then_some(Reason::MappingUnread)
        }
    }
}
