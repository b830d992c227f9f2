//! Every read of a check: each role once, and the groups side by side.

mod groups;
mod mappings;

use common::error::Result;
use common::inventory::{EksCluster, EksGroup, Listing, Stack};
use common::observed::Observed;
use common::read::Pending;
use common::report::Progress;
use futures::join;

use crate::connect::{Link, Live};
use crate::decide::replacement::Original;
use crate::decide::{LiveGroup, Observation, Request};
use crate::nodes::{AUTO_MODE, Kind};

/// The stacks are the longest chain of pages, so they start while the cluster is confirmed.
pub fn start(link: &Link) -> Pending<Vec<Stack>> {
    Pending::new(link.connection.aws.stacks(&link.eks.region))
}

pub async fn finish(request: &Request, live: &Live, stacks: Pending<Vec<Stack>>) -> Result<Observation> {
    let _progress = Progress::start("Reading node groups and their roles");
    let mut observation = match &live.cluster {
        Some(cluster) => read_cluster(request, live, cluster, stacks).await?,
        None => Observation::without_cluster(live.mode),
    };
    let ours = observation.roles_to_read(request).filter(|arn| live.account.owns(arn));
    observation.roles = live.link.connection.aws.roles_named(ours, &Listing::NotRead).await;
    Ok(observation)
}

async fn read_cluster(
    request: &Request,
    live: &Live,
    cluster: &EksCluster,
    stacks: Pending<Vec<Stack>>,
) -> Result<Observation> {
    let link = &live.link;
    let (managed, (self_managed, templates), fargate, entries, aws_auth) = join!(
        groups::managed(link),
        groups::from_stacks(link, request, stacks),
        groups::fargate(link),
        mappings::entries(live),
        mappings::aws_auth(live),
    );
    let auto_mode = cluster
        .auto_mode_role
        .clone()
        .map(|role| Listing::Whole(EksGroup::new(role)));
    Ok(Observation {
        managed: managed.required()?,
        self_managed,
        fargate,
        auto_mode: auto_mode.map(|details| LiveGroup::new(Kind::AutoMode, AUTO_MODE, details)),
        templates,
        entries,
        aws_auth,
        ..Observation::without_cluster(live.mode)
    })
}

/// For `--print-replacement`.
pub async fn original(link: &Link, name: &str) -> Result<Original> {
    let aws = &link.connection.aws;
    let (names, group) = join!(aws.node_group_names(&link.eks), aws.node_group(&link.eks, name));
    let names_taken = names.required()?.seen().cloned().collect();
    let group = group.read()?;
    let roles = aws
        .roles_named(group.iter().map(|group| &group.role), &Listing::NotRead)
        .await;
    let role = roles.into_values().next().unwrap_or(Observed::Absent).read()?;
    Ok(Original {
        names_taken,
        group,
        role,
    })
}
