//! `--undo`: the same pipeline in small, from a backup to a role under its old ARN.

mod apply;
mod decide;
mod observe;
mod report;
mod settings;
#[cfg(test)]
mod tests;

use common::arn::Account;
use common::connect::{Kubeconfig, open_account};
use common::error::Result;
use common::read::AccountReader;
use common::report::{Destination, Progress, announce};
use common::run::Outcome;
use futures::{StreamExt, stream};

use self::apply::Fault;
use self::decide::{Obstacle, Step};
use self::settings::{Case, Settings};
use crate::args::Args;

const ROLES_AT_ONCE: usize = 10;

/// What came of one backup.
enum Fate {
    Unreadable(common::observed::Failure),
    Refused(Obstacle),
    Planned(Step),
    Done(Step),
    Failed(Step, Fault),
}

pub async fn run(args: &Args) -> Result<Outcome> {
    let settings = Settings::resolve(args)?;
    let (aws, account) = connect(args, settings.region()).await?;
    let cases = settings.cases(&account)?;
    let fates: Vec<_> = {
        let _progress = Progress::start(if args.approve {
            "Bringing roles back"
        } else {
            "Reading the roles"
        });
        stream::iter(&cases)
            .map(|case| undo(&aws, case, args.approve))
            .buffered(ROLES_AT_ONCE)
            .collect()
            .await
    };
    report::report(args, &Destination::new(&args.flags, &aws), &cases, &fates)?;
    Ok(Outcome {
        write_failed: fates
            .iter()
            .any(|fate| !matches!(fate, Fate::Planned(_) | Fate::Done(_))),
        work_left: fates
            .iter()
            .any(|fate| matches!(fate, Fate::Planned(step) if *step != Step::Nothing)),
        has_gaps: false,
    })
}

/// The kubeconfig is asked only for the profile, which the deletion may have taken from it too.
async fn connect(args: &Args, region: Option<&str>) -> Result<(AccountReader, Account)> {
    let flags = &args.flags;
    let kubeconfig = Kubeconfig::load(flags.kubeconfig.as_deref());
    let context = kubeconfig.and_then(|it| it.context(args.context.first().map(String::as_str), flags));
    let clues = context.ok().flatten().map(|context| context.clues).unwrap_or_default();
    let aws = open_account(flags, region.map(str::to_owned), &clues).await?;
    let account = aws.account().await?;
    announce(&format!("account {} ({})", account.id, aws.region()));
    Ok((aws, account))
}

async fn undo(aws: &AccountReader, case: &Case, is_approved: bool) -> Fate {
    let found = match observe::observe(aws, case).await {
        Ok(found) => found,
        Err(failure) => return Fate::Unreadable(failure),
    };
    match decide::decide(&case.backup, &found) {
        Err(obstacle) => Fate::Refused(obstacle),
        Ok(step) if !is_approved => Fate::Planned(step),
        Ok(step) => match apply::apply(aws, case, &found, &step).await {
            Ok(()) => Fate::Done(step),
            Err(fault) => Fate::Failed(step, fault),
        },
    }
}
