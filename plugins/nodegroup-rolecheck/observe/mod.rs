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

/// The login and the pages of stacks take longest, so they start while the cluster is confirmed.
pub fn start(link: &Link) -> Pending<Vec<Stack>> {
    link.connection.cluster.iter().for_each(|it| it.start_login());
    Pending::new(link.connection.aws.stacks(&link.eks.region))
}

pub async fn finish(settings: &Settings, live: &Live, stacks: Pending<Vec<Stack>>) -> Result<Observation> {
    let _progress = Progress::start("Reading node groups and their roles");
    let (request, aws, eks) = (&settings.request, &live.link.connection.aws, &live.link.eks);
    let mode = settings.mode.unwrap_or(live.mode);
    let (mut observation, principals) = match &live.cluster {
        Some(cluster) => read_cluster(request, live, mode, cluster, stacks).await?,
        None => (Observation::without_cluster(mode), Vec::new()),
    };
    observation.is_mode_chosen = settings.mode.is_some();
    observation.cluster = Some(eks.clone());
    observation.version = live.version.clone();
    observation.declared = settings.files.iter().flat_map(|file| file.groups.clone()).collect();

    let ours = observation.roles_to_read(request).filter(|arn| live.account.owns(arn));
    (observation.roles, observation.in_cluster.nodes, observation.of_rows.0) = join!(
        aws.roles_named(ours, &Listing::NotRead),
        in_cluster::nodes(live, &observation),
        mappings::of_rows(live, &observation, &principals),
    );
    let entries = decide::entries_wanting_policies(request, &observation);
    let policies = entries
        .iter()
        .map(|role| async { (role.key(), aws.access_policies(eks, role).await) });
    observation.access_policies.0 = join_all(policies).await.into_iter().collect();
    Ok(observation)
}

/// Also gives the ARNs of all that have an access entry.
async fn read_cluster(
    request: &Request,
    live: &Live,
    mode: Mode,
    cluster: &EksCluster,
    stacks: Pending<Vec<Stack>>,
) -> Result<(Observation, Vec<String>)> {
    let link = &live.link;
    let (managed, classes, stacks, (fargate, no_fargate), (entries, principals), aws_auth) = join!(
        groups::managed(link),
        in_cluster::classes(live),
        groups::from_stacks(link, request, stacks),
        groups::fargate(link),
        mappings::entries(live, mode),
        mappings::aws_auth(live),
    );
    let auto_mode = cluster
        .auto_mode_role
        .clone()
        .map(|role| Listing::Whole(EksGroup::new(role)));
    let needs_rows = live.mode.min(mode) != Mode::Api;
    let has_custom_image = managed
        .seen()
        .filter_map(|it| it.details.whole())
        .any(EksGroup::has_custom_image);
    let mut observation = Observation {
        live_mode: live.mode,
        managed: managed.required()?,
        self_managed: stacks.self_managed,
        failed_stacks: stacks.failed,
        fargate,
        no_fargate: Incidental(no_fargate),
        in_cluster: InCluster {
            is_server_needed: needs_rows,
            classes,
            has_custom_image,
            nodes: None,
        },
        auto_mode: auto_mode.map(|details| LiveGroup::new(Kind::AutoMode, AUTO_MODE, details)),
        templates: stacks.templates,
        entries,
        ..Observation::without_cluster(mode)
    };
    if needs_rows {
        observation.aws_auth = aws_auth;
    } else {
        observation.of_rows.0.unused = aws_auth;
    }
    Ok((observation, principals))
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
