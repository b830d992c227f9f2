//! `kubectl irsa restore`: puts ServiceAccounts back from what AWS still knows.

mod apply;
mod args;
mod connect;
mod decide;
mod observe;
mod report;
mod settings;

use std::process::ExitCode;

use common::error::Result;
use common::run::{Outcome, leave_to_the_exit};
use jiff::Timestamp;

use crate::decide::Rules;
use crate::settings::Settings;

fn main() -> ExitCode {
    common::run::main(run)
}

async fn run(args: args::Args) -> Result<Outcome> {
    let settings = Settings::resolve(args)?;
    let connection = connect::open(&settings).await?;
    let first_reads = observe::start(&settings, &connection)?;
    let (account, identity) = connection.confirm().await?;
    let (observation, wanted) = observe::finish(&settings, &connection, first_reads, account, identity).await?;
    let rules = Rules::new(&settings.request, &observation, Timestamp::now());
    let mut plan = rules.plan(wanted)?;
    if settings.approve {
        let repairs = apply::apply(&rules, connection.reader()?, &plan).await;
        plan = plan.after(repairs);
    }
    if let Some(time_limit) = settings.wait {
        let waiting = observe::wait(connection.reader()?, &observation, &plan, time_limit).await;
        plan = plan.after_wait(waiting);
    }
    report::report(&settings, &connection, &plan)?;
    let outcome = plan.outcome();
    leave_to_the_exit((plan, observation));
    Ok(outcome)
}
