//! What an undo has to do, if it may do anything.

use common::error::{Error, Result};
use common::output::text::quote;
use common::trust::TrustPolicy;

use super::marker::Earlier;
use crate::backup::{Backup, SavedRole};

pub struct Found {
    pub role: Option<SavedRole>,
    /// The stack that has the backup's stack's name now.
    pub stack: Option<LiveStack>,
    pub earlier: Option<Earlier>,
}

pub struct LiveStack {
    pub id: String,
    pub status: String,
    pub protected: bool,
    /// Its template is the one that an undo of this backup submits.
    pub from_backup: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Nothing,
    /// Without its stack if it had none, or if another stack has that name now.
    Create {
        with_stack: bool,
    },
    /// An earlier undo made the role or its stack (here its ID), and stopped.
    Finish(Option<String>),
    /// The role was never deleted, but an unfinished deletion took parts of it.
    Refill {
        now: Box<SavedRole>,
        protect: bool,
    },
}

pub fn decide(backup: &Backup, found: &Found) -> Result<Step> {
    let saved = &backup.role;
    let name = saved.arn.name();
    let began = found.earlier == Some(Earlier::Began);
    let new_stack = found
        .stack
        .as_ref()
        .filter(|live| live.from_backup && ["CREATE_IN_PROGRESS", "CREATE_COMPLETE"].contains(&live.status.as_str()));
    if let Some(stack) = found
        .stack
        .as_ref()
        .filter(|stack| stack.status == "DELETE_IN_PROGRESS")
    {
        let wait = format!(
            "aws cloudformation wait stack-delete-complete --stack-name {} --region {}",
            quote(&stack.id),
            quote(&backup.region)
        );
        return Err(Error::new(format!("the stack of {name} is still being deleted"))
            .hint(format!("run this again after: {wait}")));
    }
    match (&found.role, &found.earlier) {
        (Some(now), _) if now.id == saved.id => {
            let was_protected = backup.stack.as_ref().is_some_and(|stack| stack.termination_protection);
            let protect = was_protected
                && found
                    .stack
                    .as_ref()
                    .is_some_and(|live| !live.protected && !live.status.starts_with("DELETE"));
            let whole = saved.policies().all(|policy| now.has(policy)) && !protect;
            Ok(if whole {
                Step::Nothing
            } else {
                Step::Refill {
                    now: Box::new(now.clone()),
                    protect,
                }
            })
        }
        (Some(now), Some(Earlier::Finished(id))) if now.id == *id => Ok(Step::Nothing),
        (Some(now), Some(Earlier::Created(id))) if now.id == *id => Ok(Step::Finish(None)),
        _ if began && new_stack.is_some() => Ok(Step::Finish(new_stack.map(|stack| stack.id.clone()))),
        (Some(now), _) if began && is_just_created(now, saved) => Ok(Step::Finish(None)),
        (Some(now), _) => Err(Error::new(format!(
            "a different role has the name {name}: its ID is {}, and the backup's is {}",
            now.id, saved.id
        ))
        .hint(format!(
            "nothing was changed; see whose it is with: aws iam get-role --role-name {}",
            quote(name)
        ))),
        (None, _) => match (&found.stack, &backup.stack) {
            (Some(live), Some(stack)) if live.id == stack.id => Err(Error::new(format!(
                "role {name} is gone, but its stack {} remains ({})",
                stack.name, live.status
            ))
            .hint("delete that stack, and run this again")),
            (live, stack) => Ok(Step::Create {
                with_stack: stack.is_some() && live.is_none(),
            }),
        },
    }
}

fn is_just_created(now: &SavedRole, saved: &SavedRole) -> bool {
    now.arn == saved.arn
        && TrustPolicy::parse(&now.trust_policy) == TrustPolicy::parse(&saved.trust_policy)
        && now.policies().next().is_none()
}
