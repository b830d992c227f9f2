//! Every read of a plan. The pages of stacks are the longest chain, so all else runs beside them.

mod further;
mod wait;

use std::collections::BTreeMap;

use common::arn::{Account, RoleKey};
use common::connect::Connection;
use common::diagnosis::Readings;
use common::error::Result;
use common::inventory::{
    Association, AwsAccount, CONTROLLERS, Cluster, ClusterIdentity, Collection, EksName, Inventory, Listing, Namespace,
    PODS, Provider, Role, ServiceAccount, Stack, Workload,
};
use common::observed::Observed;
use common::read::{AccountReader, Pending};
use common::report::Progress;
use common::run::background;
use common::service_account::ServiceAccountName;
use jiff::Timestamp;

pub use self::wait::wait;
use crate::decide::{Item, Observation, Request, Rules};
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
    workloads: Vec<(Collection, Pending<Vec<Workload>>)>,
}

pub fn start(settings: &Settings, connection: &Connection) -> Result<FirstReads> {
    let (aws, reader, request) = (&connection.aws, connection.reader()?, &settings.request);
    let (eks, namespace) = (connection.eks.as_ref(), request.namespace.as_deref());
    let is_short = |entries: &Vec<_>| AccountReader::is_quicker_by_name(entries.len());
    let has_few_roles = request.name.is_some() || request.declared.as_ref().is_some_and(is_short);
    let lists_roles = request.from_trust_policies || (settings.role_checks && !has_few_roles);
    let list = |kind| (kind, Pending::new(reader.workloads(kind, namespace)));
    Ok(FirstReads {
        progress: Progress::start("Reading stacks, roles and ServiceAccounts"),
        stacks: Pending::maybe(eks.map(|eks| stacks(aws, eks, request))),
        roles: Pending::maybe(lists_roles.then(|| aws.roles())),
        providers: Pending::maybe(settings.role_checks.then(|| aws.providers())),
        associations: Pending::maybe(eks.map(|eks| aws.associations(eks))),
        service_accounts: Pending::new(reader.service_accounts(namespace)),
        namespaces: Pending::new(reader.namespaces(namespace)),
        workloads: [PODS].into_iter().chain(CONTROLLERS).map(list).collect(),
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

/// Also gives the items, since they decide what else is read.
pub async fn finish(
    settings: &Settings,
    connection: &Connection,
    first: FirstReads,
    account: Account,
    identity: ClusterIdentity,
) -> Result<(Observation, Vec<Item>)> {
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
    for (kind, listing) in first.workloads {
        cluster.workloads.insert(kind, listing.await);
    }
    home.roles = first.roles.await;
    if let Some(audiences) = audiences {
        home.audiences.0.extend([audiences.await]);
    }
    let mut observation = Observation::new(Readings::new(Inventory::new(home, Vec::new()), cluster));
    if settings.role_checks && !observation.readings.inventory.home.roles.is_whole() {
        look_up_roles(aws, request, &mut observation).await;
    }
    let items = further::read(settings, connection, &mut observation).await?;
    Ok((observation, items))
}

/// Unless trust policies are the source, the listing only saves calls, and its failure is no gap if those succeed.
async fn look_up_roles(aws: &AccountReader, request: &Request, observation: &mut Observation) {
    let wanted = Rules::new(request, observation, Timestamp::now()).wanted();
    let home = &mut observation.readings.inventory.home;
    let arns = wanted.iter().flat_map(|it| &it.roles).map(|it| &it.arn);
    home.named_roles = aws.roles_named(arns.filter(|arn| home.id.owns(arn)), &home.roles).await;
    if !request.from_trust_policies {
        home.roles = Listing::NotRead;
    }
}
