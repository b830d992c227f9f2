//! The rules. Nothing here reads or words anything.

mod binding;
mod case;
mod facts;
mod item;
mod pod_identity;
mod pods;
mod problem;
mod rights;
mod role;
mod routes;
mod runner;
mod targets;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};

use common::chain::TrustCures;
use common::filter::Filter;
use common::flags::FailOn;
use common::inventory::{Association, Gaps, Listing, Role};
use common::observed::Failure;
use common::pods::Workloads;
use common::run::Outcome;
use common::service_account::ServiceAccountName;
use jiff::Timestamp;

use self::case::Case;
pub use self::facts::{AGENT, FromEks, KEDA_OPERATOR, Observation, Request, StsQuestion, Want};
pub use self::item::{Check, Doubt, Fact, Finding, Item, Prospect, Route, Status, Via};
pub use self::problem::{Candidate, Code, Excuse, Held, Link, Problem, Severity, Sign, StackOf, VariableCure};
pub use self::runner::{Affected, Renewal};
pub use self::targets::{Found, KINDS_OF_A_BARE_NAME, Target, find_target, service_accounts_of};

pub struct Diagnosis {
    pub items: Vec<Item>,
    pub gaps: Vec<Failure>,
    pub unchecked: Vec<Failure>,
}

/// A selection of nothing is a mistake, and must not pass for a clean result.
#[derive(Debug)]
pub enum BadRequest {
    NoTarget {
        target: Box<Target>,
        namespace: String,
        near_miss: Option<String>,
        elsewhere: BTreeSet<String>,
    },
    NoNamespace {
        name: String,
        others: Vec<String>,
    },
    Unreadable(Failure),
    NothingIncluded(Box<Filter>),
    NothingSelected(String),
    /// With the names of the roles that ServiceAccounts do have.
    NoSuchRole {
        name: String,
        others: BTreeSet<String>,
    },
}

/// All that a judgement rests on.
struct Rules<'a> {
    request: &'a Request,
    observation: &'a Observation,
    workloads: Workloads<'a>,
    associations: HashMap<&'a ServiceAccountName, &'a Association>,
    /// The roles of the run's account whose trust policy names a ServiceAccount exactly, on this issuer.
    trusted_by: HashMap<ServiceAccountName, Vec<&'a Role>>,
    now: Timestamp,
}

/// The items as far as they are known, and the reads that they rest on. They are final once all of those were made.
pub fn judge(request: &Request, observation: &Observation, now: Timestamp) -> (Vec<Item>, BTreeSet<Want>) {
    Rules::new(request, observation, now).judge_all()
}

pub fn diagnose(
    request: &Request,
    observation: &Observation,
    items: Vec<Item>,
    now: Timestamp,
) -> Result<Diagnosis, BadRequest> {
    let gaps = observation.gaps();
    if items.is_empty() && gaps.is_empty() {
        Rules::new(request, observation, now).check_selection()?;
    }
    let unchecked = observation
        .unchecked()
        .into_iter()
        .filter(|it| !gaps.contains(it))
        .collect();
    Ok(Diagnosis { items, gaps, unchecked })
}

impl Diagnosis {
    pub fn outcome(&self, fail_on: FailOn) -> Outcome {
        let least = if fail_on == FailOn::Error {
            Severity::Error
        } else {
            Severity::Warning
        };
        let mut findings = self.items.iter().flat_map(|item| &item.findings);
        Outcome {
            write_failed: false,
            has_gaps: !self.gaps.is_empty(),
            work_left: findings.any(|it| it.severity >= least),
        }
    }
}

impl<'a> Rules<'a> {
    fn new(request: &'a Request, observation: &'a Observation, now: Timestamp) -> Self {
        let cluster = &observation.cluster;
        let mut trusted_by = HashMap::<_, Vec<&Role>>::new();
        for (_, role) in observation.inventory.home.roles.seen() {
            let here = role
                .trust
                .grants()
                .into_iter()
                .filter(|grant| cluster.identity.has_issuer(&grant.issuer));
            for name in here.flat_map(|grant| grant.named).collect::<BTreeSet<_>>() {
                trusted_by.entry(name).or_default().push(role);
            }
        }
        let associations = cluster
            .associations
            .seen()
            .map(|it| (&it.service_account, it))
            .collect();
        Self {
            request,
            observation,
            workloads: Workloads::new(&cluster.workloads, None),
            associations,
            trusted_by,
            now,
        }
    }

    fn judge_all(&self) -> (Vec<Item>, BTreeSet<Want>) {
        let (mut items, mut wants, mut trust_cures) = (Vec::new(), BTreeSet::new(), TrustCures::default());
        for name in self.names().iter().filter(|name| self.is_selected(name)) {
            items.extend(Case::new(self, name, &mut wants, &mut trust_cures).judge());
        }
        if !self.observation.has_aws {
            wants.retain(|want| !matches!(want, Want::Eks(_)));
        }
        (items, wants)
    }

    fn names(&self) -> BTreeSet<ServiceAccountName> {
        let Observation {
            cluster,
            targets,
            namespace,
            ..
        } = self.observation;
        if !self.request.is_sweep() {
            return service_accounts_of(targets, cluster);
        }
        let existing = cluster.service_accounts.seen().map(|(name, _)| name);
        let associated = self
            .associations
            .keys()
            .copied()
            .filter(|name| namespace.as_ref().is_none_or(|it| *it == name.namespace));
        existing
            .chain(self.workloads.service_accounts())
            .chain(associated)
            .cloned()
            .collect()
    }

    fn is_selected(&self, name: &ServiceAccountName) -> bool {
        let has_labels = || {
            self.observation
                .selected
                .iter()
                .flat_map(Listing::seen)
                .any(|it| it == name)
        };
        self.request.filter.admits(&name.to_string()) && (self.request.selector.is_none() || has_labels())
    }

    /// For a sweep that has no item.
    fn check_selection(&self) -> Result<(), BadRequest> {
        let request = self.request;
        if !request
            .filter
            .includes_any(self.names().iter().map(ToString::to_string))
        {
            return Err(BadRequest::NothingIncluded(request.filter.clone().into()));
        }
        if let Some(selector) = request.selector.as_ref().filter(|_| {
            self.observation
                .selected
                .iter()
                .flat_map(Listing::seen)
                .next()
                .is_none()
        }) {
            return Err(BadRequest::NothingSelected(selector.clone()));
        }
        let Some(name) = &request.role else { return Ok(()) };
        let without_role = Request {
            role: None,
            ..request.clone()
        };
        let (items, _) = Rules::new(&without_role, self.observation, self.now).judge_all();
        let roles = items
            .iter()
            .flat_map(|item| &item.routes)
            .filter_map(|route| route.role.as_ref());
        Err(BadRequest::NoSuchRole {
            name: name.clone(),
            others: roles.map(|role| role.name().to_owned()).collect(),
        })
    }
}
