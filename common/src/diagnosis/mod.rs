//! What is true of one ServiceAccount, and which reads are still wanted to tell. It does no I/O.
//!
//! `explain` prints a diagnosis, and the other commands map it to their statuses, so they cannot disagree. The enums
//! here are exhaustive, so that the compiler finds each place that must handle a new fault.

mod addons;
mod agent;
mod associations;
mod binding;
mod container;
mod pods;
mod reach;
mod readings;
mod restart;
mod role;
mod routes;
mod session;
mod stacks;
mod webhook;
mod workload;

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::Timestamp;

pub use self::agent::{AGENT, Agent};
use self::associations::PodIdentityRoles;
pub use self::associations::WaitingRole;
pub use self::binding::{Binding, Route, Via, is_eks, is_meant_to_name};
pub use self::container::Defect;
pub use self::pods::{FaultyPods, PodCredentials, PodFault, is_about_a_missing_service_account};
pub use self::reach::Reach;
pub use self::readings::{FromEks, FurtherReadings, Readings, TrialPod, TrialRequest, Want};
pub use self::restart::{Renewal, Restart, RestartStakes, StepBefore, Trial};
pub use self::role::{IntendedRefusal, KEDA_OPERATOR, LinkState, RoleFault, RoleLinks};
pub use self::routes::CheckedRoute;
pub use self::stacks::StackSubject;
use self::webhook::Injection;
pub use self::webhook::InvalidPod;
pub use self::workload::{Focus, TemplateFault, VariableCure, WorkloadPods};
use crate::arn::{RoleArn, RoleKey};
pub use crate::inventory::setup::{AGENT_HOSTS, ROLE_VARIABLE, SdkSettings, StaticKeys, TOKEN_VARIABLE};
use crate::inventory::{Association, Cluster, Inventory, Lookup, ServiceAccount, Stack};
use crate::pods::Workloads;
use crate::service_account::ServiceAccountName;

/// Makes the diagnoses of one cluster, and notes each read that they lack.
pub struct Diagnoser<'a> {
    pub inventory: &'a Inventory,
    pub cluster: &'a Cluster,
    pub further: &'a FurtherReadings,
    pub workloads: Workloads<'a>,
    pub associations: HashMap<&'a ServiceAccountName, &'a Association>,
    pub now: Timestamp,
    /// For a few ServiceAccounts, that costs the same in an account of any size.
    pub asks_for_stacks_by_name: bool,
    /// This cluster's, the oldest first.
    stacks: Vec<&'a Stack>,
    /// Indices into `stacks`.
    stacks_by_role: OnceCell<HashMap<RoleKey, usize>>,
    roles_by_subject: OnceCell<HashMap<ServiceAccountName, Vec<RoleKey>>>,
    pod_identity_roles: OnceCell<PodIdentityRoles>,
    /// Indices into `stacks`.
    pod_identity_stacks: OnceCell<HashMap<ServiceAccountName, usize>>,
    /// `None` where the agent's pods were not read.
    nodes_with_agent: OnceCell<Option<HashSet<String>>>,
    wants: RefCell<BTreeSet<Want>>,
}

pub struct Diagnosis<'a> {
    pub name: &'a ServiceAccountName,
    pub live: Lookup<'a, ServiceAccount>,
    pub binding: Binding,
    /// What runs as it.
    pub workloads: Vec<WorkloadPods<'a>>,
    pub routes: Vec<CheckedRoute>,
    template_faults: Vec<(usize, TemplateFault)>,
    faulty_pods: Vec<FaultyPods<'a>>,
    focus: &'a [Focus],
    injection: Option<Injection>,
}

/// What keeps pods from their credentials, and no restart ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LastingFault {
    ServiceAccountMissing,
    /// This text stands where a role's ARN should.
    NotAnArn(String),
    Role {
        route: Box<Route>,
        fault: RoleFault,
    },
    /// The association's target role is missing, or refuses the first.
    TargetRole {
        role: Box<RoleArn>,
        fault: RoleFault,
    },
    /// With the workload, as in `deployment/web`.
    Template(String),
    /// Pods were set up for an association that is gone, and there is no other role.
    AssociationGone,
}

