//! One pod's state, logs, events and node.

use std::time::Duration;

use k8s_openapi::api::core::v1 as core;
use tokio::time::Instant;

use super::ClusterReader;
use super::selection::{NODES, named};
use crate::inventory::{Collection, ContainerState, Listing, Log, Machine, PODS, PodState, Warning};
use crate::kubernetes::list::Query;
use crate::kubernetes::workloads::keys::{COMPUTE_TYPE, Keys, NODE_GROUP};
use crate::kubernetes::workloads::object::{ContainerStatus, Object};
use crate::observed::{Failure, Kind, Read};

const EVENTS: Collection = Collection::of::<core::Event>();
const READ_LOG: &str = "get pods/log";
const MOST_LINES: usize = 5000;
const CLASS_LABELS: [&str; 2] = ["karpenter.k8s.aws/ec2nodeclass", "eks.amazonaws.com/nodeclass"];

/// One run of one container.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogSource {
    pub namespace: String,
    pub pod: String,
    pub container: String,
    pub is_previous: bool,
}

impl ClusterReader {
    /// A listing by name takes no right beyond that to list nodes. It is empty if the Node is gone.
    pub async fn machine(&self, node: &str) -> Listing<Vec<Machine>> {
        self.list(named(NODES, None, node), |node, _| machine(node)).await
    }

    /// At most the newest 5,000 lines and the last megabyte, as far as they come by `deadline`.
    pub async fn log(&self, source: &LogSource, since: Duration, deadline: Instant) -> Read<Log> {
        let LogSource {
            namespace,
            pod,
            container,
            is_previous,
        } = source;
        let path = format!(
            "{}/{pod}/log?container={container}&previous={is_previous}&timestamps=true&tailLines={MOST_LINES}&sinceSeconds={}",
            PODS.path(Some(namespace)),
            since.as_secs().max(1)
        );
        let mut tail = self.kube.tail(READ_LOG, &path, deadline).await?;
        let bytes = &*tail.bytes.make_contiguous();
        let first_whole_line = bytes
            .iter()
            .position(|byte| *byte == b'\n')
            .filter(|end| tail.lacks_start && end + 1 < bytes.len());
        let mut log = Log {
            text: String::from_utf8_lossy(&bytes[first_whole_line.map_or(0, |end| end + 1)..]).into_owned(),
            ..Log::default()
        };
        log.lacks_oldest = tail.lacks_start || log.text.lines().count() >= MOST_LINES;
        // A kubelet that cannot open the log says so with status 200, in a line without a time.
        let is_no_log = !log.lacks_oldest && !log.text.is_empty() && log.lines().all(|(time, _)| time.is_none());
        let interruption = tail
            .interruption
            .or(is_no_log.then(|| "the kubelet sent no log".to_owned()));
        log.interruption = interruption.map(|why| Failure::new(READ_LOG, Kind::Other, why));
        Ok(log)
    }

    /// Those about one object.
    pub async fn warnings(&self, kind: Collection, namespace: &str, name: &str) -> Listing<Vec<Warning>> {
        let selector = format!("involvedObject.name={name},type=Warning");
        let keep = |event: core::Event| {
            let is_of_it = event.involved_object.kind.as_ref().is_none_or(|its| its == kind.kind);
            Ok(is_of_it.then(|| warning(event)))
        };
        self.kube
            .list_pages(Query::new(EVENTS, Some(namespace), Some(&selector)), keep)
            .await
            .into()
    }
}

pub(super) fn pod_state(Object { spec, status, .. }: &Object) -> PodState {
    let statuses = || status.init_container_statuses.iter().chain(&status.container_statuses);
    let containers = spec.init_containers.iter().chain(&spec.containers);
    let unscheduled = status
        .condition("PodScheduled", "False")
        .and_then(|it| it.reason.as_ref());
    let phase = status
        .phase
        .as_ref()
        .filter(|phase| *phase != "Running" && *phase != "Succeeded");
    PodState {
        reason: status.reason.as_ref().or(unscheduled).or(phase).cloned(),
        has_host_network: spec.host_network,
        has_fs_group: spec.security_context.fs_group.is_some(),
        containers: containers
            .filter_map(|it| statuses().find(|status| status.name == it.name))
            .map(container_state)
            .collect(),
    }
}

fn container_state(status: &ContainerStatus) -> ContainerState {
    let state = &status.state;
    let is_well = status.ready || state.terminated.as_ref().is_some_and(|it| it.exit_code == 0);
    let stop = state
        .waiting
        .as_ref()
        .or(state.terminated.as_ref())
        .filter(|_| !is_well);
    ContainerState {
        name: status.name.clone(),
        is_well,
        has_run: state.running.is_some() || state.terminated.is_some(),
        has_previous_run: status.last_state.terminated.is_some(),
        reason: stop.and_then(|it| it.reason.clone()),
    }
}

/// The two Event APIs keep their times and counts in different fields.
fn warning(event: core::Event) -> Warning {
    let series = event.series.unwrap_or_default();
    let times = [
        series.last_observed_time.map(|it| it.0),
        event.last_timestamp.map(|it| it.0),
        event.event_time.map(|it| it.0),
        event.metadata.creation_timestamp.map(|it| it.0),
    ];
    Warning {
        name: event.metadata.name.unwrap_or_default(),
        is_pod_refusal: event.reason.as_deref() == Some("FailedCreate"),
        message: event.message.unwrap_or_default(),
        count: series
            .count
            .or(event.count)
            .and_then(|it| it.try_into().ok())
            .unwrap_or(1)
            .max(1),
        last_seen: times.into_iter().flatten().next(),
    }
}

fn machine(node: core::Node) -> Machine {
    let labels = Keys(node.metadata.labels.unwrap_or_default());
    let provider_id = node.spec.and_then(|it| it.provider_id).unwrap_or_default();
    Machine {
        platform: super::wiring::platform(&labels).unwrap_or_default(),
        is_hybrid: labels.get(COMPUTE_TYPE) == Some("hybrid"),
        class: CLASS_LABELS.iter().find_map(|key| labels.get(key)).map(str::to_owned),
        group: labels.get(NODE_GROUP).map(str::to_owned),
        instance: provider_id
            .rsplit('/')
            .next()
            .filter(|id| id.starts_with("i-"))
            .map(str::to_owned),
    }
}
