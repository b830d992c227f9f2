//! What else is worth knowing about a repair: a paragraph for each cause.

use std::collections::BTreeSet;

use common::diagnosis::Trial;
use common::report::{Note, Remedy, by_cause, remedies, some_names};

use super::{Wording, names, pull_secrets};
use crate::decide::{Item, Owner, Rolled, Source, Status, Write, Written};

impl Wording<'_> {
    /// All but the items' own problems.
    pub(super) fn other_notes(&self, items: &[&Item]) -> Vec<Note> {
        let mut notes: Vec<_> = items.iter().filter_map(|item| self.about_drift(item)).collect();
        notes.extend(items.iter().filter_map(|item| self.about_association(item)));
        notes.extend(about_patterns(items));
        notes.extend(about_namespaces(items));
        notes.extend(about_creations(items));
        notes.extend(about_owners(items));
        notes.extend(self.about_workloads(items));
        notes
    }

    fn about_association(&self, item: &Item) -> Option<Note> {
        let note = Note::new(format!("{}: {}", item.wanted.name, untrusted_association(item)?));
        Some(note.remedy(self.for_trust(item)))
    }
}

pub(super) fn untrusted_association(item: &Item) -> Option<String> {
    let sentence =
        "Its association names a role that does not trust pods.eks.amazonaws.com, so new pods get no credentials.";
    item.judgement.is_association_untrusted.then(|| sentence.to_owned())
}

pub(super) fn warnings(items: &[&Item]) -> Vec<String> {
    let conflict = "The next helm upgrade, or other server-side apply, may need --force-conflicts";
    let mut warnings = Vec::new();
    let mut without_role = Vec::new();
    for item in items {
        let name = &item.wanted.name;
        let kept = item.kept_fields.iter();
        warnings.extend(
            kept.map(|failure| {
                format!("{name} is repaired, but its fields were not handed back: {failure}. {conflict}")
            }),
        );
        for restart in &item.restart {
            let Some(Rolled::Done { trial, kept_fields }) = &restart.rolled else {
                continue;
            };
            let workload = format!("{} in {}", restart.reference, name.namespace);
            let kept = kept_fields.iter();
            warnings.extend(kept.map(|failure| {
                format!("{workload} is restarted, but its fields were not handed back: {failure}. {conflict}")
            }));
            without_role.extend((*trial == Trial::GetsNoCredentials).then_some(workload));
        }
    }
    if !without_role.is_empty() {
        warnings.push(format!(
            "the webhook did not act, so the new pods of {} may have no role",
            some_names(without_role)
        ));
    }
    warnings
}

fn those<'a>(items: &[&'a Item], is_so: impl Fn(&Item) -> bool) -> Option<Vec<&'a Item>> {
    let those: Vec<_> = items.iter().copied().filter(|item| is_so(item)).collect();
    (!those.is_empty()).then_some(those)
}

fn is_created(item: &Item) -> bool {
    matches!(item.judgement.write, Some(Write::Create { .. })) && !matches!(item.written, Written::Failed(_))
}

fn about_patterns(items: &[&Item]) -> Option<Note> {
    let items = those(items, |item| item.judgement.is_outside_pattern)?;
    Some(Note::new(format!(
        "{}: its stack was made with a subjectPattern that leaves out this name, so the role turns it away. \
         Nothing is restarted for it.",
        names(&items)
    )))
}

fn about_namespaces(items: &[&Item]) -> Option<Note> {
    let items = those(items, |item| is_created(item) && item.judgement.creates_namespace())?;
    let is_done = items.iter().any(|item| item.written == Written::Done);
    let namespaces: BTreeSet<_> = items.iter().map(|item| &item.wanted.name.namespace).collect();
    let tense = if is_done { "created too" } else { "will be created too" };
    Some(Note::new(format!("Namespace {}: {tense}.", some_names(namespaces))))
}

fn about_creations(items: &[&Item]) -> Vec<Note> {
    let Some(created) = those(items, is_created) else {
        return Vec::new();
    };
    let mut notes = Vec::new();
    let with_secrets = created.iter().filter(|item| !pull_secrets(item).is_empty());
    for (secrets, items) in by_cause(with_secrets.map(|item| (pull_secrets(item), *item))) {
        notes.push(Note::new(format!(
            "{}: it gets back the imagePullSecrets that its pods have: {}.",
            names(&items),
            secrets.join(", ")
        )));
    }
    if let Some(items) = those(&created, |item| item.judgement.had_no_automount) {
        let note = Note::new(format!(
            "{}: its pods show that it had automountServiceAccountToken: false.",
            names(&items)
        ));
        notes.push(note.remedy(Remedy::saying(
            "Set that again, or new pods get a token for the API server.",
        )));
    }
    let upgrade = if created.iter().all(|item| item.judgement.may_be_in_a_chart) {
        "can upgrade as before, but"
    } else {
        "may need --force-conflicts to upgrade, and"
    };
    let mut chart = Note::new(format!(
        "{}: a chart that has it {upgrade} a new install needs it deleted first.",
        names(&created)
    ));
    if created
        .iter()
        .any(|item| item.wanted.source == Source::Stack && item.written == Written::No)
    {
        let advice = "Stacks do not record roleOnly. To leave it to a chart, pass the eksctl config file with -f, or add --existing-only.";
        chart = chart.remedy(Remedy::saying(advice));
    }
    notes.push(chart);
    notes
}

fn about_owners(items: &[&Item]) -> Vec<Note> {
    let at_stake = items
        .iter()
        .filter(|item| item.judgement.write.is_some() || item.judgement.status == Status::Conflict);
    let groups = by_cause(at_stake.filter_map(|item| Some((item.judgement.owner.as_ref()?, *item))));
    groups
        .into_iter()
        .map(|(owner, items)| about_owner(owner, &items))
        .collect()
}

fn about_owner(owner: &Owner, items: &[&Item]) -> Note {
    let role = match items {
        [only] => only.judgement.role.as_ref(),
        _ => None,
    };
    let mut fix = remedies::lasting_annotation(owner, role);
    if matches!(owner, Owner::FluxKustomization(_) | Owner::ArgoCd(_)) {
        fix += ". -o manifest prints it";
    }
    Note::new(format!("{}: {owner} manages it, and may undo a repair.", names(items)))
        .remedy(Remedy::saying(format!("For a lasting fix, {fix}.")))
}
