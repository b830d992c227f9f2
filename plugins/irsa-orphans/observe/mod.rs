//! Every read of a report. The pages of stacks are the longest chain, so all else runs beside them.

mod clusters;
mod identify;
mod issuers;
mod suspects;

use std::collections::BTreeSet;

use common::aws::stacks::Stack;
use common::error::Result;
use common::observed::Read;
use common::output::terminal::Progress;
use futures::future::{OptionFuture, join_all};
use futures::{FutureExt, join, try_join};

pub use self::suspects::details;
use crate::decide::{Observation, Regions, scope};
use crate::settings::Settings;

pub async fn observe(settings: &Settings) -> Result<Observation> {
    let _progress = Progress::start("Reading roles, stacks and clusters");
    let Settings { aws, request, .. } = settings;
    let named_regions = settings.contexts.iter().filter_map(|reach| Some(reach.eks.as_ref()?.1.as_str()));
    let first_regions: BTreeSet<_> = named_regions.chain(request.all_clusters.then(|| aws.region())).collect();
    let first_stacks = join_all(first_regions.iter().map(|region| aws.stacks(region)));
    let roles = aws.roles();
    let clusters = async {
        let account = aws.account().await?;
        let (found, unidentified) = identify::identify(settings, &account).await?;
        Result::Ok((account, join_all(found.into_iter().map(|it| clusters::read(settings, it))).await, unidentified))
    };
    let ((account, clusters, unidentified), providers) = try_join!(clusters, aws.providers().map(Ok))?;
    let mut observation = Observation::new(account, roles.await?, clusters, unidentified, providers);

    // Most suspects show without the stacks, so they are looked at while those pages still come.
    let (first_stacks, early) = join!(first_stacks, suspects::read(settings, &observation));
    observation.details = early;
    add_stacks(settings, &mut observation, first_regions.into_iter().map(str::to_owned).zip(first_stacks))?;
    // A stack can bring in a role that trusts an issuer in yet another region.
    loop {
        let regions = scope::regions_without_stacks(request, &observation);
        if regions.is_empty() {
            break;
        }
        let listed = join_all(regions.iter().map(|region| aws.stacks(region))).await;
        add_stacks(settings, &mut observation, regions.into_iter().zip(listed))?;
    }
    let (late, holders, regions) = join!(
        suspects::read(settings, &observation),
        OptionFuture::from((!request.named.is_empty()).then(|| suspects::holders(settings, &observation))),
        read_regions(settings, scope::regions_with_unread_clusters(request, &observation)),
    );
    observation.details.extend(late);
    observation.holders = holders.unwrap_or_default();
    observation.regions = regions;
    observation.lived_here = issuers::lived_here(settings, &observation).await;
    Ok(observation)
}

/// The home region's stacks are a main listing. Any other region may be closed to this identity, which is a gap.
fn add_stacks(
    settings: &Settings,
    observation: &mut Observation,
    listings: impl Iterator<Item = (String, Read<Vec<Stack>>)>,
) -> Result<()> {
    for (region, stacks) in listings {
        let stacks = if region == settings.aws.region() { Ok(stacks?) } else { stacks };
        observation.stacks.insert(region, stacks);
    }
    Ok(())
}

/// The look just before deleting: what the clusters use now, and which clusters exist now.
pub async fn read_clusters_again(settings: &Settings, observation: &mut Observation) {
    let _progress = Progress::start("Reading the clusters again");
    let clusters =
        std::mem::take(&mut observation.clusters).into_iter().map(|it| clusters::read(settings, it.identity));
    let regions = read_regions(settings, observation.regions.keys().cloned().collect());
    (observation.clusters, observation.regions) = join!(join_all(clusters), regions);
}

async fn read_regions(settings: &Settings, regions: BTreeSet<String>) -> Regions {
    let listed = join_all(regions.iter().map(|region| settings.aws.clusters(region))).await;
    regions.into_iter().zip(listed).collect()
}
