//! What the rules are given: the request, and everything that was read.

use std::collections::BTreeMap;

use common::arn::RoleArn;
use common::filter::Filter;
use common::input::cluster_config::DeclaredAccount;
use common::inventory::{
    Cluster, Collection, Inventory, Listing, Optional, RoleDefinition, Stack, StackState, Workload,
};
use common::observed::{Failure, Observed};
use common::service_account::ServiceAccountName;
use common::template::{Placement, Template};
use common::with_gaps;

/// What the user asked for.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The config file's entries, if there is a file.
    pub declared: Option<Vec<DeclaredAccount>>,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub filter: Filter,
    pub from_trust_policies: bool,
    pub override_existing: bool,
    pub create_namespace: bool,
    pub existing_only: bool,
    pub restart: bool,
    pub check_policies: bool,
}

impl Request {
    pub fn only_service_account(&self) -> Option<ServiceAccountName> {
        ServiceAccountName::new(self.namespace.as_ref()?, self.name.as_ref()?)
    }

    /// Whether the user has picked the items, and so vouches for them.
    pub fn has_selection(&self) -> bool {
        self.name.is_some() || self.filter.has_include()
    }

    pub fn may_create_namespace(&self, service_account: &ServiceAccountName) -> bool {
        self.create_namespace
            || self
                .declared
                .iter()
                .flatten()
                .any(|entry| entry.name == *service_account)
    }

    pub(super) fn covers(&self, service_account: &ServiceAccountName) -> bool {
        self.namespace
            .as_ref()
            .is_none_or(|namespace| *namespace == service_account.namespace)
            && self.name.as_ref().is_none_or(|name| *name == service_account.name)
            && self.filter.admits(&service_account.to_string())
    }
}

with_gaps! {
    /// Stacks are keyed by their names. In every map, a missing key means "not read".
    #[derive(Clone, Debug)]
    pub struct Observation {
        /// Roles are checked only in the run's own account, and not at all under `--skip-role-checks`.
        pub inventory: Inventory,
        /// With the controllers of only those pods that may need a restart.
        pub cluster: Cluster,
        /// Other kinds, to see what is short of pods, or runs as a ServiceAccount that has no role.
        pub more_controllers: Optional<BTreeMap<Collection, Listing<Vec<Workload>>>>,
        pub association_roles: Optional<BTreeMap<ServiceAccountName, Listing<Vec<RoleArn>>>>,
        pub templates: Optional<BTreeMap<String, Observed<String>>>,
        pub failed_stacks: Optional<BTreeMap<String, FailedStack>>,
        /// For the roles of ServiceAccounts in conflict, and other clusters. What could be read is in the inventory.
        pub optional_failures: Optional<Vec<Failure>>,
        pub policy_checks: BTreeMap<String, PolicyCheck>,
    }
}

with_gaps! {
    #[derive(Clone, Debug)]
    pub struct FailedStack {
        pub state: Observed<StackState>,
        pub reasons: Listing<Vec<String>>,
    }
}

with_gaps! {
    #[derive(Clone, Debug)]
    pub struct PolicyCheck {
        pub template: Observed<String>,
        pub role: Observed<RoleDefinition>,
    }
}

impl Observation {
    pub fn new(inventory: Inventory, cluster: Cluster) -> Self {
        Self {
            inventory,
            cluster,
            more_controllers: Optional::default(),
            association_roles: Optional::default(),
            templates: Optional::default(),
            failed_stacks: Optional::default(),
            optional_failures: Optional::default(),
            policy_checks: BTreeMap::new(),
        }
    }

    pub fn has_read(&self, kind: Collection) -> bool {
        self.cluster
            .workloads
            .get(&kind)
            .or(self.more_controllers.0.get(&kind))
            .is_some_and(Listing::is_whole)
    }

    pub(super) fn template_text(&self, stack: &Stack) -> Option<&String> {
        self.templates.0.get(&stack.name)?.present()
    }

    pub(super) fn template(&self, stack: &Stack) -> Option<Template> {
        Template::parse(self.template_text(stack)?)
    }
}

pub(super) fn placement<'a>(stack: &'a Stack, role: &'a RoleArn) -> Placement<'a> {
    Placement {
        stack_name: &stack.name,
        region: &stack.region,
        role,
    }
}
