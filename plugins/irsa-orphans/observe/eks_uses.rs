//! The associations, add-ons and capabilities of every cluster in every enabled region.

use std::collections::BTreeSet;

use common::arn::RoleKey;
use common::inventory::{Cluster, EksName, Listing};
use common::read::AccountReader;
use common::report::Progress;
use futures::future::join_all;
use futures::{StreamExt, join, stream};

use crate::decide::pod_identity::{ClusterUses, EksUses};

const DESCRIPTIONS_AT_ONCE: usize = 32;

/// `known` are the clusters that were read through their contexts. It reads nothing if no role is in doubt.
pub async fn read(aws: &AccountReader, known: &[Cluster], in_doubt: BTreeSet<RoleKey>, progress: &Progress) -> EksUses {
    if in_doubt.is_empty() {
        return EksUses::default();
    }
    progress.set("Reading the clusters of every region");
    let regions = aws.enabled_regions().await;
    let in_region = async |region: &String| {
        let names = aws.eks_names(region).await;
        let clusters = join_all(names.seen().map(|eks| list(aws, eks, known))).await;
        (region.clone(), names.map(|_| clusters))
    };
    let clusters = join_all(regions.seen().map(in_region)).await.into_iter().collect();
    let mut uses = EksUses { regions, clusters };
    describe_associations(aws, &mut uses, in_doubt, progress).await;
    uses
}

async fn list(aws: &AccountReader, eks: &EksName, known: &[Cluster]) -> ClusterUses {
    let is_known = known
        .iter()
        .any(|it| it.identity.eks.as_ref() == Some(eks) && it.associations != Listing::NotRead);
    let unless_known = async {
        if is_known {
            (Listing::Whole(Vec::new()), Listing::Whole(Vec::new()))
        } else {
            join!(aws.associations(eks), aws.addons(eks))
        }
    };
    let ((associations, addons), capabilities) = join!(unless_known, aws.capabilities(eks));
    ClusterUses {
        eks: eks.clone(),
        associations,
        addons,
        capabilities,
    }
}

/// Only a call for each association tells its roles. They stop once every role is seen to be in use.
async fn describe_associations(
    aws: &AccountReader,
    uses: &mut EksUses,
    mut in_doubt: BTreeSet<RoleKey>,
    progress: &Progress,
) {
    let mut listed = Vec::new();
    for clusters in uses.clusters.values_mut() {
        let Listing::Whole(clusters) = clusters else { continue };
        for ClusterUses { eks, associations, .. } in clusters {
            let (eks, Listing::Whole(associations)) = (&*eks, associations) else {
                continue;
            };
            listed.extend(associations.iter_mut().map(|it| (eks, it)));
        }
    }
    let total = listed.len();
    let descriptions = stream::iter(listed).map(async |(eks, association)| {
        association.roles = match aws.association(eks, association).await {
            Ok(Some(described)) => described.roles,
            Ok(None) => Listing::Whole(Vec::new()),
            Err(failure) => Listing::Unreadable(failure),
        };
        association.roles.clone()
    });
    let mut descriptions = descriptions.buffer_unordered(DESCRIPTIONS_AT_ONCE).enumerate();
    while !in_doubt.is_empty()
        && let Some((done, roles)) = descriptions.next().await
    {
        progress.set(&format!("Reading associations: {} of {total}", done + 1));
        roles.seen().for_each(|role| _ = in_doubt.remove(&role.key()));
    }
}
