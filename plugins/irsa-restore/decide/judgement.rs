//! What can be said of one ServiceAccount.

use std::collections::BTreeMap;
use std::sync::Arc;

use common::arn::RoleArn;
use common::chain::Fault;
use common::inventory::{Stack, StackStatus};
use common::service_account::ServiceAccountName;
use serde::Serialize;

use super::Owner;
use super::credentials::Credentials;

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
    /// A broken link in AWS.
    Role(Fault),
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
            Self::Role(Fault::RoleMissing) => "role-missing",
            Self::Role(Fault::ProviderMissing(_) | Fault::ProviderAudience { .. }) => "provider-missing",
            Self::Role(_) => "untrusted",
            Self::Ambiguous(_) => "ambiguous",
            Self::NamespaceMissing => "namespace-missing",
            Self::NamespaceTerminating => "namespace-terminating",
            Self::AssociationMissing => "association-missing",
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
    Fails(Fault),
    NoArn,
    Unchecked,
}

/// The part of a judgement that each rule decides.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Verdict {
    pub status: Status,
    pub reason: Option<Reason>,
    pub write: Option<Write>,
    pub credentials: Option<Credentials>,
}

impl Verdict {
    pub(super) fn of(status: Status, write: Option<Write>) -> Self {
        Self {
            status,
            reason: None,
            write,
            credentials: None,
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

    pub(super) fn giving(self, credentials: Option<Credentials>) -> Self {
        Self { credentials, ..self }
    }
}

/// One ServiceAccount as it stands, and what would fix it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Judgement {
    pub status: Status,
    pub reason: Option<Reason>,
    pub write: Option<Write>,
    /// What its pods should have, once any write is made. `None` where no restart could give them that.
    pub credentials: Option<Credentials>,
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
    /// It is to be created, and its pods show that it had `automountServiceAccountToken: false`.
    pub had_no_automount: bool,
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

    /// Whether a new pod would get its credentials with nothing written first.
    pub fn gives_credentials(&self) -> bool {
        self.credentials.is_some() && self.write.is_none()
    }
}
