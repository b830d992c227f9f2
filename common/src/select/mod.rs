//! Which ServiceAccounts a run is about: targets as kubectl spells them, or a sweep that flags may narrow.

mod errors;
mod flags;
mod read;
mod targets;

use std::collections::BTreeSet;

pub use self::errors::BadSelection;
pub use self::flags::SelectionFlags;
pub use self::read::FirstReads;
pub use self::targets::{NamedRole, Target};
use crate::diagnosis::{Diagnoser, Diagnosis, Focus};
use crate::filter::Filter;
use crate::inventory::Listing;
use crate::service_account::ServiceAccountName;
use crate::{with_gaps, without_gaps};

#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub targets: Vec<Target>,
    /// The only one to read.
    pub namespace: Option<String>,
    pub labels: Option<String>,
    /// If there are any, only the ServiceAccounts that have one of them.
    pub roles: Vec<NamedRole>,
    /// Those ServiceAccounts get all the checks of a target.
    pub are_roles_targets: bool,
    pub filter: Filter,
    /// Only these, which come from files and need not exist. No pod is read for them.
    pub planned: Option<BTreeSet<ServiceAccountName>>,
}

without_gaps!(Focus);

with_gaps! {
    /// What a selection came to in the cluster.
    #[derive(Clone, Debug, Default)]
    pub struct Selected {
        pub targets: Vec<Focus>,
        /// What the labels match, for each kind.
        pub labelled: Vec<Listing<Vec<ServiceAccountName>>>,
    }
}

impl Selection {
    pub fn is_sweep(&self) -> bool {
        self.targets.is_empty() && !self.are_roles_targets
    }

    pub fn narrow_to_planned(&mut self, names: BTreeSet<ServiceAccountName>) {
        let only_namespace = names
            .first()
            .zip(names.last())
            .filter(|(first, last)| first.namespace == last.namespace);
        self.namespace = only_namespace
            .map(|(first, _)| first.namespace.clone())
            .or(self.namespace.take().filter(|_| names.is_empty()));
        self.planned = Some(names);
    }

    /// The roles do not count yet, since only a diagnosis tells them.
    pub fn service_accounts(&self, selected: &Selected, diagnoser: &Diagnoser<'_>) -> BTreeSet<ServiceAccountName> {
        let labelled: BTreeSet<_> = selected.labelled.iter().flat_map(Listing::seen).collect();
        let mut names = self.before_narrowing(selected, diagnoser);
        names
            .retain(|name| self.filter.admits(&name.to_string()) && (self.labels.is_none() || labelled.contains(name)));
        names
    }

    fn before_narrowing(&self, selected: &Selected, diagnoser: &Diagnoser<'_>) -> BTreeSet<ServiceAccountName> {
        if let Some(planned) = &self.planned {
            return planned.clone();
        }
        if !self.targets.is_empty() {
            return targets::service_accounts_of(&selected.targets, &diagnoser.workloads);
        }
        let existing = diagnoser.cluster.service_accounts.seen().map(|(name, _)| name);
        let was_read = |name: &&ServiceAccountName| {
            diagnoser
                .further
                .namespace
                .as_ref()
                .is_none_or(|it| *it == name.namespace)
        };
        let associated = diagnoser.associations.keys().copied().filter(was_read);
        existing
            .chain(diagnoser.workloads.service_accounts())
            .chain(associated)
            .cloned()
            .collect()
    }

    /// One that has no role counts by the roles that name it.
    pub fn has_role_of(&self, diagnosis: &Diagnosis<'_>, diagnoser: &Diagnoser<'_>) -> bool {
        if self.roles.is_empty() {
            return true;
        }
        let is_wanted = |role| self.roles.iter().any(|wanted| wanted.is(role));
        if diagnosis.routes.is_empty() {
            return diagnoser
                .roles_that_name(diagnosis.name)
                .iter()
                .any(|role| is_wanted(&role.arn));
        }
        diagnosis
            .routes
            .iter()
            .flat_map(|it| it.route.role.iter().chain(it.route.target_role()))
            .any(is_wanted)
    }

    /// For a run that has no item, which is a mistake wherever something was asked for.
    pub fn check(&self, selected: &Selected, diagnoser: &Diagnoser<'_>) -> Result<(), BadSelection> {
        if !self.filter.includes_any(
            self.before_narrowing(selected, diagnoser)
                .iter()
                .map(ToString::to_string),
        ) {
            return Err(BadSelection::NothingIncluded(self.filter.clone().into()));
        }
        if let Some(labels) = self
            .labels
            .as_ref()
            .filter(|_| selected.labelled.iter().flat_map(Listing::seen).next().is_none())
        {
            return Err(BadSelection::NothingLabelled(labels.clone()));
        }
        let Some(role) = self.roles.first() else { return Ok(()) };
        let mut others = BTreeSet::new();
        for name in &self.service_accounts(selected, diagnoser) {
            let routes = diagnoser.diagnose(name, diagnoser.live(name), &[]).routes;
            others.extend(
                routes
                    .iter()
                    .filter_map(|it| Some(it.route.role.as_ref()?.name().to_owned())),
            );
        }
        Err(BadSelection::NoSuchRole {
            role: role.clone(),
            others,
        })
    }
}
