//! Every read of a report. The pages of stacks are the longest chain, so all else runs beside them.

mod clusters;

mod eks_uses;
mod roles;
mod unfinished;

use std::collections::{BTreeMap, BTreeSet};

use common::arn::RoleKey;
use common::error::Result;
use common::inventory::{AwsAccount, EksCluster, Inventory, Listing, Provider, Role, Stack};
use common::read::{AccountReader, Pending};
use common::report::Progress;
use futures::future::{BoxFuture, join_all};
use futures::{FutureExt, join};
use jiff::Timestamp;

pub use self::roles::definitions;
use crate::backup::Backup;
use crate::connect::{Clients, Fleet};
use crate::decide::{self, Observation, leftovers, pod_identity, providers, scope};
use crate::settings::Settings;

type StacksByRegion = BTreeMap<String, Listing<Vec<Stack>>>;

/// Listings that need nothing to be known first. They run while the clusters are identified.
pub struct FirstReads {
    stacks: BoxFuture<'static, StacksByRegion>,
    roles: Pending<BTreeMap<RoleKey, Role>>,
    providers: Pending<Vec<Provider>>,
}

pub fn start(settings: &Settings, clients: &Clients) -> FirstReads {
    let aws = &clients.aws;
    let home_region = settings.request.all_clusters.then(|| aws.region());
    let regions = clients.regions_named().chain(home_region).map(str::to_owned).collect();
    FirstReads {
        stacks: stacks(aws, regions),
        roles: Pending::new(aws.roles()),
        providers: Pending::new(aws.providers()),
    }
}

pub async fn finish(settings: &Settings, fleet: &Fleet, first: FirstReads) -> Result<Observation> {
    let progress = Progress::start("Reading roles, stacks and clusters");
    let (aws, request) = (&fleet.aws, &settings.request);
    let clusters = clusters::read_all(fleet).await;
    let mut home = AwsAccount::new(fleet.account.clone());
    home.roles = first.roles.await.required()?;
    home.providers = first.providers.await;
    let mut observation = Observation::new(Inventory::new(home, clusters));
    observation.unidentified = fleet.unidentified.clone();
    for name in request.named.iter().filter(|_| request.review.is_none()) {
        let backups = Backup::all_named(&settings.backups, name).into_iter();
        observation.backed_up.extend(backups.map(|(_, backup)| backup.role.arn));
    }

    read_eks_uses(settings, aws, &mut observation, &progress).await;
    // Most suspects show without the stacks, so they are looked at while those pages still come.
    let (first_stacks, details, unfinished) = join!(
        first.stacks,
        roles::details(aws, request, &observation),
        unfinished::read(aws, &settings.backups, observation.home()),
    );
    observation.unfinished.0 = unfinished;
    observation.inventory.home.role_details = details;
    add_stacks(aws, &mut observation, first_stacks)?;
    // A stack can bring in a role that trusts an issuer in yet another region.
    loop {
        let regions = scope::regions_without_stacks(request, &observation);
        if regions.is_empty() {
            break;
        }
        add_stacks(aws, &mut observation, stacks(aws, regions).await)?;
    }
    let (other_stacks, eks_clusters) = join!(
        roles::other_stacks(aws, request, &observation),
        eks_clusters(aws, scope::regions_with_unread_clusters(request, &observation)),
    );

    observation.inventory.home.eks_clusters = eks_clusters;
    observation.other_stacks = other_stacks;
    let (proofs, more_eks_clusters) = join!(
        aws.proofs(observation.home(), scope::issuers_wanting_proof(request, &observation)),
        self::eks_clusters(aws, leftovers::regions_wanting_clusters(request, &observation)),
    );
    (observation.proofs, observation.more_eks_clusters.0) = (proofs, more_eks_clusters);
    let more_details = roles::details(aws, request, &observation).await;
    observation.inventory.home.role_details.extend(more_details);
    let dead = providers::wanting_definitions(request, &observation);
    let definitions = dead
        .into_iter()
        .map(|provider| async { (provider.arn.clone(), aws.provider_definition(provider).await) });
    observation.provider_definitions = join_all(definitions).await.into_iter().collect();
    let templates = scope::stacks_wanting_templates(request, &observation).into_iter();
    let templates = templates.map(async |stack| (stack.id.clone(), aws.template(&stack.region, &stack.id).await));
    let (templates, reviewed) = join!(
        join_all(templates),
        roles::reviewed_definitions(aws, request, observation.home())
    );
    (observation.further.0.templates.0, observation.reviewed_definitions.0) =
        (templates.into_iter().collect(), reviewed);
    search_if_needed(settings, fleet, &mut observation).await;
    Ok(observation)
}

/// The look just before deleting: what the clusters use now, and which clusters exist now.
pub async fn read_clusters_again(settings: &Settings, fleet: &Fleet, observation: &mut Observation) {
    let progress = Progress::start("Reading the clusters again");
    let inventory = &mut observation.inventory;
    inventory.clusters.clear();
    let regions = inventory.home.eks_clusters.keys().cloned().collect();
    (inventory.clusters, inventory.home.eks_clusters) =
        join!(clusters::read_all(fleet), eks_clusters(&fleet.aws, regions));
    read_eks_uses(settings, &fleet.aws, observation, &progress).await;
    observation.searches = Default::default();
    search_if_needed(settings, fleet, observation).await;
}

/// The look just before deleting providers: which roles there are now.
pub async fn read_roles_again(aws: &AccountReader, observation: &mut Observation) {
    let _progress = Progress::start("Reading the roles again");
    observation.inventory.home.roles = aws.roles().await;
}

async fn read_eks_uses(settings: &Settings, aws: &AccountReader, observation: &mut Observation, progress: &Progress) {
    observation.eks_uses = Default::default();
    let in_doubt = pod_identity::roles_in_doubt(&settings.request, observation);
    observation.eks_uses = eks_uses::read(aws, &observation.inventory.clusters, in_doubt, progress).await;
}

async fn search_if_needed(settings: &Settings, fleet: &Fleet, observation: &mut Observation) {
    if decide::wants_search(&settings.request, observation, Timestamp::now()) {
        observation.searches.0 = clusters::search_all(fleet, &observation.inventory.clusters).await;
    }
}

fn stacks(aws: &AccountReader, regions: BTreeSet<String>) -> BoxFuture<'static, StacksByRegion> {
    let listings = join_all(regions.iter().map(|region| aws.stacks(region)));
    async move { regions.into_iter().zip(listings.await).collect() }.boxed()
}

/// The home region's stacks are a main listing. Any other region may be closed to this identity, which is a gap.
fn add_stacks(aws: &AccountReader, observation: &mut Observation, listings: StacksByRegion) -> Result<()> {
    for (region, stacks) in listings {
        let stacks = if region == aws.region() {
            stacks.required()?
        } else {
            stacks
        };
        observation.inventory.home.stacks.insert(region, stacks);
    }
    Ok(())
}

async fn eks_clusters(aws: &AccountReader, regions: BTreeSet<String>) -> BTreeMap<String, Listing<Vec<EksCluster>>> {
    let listings = join_all(regions.iter().map(|region| aws.eks_clusters(region))).await;
    regions.into_iter().zip(listings).collect()
}
