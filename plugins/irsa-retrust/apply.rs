//! Writing trust policies, as a guarded write.

use std::path::Path;

use common::inventory::Role;
use common::observed::{Failure, Read};
use common::read::AccountReader;
use common::trust::is_same_policy;
use common::write::{self, AccountWriter, Cause, Departure, Ending, Found, GuardedWrite, Stop, Store};
use jiff::Timestamp;
use serde_json::Value;

use crate::backup::Backup;
use crate::decide::{Fate, Fault, Item, Left, Skip};

struct Rewrite(Backup);

/// Gives each item that has a change its fate.
pub async fn apply(aws: &AccountReader, store: &Store, items: &mut [Item]) {
    let rewrite = |item: &Item| {
        Some(Rewrite(Backup {
            saved_at: Timestamp::now(),
            region: aws.region().to_owned(),
            role_arn: item.arn.clone(),
            role_id: item.id.clone(),
            before: item.before.clone(),
            after: item.change()?.after.clone(),
        }))
    };
    let (items, rewrites): (Vec<_>, Vec<_>) = items
        .iter_mut()
        .filter_map(|item| rewrite(item).map(|it| (item, it)))
        .unzip();
    for (item, written) in items
        .into_iter()
        .zip(write::carry_out(aws, store, "Writing trust policies", &rewrites).await)
    {
        (item.fate, item.backup) = (Some(fate(written.ending)), written.backup);
    }
}

fn fate(ending: Ending<Rewrite>) -> Fate {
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

impl Rewrite {
    async fn role(&self, aws: &AccountReader) -> Read<Option<Role>> {
        Ok(aws
            .role_details(self.0.role_arn.name())
            .await
            .read()?
            .map(|details| details.role))
    }
}

fn has_policy(role: &Role, policy: &Value) -> bool {
    is_same_policy(role.trust.document(), &policy.to_string())
}

impl GuardedWrite for Rewrite {
    type Before = ();
    type Backup = Backup;
    type Skip = Skip;
    type Fault = Failure;
    type Damage = ();

    /// IAM has no conditional write, so this comes just before it.
    async fn read_again(&self, aws: &AccountReader) -> Result<(), Stop<Skip>> {
        match self.role(aws).await? {
            None => Err(Stop::Skip(Skip::Gone)),
            Some(role) if role.id != self.0.role_id => Err(Stop::Skip(Skip::Changed(Departure::OtherId))),
            Some(role) if !has_policy(&role, &self.0.before) => {
                Err(Stop::Skip(Skip::Changed(Departure::OtherTrustPolicy)))
            }
            Some(_) => Ok(()),
        }
    }

    fn backup(&self, (): &()) -> Backup {
        self.0.clone()
    }

    async fn write(&self, aws: &AccountWriter, (): &mut (), _backup: &Path) -> Result<(), Failure> {
        Ok(aws
            .set_trust_policy(self.0.role_arn.name(), &self.0.after.to_string())
            .await?)
    }

    async fn read_back(&self, aws: &AccountReader, (): &()) -> Read<Found<()>> {
        Ok(match self.role(aws).await? {
            Some(role) if has_policy(&role, &self.0.after) => Found::AsItShouldBe,
            Some(role) if has_policy(&role, &self.0.before) => Found::AsItWas,
            _ => Found::Damaged(()),
        })
    }
}
