//! Everything that can be wrong with a chain, with what its message and its remedy need.

use common::arn::RoleArn;
use common::chain::{Fault, Refusal, TrustCure};
use common::inventory::{Denial, MisplacedKey, Oddity, Platform};
use common::issuer::Issuer;
use common::service_account::ServiceAccountName;
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Problem {
    ServiceAccountMissing {
        is_needed: bool,
        candidates: Vec<Candidate>,
        pull_secrets: Vec<String>,
    },
    /// With the names of the unused ones, the likeliest first.
    WrongServiceAccount {
        unused: Vec<String>,
        has_its_name: bool,
    },
    AnnotationMissing {
        candidates: Vec<Candidate>,
        sign: Sign,
    },
    AnnotationMisspelt {
        key: MisplacedKey,
        is_on_workload: bool,
        candidates: Vec<Candidate>,
    },
    AnnotationMalformed {
        candidates: Vec<Candidate>,
    },
    /// With the Pod Identity roles that have no association here, the likeliest first.
    NoRole {
        spare: Vec<RoleArn>,
        has_keys: bool,
    },
    AddonWithoutRole {
        addon: String,
        policies: Vec<String>,
    },
    BothMechanisms {
        annotated: String,
        associated: RoleArn,
    },
    RoleMissing {
        role: RoleArn,
        candidates: Vec<Candidate>,
        stack: Option<StackOf>,
    },
    RoleInexact {
        exact: Candidate,
        is_of_other_account: bool,
    },
    ProviderMissing(Issuer),
    ProviderAudience {
        issuer: Issuer,
        audience: String,
    },
    Untrusted {
        refusal: Refusal,
        cure: TrustCure,
        excuse: Option<Excuse>,
        stack: Option<StackOf>,
    },
    /// An association's target role does not admit its first role.
    TargetUntrusted(RoleArn),
    TrustTooWide,
    AgentMissing,
    AgentUnsupported(Platform),
    NotInjected,
    /// `cure` is `None` where the webhook gives its ServiceAccount no token.
    HalfSet {
        container: String,
        oddity: Oddity,
        cure: Option<VariableCure>,
    },
    StaleRole {
        held: Held,
        is_harmless: bool,
    },
    StaticKeys {
        container: String,
        is_optional: bool,
    },
    NeverUsed,
    NoPermissions {
        role: RoleArn,
        stack: Option<StackOf>,
    },
    ActionDenied {
        role: RoleArn,
        denial: Denial,
        stack: Option<StackOf>,
    },
    StsRefused(String),
}

/// A role that a ServiceAccount may have been meant to have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    pub role: RoleArn,
    /// What would keep it from working.
    pub fault: Option<Fault>,
    /// Its trust policy names this ServiceAccount exactly.
    pub names_it: bool,
    /// What its pods have, where that is not the usual one.
    pub audience: Option<String>,
}

/// Why a ServiceAccount should have an annotation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sign {
    TrustPolicy,
    /// The same, but its pods bring their own token for STS.
    OwnToken,
    PodsStillHaveIt,
    /// The same, but no template tells whether they bring it themselves.
    BarePodsHaveIt,
    Addon(String),
}

/// Why a role that turns a ServiceAccount away may be as it should be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excuse {
    Keda,
    SubjectPattern,
}

/// The eksctl stack that made a role.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StackOf {
    pub name: String,
    /// `None` for an add-on's stack, which `restore` does not read.
    pub service_account: Option<ServiceAccountName>,
}

/// What a pod was given in place of what its ServiceAccount gives now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Held {
    Role(String),
    Audience(String),
    PodIdentity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VariableCure {
    LeaveToWebhook,
    AddTokenFile,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    ServiceaccountMissing,
    WrongServiceaccount,
    AnnotationMissing,
    AnnotationMisspelt,
    AnnotationMalformed,
    NoRole,
    AddonWithoutRole,
    BothMechanisms,
    RoleMissing,
    RoleInexact,
    ProviderMissing,
    ProviderAudience,
    Untrusted,
    TrustTooWide,
    AgentMissing,
    AgentUnsupported,
    NotInjected,
    TokenMissing,
    StaleRole,
    StaticKeys,
    NeverUsed,
    NoPermissions,
    ActionDenied,
    StsRefused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Note,
    Warning,
    Error,
}

