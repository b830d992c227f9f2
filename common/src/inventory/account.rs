//! One AWS account: its roles, providers, stacks and EKS clusters.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{EksCluster, Listing, Lookup, Optional, Provider, Role, Stack};
use crate::arn::{Account, RoleKey};
use crate::issuer::Issuer;
use crate::observed::Observed;
use crate::with_gaps;

with_gaps! {
    /// In every map, a missing key means "not read", and never "nothing there".
    #[derive(Clone, Debug)]
    #[non_exhaustive]
    pub struct AwsAccount {
        pub id: Account,
        /// Every role, if they were listed.
        pub roles: Listing<BTreeMap<RoleKey, Role>>,
        /// Roles that were looked up by name.
        pub named_roles: BTreeMap<RoleKey, Observed<Role>>,
        pub role_details: BTreeMap<RoleKey, Observed<RoleDetails>>,
        pub providers: Listing<Vec<Provider>>,
        /// What each provider takes, by its issuer.
        pub audiences: Optional<BTreeMap<Issuer, Observed<Vec<String>>>>,
        /// eksctl's stacks, by region.
        pub stacks: BTreeMap<String, Listing<Vec<Stack>>>,
        /// By region.
        pub eks_clusters: BTreeMap<String, Listing<Vec<EksCluster>>>,
    }
}

impl AwsAccount {
    /// With nothing read yet.
    pub fn new(id: Account) -> Self {
        Self {
            id,
            roles: Listing::NotRead,
            named_roles: BTreeMap::new(),
            role_details: BTreeMap::new(),
            providers: Listing::NotRead,
            audiences: Optional::default(),
            stacks: BTreeMap::new(),
            eks_clusters: BTreeMap::new(),
        }
    }

    pub fn role(&self, key: &RoleKey) -> Lookup<'_, Role> {
        match Lookup::from(self.named_roles.get(key)) {
            Lookup::NotRead => self.roles.get(key),
            looked_up => looked_up,
        }
    }

    pub fn details(&self, key: &RoleKey) -> Lookup<'_, RoleDetails> {
        self.role_details.get(key).into()
    }

    pub fn stacks_in(&self, region: &str) -> &Listing<Vec<Stack>> {
        self.stacks.get(region).unwrap_or(&Listing::NotRead)
    }

    pub fn eks_clusters_in(&self, region: &str) -> &Listing<Vec<EksCluster>> {
        self.eks_clusters.get(region).unwrap_or(&Listing::NotRead)
    }

    /// The stacks of every region that could be read.
    pub fn stacks_seen(&self) -> impl Iterator<Item = &Stack> {
        self.stacks.values().flat_map(Listing::seen)
    }
}

/// A role with what only `GetRole` shows.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RoleDetails {
    pub role: Role,
    pub tags: BTreeMap<String, String>,
    pub last_used: Option<Timestamp>,
    /// False where the reply had no record of use at all, not even an empty one.
    pub(crate) is_use_known: bool,
}

#[cfg(feature = "unstable")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LastUse {
    NotRead,
    /// In the 400 days that IAM remembers.
    Never,
    At(Timestamp),
}

#[cfg(feature = "unstable")]
impl LastUse {
    pub fn of(details: Lookup<'_, RoleDetails>) -> Self {
        match details.present().filter(|it| it.is_use_known) {
            Some(details) => details.last_used.map_or(Self::Never, Self::At),
            None => Self::NotRead,
        }
    }
}

impl RoleDetails {
    pub fn new(role: Role) -> Self {
        Self {
            role,
            tags: BTreeMap::new(),
            last_used: None,
            is_use_known: true,
        }
    }
}

/// The stack, made by anyone, that has a role among its resources.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StackResource {
    pub stack: String,
    pub region: String,
}
