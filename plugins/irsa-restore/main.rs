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
use common::write::Interrupt;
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
    let (observation, items) = observe::finish(&settings, &connection, first_reads, account, identity).await?;
    let (rules, reader) = (
        Rules::new(&settings.request, &observation, Timestamp::now()),
        connection.reader()?,
    );
    let mut plan = rules.plan(items)?;
    let interrupt = if settings.approve {
        Interrupt::listen()
    } else {
        Interrupt::default()
    };
    if settings.approve {
        let repairs = apply::apply(&rules, reader, &plan, &interrupt).await;
        plan = plan.after(repairs);
    }
    plan = observe::wait(reader, &rules, plan, settings.wait, &interrupt).await;
    plan.is_interrupted = interrupt.has_come();
    report::report(&settings, &connection, &plan)?;
    let outcome = plan.outcome();
    drop(rules);
    leave_to_the_exit((plan, observation));
    Ok(outcome)
}
