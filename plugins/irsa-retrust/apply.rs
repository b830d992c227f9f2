//! Writing trust policies, as a guarded write.

use std::path::Path;

use common::inventory::Role;
use common::observed::{Failure, Read};
use common::read::AccountReader;
use common::trust::is_same_policy;
use common::write::trust_backup::{TrustBackup, is_same};
use common::write::{self, AccountWriter, Cause, Departure, Ending, Found, GuardedWrite, Stop, Store, stored};
use jiff::Timestamp;
use serde_json::Value;

use crate::decide::{Fate, Fault, Item, Left, Skip};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Undo,
}

struct Rewrite<'a> {
    backup: TrustBackup,
    store: &'a Store,
    direction: Direction,
}

/// Gives each item that has a change its fate.
pub async fn apply(aws: &AccountReader, store: &Store, items: &mut [Item], direction: Direction) {
    let rewrite = |item: &Item| {
        let backup = TrustBackup {
            saved_at: Timestamp::now(),
            region: aws.region().to_owned(),
            role_arn: item.arn.clone(),
            role_id: item.id.clone(),
            before: item.before.clone(),
            after: item.change()?.after.clone(),
        };
        Some(Rewrite {
            backup,
            store,
            direction,
        })
    };
    let (items, rewrites): (Vec<_>, Vec<_>) = items
        .iter_mut()
        .filter_map(|item| rewrite(item).map(|it| (item, it)))
        .unzip();
    let results = write::carry_out(aws, store, "Writing trust policies", &rewrites).await;
    for ((item, rewrite), written) in items.into_iter().zip(&rewrites).zip(results) {
        let fate = fate(written.ending);
        item.backup = written.backup.filter(|path| !rewrite.withdraw_backup(path, &fate));
        item.fate = Some(fate);
    }
}

fn fate(ending: Ending<Rewrite<'_>>) -> Fate {
    match ending {
        Ending::Done => Fate::Applied,
        Ending::Skipped(skip) => Fate::Skipped(skip),
        Ending::Interrupted => Fate::Skipped(Skip::Interrupted),
        Ending::Unreadable(failure) => Fate::Failed(Fault::Unreadable(failure)),
        Ending::NoBackup(error) => Fate::Failed(Fault::NoBackup(error)),
        Ending::Failed(cause, left) => Fate::Failed(Fault::Write {
            why: if let Cause::Fault(failure) = cause {
                Some(failure)
            } else {
                None
            },
            left: match left {
                write::Left::AsItWas => Left::AsItWas,
                write::Left::Damaged(()) => Left::OtherPolicy,
                write::Left::Unknown(_) => Left::Unknown,
            },
        }),
    }
}

impl Rewrite<'_> {
    async fn role(&self, aws: &AccountReader) -> Read<Option<Role>> {
        Ok(aws
            .role_with_tags(self.backup.role_arn.name())
            .await
            .read()?
            .map(|details| details.role))
    }

    /// Later runs take a backup for a sign that its write has landed. So that of a refused write goes again, and that
    /// of an undo stays only if the undo was finished.
    fn withdraw_backup(&self, path: &Path, fate: &Fate) -> bool {
        let is_misleading = match fate {
            Fate::Failed(Fault::Write { left, .. }) => *left == Left::AsItWas || self.direction == Direction::Undo,
            Fate::Applied | Fate::Skipped(_) | Fate::Failed(_) => false,
        };
        let is_of_this_run = || stored::load(path).is_ok_and(|saved: TrustBackup| saved == self.backup);
        is_misleading && is_of_this_run() && std::fs::remove_file(path).is_ok()
    }
}

fn has_policy(role: &Role, policy: &Value) -> bool {
    is_same_policy(role.trust.document(), &policy.to_string())
}

impl GuardedWrite for Rewrite<'_> {
    type Before = ();
    type Backup = TrustBackup;
    type Skip = Skip;
    type Fault = Failure;
    type Damage = ();

    /// IAM has no conditional write, so this comes just before it.
    async fn read_again(&self, aws: &AccountReader) -> Result<(), Stop<Skip>> {
        let TrustBackup {
            role_id, before, after, ..
        } = &self.backup;
        let role = self.role(aws).await?.ok_or(Stop::Skip(Skip::Gone))?;
        // To an undo, a read of the policy that it wants proves nothing.
        let is_as_judged = has_policy(&role, before) || (self.direction == Direction::Undo && has_policy(&role, after));
        let is_ours = |last: &TrustBackup| is_same(&last.after, after) || is_same(&last.after, before);
        if role.id != *role_id {
            Err(Stop::Skip(Skip::Changed(Departure::OtherId)))
        } else if !is_as_judged {
            Err(Stop::Skip(Skip::Changed(Departure::OtherTrustPolicy)))
        } else if TrustBackup::outdating(self.store, &role).is_some_and(|last| !is_ours(&last)) {
            Err(Stop::Skip(Skip::Outdated))
        } else {
            Ok(())
        }
    }

    fn backup(&self, (): &()) -> TrustBackup {
        self.backup.clone()
    }

    async fn write(&self, aws: &AccountWriter, (): &mut (), _backup: &Path) -> Result<(), Failure> {
        let (
            name,
            TrustBackup {
                role_id, before, after, ..
            },
        ) = (self.backup.role_arn.name(), self.backup.clone());
        let aws = aws.while_role(name, move |now| {
            now.role.id == role_id && (has_policy(&now.role, &before) || has_policy(&now.role, &after))
        });
        Ok(aws.set_trust_policy(name, &self.backup.after.to_string()).await?)
    }

    async fn read_back(&self, aws: &AccountReader, (): &()) -> Read<Found<()>> {
        Ok(match self.role(aws).await? {
            Some(role) if has_policy(&role, &self.backup.after) => Found::AsItShouldBe,
            Some(role) if has_policy(&role, &self.backup.before) => Found::AsItWas,
            _ => Found::Damaged(()),
        })
    }
}
