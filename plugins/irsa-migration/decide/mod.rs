//! From each ServiceAccount's diagnosis to its stage, its blockers and its next step. Nothing here reads or words anything.

mod blockers;
mod item;
mod stage;
mod steps;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use common::arn::RoleKey;
use common::diagnosis::{self, Diagnoser, Readings};
use common::inventory::{Gaps, Listing, Role, SignIns, TokenUser};
use common::observed::Failure;
use common::run::Outcome;
use common::select::{BadSelection, Selected, Selection};
use common::service_account::ServiceAccountName;
use common::with_gaps;
use jiff::Timestamp;

pub use self::item::{
    AddonSetup, Blocker, Break, Doubt, Item, Owners, PolicyChange, Rollback, Stage, Step, TrustRemoval,
};
use self::stage::Case;

#[derive(Debug, Default)]
pub struct Request {
    pub selection: Selection,
    pub cloudtrail: bool,
}

with_gaps! {
    #[derive(Debug)]
    pub struct Observation {
        pub readings: Readings,
        pub selected: Selected,
        pub token_users: Vec<Listing<Vec<TokenUser>>>,
        pub sign_ins: BTreeMap<ServiceAccountName, Listing<SignIns>>,
    }
}

/// One more read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Want {
    Diagnosis(diagnosis::Want),
    TokenUsers,
    SignIns(ServiceAccountName),
}

pub struct Progress {
    pub items: Vec<Item>,
    /// No role of the account trusts the cluster's OIDC provider.
    pub is_provider_unused: bool,
    pub gaps: Vec<Failure>,
    pub unchecked: Vec<Failure>,
}

/// All that a judgement rests on.
struct Rules<'a> {
    request: &'a Request,
    observation: &'a Observation,
    diagnoser: Diagnoser<'a>,
    /// The few whose trust policy has the ARN of some role.
    second_roles: Vec<&'a Role>,
    /// Those that an earlier item's step or rollback writes.
    rewritten: RefCell<BTreeSet<RoleKey>>,
    wants: RefCell<BTreeSet<Want>>,
}

/// The items as far as they are known, and the reads that they rest on. They are final once all of those were made.
pub fn judge(request: &Request, observation: &Observation, now: Timestamp) -> (Vec<Item>, BTreeSet<Want>) {
    let mut diagnoser = Diagnoser::of(&observation.readings, now);
    diagnoser.asks_for_stacks_by_name = !request.selection.is_sweep();
    let roles = observation.readings.inventory.home.roles.seen().map(|(_, role)| role);
    let rules = Rules {
        request,
        observation,
        diagnoser,
        second_roles: roles.filter(|it| it.trust.document().contains(":role/")).collect(),
        rewritten: RefCell::default(),
        wants: RefCell::default(),
    };
    let (selection, diagnoser) = (&request.selection, &rules.diagnoser);
    diagnoser.want_home_roles();
    let mut items = Vec::new();
    for name in &selection.service_accounts(&observation.selected, diagnoser) {
        // A step changes the ServiceAccount for all that runs as it, so all of that is judged, whatever the target.
        let diagnosis = diagnoser.diagnose(name, diagnoser.live(name), &[]);
        if selection.has_role_of(&diagnosis, diagnoser) && !(selection.is_sweep() && diagnosis.routes.is_empty()) {
            items.push(Case::new(&rules, &diagnosis).judge());
        }
    }
    let mut wants = rules.wants.take();
    wants.extend(diagnoser.take_wants().into_iter().map(Want::Diagnosis));
    (items, wants)
}

pub fn conclude(
    request: &Request,
    observation: &Observation,
    mut items: Vec<Item>,
    now: Timestamp,
) -> Result<Progress, BadSelection> {
    let (gaps, readings) = (observation.gaps(), &observation.readings);
    if items.is_empty() && gaps.is_empty() {
        request
            .selection
            .check(&observation.selected, &Diagnoser::of(readings, now))?;
    }
    for item in items.iter_mut().filter(|_| !gaps.is_empty()) {
        item.doubt = Some(Doubt::Gaps);
    }
    let roles_and_issuer = readings
        .inventory
        .home
        .roles
        .whole()
        .zip(readings.cluster.identity.issuer.as_ref());
    Ok(Progress {
        items,
        is_provider_unused: roles_and_issuer
            .is_some_and(|(roles, issuer)| roles.values().all(|it| !it.trust.needs_provider_of(issuer))),
        gaps,
        unchecked: observation.unchecked(),
    })
}

impl Observation {
    pub fn new(readings: Readings, selected: Selected) -> Self {
        Self {
            readings,
            selected,
            token_users: Vec::new(),
            sign_ins: BTreeMap::new(),
        }
    }
}

impl AsMut<Readings> for Observation {
    fn as_mut(&mut self) -> &mut Readings {
        &mut self.readings
    }
}

impl Progress {
    pub fn outcome(&self) -> Outcome {
        Outcome {
            write_failed: false,
            has_gaps: !self.gaps.is_empty(),
            work_left: self
                .items
                .iter()
                .any(|it| it.stage != Stage::Done || !it.blockers.is_empty()),
        }
    }
}
