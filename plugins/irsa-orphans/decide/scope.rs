//! Which roles are judged, and what more must be read to judge them.

use std::collections::BTreeSet;

use common::arn::RoleArn;
use common::diagnosis::{Diagnoser, FromEks, Want};
use common::inventory::{Lookup, Purpose, Role, Stack};
use common::issuer::Issuer;
use common::service_account::ServiceAccountName;
use common::standing::Standing;

use super::case::Case;
use super::facts::KopsOwner;
use super::index::{Index, Use};

use super::{Observation, Request};

pub(super) struct Scope<'a> {
    pub request: &'a Request,
    pub observation: &'a Observation,
    pub index: Index<'a>,
}

impl<'a> Scope<'a> {
    pub(super) fn new(request: &'a Request, observation: &'a Observation) -> Self {
        Self {
            request,
            observation,
            index: Index::new(observation),
        }
    }

    /// Before any narrowing by name.
    pub(super) fn all(&self) -> impl Iterator<Item = &'a Role> {
        self.observation
            .home()
            .roles
            .seen()
            .filter(|(key, role)| self.covers_by_trust(role) || (self.index.knows(key) && self.covers_by_name(role)))
            .map(|(_, role)| role)
    }

    pub(super) fn selected(&self) -> impl Iterator<Item = &'a Role> {
        self.all()
            .filter(|role| self.request.includes(role.arn.name()) && !self.is_excluded(role))
    }

    fn covers_by_trust(&self, role: &Role) -> bool {
        role.trust
            .trusted_issuers()
            .any(|issuer| self.observation.has_read_cluster_with(issuer))
            || (self.request.pod_identity && role.trust.trusts_pod_identity())
            || (self.request.all_clusters && role.trust.grants().iter().any(|grant| grant.kubernetes))
    }

    fn covers_by_name(&self, role: &Role) -> bool {
        let by_stack = self.index.stack_of(&role.arn).is_some_and(|stack| {
            matches!(stack.purpose, Purpose::ServiceAccount(_) | Purpose::Addon(_))
                && self
                    .observation
                    .clusters()
                    .iter()
                    .any(|cluster| cluster.identity.has_stack(stack))
        });
        let by_eks = self
            .index
            .uses_of(&role.arn)
            .iter()
            .any(|(_, by)| matches!(by, Use::Addon(_) | Use::PodIdentity(_)));
        by_stack || by_eks
    }

    fn is_excluded(&self, role: &Role) -> bool {
        !self.request.excluded.is_empty() && self.request.excluded.spare(&self.names_of(role))
    }

    /// All that `--exclude` may call a role by: its name, its ARN, and each of its ServiceAccounts.
    pub(super) fn names_of(&self, role: &Role) -> Vec<String> {
        spellings(&role.arn)
            .into_iter()
            .chain(self.service_accounts_of(role).iter().map(ToString::to_string))
            .collect()
    }

    /// Those that it trusts, was made for, or is used by.
    pub(super) fn service_accounts_of(&self, role: &Role) -> BTreeSet<ServiceAccountName> {
        let mut service_accounts: BTreeSet<_> = role.trust.grants().into_iter().flat_map(|grant| grant.named).collect();
        let stack = self.index.stack_of(&role.arn);
        service_accounts.extend(stack.and_then(|it| it.service_account().or_else(|| it.pod_identity_account())));
        let details = self.observation.home().details(&role.arn.key()).present();
        service_accounts.extend(details.and_then(KopsOwner::of).map(|owner| owner.service_account));
        for (_, by) in self.index.uses_of(&role.arn) {
            if let Use::Annotation(name, _) | Use::PodIdentity(name) = by {
                service_accounts.insert((*name).clone());
            }
        }
        service_accounts
    }

    /// Roles that nothing is seen to use. Where ServiceAccounts could not be read that would be all of
    /// them, and no closer look could settle any.
    fn is_suspect(&self, role: &Role) -> bool {
        let mut blind = self
            .observation
            .clusters()
            .iter()
            .filter(|cluster| !cluster.service_accounts.is_whole());
        let is_hopeless = blind.any(|it| {
            role.trust
                .grants()
                .iter()
                .any(|grant| it.identity.has_issuer(&grant.issuer))
        });
        !self.index.is_used(&role.arn) && !is_hopeless
    }

    /// Not yet, while it is open whether the cluster of one of its issuers is alive.
    fn may_be_orphan(&self, role: &Role) -> bool {
        let is_open = |issuer: &Issuer| {
            matches!(
                self.observation.standing(self.request, issuer),
                Standing::Unproven | Standing::Unreadable(_)
            )
        };
        Case::new(self, role).is_some_and(|case| {
            !case.grants.iter().any(|grant| is_open(&grant.issuer))
                && !case.is_unknown_whatever_its_details(&case.evidence())
        })
    }

    /// The issuers that the selected roles trust, and under `--all-clusters` those of all providers.
    fn issuers(&self) -> BTreeSet<Issuer> {
        let mut issuers: BTreeSet<_> = self
            .selected()
            .flat_map(|role| role.trust.trusted_issuers())
            .cloned()
            .collect();
        if self.request.all_clusters {
            issuers.extend(
                self.observation
                    .home()
                    .providers
                    .seen()
                    .map(|provider| provider.issuer.clone()),
            );
        }
        issuers
    }
}

