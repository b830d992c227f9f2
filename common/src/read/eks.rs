//! EKS clusters, their Pod Identity associations and their add-ons.

use futures::future::try_join_all;

use super::AccountReader;
use crate::arn::RoleArn;
use crate::aws::{Action, RawReply, pages};
use crate::inventory::{Addon, AddonNeed, Association, EksCluster, EksName, Listing};
use crate::observed::{Observed, Read};
use crate::run::background;
use crate::service_account::ServiceAccountName;

impl AccountReader {
    pub async fn eks_cluster(&self, cluster: &EksName) -> Observed<EksCluster> {
        self.0.cluster(&cluster.region, &cluster.name).await
    }

    /// Its Kubernetes version.
    #[deprecated(note = "the plugins no longer use it")]
    pub async fn eks_version(&self, cluster: &EksName) -> Read<Option<String>> {
        Ok(self
            .0
            .describe_cluster(&cluster.region, &cluster.name)
            .await
            .read()?
            .and_then(|it| it.version))
    }

    /// Both in one call.
    #[cfg(feature = "unstable")]
    pub async fn eks_cluster_and_version(&self, cluster: &EksName) -> Observed<(EksCluster, Option<String>)> {
        let described = self.0.describe_cluster(&cluster.region, &cluster.name).await;
        described.map(|it| (it.cluster, it.version))
    }

    pub async fn eks_clusters(&self, region: &str) -> Listing<Vec<EksCluster>> {
        self.0.clusters(region).await.into()
    }

    /// Without their roles, which take a call each.
    pub fn associations(&self, cluster: &EksName) -> impl Future<Output = Listing<Vec<Association>>> + use<> {
        let (aws, cluster) = (self.0.clone(), cluster.clone());
        background(async move {
            let listed = Listing::from(aws.associations(&cluster.region, &cluster.name).await);
            listed.map(|all| all.into_iter().map(without_roles).collect())
        })
    }

    /// The same for these ServiceAccounts alone, which costs the same in a cluster of any size.
    pub async fn associations_of(
        &self,
        cluster: &EksName,
        names: impl IntoIterator<Item = &ServiceAccountName>,
    ) -> Listing<Vec<Association>> {
        let listings = names
            .into_iter()
            .map(|name| self.0.list_associations(&cluster.region, &cluster.name, Some(name)));
        Listing::from(try_join_all(listings).await).map(|all| all.into_iter().flatten().map(without_roles).collect())
    }

    /// Those of one namespace, in one call. They are not read if that does not give them all.
    #[cfg(feature = "unstable")]
    pub(crate) async fn few_associations_in(&self, cluster: &EksName, namespace: &str) -> Listing<Vec<Association>> {
        let page = self
            .0
            .association_page(&cluster.region, &cluster.name, Some(namespace), None, None)
            .await;
        match page {
            Ok((_, Some(token))) if !token.is_empty() => Listing::NotRead,
            page => Listing::from(page).map(|(all, _)| all.into_iter().map(without_roles).collect()),
        }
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
        let raw = RawReply::default();
        let reply = self.0.call_eks(&cluster.region, ACTION, |eks| {
            eks.describe_pod_identity_association()
                .cluster_name(&cluster.name)
                .association_id(&listed.id)
                .customize()
                .interceptor(raw.clone())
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
            has_session_tags: described.disable_session_tags != Some(true),
            settings: serde_json::from_value(raw.json()["association"].take()).map_err(|_| ACTION.incomplete())?,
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

    /// `None` if the cluster does not have it.
    pub async fn addon(&self, cluster: &EksName, name: &str) -> Read<Option<Addon>> {
        let reply = self.0.call_eks(&cluster.region, Action::DescribeAddon, |eks| {
            eks.describe_addon().cluster_name(&cluster.name).addon_name(name).send()
        });
        let Some(reply) = Observed::from(reply.await).read()? else {
            return Ok(None);
        };
        let described = reply.addon.ok_or_else(|| Action::DescribeAddon.incomplete())?;
        Ok(Some(Addon {
            version: described.addon_version().unwrap_or_default().to_owned(),
            has_associations: !described.pod_identity_associations().is_empty(),
            ..Addon::new(name, described.service_account_role_arn().and_then(RoleArn::parse))
        }))
    }

    pub async fn addon_needs(&self, cluster: &EksName, addon: &Addon) -> Observed<Vec<AddonNeed>> {
        let reply = self
            .0
            .call_eks(&cluster.region, Action::DescribeAddonConfiguration, |eks| {
                eks.describe_addon_configuration()
                    .addon_name(&addon.name)
                    .addon_version(&addon.version)
                    .send()
            });
        Observed::from(reply.await).map(|reply| {
            let needs = reply.pod_identity_configuration.into_iter().flatten();
            needs
                .filter_map(|it| {
                    Some(AddonNeed {
                        service_account: it.service_account?,
                        policies: it.recommended_managed_policies.unwrap_or_default(),
                    })
                })
                .collect()
        })
    }
}

fn without_roles(listed: crate::aws::eks::Association) -> Association {
    Association {
        id: listed.id,
        ..Association::new(listed.account, Listing::NotRead)
    }
}