impl<'a> Diagnoser<'a> {
    pub fn new(inventory: &'a Inventory, cluster: &'a Cluster, further: &'a FurtherReadings, now: Timestamp) -> Self {
        Self {
            inventory,
            cluster,
            further,
            workloads: Workloads::new(&cluster.workloads, None),
            associations: cluster
                .associations
                .seen()
                .map(|it| (&it.service_account, it))
                .collect(),
            now,
            asks_for_stacks_by_name: false,
            stacks: stacks::of_cluster(inventory, cluster, further),
            stacks_by_role: OnceCell::new(),
            roles_by_subject: OnceCell::new(),
            pod_identity_roles: OnceCell::new(),
            pod_identity_stacks: OnceCell::new(),
            nodes_with_agent: OnceCell::new(),
            wants: RefCell::default(),
        }
    }

    pub fn of(readings: &'a Readings, now: Timestamp) -> Self {
        Self::new(&readings.inventory, &readings.cluster, &readings.further, now)
    }

    pub fn live(&self, name: &ServiceAccountName) -> Lookup<'a, ServiceAccount> {
        match self.cluster.service_accounts.get(name) {
            Lookup::Absent if self.further.knows_only_files => Lookup::NotRead,
            found => found,
        }
    }

    /// `live` may be the ServiceAccount as a repair would leave it. One that is still to be created has the creation
    /// time `Timestamp::MAX`. Without a `focus`, all that runs as it is judged.
    pub fn diagnose<'d>(
        &'d self,
        name: &'d ServiceAccountName,
        live: Lookup<'d, ServiceAccount>,
        focus: &'d [Focus],
    ) -> Diagnosis<'d> {
        let binding = self.binding(name, live);
        let injection = binding.injection(live.present());
        let groups = self.workloads.of(name);
        let mut diagnosis = Diagnosis {
            name,
            live,
            workloads: groups
                .flat_map(|group| WorkloadPods::all_in(group, name, focus, injection.as_ref()))
                .collect(),
            binding,
            routes: Vec::new(),
            template_faults: Vec::new(),
            faulty_pods: Vec::new(),
            focus,
            injection,
        };
        diagnosis.routes = self.find_routes(&diagnosis);
        let (mut template_faults, mut faulty_pods) = (Vec::new(), Vec::new());
        for (index, workload) in diagnosis.workloads.iter().enumerate() {
            template_faults.extend(
                self.template_faults(&diagnosis, workload)
                    .into_iter()
                    .map(|it| (index, it)),
            );
            faulty_pods.extend(self.faulty_pods(&diagnosis, index, workload));
        }
        Diagnosis {
            template_faults,
            faulty_pods,
            ..diagnosis
        }
    }

    pub fn want(&self, want: Want) {
        if !(self.further.lacks_aws && matches!(want, Want::Eks(_))) {
            self.wants.borrow_mut().insert(want);
        }
    }

    pub fn want_all_associations(&self) {
        if !self.further.has_all_associations {
            self.want(Want::Eks(FromEks::AllAssociations));
        }
    }

    /// The reads that the diagnoses so far rest on. They are final once all of those were made.
    pub fn take_wants(&self) -> BTreeSet<Want> {
        self.wants.take()
    }
}

