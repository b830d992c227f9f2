//! The links in IAM: the role, its provider and its trust policy, and the refusals that are meant.

use std::collections::{BTreeSet, HashMap};

use super::{Diagnoser, FromEks, Route, Want};
use crate::arn::RoleArn;
use crate::chain::{self, Refusal, TrustCure, TrustCures};
use crate::inventory::{Listing, Lookup, Role};
use crate::issuer::Issuer;
use crate::service_account::ServiceAccountName;
use crate::template::Placement;
use crate::trust::Breadth;

pub const KEDA_OPERATOR: &str = "keda-operator";

/// What IAM makes of one route.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RoleLinks {
    pub role: LinkState,
    pub provider: LinkState,
    pub trust: LinkState,
    /// Whether an association's target role exists, and whether it admits the first.
    pub target: Option<[LinkState; 2]>,
    pub intended_refusal: Option<IntendedRefusal>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LinkState {
    Holds,
    Broken(RoleFault),
    /// A read that it rests on failed.
    Unreadable,
    /// It was not read, or cannot be judged.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RoleFault {
    Missing,
    ProviderMissing(Issuer),
    /// The provider does not list the token's audience.
    ProviderAudience {
        issuer: Issuer,
        audience: String,
    },
    Untrusted(Refusal),
}

/// Why a role that turns a ServiceAccount away is as it should be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntendedRefusal {
    /// KEDA's operator assumes the role as itself.
    Keda,
    /// Its stack was made with a `subjectPattern` that leaves out its own name, and nothing runs as it.
    SubjectPattern,
}

impl RoleLinks {
    const UNKNOWN: Self = Self {
        role: LinkState::Unknown,
        provider: LinkState::Unknown,
        trust: LinkState::Unknown,
        target: None,
        intended_refusal: None,
    };

    fn own_links(&self) -> [&LinkState; 3] {
        [&self.role, &self.provider, &self.trust]
    }

    /// The first thing that keeps a pod from the role, meant or not.
    pub fn obstacle(&self) -> Option<&RoleFault> {
        self.own_links().into_iter().find_map(LinkState::fault)
    }

    /// The same, unless it is meant.
    pub fn fault(&self) -> Option<&RoleFault> {
        self.obstacle()
            .filter(|it| self.intended_refusal.is_none() || !matches!(it, RoleFault::Untrusted(_)))
    }

    pub fn fault_of_target(&self) -> Option<&RoleFault> {
        self.target.iter().flatten().find_map(LinkState::fault)
    }

    /// Whether a pod is known to get nothing by this route.
    pub fn fails(&self) -> bool {
        self.obstacle().or(self.fault_of_target()).is_some()
    }

    /// True only if each link was checked, and holds.
    pub fn works(&self) -> bool {
        let mut all = self.own_links().into_iter().chain(self.target.iter().flatten());
        all.all(|link| *link == LinkState::Holds)
    }

    /// Whether a read of the role or its provider failed.
    pub fn is_unreadable(&self) -> bool {
        self.role != LinkState::Unknown && self.own_links().contains(&&LinkState::Unreadable)
    }
}

impl LinkState {
    pub fn fault(&self) -> Option<&RoleFault> {
        match self {
            Self::Broken(fault) => Some(fault),
            Self::Holds | Self::Unreadable | Self::Unknown => None,
        }
    }

    fn of(link: chain::Link) -> Self {
        use chain::Fault;
        match link {
            chain::Link::Holds => Self::Holds,
            chain::Link::Unreadable => Self::Unreadable,
            chain::Link::Broken(Fault::RoleMissing) => Self::Broken(RoleFault::Missing),
            chain::Link::Broken(Fault::ProviderMissing(issuer)) => Self::Broken(RoleFault::ProviderMissing(issuer)),
            chain::Link::Broken(Fault::ProviderAudience { issuer, audience }) => {
                Self::Broken(RoleFault::ProviderAudience { issuer, audience })
            }
            chain::Link::Broken(Fault::Untrusted(refusal)) => Self::Broken(RoleFault::Untrusted(refusal)),
            // No link in IAM has these faults.
            chain::Link::Broken(Fault::ServiceAccountMissing | Fault::NoRole | Fault::Malformed(_))
            | chain::Link::Unknown => Self::Unknown,
        }
    }
}

