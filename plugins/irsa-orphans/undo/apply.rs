//! The writes of an undo.

use std::collections::BTreeSet;
use std::time::Duration;

use common::inventory::{Phase, RoleDefinition, StackState};
use common::observed::{Failure, Read};
use common::read::AccountReader;
use common::template::Template;
use common::write::{AccountWriter, Backup as _, Sent};

use super::decide::{self, Found, Repair, Step};
use super::observe::observe;
use super::settings::Case;
use crate::backup::{DeletionNote, Parts, Stage};

/// IAM's reads trail its writes.
const VISIBILITY_PAUSES_MS: [u64; 5] = [0, 500, 1000, 2000, 4000];

#[derive(Debug)]
pub(super) enum Fault {
    /// Nothing was created.
    NotCreated(Failure),
    /// The role or its stack may exist by now.
    EndUnseen(Option<Failure>),
    /// With CloudFormation's reasons.
    StackFailed(Box<StackState>, String),
    /// The role exists, but these did not go through.
    Incomplete(Vec<(Repair, Failure)>),
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self::EndUnseen(Some(failure))
    }
}

struct Undoing<'a> {
    aws: &'a AccountReader,
    writer: AccountWriter,
    case: &'a Case,
}

pub(super) async fn apply(aws: &AccountReader, case: &Case, found: &Found, step: &Step) -> Result<(), Fault> {
    let undoing = Undoing {
        aws,
        writer: AccountWriter::for_undo(aws),
        case,
    };
    match step {
        Step::Nothing => Ok(()),
        Step::Refill(lacks) => undoing.refill(found, lacks).await,
        Step::Create { with_stack } => {
            undoing.create(found, *with_stack).await?;
            undoing.finish(*with_stack, None).await
        }
        Step::Finish { with_stack } => undoing.finish(*with_stack, Some(found)).await,
    }
}

