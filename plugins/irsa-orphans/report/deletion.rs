//! What became of a deletion. Every word about the role is from reading it back.

use std::path::Path;

use common::report::{Command, Note, Remedy, count, some_names};
use common::write::{Cause, Ending, Left, Written};

use super::{Wording, saved_plan};
use crate::apply::{Damage, Deletion, Fault, StackLeft, Why};
use crate::backup::Parts;
use crate::decide::{Change, Item, KEEP_TAG, Skip, Stripped};

impl Wording<'_> {
    pub(super) fn deletion(&self, item: &Item) -> Option<&Written<Deletion>> {
        self.deletions.get(&item.arn.key())
    }

    pub(super) fn what_happened(&self, item: &Item) -> Option<String> {
        match self.deletion(item).map(|deletion| &deletion.ending) {
            Some(Ending::Done) => Some("deleted".to_owned()),
            _ => self.why_not_deleted(item),
        }
    }

    pub(super) fn why_not_deleted(&self, item: &Item) -> Option<String> {
        if let Some(lapse) = &item.lapse {
            return Some(format!("skipped: {}", saved_plan::why_lapsed(lapse)));
        }
        let Some(deletion) = self.deletion(item) else {
            return item
                .was_spared
                .then(|| "skipped: a second look at the clusters gave another answer".to_owned());
        };
        let stack = item.stack.as_deref().unwrap_or_default();
        Some(match &deletion.ending {
            Ending::Done => return None,
            Ending::Skipped(skip) => format!("skipped: {}", skipped(skip, stack).0),
            Ending::Interrupted => "skipped: the run was interrupted before its turn".to_owned(),
            Ending::Unreadable(failure) => format!("not deleted, and not touched: {failure}"),
            Ending::NoBackup(error) => format!("not deleted, and not touched: {error}"),
            Ending::Failed(cause, left) => failed(cause, left, stack),
        })
    }

    pub(super) fn after_deletion(&self, items: &[&Item]) -> Remedy {
        let Some(deletion) = items.first().and_then(|item| self.deletion(item)) else {
            return Remedy::new();
        };
        let say = |prose: &str| Remedy::saying(prose);
        let say_if_any = |hint: Option<String>| hint.as_deref().map(say).unwrap_or_default();
        let backups = items.iter().filter_map(|item| self.deletion(item)?.backup.as_deref());
        let undo = self.undo(backups);
        match &deletion.ending {
            Ending::Done => say(if items.len() == 1 {
                "To bring it back:"
            } else {
                "To bring them back:"
            })
            .offer(undo),
            Ending::Skipped(skip) => skipped(skip, "").1.map(say).unwrap_or_default(),
            Ending::Interrupted => say("Run this again to go on."),
            Ending::Unreadable(failure) => say_if_any(failure.hint()),
            Ending::NoBackup(error) => say(&error.hints.join(" ")),
            Ending::Failed(cause, Left::AsItWas) => say_if_any(hint(cause)),
            Ending::Failed(cause, Left::Damaged(damage)) if damage.lacks.is_empty() || damage.is_still_going() => {
                say_if_any(hint(cause)).comment("Run this again to see where it stands, or to finish.")
            }
            Ending::Failed(cause, _) => say_if_any(hint(cause))
                .comment("Run this again to finish. Or, to make the role whole again:")
                .offer(undo),
        }
    }

    pub(super) fn undo<'a>(&self, backups: impl IntoIterator<Item = &'a Path>) -> Command {
        let command = self.fleet.destination.plugin("irsa orphans").flag("--undo");
        command.args(backups.into_iter().map(Path::display)).flag("--approve")
    }

    /// Those that this run has neither deleted nor read back itself.
    pub(super) fn still_stripped<'a>(&self, stripped: &'a [Stripped]) -> Vec<&'a Stripped> {
        let is_told_already = |it: &Stripped| {
            let ending = self.deletions.get(&it.role.key()).map(|deletion| &deletion.ending);
            matches!(
                ending,
                Some(Ending::Done | Ending::Failed(..) | Ending::Skipped(Skip::AlreadyGone))
            )
        };
        stripped.iter().filter(|it| !is_told_already(it)).collect()
    }

    pub(super) fn about_stripped(&self, stripped: &[&Stripped]) -> Note {
        let line = |it: &&Stripped| format!("{}: {}", it.role.name(), what_it_lacks(it));
        let note = match stripped {
            [only] => Note::new(line(only)),
            _ => Note::new(format!("{} are half deleted:", count(stripped.len(), "role")))
                .examples(stripped.iter().map(line)),
        };
        note.remedy(self.for_stripped(stripped))
    }

    pub(super) fn for_stripped(&self, stripped: &[&Stripped]) -> Remedy {
        Remedy::new()
            .comment("If that is as you want it, delete the backup and its .deletion notes. To put it back:")
            .run(self.undo(stripped.iter().map(|it| it.backup.as_path())))
    }
}

