//! EKS clusters, their Pod Identity associations and their add-ons.

use futures::future::try_join_all;

use super::AccountReader;
use crate::arn::RoleArn;
use crate::aws::{Action, pages};
use crate::inventory::{Addon, Association, EksCluster, EksName, Listing};
use crate::observed::{Observed, Read};
use crate::run::background;

impl AccountReader {
    pub async fn eks_cluster(&self, cluster: &EksName) -> Observed<EksCluster> {
        self.0.cluster(&cluster.region, &cluster.name).await
    }

    pub async fn eks_clusters(&self, region: &str) -> Listing<Vec<EksCluster>> {
        self.0.clusters(region).await.into()
    }

    /// Without their roles, which take a call each.
    pub fn associations(&self, cluster: &EksName) -> impl Future<Output = Listing<Vec<Association>>> + use<> {
        let (aws, cluster) = (self.0.clone(), cluster.clone());
        background(async move {
            let listed = Listing::from(aws.associations(&cluster.region, &cluster.name).await);
            listed.map(|all| {
                all.into_iter()
                    .map(|it| Association {
                        id: it.id,
                        ..Association::new(it.account, Listing::NotRead)
                    })
                    .collect()
            })
        })
    }

    pub async fn associations_with_roles(&self, cluster: &EksName) -> Listing<Vec<Association>> {
        let all = async {
            let listed = self.associations(cluster).await.required()?;
            let described = try_join_all(listed.seen().map(|it| self.association(cluster, it))).await?;
            Ok(described.into_iter().flatten().collect())
        };
        all.await.into()
    }

    /// With its roles. `None` if it has just been deleted.
    pub async fn association(&self, cluster: &EksName, listed: &Association) -> Read<Option<Association>> {
        const ACTION: Action = Action::DescribePodIdentityAssociation;
        let reply = self.0.call_eks(&cluster.region, ACTION, |eks| {
            eks.describe_pod_identity_association()
                .cluster_name(&cluster.name)
                .association_id(&listed.id)
                .send()
        });
        let Some(reply) = Observed::from(reply.await).read()? else {
            return Ok(None);
        };
        let described = reply.association.ok_or_else(|| ACTION.incomplete())?;
        let arns = [described.role_arn, described.target_role_arn];
        let roles = arns.iter().flatten().filter_map(|arn| RoleArn::parse(arn)).collect();
        Ok(Some(Association {
            roles: Listing::Whole(roles),
            ..listed.clone()
        }))
    }

    pub async fn addons(&self, cluster: &EksName) -> Listing<Vec<Addon>> {
        let names = pages(Action::ListAddons.as_str(), |token| async move {
            let page = self.0.call_eks(&cluster.region, Action::ListAddons, |eks| {
                eks.list_addons()
                    .cluster_name(&cluster.name)
                    .set_next_token(token.clone())
                    .send()
            });
            let page = page.await?;
            Ok((page.addons.unwrap_or_default(), page.next_token))
        });
        let all = async {
            let names = names.await?;
            let described = try_join_all(names.iter().map(|name| self.addon(cluster, name))).await?;
            Ok(described.into_iter().flatten().collect())
        };
        all.await.into()
    }

    /// `None` if it has just been deleted.
    async fn addon(&self, cluster: &EksName, name: &str) -> Read<Option<Addon>> {
        let reply = self.0.call_eks(&cluster.region, Action::DescribeAddon, |eks| {
            eks.describe_addon().cluster_name(&cluster.name).addon_name(name).send()
        });
        let Some(reply) = Observed::from(reply.await).read()? else {
            return Ok(None);
        };
        let role = reply.addon().and_then(|addon| addon.service_account_role_arn());
        Ok(Some(Addon::new(name, role.and_then(RoleArn::parse))))
    }
}
