//! When `--wait` is over: every workload that needed a restart, or was rolling out, has its pods ready and with the role.

use common::inventory::{Cluster, Gaps};
use common::observed::Failure;
use common::pods::Workloads;
use common::service_account::ServiceAccountName;
use jiff::Timestamp;

use super::{Item, Plan, Rolled};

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
    /// With its controller's words.
    Refused(String),
    WithoutRole(usize),
    Lacking(usize),
    NotReady(usize),
    RollingOut,
}

impl Item {
    /// A restart that was withheld or has failed is reported as that, and no wait would change it.
    fn awaited(&self) -> impl Iterator<Item = &String> {
        let may_come = self
            .restart
            .iter()
            .filter(|it| matches!(it.rolled, None | Some(Rolled::Done { .. })));
        may_come
            .map(|restart| &restart.reference)
            .chain(&self.rolling_out)
            .filter(|_| self.gives_credentials())
    }
}

impl Plan {
    pub fn awaited_namespaces(&self) -> impl Iterator<Item = &str> {
        let items = self.items.iter().filter(|item| item.awaited().next().is_some());
        items.map(|item| item.wanted.name.namespace.as_str())
    }

    /// `cluster` is a fresh reading of `namespace`, or of all.
    pub fn still_waiting(&self, cluster: &Cluster, namespace: Option<&str>, now: Timestamp) -> Vec<Waiting> {
        let workloads = Workloads::new(&cluster.workloads, None);
        let failure = cluster.gaps().into_iter().next();
        let mut waiting = Vec::new();
        for item in &self.items {
            let name = &item.wanted.name;
            for reference in item
                .awaited()
                .filter(|_| namespace.is_none_or(|it| it == name.namespace))
            {
                let delay = failure
                    .clone()
                    .map(Delay::Unreadable)
                    .or_else(|| delay(item, reference, cluster, &workloads, now));
                waiting.extend(delay.map(|delay| Waiting {
                    service_account: name.clone(),
                    reference: reference.clone(),
                    delay,
                }));
            }
        }
        waiting
    }
}

/// A workload that is gone keeps nobody waiting.
fn delay(item: &Item, reference: &str, cluster: &Cluster, workloads: &Workloads<'_>, now: Timestamp) -> Option<Delay> {
    let name = &item.wanted.name;
    let group = workloads.of(name).find(|group| group.reference == reference)?;
    let Some(live) = cluster.service_accounts.get(name).present() else {
        return Some(Delay::RepairUndone);
    };
    let stale = item
        .judgement
        .credentials
        .as_ref()?
        .stale_pods(group, name, Some(live), now)
        .pods
        .len();
    let rollout = group.rollout();
    let lacking = rollout.map_or(0, |rollout| rollout.wanted_pods.saturating_sub(group.pods.len()));
    let unready = group.pods.iter().filter(|it| !it.pod.is_ready).count();
    let refusal = rollout
        .and_then(|rollout| rollout.refusal.clone())
        .filter(|_| stale + lacking > 0);
    // Where pods are deleted by hand, those below a partition come back in the old revision.
    let is_rolled = item
        .restart
        .iter()
        .all(|it| it.reference != reference || it.rolled.is_some());
    let is_rolling =
        rollout.is_some_and(|it| it.is_behind) || (is_rolled && group.pods.iter().any(|pod| group.is_outdated(pod)));
    let delays = [
        refusal.map(Delay::Refused),
        (stale > 0).then_some(Delay::WithoutRole(stale)),
        (lacking > 0).then_some(Delay::Lacking(lacking)),
        (unready > 0).then_some(Delay::NotReady(unready)),
        is_rolling.then_some(Delay::RollingOut),
    ];
    delays.into_iter().flatten().next()
}
