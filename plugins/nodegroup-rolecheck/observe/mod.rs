//! Every read of a check: each role once, and the groups side by side.

mod groups;
mod in_cluster;
mod mappings;

use common::error::Result;
use common::inventory::{EksCluster, EksGroup, Incidental, Listing, Stack};
use common::observed::Observed;
use common::read::Pending;
use common::report::Progress;
use futures::future::join_all;
use futures::join;

use crate::connect::{Link, Live};
use crate::decide::replacement::Original;
use crate::decide::{self, InCluster, LiveGroup, Observation, Request};
use crate::nodes::{AUTO_MODE, Kind, Mode};
use crate::settings::Settings;

/// The stacks are the longest chain of pages, so they start while the cluster is confirmed.
pub fn start(link: &Link) -> Pending<Vec<Stack>> {
    Pending::new(link.connection.aws.stacks(&link.eks.region))
}

pub async fn finish(settings: &Settings, live: &Live, stacks: Pending<Vec<Stack>>) -> Result<Observation> {
    let _progress = Progress::start("Reading node groups and their roles");
    let (request, aws, eks) = (&settings.request, &live.link.connection.aws, &live.link.eks);
    let mut observation = match &live.cluster {
        Some(cluster) => read_cluster(request, live, cluster, stacks).await?,
        None => Observation::without_cluster(live.mode),
    };
    observation.cluster = Some(eks.clone());
    observation.version = live.version.clone();
    observation.declared = settings.files.iter().flat_map(|file| file.groups.clone()).collect();

    let ours = observation.roles_to_read(request).filter(|arn| live.account.owns(arn));
    (observation.roles, observation.in_cluster.nodes) = join!(
        aws.roles_named(ours, &Listing::NotRead),
        in_cluster::nodes(live, &observation)
    );
    let entries = decide::entries_wanting_policies(request, &observation);
    let policies = entries
        .iter()
        .map(|role| async { (role.key(), aws.access_policies(eks, role).await) });
    observation.access_policies.0 = join_all(policies).await.into_iter().collect();
    Ok(observation)
}

async fn read_cluster(
    request: &Request,
    live: &Live,
    cluster: &EksCluster,
    stacks: Pending<Vec<Stack>>,
) -> Result<Observation> {
    let link = &live.link;
    let (managed, classes, stacks, (fargate, no_fargate), entries, aws_auth) = join!(
        groups::managed(link),
        in_cluster::classes(live),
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
        self_managed: stacks.self_managed,
        failed_stacks: stacks.failed,
        fargate,
        no_fargate: Incidental(no_fargate),
        in_cluster: InCluster {
            is_server_needed: live.mode != Mode::Api,
            classes,
            nodes: None,
        },
        auto_mode: auto_mode.map(|details| LiveGroup::new(Kind::AutoMode, AUTO_MODE, details)),
        templates: stacks.templates,
        entries,
        aws_auth,
        ..Observation::without_cluster(live.mode)
    })
}

/// For `--print-replacement`.
pub async fn original(link: &Link, name: &str, cluster_version: Option<String>) -> Result<Original> {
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
        cluster_version,
        group,
        role,
    })
}
