//! Findings about a role. Each one argues for a reason, and the first reason in order wins.

use std::sync::Arc;

use common::arn::RoleArn;
use common::diagnosis::RoleFault;
use common::inventory::EksName;
use common::issuer::Issuer;
use common::service_account::ServiceAccountName;
use serde::{Deserialize, Serialize};

use super::Proof;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    InUse,
    Restorable,
    Unknown,
    Orphaned,
}

/// In order of precedence. Anything that speaks for a role comes before all that speaks against it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    TrustBroken,
    /// Reported as no reason at all.
    Used,
    Declared,
    Wanted,
    Unannotated,
    Incomplete,
    OtherPrincipal,
    UnreadCluster,
    ForeignIssuer,
    WildcardTrust,
    UnsupportedTrust,
    NoAssociation,
    ServiceaccountGone,
    Superseded,
    NotDeclared,
    AddonGone,
    ClusterGone,
}

impl Reason {
    pub fn verdict(self) -> Verdict {
        match self {
            Self::TrustBroken | Self::Used => Verdict::InUse,
            Self::Declared | Self::Wanted | Self::Unannotated => Verdict::Restorable,
            Self::Incomplete
            | Self::OtherPrincipal
            | Self::UnreadCluster
            | Self::ForeignIssuer
            | Self::WildcardTrust
            | Self::UnsupportedTrust => Verdict::Unknown,
            Self::NoAssociation
            | Self::ServiceaccountGone
            | Self::Superseded
            | Self::NotDeclared
            | Self::AddonGone
            | Self::ClusterGone => Verdict::Orphaned,
        }
    }
}

/// A ServiceAccount in a cluster that was read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject {
    pub cluster: String,
    pub context: String,
    pub service_account: ServiceAccountName,
}

/// The role that a ServiceAccount has now, in place of this one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Successor {
    pub role: RoleArn,
    pub is_by_association: bool,
    /// With neither of these two, it could not be checked.
    pub works: bool,
    pub fault: Option<RoleFault>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    CannotAssume {
        subject: Subject,
        fault: Arc<RoleFault>,
    },
    /// `misspelt` is the annotation, if its path or case is not IAM's.
    Annotated {
        subject: Subject,
        misspelt: Option<String>,
        is_idle: bool,
    },
    Variable {
        cluster: String,
        namespace: String,
        workload: String,
    },
    WebhookMap {
        cluster: String,
        key: String,
    },
    PodIdentity {
        subject: Subject,
    },
    Addon {
        cluster: String,
        addon: String,
    },
    Capability {
        cluster: String,
        name: String,
    },
    /// With the ServiceAccount, if `restore` can act on the file.
    Declared {
        file: String,
        subject: Option<Subject>,
    },
    Wanted {
        subject: Subject,
        workload: String,
    },
    Unannotated {
        subject: Subject,
    },
    /// The action that failed; `None` if a read was pointless after another had failed.
    Unreadable {
        action: Option<String>,
    },
    IndirectVariable {
        subject: Subject,
        workload: String,
    },
    OtherPrincipal(String),
    UnreadCluster(EksName),
    ForeignIssuer(Issuer),
    Wildcard {
        cluster: String,
    },
    UnsupportedTrust,
    NoAssociation,
    ServiceAccountGone {
        subject: Subject,
        namespace_exists: bool,
    },
    Superseded {
        subject: Subject,
        successor: Box<Successor>,
    },
    NotDeclared {
        subject: Subject,
        file: String,
    },
    AddonGone {
        cluster: String,
        addon: String,
    },
    ClusterGone {
        issuer: Issuer,
        proof: Proof,
    },
}

impl Evidence {
    /// Two contexts for one cluster give the same evidence twice.
    pub(super) fn without_context(&self) -> Self {
        let mut copy = self.clone();
        if let Self::Annotated { subject, .. } | Self::PodIdentity { subject } = &mut copy {
            subject.context.clear();
        }
        copy
    }
    pub fn reason(&self) -> Reason {
        match self {
            Self::CannotAssume { .. } => Reason::TrustBroken,
            Self::Annotated { .. }
            | Self::Variable { .. }
            | Self::WebhookMap { .. }
            | Self::PodIdentity { .. }
            | Self::Addon { .. }
            | Self::Capability { .. } => Reason::Used,
            Self::NoAssociation => Reason::NoAssociation,
            Self::Declared { .. } => Reason::Declared,
            Self::Wanted { .. } => Reason::Wanted,
            Self::Unannotated { .. } => Reason::Unannotated,
            Self::Unreadable { .. } | Self::IndirectVariable { .. } => Reason::Incomplete,
            Self::OtherPrincipal(_) => Reason::OtherPrincipal,
            Self::UnreadCluster(_) => Reason::UnreadCluster,
            Self::ForeignIssuer(_) => Reason::ForeignIssuer,
            Self::Wildcard { .. } => Reason::WildcardTrust,
            Self::UnsupportedTrust => Reason::UnsupportedTrust,
            Self::ServiceAccountGone { .. } => Reason::ServiceaccountGone,
            Self::Superseded { .. } => Reason::Superseded,
            Self::NotDeclared { .. } => Reason::NotDeclared,
            Self::AddonGone { .. } => Reason::AddonGone,
            Self::ClusterGone { .. } => Reason::ClusterGone,
        }
    }
}
