//! The association that a ServiceAccount without a role may have lost, or that was made for another name.

use std::collections::{HashMap, HashSet};

use super::{Diagnoser, FromEks, RoleFault, Route, Want};
use crate::arn::{RoleArn, RoleKey};
use crate::chain::{Refusal, SessionRefusal, in_session};
use crate::inventory::{Association, Lookup, Role, Stack};
use crate::nearest::nearest;
use crate::service_account::ServiceAccountName;

/// A role that a trust policy or a stack says is for this ServiceAccount, by Pod Identity.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WaitingRole {
    pub role: RoleArn,
    /// It says so of this cluster. Otherwise the name may be meant in another.
    pub names_cluster: bool,
    pub fault: Option<RoleFault>,
}

/// The account's roles that trust Pod Identity.
#[derive(Default)]
pub(super) struct PodIdentityRoles {
    by_subject: HashMap<ServiceAccountName, Vec<RoleKey>>,
    /// Those that no association of this cluster has.
    spare: Vec<RoleKey>,
}

impl<'a> Diagnoser<'a> {
    fn pod_identity_roles(&self) -> &PodIdentityRoles {
        self.want_home_roles();
        self.pod_identity_roles.get_or_init(|| {
            let taken: HashSet<_> = self
                .cluster
                .associations
                .seen()
                .flat_map(|it| it.roles.seen())
                .map(RoleArn::key)
                .collect();
            let mut roles = PodIdentityRoles::default();
            let all = self
                .inventory
                .home
                .roles
                .seen()
                .filter(|_| self.cluster.identity.eks.is_some());
            for (key, role) in all.filter(|(_, role)| role.trust.trusts_pod_identity()) {
                for name in role.trust.named_for_pod_identity() {
                    roles.by_subject.entry(name).or_default().push(key.clone());
                }
                roles.spare.extend((!taken.contains(key)).then(|| key.clone()));
            }
            roles
        })
    }

    /// The roles that trust Pod Identity, and have no association here.
    pub fn spare_pod_identity_roles(&self) -> impl Iterator<Item = &'a Role> {
        self.want_all_associations();
        let keys = self
            .pod_identity_roles()
            .spare
            .iter()
            .filter(|_| self.further.has_all_associations);
        keys.filter_map(|key| self.inventory.home.roles.get(key).present())
    }

    /// Where one names this cluster, only those that do.
    pub fn roles_waiting_for(&self, name: &ServiceAccountName) -> Vec<WaitingRole> {
        let keys = self.pod_identity_roles().by_subject.get(name).into_iter().flatten();
        let by_trust = keys
            .filter_map(|key| self.inventory.home.roles.get(key).present())
            .map(|role| {
                let names_cluster = in_session(self.inventory, self.cluster, name, |session| {
                    role.trust.names_session(session)
                });
                (role.arn.clone(), names_cluster == Some(true))
            });
        let mut waiting: Vec<WaitingRole> = Vec::new();
        for (role, names_cluster) in self
            .role_of_pod_identity_stack(name)
            .map(|role| (role, true))
            .into_iter()
            .chain(by_trust)
        {
            let fault = self
                .role_links(name, &Route::by_association("", Some(&role), None))
                .obstacle()
                .cloned();
            let is_for_another_cluster = !names_cluster
                && matches!(
                    fault,
                    Some(RoleFault::Untrusted(Refusal::NotForPodIdentity(
                        SessionRefusal::Condition(_) | SessionRefusal::Denied
                    )))
                );
            if !is_for_another_cluster && waiting.iter().all(|it| it.role != role) {
                waiting.push(WaitingRole {
                    role,
                    names_cluster,
                    fault,
                });
            }
        }
        let is_any_tied = waiting.iter().any(|it| it.names_cluster);
        waiting.retain(|it| it.names_cluster || !is_any_tied);
        waiting
    }

    /// Stacks are read only where a role is spare, so a healthy cluster pays nothing.
    fn role_of_pod_identity_stack(&self, name: &ServiceAccountName) -> Option<RoleArn> {
        let eks = self
            .cluster
            .identity
            .eks
            .as_ref()
            .filter(|_| !self.pod_identity_roles().spare.is_empty())?;
        self.want_stacks([
            Stack::eksctl_pod_identity_name(&eks.name, name),
            Stack::eksctl_name(&eks.name, name),
        ]);
        let by_subject = self.pod_identity_stacks.get_or_init(|| {
            let stacks = self
                .stacks
                .iter()
                .enumerate()
                .filter(|(_, stack)| stack.pod_identity_account().is_some());
            let subjects = stacks
                .filter_map(|(index, stack)| Some((self.subject_of(stack).filter(|it| it.is_confirmed)?.name, index)));
            subjects.collect()
        });
        let stack = self.stacks[*by_subject.get(name)?];
        let role = stack.role().filter(|role| self.speaks_for(stack, role))?;
        self.look_up(&role).map(|it| it.arn.clone())
    }

    /// One whose own ServiceAccount does not exist, and that has nearly this name, or this name in another namespace.
    pub fn association_meant_for(&self, name: &ServiceAccountName) -> Option<&'a Association> {
        if name.name == "default" {
            return None;
        }
        self.want_all_associations();
        let is_stray = |other: &ServiceAccountName| match &self.further.namespace {
            Some(namespace) if *namespace != other.namespace => self.service_account_elsewhere(other).is_absent(),
            _ => self.live(other).is_absent(),
        };
        let is_alike = |other: &ServiceAccountName| match other.namespace == name.namespace {
            true => are_near(&other.name, &name.name),
            false => other.name == name.name,
        };
        let strays = self
            .cluster
            .associations
            .seen()
            .filter(|it| is_alike(&it.service_account) && is_stray(&it.service_account));
        let likeliest = strays.min_by_key(|it| it.service_account.namespace != name.namespace)?;
        if !likeliest.roles.is_whole() {
            self.want(Want::Eks(FromEks::Association(likeliest.id.clone())));
        }
        Some(likeliest)
    }

    fn service_account_elsewhere(&self, name: &ServiceAccountName) -> Lookup<'a, crate::inventory::ServiceAccount> {
        self.want(Want::ServiceAccountsNamed(name.name.clone()));
        self.further
            .namesakes
            .0
            .get(&name.name)
            .map_or(Lookup::NotRead, |all| all.get(name))
    }
}

/// A chart adds its release's name, or its own, to the name in its values.
fn are_near(one: &str, other: &str) -> bool {
    let has = |long: &str, short: &str| format!("-{long}-").contains(&format!("-{short}-"));
    has(one, other) || has(other, one) || (one.len().abs_diff(other.len()) <= 2 && nearest(one, [other]).is_some())
}
