//! What the rules are given, and what more they can ask for.

use std::collections::BTreeMap;
use std::time::Duration;

use common::arn::{RoleArn, RoleKey};
use common::diagnosis::{self, Readings};
use common::input::manifests::Manifests;
use common::inventory::{Denial, EksGroup, Incidental, Listing, Machine, NodeClass, Role, SignIns, StsAnswer};
use common::observed::{Failure, Observed};
use common::read::LogSource;
use common::select::{Selected, Selection};
use common::service_account::ServiceAccountName;
use common::{with_gaps, without_gaps};

use super::Code;
use crate::symptoms::LoggedError;

#[derive(Debug, Default)]
pub struct Request {
    pub selection: Selection,
    pub files: Option<Manifests>,
    pub is_offline: bool,
    pub cloudtrail: bool,
    pub ignored: Vec<Code>,
    pub verify: bool,
    pub actions: Vec<String>,
    pub resources: Vec<String>,
    pub logs: Logs,
    /// How far back logs and events count.
    pub since: Duration,
    /// Those of `--error`.
    pub pasted: Vec<LoggedError>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Logs {
    /// A read that fails is then no gap.
    #[default]
    OfTargets,
    AskedFor,
    Skipped,
}

impl Request {
    pub fn is_sweep(&self) -> bool {
        self.selection.is_sweep()
    }
}

/// One more read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Want {
    Diagnosis(diagnosis::Want),
    Simulation(Simulation),
    SecondRole(RoleArn),
    Sts(StsQuestion),
    /// With the ID of the account whose CloudTrail has them.
    SignIns(ServiceAccountName, String),
    Log(LogSource),
    Events(PodName),
    Machine(String),
    NodeClasses,
    NodeGroup(String),
    InstanceProfile(String),
}

/// A namespace and a name.
pub type PodName = (String, String);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Simulation {
    pub role: RoleArn,
    pub action: String,
    pub resource: Option<String>,
    pub context: Vec<(String, String)>,
    /// It is `--action` itself, for the pods' own role. Only then is a failure a gap.
    pub is_needed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StsQuestion {
    pub service_account: ServiceAccountName,
    pub role: RoleArn,
    pub audience: String,
}

with_gaps! {
    /// What is `Optional` or `Incidental` only sharpens a finding or its remedy.
    #[derive(Clone, Debug)]
    pub struct Observation {
        pub readings: Readings,
        pub selected: Selected,
        pub denials: BTreeMap<Simulation, Listing<Vec<Denial>>>,
        pub further_denials: Incidental<BTreeMap<Simulation, Listing<Vec<Denial>>>>,
        pub second_roles: Incidental<BTreeMap<RoleKey, Observed<Role>>>,
        pub sts: BTreeMap<StsQuestion, Listing<StsAnswer>>,
        pub sign_ins: BTreeMap<ServiceAccountName, Listing<SignIns>>,
        /// The annotations of the live ServiceAccounts that files replace.
        pub live_roles: BTreeMap<ServiceAccountName, String>,
        pub app: Incidental<AppReadings>,
        pub nodes: Incidental<NodeReadings>,
    }
}

with_gaps! {
    /// Only the errors are kept, so that memory does not grow with the logs.
    #[derive(Clone, Debug, Default)]
    pub struct AppReadings {
        pub logs: BTreeMap<LogSource, Listing<LogErrors>>,
        pub events: BTreeMap<PodName, Listing<Vec<EventError>>>,
    }
}

with_gaps! {
    #[derive(Clone, Debug, Default)]
    pub struct LogErrors {
        pub errors: Vec<LoggedError>,
        pub lacks_oldest: bool,
        /// Why its newest lines may be missing.
        pub interruption: Option<Failure>,
    }
}

#[derive(Clone, Debug)]
pub struct EventError {
    pub event: String,
    pub error: LoggedError,
}

without_gaps!(EventError, LoggedError);

with_gaps! {
    /// What tells the role of a pod's node. All but the classes are by name.
    #[derive(Clone, Debug, Default)]
    pub struct NodeReadings {
        pub machines: BTreeMap<String, Listing<Vec<Machine>>>,
        pub classes: Vec<Listing<Vec<NodeClass>>>,
        pub groups: BTreeMap<String, Observed<EksGroup>>,
        pub instance_profiles: BTreeMap<String, Observed<RoleArn>>,
    }
}

impl Observation {
    pub fn with_files(mut self, request: &Request) -> Self {
        let replaced = request
            .files
            .iter()
            .flat_map(|files| files.lay_over(&mut self.readings));
        self.live_roles = replaced
            .filter_map(|(name, live)| Some((name, live.role()?.to_owned())))
            .collect();
        self
    }
    pub fn new(readings: Readings, selected: Selected) -> Self {
        Self {
            readings,
            selected,
            denials: BTreeMap::new(),
            further_denials: Incidental::default(),
            second_roles: Incidental::default(),
            sts: BTreeMap::new(),
            sign_ins: BTreeMap::new(),
            live_roles: BTreeMap::new(),
            app: Incidental::default(),
            nodes: Incidental::default(),
        }
    }
}

impl AsMut<Readings> for Observation {
    fn as_mut(&mut self) -> &mut Readings {
        &mut self.readings
    }
}
