//! Whether the cluster behind an issuer is alive.

use std::collections::BTreeMap;

use common::aws::stacks::CLUSTER_TAGS;
use common::inventory::{EksCluster, Lookup, Purpose, Stack};
use common::issuer::Issuer;
use common::observed::Failure;

use super::{Observation, Proof, Request};

pub(super) enum Standing<'a> {
    /// The indices of the clusters that were read. Self-hosted ones can share an issuer.
    Read(Vec<usize>),
    /// A live cluster that was not read has it, or may have it.
    Unread(&'a EksCluster),
    Gone(Proof),
    /// It may be alive in another account, or is no EKS cluster.
    Foreign,
    /// No live cluster has it, and nobody has looked for proof that it lived here.
    Unproven,
    /// `None` where a needed read was never made.
    Unreadable(Option<&'a Failure>),
}

impl Observation {
    /// The region of an EKS issuer, unless that lies in a partition where this account does not exist.
    pub(super) fn region_of<'a>(&self, issuer: &'a Issuer) -> Option<&'a str> {
        let partitions = [("cn-", "aws-cn"), ("us-gov-", "aws-us-gov"), ("eusc-", "aws-eusc")];
        let own = &self.home().id.partition;
        let is_ours = |region: &&str| {
            partitions
                .iter()
                .all(|(prefix, name)| region.starts_with(prefix) == (own == name))
        };
        issuer.eks_region().filter(is_ours)
    }
}

pub(super) fn standing<'a>(request: &Request, observation: &'a Observation, issuer: &Issuer) -> Standing<'a> {
    let clusters = observation.clusters();
    let read: Vec<_> = (0..clusters.len())
        .filter(|index| clusters[*index].identity.has_issuer(issuer))
        .collect();
    if !read.is_empty() {
        return Standing::Read(read);
    }
    let is_vouched = request.issuers_gone.iter().any(|gone| gone.same_cluster(issuer));
    let Some(region) = observation.region_of(issuer) else {
        return if is_vouched {
            Standing::Gone(Proof::Vouched)
        } else {
            Standing::Foreign
        };
    };
    // What AWS shows outranks the user's word.
    match live_cluster_with(observation, region, issuer) {
        Lookup::Present(cluster) => Standing::Unread(cluster),
        Lookup::Absent if is_vouched => Standing::Gone(Proof::Vouched),
        Lookup::Absent => without_a_cluster(observation, issuer),
        unknown => Standing::Unreadable(unknown.failure()),
    }
}

/// A cluster that is described without an issuer could have any, unless its own server has told.
fn live_cluster_with<'a>(observation: &'a Observation, region: &str, issuer: &Issuer) -> Lookup<'a, EksCluster> {
    let was_read = |cluster: &EksCluster| {
        observation
            .clusters()
            .iter()
            .any(|read| read.identity.is_eks(&cluster.name, Some(region)))
    };
    let live = observation.home().eks_clusters_in(region);
    match live.find(|cluster| cluster.has_issuer(issuer)) {
        Lookup::Absent => live.find(|cluster| cluster.issuer.is_none() && !was_read(cluster)),
        other => other,
    }
}

fn without_a_cluster<'a>(observation: &'a Observation, issuer: &Issuer) -> Standing<'a> {
    let provider = observation
        .home()
        .providers
        .find(|provider| provider.issuer.same_cluster(issuer));
    if provider.is_absent() {
        return Standing::Gone(Proof::NoProvider);
    }
    match Lookup::from(observation.proofs.get(issuer)) {
        Lookup::Present(proof) => Standing::Gone(proof.clone()),
        Lookup::Unreadable(failure) => Standing::Unreadable(Some(failure)),
        Lookup::Absent if provider.present().is_some() => Standing::Foreign,
        Lookup::Absent => Standing::Unreadable(provider.failure()),
        Lookup::NotRead => Standing::Unproven,
    }
}

pub fn is_tagged_by_eksctl(provider_tags: &BTreeMap<String, String>) -> bool {
    CLUSTER_TAGS.iter().any(|key| provider_tags.contains_key(*key))
}

/// The stacks whose template could show that one of these issuers lived here, each with those issuers.
pub fn witnesses<'a>(observation: &'a Observation, issuers: &[Issuer]) -> Vec<(&'a Stack, Vec<Issuer>)> {
    let is_for_a_role = |stack: &&Stack| matches!(stack.purpose, Purpose::ServiceAccount(_) | Purpose::Addon(_));
    let mut witnesses = Vec::new();
    for stack in observation.home().stacks_seen().filter(is_for_a_role) {
        let role = stack.role().and_then(|arn| observation.inventory.role(&arn).present());
        let grants = role.map(|role| role.trust.grants());
        // Where the role is gone, its template could name any issuer of the region.
        let could_name = |issuer: &&Issuer| {
            issuer.eks_region() == Some(&stack.region)
                && grants
                    .as_ref()
                    .is_none_or(|grants| grants.iter().any(|grant| grant.issuer.same_cluster(issuer)))
        };
        let its_issuers: Vec<_> = issuers.iter().filter(could_name).cloned().collect();
        if !its_issuers.is_empty() {
            witnesses.push((stack, its_issuers));
        }
    }
    witnesses
}
