//! Pods and the objects that make them, cut down to what bears on AWS credentials.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::setup::PodSetup;
use super::{Container, Mention, Owner, State, Wiring};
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
    /// Of the token in the volume `aws-iam-token`, if it has that volume.
    pub audience: Option<String>,
    pub pull_secrets: Box<[String]>,
    pub state: State,
    /// A pod's readiness and node.
    pub is_ready: bool,
    pub node: Option<String>,
    /// A pod has no token for the API server, though its own spec did not turn that off.
    pub lacks_api_token: bool,
    /// Which version of a template a pod or ReplicaSet is from, or which a controller is heading for.
    pub revision: Option<String>,
    /// For a Deployment, a StatefulSet or a DaemonSet.
    pub rollout: Option<Box<Rollout>>,
    /// A suspended Job or CronJob.
    pub is_suspended: bool,
    pub wiring: Wiring,
    /// The tool that manages a controller.
    pub owner: Option<Box<Owner>>,
    /// Filled only by a reader that looks for them.
    pub mentions: Box<[Mention]>,
    /// For a pod.
    #[cfg(feature = "unstable")]
    pub run_state: Option<Box<super::PodState>>,
    pub(crate) setup: PodSetup,
}

/// The object that made a pod or a ReplicaSet.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Controller {
    /// Empty for the core group. Other groups have kinds of the same names as the built-in ones.
    pub group: String,
    pub kind: String,
    pub name: String,
}

/// How a controller keeps and replaces its pods.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rollout {
    pub wanted_pods: usize,
    pub selector: BTreeMap<String, String>,
    pub strategy: Strategy,
    /// A StatefulSet that waits for each pod to be ready before it touches the next.
    pub is_ordered: bool,
    /// Its controller has not seen the last change yet.
    pub is_behind: bool,
    pub is_past_deadline: bool,
    /// Why a Deployment's pods cannot be created.
    pub refusal: Option<String>,
    pub restarted_at: Option<Timestamp>,
    /// No old pod goes until a new one is ready.
    pub(crate) keeps_old_pods: bool,
    /// A controller has acted on it at some time.
    pub(crate) is_observed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strategy {
    #[default]
    ReplacesAll,
    OnDelete,
    Partitioned,
}

impl Controller {
    pub fn new(group: &str, kind: &str, name: &str) -> Self {
        Self {
            group: group.to_owned(),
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
            audience: None,
            pull_secrets: Box::default(),
            state: State::Active,
            is_ready: false,
            node: None,
            lacks_api_token: false,
            revision: None,
            rollout: None,
            is_suspended: false,
            wiring: Wiring::default(),
            owner: None,
            mentions: Box::default(),
            #[cfg(feature = "unstable")]
            run_state: None,
            setup: PodSetup::default(),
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
