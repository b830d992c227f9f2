//! Pods that lack credentials, and whether a rollout would replace them.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{Group, Pod};
use crate::inventory::{Collection, DAEMON_SETS, DEPLOYMENTS, STATEFUL_SETS, State, Strategy, Workload};

pub const ROLLABLE: [Collection; 3] = [DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS];

/// StatefulSets and DaemonSets have no deadline of their own. This is a Deployment's default.
const PROGRESS_DEADLINE: SignedDuration = SignedDuration::from_mins(10);

#[non_exhaustive]
pub struct StalePods<'a> {
    pub group: &'a Group<'a>,
    pub pods: Vec<&'a Pod<'a>>,
}

/// Why a rollout would leave the stale pods where they are. A report must word each of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    OnDelete,
    Partitioned,
    WaitsForUnreadyPod,
}

impl std::fmt::Display for Obstacle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::OnDelete => "Its update strategy is OnDelete, so a rollout replaces no pod.",
            Self::Partitioned => "Its updates have a partition, so a rollout does not replace every pod.",
            Self::WaitsForUnreadyPod => "A StatefulSet does not roll while one of its pods is not ready.",
        })
    }
}

/// All that it takes to replace pods by deleting them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Replacement {
    /// In a safe order, each with its node.
    pub pods: Vec<(String, Option<String>)>,
    /// A deleted pod would not come back, since an ordered StatefulSet waits for another that is not ready.
    pub waits_for_other_pod: bool,
    pub keeps_names: bool,
    pub selector: BTreeMap<String, String>,
    pub(crate) owner: String,
}

impl<'a> StalePods<'a> {
    pub fn new(group: &'a Group<'a>, pods: Vec<&'a Pod<'a>>) -> Self {
        Self { group, pods }
    }

    pub fn obstacle(&self) -> Option<Obstacle> {
        let rollout = self.group.rollout()?;
        match rollout.strategy {
            Strategy::OnDelete => Some(Obstacle::OnDelete),
            Strategy::Partitioned => Some(Obstacle::Partitioned),
            _ if rollout.is_ordered && self.group.pods.iter().any(|it| !it.pod.is_ready) => {
                Some(Obstacle::WaitsForUnreadyPod)
            }
            _ => None,
        }
    }

    /// Whether a rollout is already replacing every one of them.
    pub fn are_being_replaced(&self, now: Timestamp) -> bool {
        let group = self.group;
        let Some(rollout) = group.rollout() else { return false };
        let is_paused = group.controller.is_some_and(|it| it.state == State::Paused);
        let is_blocked = rollout.is_ordered && self.pods.iter().any(|it| !it.pod.is_ready);
        if is_paused || is_blocked || rollout.strategy != Strategy::ReplacesAll {
            return false;
        }

        // A change that its controller has yet to see may be a restart, and a second would discard the first's pods.
        let is_older_than = |time: Timestamp| {
            self.pods
                .iter()
                .all(|it| it.pod.created.is_some_and(|created| created <= time))
        };
        if rollout.is_behind && rollout.restarted_at.is_some_and(is_older_than) {
            return true;
        }

        let is_overdue = |pod: &Workload| {
            pod.created
                .is_some_and(|created| now.duration_since(created) > PROGRESS_DEADLINE)
        };
        let has_overdue_pod = group.kind != Some(DEPLOYMENTS) && self.unready_for_other_causes().any(is_overdue);
        let is_stuck = rollout.is_past_deadline || has_overdue_pod || rollout.refusal.is_some();
        !is_stuck && self.pods.iter().all(|pod| group.is_outdated(pod))
    }

    pub fn replacement(&self) -> Replacement {
        // Unready pods come first, and the lowest of them first, since an ordered StatefulSet creates no pod behind one.
        let mut pods: Vec<_> = self.pods.iter().map(|it| it.pod).collect();
        pods.sort_by_key(|pod| (pod.is_ready, pod.name.len(), &pod.name));
        let rollout = self.group.rollout();
        Replacement {
            pods: pods
                .into_iter()
                .map(|pod| (pod.name.clone(), pod.node.clone()))
                .collect(),
            waits_for_other_pod: rollout.is_some_and(|it| it.is_ordered)
                && self.unready_for_other_causes().next().is_some(),
            keeps_names: self.group.kind == Some(STATEFUL_SETS),
            owner: self.group.name.to_owned(),
            selector: rollout.map(|rollout| rollout.selector.clone()).unwrap_or_default(),
        }
    }

    /// Those that are not ready, though they lack nothing that a restart gives.
    fn unready_for_other_causes(&self) -> impl Iterator<Item = &Workload> {
        let is_stale = |pod: &Workload| self.pods.iter().any(|it| it.pod.name == pod.name);
        self.group
            .pods
            .iter()
            .map(|it| it.pod)
            .filter(move |pod| !pod.is_ready && !is_stale(pod))
    }
}
