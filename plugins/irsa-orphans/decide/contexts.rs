//! Several contexts that lead to one cluster.

use common::inventory::{Cluster, Gaps};

/// A context with fewer rights hides nothing if another one has shown all of the same cluster.
pub fn without_failed_twins(clusters: Vec<Cluster>) -> Vec<Cluster> {
    let (whole, mut failed): (Vec<_>, Vec<_>) = clusters.into_iter().partition(|cluster| cluster.gaps().is_empty());
    failed.retain(|cluster| !whole.iter().any(|other| are_one_cluster(cluster, other)));
    whole.into_iter().chain(failed).collect()
}

/// Address and issuer alone prove nothing behind a gateway, and a cluster restored from a snapshot shares the UID.
pub(super) fn are_one_cluster(a: &Cluster, b: &Cluster) -> bool {
    let (first, second) = (&a.identity, &b.identity);
    let same_place = first.server == second.server || (first.eks.is_some() && first.eks == second.eks);
    a.uid().is_some() && a.uid() == b.uid() && first.issuer == second.issuer && same_place
}
