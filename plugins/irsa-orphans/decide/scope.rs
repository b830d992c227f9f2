//! Which roles are judged, and what more must be read to judge them.

use std::collections::{BTreeSet, HashMap};

use common::arn::RoleKey;
use common::aws::iam::Role;
use common::aws::stacks::{Purpose, Stack};
use common::issuer::Issuer;

use super::issuers::{Standing, standing};
use super::uses::Uses;
use super::{Observation, Request};

pub fn stacks_by_role(observation: &Observation) -> HashMap<RoleKey, &Stack> {
    observation.stacks.values().flatten().flatten().filter_map(|stack| Some((stack.role()?.key(), stack))).collect()
}

/// Before any narrowing by name.
pub(super) fn all_in_scope<'a>(request: &Request, observation: &'a Observation) -> Vec<&'a Role> {
    let stacks = stacks_by_role(observation);
    let read = || observation.clusters.iter().map(|cluster| &cluster.identity);
    let in_scope = |role: &&Role| {
        let trusting = role.trust.grants().iter().any(|grant| {
            (request.all_clusters && grant.kubernetes) || read().any(|it| it.issuer.same_cluster(&grant.issuer))
        });
        let stack = || stacks.get(&role.arn.key()).filter(|stack| matches!(stack.purpose, Purpose::ServiceAccount(_)));
        trusting || stack().is_some_and(|stack| read().any(|it| it.has_stack(stack)))
    };
    observation.roles.iter().filter(in_scope).collect()
}

pub(super) fn selected<'a>(request: &Request, observation: &'a Observation) -> Vec<&'a Role> {
    all_in_scope(request, observation).into_iter().filter(|role| request.selects(role.arn.name())).collect()
}

/// Roles that nothing is seen to use. Where ServiceAccounts could not be read that would be all of
/// them, and no closer look could settle any.
pub fn suspects<'a>(request: &Request, observation: &'a Observation) -> Vec<&'a Role> {
    let uses = Uses::new(observation);
    let blind: Vec<_> = observation.clusters.iter().filter(|cluster| cluster.accounts.is_err()).collect();
    let hopeless = |role: &Role| {
        role.trust.grants().iter().any(|grant| blind.iter().any(|it| it.identity.issuer.same_cluster(&grant.issuer)))
    };
    selected(request, observation).into_iter().filter(|role| uses.of(&role.arn).is_empty() && !hopeless(role)).collect()
}

/// The issuers that the selected roles trust, and under `--all-clusters` those of all providers.
fn issuers(request: &Request, observation: &Observation) -> BTreeSet<Issuer> {
    let trusted =
        selected(request, observation).into_iter().flat_map(|role| role.trust.grants()).map(|grant| grant.issuer);
    let providers = observation.providers.iter().flatten().filter(|_| request.all_clusters);
    trusted.chain(providers.map(|provider| provider.issuer.clone())).collect()
}

pub fn regions_without_stacks(request: &Request, observation: &Observation) -> BTreeSet<String> {
    let read =
        observation.clusters.iter().filter(|it| it.identity.eks != Ok(None)).map(|it| it.identity.issuer.clone());
    let issuers = issuers(request, observation).into_iter().chain(read);
    let regions = issuers.filter_map(|issuer| observation.region_of(&issuer).map(str::to_owned));
    regions.filter(|region| !observation.stacks.contains_key(region)).collect()
}

/// Regions where a cluster that was not read may hold an issuer, or bear a stack's cluster name.
pub fn regions_with_unread_clusters(request: &Request, observation: &Observation) -> BTreeSet<String> {
    let issuers = issuers(request, observation);
    let unread = issuers.iter().filter(|issuer| !matches!(standing(request, observation, issuer), Standing::Read(_)));
    let stacks = stacks_by_role(observation);
    let elsewhere = selected(request, observation).into_iter().filter_map(|role| stacks.get(&role.arn.key()));
    let elsewhere =
        elsewhere.filter(|stack| !observation.clusters.iter().any(|cluster| cluster.identity.has_stack(stack)));
    unread
        .filter_map(|issuer| observation.region_of(issuer))
        .chain(elsewhere.map(|stack| stack.region.as_str()))
        .map(str::to_owned)
        .collect()
}

pub fn issuers_wanting_proof(request: &Request, observation: &Observation) -> Vec<Issuer> {
    issuers(request, observation)
        .into_iter()
        .filter(|issuer| matches!(standing(request, observation, issuer), Standing::Unproven))
        .collect()
}
