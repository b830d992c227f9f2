//! Every read of a plan.

use std::collections::BTreeMap;

use common::arn::RoleKey;
use common::connect::Connection;
use common::diagnosis::is_eks;
use common::error::Result;
use common::inventory::{
    Association, AwsAccount, CONTROLLERS, Cluster, EksName, Inventory, Listing, Namespace, Provider, Role,
    ServiceAccount, Stack, Workload,
};
use common::observed::Observed;
use common::read::{AccountReader, Pending};
use common::report::Progress;
use common::service_account::ServiceAccountName;
use futures::future::{join_all, try_join_all};

use crate::connect::Place;
use crate::decide::{self, Observation, Request};

/// They run while the clusters are identified.
pub struct FirstReads {
    progress: Progress,
    roles: Pending<BTreeMap<RoleKey, Role>>,
    providers: Pending<Vec<Provider>>,
    stacks: Pending<Vec<Stack>>,
    service_accounts: Pending<BTreeMap<ServiceAccountName, ServiceAccount>>,
    namespaces: Pending<BTreeMap<String, Namespace>>,
    templates: Vec<Pending<Vec<Workload>>>,
    associations: Pending<Vec<Association>>,
}

pub fn start(connection: &Connection) -> Result<FirstReads> {
    let (aws, reader) = (&connection.aws, connection.reader()?);
    Ok(FirstReads {
        progress: Progress::start("Reading roles, stacks and ServiceAccounts"),
        roles: Pending::new(aws.roles()),
        providers: Pending::new(aws.providers()),
        stacks: Pending::maybe(connection.eks.as_ref().map(|eks| aws.stacks(&eks.region))),
        service_accounts: Pending::new(reader.service_accounts(None)),
        namespaces: Pending::new(reader.namespaces(None)),
        templates: CONTROLLERS
            .map(|kind| Pending::new(reader.example_workloads(kind)))
            .into(),
        associations: Pending::maybe(connection.eks.as_ref().map(|eks| aws.associations(eks))),
    })
}

pub async fn finish(
    request: &Request,
    connection: &Connection,
    first: FirstReads,
    place: Place,
) -> Result<Observation> {
    let (aws, _progress) = (&connection.aws, first.progress);
    let mut home = AwsAccount::new(place.account);
    home.roles = first.roles.await.required()?;
    home.providers = first.providers.await.required()?;
    home.stacks
        .insert(aws.region().to_owned(), first.stacks.await.required()?);

    let mut cluster = Cluster::new(place.identity);
    cluster.service_accounts = match place.unconfirmed {
        Some(failure) => Listing::Unreadable(failure),
        None if request.review.is_some() => first.service_accounts.await,
        None => first.service_accounts.await.required()?,
    };
    cluster.namespaces = first.namespaces.await;
    cluster.associations = first.associations.await;
    let mut observation = Observation::new(Inventory::new(home, Vec::new()));
    if !is_eks(&cluster.identity) {
        let own = connection.reader()?.own_webhook_map().await;
        (cluster.webhook, observation.further.webhook_audiences) = (own.roles, own.audiences);
        observation.further.incidental_failures.0.extend(own.unplaced);
    }
    observation.inventory.clusters.push(cluster);
    observation.templates.0 = join_all(first.templates.into_iter().map(IntoFuture::into_future)).await;
    add_tags_of_young_roles(aws, &mut observation).await;
    let old_region = request
        .from
        .as_ref()
        .and_then(|old| observation.inventory.home.region_of(old));
    if let Some(region) = old_region.filter(|region| *region != aws.region()) {
        observation.more_stacks.0 = aws.stacks(region).await;
    }
    let regions = decide::regions_of_other_clusters(request, &observation);
    let clusters = join_all(regions.iter().map(|region| aws.eks_clusters(region))).await;
    observation.inventory.home.eks_clusters = regions.into_iter().zip(clusters).collect();
    if let Some(old) = decide::associations::old_cluster(request, &observation) {
        observation.old_associations.0 = old_associations(aws, &old, &observation).await;
    }
    let unproven = decide::issuers_wanting_proof(request, &observation);
    let home = &mut observation.inventory.home;
    // A stack of the old cluster, in its own region, can show that it was this account's.
    for issuer in &unproven {
        if let Some(region) = home
            .region_of(issuer)
            .filter(|region| !home.stacks.get(*region).is_some_and(Listing::is_whole))
        {
            home.stacks.insert(region.to_owned(), aws.stacks(region).await);
        }
    }
    observation.proofs = aws.proofs(&observation.inventory.home, unproven).await;
    Ok(observation)
}

async fn old_associations(aws: &AccountReader, old: &EksName, observation: &Observation) -> Listing<Vec<Association>> {
    let described = async {
        let listed = aws.associations(old).await.required()?;
        let lacking = decide::associations::lacking_here(observation, &listed);
        let each = try_join_all(lacking.into_iter().map(|it| aws.association(old, it))).await?;
        Ok(each.into_iter().flatten().collect())
    };
    described.await.into()
}

async fn add_tags_of_young_roles(aws: &AccountReader, observation: &mut Observation) {
    let young = decide::roles_younger_than_their_stacks(&observation.inventory.home);
    let reads = young
        .into_iter()
        .map(async |role| (role.arn.key(), aws.role_with_tags(role.arn.name()).await));
    for (key, details) in join_all(reads).await {
        match details {
            Observed::Unreadable(failure) => observation.further.incidental_failures.0.push(failure),
            details => _ = observation.inventory.home.role_details.insert(key, details),
        }
    }
}

/// The policies of the roles to change: for those who review a saved plan, or to compare with what they saw.
pub async fn add_definitions(request: &Request, aws: &AccountReader, observation: &mut Observation) -> Result<()> {
    let _progress = Progress::start("Reading the roles' policies");
    let plan = decide::decide(request, observation)?;
    let changing = plan.items.iter().filter(|item| item.change().is_some());
    let reads = changing.map(|item| async { (item.arn.key(), aws.role_definition(item.arn.name()).await) });
    let definitions = join_all(reads).await.into_iter().collect();
    match request.review {
        Some(_) => observation.reviewed_definitions.0 = definitions,
        None => observation.definitions = definitions,
    }
    Ok(())
}
