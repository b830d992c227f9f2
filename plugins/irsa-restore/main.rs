//! `kubectl irsa restore`: puts ServiceAccounts back from what AWS still knows.

mod apply;
mod args;
mod decide;
mod observe;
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
    let observation = observe::observe(&settings).await?;
    let mut items = decide::decide(&settings.request, &observation)?;
    if settings.approve {
        apply::apply(&settings, &observation, &mut items).await;
    }
    report::report(&settings, &observation.gaps(), &items)
}
