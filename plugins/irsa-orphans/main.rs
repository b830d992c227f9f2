//! `kubectl irsa orphans`: finds roles for ServiceAccounts that nothing needs, and deletes them safely.

mod apply;
mod args;
mod backup;
mod decide;
mod declared;
mod observe;
mod report;
mod settings;
mod template;
mod undo;

use std::process::ExitCode;

use common::error::Result;
use common::run::Outcome;
use jiff::Timestamp;

use crate::settings::Settings;

fn main() -> ExitCode {
    common::run::main(run)
}

async fn run(args: args::Args) -> Result<Outcome> {
    if let Some(backup) = &args.undo {
        return undo::run(&args, backup).await;
    }
    let settings = Settings::resolve(args).await?;
    let mut observation = observe::observe(&settings).await?;
    let mut plan = decide::decide(&settings.request, &observation, Timestamp::now())?;
    let allowed = settings.allows_deleting(plan.deletable().count());
    let mut deletions = apply::Deletions::new();
    if let (true, Ok(true)) = (settings.args.approve, &allowed) {
        observe::read_clusters_again(&settings, &mut observation).await;
        deletions = apply::delete(&settings, plan.recheck(&settings.request, &observation, Timestamp::now())).await;
    }
    let outcome = report::report(&settings, &plan, &deletions)?;
    allowed.map(|_| outcome)
}
