//! What else is worth knowing about a change: a paragraph for each cause.

use std::collections::BTreeSet;

use common::report::{Note, Remedy, by_cause, some_names};
use common::trust::{USUAL_QUOTA, size_for_quota};

use super::Wording;
use super::problems::names;
use crate::decide::{Fate, Item, Status, Verdict};

/// One more statement takes about 400 characters.
const NEARLY_FULL: usize = 1650;

fn those<'a>(items: &[&'a Item], is_so: impl Fn(&Item) -> bool) -> Option<Vec<&'a Item>> {
    let those: Vec<_> = items.iter().copied().filter(|item| is_so(item)).collect();
    (!those.is_empty()).then_some(those)
}

fn size_after(item: &Item) -> usize {
    let Verdict::Change(change) = &item.verdict else {
        return 0;
    };
    size_for_quota(&change.after)
}

impl Wording<'_> {
    pub(super) fn other_notes(&self, items: &[&Item]) -> Vec<Note> {
        let is_applied = |item: &Item| item.fate == Some(Fate::Applied);
        let changing = those(items, |item| item.change().is_some() || is_applied(item)).unwrap_or_default();
        let mut notes = Vec::new();
        if self.args.undo.is_empty() {
            notes.extend(about_other_stacks(items));
            notes.extend(about_namespaces(&changing));
            notes.extend(self.about_quota(&changing));
            notes.extend(about_owners(&changing));
            notes.extend(those(items, is_applied).map(|applied| self.about_backups(&applied)));
        }
        notes
    }

    fn about_quota(&self, changing: &[&Item]) -> Vec<Note> {
        let over = those(changing, |item| item.fate.is_none() && size_after(item) > USUAL_QUOTA).map(|items| {
            let message = format!(
                "{}: the policy would be over IAM's usual quota of {USUAL_QUOTA} characters, so the write may fail.",
                names(&items)
            );
            Note::new(message).remedy(self.for_full_policy(&items))
        });
        let near = those(changing, |item| {
            item.status() == Status::Add && (NEARLY_FULL..=USUAL_QUOTA).contains(&size_after(item))
        })
        .map(|items| {
            Note::new(format!(
                "{}: the policy is then near IAM's usual quota of {USUAL_QUOTA} characters.",
                names(&items)
            ))
        });
        over.into_iter().chain(near).collect()
    }

    fn about_backups(&self, applied: &[&Item]) -> Note {
        let backups = applied
            .iter()
            .filter_map(|item| item.backup.as_ref())
            .map(|path| path.display());
        let undo = self
            .with_backup_folder(self.destination.plugin("irsa retrust").flag("--undo").args(backups))
            .flag("--approve");
        let mut remedy = Remedy::new();
        if applied
            .iter()
            .any(|item| item.stack.is_some() && item.status() != Status::Drop)
        {
            remedy = remedy
                .comment("To bring back any missing ServiceAccounts:")
                .offer(self.destination.plugin("irsa restore"));
        }
        Note::new(format!("{}: changed, with a backup.", names(applied)))
            .remedy(remedy.comment("To put the old policy back:").offer(undo))
    }
}

/// Only for roles that this cluster has, or is to get.
fn about_other_stacks(items: &[&Item]) -> Vec<Note> {
    let at_stake = items.iter().filter(|item| item.status() != Status::Drop);
    let by_cluster = by_cause(at_stake.filter_map(|item| Some((&item.other_stack.as_ref()?.cluster, *item))));
    let note = |(cluster, items): (&String, Vec<&Item>)| {
        let stacks = some_names(items.iter().filter_map(|item| Some(&item.other_stack.as_ref()?.name)));
        Note::new(format!("{}: eksctl delete cluster {cluster} would delete the role too, with {stacks}.", names(&items)))
.remedy(Remedy::saying("Before that, set DeletionPolicy: Retain on all that such a stack has. The guide for a rebuilt cluster has the commands."))
    };
    by_cluster.into_iter().map(note).collect()
}

fn about_namespaces(changing: &[&Item]) -> Option<Note> {
    let missing: BTreeSet<_> = changing
        .iter()
        .flat_map(|item| &item.missing_namespaces)
        .map(String::as_str)
        .collect();
    let items = those(changing, |item| !item.missing_namespaces.is_empty())?;
    let namespaces = Vec::from_iter(missing).join(", ");
    Some(Note::new(format!(
        "These namespaces are admitted, and do not exist here: {namespaces}. Whoever creates one can use {}.",
        names(&items)
    )))
}

/// IAM does not record who manages a role, so for one without a stack this can only be a reminder.
fn about_owners(changing: &[&Item]) -> Vec<Note> {
    let stacked = those(changing, |item| item.stack.is_some()).map(|items| {
        let stacks = some_names(items.iter().filter_map(|item| item.stack.as_ref()).take(1));
        let more = if items.len() > 1 { " and the other stacks keep" } else { " keeps" };
        Note::new(format!("The template of {stacks}{more} the old trust policy. A stack that is created again from it puts the old text back."))
    });
    let others = those(changing, |item| item.stack.is_none())
        .map(|items| Note::new(format!("If Terraform, CDK or a stack manages {}, make the same change there, or its next run puts the old text back.", names(&items))));
    stacked.into_iter().chain(others).collect()
}
