//! `kubectl irsa migration`: how far each ServiceAccount is from IRSA to Pod Identity, and its next step. It only reads.

mod args;
mod decide;
mod observe;
mod report;

use std::process::ExitCode;

use common::connect::Choice;
use common::error::{Error, Result};
use common::run::{Outcome, leave_to_the_exit};
use jiff::Timestamp;

use crate::decide::Request;

fn main() -> ExitCode {
    common::run::main(run)
}

async fn run(args: args::Args) -> Result<Outcome> {
    let cluster = Choice::read(&args.flags, &args.kube, None)?.in_any_account();
    let request = Request {
        selection: args.selection.resolve(&args.flags, cluster.context()?.namespace())?,
        cloudtrail: args.cloudtrail,
    };
    let connection = cluster.open().await?;
    let Some(eks) = &connection.eks else {
        let error = Error::new("this is not an EKS cluster, and only EKS has Pod Identity");
        return Err(error.hint("choose another with --context; kubectl irsa explain checks IRSA on any cluster"));
    };
    let (observation, items) = observe::observe(&request, &connection).await?;
    let progress = decide::conclude(&request, &observation, items, Timestamp::now())?;
    report::report(&args, &request, &connection, eks, &progress)?;
    leave_to_the_exit(observation);
    Ok(progress.outcome())
}