/// In the order of the chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Link {
    ServiceAccount,
    Binding,
    Role,
    Provider,
    Trust,
    Agent,
    Pod,
    Use,
    Rights,
    Sts,
}

impl Problem {
    pub fn code(&self) -> Code {
        match self {
            Self::ServiceAccountMissing { .. } => Code::ServiceaccountMissing,
            Self::WrongServiceAccount { .. } => Code::WrongServiceaccount,
            Self::AnnotationMissing { .. } => Code::AnnotationMissing,
            Self::AnnotationMisspelt { .. } => Code::AnnotationMisspelt,
            Self::AnnotationMalformed { .. } => Code::AnnotationMalformed,
            Self::NoRole { .. } => Code::NoRole,
            Self::AddonWithoutRole { .. } => Code::AddonWithoutRole,
            Self::BothMechanisms { .. } => Code::BothMechanisms,
            Self::RoleMissing { .. } => Code::RoleMissing,
            Self::RoleInexact { .. } => Code::RoleInexact,
            Self::ProviderMissing(_) => Code::ProviderMissing,
            Self::ProviderAudience { .. } => Code::ProviderAudience,
            Self::Untrusted { .. } | Self::TargetUntrusted(_) => Code::Untrusted,
            Self::TrustTooWide => Code::TrustTooWide,
            Self::AgentMissing => Code::AgentMissing,
            Self::AgentUnsupported(_) => Code::AgentUnsupported,
            Self::NotInjected
            | Self::HalfSet {
                oddity: Oddity::TokenWithoutRole,
                ..
            } => Code::NotInjected,
            Self::HalfSet { .. } => Code::TokenMissing,
            Self::StaleRole { .. } => Code::StaleRole,
            Self::StaticKeys { .. } => Code::StaticKeys,
            Self::NeverUsed => Code::NeverUsed,
            Self::NoPermissions { .. } => Code::NoPermissions,
            Self::ActionDenied { .. } => Code::ActionDenied,
            Self::StsRefused(_) => Code::StsRefused,
        }
    }

    pub fn reason(&self) -> Option<&'static str> {
        match self {
            Self::Untrusted { refusal, .. } => Some(refusal.code()),
            Self::TargetUntrusted(_) => Some("no-principal"),
            _ => None,
        }
    }

    pub(super) fn severity(&self) -> Severity {
        match self {
            Self::ServiceAccountMissing { is_needed: false, .. }
            | Self::AnnotationMissing {
                sign: Sign::OwnToken | Sign::BarePodsHaveIt,
                ..
            }
            | Self::Untrusted { excuse: Some(_), .. }
            | Self::StaleRole { is_harmless: true, .. }
            | Self::StaticKeys { is_optional: true, .. }
            | Self::AddonWithoutRole { .. }
            | Self::BothMechanisms { .. }
            | Self::TrustTooWide
            | Self::NeverUsed
            | Self::NoPermissions { .. } => Severity::Note,
            Self::WrongServiceAccount { .. }
            | Self::NoRole { .. }
            | Self::RoleInexact { .. }
            | Self::StaticKeys { .. } => Severity::Warning,
            _ => Severity::Error,
        }
    }
}

impl Code {
    pub fn link(self) -> Link {
        match self {
            Self::ServiceaccountMissing | Self::WrongServiceaccount => Link::ServiceAccount,
            Self::AnnotationMissing
            | Self::AnnotationMisspelt
            | Self::AnnotationMalformed
            | Self::NoRole
            | Self::AddonWithoutRole
            | Self::BothMechanisms => Link::Binding,
            Self::RoleMissing | Self::RoleInexact => Link::Role,
            Self::ProviderMissing | Self::ProviderAudience => Link::Provider,
            Self::Untrusted | Self::TrustTooWide => Link::Trust,
            Self::AgentMissing | Self::AgentUnsupported => Link::Agent,
            Self::NotInjected | Self::TokenMissing | Self::StaleRole | Self::StaticKeys => Link::Pod,
            Self::NeverUsed => Link::Use,
            Self::NoPermissions | Self::ActionDenied => Link::Rights,
            Self::StsRefused => Link::Sts,
        }
    }
}
