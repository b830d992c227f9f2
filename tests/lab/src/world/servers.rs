//! Sets of servers. Each world borrows one, so that tests run side by side.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};

use crate::aws::Aws;
use crate::cluster::{Cluster, Pods};
use crate::lock;

/// A set takes a gigabyte of memory and several seconds to start, so more would not pay.
const MOST_SETS: usize = 4;

static POOL: Mutex<Pool> = Mutex::new(Pool {
    free: Vec::new(),
    started: 0,
});
static RETURNED: Condvar = Condvar::new();

struct Pool {
    free: Vec<&'static Servers>,
    started: usize,
}

/// Each server starts when it is first needed, and runs until the process ends.
#[derive(Default)]
struct Servers {
    aws: OnceLock<Aws>,
    /// By issuer.
    clusters: Mutex<BTreeMap<(&'static str, Pods), &'static Cluster>>,
}

pub(super) struct Loan(&'static Servers);

impl Loan {
    pub(super) fn take() -> Self {
        let all_lent = |pool: &mut Pool| pool.free.is_empty() && pool.started == MOST_SETS;
        let mut pool = RETURNED
            .wait_while(lock(&POOL), all_lent)
            .unwrap_or_else(PoisonError::into_inner);
        Self(pool.free.pop().unwrap_or_else(|| {
            pool.started += 1;
            Box::leak(Box::default())
        }))
    }

    pub(super) fn empty_account(&self) -> &'static Aws {
        let aws = self.0.aws.get_or_init(Aws::start);
        aws.wipe();
        aws
    }

    pub(super) fn empty_cluster(&self, issuer: &'static str, pods: Pods) -> &'static Cluster {
        let mut clusters = lock(&self.0.clusters);
        let cluster = *clusters
            .entry((issuer, pods))
            .or_insert_with(|| Box::leak(Box::new(Cluster::start(issuer, pods))));
        cluster.wipe();
        cluster
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        lock(&POOL).free.push(self.0);
        RETURNED.notify_one();
    }
}
