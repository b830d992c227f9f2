//! The rules. Nothing here reads, writes or words anything.

mod cure;
mod drift;
mod facts;
mod judge;
mod judgement;
mod plan;
mod pod_identity;
mod restart;
#[cfg(test)]
mod tests;
mod waiting;
mod wanted;

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;

use common::chain::TrustCures;
use common::diagnosis::{self, Diagnoser, is_eks};
use common::filter::Filter;
use common::inventory::{Cluster, Gaps, PODS};
pub use common::inventory::{MANAGED_BY, Owner};
use common::observed::{self, Failure, Kind};
use jiff::Timestamp;

pub use self::cure::Cure;
pub use self::drift::{Drift, Lack};
pub use self::facts::{FailedStack, Observation, PolicyCheck, Request, Want};
pub use self::judgement::{CurrentRole, Judgement, Metadata, NameProblem, Reason, Status, Write};
pub use self::plan::{Item, Plan, Repair, Rolled, Written};
pub use self::restart::{Need, NotRolled, Restart, Withheld};
pub use self::waiting::{Delay, Goal, Waiting};
pub use self::wanted::{Source, Wanted};

/// All that a judgement rests on. `apply` keeps it, to judge again after a conflict.
pub struct Rules<'a> {
    pub request: &'a Request,
    observation: &'a Observation,
    diagnoser: Diagnoser<'a>,
    /// Besides those of the diagnoser.
    wants: RefCell<BTreeSet<Want>>,
    /// Where a chart is seen. The cluster is searched once, and only if something is to be created.
    chart_namespaces: OnceCell<BTreeSet<String>>,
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
        Self {
            request,
            observation,
            diagnoser: Diagnoser::of(&observation.readings, now),
            wants: RefCell::default(),
            chart_namespaces: OnceCell::new(),
        }
    }

    /// The same rules for a later reading of the cluster.
    pub fn on<'b>(&'b self, cluster: &'b Cluster, now: Timestamp) -> Rules<'b> {
        let diagnoser = Diagnoser::new(self.diagnoser.inventory, cluster, self.diagnoser.further, now);
        Rules {
            request: self.request,
            observation: self.observation,
            diagnoser,
            wants: RefCell::default(),
            chart_namespaces: OnceCell::new(),
        }
    }

    pub fn cluster(&self) -> &'a Cluster {
        self.diagnoser.cluster
    }

    pub fn now(&self) -> Timestamp {
        self.diagnoser.now
    }

    /// The items as far as they are known, and the reads that they rest on. They are final once all of those were made.
    pub fn items(&self) -> (Vec<Item>, BTreeSet<Want>) {
        // A ServiceAccount may lose its annotation before it is written, and is then judged again.
        if !is_eks(&self.diagnoser.cluster.identity) {
            self.diagnoser.want(diagnosis::Want::WebhookMap);
        }
        let mut trust_cures = TrustCures::default();
        let items = self
            .wanted()
            .into_iter()
            .map(|wanted| self.item(wanted, &mut trust_cures))
            .collect();
        let mut wants = self.wants.take();
        wants.extend(self.diagnoser.take_wants().into_iter().map(Want::Diagnosis));
        (items, wants)
    }

    fn item(&self, wanted: Wanted, trust_cures: &mut TrustCures) -> Item {
        let live = self.live(&wanted.name);
        let judgement = self.judge(&wanted, live);
        let (restart, rolling_out) = self.restarts(&wanted.name, &judgement, live);
        Item {
            cure: self.cure(&wanted, &judgement, trust_cures),
            stack_failure: self.stack_failure(&judgement),
            drift: self.drift(&judgement),
            restart,
            rolling_out,
            waiting: Vec::new(),
            written: Written::No,
            kept_fields: None,
            wanted,
            judgement,
        }
    }

    fn want(&self, want: Want) {
        self.wants.borrow_mut().insert(want);
    }

    pub fn plan(&self, items: Vec<Item>) -> Result<Plan, BadSelection> {
        if items.is_empty() && self.diagnoser.inventory.home.roles.failure().is_none() {
            self.check_selection()?;
        }
        let excused = self.excused_failures(&items);
        let mut gaps = self.observation.gaps();
        gaps.retain(|failure| !excused.contains(failure));
        Ok(Plan {
            not_looked_at: self.not_looked_at(&items),
            unchecked: observed::gaps(self.observation.unchecked().iter().chain(&excused)),
            is_interrupted: false,
            items,
            gaps,
        })
    }

    /// The failed reads that only the diagnosis asks for. A repair does not rest on them.
    fn excused_failures(&self, items: &[Item]) -> Vec<Failure> {
        let cluster = self.diagnoser.cluster;
        let lacks_a_template = items
            .iter()
            .flat_map(|item| &item.restart)
            .any(|it| it.roll == Err(NotRolled::TemplateUnread));
        let is_all_well = items
            .iter()
            .all(|item| matches!(item.judgement.status, Status::Ok | Status::Skipped));
        let controllers = cluster
            .workloads
            .iter()
            .filter(|(kind, _)| **kind != PODS && !lacks_a_template);
        let of_controllers = controllers
            .filter_map(|(_, listing)| listing.failure())
            .filter(|it| is_all_well || it.kind == Kind::Denied);
        let of_associations = cluster.associations.seen().filter_map(|it| it.roles.failure());
        of_controllers
            .chain(of_associations)
            .chain(&self.diagnoser.further.failures)
            .cloned()
            .collect()
    }

    /// The annotated ServiceAccounts in the selection that no stack is for.
    fn not_looked_at(&self, items: &[Item]) -> usize {
        if self.request.declared.is_some() {
            return 0;
        }
        let judged: BTreeSet<_> = items.iter().map(|it| &it.wanted.name).collect();
        let annotated = self
            .diagnoser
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
        let without_filter = Request {
            filter: Filter::default(),
            ..request.clone()
        };
        let unfiltered = Rules::new(&without_filter, self.observation, self.diagnoser.now).wanted();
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
