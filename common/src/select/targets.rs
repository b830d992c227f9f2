//! From what was typed to objects of the cluster.

use std::collections::BTreeSet;
use std::fmt;

use super::BadSelection;
use crate::arn::RoleArn;
use crate::diagnosis::Focus;
use crate::error::{Error, Result};
use crate::inventory::{
    CRON_JOBS, Cluster, Collection, DAEMON_SETS, DEPLOYMENTS, JOBS, Listing, PODS, REPLICA_SETS, SERVICE_ACCOUNTS,
    STATEFUL_SETS,
};
use crate::nearest::nearest;
use crate::pods::Workloads;
use crate::service_account::{ServiceAccountName, is_namespace};

/// With kubectl's short names.
const KINDS: [(Collection, &str); 8] = [
    (PODS, "po"),
    (DEPLOYMENTS, "deploy"),
    (STATEFUL_SETS, "sts"),
    (DAEMON_SETS, "ds"),
    (REPLICA_SETS, "rs"),
    (JOBS, "job"),
    (CRON_JOBS, "cj"),
    (SERVICE_ACCOUNTS, "sa"),
];

/// In the order in which they are tried.
const KINDS_OF_A_BARE_NAME: [Collection; 7] = [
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
    pub namespace: String,
    pub name: String,
}

/// A role as a person or an error names it. A session's ARN has no path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedRole {
    pub name: String,
    /// `None` where it is not given, or blanked out.
    pub account: Option<String>,
}

impl NamedRole {
    pub fn parse(text: &str) -> Result<Self> {
        if !text.starts_with("arn:") {
            return Ok(Self {
                name: text.rsplit('/').next().unwrap_or_default().to_owned(),
                account: None,
            });
        }
        Self::in_arn(text).ok_or_else(|| {
            Error::new(format!("{text:?} is not the ARN of a role or of its session"))
                .hint("write it as arn:aws:iam::ACCOUNT:role/NAME or arn:aws:sts::ACCOUNT:assumed-role/NAME/SESSION")
        })
    }

    pub fn in_arn(text: &str) -> Option<Self> {
        let ["arn", _, "sts" | "iam", "", account, resource] = text.splitn(6, ':').collect::<Vec<_>>()[..] else {
            return None;
        };
        let (["assumed-role", name, ..] | ["role", .., name]) = resource.split('/').collect::<Vec<_>>()[..] else {
            return None;
        };
        let is_name =
            (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "_+=,.@-".contains(c));
        let is_account = account.len() == 12 && account.bytes().all(|c| c.is_ascii_digit());
        is_name.then(|| Self {
            name: name.to_owned(),
            account: is_account.then(|| account.to_owned()),
        })
    }

    pub fn is(&self, role: &RoleArn) -> bool {
        self.name.eq_ignore_ascii_case(role.name()) && self.account.as_ref().is_none_or(|id| *id == role.account().id)
    }
}

/// `deployment/web`, or a bare name.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Some(kind) => write!(f, "{}/{}", kind.kind.to_ascii_lowercase(), self.name),
            None => f.write_str(&self.name),
        }
    }
}

impl From<&Focus> for Target {
    fn from(found: &Focus) -> Self {
        Self {
            kind: Some(found.kind),
            namespace: found.service_account.namespace.clone(),
            name: found.name.clone(),
        }
    }
}

/// `pod/a deploy/b`, `deploy a b`, `namespace/a`, or bare names. `chosen` is the namespace of `-n`.
pub(super) fn parse(words: &[&str], chosen: Option<&str>, usual: &str) -> Result<Vec<Target>> {
    let namespace = chosen.unwrap_or(usual);
    if let [first, names @ ..] = words
        && let Some(kind) = kind(first)
        && !names.is_empty()
    {
        return names
            .iter()
            .map(|name| Target::new(Some(kind), namespace, name))
            .collect();
    }
    let parse = |word: &&str| match word.split_once('/').map(|(first, name)| (kind(first), first, name)) {
        None => Target::new(None, namespace, word),
        Some((Some(kind), _, name)) => Target::new(Some(kind), namespace, name),
        Some((None, first, name)) if is_namespace(first) && chosen.is_none_or(|it| it == first) => {
            Target::new(Some(SERVICE_ACCOUNTS), first, name)
        }
        Some((None, first, name)) => Err(unknown_kind(first, name)),
    };
    words.iter().map(parse).collect()
}

