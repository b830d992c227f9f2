//! `kubectl nodegroup rolecheck`: checks that node role ARNs keep their IAM path. It never writes.

mod args;
mod aws_auth;
mod decide;
mod declared;
mod observe;
mod replacement;
mod report;
mod settings;

use std::process::ExitCode;

use common::error::Result;
use common::run::Outcome;

use crate::settings::Settings;

fn main() -> ExitCode {
    common::run::main(run)
}

async fn run(args: args::Args) -> Result<Outcome> {
    let settings = Settings::resolve(args).await?;
    if let (Some(group), Some(live)) = (&settings.replace, &settings.live) {
        return replacement::print(live, group).await;
    }
    let observation = observe::observe(&settings).await?;
    let items = decide::decide(&settings.request, &observation)?;
    report::report(&settings, &observation, &items)
}
