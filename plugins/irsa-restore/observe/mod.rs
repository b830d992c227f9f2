//! Every read of a plan. The pages of stacks are the longest chain, so all else runs beside them.

mod further;
mod wait;

use std::collections::BTreeMap;

use common::arn::{Account, RoleKey};
use common::connect::Connection;
use common::error::Result;
use common::inventory::{
    Association, AwsAccount, Cluster, ClusterIdentity, EksName, Inventory, Listing, Namespace, PODS, Provider, Role,
    ServiceAccount, Stack, WebhookMap, Workload,
};
use common::observed::Observed;
use common::read::{AccountReader, Pending};
use common::report::Progress;
use common::run::{background, leave_to_the_exit};
use common::service_account::ServiceAccountName;

pub use self::wait::wait;
use crate::decide::{self, Observation, Request, Wanted};
use crate::settings::Settings;

/// Listings that need nothing to be known first. They run while the cluster is confirmed.
pub struct FirstReads {
    progress: Progress,
    stacks: Pending<Vec<Stack>>,
    roles: Pending<BTreeMap<RoleKey, Role>>,
    providers: Pending<Vec<Provider>>,
    associations: Pending<Vec<Association>>,
    service_accounts: Pending<BTreeMap<ServiceAccountName, ServiceAccount>>,
    namespaces: Pending<BTreeMap<String, Namespace>>,
    webhook: Pending<WebhookMap>,
    pods: Pending<Vec<Workload>>,
}

pub fn start(settings: &Settings, connection: &Connection) -> Result<FirstReads> {
    let (aws, reader, request) = (&connection.aws, connection.reader()?, &settings.request);
    let (eks, namespace) = (connection.eks.as_ref(), request.namespace.as_deref());
    let is_short = |entries: &Vec<_>| AccountReader::is_quicker_by_name(entries.len());
    let has_few_roles = request.name.is_some() || request.declared.as_ref().is_some_and(is_short);
    let lists_roles = request.from_trust_policies || (settings.role_checks && !has_few_roles);
    Ok(FirstReads {
        progress: Progress::start("Reading stacks, roles and ServiceAccounts"),
        stacks: Pending::maybe(eks.map(|eks| stacks(aws, eks, request))),
        roles: Pending::maybe(lists_roles.then(|| aws.roles())),
        providers: Pending::maybe(settings.role_checks.then(|| aws.providers())),
        associations: Pending::maybe(eks.map(|eks| aws.associations(eks))),
        service_accounts: Pending::new(reader.service_accounts(namespace)),
        namespaces: Pending::new(reader.namespaces(namespace)),
        webhook: Pending::maybe(request.from_trust_policies.then(|| reader.webhook_map())),
        pods: Pending::new(reader.workloads(PODS, namespace)),
    })
}

/// One ServiceAccount's stack is asked for by its name first. Only its tags prove that it is the right one.
fn stacks(aws: &AccountReader, eks: &EksName, request: &Request) -> impl Future<Output = Listing<Vec<Stack>>> + use<> {
    let (aws, eks, only) = (aws.clone(), eks.clone(), request.only_service_account());
    background(async move {
        if let Some(only) = only
            && let Observed::Present(stack) = aws
                .stack_named(&eks.region, &Stack::eksctl_name(&eks.name, &only))
                .await
            && stack.cluster == eks.name
            && stack.service_account() == Some(only)
        {
            return Listing::Whole(vec![stack]);
        }
        aws.stacks(&eks.region).await
    })
}

/// Also gives the ServiceAccounts that should exist, since they decide what else is read.
pub async fn finish(
    settings: &Settings,
    connection: &Connection,
    first: FirstReads,
    account: Account,
    identity: ClusterIdentity,
) -> Result<(Observation, Vec<Wanted>)> {
    let (aws, request) = (&connection.aws, &settings.request);
    let _progress = first.progress;
    let mut home = AwsAccount::new(account);
    home.providers = first.providers.await;
    let own_provider = home
        .providers
        .seen()
        .find(|provider| identity.has_issuer(&provider.issuer));
    let audiences = own_provider.cloned().map(|own| {
        let aws = aws.clone();
        background(async move { (own.issuer.clone(), aws.provider_audiences(&own).await) })
    });
    home.stacks
        .insert(aws.region().to_owned(), first.stacks.await.required()?);
    let mut cluster = Cluster::new(identity);
    cluster.service_accounts = first.service_accounts.await.required()?;
    cluster.namespaces = first.namespaces.await;
    cluster.associations = first.associations.await;
    cluster.webhook = first.webhook.await;
    cluster.workloads.insert(PODS, first.pods.await);
    let listed_roles = first.roles.await;
    // Otherwise the listing only saves calls, and its failure is no gap if those succeed.
    if request.from_trust_policies {
        home.roles = listed_roles.clone();
    }
    let mut observation = Observation::new(Inventory::new(home, Vec::new()), cluster);

    let wanted = decide::wanted(request, &observation);
    if settings.role_checks {
        let home = &mut observation.inventory.home;
        let arns = wanted.iter().flat_map(|it| &it.roles).map(|it| &it.arn);
        home.named_roles = aws
            .roles_named(arns.filter(|arn| home.id.owns(arn)), &listed_roles)
            .await;
    }
    if let Some(audiences) = audiences {
        observation.inventory.home.audiences.0.extend([audiences.await]);
    }
    further::read(settings, connection, &listed_roles, &wanted, &mut observation).await?;
    leave_to_the_exit(listed_roles);
    Ok((observation, wanted))
}
