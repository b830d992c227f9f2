//! What would mend a trust policy that turns a ServiceAccount away.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Mechanism, NamedRole, Question, admitting_issuers, find_binding, fixed_policy, may_admit, role_in};
use crate::arn::RoleKey;
use crate::inventory::{AwsAccount, Cluster, Inventory};
use crate::issuer::Issuer;
use crate::trust::TrustPolicy;

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TrustCure {
    /// The role still trusts an earlier cluster for this ServiceAccount.
    Retrust { source: Source, fixed: Value },
    Write {
        fixed: Value,
        /// A stack or an association ties the role to this ServiceAccount, or the policy has its namespace.
        /// A tenant chooses the annotation and the name, so those prove nothing.
        is_vouched_for: bool,
    },
    /// Each command writes the whole policy, so a second for the same role would undo the first.
    Later { fixed: Value },
    /// IAM would refuse the policy, for this deleted principal in it.
    DeletedPrincipal(String),
    /// A `Deny` decides, or something that is not understood.
    ByHand,
}

/// What `retrust --from` needs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Source {
    pub issuer: Issuer,
    /// The EKS cluster that has the issuer, if the clusters of its region were read.
    pub live_cluster: Option<String>,
    /// A role that `retrust` would not take by itself, since neither a stack nor an annotation names it.
    pub role_to_name: Option<String>,
}

impl Source {
    pub fn new(home: &AwsAccount, issuer: &Issuer) -> Self {
        let clusters = home.region_of(issuer).map(|region| home.eks_clusters_in(region));
        let live = clusters.and_then(|all| all.find(|cluster| cluster.has_issuer(issuer)).present());
        Self {
            issuer: issuer.clone(),
            live_cluster: live.map(|cluster| cluster.name.clone()),
            role_to_name: None,
        }
    }

    /// `None` unless `retrust` can mend this ServiceAccount's trust.
    pub fn find(inventory: &Inventory, cluster: &Cluster, question: Question<'_>, has_stack: bool) -> Option<Self> {
        let (home, binding) = (&inventory.home, find_binding(inventory, cluster, question).ok()?);
        let role = home
            .role(&binding.role.key())
            .present()
            .filter(|_| binding.mechanism == Mechanism::Irsa)?;
        let named = NamedRole::of(cluster, question.service_account)
            .and_then(|it| role_in(it.text(), &home.id, &cluster.identity));
        let is_taken = has_stack || named.is_some_and(|it| it.same_role(&role.arn));

        let here = cluster.identity.issuer.as_ref()?;
        let works = |old: &Issuer| {
            // Naming a role also lifts the guard against wide trust.
            let carried = role
                .trust
                .carried_over(&home.id, old, here)
                .ok()
                .filter(|it| is_taken || !it.is_wide);
            carried.is_some_and(|it| {
                may_admit(
                    &TrustPolicy::parse(&it.policy.to_string()),
                    &home.id,
                    cluster,
                    here,
                    question,
                )
            })
        };
        let issuer = admitting_issuers(role, cluster, question).into_iter().rfind(works)?;
        Some(Self {
            role_to_name: (!is_taken).then(|| role.arn.name().to_owned()),
            ..Self::new(home, &issuer)
        })
    }
}

impl TrustCure {
    /// The role's whole trust policy, with one more statement for exactly this ServiceAccount.
    pub fn fixed_policy(&self) -> Option<&Value> {
        match self {
            Self::Retrust { fixed, .. } | Self::Write { fixed, .. } | Self::Later { fixed } => Some(fixed),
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
        if let Some(source) = Source::find(inventory, cluster, question, has_stack) {
            return TrustCure::Retrust { source, fixed };
        }
        if self.rewritten.contains(&role.arn.key()) {
            return TrustCure::Later { fixed };
        }

        // It takes the right to pass a role to make an association for it.
        let is_vouched_for = has_stack
            || binding.mechanism == Mechanism::PodIdentity
            || cluster
                .identity
                .issuer
                .as_ref()
                .is_some_and(|here| role.trust.names_namespace(here, &question.service_account.namespace));
        if is_vouched_for {
            self.rewritten.insert(role.arn.key());
        }
        TrustCure::Write { fixed, is_vouched_for }
    }
}
