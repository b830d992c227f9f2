//! Every place where a cluster names a role, and what runs as each ServiceAccount, by key.

use std::collections::{HashMap, HashSet};

use common::arn::{RoleArn, RoleKey};
use common::kubernetes::accounts::ServiceAccount;
use common::kubernetes::workloads::{RoleVariable, State, Workload};
use common::service_account::ServiceAccountName;

use super::{Cluster, Observation};

#[derive(Clone, Copy)]
pub(super) enum Use<'a> {
    Annotation(&'a ServiceAccountName, &'a ServiceAccount),
    Variable(&'a Workload),
    WebhookMap(&'a str),
    PodIdentity(&'a ServiceAccountName),
    Addon(&'a str),
}

/// Clusters are known by their index in the observation.
pub(super) struct Uses<'a> {
    existing: HashSet<RoleKey>,
    by_role: HashMap<RoleKey, Vec<(&'a Cluster, Use<'a>)>>,
    running: HashMap<(usize, &'a ServiceAccountName), Vec<&'a Workload>>,
    associated: HashMap<(usize, &'a ServiceAccountName), &'a RoleArn>,
}

impl<'a> Uses<'a> {
    pub(super) fn new(observation: &'a Observation) -> Self {
        let existing = observation.roles.iter().map(|role| role.arn.key()).collect();
        let mut uses = Self { existing, by_role: HashMap::new(), running: HashMap::new(), associated: HashMap::new() };
        let meant = |text: &str| observation.account.role_meant_by(text);
        for (index, cluster) in observation.clusters.iter().enumerate() {
            let mut note = |role: Option<&RoleArn>, by: Use<'a>| {
                if let Some(role) = role {
                    uses.by_role.entry(role.key()).or_default().push((cluster, by));
                }
            };
            for (name, account) in cluster.accounts.iter().flatten() {
                note(account.role().and_then(meant).as_ref(), Use::Annotation(name, account));
            }
            for workload in cluster.workloads.iter().flatten().flatten() {
                for container in &workload.containers {
                    if let RoleVariable::Value(role) = &container.role {
                        note(meant(role).as_ref(), Use::Variable(workload));
                    }
                }
                if workload.state != State::History {
                    uses.running.entry((index, &workload.account)).or_default().push(workload);
                }
            }
            for (key, role) in cluster.webhook.iter().flat_map(|map| &map.0) {
                note(meant(role).as_ref(), Use::WebhookMap(key));
            }
            for association in cluster.pod_identities.iter().flatten() {
                association.roles.iter().for_each(|role| note(Some(role), Use::PodIdentity(&association.account)));
                uses.associated.extend(association.roles.first().map(|role| ((index, &association.account), role)));
            }
            for addon in cluster.addons.iter().flatten() {
                note(addon.role.as_ref(), Use::Addon(&addon.name));
            }
        }
        uses
    }

    pub(super) fn exists(&self, role: &RoleArn) -> bool {
        self.existing.contains(&role.key())
    }

    pub(super) fn of(&self, role: &RoleArn) -> &[(&'a Cluster, Use<'a>)] {
        self.by_role.get(&role.key()).map_or(&[], Vec::as_slice)
    }

    pub(super) fn running_as(&self, cluster: usize, account: &ServiceAccountName) -> Vec<&'a Workload> {
        self.running.get(&(cluster, account)).cloned().unwrap_or_default()
    }

    pub(super) fn associated_role(&self, cluster: usize, account: &ServiceAccountName) -> Option<&'a RoleArn> {
        self.associated.get(&(cluster, account)).copied()
    }
}
