//! The writes of a deletion, and of its roll-back. Only what is in the backup is removed.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use common::inventory::{Phase, PolicyId, StackStatus};
use common::observed::{Failure, Observed};
use common::write::{AccountWriter, Backup as _, Removal, Store, WriteFailure};

use super::{Before, Fault, Why};
use crate::backup::{DeletionNote, Parts};

/// A stack that failed to go before still shows that status just after a new request.
const STATUS_LAG: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Progress {
    pub backup: PathBuf,
    /// As in the note: what this deletion or an earlier one may have taken, and has not put back.
    pub may_lack: Parts,
    /// Those whose removal AWS confirmed, and whose return it refused.
    pub surely_taken: Parts,
}

pub(super) struct Dismantling<'a> {
    /// It tries no write again once the role has changed.
    pub aws: &'a AccountWriter,
    pub for_roll_back: &'a AccountWriter,
    pub store: &'a Store,
    pub before: &'a mut Before,
}

impl Dismantling<'_> {
    pub(super) async fn delete(mut self) -> Result<(), Fault> {
        let result = match self.before.backup.stack.as_ref().map(|stack| stack.id.clone()) {
            Some(id) => self.delete_stack(&id).await,
            None => self.delete_role().await,
        };
        let Err(why) = result else { return Ok(()) };
        // Putting policies back under a deletion that is in progress would make it fail.
        let in_putting_back = if matches!(why, Why::EndUnseen(_)) {
            None
        } else {
            self.put_back().await
        };
        Err(Fault { why, in_putting_back })
    }

    async fn delete_role(&mut self) -> Result<(), Why> {
        self.remove(self.before.present.policies.clone()).await?;
        Ok(self.aws.delete_role(self.before.backup.role.arn.name()).await?)
    }

    /// A role that eksctl made goes with its stack, or eksctl would skip its ServiceAccount ever after.
    async fn delete_stack(&mut self, id: &str) -> Result<(), Why> {
        let region = &self.before.backup.region.clone();
        if self.before.present.termination_protection {
            self.unprotect(region, id).await?;
        }
        // CloudFormation would remove its own policies, and then fail on these.
        self.remove(self.outside_the_stack()).await?;

        let taken_so_far = self.before.progress.may_lack.clone();
        self.note(&self.before.present.clone())?;
        if let Err(failed) = self.aws.delete_stack(region, id).await
            && !(failed.may_have_landed && self.is_being_deleted(region, id, &failed).await?)
        {
            self.before.progress.may_lack = taken_so_far;
            return Err(failed.into());
        }
        if self.has_failed_before() {
            tokio::time::sleep(STATUS_LAG).await;
        }
        let has_failed = |status: &StackStatus| status.phase() == Phase::DeleteFailed;
        match self.aws.wait_for_stack(region, id, has_failed).await {
            Observed::Absent => Ok(()),
            Observed::Present(stack) if has_failed(&stack.status) => Err(Why::StackFailed(
                self.aws.reader().why_stack_failed(region, &stack).await,
            )),
            other => Err(Why::EndUnseen(other.failure().cloned())),
        }
    }

    async fn is_being_deleted(&self, region: &str, id: &str, failed: &WriteFailure) -> Result<bool, Why> {
        match self.aws.stack_state(region, id).await {
            Observed::Absent => Ok(true),
            Observed::Present(stack) => Ok(matches!(stack.status.phase(), Phase::Deleting | Phase::DeleteFailed)),
            Observed::Unreadable(_) => Err(Why::EndUnseen(Some(failed.failure.clone()))),
        }
    }

    fn has_failed_before(&self) -> bool {
        self.before
            .stack_status
            .as_ref()
            .is_some_and(|status| status.phase() == Phase::DeleteFailed)
    }

    fn outside_the_stack(&self) -> BTreeSet<PolicyId> {
        // After a failed deletion, CloudFormation counts its own policies as gone, though a roll-back has put them back.
        let template = self.before.backup.template().filter(|_| !self.has_failed_before());
        let own = template.map(|(template, placement)| template.policies(placement));
        &self.before.present.policies - &own.unwrap_or_default()
    }

    async fn unprotect(&mut self, region: &str, id: &str) -> Result<(), Why> {
        let part = Parts {
            termination_protection: true,
            ..Parts::default()
        };
        self.note(&part)?;
        let answer = self.aws.protect_stack(region, id, false).await;
        self.record(&part, answer.map(|()| Removal::Removed))
    }

    async fn remove(&mut self, policies: BTreeSet<PolicyId>) -> Result<(), Why> {
        for policy in policies {
            let part = Parts {
                policies: [policy.clone()].into(),
                ..Parts::default()
            };
            self.note(&part)?;
            let answer = self
                .aws
                .remove_policy(self.before.backup.role.arn.name(), &policy)
                .await;
            self.record(&part, answer)?;
        }
        Ok(())
    }

    /// Before each removal, so that a run that is killed leaves word of it.
    fn note(&mut self, parts: &Parts) -> Result<(), Why> {
        let Before { backup, progress, .. } = &mut self.before;
        let may_lack = progress.may_lack.and(parts);
        DeletionNote::write(self.store, &backup.stem(), &progress.backup, may_lack.clone()).map_err(Why::NoNote)?;
        progress.may_lack = may_lack;
        Ok(())
    }

    fn record(&mut self, part: &Parts, answer: Result<Removal, WriteFailure>) -> Result<(), Why> {
        let Before { progress, present, .. } = &mut self.before;
        if answer == Ok(Removal::WasGone) {
            *present = present.without(part);
        }
        match &answer {
            Ok(Removal::Removed) => progress.surely_taken = progress.surely_taken.and(part),
            Err(failed) if failed.may_have_landed => {}
            Ok(Removal::WasGone) | Err(_) => progress.may_lack = progress.may_lack.without(part),
        }
        Ok(answer.map(drop)?)
    }

    /// Tries every part that this run may have taken, and gives the first failure.
    async fn put_back(&mut self) -> Option<Failure> {
        let Before {
            backup,
            present,
            progress,
            ..
        } = &mut self.before;
        let taken = progress.may_lack.within(present);
        let mut answers = Vec::new();
        for policy in taken.policies {
            let answer = self.for_roll_back.add_policy(&backup.role, &policy).await;
            answers.push((
                Parts {
                    policies: [policy].into(),
                    ..Parts::default()
                },
                answer,
            ));
        }
        if let Some(stack) = backup.stack.as_ref().filter(|_| taken.termination_protection) {
            let answer = self.for_roll_back.protect_stack(&backup.region, &stack.id, true).await;
            answers.push((
                Parts {
                    termination_protection: true,
                    ..Parts::default()
                },
                answer,
            ));
        }
        for (part, answer) in &answers {
            if answer.is_ok() {
                progress.may_lack = progress.may_lack.without(part);
            }
            if answer.as_ref().err().is_none_or(|failed| failed.may_have_landed) {
                progress.surely_taken = progress.surely_taken.without(part);
            }
        }
        answers.into_iter().find_map(|(_, answer)| Some(answer.err()?.failure))
    }
}

impl From<WriteFailure> for Why {
    fn from(failed: WriteFailure) -> Self {
        Self::Call(failed.failure)
    }
}
