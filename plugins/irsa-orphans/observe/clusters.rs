//! Everything in a cluster that can name a role.

use std::collections::BTreeMap;

use common::inventory::{CONTROLLERS, Cluster, Listing, PODS, SearchedKind};
use futures::future::join_all;
use futures::{StreamExt, join, stream};

use crate::connect::{Doubt, Fleet, Member, in_context};
use crate::decide::contexts::without_failed_twins;

/// Each has pages of several megabytes in memory while it is read.
const CLUSTERS_AT_ONCE: usize = 3;

pub async fn read_all(fleet: &Fleet) -> Vec<Cluster> {
    let reads = stream::iter(&fleet.members).map(|member| read(fleet, member));
    without_failed_twins(reads.buffered(CLUSTERS_AT_ONCE).collect().await)
}

async fn read(fleet: &Fleet, member: &Member) -> Cluster {
    let Member {
        reader,
        identity,
        doubt,
        ..
    } = member;
    if let Some(Doubt::Server(failure)) = doubt {
        return Cluster::unreadable(identity.clone(), in_context(failure.clone(), &identity.context));
    }
    let from_eks = async {
        match (&identity.eks, doubt) {
            (Some(eks), _) => join!(fleet.aws.associations_with_roles(eks), fleet.aws.addons(eks)),
            (None, Some(Doubt::EksName(failure))) => (
                Listing::Unreadable(failure.clone()),
                Listing::Unreadable(failure.clone()),
            ),
            (None, _) => (Listing::NotRead, Listing::NotRead),
        }
    };
    let kinds: Vec<_> = CONTROLLERS.into_iter().chain([PODS]).collect();
    let (workloads, service_accounts, namespaces, webhook, (associations, addons)) = join!(
        join_all(kinds.iter().map(|kind| reader.example_workloads(*kind))),
        reader.service_accounts(None),
        reader.namespaces(None),
        reader.webhook_map(),
        from_eks,
    );
    let mut cluster = Cluster::new(identity.clone());
    cluster.workloads = kinds
        .into_iter()
        .zip(workloads.into_iter().map(|it| placed(fleet, member, it)))
        .collect();
    cluster.service_accounts = placed(fleet, member, service_accounts);
    cluster.namespaces = placed(fleet, member, namespaces);
    cluster.webhook = placed(fleet, member, webhook);
    cluster.associations = placed(fleet, member, associations);
    cluster.addons = placed(fleet, member, addons);
    cluster.condense();
    cluster
}

/// By context.
pub async fn search_all(fleet: &Fleet, clusters: &[Cluster]) -> BTreeMap<String, Vec<SearchedKind>> {
    let members = clusters
        .iter()
        .filter_map(|cluster| fleet.member(&cluster.identity.context));
    let searches = members.map(|member| async move {
        let kinds = member.reader.search_for_roles().await.into_iter();
        let kinds = kinds.map(|kind| SearchedKind::new(&kind.resource, placed(fleet, member, kind.found)));
        (member.identity.context.clone(), kinds.collect())
    });
    stream::iter(searches)
        .buffer_unordered(CLUSTERS_AT_ONCE)
        .collect()
        .await
}

/// Among several contexts, a failure must say whose it is.
fn placed<T>(fleet: &Fleet, member: &Member, listing: Listing<T>) -> Listing<T> {
    let is_alone = fleet.members.len() == 1 && fleet.unidentified.is_empty();
    match listing {
        Listing::Unreadable(failure) if !is_alone => Listing::Unreadable(in_context(failure, &member.identity.context)),
        other => other,
    }
}
