//! From what was typed to objects of the cluster, and to what runs as each ServiceAccount.

use std::collections::BTreeSet;

use common::inventory::{
    CRON_JOBS, Cluster, Collection, DAEMON_SETS, DEPLOYMENTS, JOBS, Listing, PODS, SERVICE_ACCOUNTS, STATEFUL_SETS,
    Workload,
};
use common::nearest::nearest;
use common::pods::{Group, Pod, Workloads};
use common::service_account::ServiceAccountName;

use super::BadRequest;

/// In the order in which they are tried.
pub const KINDS_OF_A_BARE_NAME: [Collection; 7] = [
    PODS,
    DEPLOYMENTS,
    STATEFUL_SETS,
    DAEMON_SETS,
    CRON_JOBS,
    JOBS,
    SERVICE_ACCOUNTS,
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub kind: Option<Collection>,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    pub kind: Collection,
    pub name: String,
    pub service_account: ServiceAccountName,
}

/// `deployment/web`, or a bare name.
impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.kind {
            Some(kind) => write!(f, "{}/{}", kind.kind.to_ascii_lowercase(), self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// `cluster` has the targets' namespace alone.
pub fn find_target(target: &Target, namespace: &str, cluster: &Cluster) -> Result<Found, BadRequest> {
    let kinds = target
        .kind
        .as_ref()
        .map_or(&KINDS_OF_A_BARE_NAME[..], std::slice::from_ref);
    let all: Vec<_> = kinds.iter().flat_map(|kind| objects(*kind, cluster)).collect();
    if let Some(found) = all.iter().find(|it| it.name == target.name) {
        return Ok(found.clone());
    }

    let failure = |kind: &Collection| {
        cluster
            .workloads
            .get(kind)
            .map_or(cluster.service_accounts.failure(), Listing::failure)
    };
    if let Some(failure) = kinds.iter().find_map(failure) {
        return Err(BadRequest::Unreadable(failure.clone()));
    }
    let near_name = nearest(&target.name, all.iter().map(|it| it.name.as_str()));
    let of_other_kind = KINDS_OF_A_BARE_NAME
        .into_iter()
        .flat_map(|kind| objects(kind, cluster))
        .find(|it| it.name == target.name);
    let near_miss = all
        .iter()
        .find(|it| Some(it.name.as_str()) == near_name)
        .or(of_other_kind.as_ref())
        .map(|it| it.target().to_string());
    Err(BadRequest::NoTarget {
        target: target.clone().into(),
        namespace: namespace.to_owned(),
        near_miss,
        elsewhere: BTreeSet::new(),
    })
}

/// A ServiceAccount counts while something runs as it, even if it is gone.
fn objects(kind: Collection, cluster: &Cluster) -> Vec<Found> {
    let found = |name: &String, service_account: &ServiceAccountName| Found {
        kind,
        name: name.clone(),
        service_account: service_account.clone(),
    };
    if kind != SERVICE_ACCOUNTS {
        let workloads = cluster.workloads.get(&kind).into_iter().flat_map(Listing::seen);
        return workloads.map(|it| found(&it.name, &it.service_account)).collect();
    }
    let workloads = Workloads::new(&cluster.workloads, None);
    let existing = cluster.service_accounts.seen().map(|(name, _)| name);
    existing
        .chain(workloads.service_accounts())
        .map(|name| found(&name.name, name))
        .collect()
}

/// During a rollout, a workload's pods may run as another ServiceAccount than its template.
pub fn service_accounts_of(targets: &[Found], cluster: &Cluster) -> BTreeSet<ServiceAccountName> {
    let workloads = Workloads::new(&cluster.workloads, None);
    let mut names = BTreeSet::new();
    for target in targets {
        names.insert(target.service_account.clone());
        for group in workloads
            .of(&target.service_account)
            .filter(|_| target.kind != SERVICE_ACCOUNTS)
        {
            names.extend(
                group
                    .pods
                    .iter()
                    .filter(|pod| target.has_pod(group, pod))
                    .map(|it| it.pod.service_account.clone()),
            );
        }
    }
    names
}

impl Found {
    pub fn target(&self) -> Target {
        Target {
            kind: Some(self.kind),
            name: self.name.clone(),
        }
    }

    fn is(&self, workload: &Workload) -> bool {
        self.kind.kind == workload.kind && self.name == workload.name
    }

    /// A CronJob has its Jobs.
    pub(super) fn has_template(&self, controller: &Workload) -> bool {
        let is_its_maker = controller
            .controller
            .as_ref()
            .is_some_and(|it| it.kind == self.kind.kind && it.name == self.name);
        self.is(controller)
            || is_its_maker
            || (self.kind == SERVICE_ACCOUNTS && self.service_account == controller.service_account)
    }

    pub(super) fn has_pod(&self, group: &Group<'_>, pod: &Pod<'_>) -> bool {
        if self.kind == SERVICE_ACCOUNTS {
            return self.service_account == pod.pod.service_account;
        }
        self.is(pod.pod)
            || pod.maker.is_some_and(|it| self.is(it))
            || group.controller.is_some_and(|it| self.has_template(it))
    }
}