impl RoleFault {
    /// The same without what differs from one ServiceAccount to the next, so that many can share it.
    pub fn in_general(&self) -> String {
        self.as_released().in_general()
    }

    fn as_released(&self) -> chain::Fault {
        match self.clone() {
            Self::Missing => chain::Fault::RoleMissing,
            Self::ProviderMissing(issuer) => chain::Fault::ProviderMissing(issuer),
            Self::ProviderAudience { issuer, audience } => chain::Fault::ProviderAudience { issuer, audience },
            Self::Untrusted(refusal) => chain::Fault::Untrusted(refusal),
        }
    }
}

/// A clause about "the role".
impl std::fmt::Display for RoleFault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.as_released().fmt(f)
    }
}

impl<'a> Diagnoser<'a> {
    /// The links after a fault are still checked, as far as there is something to check.
    pub fn role_links(&self, name: &ServiceAccountName, route: &Route) -> RoleLinks {
        let mut links = self.links_without_intent(name, route);
        if !route.is_pod_identity() && links.trust.fault().is_some() {
            let has_pod = self.live(name).present().is_some_and(|it| it.plain_pod().is_some());
            links.intended_refusal = if !has_pod && !self.workloads.run_as(name) && self.is_outside_pattern(name, route)
            {
                Some(IntendedRefusal::SubjectPattern)
            } else {
                (name.name != KEDA_OPERATOR && self.admits_keda(route)).then_some(IntendedRefusal::Keda)
            };
        }
        links
    }

    fn links_without_intent(&self, name: &ServiceAccountName, route: &Route) -> RoleLinks {
        let (Some(role), Some(question)) = (&route.role, route.question(name)) else {
            return RoleLinks::UNKNOWN;
        };
        self.look_up(role);
        if !route.is_pod_identity() {
            self.want_provider(role);
        }
        let chain = chain::follow(self.inventory, self.cluster, question);
        let target = route.target_role().filter(|target| *target != role).map(|target| {
            self.look_up(target);
            chain::follow_to_target(self.inventory, self.cluster, name, role, target).map(LinkState::of)
        });
        RoleLinks {
            role: LinkState::of(chain.role),
            provider: LinkState::of(chain.provider),
            trust: LinkState::of(chain.trust),
            target,
            intended_refusal: None,
        }
    }

