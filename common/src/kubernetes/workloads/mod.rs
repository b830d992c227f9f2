//! Pods and the objects that make them, cut down to what bears on AWS credentials.

pub(crate) mod keys;
pub(crate) mod object;
mod skip_list;

use jiff::Timestamp;
use k8s_openapi::api::{apps::v1 as apps, batch::v1 as batch, core::v1 as core};

use self::object::RawContainer;
pub(crate) use self::object::{LabelsOrText, Object};
use super::{Collection, Kube};
use crate::observed::Read;
use crate::service_account::ServiceAccountName;

pub const PODS: Collection = Collection::of::<core::Pod>();
pub const DEPLOYMENTS: Collection = Collection::of::<apps::Deployment>();
pub const STATEFUL_SETS: Collection = Collection::of::<apps::StatefulSet>();
pub const DAEMON_SETS: Collection = Collection::of::<apps::DaemonSet>();
pub const REPLICA_SETS: Collection = Collection::of::<apps::ReplicaSet>();
pub const JOBS: Collection = Collection::of::<batch::Job>();
pub const CRON_JOBS: Collection = Collection::of::<batch::CronJob>();
pub const REPLICATION_CONTROLLERS: Collection = Collection::of::<core::ReplicationController>();
pub const CONTROLLERS: [Collection; 7] = [
    DEPLOYMENTS,
    STATEFUL_SETS,
    DAEMON_SETS,
    REPLICA_SETS,
    JOBS,
    CRON_JOBS,
    REPLICATION_CONTROLLERS,
];

/// An unfinished pod, or a controller with its pod template.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    pub kind: &'static str,
    pub name: String,
    /// What it runs as, and so also its namespace.
    pub account: ServiceAccountName,
    /// Its controller's kind and name.
    pub owner: Option<(String, String)>,
    pub created: Option<Timestamp>,
    pub containers: Box<[Container]>,
    pub pod_identity: bool,
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Active,
    Paused,
    Terminating,
    /// A finished Job, or a ReplicaSet that its Deployment keeps for a rollback.
    History,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Container {
    pub name: String,
    pub role: RoleVariable,
    /// The webhook leaves it alone, by `skip-containers` or the pod's label.
    pub skipped: bool,
}

/// A container's `AWS_ROLE_ARN`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RoleVariable {
    Unset,
    Value(String),
    /// Taken from a Secret, a ConfigMap or another variable.
    Indirect,
}

impl Workload {
    /// `deployment/web`, as kubectl takes it.
    pub fn reference(&self) -> String {
        format!("{}/{}", self.kind.to_ascii_lowercase(), self.name)
    }
}

impl Kube {
    pub fn workloads(
        &self,
        of: Collection,
        namespace: Option<&str>,
    ) -> impl Future<Output = Read<Vec<Workload>>> + use<> {
        self.list(of, namespace, unfinished(of), |of, object| Some(workload(of, &object)))
    }
}

/// The field selector that leaves out finished pods.
pub(crate) fn unfinished(of: Collection) -> Option<&'static str> {
    (of == PODS).then_some("status.phase!=Succeeded,status.phase!=Failed")
}

pub(crate) fn workload(of: Collection, object: &Object) -> Workload {
    let (pod, owner) = (object.pod(), object.controller());
    let old_revision = object.spec.replicas == Some(0) && owner.is_some_and(|owner| owner.kind == DEPLOYMENTS.kind);
    let state = if object.metadata.deletion_timestamp.is_some() {
        State::Terminating
    } else if old_revision || object.status.is_of_finished_job() {
        State::History
    } else if object.spec.paused {
        State::Paused
    } else {
        State::Active
    };
    let skipped = opts_out(pod);
    let injectable = pod
        .spec
        .containers
        .iter()
        .chain(&pod.spec.init_containers)
        .map(|it| (it, skipped(&it.name)));
    let containers = injectable.chain(pod.spec.ephemeral_containers.iter().map(|it| (it, true)));
    let mut variables = pod.spec.containers.iter().flat_map(|container| &container.env);
    let account = pod
        .spec
        .service_account_name
        .as_deref()
        .filter(|name| !name.is_empty())
        .unwrap_or("default");
    Workload {
        kind: of.kind,
        name: object.metadata.name.clone(),
        account: ServiceAccountName {
            namespace: object.metadata.namespace.clone(),
            name: account.to_owned(),
        },
        owner: owner.map(|owner| (owner.kind.clone(), owner.name.clone())),
        created: object.metadata.creation_timestamp,
        containers: containers.map(|(raw, skipped)| container(raw, skipped)).collect(),
        pod_identity: variables.any(|variable| variable.name == "AWS_CONTAINER_CREDENTIALS_FULL_URI"),
        state,
    }
}

/// Tells by a container's name whether the webhook leaves it alone.
pub(crate) fn opts_out(pod: &Object) -> impl Fn(&String) -> bool {
    let skip_list = skip_list::parse(pod.metadata.annotations.get(keys::SKIP_CONTAINERS).unwrap_or_default());
    move |name| skip_list.contains(name) || pod.metadata.labels.get(keys::SKIP_WEBHOOK).is_some()
}

fn container(raw: &RawContainer, skipped: bool) -> Container {
    let role = match raw.variable("AWS_ROLE_ARN") {
        None => RoleVariable::Unset,
        Some(variable) if variable.value_from.is_some() || variable.value.contains("$(") => RoleVariable::Indirect,
        Some(variable) => RoleVariable::Value(variable.value.clone()),
    };
    // The webhook adds neither of its variables to a container that has one of them.
    let half_set = role == RoleVariable::Unset && raw.variable("AWS_WEB_IDENTITY_TOKEN_FILE").is_some();
    Container {
        name: raw.name.clone(),
        role,
        skipped: skipped || half_set,
    }
}
