//! The rules. Nothing here reads, writes or words anything.

mod credentials;
mod cure;
mod drift;
mod facts;
mod judge;
mod judgement;
mod last_check;
mod plan;
mod pod_identity;
mod reads;
mod restart;
#[cfg(test)]
mod tests;
mod waiting;
mod wanted;
use std::collections::BTreeSet;

use common::chain::TrustCures;
use common::filter::Filter;
use common::inventory::Gaps;
pub use common::inventory::{MANAGED_BY, Owner};
use common::pods::Workloads;
use jiff::Timestamp;

pub use self::credentials::Credentials;
pub use self::cure::Cure;
pub use self::drift::{Drift, Lack};
pub use self::facts::{FailedStack, Observation, PolicyCheck, Request};
pub use self::judgement::{CurrentRole, Judgement, Metadata, NameProblem, Reason, Status, Write};
pub use self::last_check::{Trial, Withheld, check_trial, check_workload};

pub use self::plan::{Item, Plan, Repair, Rolled, Written};
pub use self::restart::{Need, NotRolled, Restart};
pub use self::waiting::{Delay, Waiting};
pub use self::wanted::{Source, Wanted, wanted};

/// All that a judgement rests on. `apply` keeps it, to judge again after a conflict.
pub struct Rules<'a> {
    pub request: &'a Request,
    observation: &'a Observation,
    workloads: Workloads<'a>,
    now: Timestamp,
}

/// A `--name` or `--include` that selects nothing is a mistake, and must not pass for a clean result.
#[derive(Debug)]
pub enum BadSelection {
    NothingIncluded(Box<Filter>),
    AllExcluded { name: String },
    NoSuchName(Box<Request>),
}

impl<'a> Rules<'a> {
    pub fn new(request: &'a Request, observation: &'a Observation, now: Timestamp) -> Self {
        let workloads = Workloads::new(&observation.cluster.workloads, Some(&observation.more_controllers.0));
        Self {
            request,
            observation,
            workloads,
            now,
        }
    }

    pub fn plan(&self, wanted: Vec<Wanted>) -> Result<Plan, BadSelection> {
        if wanted.is_empty() && self.observation.inventory.home.roles.failure().is_none() {
            self.check_selection()?;
        }
        let not_looked_at = self.not_looked_at(&wanted);
        let mut trust_cures = TrustCures::default();
        let mut items = Vec::with_capacity(wanted.len());
        for wanted in wanted {
            let live = self.live(&wanted.name);
            let judgement = self.judge(&wanted, live);
            let (restart, rolling_out) = self.restarts(&wanted.name, &judgement, live);
            items.push(Item {
                cure: self.cure(&wanted, &judgement, &mut trust_cures),
                stack_failure: self.stack_failure(&judgement),
                drift: self.drift(&judgement),
                restart,
                rolling_out,
                waiting: Vec::new(),
                written: Written::No,
                kept_fields: None,
                wanted,
                judgement,
            });
        }
        Ok(Plan {
            items,
            not_looked_at,
            gaps: self.observation.gaps(),
            unchecked: self.observation.unchecked(),
        })
    }

    /// The annotated ServiceAccounts in the selection that no stack is for.
    fn not_looked_at(&self, wanted: &[Wanted]) -> usize {
        if self.request.declared.is_some() {
            return 0;
        }
        let judged: BTreeSet<_> = wanted.iter().map(|it| &it.name).collect();
        let annotated = self
            .observation
            .cluster
            .service_accounts
            .seen()
            .filter(|(_, live)| live.role().is_some());
        annotated
            .filter(|(name, _)| self.request.covers(name) && !judged.contains(name))
            .count()
    }

    /// For a request that selects nothing.
    fn check_selection(&self) -> Result<(), BadSelection> {
        let request = self.request;
        let unfiltered = wanted(
            &Request {
                filter: Filter::default(),
                ..request.clone()
            },
            self.observation,
        );
        if request.name.is_some() && unfiltered.is_empty() {
            return Err(BadSelection::NoSuchName(request.clone().into()));
        }
        if !request
            .filter
            .includes_any(unfiltered.iter().map(|it| it.name.to_string()))
        {
            return Err(BadSelection::NothingIncluded(request.filter.clone().into()));
        }
        request
            .name
            .clone()
            .map_or(Ok(()), |name| Err(BadSelection::AllExcluded { name }))
    }
}
