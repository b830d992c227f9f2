//! `kubectl irsa retrust`: carries an old cluster's grants over to this one, and later takes them away.

mod apply;
mod args;
mod connect;
mod decide;
mod observe;
mod report;
mod saved_plan;
mod settings;
mod undo;

use std::process::ExitCode;

use common::error::Result;
use common::run::Outcome;

use crate::settings::Settings;

fn main() -> ExitCode {
    common::run::main(run)
}

async fn run(args: args::Args) -> Result<Outcome> {
    if !args.undo.is_empty() {
        return undo::run(&args).await;
    }
    let settings = Settings::resolve(args)?;
    let connection = settings.cluster.open().await?;
    let first_reads = observe::start(&connection)?;
    let (place, request) = connect::confirm(&settings, &connection).await?;
    let mut observation = observe::finish(&request, &connection, first_reads, place).await?;
    if settings.args.save_plan.is_some() || request.review.is_some() {
        observe::add_definitions(&request, &connection.aws, &mut observation).await?;
    }

    let mut plan = decide::decide(&request, &observation)?;
    plan.cluster_names.extend(settings.typed_names(&request));
    report::warn_before_writing(&settings, &request, &plan);
    if settings.args.approve {
        apply::apply(
            &connection.aws,
            &settings.backups,
            &mut plan.items,
            apply::Direction::Forward,
        )
        .await;
    }
    if let Some(path) = &settings.args.save_plan {
        saved_plan::of(&request, &connection, &observation, &plan)?.save(path)?;
    }
    plan.associations = decide::associations::judge(&request, &observation, &plan.items);
    report::report(
        &settings.args,
        &connection.destination,
        Some(connection.cluster_ref()),
        &request,
        &plan,
    )?;
    Ok(plan.outcome())
}
