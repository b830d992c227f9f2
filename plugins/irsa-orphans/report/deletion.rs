//! What became of a deletion.

use common::report::{Command, Remedy};

use super::Wording;
use crate::apply::{Deletion, Fault, Skip, Stop};
use crate::decide::{Change, Item, KEEP_TAG};

impl Wording<'_> {
    pub(super) fn deletion(&self, item: &Item) -> Option<&Deletion> {
        self.deletions.get(&item.arn.key())
    }

    pub(super) fn what_happened(&self, item: &Item) -> Option<String> {
        let is_deleted = self.deletion(item).is_some_and(|deletion| deletion.result.is_ok());
        if is_deleted {
            Some("deleted".to_owned())
        } else {
            self.why_not_deleted(item)
        }
    }

    pub(super) fn why_not_deleted(&self, item: &Item) -> Option<String> {
        let Some(deletion) = self.deletion(item) else {
            return item
                .was_spared
                .then(|| "skipped: a second look at the clusters gave another answer".to_owned());
        };
        let stack = item.stack.as_deref().unwrap_or_default();
        Some(match deletion.result.as_ref().err()? {
            Stop::Skipped(skip) => format!("skipped: {}", skipped(skip, stack).0),
            Stop::Failed(Fault::Whole(failure)) => format!("not deleted, and as it was: {failure}"),
            Stop::Failed(Fault::NoBackup(error)) => format!("not deleted: {error}"),
            Stop::Failed(Fault::HalfDone(first, second)) => {
                format!("half deleted: {first}; and in putting it back, {second}")
            }
            Stop::Failed(Fault::StackFailed(why)) => format!("stack {stack} is DELETE_FAILED: {why}"),
            Stop::Failed(Fault::Unfinished(failure)) => {
                let why = failure
                    .as_ref()
                    .map(|failure| format!(": {failure}"))
                    .unwrap_or_default();
                format!("the deletion of stack {stack} was started, but its end was not seen{why}")
            }
        })
    }

    pub(super) fn after_deletion(&self, items: &[&Item]) -> Remedy {
        let Some(deletion) = items.first().and_then(|item| self.deletion(item)) else {
            return Remedy::new();
        };
        let say = |prose: &str| Remedy::new().comment(prose);
        let undo = |remedy: Remedy| {
            items
                .iter()
                .filter_map(|item| self.undo(item))
                .fold(remedy, Remedy::offer)
        };
        match &deletion.result {
            Ok(()) => undo(say("To bring it back:")),
            Err(Stop::Skipped(skip)) => skipped(skip, "").1.map(say).unwrap_or_default(),
            Err(Stop::Failed(Fault::Whole(failure))) => failure.hint().as_deref().map(say).unwrap_or_default(),
            Err(Stop::Failed(Fault::NoBackup(error))) => say(&error.hints.join(" ")),
            Err(Stop::Failed(Fault::HalfDone(..) | Fault::StackFailed(_))) => undo(say(
                "Fix that, and run this again to finish. Or make the role whole again:",
            )),
            Err(Stop::Failed(Fault::Unfinished(_))) => say("Run this again to see where it stands."),
        }
    }

    fn undo(&self, item: &Item) -> Option<Command> {
        let backup = self.deletion(item)?.backup.as_ref()?;
        Some(
            self.fleet
                .destination
                .plugin("irsa orphans")
                .option("--undo", backup.display())
                .flag("--approve"),
        )
    }
}

/// Why, and what to do next.
fn skipped(skip: &Skip, stack: &str) -> (String, Option<&'static str>) {
    let judge_again = Some("Run this again to judge it as it is now.");
    match skip {
        Skip::Interrupted => (
            "the run was interrupted before its turn".to_owned(),
            Some("Run this again to go on."),
        ),
        Skip::AlreadyGone => ("somebody else has deleted it".to_owned(), None),
        Skip::Changed(Change::Id) => ("it has just been created again".to_owned(), judge_again),
        Skip::Changed(Change::Trust) => ("its trust policy has just changed".to_owned(), judge_again),
        Skip::Changed(Change::LastUse) => ("it has just been used".to_owned(), Some("CloudTrail shows by whom.")),
        Skip::Changed(Change::KeepTag) => (format!("it has just been tagged {KEEP_TAG}"), None),
        Skip::InInstanceProfile(profile) => (
            format!("instance profile {profile} holds it"),
            Some("If no instance needs it, take it out of that profile."),
        ),
        Skip::StackGone => (format!("stack {stack} has just been deleted"), judge_again),
        Skip::StackBusy(status) => (
            format!("stack {stack} is {status}"),
            Some("Run this again when that has ended."),
        ),
        Skip::StackHolds(resource) => (
            format!("stack {stack} also holds {resource}"),
            Some("If that can go too, delete the stack by hand."),
        ),
        Skip::StackRetainsRole => (
            format!("stack {stack} would retain the role"),
            Some("Delete the stack by hand, then name the role."),
        ),
        Skip::StackNotUnderstood => (
            format!("stack {stack} is not as eksctl makes them"),
            Some("Look at its template, and delete it by hand."),
        ),
    }
}
