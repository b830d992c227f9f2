//! The two ways in which a cluster admits a role: access entries and `aws-auth`.

use common::arn::RoleArn;
use common::aws::eks::EksCluster;
use common::aws::{incomplete, pages, timestamp};
use common::error::Result;
use common::kubernetes::accounts::CONFIG_MAPS;
use common::observed::{Failure, Kind, Observed, Read};
use common::target::guard;
use futures::future::join_all;
use k8s_openapi::api::core::v1::ConfigMap;

use crate::aws_auth;
use crate::decide::{Entry, EntryDetails, Mode, Rows};
use crate::settings::Live;

pub async fn entries(live: &Live, mode: Mode) -> Read<Vec<Entry>> {
    let Live { aws, cluster, .. } = live;
    if mode == Mode::ConfigMap {
        return Ok(Vec::new());
    }
    let principals = pages("eks:ListAccessEntries", |token| async move {
        let send = |eks: &aws_sdk_eks::Client| {
            eks.list_access_entries().cluster_name(cluster).set_next_token(token.clone()).send()
        };
        let page = aws.eks(aws.region(), "ListAccessEntries", send).await?;
        Ok((page.access_entries.unwrap_or_default(), page.next_token))
    });
    let roles = principals.await?.into_iter().filter_map(|arn| RoleArn::parse(&arn));
    // EKS makes an entry for its own service-linked role, which no node can have.
    let described = roles.filter(|arn| !arn.path().starts_with("/aws-service-role/")).map(|arn| async move {
        let send = |eks: &aws_sdk_eks::Client| {
            eks.describe_access_entry().cluster_name(cluster).principal_arn(arn.to_string()).send()
        };
        let reply = Observed::from(aws.eks(aws.region(), "DescribeAccessEntry", send).await);
        let details = reply
            .and_then(|reply| reply.access_entry.ok_or_else(|| incomplete("eks:DescribeAccessEntry")))
            .map(|entry| EntryDetails {
                kind: entry.r#type().unwrap_or("STANDARD").to_owned(),
                created: entry.created_at().map(timestamp),
            });
        Some(Entry { details: details.read().transpose()?, arn })
    });
    Ok(join_all(described).await.into_iter().flatten().collect())
}

/// An error only if the context is another cluster. In `API` mode the API server is not contacted.
pub async fn rows(live: &Live, cluster: &EksCluster, mode: Mode) -> Result<Rows> {
    let kube = match (&live.kube, mode) {
        (_, Mode::Api) => return Ok(Rows::Parsed(Vec::new())),
        (Some(kube), _) => kube,
        (None, _) => {
            let why = "there is no kubeconfig to read aws-auth with; aws eks update-kubeconfig writes one";
            return Ok(Rows::Unreadable(Failure::new("get configmaps", Kind::Other, why)));
        }
    };
    match guard(kube, cluster).await {
        Ok(verdict) => verdict?,
        Err(failure) => return Ok(Rows::Unreadable(failure)),
    }
    Ok(match kube.get::<ConfigMap>(CONFIG_MAPS, Some("kube-system"), "aws-auth").await.read() {
        Ok(map) => {
            let text = map.and_then(|map| map.data?.remove("mapRoles")).unwrap_or_default();
            aws_auth::parse(&text).map_or_else(Rows::Invalid, Rows::Parsed)
        }
        Err(failure) => Rows::Unreadable(failure),
    })
}