pub(super) fn spellings(role: &RoleArn) -> [String; 3] {
    [
        role.name().to_owned(),
        role.to_string(),
        role.without_path().to_string(),
    ]
}

/// The suspects that may prove to be orphans, and unused roles that were named, as far as they have not been looked at.
pub fn roles_wanting_details<'a>(request: &'a Request, observation: &'a Observation) -> Vec<&'a Role> {
    let scope = Scope::new(request, observation);
    let is_named_and_idle = |role: &Role| request.names(role.arn.name()) && scope.index.is_idle(&role.arn);
    let is_new = |role: &Role| observation.home().details(&role.arn.key()) == Lookup::NotRead;

    scope
        .selected()
        .filter(|role| {
            is_new(role)
                && ((scope.is_suspect(role) && (request.names(role.arn.name()) || scope.may_be_orphan(role)))
                    || is_named_and_idle(role))
        })
        .collect()
}

/// Only its template tells whether a role's pattern was meant to leave out the ServiceAccount that has it.
pub fn stacks_wanting_templates<'a>(request: &'a Request, observation: &'a Observation) -> Vec<&'a Stack> {
    let scope = Scope::new(request, observation);
    for role in scope
        .selected()
        .filter(|role| role.trust.trusted_issuers().any(|it| role.trust.has_pattern_on(it)))
    {
        for (cluster, by) in scope.index.uses_of(&role.arn) {
            if let Use::Annotation(name, _) = by {
                scope.index.fault_of(*cluster, name, &role.arn);
            }
        }
    }
    let wants: BTreeSet<_> = scope.index.diagnosers.iter().flat_map(Diagnoser::take_wants).collect();
    let is_wanted = |stack: &&Stack| wants.contains(&Want::Eks(FromEks::Template(stack.id.clone())));
    observation.home().stacks_seen().filter(is_wanted).collect()
}

/// Naming a role lifts the `no-owner` hold, so first make sure that no other stack has it.
pub fn roles_wanting_their_stack<'a>(request: &'a Request, observation: &'a Observation) -> Vec<&'a Role> {
    if request.named.is_empty() {
        return Vec::new();
    }
    let scope = Scope::new(request, observation);
    let is_eksctls = |role: &Role| {
        scope
            .index
            .stack_of(&role.arn)
            .is_some_and(|stack| stack.fits_age_of(role))
    };
    scope
        .selected()
        .filter(|role| scope.is_suspect(role) && !is_eksctls(role))
        .collect()
}

/// A region that cannot be read holds the roles that trust an issuer there, and must not hold the others.
pub fn regions_with_other_stacks<'a>(observation: &'a Observation, home_region: &'a str) -> BTreeSet<&'a str> {
    let readable = observation.home().stacks.iter().filter(|(_, stacks)| stacks.is_whole());
    readable
        .map(|(region, _)| region.as_str())
        .chain([home_region])
        .collect()
}

pub fn regions_without_stacks(request: &Request, observation: &Observation) -> BTreeSet<String> {
    let issuers = Scope::new(request, observation).issuers();
    let of_issuers = issuers.iter().filter_map(|issuer| observation.home().region_of(issuer));
    let of_clusters = observation
        .clusters()
        .iter()
        .filter_map(|it| Some(it.identity.eks.as_ref()?.region.as_str()));
    let is_any_in_doubt = !super::pod_identity::roles_in_doubt(request, observation).is_empty();
    let enabled = observation
        .eks_uses
        .regions
        .seen()
        .filter(|_| is_any_in_doubt)
        .map(String::as_str);
    let is_new = |region: &&str| !observation.home().stacks.contains_key(*region);
    of_issuers
        .chain(of_clusters)
        .chain(enabled)
        .filter(is_new)
        .map(str::to_owned)
        .collect()
}

/// Regions where a cluster that was not read may hold an issuer, or bear a stack's cluster name.
pub fn regions_with_unread_clusters(request: &Request, observation: &Observation) -> BTreeSet<String> {
    let scope = Scope::new(request, observation);
    let mut regions = BTreeSet::new();
    for issuer in scope
        .issuers()
        .iter()
        .filter(|issuer| !observation.has_read_cluster_with(issuer))
    {
        regions.extend(observation.home().region_of(issuer).map(str::to_owned));
    }
    for stack in scope.selected().filter_map(|role| scope.index.stack_of(&role.arn)) {
        if !observation
            .clusters()
            .iter()
            .any(|cluster| cluster.identity.has_stack(stack))
        {
            regions.insert(stack.region.clone());
        }
    }
    regions
}

pub fn issuers_wanting_proof(request: &Request, observation: &Observation) -> Vec<Issuer> {
    let is_unproven = |issuer: &Issuer| matches!(observation.standing(request, issuer), Standing::Unproven);
    Scope::new(request, observation)
        .issuers()
        .into_iter()
        .filter(is_unproven)
        .collect()
}
