//! `kubectl nodegroup rolecheck`: checks that node role ARNs keep their IAM path. It never writes.

mod args;
mod aws_auth;
mod connect;
mod decide;
mod declared;
mod nodes;
mod observe;
mod report;
mod settings;

use std::process::ExitCode;

use common::error::Result;
use common::run::Outcome;

use crate::decide::Observation;
use crate::settings::{ConfigFile, Settings, Source};

fn main() -> ExitCode {
    common::run::main(run)
}

async fn run(args: args::Args) -> Result<Outcome> {
    let settings = Settings::resolve(args)?;
    let (places, observations) = match &settings.source {
        Source::FilesAlone(places) => {
            let alone = |(place, file): (_, &ConfigFile)| {
                let mode = settings.mode.unwrap_or(file.mode);
                connect::announce_offline(place, mode);
                Observation {
                    declared: file.groups.clone(),
                    ..Observation::without_cluster(mode)
                }
            };
            (places.clone(), places.iter().zip(&settings.files).map(alone).collect())
        }
        Source::Cluster(choice) => {
            let link = connect::open(choice).await?;
            if let Some(group) = &settings.replace {
                return replace(link, group).await;
            }
            let stacks = observe::start(&link);
            let live = connect::confirm(&settings, link).await?;
            (
                vec![live.place()],
                vec![observe::finish(&settings, &live, stacks).await?],
            )
        }
    };

    let check = decide::decide(&settings.request, &observations)?;
    report::report(&settings, &places, &observations, &check)?;
    Ok(check.outcome(settings.fail_on))
}

async fn replace(link: connect::Link, group: &str) -> Result<Outcome> {
    let version = connect::confirm_in_aws(&link).await?;
    let original = observe::original(&link, group, version).await?;
    let replacement = decide::replacement::decide(&link.eks.name, group, &original)?;
    report::replacement(group, &replacement)?;
    Ok(Outcome::default())
}