fn spellings((kind, short): (Collection, &str)) -> [String; 3] {
    [kind.kind.to_ascii_lowercase(), kind.plural.to_owned(), short.to_owned()]
}

fn kind(typed: &str) -> Option<Collection> {
    let typed = typed.to_ascii_lowercase();
    let bare = typed
        .trim_end_matches(".apps")
        .trim_end_matches(".batch")
        .trim_end_matches(".v1");
    KINDS
        .into_iter()
        .find(|entry| spellings(*entry).iter().any(|it| it == bare))
        .map(|(kind, _)| kind)
}

pub(super) fn nearest_kind(typed: &str) -> Option<String> {
    let known: Vec<_> = KINDS.into_iter().flat_map(spellings).collect();
    nearest(typed, known.iter().map(String::as_str)).map(str::to_owned)
}

fn unknown_kind(typed: &str, name: &str) -> Error {
    let error = Error::new(format!("{typed:?} is not a kind that can be a target"));
    let error = match nearest_kind(typed) {
        Some(kind) => error.hint(format!("did you mean {kind}/{name}?")),
        None => error.hint("if it is a namespace, leave out -n"),
    };
    error.hint("the kinds are pod, deploy, sts, ds, rs, job, cronjob and sa; for any other, name one of its pods")
}

impl Target {
    fn new(kind: Option<Collection>, namespace: &str, name: &str) -> Result<Self> {
        if ServiceAccountName::new("default", name).is_none() {
            let error = Error::new(format!("{name:?} is not an object's name"));
            return Err(error.hint("a target is spelled pod/NAME, deploy/NAME or sa/NAME"));
        }
        Ok(Self {
            kind,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        })
    }

    pub(super) fn kinds(&self) -> &[Collection] {
        self.kind.as_ref().map_or(&KINDS_OF_A_BARE_NAME, std::slice::from_ref)
    }

    pub(super) fn find(&self, cluster: &Cluster) -> std::result::Result<Focus, BadSelection> {
        let objects_of = |kinds: &[Collection]| -> Vec<Focus> {
            let all = kinds.iter().flat_map(|kind| objects(*kind, cluster));
            all.filter(|it| it.service_account.namespace == self.namespace)
                .collect()
        };
        let all = objects_of(self.kinds());
        if let Some(found) = all.iter().find(|it| it.name == self.name) {
            return Ok(found.clone());
        }
        let failure = |kind: &Collection| {
            cluster
                .workloads
                .get(kind)
                .map_or(cluster.service_accounts.failure(), Listing::failure)
        };
        if let Some(failure) = self.kinds().iter().find_map(failure) {
            return Err(BadSelection::Unreadable(failure.clone()));
        }
        let near_name = nearest(&self.name, all.iter().map(|it| it.name.as_str()));
        let of_other_kind = objects_of(&KINDS_OF_A_BARE_NAME)
            .into_iter()
            .find(|it| it.name == self.name);
        let near_miss = all
            .iter()
            .find(|it| Some(it.name.as_str()) == near_name)
            .or(of_other_kind.as_ref());
        Err(BadSelection::NoTarget {
            target: self.clone().into(),
            near_miss: near_miss.map(|it| Self::from(it).to_string()),
            elsewhere: BTreeSet::new(),
        })
    }
}

/// A ServiceAccount counts while something runs as it, even if it is gone.
fn objects(kind: Collection, cluster: &Cluster) -> Vec<Focus> {
    let found = |name: &String, service_account: &ServiceAccountName| Focus {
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
pub(super) fn service_accounts_of(targets: &[Focus], workloads: &Workloads<'_>) -> BTreeSet<ServiceAccountName> {
    let mut names = BTreeSet::new();
    for target in targets {
        names.insert(target.service_account.clone());
        for group in workloads
            .of(&target.service_account)
            .filter(|_| target.kind != SERVICE_ACCOUNTS)
        {
            let own = group.pods.iter().filter(|pod| target.has_pod(group, pod));
            names.extend(own.map(|it| it.pod.service_account.clone()));
        }
    }
    names
}
