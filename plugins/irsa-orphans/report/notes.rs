//! A paragraph for each role that needs one: its evidence, and what became of it.

use std::collections::{BTreeMap, BTreeSet};

use common::output::terminal::{Note, hint, say};
use common::output::text::{count, quote};
use common::service_account::ROLE_ANNOTATION;

use super::{advice, evidence};
use crate::apply::{Deletion, Fault, Skip, Stop};
use crate::decide::{Change, Evidence, Item, KEEP_TAG, Plan, Reason, Verdict};
use crate::settings::Settings;

/// Healthy roles are left out, unless they were asked for by name.
pub(super) fn is_notable(settings: &Settings, item: &Item) -> bool {
    let misspelt = item.evidence.iter().any(|it| matches!(it, Evidence::Annotated { misspelt: Some(_), .. }));
    item.reason != Reason::Used || misspelt || item.spared || !settings.request.named.is_empty()
}

pub(super) fn print(settings: &Settings, plan: &Plan, items: &[(&Item, Option<&Deletion>)]) {
    // One unread cluster can leave hundreds of roles unknown for the same reason. It is said once.
    let mut unknown = BTreeMap::<_, Vec<_>>::new();
    for (item, deletion) in items.iter().filter(|(item, _)| is_notable(settings, item)) {
        if item.reason.verdict() == Verdict::Unknown && !item.spared {
            unknown.entry(evidence::sentences(item)).or_default().push(*item);
        } else {
            paragraph(settings, item.arn.name(), item, *deletion);
        }
    }
    for alike in unknown.values() {
        let others =
            if alike.len() > 1 { format!(" and {}", count(alike.len() - 1, "other role")) } else { String::new() };
        paragraph(settings, &format!("{}{others}", alike[0].arn.name()), alike[0], None);
    }
    for (file, cluster) in &plan.stray_files {
        say("");
        say(&format!("{file} is for the cluster {cluster}, which was not read."));
    }
    let backed_up = settings.request.backed_up.iter().map(|arn| arn.name());
    let unlisted = backed_up.filter(|name| plan.items.iter().all(|item| item.arn.name() != *name));
    for name in unlisted.filter(|name| settings.request.selects(name)).collect::<BTreeSet<_>>() {
        say("");
        say(&format!("{name} has been deleted already, and has a backup."));
    }
    for dangling in &plan.dangling {
        say("");
        say(&format!("ServiceAccount {} names {}, which does not exist.", dangling.account, dangling.role_arn));
        let place = format!(
            "{} -n {}{}",
            quote(&dangling.account.name),
            quote(&dangling.account.namespace),
            settings.pointers(Some(&dangling.context)).kubectl
        );
        hint(&format!(
            "create the role, or drop the annotation: kubectl annotate serviceaccount {place} {ROLE_ANNOTATION}-"
        ));
    }
    for provider in plan.dead_providers.iter().flatten() {
        say("");
        say(&format!("The cluster of OIDC provider {provider} is gone."));
        let aws = settings.pointers(None).aws;
        hint(&format!(
            "once no role trusts it: aws iam delete-open-id-connect-provider --open-id-connect-provider-arn {} {aws}",
            quote(provider)
        ));
    }
}

fn paragraph(settings: &Settings, title: &str, item: &Item, deletion: Option<&Deletion>) {
    say("");
    say(&format!("{title}:"));
    evidence::sentences(item).iter().for_each(|sentence| say(&format!("  {sentence}")));
    let deleted = deletion
        .filter(|it| it.result.is_ok())
        .map(|it| Note::new("deleted").hint(format!("to bring it back: {}", undo(settings, it))));
    let held = item.hold.map(|hold| advice::held(settings, item, hold));
    for note in [held, deleted, not_deleted(settings, item, deletion)].into_iter().flatten() {
        say(&format!("  {}", note.message));
        note.hints.iter().for_each(|text| hint(text));
    }
    item.evidence
        .iter()
        .filter(|it| it.reason() == item.reason)
        .find_map(|it| advice::next_step(settings, item, it))
        .iter()
        .for_each(|text| hint(text));
}

fn undo(settings: &Settings, deletion: &Deletion) -> String {
    let profile = settings.pointers(None).profile;
    let backup = deletion.backup.as_ref().map(|path| quote(path.display())).unwrap_or_default();
    format!("kubectl irsa orphans{profile} --undo {backup} --approve")
}

/// Why a deletion that was planned did not happen.
pub(super) fn not_deleted(settings: &Settings, item: &Item, deletion: Option<&Deletion>) -> Option<Note> {
    let Some(deletion) = deletion else {
        return item.spared.then(|| Note::new("skipped: a second look at the clusters spared it"));
    };
    let stack = item.stack.as_deref().unwrap_or_default();
    let either_way = format!("run this again to finish, or make it whole: {}", undo(settings, deletion));
    Some(match deletion.result.as_ref().err()? {
        Stop::Skipped(skip) => skipped(skip, stack),
        Stop::Failed(Fault::Whole(failure)) => {
            Note { message: format!("not deleted, and as it was: {failure}"), ..failure.clone().into() }
        }
        Stop::Failed(Fault::NoBackup(error)) => Note { message: format!("not deleted: {error}"), ..error.clone() },
        Stop::Failed(Fault::HalfDone(first, second)) => {
            Note::new(format!("half deleted: {first}; and in putting it back, {second}")).hint(either_way)
        }
        Stop::Failed(Fault::StackFailed(why)) => {
            Note::new(format!("stack {stack} is DELETE_FAILED: {why}")).hint(format!("mend that and {either_way}"))
        }
        Stop::Failed(Fault::Unfinished(failure)) => {
            let why = failure.as_ref().map(|failure| format!(": {failure}")).unwrap_or_default();
            Note::new(format!("the deletion of stack {stack} was started, but its end was not seen{why}"))
                .hint("run this again to see where it stands")
        }
    })
}

fn skipped(skip: &Skip, stack: &str) -> Note {
    let note = |why: &str| Note::new(format!("skipped: {why}"));
    let judge_again = "run this again to judge it afresh";
    match skip {
        Skip::Interrupted => note("the run was interrupted before its turn").hint("run this again to go on"),
        Skip::AlreadyGone => note("somebody else has deleted it"),
        Skip::Changed(Change::Id) => note("it has just been re-created").hint(judge_again),
        Skip::Changed(Change::Trust) => note("its trust policy has just changed").hint(judge_again),
        Skip::Changed(Change::LastUse) => note("it has just been used").hint("CloudTrail shows by whom"),
        Skip::Changed(Change::KeepTag) => note(&format!("it has just been tagged {KEEP_TAG}")),
        Skip::InInstanceProfile(profile) => note(&format!("instance profile {profile} holds it"))
            .hint("if no instance needs it, take it out of that profile"),
        Skip::StackGone => note(&format!("stack {stack} has just been deleted")).hint(judge_again),
        Skip::StackBusy(status) => {
            note(&format!("stack {stack} is {status}")).hint("run this again when that has ended")
        }
        Skip::StackHolds(resource) => {
            note(&format!("stack {stack} also holds {resource}")).hint("if that can go too, delete the stack by hand")
        }
        Skip::StackRetainsRole => {
            note(&format!("stack {stack} would retain the role")).hint("delete the stack by hand, then name the role")
        }
        Skip::StackNotUnderstood => note(&format!("stack {stack} is not as eksctl makes them"))
            .hint("look at its template, and delete it by hand"),
    }
}
