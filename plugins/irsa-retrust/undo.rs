//! `--undo`: the same pipeline in small, from backups to the policies that they hold.

use common::connect::open_account_of_context;
use common::error::{Error, Result};
use common::inventory::Role;
use common::observed::Observed;
use common::report::Destination;
use common::run::Outcome;
use common::write::{Departure, Store, stored};
use futures::future::join_all;

use crate::args::Args;
use crate::backup::{Backup, is_same};
use crate::decide::{Change, Fate, Fault, Item, Plan, Request, Skip, Status, Verdict};
use crate::{apply, report};

pub async fn run(args: &Args) -> Result<Outcome> {
    let mut backups = args
        .undo
        .iter()
        .map(|path| stored::load::<Backup>(path))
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
    let by_role = backups
        .chunk_by(|a, b| a.role_arn.same_role(&b.role_arn))
        .filter_map(|all| Some((all.first()?, all)));
    let reads = by_role.map(|(newest, all)| async {
        decide(
            newest,
            all,
            aws.role_details(newest.role_arn.name()).await.map(|it| it.role),
        )
    });
    let mut plan = Plan {
        items: join_all(reads).await,
        ..Plan::default()
    };

    if args.approve {
        apply::apply(&aws, &Store::new(args.backup_dir.as_deref()), &mut plan.items).await;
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

/// Several backups of one role are undone in one write, from the newest back.
fn decide(newest: &Backup, newest_first: &[Backup], role: Observed<Role>) -> Item {
    let refused = |fault| {
        let change = Change {
            status: Status::Replace,
            after: newest.before.clone(),
        };
        let item = Item::bare(
            newest.role_arn.clone(),
            newest.role_id.clone(),
            newest.after.clone(),
            Verdict::Change(change),
        );
        Item {
            fate: Some(Fate::Failed(fault)),
            ..item
        }
    };
    let role = match role {
        Observed::Present(role) if newest_first.iter().all(|backup| backup.role_id == role.id) => role,
        Observed::Present(_) => return refused(Fault::NotAsWritten(Some(Departure::OtherId))),
        Observed::Absent => return refused(Fault::NotAsWritten(None)),
        Observed::Unreadable(failure) => return refused(Fault::Unreadable(failure)),
    };

    let item = Item::new(&role, Verdict::Trusted);
    let mut policy = &item.before;
    for backup in newest_first {
        if is_same(policy, &backup.after) {
            policy = &backup.before;
        }
    }
    if !newest_first
        .last()
        .is_some_and(|oldest| is_same(policy, &oldest.before) || is_same(&item.before, &oldest.before))
    {
        return refused(Fault::NotAsWritten(Some(Departure::OtherTrustPolicy)));
    }
    // With an undo's own backup among them, they lead round in a circle. The oldest then says what is meant.
    let after = newest_first.last().map_or(policy, |oldest| &oldest.before).clone();
    if is_same(&after, &item.before) {
        return item;
    }
    Item {
        verdict: Verdict::Change(Change {
            status: Status::Replace,
            after,
        }),
        ..item
    }
}
