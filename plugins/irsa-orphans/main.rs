//! `kubectl irsa orphans`: finds roles for ServiceAccounts that nothing needs, and deletes them safely.

mod apply;
mod args;
mod backup;
mod connect;
mod decide;
mod declared;
mod observe;
mod report;
mod saved_plan;
mod settings;
mod undo;

use std::process::ExitCode;

use common::error::Result;
use common::inventory::Gaps;
use common::run::Outcome;
use jiff::Timestamp;

use crate::decide::Permission;
use crate::settings::{Mode, Settings};

fn main() -> ExitCode {
    common::run::main(run)
}

async fn run(args: args::Args) -> Result<Outcome> {
    if !args.undo.is_empty() {
        return undo::run(&args).await;
    }
    let settings = Settings::resolve(args)?;
    let request = &settings.request;
    let clients = connect::open(&settings).await?;
    let first_reads = observe::start(&settings, &clients);
    let fleet = connect::identify(&settings, clients).await?;
    let mut observation = observe::finish(&settings, &fleet, first_reads).await?;
    let mut plan = decide::decide(request, &observation, Timestamp::now())?;
    report::warn_before_writing(&settings, &plan);

    let permission = plan.permission(settings.max_deletions);
    let mut deletions = apply::Deletions::new();
    if settings.mode == Mode::Apply && permission == Permission::Granted {
        observe::read_clusters_again(&settings, &fleet, &mut observation).await;
        let (rechecked, deletable) = plan.recheck(request, &observation, Timestamp::now());
        deletions = apply::delete(&fleet.aws, &settings.backups, deletable).await;
        plan = rechecked;
    }
    let mut saved = None;
    if let Some(path) = &settings.args.save_plan
        && !matches!(permission, Permission::TooMany(_))
    {
        let definitions = observe::definitions(&fleet.aws, &plan).await;
        plan.gaps.extend(definitions.gaps());
        let file = report::plan_file(&settings, &fleet, &plan, &definitions);
        file.save(path)?;
        saved = Some(file.items.len());
    }
    report::report(&settings, &fleet, &plan, &deletions, saved)?;
    match permission {
        Permission::TooMany(planned) if settings.mode != Mode::Report => Err(report::too_many(&settings, planned)),
        _ => Ok(plan.outcome(|role| deletions.get(&role.key()).map(apply::fate))),
    }
}
