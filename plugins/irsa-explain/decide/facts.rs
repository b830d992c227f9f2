//! What the rules are given, and what more they can ask for.

use std::collections::BTreeMap;

use common::arn::{RoleArn, RoleKey};
use common::filter::Filter;
use common::inventory::{
    AddonNeed, Cluster, Denial, Inventory, Listing, Node, Optional, ServiceAccount, Stack, StsAnswer, Workload,
};
use common::observed::{Failure, Observed};
use common::service_account::ServiceAccountName;
use common::{with_gaps, without_gaps};

use super::{Code, Found, Target};

/// The name of the agent's add-on and of its DaemonSet.
pub const AGENT: &str = "eks-pod-identity-agent";
pub const KEDA_OPERATOR: &str = "keda-operator";

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub targets: Vec<Target>,
    /// Always set with targets.
    pub namespace: Option<String>,
    pub selector: Option<String>,
    /// A role's name.
    pub role: Option<String>,
    pub filter: Filter,
    pub ignored: Vec<Code>,
    pub verify: bool,
    pub actions: Vec<String>,
    pub resources: Vec<String>,
}

impl Request {
    pub fn is_sweep(&self) -> bool {
        self.targets.is_empty()
    }
}

/// One more read. Accounts are named by their IDs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Want {
    Role(RoleArn),
    Roles(String),
    Provider(String),
    Policies(RoleArn),
    Simulation(RoleArn),
    Sts(StsQuestion),
    Webhook,
    SystemDaemonSets,
    Nodes,
    KedaOperators,
    Eks(FromEks),
}

/// The reads that only an EKS cluster has.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FromEks {
    /// By its ID.
    Association(String),
    AllAssociations,
    /// Those of a region.
    Clusters(String),
    AgentAddon,
    Addons,
    AddonNeeds(String),
    Stack(String),
    Stacks,
    /// By the stack's ID.
    Template(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StsQuestion {
    pub service_account: ServiceAccountName,
    pub role: RoleArn,
    pub audience: String,
}

without_gaps!(Found);

with_gaps! {
    /// What is `Optional` only sharpens a finding or its remedy.
    #[derive(Clone, Debug)]
    pub struct Observation {
        pub inventory: Inventory,
        pub cluster: Cluster,
        /// The only one that was read.
        pub namespace: Option<String>,
        pub targets: Vec<Found>,
        /// What `-l` matches, for each kind.
        pub selected: Vec<Listing<Vec<ServiceAccountName>>>,
        /// Failed reads that have no other place here.
        pub failures: Vec<Failure>,
        /// False without credentials that work.
        pub has_aws: bool,
        pub optional_failures: Optional<Vec<Failure>>,
        /// Otherwise the cluster has only the targets' own.
        pub has_all_associations: bool,
        pub has_agent_addon: Listing<bool>,
        pub has_policies: BTreeMap<RoleKey, Observed<bool>>,
        pub denials: BTreeMap<RoleKey, Listing<Vec<Denial>>>,
        pub sts: BTreeMap<StsQuestion, Listing<StsAnswer>>,
        pub addon_needs: Optional<BTreeMap<String, Observed<Vec<AddonNeed>>>>,
        pub system_daemon_sets: Listing<Vec<Workload>>,
        pub nodes: Optional<Listing<BTreeMap<String, Node>>>,
        pub keda_operators: Optional<Listing<BTreeMap<ServiceAccountName, ServiceAccount>>>,
        pub named_stacks: Optional<BTreeMap<String, Observed<Stack>>>,
        pub all_stacks: Optional<Listing<Vec<Stack>>>,
        pub templates: Optional<BTreeMap<String, Observed<String>>>,
    }
}

impl Observation {
    pub fn new(inventory: Inventory, cluster: Cluster) -> Self {
        Self {
            inventory,
            cluster,
            namespace: None,
            targets: Vec::new(),
            selected: Vec::new(),
            failures: Vec::new(),
            has_aws: true,
            optional_failures: Optional::default(),
            has_all_associations: false,
            has_agent_addon: Listing::NotRead,
            has_policies: BTreeMap::new(),
            denials: BTreeMap::new(),
            sts: BTreeMap::new(),
            addon_needs: Optional::default(),
            system_daemon_sets: Listing::NotRead,
            nodes: Optional::default(),
            keda_operators: Optional::default(),
            named_stacks: Optional::default(),
            all_stacks: Optional::default(),
            templates: Optional::default(),
        }
    }

    pub(super) fn stacks(&self) -> impl Iterator<Item = &Stack> {
        let named = self.named_stacks.0.values().filter_map(Observed::present);
        named
            .chain(self.all_stacks.0.seen())
            .filter(|stack| self.cluster.identity.has_stack(stack))
    }
}
