//! What an undo has to do, if it may do anything. No step takes from a role what an undo did not give it.

use std::collections::BTreeSet;

use common::inventory::{Pair, Phase, PolicyId, RoleDefinition, StackState};
use common::template::Template;
use common::trust::is_same_policy;
use common::write::is_recent;

use crate::backup::{Backup, DeletionNote, Parts, Stage};
use crate::decide::parts_present;

/// What IAM gives a role that asks for no other length.
const DEFAULT_SESSION_SECONDS: i32 = 3600;

#[derive(Default)]
pub(super) struct Found {
    pub role: Option<RoleDefinition>,
    /// The stack that has the backup's stack's name now.
    pub stack: Option<LiveStack>,
    /// How far earlier undos got.
    pub stages: Vec<Stage>,
    pub deletion: Option<DeletionNote>,
    /// The note is about a later backup, which differs from this one.
    pub is_superseded: bool,
}

pub(super) struct LiveStack {
    pub state: StackState,
    pub template: Option<Template>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Nothing,
    /// The role was never deleted, but an unfinished deletion took these.
    Refill(Parts),
    /// Without its stack if it had none, or if another stack has that name now.
    Create {
        with_stack: bool,
    },
    /// The role was deleted just now, and reads still show it. Only IAM's answer to a creation can tell.
    CreateUnlessThere,
    /// An earlier undo made the role or its stack, and stopped.
    Finish {
        with_stack: bool,
    },
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Obstacle {
    /// It is being deleted, or rolled back, and would take the role with it.
    StackBusy(Box<StackState>),
    StackOutlivedRole(Box<StackState>),
    /// With the path of the backup that holds what the last deletion took.
    Superseded(String),
    /// A role of the same name. If it has the same ARN too, an undo whose note is lost may have made it.
    OtherRole {
        id: String,
        has_same_arn: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Repair {
    Trust,
    Settings,
    Tags(Vec<Pair>),
    Policy(PolicyId),
    Surplus(PolicyId),
    /// With the stack's ID.
    Protection(String),
}

pub(super) fn decide(backup: &Backup, found: &Found) -> Result<Step, Obstacle> {
    let state = found.stack.as_ref().map(|stack| &stack.state);
    let own_stack = found
        .stack
        .as_ref()
        .filter(|stack| is_made_by_undo(backup, stack))
        .map(|stack| &stack.state);
    let is_rolling_back = |it: &&StackState| it.status.phase() == Phase::NeverCreated && it.status.is_in_progress();
    let deleting = state.filter(|it| it.status.phase() == Phase::Deleting);
    if let Some(busy) = deleting.or(own_stack.filter(is_rolling_back)) {
        return Err(Obstacle::StackBusy(busy.clone().into()));
    }
    let old_stack = state.filter(|live| backup.stack.as_ref().is_some_and(|saved| saved.id == live.id));
    let with_stack = own_stack.is_some_and(|it| matches!(it.status.phase(), Phase::Creating | Phase::Complete));
    let has_begun = found.stages.contains(&Stage::Began);

    let Some(now) = &found.role else {
        return match old_stack {
            Some(stack) => Err(Obstacle::StackOutlivedRole(stack.clone().into())),
            None if has_begun && with_stack => Ok(Step::Finish { with_stack }),
            None => Ok(Step::Create {
                with_stack: backup.stack.is_some() && state.is_none(),
            }),
        };
    };
    if now.id == backup.role.id {
        if let Some(note) = found
            .deletion
            .as_ref()
            .filter(|note| found.is_superseded && !note.may_lack.is_empty())
        {
            return Err(Obstacle::Superseded(note.backup.clone()));
        }
        // A deletion that did not end leaves a note, and one that did has removed it.
        if found.deletion.is_none() && old_stack.is_none() && is_recent(backup.saved_at) {
            let with_stack = backup.stack.is_some() && state.is_none();
            return Ok(if with_stack {
                Step::Create { with_stack }
            } else {
                Step::CreateUnlessThere
            });
        }
        let may_be_stale = found.deletion.as_ref().is_some_and(|note| is_recent(note.updated_at));
        let policies = if may_be_stale { BTreeSet::new() } else { now.policies() };
        let lacks = taken(backup, found).without(&parts_present(policies, old_stack));
        return Ok(if lacks.is_empty() {
            Step::Nothing
        } else {
            Step::Refill(lacks)
        });
    }
    if found.stages.contains(&Stage::Finished(now.id.clone())) {
        return Ok(Step::Nothing);
    }
    let has_same_arn = now.arn == backup.role.arn;
    let is_known = found
        .stages
        .iter()
        .any(|it| matches!(it, Stage::Created(id) | Stage::Lacking { id, .. } if *id == now.id));
    let is_just_created =
        now.policies().is_empty() && is_same_policy(&now.trust_policy, &backup.role_to_create().trust_policy);
    if has_same_arn && (is_known || (has_begun && (with_stack || is_just_created))) {
        return Ok(Step::Finish { with_stack });
    }
    Err(Obstacle::OtherRole {
        id: now.id.clone(),
        has_same_arn,
    })
}

/// Only these come back to a role that still stands. Whatever else it lacks, somebody has revoked.
fn taken(backup: &Backup, found: &Found) -> Parts {
    match &found.deletion {
        Some(note) => note.may_lack.within(&backup.parts()),
        None => backup.parts(),
    }
}

/// Pinning it again changes nothing that this release pins, and evens out what an earlier one did not.
fn is_made_by_undo(backup: &Backup, live: &LiveStack) -> bool {
    let (Some(saved), Some((original, placement)), Some(template)) = (&backup.stack, backup.template(), &live.template)
    else {
        return false;
    };
    let role = backup.role_to_create();
    let pinned = original.pinned_to(&role, placement);
    live.state.id != saved.id
        && template.role_name() == Some(backup.role.arn.name())
        && (template.has_trust_policy_of(&pinned) || template.has_trust_policy_of(&original))
        && template.pinned_to(&role, placement) == pinned
}

/// The policies that the new role has never been given.
pub(super) fn never_given(saved: &RoleDefinition, now: &RoleDefinition, stages: &[Stage]) -> BTreeSet<PolicyId> {
    let mut lacking = &saved.policies() - &now.policies();
    for stage in stages {
        if let Stage::Lacking { id, policies } = stage
            && *id == now.id
        {
            lacking.retain(|policy| policies.contains(policy));
        }
    }
    lacking
}

/// A stack that an earlier release submitted may give policies which the role no longer had.
pub(super) fn surplus(backup: &Backup, now: &RoleDefinition, submitted: Option<&Template>) -> Vec<Repair> {
    let given = submitted
        .zip(backup.template())
        .map(|(template, (_, placement))| template.policies(placement));
    let surplus = &(&given.unwrap_or_default() & &now.policies()) - &backup.role.policies();
    surplus.into_iter().map(Repair::Surplus).collect()
}

pub(super) fn refills(lacks: &Parts, backup: &Backup) -> Vec<Repair> {
    let stack = backup.stack.as_ref().filter(|_| lacks.termination_protection);
    let policies = lacks.policies.iter().cloned().map(Repair::Policy);
    policies
        .chain(stack.map(|stack| Repair::Protection(stack.id.clone())))
        .collect()
}

/// Besides the policies that it lacks, what makes a new role the old one, which may not have been what its template says.
///
/// `as_made` is the role as the undo created it, where that is known. Only what is still like that is overwritten, so an
/// edit by hand between two runs is kept.
pub(super) fn repairs(saved: &RoleDefinition, now: &RoleDefinition, as_made: Option<&RoleDefinition>) -> Vec<Repair> {
    let mut repairs = Vec::new();
    let needs = |is_same: &dyn Fn(&RoleDefinition, &RoleDefinition) -> bool| {
        !is_same(now, saved) && as_made.is_some_and(|as_made| is_same(now, as_made))
    };
    if needs(&|a, b| is_same_policy(&a.trust_policy, &b.trust_policy)) {
        repairs.push(Repair::Trust);
    }
    let settings = |role: &RoleDefinition| {
        let session = role.max_session_duration.unwrap_or(DEFAULT_SESSION_SECONDS);
        // A backup without the sign-in length does not know it.
        let sign_in = saved.max_signin_session_duration.and(role.max_signin_session_duration);
        (role.description.clone().unwrap_or_default(), session, sign_in)
    };
    if needs(&|a, b| settings(a) == settings(b)) {
        repairs.push(Repair::Settings);
    }
    let value = |role: &RoleDefinition, key: &str| {
        role.tags
            .iter()
            .find(|tag| tag.key.eq_ignore_ascii_case(key))
            .map(|tag| tag.value.clone())
    };
    let is_wanted =
        |tag: &&Pair| value(now, &tag.key).is_none() || needs(&|a, b| value(a, &tag.key) == value(b, &tag.key));
    let tags: Vec<_> = saved
        .tags
        .iter()
        .filter(|tag| tag.is_settable_tag())
        .filter(is_wanted)
        .cloned()
        .collect();
    if !tags.is_empty() {
        repairs.push(Repair::Tags(tags));
    }
    let rewritten = &saved.policies() & &now.policies();
    let rewritten = rewritten
        .into_iter()
        .filter(|policy| needs(&|a, b| has_same_text(policy, a, b)));
    repairs.extend(rewritten.map(Repair::Policy));
    repairs
}

fn has_same_text(policy: &PolicyId, first: &RoleDefinition, second: &RoleDefinition) -> bool {
    let PolicyId::Inline(name) = policy else { return true };
    let documents = first.inline_policies.get(name).zip(second.inline_policies.get(name));
    documents.is_some_and(|(first, second)| is_same_policy(first, second))
}
