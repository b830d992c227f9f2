//! The rules. Nothing here reads, writes or words anything.
//!
//! Deletion takes a [`Deletable`], whose fields are private, and the only way to get one is
//! [`Plan::recheck`]: a role must be an orphan without a hold in two readings running.

mod case;
mod evidence;
mod facts;
mod hold;
mod issuers;
pub mod scope;
#[cfg(test)]
mod tests;
mod uses;

use std::collections::HashMap;

use common::arn::RoleArn;
use common::aws::iam::Role;
use common::aws::stacks::Stack;
use common::error::{Error, Result};
use common::observed::{self, Failure, Observed};
use common::service_account::ServiceAccountName;
use jiff::Timestamp;
use serde::Serialize;

use self::case::Case;
pub use self::evidence::{Evidence, Reason, Subject, Verdict};
pub use self::facts::{
    Addon, Cluster, ClusterIdentity, Details, Holder, KEEP_TAG, Observation, PodIdentity, Proof, Regions, Request,
};
pub use self::hold::Hold;
use self::issuers::{Standing, standing};
use self::uses::Uses;
use crate::declared::Declared;

#[derive(Debug)]
pub struct Plan {
    pub items: Vec<Item>,
    pub dangling: Vec<Dangling>,
    /// Only under `--all-clusters`.
    pub dead_providers: Option<Vec<String>>,
    /// Files, and the clusters that they are for, which were not read.
    pub stray_files: Vec<(String, String)>,
    pub gaps: Vec<Failure>,
}

#[derive(Clone, Debug)]
pub struct Item {
    pub arn: RoleArn,
    pub reason: Reason,
    /// What argues for the verdict, weightiest first.
    pub evidence: Vec<Evidence>,
    pub owner: Option<Owner>,
    /// eksctl's, or under the `foreign-stack` hold, the other one.
    pub stack: Option<String>,
    /// The ServiceAccount that eksctl's stack is for.
    pub stacked_account: Option<ServiceAccountName>,
    pub hold: Option<Hold>,
    pub details: Option<Details>,
    /// It was to be deleted, but the second reading said otherwise.
    pub spared: bool,
    deletable: Option<Deletable>,
}

