//! Every read of a plan. The pages of stacks are the longest chain, so all else runs beside them.

use common::arn::Account;
use common::aws::iam::{FEW_ROLES, Roles};
use common::error::Result;
use common::issuer::Issuer;
use common::kubernetes::accounts::WebhookMap;
use common::kubernetes::workloads::PODS;
use common::output::terminal::Progress;
use common::target::{Identity, announce, guard, no_such_cluster};
use futures::future::{OptionFuture, join_all};
use futures::{FutureExt, join, try_join};

use crate::decide::{self, Observation};
use crate::settings::Settings;

pub async fn observe(settings: &Settings) -> Result<Observation> {
    let _progress = Progress::start("Reading stacks, roles and ServiceAccounts");
    let Settings { aws, kube, request, .. } = settings;
    let namespace = request.namespace.as_deref();
    let eks = matches!(settings.cluster, Identity::Eks(_)).then(|| settings.cluster_name());
    let few_roles = request.name.is_some() || request.declared.as_ref().is_some_and(|all| all.len() <= FEW_ROLES);
    let list_roles = request.from_trust_policies || (settings.role_checks && !few_roles);

    let reads = async {
        join!(
            OptionFuture::from(eks.map(|_| aws.stacks(aws.region()))),
            OptionFuture::from(list_roles.then(|| aws.roles())),
            OptionFuture::from(settings.role_checks.then(|| aws.providers())),
            OptionFuture::from(eks.map(|name| aws.associations(aws.region(), name))),
            kube.service_accounts(namespace),
            kube.namespaces(namespace),
            OptionFuture::from(request.from_trust_policies.then(|| kube.webhook_map())),
            kube.workloads(PODS, namespace),
        )
    };
    let ((account, issuer), (stacks, listed, providers, associations, accounts, namespaces, webhook, pods)) =
        try_join!(identify(settings), reads.map(Ok))?;

    let mut observation = Observation {
        issuer,
        stacks: stacks.transpose()?.into_iter().flatten().filter(|stack| Some(stack.cluster.as_str()) == eks).collect(),
        trust_sources: Ok(Vec::new()),
        roles: Roles::new(),
        providers,
        pod_identity: associations.unwrap_or(Ok(Vec::new())).map(|all| all.into_iter().map(|it| it.account).collect()),
        accounts: accounts?,
        namespaces,
        webhook: webhook.unwrap_or(Ok(WebhookMap::default())),
        pods,
        controllers: Vec::new(),
    };
    if let Some(listed) = listed.as_ref().filter(|_| request.from_trust_policies) {
        observation.trust_sources = listed.clone();
    }
    let wanted = decide::wanted(request, &observation);
    if settings.role_checks {
        let ours = wanted.iter().flat_map(|it| &it.roles).map(|it| &it.arn).filter(|arn| account.owns(arn));
        observation.roles = aws.roles_named(ours, listed.as_ref()).await;
    }
    let kinds = decide::restart::controllers_to_read(&wanted, &observation);
    observation.controllers = join_all(kinds.into_iter().map(|kind| kube.workloads(kind, namespace))).await;
    Ok(observation)
}

async fn identify(settings: &Settings) -> Result<(Account, Option<Issuer>)> {
    let Settings { aws, kube, .. } = settings;
    let name = settings.cluster_name();
    let account = async {
        let account = aws.account().await?;
        announce(name, aws.region(), &account, Some(&kube.context().name));
        Result::Ok(account)
    };
    if let Identity::Other(issuer) = &settings.cluster {
        return Ok((account.await?, Some(issuer.clone())));
    }
    let (account, cluster) = try_join!(account, aws.cluster(aws.region(), name).map(Ok))?;
    let cluster = cluster.read()?.ok_or_else(|| no_such_cluster(name, aws.region(), &account))?;
    guard(kube, &cluster).await??;
    Ok((account, cluster.issuer))
}
