//! What would mend a trust policy that turns a ServiceAccount away.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Mechanism, Question, find_binding, fixed_policy};
use crate::arn::RoleKey;
use crate::inventory::{Cluster, Inventory};

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TrustCure {
    Write {
        fixed: Value,
        /// A stack, an association or the policy itself ties the role to this ServiceAccount. An annotation does not.
        is_vouched_for: bool,
    },
    /// Each command writes the whole policy, so a second for the same role would undo the first.
    Later { fixed: Value },
    /// IAM would refuse the policy, for this deleted principal in it.
    DeletedPrincipal(String),
    /// A `Deny` decides, or something that is not understood.
    ByHand,
}

impl TrustCure {
    /// The role's whole trust policy, with one more statement for exactly this ServiceAccount.
    pub fn fixed_policy(&self) -> Option<&Value> {
        match self {
            Self::Write { fixed, .. } | Self::Later { fixed } => Some(fixed),
            Self::DeletedPrincipal(_) | Self::ByHand => None,
        }
    }
}

/// Hands out the cures of one run, so that only one of them writes each role.
#[derive(Default)]
pub struct TrustCures {
    rewritten: BTreeSet<RoleKey>,
}

impl TrustCures {
    /// `has_stack` says that the ServiceAccount's own stack made the role.
    pub fn next(
        &mut self,
        inventory: &Inventory,
        cluster: &Cluster,
        question: Question<'_>,
        has_stack: bool,
    ) -> TrustCure {
        let Ok(binding) = find_binding(inventory, cluster, question) else {
            return TrustCure::ByHand;
        };
        let Some(role) = inventory.role(&binding.role).present() else {
            return TrustCure::ByHand;
        };
        if let Some(principal) = role.trust.deleted_principal() {
            return TrustCure::DeletedPrincipal(principal.to_owned());
        }
        let Some(fixed) = fixed_policy(inventory, cluster, question) else {
            return TrustCure::ByHand;
        };
        if self.rewritten.contains(&role.arn.key()) {
            return TrustCure::Later { fixed };
        }

        // It takes the right to pass a role to make an association for it.
        let is_vouched_for = has_stack
            || binding.mechanism == Mechanism::PodIdentity
            || role.trust.names_part_of(question.service_account);
        if is_vouched_for {
            self.rewritten.insert(role.arn.key());
        }
        TrustCure::Write { fixed, is_vouched_for }
    }
}
