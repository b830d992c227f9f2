//! The servers that worlds borrow, so that tests run side by side.
//!
//! Each starts when no free one of its kind is left, and runs until the process ends.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};

use crate::aws::Aws;
use crate::cluster::{Cluster, Pods};
use crate::lock;

/// A world's servers take a gigabyte of memory and several seconds to start, so more would not pay.
const MOST_WORLDS: usize = 4;

/// A cluster's issuer, and what makes its pods.
type Kind = (&'static str, Pods);

static POOL: Mutex<Pool> = Mutex::new(Pool {
    worlds: 0,
    free_accounts: Vec::new(),
    free_clusters: BTreeMap::new(),
});
static RETURNED: Condvar = Condvar::new();

struct Pool {
    worlds: usize,
    free_accounts: Vec<&'static Aws>,
    free_clusters: BTreeMap<Kind, Vec<&'static Cluster>>,
}

/// The servers of one world.
#[derive(Default)]
pub(super) struct Loan {
    aws: OnceLock<&'static Aws>,
    clusters: Mutex<BTreeMap<Kind, &'static Cluster>>,
}

impl Loan {
    pub(super) fn take() -> Self {
        RETURNED
            .wait_while(lock(&POOL), |pool| pool.worlds == MOST_WORLDS)
            .unwrap_or_else(PoisonError::into_inner)
            .worlds += 1;
        Self::default()
    }

    pub(super) fn empty_account(&self) -> &'static Aws {
        let aws = self.aws.get_or_init(|| {
            let free = lock(&POOL).free_accounts.pop();
            free.unwrap_or_else(|| Box::leak(Box::new(Aws::start())))
        });
        aws.wipe();
        aws
    }

    pub(super) fn empty_cluster(&self, issuer: &'static str, pods: Pods) -> &'static Cluster {
        let cluster = *lock(&self.clusters).entry((issuer, pods)).or_insert_with(|| {
            let free = lock(&POOL).free_clusters.get_mut(&(issuer, pods)).and_then(Vec::pop);
            free.unwrap_or_else(|| Box::leak(Box::new(Cluster::start(issuer, pods))))
        });
        cluster.wipe();
        cluster
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let mut pool = lock(&POOL);
        pool.worlds -= 1;
        pool.free_accounts.extend(self.aws.get());
        for (kind, cluster) in lock(&self.clusters).iter() {
            pool.free_clusters.entry(*kind).or_default().push(cluster);
        }
        RETURNED.notify_one();
    }
}
