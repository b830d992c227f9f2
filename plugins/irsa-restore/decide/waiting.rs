//! When a wait is over. It judges each ServiceAccount and each template as they are at that time.

use common::diagnosis::{Diagnosis, is_about_a_missing_service_account};
use common::inventory::{Gaps, PODS};
use common::observed::Failure;
use common::pods::Group;
use common::service_account::ServiceAccountName;

use super::judge::lookup;
use super::restart::helped_by_a_restart;
use super::{Item, Restart, Rolled, Rules, Status, Written};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// Each restarted workload whose old pods go first has a new one. The controller may be refused what the trial was not.
    Admitted,
    /// Each workload that needed a restart, or was rolling out, has its pods ready and with the role.
    Working,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waiting {
    pub service_account: ServiceAccountName,
    pub reference: String,
    pub delay: Delay,
}

/// The numbers count pods.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delay {
    Unreadable(Failure),
    RepairUndone,
    /// Its template names this ServiceAccount by now.
    RunsAs(String),
    TemplateSpoilt,
    /// With its controller's words.
    Refused(String),
    NoNewPod,
    WithoutRole(usize),
    Lacking(usize),
    NotReady(usize),
    RollingOut,
}

impl Item {
    /// A restart that was withheld or has failed is reported as that, and no wait would change it.
    pub fn awaited(&self, goal: Goal) -> Vec<String> {
        let is_done = |it: &Restart| matches!(it.rolled, Some(Rolled::Done { .. }));
        let is_awaited = |it: &&Restart| match goal {
            Goal::Admitted => {
                is_done(it)
                    && it
                        .stakes
                        .as_ref()
                        .is_some_and(|it| it.has_controller && !it.keeps_old_pods)
            }
            Goal::Working => self.is_well() && (is_done(it) || it.rolled.is_none()),
        };
        let mut awaited: Vec<_> = self
            .restart
            .iter()
            .filter(is_awaited)
            .map(|it| it.reference.clone())
            .collect();
        if goal == Goal::Working {
            awaited.extend(self.rolling_out.iter().cloned());
            if awaited.is_empty() && self.written == Written::Done {
                awaited.push(format!("serviceaccount/{}", self.wanted.name.name));
            }
        }
        awaited
    }
}

impl Rules<'_> {
    /// These rules are on a fresh reading of the item's namespace. `before` are those that made the plan.
    pub fn still_waiting(&self, before: &Rules<'_>, item: &Item, goal: Goal) -> Vec<Waiting> {
        let (name, cluster) = (&item.wanted.name, self.diagnoser.cluster);
        let failure = cluster
            .workloads
            .gaps()
            .into_iter()
            .chain(cluster.service_accounts.gaps())
            .next();
        let diagnosis = self.diagnoser.diagnose(name, lookup(self.live(name)), &[]);
        let now = self.judge(&item.wanted, self.live(name));
        let is_undone = !now.exists
            || now.write.is_some()
            || (now.current_role.is_none() && !now.is_well())
            || now.status == Status::Conflict;
        let delay = |reference: &str| match (
            &failure,
            self.diagnoser.workloads.of(name).find(|it| it.reference == reference),
        ) {
            (Some(failure), _) => Some(Delay::Unreadable(failure.clone())),
            (None, group) if goal == Goal::Admitted => before.admission(name, group?),
            (None, _) if is_undone => Some(Delay::RepairUndone),
            (None, group) => self
                .other_service_account(name, reference)
                .or_else(|| work(item, &diagnosis, group?)),
        };
        let waiting = |reference: String| {
            Some(Waiting {
                delay: delay(&reference)?,
                service_account: name.clone(),
                reference,
            })
        };
        item.awaited(goal).into_iter().filter_map(waiting).collect()
    }

    /// A workload that is gone keeps nobody waiting, unlike one that has left its ServiceAccount.
    fn other_service_account(&self, name: &ServiceAccountName, reference: &str) -> Option<Delay> {
        let controllers = self
            .diagnoser
            .cluster
            .workloads_seen()
            .filter(|it| it.kind != PODS.kind);
        let mut others = controllers.filter(|it| it.namespace() == name.namespace && it.service_account != *name);
        others
            .find(|it| it.reference() == reference)
            .map(|it| Delay::RunsAs(it.service_account.name.clone()))
    }

    /// `group` is from a later reading.
    fn admission(&self, name: &ServiceAccountName, group: &Group<'_>) -> Option<Delay> {
        let old_pods = self.diagnoser.workloads.pods(name);
        let is_old = |pod: &common::pods::Pod<'_>| {
            old_pods
                .iter()
                .any(|old| (&old.pod.name, old.pod.created) == (&pod.pod.name, pod.pod.created))
        };
        let is_settled = !group.pods.iter().all(is_old) || group.rollout()?.wanted_pods == 0;
        (!is_settled).then(|| refusal(group).unwrap_or(Delay::NoNewPod))
    }
}

/// One from the time when the ServiceAccount was missing may still be on record.
fn refusal(group: &Group<'_>) -> Option<Delay> {
    group
        .rollout()?
        .refusal
        .clone()
        .filter(|words| !is_about_a_missing_service_account(words))
        .map(Delay::Refused)
}

fn work(item: &Item, diagnosis: &Diagnosis<'_>, group: &Group<'_>) -> Option<Delay> {
    let is_it = |other: &Group<'_>| other.reference == group.reference;
    let stale: usize = helped_by_a_restart(diagnosis)
        .filter(|(it, _)| is_it(it.group))
        .map(|(_, it)| it.pods.len())
        .sum();
    let is_spoilt = diagnosis
        .workloads
        .iter()
        .any(|it| is_it(it.group) && !diagnosis.would_new_pods_work(it));
    let rollout = group.rollout();
    let lacking = rollout.map_or(0, |rollout| rollout.wanted_pods.saturating_sub(group.pods.len()));
    let unready = group.pods.iter().filter(|it| !it.pod.is_ready).count();
    // Where pods are deleted by hand, those below a partition come back in the old revision.
    let is_rolled = item
        .restart
        .iter()
        .all(|it| it.reference != group.reference || it.rolled.is_some());
    let is_rolling =
        rollout.is_some_and(|it| it.is_behind) || (is_rolled && group.pods.iter().any(|pod| group.is_outdated(pod)));
    let delays = [
        is_spoilt.then_some(Delay::TemplateSpoilt),
        refusal(group).filter(|_| stale + lacking > 0),
        (stale > 0).then_some(Delay::WithoutRole(stale)),
        (lacking > 0).then_some(Delay::Lacking(lacking)),
        (unready > 0).then_some(Delay::NotReady(unready)),
        is_rolling.then_some(Delay::RollingOut),
    ];
    delays.into_iter().flatten().next()
}
