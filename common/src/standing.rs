//! Whether the cluster behind an issuer is alive. `orphans` and `retrust` take access away by this one rule.

use std::collections::BTreeMap;

use crate::aws::stacks::CLUSTER_TAGS;
use crate::inventory::{AwsAccount, EksCluster, Inventory, Lookup, Purpose, Stack};
use crate::issuer::Issuer;
use crate::observed::{Failure, Observed};
use crate::without_gaps;

/// Whoever acts on a standing must handle each of these.
pub enum Standing<'a> {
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

/// Why an issuer that no live cluster has is dead, and not alive in another account.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Proof {
    Vouched,
    NoProvider,
    ProviderTag,
    /// With the stack's name.
    Template(String),
}

without_gaps!(Proof);

pub type Proofs = BTreeMap<Issuer, Observed<Proof>>;

impl AwsAccount {
    /// The region of an EKS issuer, unless that lies in a partition where this account does not exist.
    pub fn region_of<'a>(&self, issuer: &'a Issuer) -> Option<&'a str> {
        let partitions = [
            ("cn-", "aws-cn"),
            ("us-gov-", "aws-us-gov"),
            ("eusc-", "aws-eusc"),
            ("us-iso-", "aws-iso"),
            ("us-isob-", "aws-iso-b"),
            ("eu-isoe-", "aws-iso-e"),
            ("us-isof-", "aws-iso-f"),
        ];
        let is_ours = |region: &&str| {
            partitions
                .iter()
                .all(|(prefix, name)| region.starts_with(prefix) == (self.id.partition == *name))
        };
        issuer.eks_region().filter(is_ours)
    }
}

/// `vouched` are those of `--issuer-gone`.
pub fn standing<'a>(inventory: &'a Inventory, proofs: &'a Proofs, vouched: &[Issuer], issuer: &Issuer) -> Standing<'a> {
    let clusters = &inventory.clusters;
    let read: Vec<_> = (0..clusters.len())
        .filter(|index| clusters[*index].identity.has_issuer(issuer))
        .collect();
    if !read.is_empty() {
        return Standing::Read(read);
    }

    let is_vouched = vouched.iter().any(|gone| gone.same_cluster(issuer));
    let Some(region) = inventory.home.region_of(issuer) else {
        return if is_vouched {
            Standing::Gone(Proof::Vouched)
        } else {
            Standing::Foreign
        };
    };
    // What AWS shows outranks the user's word.
    match live_cluster_with(inventory, region, issuer) {
        Lookup::Present(cluster) => Standing::Unread(cluster),
        Lookup::Absent if is_vouched => Standing::Gone(Proof::Vouched),
        Lookup::Absent => without_a_cluster(&inventory.home, proofs, issuer),
        unknown => Standing::Unreadable(unknown.failure()),
    }
}

/// A cluster that is described without an issuer could have any, unless its own server has told.
fn live_cluster_with<'a>(inventory: &'a Inventory, region: &str, issuer: &Issuer) -> Lookup<'a, EksCluster> {
    let was_read = |cluster: &EksCluster| {
        inventory
            .clusters
            .iter()
            .any(|read| read.identity.is_eks(&cluster.name, Some(region)))
    };
    let live = inventory.home.eks_clusters_in(region);
    match live.find(|cluster| cluster.has_issuer(issuer)) {
        Lookup::Absent => live.find(|cluster| cluster.issuer.is_none() && !was_read(cluster)),
        other => other,
    }
}

fn without_a_cluster<'a>(home: &'a AwsAccount, proofs: &'a Proofs, issuer: &Issuer) -> Standing<'a> {
    let provider = home.providers.find(|provider| provider.issuer.same_cluster(issuer));
    if provider.is_absent() {
        return Standing::Gone(Proof::NoProvider);
    }
    match Lookup::from(proofs.get(issuer)) {
        Lookup::Present(proof) => Standing::Gone(proof.clone()),
        Lookup::Unreadable(failure) => Standing::Unreadable(Some(failure)),
        Lookup::Absent if provider.present().is_some() => Standing::Foreign,
        Lookup::Absent => Standing::Unreadable(provider.failure()),
        Lookup::NotRead => Standing::Unproven,
    }
}

/// The cluster that eksctl made a provider for.
pub fn tagged_cluster(provider_tags: &BTreeMap<String, String>) -> Option<&str> {
    CLUSTER_TAGS
        .iter()
        .find_map(|key| provider_tags.get(*key))
        .map(String::as_str)
}

/// The stacks whose template could show that one of these issuers lived here, each with those issuers.
pub(crate) fn witnesses<'a>(home: &'a AwsAccount, issuers: &[Issuer]) -> Vec<(&'a Stack, Vec<Issuer>)> {
    let is_for_a_role = |stack: &&Stack| matches!(stack.purpose, Purpose::ServiceAccount(_) | Purpose::Addon(_));
    let mut witnesses = Vec::new();
    for stack in home.stacks_seen().filter(is_for_a_role).filter(|_| !issuers.is_empty()) {
        let role = stack.role().and_then(|arn| home.role(&arn.key()).present());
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
