//! The items, what came of each, and the exit status.

use std::collections::BTreeMap;

use common::diagnosis::Trial;
use common::observed::{self, Failure};
use common::run::Outcome;

use super::{Cure, Drift, Goal, Judgement, Restart, Status, Waiting, Wanted, Withheld, Write};

#[derive(Clone, Debug)]
pub struct Plan {
    pub items: Vec<Item>,
    /// Annotated ServiceAccounts that no stack is for.
    pub not_looked_at: usize,
    pub gaps: Vec<Failure>,
    pub unchecked: Vec<Failure>,
    /// Ctrl-C came before all was done.
    pub is_interrupted: bool,
}

#[derive(Clone, Debug)]
pub struct Item {
    pub wanted: Wanted,
    pub judgement: Judgement,
    /// For a blocked item whose fault is in AWS.
    pub cure: Option<Cure>,
    /// CloudFormation's reasons.
    pub stack_failure: Vec<String>,
    pub drift: Drift,
    pub restart: Vec<Restart>,
    /// Workloads whose stale pods a rollout is already replacing.
    pub rolling_out: Vec<String>,
    pub waiting: Vec<Waiting>,
    pub written: Written,
    /// Why the patched fields could not be handed back to their manager.
    pub kept_fields: Option<Failure>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Written {
    No,
    Done,
    Failed(Failure),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rolled {
    Done { trial: Trial, kept_fields: Option<Failure> },
    Withheld(Withheld),
    Failed(Failure),
}

/// What `apply` did about one item.
pub struct Repair {
    /// The last one. After a concurrent edit it is not the plan's.
    pub judgement: Judgement,
    pub written: Written,
    pub kept_fields: Option<Failure>,
    /// By `deployment/web`.
    pub rolled: BTreeMap<String, Rolled>,
}

impl Item {
    /// Whether the ServiceAccount is as it should be now.
    pub fn is_well(&self) -> bool {
        self.judgement.is_well() || (self.written == Written::Done && self.judgement.ends_well())
    }

    fn after(mut self, mut repair: Repair) -> Self {
        if !repair.judgement.ends_well() {
            self.restart.clear();
        }
        for restart in &mut self.restart {
            restart.rolled = repair.rolled.remove(&restart.reference);
        }
        Self {
            judgement: repair.judgement,
            written: repair.written,
            kept_fields: repair.kept_fields,
            ..self
        }
    }

    fn rolled(&self) -> impl Iterator<Item = &Rolled> {
        self.restart.iter().filter_map(|restart| restart.rolled.as_ref())
    }

    fn has_failed_write(&self) -> bool {
        let has_failed = |it: &Rolled| {
            matches!(
                it,
                Rolled::Failed(_)
                    | Rolled::Done {
                        kept_fields: Some(_),
                        ..
                    }
            )
        };
        // The right to create a ServiceAccount is enough to put one back.
        let is_patched = matches!(self.judgement.write, Some(Write::Patch { .. }));
        matches!(self.written, Written::Failed(_))
            || (is_patched && self.kept_fields.is_some())
            || self.rolled().any(has_failed)
    }

    fn has_work_left(&self) -> bool {
        let is_settled = self.written == Written::Done || matches!(self.judgement.status, Status::Ok | Status::Skipped);
        !is_settled
            || !self.drift.lacks.is_empty()
            || !self.waiting.is_empty()
            || self.rolled().any(|rolled| matches!(rolled, Rolled::Withheld(_)))
    }
}

impl Plan {
    pub fn after(mut self, repairs: Vec<Repair>) -> Self {
        self.items = self
            .items
            .into_iter()
            .zip(repairs)
            .map(|(item, repair)| item.after(repair))
            .collect();
        for rolled in self.items.iter().flat_map(Item::rolled) {
            match rolled {
                Rolled::Withheld(Withheld::Trial(Trial::NoAnswer(failure))) => self.gaps.push(failure.clone()),
                Rolled::Done {
                    trial: Trial::NotPossible(Some(failure)),
                    ..
                } => self.unchecked.push(failure.clone()),
                _ => {}
            }
        }
        Self {
            gaps: observed::gaps(&self.gaps),
            unchecked: observed::gaps(&self.unchecked),
            ..self
        }
    }

    pub fn after_wait(mut self, goal: Goal, waiting: Vec<Waiting>) -> Self {
        for item in &mut self.items {
            item.waiting = waiting
                .iter()
                .filter(|it| it.service_account == item.wanted.name)
                .cloned()
                .collect();
            if goal == Goal::Working && item.is_well() {
                // Whoever replaced their pods, the others need nothing now.
                let is_waiting = |reference: &String| {
                    waiting
                        .iter()
                        .any(|it| it.service_account == item.wanted.name && it.reference == *reference)
                };
                item.restart
                    .retain(|restart| restart.rolled.is_some() || is_waiting(&restart.reference));
                item.rolling_out.retain(is_waiting);
            }
        }
        self
    }

    pub fn outcome(&self) -> Outcome {
        Outcome {
            write_failed: self.is_interrupted || self.items.iter().any(Item::has_failed_write),
            has_gaps: !self.gaps.is_empty(),
            work_left: self.items.iter().any(Item::has_work_left),
        }
    }
}