impl Undoing<'_> {
    async fn refill(&self, found: &Found, lacks: &Parts) -> Result<(), Fault> {
        let Case {
            backup, store, path, ..
        } = self.case;
        let mut failed = self.repair(decide::refills(lacks, backup), |_| {}).await;
        // A write whose reply was lost may have gone through.
        if !failed.is_empty() {
            let still_needed = match decide::decide(backup, &observe(self.aws, self.case).await?) {
                Ok(Step::Nothing) => Vec::new(),
                Ok(Step::Refill(lacks)) => decide::refills(&lacks, backup),
                _ => return Err(Fault::EndUnseen(None)),
            };
            failed.retain(|(repair, _)| still_needed.contains(repair));
        }
        let mut may_lack = found
            .deletion
            .as_ref()
            .map(|note| note.may_lack.without(&backup.parts()))
            .unwrap_or_default();
        for (repair, _) in &failed {
            match repair {
                Repair::Policy(policy) => may_lack.policies.extend([policy.clone()]),
                _ => may_lack.termination_protection = true,
            }
        }
        let noted_path = found
            .deletion
            .as_ref()
            .map_or(path.clone(), |note| note.backup.clone().into());
        // If this fails, a policy that is revoked later is reported as taken, which errs on the side of reporting.
        let _ = DeletionNote::write(store, &backup.stem(), &noted_path, may_lack);
        if failed.is_empty() {
            Ok(())
        } else {
            Err(Fault::Incomplete(failed))
        }
    }

    async fn create(&self, found: &Found, with_stack: bool) -> Result<(), Fault> {
        let Case { backup, note, .. } = self.case;
        note.write(&Stage::Began);
        let answer = match backup
            .stack
            .as_ref()
            .zip(backup.pinned_template())
            .filter(|_| with_stack)
        {
            Some((stack, template)) => self.writer.create_stack(&backup.region, stack, &template).await,
            None => self.writer.create_role(&backup.role).await,
        };
        let Err(failed) = answer else { return Ok(()) };
        if !failed.may_have_landed {
            // An earlier run's role may be what is in the way, so its note must stay.
            if !found.stages.contains(&Stage::Began) {
                note.remove();
            }
            return Err(Fault::NotCreated(failed.failure));
        }
        let mut found = observe(self.aws, self.case).await?;
        found.stages.push(Stage::Began);
        match decide::decide(backup, &found) {
            Ok(Step::Finish { .. }) => Ok(()),
            _ => Err(failed.failure.into()),
        }
    }

    /// `earlier` is set for the role of an earlier run, which somebody may have edited since.
    async fn finish(&self, with_stack: bool, earlier: Option<&Found>) -> Result<(), Fault> {
        let Case { backup, note, .. } = self.case;
        let saved_stack = backup.stack.as_ref().filter(|_| with_stack);
        let stack = match saved_stack {
            Some(saved) => Some(self.await_stack(&saved.name).await?),
            None => None,
        };
        let now = self.await_role().await?.ok_or(Fault::EndUnseen(None))?;
        let submitted = earlier
            .filter(|_| with_stack)
            .and_then(|found| found.stack.as_ref()?.template.as_ref());
        let as_made = if earlier.is_none() {
            Some(now.clone())
        } else {
            self.as_made_by(submitted)
        };
        let stages = earlier.map(|found| found.stages.as_slice()).unwrap_or_default();
        let needed = |now: &RoleDefinition, stack: Option<StackState>| {
            let was_protected = saved_stack.is_some_and(|saved| saved.termination_protection);
            let protection = stack.filter(|it| was_protected && !it.is_protected);
            let mut repairs = decide::surplus(backup, now, submitted);
            repairs.extend(decide::repairs(&backup.role, now, as_made.as_ref()));
            repairs.extend(
                decide::never_given(&backup.role, now, stages)
                    .into_iter()
                    .map(Repair::Policy),
            );
            repairs.extend(protection.map(|it| Repair::Protection(it.id)));
            repairs
        };
        let mut lacking = decide::never_given(&backup.role, &now, stages);
        let note_lacking = |policies: &BTreeSet<_>| {
            note.write(&Stage::Lacking {
                id: now.id.clone(),
                policies: policies.clone(),
            })
        };
        note_lacking(&lacking);

        let mut to_do = needed(&now, stack);
        while !to_do.is_empty() {
            let strike_out = |repair: &Repair| {
                if matches!(repair, Repair::Policy(policy) if lacking.remove(policy)) {
                    note_lacking(&lacking);
                }
            };
            let mut failed = self.repair(to_do, strike_out).await;
            if failed.is_empty() {
                break;
            }
            // A write whose reply was lost may have gone through.
            let found = observe(self.aws, self.case).await?;
            let role = found.role.ok_or(Fault::EndUnseen(None))?;
            lacking = &lacking - &role.policies();
            note_lacking(&lacking);
            to_do = needed(&role, found.stack.map(|it| it.state));
            failed.retain(|(repair, _)| to_do.contains(repair));
            if !failed.is_empty() {
                return Err(Fault::Incomplete(failed));
            }
        }
        note.write(&Stage::Finished(now.id.clone()));
        Ok(())
    }

    fn as_made_by(&self, submitted: Option<&Template>) -> Option<RoleDefinition> {
        let backup = &self.case.backup;
        let (_, placement) = backup.template()?;
        let mut role = submitted?.role(placement).ok()?;
        // CloudFormation passes a stack's tags on to its role.
        role.tags.extend(backup.stack.as_ref()?.tags.clone());
        Some(role)
    }

    async fn await_stack(&self, name: &str) -> Result<StackState, Fault> {
        let region = &self.case.backup.region;
        let seen = self
            .writer
            .wait_for_stack(region, name, |status| !status.is_in_progress())
            .await;
        match seen.read()? {
            Some(stack) if stack.status.phase() == Phase::Complete => Ok(stack),
            Some(stack) if !stack.status.is_in_progress() => {
                let reasons = self.aws.why_stack_failed(region, &stack).await;
                Err(Fault::StackFailed(stack.into(), reasons))
            }
            _ => Err(Fault::EndUnseen(None)),
        }
    }

    async fn await_role(&self) -> Read<Option<RoleDefinition>> {
        let saved = &self.case.backup.role;
        for pause in VISIBILITY_PAUSES_MS {
            tokio::time::sleep(Duration::from_millis(pause)).await;
            let role = self.aws.role_definition(saved.arn.name()).await.read()?;
            if let Some(new) = role.filter(|role| role.id != saved.id) {
                return Ok(Some(new));
            }
        }
        Ok(None)
    }

    /// Tries every one, so that a single policy that is gone keeps nothing else from coming back.
    async fn repair(&self, repairs: Vec<Repair>, mut after_each: impl FnMut(&Repair)) -> Vec<(Repair, Failure)> {
        let mut failures = Vec::new();
        for repair in repairs {
            let Err(failed) = self.send(&repair).await else {
                after_each(&repair);
                continue;
            };
            let is_trust = repair == Repair::Trust;
            failures.push((repair, failed.failure));
            // The template may trust someone whom the role no longer did. They must not get more policies.
            if is_trust {
                break;
            }
        }
        failures
    }

    async fn send(&self, repair: &Repair) -> Sent<()> {
        let backup = &self.case.backup;
        let role = &backup.role;
        match repair {
            Repair::Trust => self.writer.set_trust_policy(role.arn.name(), &role.trust_policy).await,
            Repair::Settings => self.writer.set_role_settings(role).await,
            Repair::Tags(tags) => self.writer.tag_role(role.arn.name(), tags).await,
            Repair::Policy(policy) => self.writer.add_policy(role, policy).await,
            Repair::Surplus(policy) => self.writer.remove_policy(role.arn.name(), policy).await.map(drop),
            Repair::Protection(stack) => self.writer.protect_stack(&backup.region, stack, true).await,
        }
    }
}
