//! A paragraph for each cause: the roles that share it, their evidence, and what became of them.

use common::report::{Format, Note, Remedy, by_cause, count, some_names};

use super::evidence::{self, Detail};
use super::{Wording, advice, saved_plan};
use crate::decide::{Dangling, Evidence, Item, Plan, Reason};

/// What roles must share to be spoken of together.
#[derive(PartialEq)]
struct Cause {
    evidence: Vec<String>,
    standing: Vec<String>,
    is_restored_from_stack: bool,
    retrust: Option<(String, common::chain::Source)>,
}

impl Wording<'_> {
    /// Healthy roles are left out, unless they were asked for by name.
    pub(super) fn is_notable(&self, item: &Item) -> bool {
        let is_misspelt = item
            .evidence
            .iter()
            .any(|it| matches!(it, Evidence::Annotated { misspelt: Some(_), .. }));
        item.reason != Reason::Used
            || is_misspelt
            || item.was_spared
            || item.lapse.is_some()
            || self.stripped_role(item).is_some()
            || !self.settings.request.named.is_empty()
    }

    pub(super) fn notes(&self, plan: &Plan) -> Vec<Note> {
        let cause = |item: &Item| Cause {
            evidence: evidence::sentences(item, Detail::General),
            standing: item
                .hold
                .iter()
                .map(advice::why_held)
                .chain(self.what_happened(item))
                .collect(),
            is_restored_from_stack: advice::is_restored_from_stack(item),
            retrust: item.retrust.clone(),
        };
        let notable = plan.items.iter().filter(|item| self.is_notable(item));
        let groups = by_cause(notable.map(|item| (cause(item), item)));
        let mut notes: Vec<_> = groups
            .into_iter()
            .filter_map(|(cause, items)| self.about_roles(cause, &items))
            .collect();
        if !plan.dangling.is_empty() {
            notes.push(self.about_dangling(&plan.dangling.iter().collect::<Vec<_>>()));
        }

        notes
    }

    fn about_roles(&self, cause: Cause, items: &[&Item]) -> Option<Note> {
        let names = some_names(items.iter().map(|item| item.arn.name()));
        let note = match items {
            // The wide table has the evidence already.
            _ if self.settings.args.output == Format::Wide => Note::new(format!("{names}:")),
            [only] => Note::new(format!("{names}:")).details(evidence::sentences(only, Detail::Full)),
            _ => Note::new(format!("{names} (-o wide has the evidence for each):")).details(cause.evidence),
        };
        let note = note.details(cause.standing).remedy(self.remedy(items));
        (!note.details.is_empty() || !note.remedy.is_empty()).then_some(note)
    }

    pub(super) fn remedy(&self, items: &[&Item]) -> Remedy {
        match items.first().and_then(|item| item.lapse.as_ref()) {
            Some(lapse) => saved_plan::for_lapse(lapse),
            None => self.after_deletion(items).and(self.advice(items)),
        }
    }

    fn about_dangling(&self, dangling: &[&Dangling]) -> Note {
        let line = |it: &&Dangling| format!("ServiceAccount {} names {}", it.service_account, it.role);
        let note = match dangling {
            [only] => Note::new(format!("{}, which does not exist.", line(only))),
            _ => Note::new(format!(
                "{} name roles that do not exist:",
                count(dangling.len(), "ServiceAccount")
            ))
            .examples(dangling.iter().map(line)),
        };
        note.remedy(self.for_dangling(dangling))
    }
}
