//! What the rules are given: the request, and everything that was read.

use std::collections::BTreeMap;

use common::arn::RoleArn;
use common::diagnosis::{self, Readings};
use common::filter::Filter;
use common::input::cluster_config::DeclaredAccount;
use common::inventory::{Listing, Optional, RoleDefinition, Stack, StackState};
use common::observed::Observed;
use common::service_account::ServiceAccountName;
use common::template::Placement;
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

/// One more read. Stacks are named by their IDs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Want {
    Diagnosis(diagnosis::Want),
    FailedStack(String),
    PolicyCheck { stack: String, role: RoleArn },
}

with_gaps! {
    /// Stacks are keyed by their IDs. In every map, a missing key means "not read".
    #[derive(Clone, Debug)]
    pub struct Observation {
        /// Roles are checked only in the run's own account, and not at all under `--skip-role-checks`.
        pub readings: Readings,
        pub failed_stacks: Optional<BTreeMap<String, FailedStack>>,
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
    pub fn new(readings: Readings) -> Self {
        Self {
            readings,
            failed_stacks: Optional::default(),
            policy_checks: BTreeMap::new(),
        }
    }
}

impl AsMut<Readings> for Observation {
    fn as_mut(&mut self) -> &mut Readings {
        &mut self.readings
    }
}

pub(super) fn placement<'a>(stack: &'a Stack, role: &'a RoleArn) -> Placement<'a> {
    Placement {
        stack_name: &stack.name,
        region: &stack.region,
        role,
    }
}
