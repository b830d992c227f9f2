//! What it takes to look at every EKS cluster of an account.

use aws_sdk_account::types::RegionOptStatus;
use futures::future::try_join_all;

use super::AccountReader;
use crate::arn::RoleArn;
use crate::aws::{Action, pages};
use crate::inventory::{Addon, EksName, Listing};
use crate::observed::{Failure, Observed};

impl AccountReader {
    /// Those that may have a cluster.
    pub async fn enabled_regions(&self) -> Listing<Vec<String>> {
        const ACTION: Action = Action::ListRegions;
        let listed = pages(ACTION.as_str(), |token| async move {
            let page = self
                .0
                .call_account(ACTION, |account| {
                    account
                        .list_regions()
                        .max_results(50)
                        .set_next_token(token.clone())
                        .send()
                })
                .await?;
            let is_open =
                |status: &Option<_>| !matches!(status, Some(RegionOptStatus::Disabled | RegionOptStatus::Enabling));
            let regions = page
                .regions
                .into_iter()
                .flatten()
                .filter(|it| is_open(&it.region_opt_status));
            Ok((regions.filter_map(|it| it.region_name).collect(), page.next_token))
        });
        // The run's own region is enabled, so a list without it is not all.
        let is_whole = |regions: &Vec<String>| regions.iter().any(|it| it == self.region());
        listed
            .await
            .and_then(|regions| Some(regions).filter(is_whole).ok_or_else(|| ACTION.incomplete()))
            .into()
    }

    pub async fn eks_names(&self, region: &str) -> Listing<Vec<EksName>> {
        Listing::from(self.0.cluster_names(region).await)
            .map(|names| names.iter().map(|name| EksName::new(name, region)).collect())
    }

    /// EKS runs these outside the cluster. Like an add-on, each has a name and a role.
    pub async fn capabilities(&self, cluster: &EksName) -> Listing<Vec<Addon>> {
        let names = pages(Action::ListCapabilities.as_str(), |token| async move {
            let page = self.0.call_eks(&cluster.region, Action::ListCapabilities, |eks| {
                eks.list_capabilities()
                    .cluster_name(&cluster.name)
                    .set_next_token(token.clone())
                    .send()
            });
            let page = page.await?;
            Ok((
                page.capabilities
                    .into_iter()
                    .flatten()
                    .filter_map(|it| it.capability_name)
                    .collect(),
                page.next_token,
            ))
        });
        let describe = async |name: String| {
            let reply = self.0.call_eks(&cluster.region, Action::DescribeCapability, |eks| {
                eks.describe_capability()
                    .cluster_name(&cluster.name)
                    .capability_name(&name)
                    .send()
            });
            let described = Observed::from(reply.await).read()?.and_then(|reply| reply.capability);
            Ok::<_, Failure>(described.map(|it| Addon::new(&name, it.role_arn().and_then(RoleArn::parse))))
        };
        let all = async {
            Ok::<_, Failure>(
                try_join_all(names.await?.into_iter().map(describe))
                    .await?
                    .into_iter()
                    .flatten()
                    .collect(),
            )
        };
        all.await.into()
    }
}
