//! Which workloads need a restart, and which of those a rollout would really replace.

use std::collections::BTreeMap;

use common::inventory::{
    Collection, DAEMON_SETS, DEPLOYMENTS, RoleVariable, Rollout, STATEFUL_SETS, SYSTEM_NAMESPACE, ServiceAccount,
    State, Strategy, Workload,
};
use common::service_account::ServiceAccountName;
use jiff::{SignedDuration, Timestamp};

use super::credentials::Credentials;
use super::workloads::{Group, Pod};
use super::{CurrentRole, Judgement, Rolled, Rules};

pub(super) const ROLLABLE: [Collection; 3] = [DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS];
/// A controller whose pods are refused waits up to 1,000 seconds before it tries again.
const LONGEST_BACKOFF: SignedDuration = SignedDuration::from_mins(20);

/// StatefulSets and DaemonSets have no deadline of their own. This is a Deployment's default.
const PROGRESS_DEADLINE: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Restart {
    /// `deployment/web`.
    pub reference: String,
    pub name: String,
    pub need: Need,
    /// Where `--restart` rolls it, or why it does not.
    pub roll: Result<Collection, NotRolled>,
    /// One of its pods has the role now, or another that is known to work, so a restart has something to lose.
    pub has_role_now: bool,
    /// For a remedy that deletes them: the pods that lack credentials, in a safe order, each with its node.
    pub stale_pods: Vec<(String, Option<String>)>,
    /// A deleted pod would not come back, since an ordered StatefulSet waits for another that is not ready.
    pub waits_for_other_pod: bool,
    pub kind: Option<Collection>,
    pub selector: BTreeMap<String, String>,
    /// If `apply` came to it.
    pub rolled: Option<Rolled>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Credentials,
    /// They were refused while the ServiceAccount was missing.
    Pods,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotRolled {
    /// A bare pod, a Job or a custom resource.
    Kind,
    TemplateUnread,
    Paused,
    RoleUnchecked,
    /// In these three, a rollout would not replace the pods.
    OnDelete,
    Partitioned,
    WaitsForUnreadyPod,
    KubeSystem,
    NotAsked,
}

/// A group of pods, held against its ServiceAccount.
pub(super) struct Health<'a> {
    pub group: &'a Group<'a>,
    pub stale: Vec<&'a Pod<'a>>,
}

impl<'a> Health<'a> {
    pub(super) fn of(
        group: &'a Group<'a>,
        name: &ServiceAccountName,
        credentials: &Credentials,
        live: Option<&ServiceAccount>,
        now: Timestamp,
    ) -> Self {
        // A template that names another ServiceAccount by now is that one's business.
        let has_moved_on = group.controller.is_some_and(|it| it.service_account != *name);
        let own = group
            .pods
            .iter()
            .filter(|it| it.pod.service_account == *name && !has_moved_on);
        Self {
            group,
            stale: own
                .filter(|it| credentials.is_stale(it.pod, group.template_for(it), live, now))
                .collect(),
        }
    }

    /// Why its controller would leave the stale pods where they are.
    fn obstacle(&self, rollout: &Rollout) -> Option<NotRolled> {
        match rollout.strategy {
            Strategy::OnDelete => Some(NotRolled::OnDelete),
            Strategy::Partitioned => Some(NotRolled::Partitioned),
            _ if rollout.is_ordered && self.group.pods.iter().any(|it| !it.pod.is_ready) => {
                Some(NotRolled::WaitsForUnreadyPod)
            }
            _ => None,
        }
    }

    /// Those that are not ready, though they lack nothing that a restart gives.
    fn unready_for_other_causes(&self) -> impl Iterator<Item = &Workload> {
        let is_stale = |pod: &Workload| self.stale.iter().any(|it| it.pod.name == pod.name);
        self.group
            .pods
            .iter()
            .map(|it| it.pod)
            .filter(move |pod| !pod.is_ready && !is_stale(pod))
    }