impl<'a> Diagnosis<'a> {
    pub fn users_of(&self, route: &CheckedRoute) -> impl Iterator<Item = &WorkloadPods<'a>> {
        route.users.iter().map(|index| &self.workloads[*index])
    }

    pub fn routes_of(&self, workload: &WorkloadPods<'_>) -> impl Iterator<Item = &CheckedRoute> {
        let index = self.workloads.iter().position(|it| std::ptr::addr_eq(it, workload));
        self.routes
            .iter()
            .filter(move |route| index.is_some_and(|index| route.users.contains(&index)))
    }

    /// Whether a pod still has this role, from an annotation that is gone.
    pub fn held_route(&self) -> Option<&CheckedRoute> {
        self.routes.iter().find(|it| it.route.via == Via::Pods)
    }

    /// Whether pods were set up for an association that is gone, and there is no other role.
    pub fn has_lost_its_association(&self) -> bool {
        let is_stranded = |it: &FaultyPods<'_>| {
            it.fault == PodFault::Replaced(PodCredentials::PodIdentity) && it.renewal != Renewal::UnderWay
        };
        self.binding == Binding::Nothing && self.faulty_pods.iter().any(is_stranded)
    }

    pub fn template_faults(&self) -> impl Iterator<Item = (&WorkloadPods<'a>, &TemplateFault)> {
        self.template_faults
            .iter()
            .map(|(index, fault)| (&self.workloads[*index], fault))
    }

    pub fn faulty_pods(&self) -> impl Iterator<Item = (&WorkloadPods<'a>, &FaultyPods<'a>)> {
        self.faulty_pods.iter().map(|it| (&self.workloads[it.workload], it))
    }

    /// Whether its template sets a role, or says where its credentials come from.
    pub fn brings_its_own(&self, workload: &WorkloadPods<'_>) -> bool {
        workload.hides_its_role()
            || workload.has_own_endpoint()
            || self.routes_of(workload).any(|it| it.route.via == Via::Template)
    }

    /// Those that would take the ServiceAccount's role, and bring none.
    pub fn waiting_for_a_role(&self) -> impl Iterator<Item = &WorkloadPods<'a>> {
        self.workloads
            .iter()
            .filter(|it| it.takes_a_role() && !self.brings_its_own(it))
    }

    /// Whether nothing is known that would keep its new pods from working.
    pub fn would_new_pods_work(&self, workload: &WorkloadPods<'_>) -> bool {
        let fails = |it: &CheckedRoute| it.route.is_malformed || it.links.fails();
        !self.live.is_absent() && workload.would_get_credentials() && !self.routes_of(workload).any(fails)
    }

    /// The first one, in the order of the chain.
    pub fn lasting_fault(&self) -> Option<LastingFault> {
        if self.live.is_absent() && !self.routes.is_empty() && !self.workloads.is_empty() {
            return Some(LastingFault::ServiceAccountMissing);
        }
        let of_route = |CheckedRoute { route, links, .. }: &CheckedRoute| match links.fault() {
            _ if route.is_malformed => Some(LastingFault::NotAnArn(route.text.clone())),
            Some(fault) => Some(LastingFault::Role {
                route: route.clone().into(),
                fault: fault.clone(),
            }),
            None => Some(LastingFault::TargetRole {
                role: route.target_role()?.clone().into(),
                fault: links.fault_of_target()?.clone(),
            }),
        };
        let of_template = || {
            self.template_faults()
                .next()
                .map(|(it, _)| LastingFault::Template(it.group.reference.clone()))
        };
        let of_pods = || self.has_lost_its_association().then_some(LastingFault::AssociationGone);
        self.routes
            .iter()
            .find_map(of_route)
            .or_else(of_template)
            .or_else(of_pods)
    }
}

/// A clause about "it", the ServiceAccount.
impl std::fmt::Display for LastingFault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::ServiceAccountMissing => write!(f, "it does not exist, and something runs as it"),
            Self::NotAnArn(text) => write!(f, "its pods are given {text:?}, which is no role's ARN"),
            Self::Role { route, fault } if route.is_pod_identity() => {
                write!(f, "its association names {}, and {fault}", route.text)
            }
            Self::Role { route, fault } => write!(f, "its pods are given {}, and {fault}", route.text),
            Self::TargetRole { role, .. } => write!(
                f,
                "its association's target role {role} is missing, or turns the first role away"
            ),
            Self::Template(workload) => write!(f, "the template of {workload} keeps its pods from their credentials"),
            Self::AssociationGone => write!(f, "its pods were set up for an association that is gone"),
        }
    }
}
