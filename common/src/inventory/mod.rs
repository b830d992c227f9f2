//! Plain data about AWS accounts and clusters. [`crate::read`] fills it, and the plugins' rules judge it.

mod account;
mod cluster;
#[cfg(feature = "unstable")]
mod condense;
mod definition;
mod gaps;
mod listing;
#[cfg(feature = "unstable")]
mod manager;
mod mention;
mod nodes;
mod owner;
mod rights;
#[cfg(feature = "unstable")]
mod running;
pub(crate) mod setup;
#[cfg(feature = "unstable")]
mod sign_in;
mod stack;
mod wiring;
mod workload;

#[cfg(feature = "unstable")]
pub use self::account::LastUse;
pub use self::account::{AwsAccount, RoleDetails, StackResource};
#[cfg(feature = "unstable")]
pub use self::cluster::AssociationSettings;
pub use self::cluster::{Addon, AddonNeed, Association, Cluster, ClusterIdentity, EksName, Namespace, ServiceAccount};
pub use self::definition::{
    ContextProvider, Pair, PolicyId, ProviderDefinition, Resource, RoleDefinition, StackDefinition, StackState,
};
pub use self::gaps::{Failures, Gaps, Incidental, Optional};
pub use self::listing::{Listing, Lookup};
#[cfg(feature = "unstable")]
pub use self::manager::Manager;
pub use self::mention::{Mention, Mentioner, SearchedKind};
pub use self::nodes::{AccessEntry, AccessPolicy, EksGroup, HealthIssue, Node, NodeClass, Platform};
pub(crate) use self::owner::OWNER_KEYS;
pub use self::owner::{MANAGED_BY, Owner};
pub use self::rights::{Denial, StsAnswer};
#[cfg(feature = "unstable")]
pub use self::running::{ContainerState, Log, Machine, MetadataReach, PodState, Warning};
#[cfg(feature = "unstable")]
pub use self::sign_in::{SignIn, SignIns, TokenUser};
pub use self::stack::{Phase, Stack, StackStatus};
pub use self::wiring::{MisplacedKey, Oddity, Wiring};
pub use self::workload::{Controller, Rollout, Strategy, Workload};
// These released types are plain data already.
pub use crate::aws::eks::EksCluster;
pub use crate::aws::iam::{Provider, Role};
pub use crate::aws::stacks::Purpose;
pub use crate::kubernetes::Collection;
pub use crate::kubernetes::accounts::{NAMESPACES, SERVICE_ACCOUNTS, SYSTEM_NAMESPACE, WebhookMap};
pub use crate::kubernetes::workloads::{
    CONTROLLERS, CRON_JOBS, Container, DAEMON_SETS, DEPLOYMENTS, JOBS, PODS, REPLICA_SETS, RoleVariable, STATEFUL_SETS,
    State,
};

use crate::arn::{Account, RoleArn};
use crate::issuer::Issuer;
use crate::service_account::ServiceAccountName;
use crate::{with_gaps, without_gaps};

with_gaps! {
    /// All that one run has read.
    #[derive(Clone, Debug)]
    #[non_exhaustive]
    pub struct Inventory {
        /// The account of the run's credentials.
        pub home: AwsAccount,
        pub other_accounts: Vec<AwsAccount>,
        pub clusters: Vec<Cluster>,
    }
}

impl Inventory {
    pub fn new(home: AwsAccount, clusters: Vec<Cluster>) -> Self {
        Self {
            home,
            other_accounts: Vec::new(),
            clusters,
        }
    }

    /// The account that a role is in, if anything was read there.
    pub fn account_of(&self, role: &RoleArn) -> Option<&AwsAccount> {
        std::iter::once(&self.home)
            .chain(&self.other_accounts)
            .find(|account| account.id.owns(role))
    }

    pub fn role(&self, arn: &RoleArn) -> Lookup<'_, Role> {
        self.account_of(arn)
            .map_or(Lookup::NotRead, |account| account.role(&arn.key()))
    }
}

without_gaps!(
    AccessPolicy,
    EksName,
    bool,
    String,
    Account,
    Issuer,
    RoleArn,
    ServiceAccountName
);
without_gaps!(EksCluster, Provider, Role, RoleDetails, Stack, StackResource);
without_gaps!(
    Addon,
    ClusterIdentity,
    Mentioner,
    Namespace,
    ServiceAccount,
    WebhookMap,
    Workload
);
without_gaps!(AddonNeed, Denial, Node, ProviderDefinition, StsAnswer);
without_gaps!(AccessEntry, EksGroup, RoleDefinition, StackState);
