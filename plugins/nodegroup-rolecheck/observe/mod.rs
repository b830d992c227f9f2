//! Every read of a check: each role once, and the groups side by side.

pub mod groups;
mod mappings;

use common::aws::eks::EksCluster;
use common::aws::stacks::{Purpose, Stack};
use common::error::Result;
use common::observed::Read;
use common::output::terminal::{self, Progress};
use common::target::{announce, no_such_cluster};
use futures::{FutureExt, join, try_join};

use crate::decide::{AUTO_MODE, Kind, LiveGroup, Mode, Observation};
use crate::settings::{Live, Settings};

pub async fn observe(settings: &Settings) -> Result<Observation> {
    let file_mode = settings.file.as_ref().map(|(_, mode)| *mode);
    let Some(live) = &settings.live else {
        let mode = file_mode.unwrap_or(Mode::ApiAndConfigMap);
        terminal::say(&format!("cluster {}, offline, authentication mode {}", settings.cluster, mode.as_str()));
        return Ok(Observation::without_cluster(mode));
    };
    let _progress = Progress::start("Reading node groups and their roles");
    let aws = &live.aws;
    let stacks = aws.stacks(aws.region());
    let (account, cluster) = try_join!(aws.account(), aws.cluster(aws.region(), &live.cluster).map(Ok))?;
    let cluster = cluster.read()?;
    // Clusters from before access entries report no mode.
    let mode = |cluster: &EksCluster| {
        cluster.authentication_mode.as_deref().map_or(Mode::ConfigMap, |text| Mode::parse(text).unwrap_or(Mode::Api))
    };
    let kube = live.kube.as_ref().filter(|_| cluster.as_ref().is_some_and(|cluster| mode(cluster) != Mode::Api));
    announce(&live.cluster, aws.region(), &account, kube.map(|kube| kube.context().name.as_str()));
    let mut observation = match (&cluster, file_mode) {
        (Some(cluster), _) => read_cluster(settings, live, cluster, mode(cluster), stacks).await?,
        (None, Some(mode)) => {
            terminal::say("The cluster does not exist yet, so the file is checked against IAM alone.");
            Observation::without_cluster(mode)
        }
        (None, None) => return Err(no_such_cluster(&live.cluster, aws.region(), &account)),
    };
    let roles =
        aws.roles_named(observation.roles_to_read(&settings.request).filter(|arn| account.owns(arn)), None).await;
    observation.roles = roles;
    Ok(observation)
}

async fn read_cluster(
    settings: &Settings,
    live: &Live,
    cluster: &EksCluster,
    mode: Mode,
    stacks: impl Future<Output = Read<Vec<Stack>>>,
) -> Result<Observation> {
    // Only templates are narrowed: every group is needed to tell who shares a role.
    let wanted = |stack: &Stack| match &stack.purpose {
        Purpose::NodeGroup { name, managed } => {
            stack.cluster == cluster.name && (!managed || settings.request.selects(name))
        }
        _ => false,
    };
    let stacked =
        async { Ok(groups::from_stacks(&live.aws, stacks.await?.into_iter().filter(wanted).collect()).await) };
    let rest = async { join!(stacked, groups::fargate(live), mappings::entries(live, mode)) };
    let (managed, rows, (stacked, fargate, entries)) = try_join!(
        async { Ok(groups::managed(live).await?) },
        mappings::rows(live, cluster, mode),
        rest.map(Result::Ok)
    )?;
    let mut observation = Observation { groups: managed, entries, rows, ..Observation::without_cluster(mode) };
    match stacked {
        Ok((self_managed, templates)) => {
            observation.groups.extend(self_managed);
            observation.templates = templates;
        }
        Err(failure) => observation.stacks_unread = Some(failure),
    }
    match fargate {
        Ok(profiles) => observation.groups.extend(profiles),
        Err(failure) => observation.fargate_unread = Some(failure),
    }
    observation
        .groups
        .extend(cluster.auto_mode_role.clone().map(|role| LiveGroup::new(Kind::AutoMode, AUTO_MODE, Ok(role))));
    Ok(observation)
}
