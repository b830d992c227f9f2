//! A pod as it runs: the state of its containers, their logs, its events and its node.

use jiff::Timestamp;

use super::Platform;
use crate::observed::Failure;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodState {
    /// Why it is not running, where no container tells: `Unschedulable`, `Evicted`.
    pub reason: Option<String>,
    pub has_host_network: bool,
    pub has_fs_group: bool,
    /// Those of which the kubelet has told.
    pub containers: Box<[ContainerState]>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ContainerState {
    pub name: String,
    /// It is ready, or has done its work.
    pub is_well: bool,
    /// The kubelet's word, such as `CrashLoopBackOff`.
    pub reason: Option<String>,
    /// It runs or has ended. One that waits has no log of its own.
    pub has_run: bool,
    pub has_previous_run: bool,
}

/// The newest lines of one run of a container.
#[derive(Clone, Debug, Default)]
pub struct Log {
    pub(crate) text: String,
    /// There were older lines in the time that was asked for.
    pub lacks_oldest: bool,
    /// Why its newest lines may be missing.
    pub interruption: Option<Failure>,
}

impl Log {
    /// Each with the kubelet's time.
    pub fn lines(&self) -> impl Iterator<Item = (Option<Timestamp>, &str)> {
        self.text.lines().map(|line| {
            let (first, rest) = line.split_once(' ').unwrap_or((line, ""));
            first.parse().map_or((None, line), |time| (Some(time), rest))
        })
    }
}

/// An Event of the type `Warning`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    pub name: String,
    /// A controller could not create a pod.
    pub is_pod_refusal: bool,
    pub message: String,
    pub count: usize,
    pub last_seen: Option<Timestamp>,
}

/// What a Node shows of the machine behind it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Machine {
    pub platform: Platform,
    pub is_hybrid: bool,
    /// Its EC2NodeClass, or Auto Mode's NodeClass.
    pub class: Option<String>,
    /// Its managed node group.
    pub group: Option<String>,
    pub instance: Option<String>,
}

/// Which pods the metadata service gives the node's role to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MetadataReach {
    AllPods,
    HostNetwork,
    NoPod,
}

crate::without_gaps!(Machine, Warning, super::NodeClass);
