//! Which cluster each context is. Its issuer decides; its name only leads to it.

use std::collections::HashSet;

use common::arn::Account;
use common::aws::eks::EksCluster;
use common::error::{Error, Result};
use common::issuer::Issuer;
use common::observed::{Failure, Kind, Observed, Read};
use common::output::terminal;
use common::target::{announce, cluster_with_issuer, guard, no_cluster_with, no_such_cluster};
use futures::future::join_all;

use crate::decide::ClusterIdentity;
use crate::settings::{Reach, Settings};

/// The clusters, each once, and the failures of contexts that could be any cluster.
pub async fn identify(settings: &Settings, account: &Account) -> Result<(Vec<ClusterIdentity>, Vec<Failure>)> {
    let broken =
        settings.broken_contexts.iter().map(|error| Failure::new("read kubeconfig", Kind::Other, &error.message));
    let (mut found, mut unidentified) = (Vec::<ClusterIdentity>::new(), broken.collect::<Vec<_>>());
    let mut servers = HashSet::new();
    let identities = join_all(settings.contexts.iter().map(|reach| one(settings, account, reach))).await;
    for (reach, identity) in settings.contexts.iter().zip(identities) {
        let context = &reach.kube.context().name;
        match identity? {
            Observed::Present(identity) => {
                let region = identity.issuer.eks_region().unwrap_or(settings.aws.region());
                announce(identity.name(), region, account, Some(context));
                let server = &reach.kube.context().server;
                // Self-hosted clusters can share an issuer, so that alone makes no two contexts one.
                let is_verified_eks = |it: &ClusterIdentity| it.unverified.is_none() && matches!(it.eks, Ok(Some(_)));
                let repeats = |known: &ClusterIdentity| {
                    known.issuer == identity.issuer && is_verified_eks(known) && is_verified_eks(&identity)
                };
                if !found.iter().any(repeats) && servers.insert((server, identity.issuer.clone())) {
                    found.push(identity);
                }
            }
            Observed::Absent => {
                terminal::say(&format!("context {context} is passed over: its EKS cluster has been deleted"))
            }
            Observed::Unreadable(failure) => unidentified.push(in_context(failure, context)),
        }
    }
    if found.is_empty() {
        if !settings.request.all_clusters {
            let nothing = || {
                Error::new("no context leads to a cluster").hint("--all-clusters finds the roles of deleted clusters")
            };
            return Err(unidentified.pop().map_or_else(nothing, Error::from));
        }
        terminal::say(&format!("account {} ({}), no cluster is read", account.id, settings.aws.region()));
    }
    Ok((found, unidentified))
}

pub fn in_context(failure: Failure, context: &str) -> Failure {
    Failure { message: format!("context {context}: {}", failure.message), ..failure }
}

/// Absent only for a context of this account whose EKS cluster is deleted, and whose server does not answer.
async fn one(settings: &Settings, account: &Account, reach: &Reach) -> Result<Observed<ClusterIdentity>> {
    let Reach { kube, eks } = reach;
    let context = kube.context();
    // Among many contexts, some belong to other accounts. They can use this one's roles, and are read.
    let lone = settings.contexts.len() == 1 && !settings.request.all_clusters;
    let claims_this_account = context.clues.account.as_ref() == Some(&account.id);
    let identity = |issuer: Issuer, eks: Read<Option<EksCluster>>, unverified| ClusterIdentity {
        context: context.name.clone(),
        entry: context.cluster_entry.clone(),
        issuer,
        eks: eks.map(|cluster| cluster.map(|it| (it.name, it.region))),
        unverified,
    };
    let mut deleted = false;
    let strict = lone || settings.args.flags.cluster.is_some();
    let claims_another = context.clues.account.is_some() && !claims_this_account;
    if let Some((name, region)) = eks.as_ref().filter(|_| strict || !claims_another) {
        match settings.aws.cluster(region, name).await {
            Observed::Present(cluster) => match (guard(kube, &cluster).await, cluster.issuer.clone()) {
                (Ok(Ok(())), Some(issuer)) => return Ok(Observed::Present(identity(issuer, Ok(Some(cluster)), None))),
                (Err(failure), Some(issuer)) => {
                    return Ok(Observed::Present(identity(issuer, Ok(Some(cluster)), Some(failure))));
                }
                (Ok(Err(error)), _) if strict || claims_this_account => {
                    return Err(error);
                }
                _ => {}
            },
            Observed::Absent if strict => {
                return Err(
                    no_such_cluster(name, region, account).hint("if it was deleted, --all-clusters finds its roles")
                );
            }
            Observed::Absent => deleted = claims_this_account,
            Observed::Unreadable(failure) => {
                let found = kube.issuer().await.map(|issuer| identity(issuer, Err(failure), None));
                return Ok(found.map_or_else(Observed::Unreadable, Observed::Present));
            }
        }
    }
    let issuer = match kube.issuer().await {
        Ok(issuer) => issuer,
        Err(_) if deleted => return Ok(Observed::Absent),
        Err(failure) => return Ok(Observed::Unreadable(failure)),
    };
    let eks = match issuer.eks_region() {
        Some(region) => cluster_with_issuer(&settings.aws, region, &issuer).await,
        None => Ok(None),
    };
    if let (true, Some(region), Ok(None)) = (lone, issuer.eks_region(), &eks) {
        return Err(no_cluster_with(&issuer, region).hint("for a cluster of another account, add --all-clusters"));
    }
    Ok(Observed::Present(identity(issuer, eks, None)))
}
