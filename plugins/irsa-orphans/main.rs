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
use common::run::{Outcome, leave_to_the_exit};
use jiff::Timestamp;

use crate::decide::{Observation, Permission, Plan};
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
    let mut results = apply::Results::default();
    if settings.mode == Mode::Apply && permission == Permission::Granted {
        (plan, results) = delete(&settings, &fleet, &mut observation, &plan).await;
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
    report::report(&settings, &fleet, &plan, &results, saved)?;
    leave_to_the_exit(observation);
    match permission {
        Permission::TooMany(planned) if settings.mode != Mode::Report => Err(report::too_many(&settings, planned)),
        _ => Ok(plan.outcome(
            |role| results.roles.get(&role.key()).map(apply::fate),
            |arn| results.providers.get(arn).map(apply::providers::fate),
        )),
    }
}

/// Each kind is read and judged again just before it is deleted. Providers come last, once their roles are gone.
async fn delete(
    settings: &Settings,
    fleet: &connect::Fleet,
    observation: &mut Observation,
    plan: &Plan,
) -> (Plan, apply::Results) {
    let (request, mut results) = (&settings.request, apply::Results::default());
    observe::read_clusters_again(settings, fleet, observation).await;
    let (mut plan, deletable) = plan.recheck(request, observation, Timestamp::now());
    results.roles = apply::delete(&fleet.aws, &settings.backups, deletable).await;

    if plan.deletable_providers().next().is_some() {
        observe::read_roles_again(&fleet.aws, observation).await;
        let planned = plan.clone();
        plan.recheck_providers(
            request,
            observation,
            |role| results.has_deleted(&planned, role),
            Timestamp::now(),
        );
        results.providers = apply::providers::delete(&fleet.aws, &settings.backups, plan.deletable_providers()).await;
    }
    (plan, results)
}