pub(super) fn what_it_lacks(stripped: &Stripped) -> String {
    let verb = if stripped.is_certain {
        "has left"
    } else {
        "may have left"
    };
    format!(
        "an unfinished deletion {verb} it without {}",
        some_names(part_names(&stripped.lacks))
    )
}

pub fn part_names(parts: &Parts) -> Vec<String> {
    let protection = parts
        .termination_protection
        .then(|| "its stack's termination protection".to_owned());
    parts
        .policies
        .iter()
        .map(ToString::to_string)
        .chain(protection)
        .collect()
}

fn failed(cause: &Cause<Fault>, left: &Left<Damage>, stack: &str) -> String {
    let mut why = match cause {
        Cause::Fault(fault) => why_it_failed(&fault.why),
        Cause::NoEffect => "AWS accepted the deletion, but still shows the role".to_owned(),
        Cause::Abandoned => "the run was interrupted twice".to_owned(),
    };
    if let Cause::Fault(Fault {
        in_putting_back: Some(failure),
        ..
    }) = cause
        && !matches!(left, Left::AsItWas)
    {
        why += &format!("; and in putting things back, {failure}");
    }
    match left {
        Left::AsItWas => format!("not deleted, and as it was: {why}"),
        Left::Damaged(damage) => format!("{}: {why}", what_is_left(damage, stack)),
        Left::Unknown(None) => format!("it may be half deleted, and was not read back: {why}"),
        Left::Unknown(Some(failure)) => {
            format!("it may be half deleted, and could not be read back ({failure}): {why}")
        }
    }
}

fn why_it_failed(why: &Why) -> String {
    match why {
        Why::Call(failure) | Why::EndUnseen(Some(failure)) => failure.to_string(),
        Why::NoNote(error) => error.to_string(),
        Why::StackFailed(reasons) => reasons.clone(),
        Why::EndUnseen(None) => "the stack's deletion did not end in ten minutes".to_owned(),
    }
}

fn what_is_left(damage: &Damage, stack: &str) -> String {
    let role = if damage.is_role_gone {
        "the role is gone".to_owned()
    } else if damage.lacks.is_empty() {
        "the role still has all its policies".to_owned()
    } else {
        format!("half deleted, and without {}", some_names(part_names(&damage.lacks)))
    };
    match &damage.stack {
        StackLeft::Unchanged if damage.is_role_gone => format!("{role}, but stack {stack} remains"),
        StackLeft::Unchanged => role,
        StackLeft::Changed(status) => format!("{role}, and stack {stack} is {status}"),
        StackLeft::Gone => format!("{role}, and stack {stack} is deleted"),
    }
}

fn hint(cause: &Cause<Fault>) -> Option<String> {
    match cause {
        Cause::Fault(Fault {
            why: Why::Call(failure) | Why::EndUnseen(Some(failure)),
            ..
        }) => failure.hint(),
        Cause::Fault(Fault {
            why: Why::NoNote(error),
            ..
        }) => Some(error.hints.join(" ")),
        _ => None,
    }
}

/// Why, and what to do next.
fn skipped(skip: &Skip, stack: &str) -> (String, Option<&'static str>) {
    let judge_again = Some("Run this again to judge it as it is now.");
    match skip {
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
