//! `--undo`: the same pipeline in small, from a backup to a role under its old ARN.

mod apply;
mod decide;
mod observe;
mod providers;
mod report;
mod settings;
#[cfg(test)]
mod tests;

use common::connect::open_account_of_context;
use common::error::Result;
use common::read::AccountReader;
use common::report::{Destination, Progress};
use common::run::Outcome;
use futures::{StreamExt, stream};

use self::apply::Fault;
use self::decide::{Obstacle, Step};
use self::providers::ProviderFate;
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
    let (aws, account) =
        open_account_of_context(&args.flags, args.context.first().map(String::as_str), settings.region()).await?;
    let cases = settings.cases(&account)?;
    let mut providers = Vec::new();
    for case in settings.providers(&account)? {
        providers.push((case, providers::undo(&aws, case, args.approve).await));
    }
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
    report::report(args, &Destination::new(&args.flags, &aws), &cases, &fates, &providers)?;
    let any_provider = |is_so: fn(&ProviderFate) -> bool| providers.iter().any(|(_, fate)| is_so(fate));
    Ok(Outcome {
        write_failed: any_provider(|fate| matches!(fate, ProviderFate::Failed(_)))
            || fates
                .iter()
                .any(|fate| !matches!(fate, Fate::Planned(_) | Fate::Done(_))),
        work_left: any_provider(|fate| matches!(fate, ProviderFate::Planned))
            || fates
                .iter()
                .any(|fate| matches!(fate, Fate::Planned(step) if *step != Step::Nothing)),
        has_gaps: false,
    })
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
            Ok(done) => Fate::Done(done),
            Err(fault) => Fate::Failed(step, fault),
        },
    }
}
