//! The rules. Nothing here reads, writes or words anything.

pub mod associations;
mod facts;
mod item;
mod judge;
mod review;
mod scope;
#[cfg(test)]
mod tests;
pub mod undo;

use std::collections::BTreeSet;

use common::arn::RoleArn;
use common::chain::Source;
use common::filter::Filter;
use common::inventory::Gaps;
use common::issuer::Issuer;
use common::observed::Failure;
use common::run::Outcome;
use common::standing::Standing;

pub use self::facts::{Observation, Request, Review};
pub use self::item::{Change, Fate, Fault, Item, Left, Life, OtherStack, Reason, Skip, Status, Verdict};
use self::scope::Scope;
pub use self::scope::roles_younger_than_their_stacks;

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub items: Vec<Item>,
    /// Judged last, once the roles are written.
    pub associations: associations::Associations,
    pub cluster_names: Vec<(Issuer, String)>,
    /// That of `--from`.
    pub source: Option<Source>,
    /// Roles that trust that cluster, and that nothing here wants.
    pub not_taken: usize,
    /// Roles that turn a ServiceAccount of this cluster away, where no other cluster's grant would help.
    pub other_faults: usize,
    pub needing_other_sources: usize,
    /// Patterns of `--exclude` that spare nothing.
    pub idle_exclusions: Vec<String>,
    pub gaps: Vec<Failure>,
    pub unchecked: Vec<Failure>,
}

/// A name or a pattern that selects nothing is a mistake, and must not pass for a clean result.
#[derive(Debug)]
pub enum BadSelection {
    OtherAccount(Box<RoleArn>),
    NoSuchRole(String),
    NotAboutIssuer(String),
    NotWanted(String),
    NothingIncluded(Box<Filter>),
}

pub fn decide(request: &Request, observation: &Observation) -> Result<Plan, BadSelection> {
    let mut plan = Plan {
        gaps: observation.gaps(),
        unchecked: observation.unchecked(),
        ..Plan::default()
    };
    let scope = Scope::new(request, observation);
    if let Some(review) = &request.review {
        plan.items = review.judge(scope.as_ref());
    } else if let Some(scope) = &scope {
        scope.check_selection()?;
        plan.items = scope.items();
        plan.not_taken = scope.not_taken();
        plan.other_faults = scope.other_faults();
        plan.needing_other_sources = scope.needing_other_sources();
        plan.idle_exclusions = scope.idle_exclusions();
    }
    plan.source = request
        .from
        .as_ref()
        .map(|issuer| Source::new(&observation.inventory.home, issuer));
    let inventory = &observation.inventory;
    let here = inventory
        .clusters
        .iter()
        .filter_map(|it| Some((it.identity.issuer.clone()?, it.identity.name().to_owned())));
    let live = inventory.home.eks_clusters.values().flat_map(|it| it.seen());
    plan.cluster_names = here
        .chain(live.filter_map(|it| Some((it.issuer.clone()?, it.name.clone()))))
        .collect();
    plan.items.sort_by(|a, b| a.arn.name().cmp(b.arn.name()));
    Ok(plan)
}

/// Those of the issuers that the plan speaks of, to tell whether their clusters are alive.
pub fn regions_of_other_clusters(request: &Request, observation: &Observation) -> BTreeSet<String> {
    let items = Scope::new(request, observation)
        .map(|scope| scope.items())
        .unwrap_or_default();
    let suggested = items.iter().filter_map(|item| match &item.verdict {
        Verdict::Blocked(Reason::SourceNeeded(source)) => Some(&source.issuer),
        _ => None,
    });
    let issuers = suggested.chain(&request.from).chain(&request.drop);
    issuers
        .filter_map(|issuer| observation.inventory.home.region_of(issuer))
        .map(str::to_owned)
        .collect()
}

pub fn issuers_wanting_proof(request: &Request, observation: &Observation) -> Vec<Issuer> {
    request
        .drop
        .iter()
        .filter(|issuer| matches!(judge::standing(request, observation, issuer), Standing::Unproven))
        .cloned()
        .collect()
}

impl Plan {
    pub fn outcome(&self) -> Outcome {
        let is_settled =
            |item: &Item| item.fate == Some(Fate::Applied) || (item.verdict == Verdict::Trusted && item.fate.is_none());
        Outcome {
            write_failed: self.items.iter().any(|item| matches!(item.fate, Some(Fate::Failed(_)))),
            has_gaps: !self.gaps.is_empty(),
            work_left: !self.items.iter().all(is_settled),
        }
    }
}
