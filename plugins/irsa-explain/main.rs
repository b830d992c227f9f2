//! `kubectl irsa explain`: from a pod that gets no AWS credentials to the cause, and its cure. It only reads.

mod args;
mod connect;
mod decide;
mod logs;
mod observe;
mod report;
mod settings;
mod symptoms;

use std::process::ExitCode;

use common::error::Result;
use common::run::{Outcome, leave_to_the_exit};
use jiff::Timestamp;

use crate::settings::Settings;

fn main() -> ExitCode {
    common::run::main(run)
}

async fn run(args: args::Args) -> Result<Outcome> {
    let settings = Settings::resolve(args)?;
    let ((observation, items), destinations) = match &settings.cluster {
        Some(cluster) => {
            let sources = connect::open(&settings, cluster).await?;
            (
                observe::observe(&settings.request, &sources).await?,
                sources.destinations(),
            )
        }
        None => (
            observe::offline(&settings.request),
            connect::Destinations::offline(&settings.flags),
        ),
    };
    let explanation = decide::conclude(&settings.request, &observation, items, Timestamp::now())?;
    report::report(&settings, &destinations, &explanation)?;
    leave_to_the_exit(observation);
    Ok(explanation.outcome(settings.fail_on))
}
