//! eksctl's stacks that serve nothing any more. They are listed, and never deleted.

use std::collections::{BTreeSet, HashSet};

use common::inventory::{Listing, Phase, Stack};

use super::scope::Scope;
use super::{Observation, Request};

#[derive(Clone, Debug)]
pub struct Leftover {
    pub stack: Stack,
    /// Otherwise its creation failed.
    pub is_cluster_gone: bool,
}

pub(super) fn find(scope: &Scope<'_>) -> Vec<Leftover> {
    let Scope {
        request, observation, ..
    } = scope;
    let judged: HashSet<_> = scope.all().map(|role| role.arn.key()).collect();
    // A cluster that eksctl is making is not listed yet, and one that it is deleting needs no word.
    let busy: HashSet<_> = observation
        .home()
        .stacks_seen()
        .filter(|it| it.status.is_in_progress())
        .map(|it| (&it.region, &it.cluster))
        .collect();

    let leftover = |stack: &Stack| {
        let is_of_read_cluster = observation
            .clusters()
            .iter()
            .any(|cluster| cluster.identity.has_stack(stack));
        let is_cluster_gone = request.all_clusters
            && !is_of_read_cluster
            && !busy.contains(&(&stack.region, &stack.cluster))
            && has_no_cluster(observation, stack);
        let has_failed = stack.status.phase() == Phase::NeverCreated
            && !stack.status.is_in_progress()
            && (is_of_read_cluster || request.all_clusters);
        let is_an_item = stack.role().is_some_and(|role| judged.contains(&role.key()));
        (has_failed || (is_cluster_gone && !is_an_item)).then(|| Leftover {
            stack: stack.clone(),
            is_cluster_gone,
        })
    };
    observation.home().stacks_seen().filter_map(leftover).collect()
}

fn has_no_cluster(observation: &Observation, stack: &Stack) -> bool {
    let clusters = observation
        .more_eks_clusters
        .0
        .get(&stack.region)
        .unwrap_or(observation.home().eks_clusters_in(&stack.region));
    clusters.find(|cluster| cluster.name == stack.cluster).is_absent()
}

/// Regions with a stack of a cluster that was not read.
pub fn regions_wanting_clusters(request: &Request, observation: &Observation) -> BTreeSet<String> {
    let is_in_doubt = |stack: &&Stack| {
        request.all_clusters
            && *observation.home().eks_clusters_in(&stack.region) == Listing::NotRead
            && !observation
                .clusters()
                .iter()
                .any(|cluster| cluster.identity.has_stack(stack))
    };
    observation
        .home()
        .stacks_seen()
        .filter(is_in_doubt)
        .map(|stack| stack.region.clone())
        .collect()
}
