//! Everything in one cluster that can name a role.

use common::arn::RoleArn;
use common::aws::{Aws, incomplete, pages};
use common::kubernetes::workloads::{CONTROLLERS, PODS};
use common::observed::{Failure, Kind, Observed, Read};
use futures::future::{join_all, try_join_all};
use futures::join;

use super::identify::in_context;
use crate::decide::{Addon, Cluster, ClusterIdentity, PodIdentity};
use crate::settings::Settings;

pub async fn read(settings: &Settings, identity: ClusterIdentity) -> Cluster {
    let context = &identity.context;
    let reach = settings.contexts.iter().find(|reach| reach.kube.context().name == *context);
    let kube = match (reach, &identity.unverified) {
        (Some(reach), None) => &reach.kube,
        // A server that may be another cluster is not asked what this one uses.
        (_, failure) => {
            let failure = failure.clone().unwrap_or_else(|| Failure::new("read kubeconfig", Kind::Other, "it is gone"));
            return Cluster::unreadable(identity.clone(), &in_context(failure, context));
        }
    };
    let from_eks = async {
        match &identity.eks {
            Ok(Some((name, region))) => {
                join!(pod_identities(&settings.aws, region, name), addons(&settings.aws, region, name))
            }
            Ok(None) => (Ok(Vec::new()), Ok(Vec::new())),
            Err(failure) => (Err(failure.clone()), Err(failure.clone())),
        }
    };
    let (workloads, accounts, namespaces, webhook, (pod_identities, addons)) = join!(
        join_all(CONTROLLERS.into_iter().chain([PODS]).map(|kind| kube.workloads(kind, None))),
        kube.service_accounts(None),
        kube.namespaces(None),
        kube.webhook_map(),
        from_eks,
    );
    let placed = |failure| if settings.contexts.len() > 1 { in_context(failure, context) } else { failure };
    Cluster {
        accounts: accounts.map_err(placed),
        namespaces: namespaces.map(|all| all.into_keys().collect()).map_err(placed),
        workloads: workloads.into_iter().map(|listing| listing.map_err(placed)).collect(),
        webhook: webhook.map_err(placed),
        pod_identities: pod_identities.map_err(placed),
        addons: addons.map_err(placed),
        identity,
    }
}

async fn pod_identities(aws: &Aws, region: &str, cluster: &str) -> Read<Vec<PodIdentity>> {
    let described = aws.associations(region, cluster).await?.into_iter().map(|listed| async move {
        let send = |eks: &aws_sdk_eks::Client| {
            eks.describe_pod_identity_association().cluster_name(cluster).association_id(&listed.id).send()
        };
        let reply = Observed::from(aws.eks(region, "DescribePodIdentityAssociation", send).await);
        let association =
            reply.and_then(|reply| reply.association.ok_or_else(|| incomplete("eks:DescribePodIdentityAssociation")));
        let roles = association.map(|it| {
            [it.role_arn, it.target_role_arn].iter().flatten().filter_map(|arn| RoleArn::parse(arn)).collect()
        });
        roles.map(|roles| PodIdentity { account: listed.account, roles }).read()
    });
    Ok(try_join_all(described).await?.into_iter().flatten().collect())
}

async fn addons(aws: &Aws, region: &str, cluster: &str) -> Read<Vec<Addon>> {
    let names = pages("eks:ListAddons", |token| async move {
        let page = aws
            .eks(region, "ListAddons", |eks| {
                eks.list_addons().cluster_name(cluster).set_next_token(token.clone()).send()
            })
            .await?;
        Ok((page.addons.unwrap_or_default(), page.next_token))
    })
    .await?;
    let described = names.into_iter().map(|name| async move {
        let reply = aws
            .eks(region, "DescribeAddon", |eks| eks.describe_addon().cluster_name(cluster).addon_name(&name).send())
            .await;
        let addon = Observed::from(reply).and_then(|reply| reply.addon.ok_or_else(|| incomplete("eks:DescribeAddon")));
        addon.map(|addon| Addon { name, role: addon.service_account_role_arn().and_then(RoleArn::parse) }).read()
    });
    Ok(try_join_all(described).await?.into_iter().flatten().collect())
}
