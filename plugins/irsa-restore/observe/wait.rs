//! `--wait`: reading the workloads again and again, until their pods work.

use std::collections::BTreeSet;
use std::time::Duration;

use common::inventory::{CONTROLLERS, Cluster, PODS};
use common::read::ClusterReader;
use common::report::{Progress, count};
use futures::future::join_all;
use futures::join;
use jiff::Timestamp;
use tokio::time::{Instant, sleep_until};

use crate::decide::{Observation, Plan, Waiting};

const PAUSE: Duration = Duration::from_secs(2);
/// Up to this many namespaces are read one by one, which is less work than the whole cluster.
const FEW_NAMESPACES: usize = 8;

/// The workloads that do not work yet when the wait ends.
pub async fn wait(
    reader: &ClusterReader,
    observation: &Observation,
    plan: &Plan,
    time_limit: Duration,
) -> Vec<Waiting> {
    let deadline = Instant::now() + time_limit;
    let progress = Progress::start("Waiting for pods");
    let mut namespaces: BTreeSet<_> = plan.awaited_namespaces().map(Some).collect();
    if namespaces.len() > FEW_NAMESPACES {
        namespaces = [None].into();
    }
    loop {
        let looks = namespaces.iter().map(|namespace| async move {
            let cluster = read_again(reader, observation, *namespace).await;
            plan.still_waiting(&cluster, *namespace, Timestamp::now())
        });
        let waiting: Vec<_> = join_all(looks).await.into_iter().flatten().collect();
        if waiting.is_empty() || Instant::now() >= deadline {
            return waiting;
        }
        progress.set(&format!("Waiting for the pods of {}", count(waiting.len(), "workload")));
        sleep_until(deadline.min(Instant::now() + PAUSE)).await;
    }
}

async fn read_again(reader: &ClusterReader, observation: &Observation, namespace: Option<&str>) -> Cluster {
    let controllers = CONTROLLERS.into_iter().filter(|kind| observation.has_read(*kind));
    let kinds: Vec<_> = controllers.chain([PODS]).collect();
    let (service_accounts, workloads) = join!(
        reader.service_accounts(namespace),
        join_all(kinds.iter().map(|kind| reader.workloads(*kind, namespace)))
    );
    let mut cluster = Cluster::new(observation.cluster.identity.clone());
    cluster.service_accounts = service_accounts;
    cluster.workloads = kinds.into_iter().zip(workloads).collect();
    cluster
}
