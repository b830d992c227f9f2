//! `kubectl irsa access`: who can get each role, and what is open too wide. It only reads.

mod args;
mod decide;
mod observe;
mod report;

use std::process::ExitCode;

use common::connect::Choice;
use common::error::Result;
use common::run::{Outcome, leave_to_the_exit};

fn main() -> ExitCode {
    common::run::main(run)
}

async fn run(args: args::Args) -> Result<Outcome> {
    let request = args.request()?;
    let connection = Choice::read(&args.flags, &args.kube, None)?
        .in_any_account()
        .open()
        .await?;
    let (observation, items) = observe::observe(&request, &connection).await?;
    let review = decide::conclude(&request, &observation, items)?;
    report::report(&args, &connection, &review)?;
    leave_to_the_exit(observation);
    Ok(review.outcome(args.fail_on))
}
