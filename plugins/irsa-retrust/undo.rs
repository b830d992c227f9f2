//! `--undo`: the same pipeline in small, from backups to the policies that they hold.

use common::connect::open_account_of_context;
use common::error::{Error, Result};
use common::report::Destination;
use common::run::Outcome;
use common::write::trust_backup::TrustBackup;
use common::write::{Store, stored};
use futures::future::join_all;

use crate::apply::Direction;
use crate::args::Args;
use crate::decide::{Fate, Fault, Plan, Request, Skip, undo};
use crate::{apply, report};

pub async fn run(args: &Args) -> Result<Outcome> {
    let mut backups = args
        .undo
        .iter()
        .map(|path| stored::load::<TrustBackup>(path))
        .collect::<Result<Vec<_>>>()?;
    let region = backups.first().map(|backup| backup.region.as_str());
    let (aws, account) = open_account_of_context(&args.flags, args.kube.context.as_deref(), region).await?;
    if let Some(backup) = backups.iter().find(|backup| !account.owns(&backup.role_arn)) {
        let message = format!(
            "the backup is of {}, but the credentials are for account {}",
            backup.role_arn, account.id
        );
        return Err(Error::new(message).hint("choose that account with --profile"));
    }

    backups.sort_by_key(|backup| (backup.role_arn.key(), std::cmp::Reverse(backup.saved_at)));
    let store = Store::new(args.backup_dir.as_deref());
    let reads = backups
        .chunk_by(|a, b| a.role_arn.same_role(&b.role_arn))
        .map(async |of_role| {
            let role = aws.role_with_tags(of_role[0].role_arn.name()).await.map(|it| it.role);
            let last_known = role.present().and_then(|role| TrustBackup::recent(&store, role).pop());
            undo::decide(of_role, role, last_known.as_ref())
        });
    let mut plan = Plan {
        items: join_all(reads).await,
        ..Plan::default()
    };

    if args.approve {
        apply::apply(&aws, &store, &mut plan.items, Direction::Undo).await;
    }
    for item in &mut plan.items {
        if let Some(Fate::Skipped(Skip::Changed(departure))) = item.fate {
            item.fate = Some(Fate::Failed(Fault::NotAsWritten(Some(departure))));
        }
    }
    report::report(
        args,
        &Destination::new(&args.flags, &aws),
        None,
        &Request::default(),
        &plan,
    )?;
    Ok(plan.outcome())
}