    /// Whether a rollout is already replacing every stale pod with one that has the role.
    fn is_being_replaced(&self, gives_credentials: bool, now: Timestamp) -> bool {
        let group = self.group;
        let Some(rollout) = group.rollout() else { return false };
        let is_paused = group.controller.is_some_and(|it| it.state == State::Paused);
        let is_blocked = rollout.is_ordered && self.stale.iter().any(|it| !it.pod.is_ready);
        if is_paused || is_blocked || rollout.strategy != Strategy::ReplacesAll || !gives_credentials {
            return false;
        }
        // A change that its controller has yet to see may be a restart, and a second would discard the first's pods.
        let is_older_than = |time: Timestamp| {
            self.stale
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
        !is_stuck && self.stale.iter().all(|pod| group.is_outdated(pod))
    }
}

impl Rules<'_> {
    /// Also gives the workloads that need none, because a rollout is at work on them.
    pub(super) fn restarts(
        &self,
        name: &ServiceAccountName,
        judgement: &Judgement,
        live: Option<&ServiceAccount>,
    ) -> (Vec<Restart>, Vec<String>) {
        let (mut restarts, mut rolling_out) = (Vec::new(), Vec::new());
        let Some(credentials) = &judgement.credentials else {
            return (restarts, rolling_out);
        };
        for group in self.workloads.of(name) {
            let health = Health::of(group, name, credentials, live, self.now);
            let need = if self.was_refused_pods(group, name, live) {
                if health.stale.is_empty() {
                    Need::Pods
                } else {
                    Need::Credentials
                }
            } else if health.stale.is_empty() {
                continue;
            } else if health.is_being_replaced(judgement.gives_credentials(), self.now) {
                rolling_out.push(group.reference.clone());
                continue;
            } else {
                Need::Credentials
            };
            let working = judgement
                .current_role
                .clone()
                .filter(|_| judgement.current_role_state == Some(CurrentRole::Works));
            let working = working.map(RoleVariable::Value);
            let is_held = |pod: &Pod<'_>| {
                credentials.are_held_by(pod.pod, group.template_for(pod))
                    || credentials.role_is_in(pod.pod)
                    || pod
                        .pod
                        .containers
                        .iter()
                        .any(|container| Some(&container.role) == working.as_ref())
            };
            restarts.push(Restart {
                reference: group.reference.clone(),
                name: group.name.to_owned(),
                need,
                roll: self.roll(&health, name, judgement),
                has_role_now: group.pods.iter().any(is_held),
                stale_pods: in_order_of_deletion(&health.stale),
                waits_for_other_pod: group.rollout().is_some_and(|it| it.is_ordered)
                    && health.unready_for_other_causes().next().is_some(),
                kind: group.kind,
                selector: group
                    .rollout()
                    .map(|rollout| rollout.selector.clone())
                    .unwrap_or_default(),
                rolled: None,
            });
        }
        restarts.sort_by(|a, b| a.reference.cmp(&b.reference));
        rolling_out.sort();
        (restarts, rolling_out)
    }

    /// Whether controllers may still be backing off from the time when it was missing.
    pub(super) fn was_missing_lately(&self, live: Option<&ServiceAccount>) -> bool {
        live.is_none_or(|live| {
            live.created
                .is_some_and(|created| self.now.duration_since(created) < LONGEST_BACKOFF)
        })
    }

    fn was_refused_pods(&self, group: &Group<'_>, name: &ServiceAccountName, live: Option<&ServiceAccount>) -> bool {
        let (Some(kind), Some(controller), Some(rollout)) = (group.kind, group.controller, group.rollout()) else {
            return false;
        };
        let is_short = self.workloads.can_count_pods_of(kind) && group.pods.len() < rollout.wanted_pods;
        if !is_short || controller.service_account != *name || !self.was_missing_lately(live) {
            return false;
        }
        let Some(came_back) = live.and_then(|live| live.created) else {
            return true;
        };
        let has_gone_on = rollout.restarted_at.is_some_and(|time| time >= came_back)
            || group.pods.iter().any(|it| it.pod.created >= Some(came_back));
        let shows_refusal = if kind == DEPLOYMENTS {
            // Other refusals, such as a quota's, do not end with a restart.
            rollout
                .refusal
                .as_ref()
                .is_some_and(|why| why.contains("serviceaccount") && why.contains("not found"))
        } else {
            controller.created.is_some_and(|created| created < came_back)
        };
        shows_refusal && !has_gone_on
    }

    fn roll(
        &self,
        health: &Health<'_>,
        name: &ServiceAccountName,
        judgement: &Judgement,
    ) -> Result<Collection, NotRolled> {
        let group = health.group;
        if group.kind.is_some() && group.controller.is_none() && self.workloads.is_partly_unread {
            return Err(NotRolled::TemplateUnread);
        }
        let kind = group
            .kind
            .filter(|kind| ROLLABLE.contains(kind))
            .ok_or(NotRolled::Kind)?;
        if group.controller.is_some_and(|it| it.state == State::Paused) {
            Err(NotRolled::Paused)
        } else if judgement.unchecked {
            Err(NotRolled::RoleUnchecked)
        } else if let Some(obstacle) = group.rollout().and_then(|rollout| health.obstacle(rollout)) {
            Err(obstacle)
        } else if name.namespace == SYSTEM_NAMESPACE && self.request.namespace.is_none() {
            Err(NotRolled::KubeSystem)
        } else if !self.request.restart {
            Err(NotRolled::NotAsked)
        } else {
            Ok(kind)
        }
    }
}

/// Unready pods come first, and the lowest of them first, since an ordered StatefulSet creates no pod behind one.
fn in_order_of_deletion(pods: &[&Pod<'_>]) -> Vec<(String, Option<String>)> {
    let mut pods: Vec<_> = pods.iter().map(|it| it.pod).collect();
    pods.sort_by_key(|pod| (pod.is_ready, pod.name.len(), &pod.name));
    pods.into_iter()
        .map(|pod| (pod.name.clone(), pod.node.clone()))
        .collect()
}
