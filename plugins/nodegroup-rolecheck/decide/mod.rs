//! The rules. Everything needs a role's full ARN except `aws-auth`, which needs it without the path.

mod facts;
mod finding;
mod items;
mod mappings;
mod naming;
pub mod replacement;
pub mod rows;
mod rules;
pub mod stacks;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use common::arn::RoleArn;
use common::filter::Filter;
use common::finding::Severity;
use common::flags::FailOn;
use common::inventory::Gaps;
use common::observed::Failure;
use common::run::Outcome;

pub use self::facts::{Entry, InCluster, LiveGroup, Observation, Request, Roleless, may_be_for_nodes};
pub use self::finding::{Fault, Finding, Item, Seen};
use self::rules::Role;
use crate::nodes::{Mode, Sort};

#[derive(Clone, Debug)]
pub struct Check {
    pub items: Vec<Item>,
    /// The groups' roles that IAM was not asked about.
    pub unasked: BTreeSet<RoleArn>,
    pub gaps: Vec<Failure>,
    pub unchecked: Vec<Failure>,
}

impl Check {
    pub fn outcome(&self, fail_on: FailOn) -> Outcome {
        let work_left = self.items.iter().any(|item| item.fails(fail_on));
        Outcome {
            write_failed: false,
            has_gaps: !self.gaps.is_empty(),
            work_left,
        }
    }
}

/// A name or an `--include` that selects nothing is a mistake, unless a failed listing may hide it.
#[derive(Debug)]
pub enum BadSelection {
    /// With the failure, if node classes could not be listed.
    NoSuchGroup(String, Option<Failure>),
    NothingIncluded(Box<Filter>),
}

pub fn decide(request: &Request, observations: &[Observation]) -> Result<Check, BadSelection> {
    let of_each = |find: fn(&Observation) -> Vec<Item>| {
        let numbered = observations.iter().enumerate();
        numbered
            .flat_map(|(source, it)| find(it).into_iter().map(move |item| Item { source, ..item }))
            .collect::<Vec<_>>()
    };
    let mut items = of_each(items::with_roles);
    if !observations.iter().any(Observation::may_hide_items) {
        let mut classes = observations.iter().flat_map(|it| &it.in_cluster.classes);
        check_selection(request, &items, classes.find_map(|listing| listing.failure()))?;
    }
    items.retain(|item| request.selects(&item.name));
    items.extend(of_each(items::about_aws_auth));
    items.sort_by(|a, b| (a.source, a.kind, &a.name).cmp(&(b.source, b.kind, &b.name)));

    let was_asked = |arn: &RoleArn| observations.iter().any(|it| it.roles.contains_key(&arn.key()));
    let unasked = items
        .iter()
        .filter_map(Item::group_role)
        .filter(|arn| !was_asked(arn))
        .cloned()
        .collect();
    let narrowed: Vec<_> = observations.iter().map(|it| it.narrowed(request)).collect();
    let (mut gaps, mut unchecked) = (narrowed.gaps(), narrowed.unchecked());
    // With `--mode`, the answer rests on these reads.
    for observation in observations
        .iter()
        .filter(|it| it.is_mode_chosen && it.live_mode != Mode::Api)
    {
        gaps.extend(observation.of_rows.0.gaps());
    }
    unchecked.retain(|failure| !gaps.contains(failure));
    Ok(Check {
        unasked,
        items,
        gaps,
        unchecked,
    })
}

/// Auto Mode's entries need a policy, and a remedy must not lose those of an entry that it deletes.
pub fn entries_wanting_policies(request: &Request, observation: &Observation) -> BTreeSet<RoleArn> {
    let wanting = |item: Item| {
        let is_deleted = item.has(|it| matches!(it, Fault::EntryStale { .. } | Fault::EntryType { .. }));
        let arn = item.seen.access_entry.filter(|_| request.selects(&item.name))?;
        let may_have_policies = match Role::find(observation, &arn).entry_sort() {
            Some(sort) => sort == Sort::AutoMode,
            None => is_deleted,
        };
        may_have_policies.then_some(arn)
    };
    items::with_roles(observation).into_iter().filter_map(wanting).collect()
}

fn check_selection(request: &Request, items: &[Item], of_classes: Option<&Failure>) -> Result<(), BadSelection> {
    if let Some(name) = request
        .named
        .iter()
        .find(|name| items.iter().all(|item| item.name != **name))
    {
        return Err(BadSelection::NoSuchGroup(name.clone(), of_classes.cloned()));
    }
    if !request.filter.includes_any(items.iter().map(|item| &item.name)) {
        return Err(BadSelection::NothingIncluded(request.filter.clone().into()));
    }
    Ok(())
}
