//! From each ServiceAccount's diagnosis to its findings. Nothing here reads or words anything.

mod binding;
mod case;
mod facts;
mod item;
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
use common::observed::{self, Failure, Observed};
use common::run::Outcome;
use common::select::BadSelection;
use jiff::Timestamp;

use self::case::Case;
pub use self::facts::{Observation, Request, StsQuestion, Want};
pub use self::item::{Affected, Check, Doubt, Fact, Finding, Item, Status};
pub use self::problem::{Candidate, Code, Evidence, Link, Problem, StackOf, WouldNewPodsWork};

pub struct Explanation {
    pub items: Vec<Item>,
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
    let gaps = observed::gaps(observation.gaps().iter().chain(policies.filter_map(Observed::failure)));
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
    Ok(Explanation { items, gaps, unchecked })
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