    /// Where the account's roles cannot be listed, each is asked for by name.
    pub fn look_up(&self, role: &RoleArn) -> Option<&'a Role> {
        let (account, key) = (self.inventory.account_of(role)?, role.key());
        let found = account.role(&key);
        if matches!(found, Lookup::NotRead | Lookup::Unreadable(_)) && !account.named_roles.contains_key(&key) {
            self.want(Want::Role(role.clone()));
        }
        found.present()
    }

    fn want_provider(&self, role: &RoleArn) {
        let unread = self
            .inventory
            .account_of(role)
            .filter(|it| it.providers == Listing::NotRead && it.audiences.0.is_empty());
        if let Some(account) = unread {
            self.want(Want::Provider(account.id.id.clone()));
        }
    }

    /// Whether the role's trust policy has exactly this ServiceAccount, on this cluster.
    pub fn names_exactly(&self, role: &Role, name: &ServiceAccountName) -> bool {
        let grants = role.trust.grants();
        grants
            .iter()
            .any(|grant| self.cluster.identity.has_issuer(&grant.issuer) && grant.named.contains(name))
    }

    pub fn want_home_roles(&self) {
        let home = &self.inventory.home;
        if !self.further.lacks_aws && home.roles == Listing::NotRead {
            self.want(Want::Roles(home.id.id.clone()));
        }
    }

    /// The roles of the run's account whose trust policy names it exactly, as far as they were listed.
    pub fn roles_that_name(&self, name: &ServiceAccountName) -> Vec<&'a Role> {
        let home = &self.inventory.home;
        let by_name = self.roles_by_subject.get_or_init(|| {
            let mut by_name = HashMap::<_, Vec<_>>::new();
            for (key, role) in home.roles.seen() {
                let here = role
                    .trust
                    .grants()
                    .into_iter()
                    .filter(|grant| self.cluster.identity.has_issuer(&grant.issuer));
                for name in here.flat_map(|grant| grant.named).collect::<BTreeSet<_>>() {
                    by_name.entry(name).or_default().push(key.clone());
                }
            }
            by_name
        });
        by_name
            .get(name)
            .into_iter()
            .flatten()
            .filter_map(|key| home.roles.get(key).present())
            .collect()
    }

    /// Whether its own stack was made with a `subjectPattern` that leaves it out. Only the template tells that from a
    /// later edit.
    pub fn is_outside_pattern(&self, name: &ServiceAccountName, route: &Route) -> bool {
        let by_template = || {
            let (role, issuer) = (route.role.as_ref()?, self.cluster.identity.issuer.as_ref()?);
            self.look_up(role).filter(|it| it.trust.has_pattern_on(issuer))?;
            let links = self.links_without_intent(name, route);
            if !matches!(
                links.trust,
                LinkState::Broken(RoleFault::Untrusted(Refusal::OtherSubject(_)))
            ) {
                return None;
            }
            let stack = self
                .stack_of(name, role)
                .filter(|it| it.service_account().as_ref() == Some(name))?;
            let trust = self.template(stack)?.trust_policy(Placement {
                stack_name: &stack.name,
                region: &stack.region,
                role,
            })?;
            Some(chain::is_outside_pattern(&trust, self.cluster, route.question(name)?))
        };
        by_template() == Some(true)
    }

    /// KEDA's operator assumes a workload's role as itself: with its own token, or from its own role.
    fn admits_keda(&self, route: &Route) -> bool {
        let Some(role) = route.role.as_ref().and_then(|role| self.look_up(role)) else {
            return false;
        };
        let named = role.trust.grants().into_iter().flat_map(|grant| grant.named);
        let mut operators = named
            .filter(|it| it.name == KEDA_OPERATOR)
            .chain(ServiceAccountName::new("keda", KEDA_OPERATOR));
        let as_operator = Route::by_irsa(&role.arn, None);
        if operators.any(|it| self.links_without_intent(&it, &as_operator).trust == LinkState::Holds) {
            return self.reach_of(role).and_then(|it| it.too_wide()) < Some(Breadth::Cluster);
        }
        let trusted_roles: Vec<_> = role
            .trust
            .other_principals_of(&role.arn)
            .filter_map(RoleArn::parse)
            .collect();
        !trusted_roles.is_empty()
            && self
                .roles_of_keda()
                .iter()
                .any(|own| trusted_roles.iter().any(|it| it.same_role(own)))
    }

    fn roles_of_keda(&self) -> Vec<RoleArn> {
        self.want(Want::ServiceAccountsNamed(KEDA_OPERATOR.to_owned()));
        self.want_all_associations();
        let service_accounts = self
            .further
            .namesakes
            .0
            .values()
            .flat_map(Listing::seen)
            .chain(self.cluster.service_accounts.seen());
        let operators = service_accounts.filter(|(name, _)| name.name == KEDA_OPERATOR);
        let associations = self
            .cluster
            .associations
            .seen()
            .filter(|it| it.service_account.name == KEDA_OPERATOR);
        let annotated = operators.filter_map(|(_, it)| RoleArn::parse(it.role()?));
        annotated
            .chain(associations.flat_map(|it| it.roles.seen().cloned()))
            .collect()
    }

    /// What would mend the route's trust. `cures` sees to it that only one of a run's cures writes each role.
    pub fn trust_cure(&self, name: &ServiceAccountName, route: &Route, cures: &mut TrustCures) -> TrustCure {
        let (Some(role), Some(question)) = (&route.role, route.question(name)) else {
            return TrustCure::ByHand;
        };
        let cure = cures.next(
            self.inventory,
            self.cluster,
            question,
            self.is_tied_by_stack(name, role),
        );
        if let TrustCure::Retrust { source, .. } = &cure
            && let Some(region) = self.inventory.home.region_of(&source.issuer)
        {
            self.want(Want::Eks(FromEks::Clusters(region.to_owned())));
        }
        cure
    }
}
