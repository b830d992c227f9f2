//! Every read of a plan. The pages of stacks are the longest chain, so all else runs beside them.

use std::collections::BTreeMap;

use common::arn::{Account, RoleKey};
use common::connect::Connection;
use common::error::Result;
use common::inventory::{
    Association, AwsAccount, Cluster, ClusterIdentity, Inventory, Listing, Namespace, PODS, Provider, Role,
    ServiceAccount, Stack, WebhookMap, Workload,
};
use common::read::{AccountReader, Pending};
use common::report::Progress;
use common::service_account::ServiceAccountName;
use futures::future::join_all;

use crate::decide::{self, Observation};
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
        stacks: Pending::maybe(eks.map(|eks| aws.stacks(&eks.region))),
        roles: Pending::maybe(lists_roles.then(|| aws.roles())),
        providers: Pending::maybe(settings.role_checks.then(|| aws.providers())),
        associations: Pending::maybe(eks.map(|eks| aws.associations(eks))),
        service_accounts: Pending::new(reader.service_accounts(namespace)),
        namespaces: Pending::new(reader.namespaces(namespace)),
        webhook: Pending::maybe(request.from_trust_policies.then(|| reader.webhook_map())),
        pods: Pending::new(reader.workloads(PODS, namespace)),
    })
}

pub async fn finish(
    settings: &Settings,
    connection: &Connection,
    first: FirstReads,
    account: Account,
    identity: ClusterIdentity,
) -> Result<Observation> {
    let (aws, reader, request) = (&connection.aws, connection.reader()?, &settings.request);
    let _progress = first.progress;
    let mut home = AwsAccount::new(account);
    home.stacks
        .insert(aws.region().to_owned(), first.stacks.await.required()?);
    home.providers = first.providers.await;
    let mut cluster = Cluster::new(identity);
    cluster.service_accounts = first.service_accounts.await.required()?;
    cluster.namespaces = first.namespaces.await;
    cluster.associations = first.associations.await;
    cluster.webhook = first.webhook.await;
    cluster.workloads.insert(PODS, first.pods.await);
    let listed_roles = first.roles.await;
    // Otherwise the listing only saves calls, and its failure is no gap if those succeed.
    home.roles = if request.from_trust_policies {
        listed_roles.clone()
    } else {
        Listing::NotRead
    };
    let mut observation = Observation {
        inventory: Inventory::new(home, Vec::new()),
        cluster,
    };

    let wanted = decide::wanted(request, &observation);
    if settings.role_checks {
        let home = &mut observation.inventory.home;
        let arns = wanted
            .iter()
            .flat_map(|it| &it.roles)
            .map(|it| &it.arn)
            .filter(|arn| home.id.owns(arn));
        home.named_roles = aws.roles_named(arns, &listed_roles).await;
    }
    let kinds = decide::restart::controllers_to_read(&wanted, &observation);
    let controllers = join_all(
        kinds
            .iter()
            .map(|kind| reader.workloads(*kind, request.namespace.as_deref())),
    )
    .await;
    observation.cluster.workloads.extend(kinds.into_iter().zip(controllers));
    Ok(observation)
}
