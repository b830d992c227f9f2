//! Which workloads need a restart, and which of those a rollout would really replace.

use common::inventory::{Collection, DEPLOYMENTS, RoleVariable, SYSTEM_NAMESPACE, ServiceAccount, State};
use common::pods::{Group, Obstacle, Pod, ROLLABLE, Replacement, StalePods};
use common::service_account::ServiceAccountName;
use jiff::SignedDuration;

use super::{CurrentRole, Judgement, Rolled, Rules};
/// A controller whose pods are refused waits up to 1,000 seconds before it tries again.
const LONGEST_BACKOFF: SignedDuration = SignedDuration::from_mins(20);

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
    /// For a remedy that deletes the pods that lack credentials.
    pub replacement: Replacement,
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
    Obstacle(Obstacle),
    KubeSystem,
    NotAsked,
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
            let stale = credentials.stale_pods(group, name, live, self.now);
            let need = if self.was_refused_pods(group, name, live) {
                if stale.pods.is_empty() {
                    Need::Pods
                } else {
                    Need::Credentials
                }
            } else if stale.pods.is_empty() {
                continue;
            } else if judgement.gives_credentials() && stale.are_being_replaced(self.now) {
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
                roll: self.roll(&stale, name, judgement),
                has_role_now: group.pods.iter().any(is_held),
                replacement: stale.replacement(),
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
        stale: &StalePods<'_>,
        name: &ServiceAccountName,
        judgement: &Judgement,
    ) -> Result<Collection, NotRolled> {
        let group = stale.group;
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
        } else if let Some(obstacle) = stale.obstacle() {
            Err(NotRolled::Obstacle(obstacle))
        } else if name.namespace == SYSTEM_NAMESPACE && self.request.namespace.is_none() {
            Err(NotRolled::KubeSystem)
        } else if !self.request.restart {
            Err(NotRolled::NotAsked)
        } else {
            Ok(kind)
        }
    }
}
