//! Deleting, as a guarded write.

mod check;
mod dismantle;
pub mod providers;

use std::collections::HashMap;
use std::path::Path;

use common::arn::RoleKey;
use common::error::Error;
use common::inventory::{Phase, Role, StackStatus};
use common::observed::{Failure, Observed, Read};
use common::read::AccountReader;
use common::write::{self, AccountWriter, Backup as _, Ending, Found, GuardedWrite, Stop, Store, Written};

use self::dismantle::Dismantling;
use crate::backup::{Backup, DeletionNote, Parts};
use crate::decide::{Deletable, Fate, Item, Plan, Skip, parts_present};

pub type Deletions = HashMap<RoleKey, Written<Deletion>>;

/// What came of a run's writes.
#[derive(Default)]
pub struct Results {
    pub roles: Deletions,
    pub providers: providers::ProviderDeletions,
}

impl Results {
    /// A role of the same name that was made since is another role.
    pub fn has_deleted(&self, plan: &Plan, role: &Role) -> bool {
        let is_the_one = |item: &Item| item.details.as_ref().is_some_and(|details| details.role.id == role.id);
        self.roles.get(&role.arn.key()).map(fate) == Some(Fate::Deleted) && plan.items.iter().any(is_the_one)
    }
}

pub struct Deletion {
    deletable: Deletable,
    store: Store,
}

pub struct Before {
    /// The role as it was read, and what an unfinished deletion had taken from it.
    backup: Backup,
    /// The parts that it had when it was read.
    present: Parts,
    stack_status: Option<StackStatus>,
    progress: dismantle::Progress,
}

#[derive(Debug)]
pub struct Fault {
    pub why: Why,
    /// The first failure of the roll-back.
    pub in_putting_back: Option<Failure>,
}

#[derive(Debug)]
pub enum Why {
    Call(Failure),
    NoNote(Error),
    /// With CloudFormation's reasons.
    StackFailed(String),
    /// CloudFormation has the request, or may have, but its end was not seen.
    EndUnseen(Option<Failure>),
}

#[derive(Debug)]
pub struct Damage {
    pub is_role_gone: bool,
    pub lacks: Parts,
    pub stack: StackLeft,
}

#[derive(Debug, PartialEq, Eq)]
pub enum StackLeft {
    /// Also for a role that has none.
    Unchanged,
    Changed(StackStatus),
    Gone,
}

pub async fn delete(aws: &AccountReader, store: &Store, roles: Vec<Deletable>) -> Deletions {
    let keys: Vec<_> = roles.iter().map(|it| it.role().arn.key()).collect();
    let deletions: Vec<_> = roles
        .into_iter()
        .map(|deletable| Deletion {
            deletable,
            store: store.clone(),
        })
        .collect();
    keys.into_iter()
        .zip(write::carry_out(aws, store, "Deleting", &deletions).await)
        .collect()
}

pub fn fate(written: &Written<Deletion>) -> Fate {
    fate_of(written, |skip| matches!(skip, Skip::AlreadyGone))
}

fn fate_of<W: GuardedWrite>(written: &Written<W>, is_already_gone: fn(&W::Skip) -> bool) -> Fate {
    match &written.ending {
        Ending::Done => Fate::Deleted,
        Ending::Skipped(skip) if is_already_gone(skip) => Fate::AlreadyGone,
        Ending::Skipped(_) | Ending::Interrupted => Fate::Skipped,
        Ending::Unreadable(_) | Ending::NoBackup(_) | Ending::Failed(..) => Fate::Failed,
    }
}

impl GuardedWrite for Deletion {
    type Before = Before;
    type Backup = Backup;
    type Skip = Skip;
    type Fault = Fault;
    type Damage = Damage;

    async fn read_again(&self, aws: &AccountReader) -> Result<Before, Stop<Skip>> {
        check::read_again(aws, &self.store, &self.deletable).await
    }

    fn backup(&self, before: &Before) -> Backup {
        before.backup.clone()
    }

    async fn write(&self, aws: &AccountWriter, before: &mut Before, backup: &Path) -> Result<(), Fault> {
        before.progress.backup = backup.to_owned();
        let judged = self.deletable.clone();
        let careful = &aws.while_role(judged.role().arn.clone().name(), move |now| {
            judged.voided_by(now).is_none()
        });
        Dismantling {
            aws: careful,
            for_roll_back: aws,
            store: &self.store,
            before,
        }
        .delete()
        .await
    }

    async fn read_back(&self, aws: &AccountReader, before: &Before) -> Read<Found<Damage>> {
        let Backup {
            role, stack, region, ..
        } = &before.backup;
        let state = match stack {
            Some(stack) => aws.stack_state(region, &stack.id).await.read()?,
            None => None,
        };
        let is_standing = aws
            .role_details(role.arn.name())
            .await
            .read()?
            .is_some_and(|now| now.role.id == role.id);
        let policies = if is_standing {
            aws.role_policies(role.arn.name()).await
        } else {
            Observed::Absent
        };
        let stack_left = match &state {
            None if stack.is_some() => StackLeft::Gone,
            Some(now) if now.status.phase() == Phase::Deleting || Some(&now.status) != before.stack_status.as_ref() => {
                StackLeft::Changed(now.status.clone())
            }
            _ => StackLeft::Unchanged,
        };
        let damage = match policies.read()? {
            None if state.is_none() => return Ok(Found::AsItShouldBe),
            None => Damage {
                is_role_gone: true,
                lacks: Parts::default(),
                stack: stack_left,
            },
            Some(policies) => {
                // A read may trail a removal, so what is known to be taken counts whatever it says.
                let present = parts_present(policies, state.as_ref()).without(&before.progress.surely_taken);
                Damage {
                    is_role_gone: false,
                    lacks: before.progress.may_lack.without(&present),
                    stack: stack_left,
                }
            }
        };
        let is_as_it_was = !damage.is_role_gone && damage.lacks.is_empty() && damage.stack == StackLeft::Unchanged;
        Ok(if is_as_it_was {
            Found::AsItWas
        } else {
            Found::Damaged(damage)
        })
    }

    fn conclude(&self, before: Before, ending: &Ending<Self>) {
        let stem = before.backup.stem();
        if matches!(ending, Ending::Done) {
            return DeletionNote::remove(&self.store, &stem);
        }
        // What was read back strikes nothing out, since a read may trail a removal whose reply was lost.
        // If this write fails, the note that stays lists too much, which errs on the side of reporting.
        let _ = DeletionNote::write(&self.store, &stem, &before.progress.backup, before.progress.may_lack);
    }
}

impl Damage {
    pub fn is_still_going(&self) -> bool {
        matches!(&self.stack, StackLeft::Changed(status) if status.phase() == Phase::Deleting)
    }
}
