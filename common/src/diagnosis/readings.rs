//! What a diagnosis rests on, and the further reads that it can ask for.

use std::collections::BTreeMap;

use crate::arn::{RoleArn, RoleKey};
use crate::inventory::{
    AddonNeed, Cluster, Collection, Incidental, Inventory, Listing, Node, Optional, ServiceAccount, Stack, WebhookMap,
    Workload,
};
use crate::observed::{Failure, Observed};
use crate::service_account::ServiceAccountName;
use crate::with_gaps;

with_gaps! {
    /// All that a command about one cluster has read.
    #[derive(Clone, Debug)]
    pub struct Readings {
        pub inventory: Inventory,
        pub cluster: Cluster,
        pub further: FurtherReadings,
    }
}

with_gaps! {
    /// What has no place in the inventory. What is `Optional` only sharpens a finding or its remedy.
    #[derive(Clone, Debug, Default)]
    pub struct FurtherReadings {
        /// No credentials work, so not even the account is known.
        pub lacks_aws: bool,
/// EKS has not described the cluster, which may be in Auto Mode for all that is known.
pub is_undescribed: bool,
/// The run's own. Off EKS, nothing else tells where the pods are.
        pub region: Option<String>,
        /// Set where the objects of only one namespace were read.
pub namespace: Option<String>,
        /// Objects from files are laid over the cluster. Its pods are then templates, and nothing is tried.
        pub is_planned: bool,
        /// A ServiceAccount that those files lack may still exist.
        pub knows_only_files: bool,
        /// Otherwise the cluster may have only those of some ServiceAccounts, or lack their roles.
        pub has_all_associations: bool,
        /// The audiences in the webhook's ConfigMap, under the same keys as its roles.
        pub webhook_audiences: WebhookMap,
        /// The ServiceAccounts of one name, in every namespace.
        pub namesakes: Incidental<BTreeMap<String, Listing<BTreeMap<ServiceAccountName, ServiceAccount>>>>,
        pub named_stacks: Optional<BTreeMap<String, Observed<Stack>>>,
        pub all_stacks: Optional<Listing<Vec<Stack>>>,
        /// By the stack's ID.
        pub templates: Optional<BTreeMap<String, Observed<String>>>,
        /// By the add-on's name.
        pub addon_needs: Optional<BTreeMap<String, Observed<Vec<AddonNeed>>>>,
        pub has_agent_addon: Listing<bool>,
pub system_daemon_sets: Listing<Vec<Workload>>,
        pub system_pods: Incidental<Listing<Vec<Workload>>>,
pub nodes: Optional<Listing<BTreeMap<String, Node>>>,
pub has_policies: Incidental<BTreeMap<RoleKey, Observed<bool>>>,
pub trials: Incidental<BTreeMap<TrialRequest, TrialPod>>,
        /// Failed reads that have no other place here.
        pub failures: Vec<Failure>,
        pub optional_failures: Optional<Vec<Failure>>,
pub incidental_failures: Incidental<Vec<Failure>>,
    }
}

impl Readings {
    pub fn new(inventory: Inventory, cluster: Cluster) -> Self {
        Self {
            inventory,
            cluster,
            further: FurtherReadings::default(),
        }
    }
}

/// One more read. Accounts are named by their IDs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Want {
    /// With its tags and its last use.
    Role(RoleArn),
    Roles(String),
    /// Whether the role has any.
    Policies(RoleArn),
    Provider(String),
    SystemDaemonSets,
    SystemPods,
    Nodes,
    WebhookMap,
    ServiceAccountsNamed(String),
    Trial(TrialRequest),
    Eks(FromEks),
}

impl Want {
    /// Whether a listing of the account's roles could make it needless.
    pub fn rests_on_roles(&self) -> bool {
        matches!(
            self,
            Self::Role(_) | Self::Roles(_) | Self::Policies(_) | Self::Trial(_)
        )
    }
}

/// The reads that only an EKS cluster has.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FromEks {
    /// By its ID.
    Association(String),
    AllAssociations,
    AgentAddon,
    Addons,
    /// By the add-on's name.
    AddonNeeds(String),
    /// Those of a region.
    Clusters(String),
    Stack(String),
    Stacks,
    /// By the stack's ID.
    Template(String),
}

/// A server-side dry run of a workload's next pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TrialRequest {
    pub kind: Collection,
    pub namespace: String,
    pub name: String,
    /// In place of the template's own ServiceAccount.
    pub run_as: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TrialPod {
    /// With the workload as it was just then.
    Admitted {
        template: Box<Workload>,
        pod: Box<Workload>,
    },
    /// With the server's words.
    Refused(String),
    /// The right to create pods is lacking, or a webhook does not take dry runs.
    NotPossible(Failure),
    NoAnswer(Failure),
}

impl crate::inventory::Gaps for TrialPod {
    fn collect_failures<'a>(&'a self, failures: &mut crate::inventory::Failures<'a>) {
        if let Self::NotPossible(failure) | Self::NoAnswer(failure) = self {
            failure.collect_failures(failures);
        }
    }
}
