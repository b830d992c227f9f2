//! Which roles are items. Nothing here reads or words anything.

mod role;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use common::arn::{RoleArn, RoleKey};
use common::diagnosis::{self, Diagnoser, Readings};
use common::error::{Error, Result};
use common::filter::Filter;
use common::flags::FailOn;
use common::inventory::{Denial, Gaps, Listing, Role, RoleVariable};
use common::nearest::nearest;
use common::observed::Failure;
use common::run::Outcome;
use common::select::NamedRole;
use common::service_account::ServiceAccountName;
use common::with_gaps;
use jiff::Timestamp;

use self::role::Case;
pub use self::role::{Code, Finding, Grant, Item, Mechanism, Problem};

#[derive(Debug, Default)]
pub struct Request {
    pub roles: Vec<NamedRole>,
    pub filter: Filter,
    pub namespace: Option<String>,
    pub actions: Vec<String>,
    pub resources: Vec<String>,
    pub ignored: Vec<Code>,
}

with_gaps! {
    #[derive(Debug)]
    pub struct Observation {
        pub readings: Readings,
        pub denials: BTreeMap<Simulation, Listing<Vec<Denial>>>,
    }
}

/// One more read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Want {
    Diagnosis(diagnosis::Want),
    Simulation(Simulation),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Simulation {
    pub role: RoleArn,
    pub action: String,
    pub context: Vec<(String, String)>,
}

pub struct Review {
    pub items: Vec<Item>,
    pub gaps: Vec<Failure>,
    pub unchecked: Vec<Failure>,
}

/// The items as far as they are known, and the reads that they rest on. They are final once all of those were made.
pub fn judge(request: &Request, observation: &Observation, now: Timestamp) -> (Vec<Item>, BTreeSet<Want>) {
    let diagnoser = Diagnoser::of(&observation.readings, now);
    let (holders, nobody) = (holders_by_role(&diagnoser), BTreeSet::new());
    let (mut items, mut wants) = (Vec::new(), BTreeSet::new());
    for (key, role) in diagnoser
        .inventory
        .home
        .roles
        .seen()
        .filter(|(_, role)| request.asks_about(role))
    {
        let Some(case) = Case::new(request, &diagnoser, role, holders.get(key).unwrap_or(&nobody)) else {
            continue;
        };
        let is_item = (case.is_of_this_cluster() || !request.roles.is_empty())
            && request.namespace.as_ref().is_none_or(|it| case.is_open_to(it));
        if is_item && may_act(request, observation, &diagnoser, role, &mut wants) {
            items.push(case.judge());
        }
    }
    // Whether the provider exists today is no safeguard, so it is not read.
    let needed = diagnoser
        .take_wants()
        .into_iter()
        .filter(|it| !matches!(it, diagnosis::Want::Provider(_)));
    wants.extend(needed.map(Want::Diagnosis));
    (items, wants)
}

/// Who asks for each role: by an association, an annotation, a template, or a pod that has it.
fn holders_by_role<'a>(diagnoser: &Diagnoser<'a>) -> HashMap<RoleKey, BTreeSet<&'a ServiceAccountName>> {
    let (cluster, mut holders) = (diagnoser.cluster, HashMap::<_, BTreeSet<_>>::new());
    let mut add = |role: Option<&RoleArn>, name| _ = role.map(|it| holders.entry(it.key()).or_default().insert(name));
    for (name, _) in cluster.service_accounts.seen() {
        add(
            diagnoser
                .binding_by_irsa(name, diagnoser.live(name))
                .route()
                .and_then(|it| it.role.as_ref()),
            name,
        );
    }
    for association in cluster.associations.seen() {
        association
            .roles
            .seen()
            .for_each(|role| add(Some(role), &association.service_account));
    }
    for workload in cluster.workloads_seen() {
        for container in &workload.containers {
            if let RoleVariable::Value(text) = &container.role {
                add(
                    diagnoser.inventory.home.id.role_meant_by(text).as_ref(),
                    &workload.service_account,
                );
            }
        }
    }
    holders
}

/// Only a certain denial of every action takes a role off the list.
fn may_act(
    request: &Request,
    observation: &Observation,
    diagnoser: &Diagnoser<'_>,
    role: &Role,
    wants: &mut BTreeSet<Want>,
) -> bool {
    let is_certain = |denial: &&Denial| denial.missing_context.is_empty() && !denial.is_by_organization;
    let allowed = request.actions.iter().filter(|action| {
        let context = Vec::from_iter(diagnoser.requested_region(request.resources.first().map(String::as_str)));
        let question = Simulation {
            role: role.arn.clone(),
            action: action.to_string(),
            context,
        };
        let denials = observation.denials.get(&question).and_then(Listing::whole);
        wants.insert(Want::Simulation(question));
        denials.is_none_or(|all| all.iter().filter(is_certain).count() < request.resources.len().max(1))
    });
    allowed.count() > 0 || request.actions.is_empty()
}

/// A role that was asked for and does not exist is a mistake, and must not pass for one that nobody can get.
pub fn conclude(request: &Request, observation: &Observation, items: Vec<Item>) -> Result<Review> {
    let home = &observation.readings.inventory.home;
    let names = || home.roles.seen().map(|(_, role)| role.arn.name());
    if let Some(missing) = request
        .roles
        .iter()
        .find(|named| !home.roles.seen().any(|(_, role)| named.is(&role.arn)))
    {
        let hint = match (
            missing.account.as_ref().filter(|id| **id != home.id.id),
            nearest(&missing.name, names()),
        ) {
            (Some(id), _) => format!("it is in account {id}, and only the roles of the cluster's account are read"),
            (None, Some(near_miss)) => format!("did you mean {near_miss}?"),
            (None, None) => "run without a role to see them all".to_owned(),
        };
        return Err(Error::new(format!("account {} has no role {}", home.id.id, missing.name)).hint(hint));
    }
    request.filter.require_match("role's name", names())?;
    Ok(Review {
        items,
        gaps: observation.gaps(),
        unchecked: observation.unchecked(),
    })
}

impl Request {
    fn asks_about(&self, role: &Role) -> bool {
        self.filter.admits(role.arn.name()) && (self.roles.is_empty() || self.roles.iter().any(|it| it.is(&role.arn)))
    }
}

impl AsMut<Readings> for Observation {
    fn as_mut(&mut self) -> &mut Readings {
        &mut self.readings
    }
}

impl Review {
    pub fn outcome(&self, fail_on: FailOn) -> Outcome {
        let mut findings = self.items.iter().flat_map(|item| &item.findings);
        Outcome {
            write_failed: false,
            has_gaps: !self.gaps.is_empty(),
            work_left: findings.any(|it| it.severity.fails(fail_on)),
        }
    }
}
