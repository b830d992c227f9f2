//! Pods and the objects that make them, cut down to what bears on AWS credentials.

use jiff::Timestamp;

use super::{Container, Mention, State};
use crate::service_account::ServiceAccountName;

/// An unfinished pod, or a controller with its pod template.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Workload {
    pub kind: &'static str,
    pub name: String,
    /// What it runs as, and so also its namespace.
    pub service_account: ServiceAccountName,
    pub controller: Option<Controller>,
    pub created: Option<Timestamp>,
    pub containers: Box<[Container]>,
    pub has_pod_identity: bool,
    pub state: State,
    /// Filled only by a reader that looks for them.
    pub mentions: Box<[Mention]>,
}

/// The object that made a pod or a ReplicaSet.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Controller {
    pub kind: String,
    pub name: String,
}

impl Controller {
    pub fn new(kind: &str, name: &str) -> Self {
        Self {
            kind: kind.to_owned(),
            name: name.to_owned(),
        }
    }
}

impl Workload {
    /// An active one, without containers.
    pub fn new(kind: &'static str, name: &str, service_account: ServiceAccountName) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            service_account,
            controller: None,
            created: None,
            containers: Box::default(),
            has_pod_identity: false,
            state: State::Active,
            mentions: Box::default(),
        }
    }

    pub fn namespace(&self) -> &str {
        &self.service_account.namespace
    }

    /// `deployment/web`, as kubectl takes it.
    pub fn reference(&self) -> String {
        format!("{}/{}", self.kind.to_ascii_lowercase(), self.name)
    }
}

impl From<crate::kubernetes::workloads::Workload> for Workload {
    fn from(workload: crate::kubernetes::workloads::Workload) -> Self {
        Self {
            kind: workload.kind,
            name: workload.name,
            service_account: workload.account,
            controller: workload.owner.map(|(kind, name)| Controller { kind, name }),
            created: workload.created,
            containers: workload.containers,
            has_pod_identity: workload.pod_identity,
            state: workload.state,
            mentions: Box::default(),
        }
    }
}
