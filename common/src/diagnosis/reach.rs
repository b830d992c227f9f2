//! Whom of this cluster a role's trust policy admits, and the policies that admit fewer.

use std::borrow::Cow;

use serde_json::Value;

use super::Diagnoser;
use crate::arn::Account;
use crate::chain::in_session;
use crate::inventory::Role;
use crate::issuer::Issuer;
use crate::service_account::ServiceAccountName;
use crate::trust::{Breadth, Opening, TrustPolicy};

/// One role's trust policy, as it works for this cluster's tokens.
pub struct Reach<'a> {
    policy: Cow<'a, TrustPolicy>,
    account: Account,
    issuer: &'a Issuer,
}

impl<'a> Diagnoser<'a> {
    /// `None` where the cluster's issuer is not known.
    pub fn reach_of(&self, role: &'a Role) -> Option<Reach<'a>> {
        let account = role.arn.account();
        Some(Reach {
            policy: role.trust.in_account(&account),
            account,
            issuer: self.cluster.identity.issuer.as_ref()?,
        })
    }

    /// Takes back [`Diagnoser::trust_with_association`]. `None` if the policy has no such statement.
    pub fn trust_without_association(&self, policy: &TrustPolicy, name: &ServiceAccountName) -> Option<Value> {
        in_session(self.inventory, self.cluster, name, |session| {
            policy.without_session(session)
        })?
    }
}

impl Reach<'_> {
    pub fn openings(&self) -> Vec<Opening> {
        self.policy.openings(self.issuer)
    }

    /// The widest, if it goes beyond the namespaces that the policy spells out.
    pub fn too_wide(&self) -> Option<Breadth> {
        let certain = self.openings().into_iter().filter(|it| it.is_certain);
        certain
            .map(|it| it.breadth)
            .max()
            .filter(|it| *it >= Breadth::AnyNamespace)
    }

    pub fn lets_in(&self, opening: &Opening, name: &ServiceAccountName) -> bool {
        self.policy.is_let_in_by(opening, self.issuer, name)
    }

    pub fn may_admit_namespace(&self, namespace: &str) -> bool {
        self.policy.may_admit_namespace(self.issuer, namespace)
    }

    /// Whether it spells out the ServiceAccount. A pattern does not count.
    pub fn lists(&self, name: &ServiceAccountName) -> bool {
        self.policy.lists_subject(self.issuer, name)
    }

    /// `None` where IAM would refuse what is left.
    pub fn without(&self, name: &ServiceAccountName) -> Option<Value> {
        self.policy.without_subject(self.issuer, name)
    }

    /// The whole policy, in which each of these openings admits only the names beside it.
    pub fn narrowed(&self, changes: &[(&Opening, Vec<&ServiceAccountName>)]) -> Option<Value> {
        self.policy.narrowed(&self.account, self.issuer, changes)
    }
}
