//! The writes of an undo.

use std::collections::BTreeSet;
use std::time::Duration;

use common::inventory::{Phase, PolicyId, RoleDefinition, StackState};
use common::observed::{Failure, Kind, Read};
use common::read::AccountReader;
use common::template::Template;
use common::trust::is_same_policy;
use common::write::{AccountWriter, Backup as _, Sent, is_recent};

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

/// Gives the step that it came to.
pub(super) async fn apply(aws: &AccountReader, case: &Case, found: &Found, step: &Step) -> Result<Step, Fault> {
    let undoing = Undoing {
        aws,
        writer: AccountWriter::for_undo(aws),
        case,
    };
    match step {
        Step::Nothing => {}
        Step::Refill(lacks) => undoing.refill(found, lacks).await?,
        Step::Create { with_stack } => {
            undoing.create(found, *with_stack).await?;
            undoing.finish(*with_stack, None).await?;
        }
        Step::CreateUnlessThere => match undoing.create(found, false).await {
            Err(Fault::NotCreated(failure)) if failure.kind == Kind::Conflict => {
                return undoing.refill_standing_role(found).await;
            }
            Err(fault) => return Err(fault),
            Ok(()) => undoing.finish(false, None).await?,
        },
        Step::Finish { with_stack } => undoing.finish(*with_stack, Some(found)).await?,
    }
    Ok(step.clone())
}

impl Undoing<'_> {
    async fn refill_standing_role(&self, found: &Found) -> Result<Step, Fault> {
        let present = Parts {
            policies: found.role.iter().flat_map(RoleDefinition::policies).collect(),
            termination_protection: true,
        };
        let lacks = self.case.backup.parts().without(&present);
        self.refill(found, &lacks).await?;
        Ok(if lacks.is_empty() {
            Step::Nothing
        } else {
            Step::Refill(lacks)
        })
    }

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
            None => self.writer.create_role(&backup.role_to_create()).await,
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
        let mut now = self.await_role().await?.ok_or(Fault::EndUnseen(None))?;
        self.forget_policies_of_old_role(&mut now, with_stack, earlier);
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
            let has_first_trust = is_same_policy(&now.trust_policy, &backup.role_to_create().trust_policy);
            if has_first_trust && self.trusts_itself() {
                repairs.push(Repair::Trust);
            }
            repairs.extend(decide::repairs(&backup.role, now, as_made.as_ref()));
            repairs.dedup();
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

    /// A role's policies are listed by its name, so a read that trails may show those of the deleted one.
    fn forget_policies_of_old_role(&self, now: &mut RoleDefinition, with_stack: bool, earlier: Option<&Found>) {
        let backup = &self.case.backup;
        let by_stack = backup
            .template()
            .filter(|_| with_stack)
            .map(|(template, placement)| template.policies(placement));
        let mut not_given = &backup.role.policies() - &by_stack.unwrap_or_default();
        for stage in earlier.iter().flat_map(|found| &found.stages) {
            match stage {
                Stage::Lacking { policies, .. } if is_recent(backup.saved_at) => {
                    not_given.retain(|it| policies.contains(it))
                }
                Stage::Began if is_recent(backup.saved_at) => {}
                _ => not_given.clear(),
            }
        }
        now.inline_policies
            .retain(|name, _| !not_given.contains(&PolicyId::Inline(name.clone())));
        now.attached_policies
            .retain(|arn| !not_given.contains(&PolicyId::Attached(arn.clone())));
    }

    fn trusts_itself(&self) -> bool {
        let backup = &self.case.backup;
        backup.role_to_create().trust_policy != backup.role.trust_policy
    }

    /// IAM takes a while to know the new role as a principal.
    async fn set_trust(&self) -> Sent<()> {
        let role = &self.case.backup.role;
        let mut pauses = VISIBILITY_PAUSES_MS.into_iter().filter(|_| self.trusts_itself());
        loop {
            match (
                self.writer.set_trust_policy(role.arn.name(), &role.trust_policy).await,
                pauses.next(),
            ) {
                (Err(failed), Some(pause)) if failed.failure.kind == Kind::Other => {
                    tokio::time::sleep(Duration::from_millis(pause)).await
                }
                (answer, _) => return answer,
            }
        }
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
            Repair::Trust => self.set_trust().await,
            Repair::Settings => self.writer.set_role_settings(role).await,
            Repair::Tags(tags) => self.writer.tag_role(role.arn.name(), tags).await,
            Repair::Policy(policy) => self.writer.add_policy(role, policy).await,
            Repair::Surplus(policy) => self.writer.remove_policy(role.arn.name(), policy).await.map(drop),
            Repair::Protection(stack) => self.writer.protect_stack(&backup.region, stack, true).await,
        }
    }
}
