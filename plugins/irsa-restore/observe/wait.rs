//! Reading the workloads again and again: until a restart has made a pod, or with `--wait` until their pods work.

use std::collections::BTreeSet;
use std::time::Duration;

use common::diagnosis::is_about_a_missing_service_account;
use common::inventory::{Cluster, DEPLOYMENTS, Listing, Warning};
use common::read::ClusterReader;
use common::report::{Progress, count};
use common::write::Interrupt;
use futures::future::join_all;
use futures::join;
use jiff::Timestamp;
use tokio::time::{Instant, sleep, sleep_until};

use crate::decide::{Delay, Goal, Item, Plan, Rules, Waiting};

const PAUSE: Duration = Duration::from_secs(2);
/// Old pods take their time to end.
const TIME_FOR_A_NEW_POD: Duration = Duration::from_secs(180);
/// Up to this many namespaces are read one by one, which is less work than the whole cluster.
const FEW_NAMESPACES: usize = 8;

/// `time_limit` is that of `--wait`.
pub async fn wait(
    reader: &ClusterReader,
    rules: &Rules<'_>,
    plan: Plan,
    time_limit: Option<Duration>,
    interrupt: &Interrupt,
) -> Plan {
    let goal = if time_limit.is_some() {
        Goal::Working
    } else {
        Goal::Admitted
    };
    let deadline = Instant::now() + time_limit.unwrap_or(TIME_FOR_A_NEW_POD);
    let items: Vec<_> = plan
        .items
        .iter()
        .filter(|item| !item.awaited(goal).is_empty())
        .collect();
    let watcher = Watcher {
        reader,
        rules,
        goal,
        items,
    };
    let progress = Progress::start("Waiting for pods");
    let mut last_look = None;
    let looks = async {
        loop {
            let waiting = last_look.insert(watcher.look().await);
            let is_over = |it: &Waiting| goal == Goal::Admitted && matches!(it.delay, Delay::Refused(_));
            if waiting.iter().all(is_over) || Instant::now() >= deadline {
                break;
            }
            progress.set(&format!("Waiting for the pods of {}", count(waiting.len(), "workload")));
            tokio::select! { () = sleep(PAUSE) => {}, () = sleep_until(deadline) => {} }
        }
    };
    interrupt.until_first(looks).await;
    match last_look {
        Some(waiting) => plan.after_wait(goal, waiting),
        None => plan,
    }
}

struct Watcher<'a> {
    reader: &'a ClusterReader,
    /// Those that made the plan.
    rules: &'a Rules<'a>,
    goal: Goal,
    items: Vec<&'a Item>,
}

impl Watcher<'_> {
    async fn look(&self) -> Vec<Waiting> {
        let mut namespaces: BTreeSet<_> = self
            .items
            .iter()
            .map(|item| Some(item.wanted.name.namespace.as_str()))
            .collect();
        if namespaces.len() > FEW_NAMESPACES {
            namespaces = [None].into();
        }
        join_all(namespaces.into_iter().map(|namespace| self.look_in(namespace)))
            .await
            .concat()
    }

    async fn look_in(&self, namespace: Option<&str>) -> Vec<Waiting> {
        let cluster = self.read_again(namespace).await;
        let rules = self.rules.on(&cluster, Timestamp::now());
        let here = self
            .items
            .iter()
            .filter(|item| namespace.is_none_or(|it| it == item.wanted.name.namespace));
        let waiting = here.flat_map(|item| {
            rules
                .still_waiting(self.rules, item, self.goal)
                .into_iter()
                .map(move |it| (*item, it))
        });
        join_all(waiting.map(|(item, waiting)| self.with_refusal(item, waiting))).await
    }

    async fn read_again(&self, namespace: Option<&str>) -> Cluster {
        let before = self.rules.cluster();
        let kinds: Vec<_> = before
            .workloads
            .iter()
            .filter(|(_, it)| it.is_whole())
            .map(|(kind, _)| *kind)
            .collect();
        let (service_accounts, workloads) = join!(
            self.reader.service_accounts(namespace),
            join_all(kinds.iter().map(|kind| self.reader.workloads(*kind, namespace)))
        );
        let mut cluster = Cluster::new(before.identity.clone());
        (cluster.associations, cluster.webhook) = (before.associations.clone(), before.webhook.clone());
        cluster.service_accounts = service_accounts;
        cluster.workloads = kinds.into_iter().zip(workloads).collect();
        cluster
    }

    /// Only a Deployment has a condition for refused pods. The others tell in events, which not everybody may read.
    async fn with_refusal(&self, item: &Item, waiting: Waiting) -> Waiting {
        let restart = item.restart.iter().find(|it| it.reference == waiting.reference);
        let workload = restart.and_then(|it| it.stakes.as_ref()).map(|it| &it.request);
        let lacks_pods = matches!(
            waiting.delay,
            Delay::NoNewPod | Delay::Lacking(_) | Delay::WithoutRole(_)
        );
        let warnings = match workload.filter(|it| lacks_pods && it.kind != DEPLOYMENTS) {
            Some(it) => self.reader.warnings(it.kind, &it.namespace, &it.name).await,
            None => Listing::NotRead,
        };
        let is_of_this_run = |it: &&Warning| {
            it.last_seen
                .is_some_and(|time| time.as_second() >= self.rules.now().as_second())
        };
        let mut refusals = warnings.seen().filter(is_of_this_run).filter(|it| it.is_pod_refusal);
        match refusals.find(|it| !is_about_a_missing_service_account(&it.message)) {
            Some(refusal) => Waiting {
                delay: Delay::Refused(refusal.message.clone()),
                ..waiting
            },
            None => waiting,
        }
    }
}
