//! What can be said of one ServiceAccount.

use std::collections::BTreeMap;
use std::sync::Arc;

use common::arn::RoleArn;
use common::diagnosis::{LastingFault, RoleFault};
use common::inventory::{ServiceAccount, Stack, StackStatus};
use common::service_account::ServiceAccountName;
use serde::Serialize;

use super::Owner;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Ok,
    Missing,
    Unannotated,
    Drifted,
    Conflict,
    Skipped,
    Blocked,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    RoleOnly,
    PodIdentity,
    ExistingOnly,
    NoStack(Option<NameProblem>),
    StackUnusable(StackStatus),
    /// The stack's tag is no `namespace/name`.
    BadTag,
    /// A broken link in AWS, on the way to the role that it should have.
    Role(RoleFault),
    /// What runs as it gets no credentials, for a cause that is not about that role.
    Elsewhere(LastingFault),
    Ambiguous(Vec<RoleArn>),
    NamespaceMissing,
    NamespaceTerminating,
    /// Its stack is for Pod Identity, and something runs as it, but it has no association.
    AssociationMissing,
    /// Only a trust policy names it.
    Unconfirmed,
    /// The same, and its role is annotated on this other ServiceAccount, which it does not admit.
    RoleOfAnother(ServiceAccountName),
    /// It has an association and is missing, and something runs as it.
    AssociationWaits,
    /// An annotation would override the webhook's ConfigMap, which could not be read.
    MappingUnread,
}

/// Why eksctl cannot make a stack of this name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NameProblem {
    Invalid(String),
    Taken(String),
}

impl Reason {
    pub fn code(&self) -> &'static str {
        match self {
            Self::RoleOnly => "role-only",
            Self::PodIdentity => "pod-identity",
            Self::ExistingOnly => "existing-only",
            Self::NoStack(_) => "no-stack",
            Self::StackUnusable(_) | Self::BadTag => "stack-unusable",
            Self::Role(fault)
            | Self::Elsewhere(LastingFault::Role { fault, .. } | LastingFault::TargetRole { fault, .. }) => match fault
            {
                RoleFault::Missing => "role-missing",
                RoleFault::ProviderMissing(_) | RoleFault::ProviderAudience { .. } => "provider-missing",
                RoleFault::Untrusted(_) => "untrusted",
            },
            Self::Elsewhere(LastingFault::ServiceAccountMissing) => "serviceaccount-missing",
            Self::Elsewhere(LastingFault::NotAnArn(_)) => "annotation-malformed",
            Self::Elsewhere(LastingFault::Template(_)) => "template",
            Self::Ambiguous(_) => "ambiguous",
            Self::NamespaceMissing => "namespace-missing",
            Self::NamespaceTerminating => "namespace-terminating",
            Self::AssociationMissing | Self::Elsewhere(LastingFault::AssociationGone) => "association-missing",
            Self::Unconfirmed | Self::RoleOfAnother(_) | Self::AssociationWaits | Self::MappingUnread => "unconfirmed",
        }
    }
}

/// The keys to set. Nothing else on the object changes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Metadata {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    Create {
        metadata: Metadata,
        /// Those that its pods must have got from the deleted ServiceAccount.
        pull_secrets: Vec<String>,
        with_namespace: bool,
    },
    Patch {
        metadata: Metadata,
        resource_version: String,
        /// Somebody manages it by server-side apply, so the fields must be handed back.
        is_applied: bool,
    },
}

/// The role that a ServiceAccount in conflict has now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CurrentRole {
    Works,
    Fails(RoleFault),
    NoArn,
    Unchecked,
}

/// The part of a judgement that each rule decides.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Verdict {
    pub status: Status,
    pub reason: Option<Reason>,
    pub write: Option<Write>,
}
impl Verdict {
    pub(super) fn of(status: Status, write: Option<Write>) -> Self {
        Self {
            status,
            reason: None,
            write,
        }
    }

    pub(super) fn blocked(reason: Reason) -> Self {
        Self {
            reason: Some(reason),
            ..Self::of(Status::Blocked, None)
        }
    }

    pub(super) fn skipped(reason: Reason) -> Self {
        Self {
            reason: Some(reason),
            ..Self::of(Status::Skipped, None)
        }
    }
}

/// One ServiceAccount as it stands, and what would fix it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Judgement {
    pub status: Status,
    pub reason: Option<Reason>,
    pub write: Option<Write>,
    pub has_association: bool,
    /// IAM's exact ARN, where IAM was asked.
    pub role: Option<RoleArn>,
    pub stack: Option<Arc<Stack>>,
    pub exists: bool,
    pub current_role: Option<String>,
    /// Only in a conflict.
    pub current_role_state: Option<CurrentRole>,
    pub owner: Option<Owner>,
    /// IAM could not be read for this role.
    pub unchecked: bool,
    /// Its stack was made with a `subjectPattern` that leaves out its own name.
    pub is_outside_pattern: bool,
    /// Its association names the role of its IRSA stack, and that role does not trust EKS.
    pub is_association_untrusted: bool,
    /// It is missing, and its pods must have got these from it.
    pub inherited_pull_secrets: Vec<String>,
    /// It is to be created, and its pods show that it had `automountServiceAccountToken: false`.
    pub had_no_automount: bool,
    /// It is to be created, and a chart is seen in its namespace. Its fields are then left for that chart to take.
    pub may_be_in_a_chart: bool,
}

impl Judgement {
    pub fn creates_namespace(&self) -> bool {
        matches!(
            self.write,
            Some(Write::Create {
                with_namespace: true,
                ..
            })
        )
    }

    /// Whether it is as it should be, once any write is made. Only then can a restart help its pods.
    pub fn ends_well(&self) -> bool {
        let is_sound = match self.status {
            Status::Ok | Status::Skipped => self.exists,
            _ => self.write.is_some(),
        };
        is_sound && !self.is_outside_pattern
    }

    /// The same, with nothing written first.
    pub fn is_well(&self) -> bool {
        self.ends_well() && self.write.is_none()
    }
}

impl Write {
    /// The ServiceAccount as it would be afterwards.
    pub(super) fn applied_to(&self, live: Option<&ServiceAccount>) -> ServiceAccount {
        let (mut after, metadata) = match self {
            Self::Create {
                metadata, pull_secrets, ..
            } => (ServiceAccount::planned(pull_secrets), metadata),
            Self::Patch { metadata, .. } => (live.cloned().unwrap_or_default(), metadata),
        };
        after.annotations.extend(metadata.annotations.clone());
        after
    }
}
