//! Whether the cluster behind an issuer is alive.

use common::aws::eks::EksCluster;
use common::issuer::Issuer;
use common::observed::Failure;

use super::{Observation, Proof, Request};

pub(super) enum Standing<'a> {
    /// The indices of the clusters that were read. Self-hosted ones can share an issuer.
    Read(Vec<usize>),
    /// Alive, but not read.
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
        let ours = |region: &&str| {
            partitions.iter().all(|(prefix, name)| region.starts_with(prefix) == (self.account.partition == *name))
        };
        issuer.eks_region().filter(ours)
    }
}

pub(super) fn standing<'a>(request: &Request, observation: &'a Observation, issuer: &Issuer) -> Standing<'a> {
    let has_it = |index: &usize| observation.clusters[*index].identity.issuer.same_cluster(issuer);
    let read: Vec<_> = (0..observation.clusters.len()).filter(has_it).collect();
    if !read.is_empty() {
        return Standing::Read(read);
    }
    let vouched = request.issuers_gone.iter().any(|gone| gone.same_cluster(issuer));
    let Some(region) = observation.region_of(issuer) else {
        return if vouched { Standing::Gone(Proof::Vouched) } else { Standing::Foreign };
    };
    let clusters = match observation.regions.get(region) {
        Some(Ok(clusters)) => clusters,
        other => return Standing::Unreadable(other.and_then(|read| read.as_ref().err())),
    };
    // What AWS shows outranks the user's word.
    if let Some(cluster) = clusters.iter().find(|cluster| cluster.has_issuer(issuer)) {
        return Standing::Unread(cluster);
    }
    if vouched {
        return Standing::Gone(Proof::Vouched);
    }
    if observation.providers.as_ref().is_ok_and(|all| !all.iter().any(|provider| provider.issuer.same_cluster(issuer)))
    {
        return Standing::Gone(Proof::NoProvider);
    }
    match (observation.lived_here.get(issuer), &observation.providers) {
        (Some(Ok(Some(proof))), _) => Standing::Gone(proof.clone()),
        (Some(Err(failure)), _) | (Some(Ok(None)), Err(failure)) => Standing::Unreadable(Some(failure)),
        (Some(Ok(None)), Ok(_)) => Standing::Foreign,
        (None, _) => Standing::Unproven,
    }
}