impl Item {
    pub fn is_deletable(&self) -> bool {
        self.deletable.is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Owner {
    Eksctl,
    Kops,
}

/// Leave to delete one role, exactly as it was when it was judged.
#[derive(Clone, Debug)]
pub struct Deletable {
    details: Details,
    stack: Option<Stack>,
}

impl Deletable {
    pub fn role(&self) -> &Role {
        &self.details.role
    }

    pub fn stack(&self) -> Option<&Stack> {
        self.stack.as_ref()
    }

    /// What has changed since the judgement, if that voids it.
    pub fn voided_by(&self, now: &Details) -> Option<Change> {
        let changes = [
            (Change::Id, now.role.id != self.details.role.id),
            (Change::Trust, now.role.trust != self.details.role.trust),
            (Change::LastUse, now.last_used != self.details.last_used),
            (Change::KeepTag, now.is_kept()),
        ];
        changes.into_iter().find(|(_, changed)| *changed).map(|(change, _)| change)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Id,
    Trust,
    LastUse,
    KeepTag,
}

/// A ServiceAccount that names a role of this account which does not exist.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Dangling {
    #[serde(flatten)]
    pub account: ServiceAccountName,
    pub role_arn: RoleArn,
    pub context: String,
}

pub fn decide(request: &Request, observation: &Observation, now: Timestamp) -> Result<Plan> {
    let gaps = observation.gaps();
    require_selection(request, observation)?;
    let uses = &Uses::new(observation);
    let providers = observation.providers.iter().flatten();
    let dead =
        providers.filter(|provider| matches!(standing(request, observation, &provider.issuer), Standing::Gone(_)));
    let mut dead: Vec<_> = dead.map(|provider| provider.arn.clone()).collect();
    dead.sort();
    let is_read = |file: &Declared| {
        observation.clusters.iter().any(|it| it.identity.is_eks(&file.cluster, file.region.as_deref()))
    };
    let stray = request.files.iter().filter(|file| !file.kops && !is_read(file));
    Ok(Plan {
        items: items(request, observation, uses, now),
        dangling: dangling(request, observation, uses),
        dead_providers: request.all_clusters.then_some(dead),
        stray_files: stray.map(|file| (file.file.clone(), file.cluster.clone())).collect(),
        gaps,
    })
}

impl Plan {
    pub fn deletable(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|item| item.is_deletable())
    }

    /// Judges the planned roles again on a fresh reading, and gives leave for those that still pass.
    pub fn recheck(&mut self, request: &Request, observation: &Observation, now: Timestamp) -> Vec<Deletable> {
        let uses = &Uses::new(observation);
        let mut fresh: HashMap<_, _> =
            items(request, observation, uses, now).into_iter().map(|item| (item.arn.key(), item)).collect();
        self.gaps = observed::gaps(self.gaps.iter().chain(&observation.gaps()));
        for item in self.items.iter_mut().filter(|item| item.is_deletable()) {
            let again = fresh.remove(&item.arn.key()).unwrap_or_else(|| Item { deletable: None, ..item.clone() });
            *item = Item { spared: !again.is_deletable(), ..again };
        }
        self.items.iter().filter_map(|item| item.deletable.clone()).collect()
    }
}

fn items(request: &Request, observation: &Observation, uses: &Uses<'_>, now: Timestamp) -> Vec<Item> {
    let stacks = scope::stacks_by_role(observation);
    let judge = |listed: &Role| {
        let key = listed.arn.key();
        let details = match observation.details.get(&key) {
            Some(Observed::Absent) => return None,
            details => details.and_then(Observed::present),
        };
        let role = details.map_or(listed, |details| &details.role);
        let holder = observation.holders.get(&key).and_then(|read| read.as_ref().ok()?.as_ref());
        // A stack that is being changed shows no outputs, but its resources still give it away.
        let stack = stacks.get(&key).copied().or_else(|| {
            let holder = holder?;
            observation.stacks.get(&holder.region)?.iter().flatten().find(|stack| stack.name == holder.stack)
        });
        Some(item(&Case { request, observation, uses, role, grants: role.trust.grants(), details, stack }, holder, now))
    };
    let mut items: Vec<_> = scope::selected(request, observation).into_iter().filter_map(judge).collect();
    items.sort_by(|a, b| a.arn.name().cmp(b.arn.name()));
    items.dedup_by(|a, b| a.arn == b.arn);
    items
}

fn item(case: &Case<'_>, holder: Option<&Holder>, now: Timestamp) -> Item {
    let evidence = case.evidence();
    let reason = evidence.iter().map(Evidence::reason).min().unwrap_or(Reason::UnsupportedTrust);
    let orphan = case.details.filter(|_| reason.verdict() == Verdict::Orphaned);
    let hold = orphan.and_then(|details| case.hold(details, &evidence, now));
    let kops = case.details.and_then(Details::kops).map(|_| Owner::Kops);
    Item {
        arn: case.role.arn.clone(),
        reason,
        evidence: evidence.into_iter().filter(|it| it.reason().verdict() == reason.verdict()).collect(),
        owner: case.stack.map(|_| Owner::Eksctl).or(kops),
        stack: case.stack.map(|stack| &stack.name).or(holder.map(|holder| &holder.stack)).cloned(),
        stacked_account: case.stacked_account(),
        hold,
        details: case.details.cloned(),
        spared: false,
        deletable: orphan
            .filter(|_| hold.is_none())
            .map(|details| Deletable { details: details.clone(), stack: case.stack.cloned() }),
    }
}

fn dangling(request: &Request, observation: &Observation, uses: &Uses<'_>) -> Vec<Dangling> {
    let mut dangling = Vec::new();
    for cluster in &observation.clusters {
        for (name, account) in cluster.accounts.iter().flatten() {
            let named = account.role().and_then(|text| RoleArn::parse(text.trim()));
            let missing =
                named.filter(|arn| observation.account.owns(arn) && !uses.exists(arn) && request.selects(arn.name()));
            dangling.extend(missing.map(|role_arn| Dangling {
                account: name.clone(),
                role_arn,
                context: cluster.identity.context.clone(),
            }));
        }
    }
    dangling
}

/// A name or an `--include` that selects nothing is a slip, and must not pass for a clean result.
fn require_selection(request: &Request, observation: &Observation) -> Result<()> {
    let in_scope = scope::all_in_scope(request, observation);
    if let Some(arn) = request.named_arns.iter().find(|arn| !observation.account.owns(arn)) {
        let error = Error::new(format!("{arn} is not in account {}", observation.account.id));
        return Err(error.hint("choose that account with --profile"));
    }
    for name in &request.named {
        let is_named = |role: &Role| role.arn.name().eq_ignore_ascii_case(name);
        if !observation.roles.iter().any(is_named) {
            if !request.backed_up.iter().any(|arn| arn.name() == name && observation.account.owns(arn)) {
                return Err(Error::new(format!("account {} has no role {name}", observation.account.id))
                    .hint("run without names to see the roles"));
            }
        } else if !in_scope.iter().copied().any(is_named) {
            return Err(match request.all_clusters {
                true => Error::new(format!("role {name} trusts no Kubernetes issuer"))
                    .hint("only roles for ServiceAccounts are judged here"),
                false => Error::new(format!("role {name} does not belong to the cluster"))
                    .hint("if it is another cluster's, add --all-clusters"),
            });
        }
    }
    request.filter.require_match("role name", in_scope.iter().map(|role| role.arn.name()))
}
