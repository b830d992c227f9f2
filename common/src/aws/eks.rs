//! Reading EKS clusters and their Pod Identity associations.

use futures::future::try_join_all;

use super::{Action, Aws, pages};
use crate::arn::RoleArn;
use crate::issuer::Issuer;
use crate::observed::{Observed, Read};
use crate::service_account::ServiceAccountName;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EksCluster {
    pub name: String,
    pub region: String,
    /// Both are missing until the cluster is active.
    pub endpoint: Option<String>,
    pub issuer: Option<Issuer>,
    pub authentication_mode: Option<String>,
    pub auto_mode_role: Option<RoleArn>,
}

pub(crate) struct DescribedCluster {
    pub cluster: EksCluster,
    pub is_auto_mode: bool,
    pub version: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Association {
    pub id: String,
    pub account: ServiceAccountName,
}

impl Aws {
    pub async fn cluster(&self, region: &str, name: &str) -> Observed<EksCluster> {
        self.describe_cluster(region, name)
            .await
            .map(|described| described.cluster)
    }

    pub(crate) async fn describe_cluster(&self, region: &str, name: &str) -> Observed<DescribedCluster> {
        let reply = self
            .call_eks(region, Action::DescribeCluster, |eks| {
                eks.describe_cluster().name(name).send()
            })
            .await;
        Observed::from(reply).and_then(|reply| {
            let cluster = reply.cluster.ok_or_else(|| Action::DescribeCluster.incomplete())?;
            let compute = cluster.compute_config();
            let is_auto_mode = compute.is_some_and(|it| it.enabled.unwrap_or(it.node_role_arn.is_some()));
            let version = cluster.version.clone();
            let cluster = EksCluster {
                name: name.to_owned(),
                region: region.to_owned(),
                issuer: cluster
                    .identity()
                    .and_then(|identity| Issuer::parse(identity.oidc()?.issuer()?)),
                authentication_mode: cluster
                    .access_config()
                    .and_then(|it| Some(it.authentication_mode()?.as_str().to_owned())),
                // The role may stay after Auto Mode is switched off.
                auto_mode_role: compute
                    .filter(|_| is_auto_mode)
                    .and_then(|it| RoleArn::parse(it.node_role_arn()?)),
                endpoint: cluster.endpoint,
            };
            Ok(DescribedCluster {
                cluster,
                is_auto_mode,
                version,
            })
        })
    }

    /// Every EKS cluster of the account in a region.
    pub async fn clusters(&self, region: &str) -> Read<Vec<EksCluster>> {
        let names = self.cluster_names(region).await?;
        let described = try_join_all(
            names
                .iter()
                .map(|name| async { self.cluster(region, name).await.read() }),
        )
        .await?;
        Ok(described.into_iter().flatten().collect())
    }

    pub(crate) async fn cluster_names(&self, region: &str) -> Read<Vec<String>> {
        let names = pages(Action::ListClusters.as_str(), |token| async move {
            let page = self
                .call_eks(region, Action::ListClusters, |eks| {
                    eks.list_clusters().set_next_token(token.clone()).send()
                })
                .await?;
            Ok((page.clusters.unwrap_or_default(), page.next_token))
        });
        names.await
    }

    pub async fn associations(&self, region: &str, cluster: &str) -> Read<Vec<Association>> {
        self.list_associations(region, cluster, None).await
    }

    pub(crate) async fn list_associations(
        &self,
        region: &str,
        cluster: &str,
        only: Option<&ServiceAccountName>,
    ) -> Read<Vec<Association>> {
        let (namespace, name) = only.map(|it| (it.namespace.as_str(), it.name.as_str())).unzip();
        let page = |token| self.association_page(region, cluster, namespace, name, token);
        pages(Action::ListPodIdentityAssociations.as_str(), page).await
    }

    /// With the token of the next page.
    pub(crate) async fn association_page(
        &self,
        region: &str,
        cluster: &str,
        namespace: Option<&str>,
        name: Option<&str>,
        token: Option<String>,
    ) -> Read<(Vec<Association>, Option<String>)> {
        const ACTION: Action = Action::ListPodIdentityAssociations;
        let send = |eks: &aws_sdk_eks::Client| {
            eks.list_pod_identity_associations()
                .cluster_name(cluster)
                .set_namespace(namespace.map(str::to_owned))
                .set_service_account(name.map(str::to_owned))
                .set_next_token(token.clone())
                .send()
        };
        let page = self.call_eks(region, ACTION, send).await?;
        let associations = page.associations.into_iter().flatten().map(|it| {
            let account = ServiceAccountName {
                namespace: it.namespace?,
                name: it.service_account?,
            };
            Some(Association {
                id: it.association_id?,
                account,
            })
        });
        Ok((
            associations.collect::<Option<_>>().ok_or_else(|| ACTION.incomplete())?,
            page.next_token,
        ))
    }
}
