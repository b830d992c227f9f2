//! From each ServiceAccount's diagnosis to its findings. Nothing here reads or words anything.

mod app;
mod binding;
mod case;
mod denials;
mod errors;
mod facts;
mod item;
mod node;
mod pod_identity;
mod pods;
mod problem;
mod rights;
mod role;
#[cfg(test)]
mod tests;
mod without_role;

use std::cell::RefCell;
use std::collections::BTreeSet;

use common::chain::TrustCures;
use common::diagnosis::Diagnoser;
pub use common::finding::Severity;
use common::flags::FailOn;
use common::inventory::Gaps;
use common::issuer::Issuer;
use common::observed::{self, Failure, Observed};
use common::run::Outcome;
use common::select::BadSelection;
use jiff::Timestamp;

pub use self::app::{AppState, Source, Symptom};
use self::case::Case;
pub use self::denials::{DeniedAction, DeniedBy, SecondRole};
pub use self::errors::{AppError, AppFault, Standing};
pub use self::facts::{EventError, LogErrors, Logs, Observation, PodName, Request, Simulation, StsQuestion, Want};
pub use self::item::{Affected, Check, Doubt, Fact, Finding, Item, Status};
pub use self::node::{Fallback, NoMetadata};
pub use self::problem::{Candidate, Code, Evidence, Link, Problem, StackOf, WouldNewPodsWork};

pub struct Explanation {
    pub items: Vec<Item>,
    pub issuer: Option<Issuer>,
    pub gaps: Vec<Failure>,
    pub unchecked: Vec<Failure>,
}

/// All that a judgement rests on.
struct Rules<'a> {
    request: &'a Request,
    observation: &'a Observation,
    diagnoser: Diagnoser<'a>,
    trust_cures: RefCell<TrustCures>,
    /// Besides those of the diagnoser.
    wants: RefCell<BTreeSet<Want>>,
}

/// The items as far as they are known, and the reads that they rest on. They are final once all of those were made.
pub fn judge(request: &Request, observation: &Observation, now: Timestamp) -> (Vec<Item>, BTreeSet<Want>) {
    let mut diagnoser = Diagnoser::of(&observation.readings, now);
    diagnoser.asks_for_stacks_by_name = !request.is_sweep();
    let rules = Rules {
        request,
        observation,
        diagnoser,
        trust_cures: RefCell::default(),
        wants: RefCell::default(),
    };
    let (selection, diagnoser) = (&request.selection, &rules.diagnoser);
    let mut items = Vec::new();
    for name in &selection.service_accounts(&observation.selected, diagnoser) {
        let diagnosis = diagnoser.diagnose(name, diagnoser.live(name), &observation.selected.targets);
        if selection.has_role_of(&diagnosis, diagnoser) {
            items.extend(Case::new(&rules, &diagnosis).judge());
        }
    }
    let mut wants = rules.wants.take();
    wants.extend(diagnoser.take_wants().into_iter().map(Want::Diagnosis));
    (items, wants)
}

pub fn conclude(
    request: &Request,
    observation: &Observation,
    items: Vec<Item>,
    now: Timestamp,
) -> Result<Explanation, BadSelection> {
    // A target's policies are a link of its chain. In a sweep they only guard a restart.
    let policies = observation
        .readings
        .further
        .has_policies
        .0
        .values()
        .filter(|_| !request.is_sweep());
    let mut needed = observation.gaps();
    needed.extend(policies.filter_map(Observed::failure).cloned());
    if request.logs == Logs::AskedFor {
        needed.extend(observation.app.0.gaps());
    }
    let gaps = observed::gaps(&needed);
    if items.is_empty() && gaps.is_empty() {
        request
            .selection
            .check(&observation.selected, &Diagnoser::of(&observation.readings, now))?;
    }
    let unchecked = observation
        .unchecked()
        .into_iter()
        .filter(|it| !gaps.contains(it))
        .collect();
    let issuer = observation.readings.cluster.identity.issuer.clone();
    Ok(Explanation {
        items,
        issuer,
        gaps,
        unchecked,
    })
}

impl Explanation {
    pub fn outcome(&self, fail_on: FailOn) -> Outcome {
        let mut findings = self.items.iter().flat_map(|item| &item.findings);
        Outcome {
            write_failed: false,
            has_gaps: !self.gaps.is_empty(),
            work_left: findings.any(|it| it.severity.fails(fail_on)),
        }
    }
}
