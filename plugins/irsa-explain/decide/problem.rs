//! Everything that can be wrong with a chain, with what its message and its remedy need.

use std::collections::BTreeSet;

use common::arn::RoleArn;
use common::chain::{Refusal, TrustCure};
use common::diagnosis::{Agent, Defect, IntendedRefusal, PodFault, RoleFault, TemplateFault, WaitingRole};
use common::finding::Severity;
use common::inventory::{Association, MisplacedKey, Platform};
use common::issuer::Issuer;
use common::service_account::ServiceAccountName;
use common::trust::Breadth;
use serde::Serialize;

use super::{AppError, DeniedAction, DeniedBy, Fallback, Standing};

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
        evidence: Evidence,
        /// Its one role trusts Pod Identity too.
        works_by_association: bool,
    },
    /// A file's ServiceAccount has no role, and the live one has.
    RoleRemoved {
        /// `None` offline.
        live_role: Option<String>,
        /// The annotation is there, without a value.
        is_empty: bool,
    },
    AssociationMissing {
        roles: Vec<WaitingRole>,
        /// Its one role, if that would work by an annotation too.
        by_irsa: Option<Candidate>,
        agent: Agent,
        /// None of its pods is on Fargate or Windows.
        is_supported: bool,
    },
    /// It is for a ServiceAccount that does not exist, and whose name is like this one's.
    AssociationElsewhere {
        association: Box<Association>,
        is_of_target: bool,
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
        fallback: Fallback,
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
        intended: Option<IntendedRefusal>,
        stack: Option<StackOf>,
    },
    /// An association's target role does not admit its first role.
    TargetUntrusted(RoleArn),
    TrustTooWide(Breadth),
    AgentMissing,
    AgentUnsupported(Platform),
    /// With the nodes.
    AgentNotReady(BTreeSet<String>),
    /// With the container.
    AgentProxied(String),
    Template(TemplateFault),
    Pods {
        fault: PodFault,
        /// A rollout is replacing them.
        is_under_way: bool,
        /// A trial pod got nothing either.
        is_webhook_failing: bool,
        new_pods: WouldNewPodsWork,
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
    /// For `--action`.
    ActionDenied(Box<DeniedAction>),
    /// For `--verify`, with STS's words.
    StsRefused(String),
    App(Box<AppError>),
}

/// A role that a ServiceAccount may have been meant to have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    pub role: RoleArn,
    /// What would keep it from working.
    pub fault: Option<RoleFault>,
    /// Its trust policy names this ServiceAccount exactly.
    pub names_it: bool,
    /// What its pods have, where that is not the usual one.
    pub audience: Option<String>,
}

/// Why a ServiceAccount should have an annotation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Evidence {
    TrustPolicy,
    /// The same, but its pods bring their own token for STS.
    OwnToken,
    PodsStillHaveIt,
    /// The same, but no template tells whether they bring it themselves.
    BarePodsHaveIt,
    Addon(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WouldNewPodsWork {
    Yes,
    No,
    Unknown,
}

/// The eksctl stack that made a role.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StackOf {
    pub name: String,
    /// `None` for an add-on's stack, which `restore` does not read.
    pub service_account: Option<ServiceAccountName>,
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
    RoleNotUsed,
    StsUnreachable,
    AgentUnreachable,
    AgentRefused,
    TokenUnreadable,
    CredentialsExpired,
    AwsError,
    AssociationMissing,
    AssociationElsewhere,
    AgentNotReady,
    AgentProxied,
    RoleRemoved,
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
    CloudTrail,
    App,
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
            Self::TrustTooWide(_) => Code::TrustTooWide,
            Self::RoleRemoved { .. } => Code::RoleRemoved,
            Self::AssociationMissing { .. } => Code::AssociationMissing,
            Self::AssociationElsewhere { .. } => Code::AssociationElsewhere,
            Self::AgentNotReady(_) => Code::AgentNotReady,
            Self::AgentProxied(_) => Code::AgentProxied,
            Self::AgentMissing => Code::AgentMissing,
            Self::AgentUnsupported(_) => Code::AgentUnsupported,
            Self::Template(TemplateFault::Container {
                defect: Defect::TokenWithoutRole,
                ..
            }) => Code::NotInjected,
            Self::Template(TemplateFault::Container { .. } | TemplateFault::PodsAreInvalid(_)) => Code::TokenMissing,
            Self::Pods { fault, .. } if stale_reason(fault).is_some() => Code::StaleRole,
            Self::Pods { .. } => Code::NotInjected,
            Self::StaticKeys { .. } => Code::StaticKeys,
            Self::NeverUsed => Code::NeverUsed,
            Self::NoPermissions { .. } => Code::NoPermissions,
            Self::ActionDenied(_) => Code::ActionDenied,
            Self::App(error) => error.fault.code(),
            Self::StsRefused(_) => Code::StsRefused,
        }
    }

    pub fn link(&self) -> Link {
        if matches!(self, Self::App(_)) {
            Link::App
        } else {
            self.code().link()
        }
    }

    pub fn reason(&self) -> Option<&'static str> {
        match self {
            Self::Untrusted { refusal, .. } => Some(refusal.code()),
            Self::TargetUntrusted(_) => Some("no-principal"),
            Self::NoRole {
                fallback: Fallback::NodeRole(_),
                ..
            } => Some("node-role"),
            Self::NoRole {
                fallback: Fallback::Nothing(_),
                ..
            } => Some("nothing"),
            Self::ActionDenied(denied) => denied.by.reason(),
            Self::App(error) => error.fault.reason(),
            Self::Pods {
                fault,
                is_webhook_failing,
                ..
            } => stale_reason(fault).or(is_webhook_failing.then_some("webhook-failing")),
            Self::ServiceAccountMissing { .. }
            | Self::WrongServiceAccount { .. }
            | Self::AnnotationMissing { .. }
            | Self::RoleRemoved { .. }
            | Self::AssociationMissing { .. }
            | Self::AssociationElsewhere { .. }
            | Self::AnnotationMisspelt { .. }
            | Self::AnnotationMalformed { .. }
            | Self::NoRole { .. }
            | Self::AddonWithoutRole { .. }
            | Self::BothMechanisms { .. }
            | Self::RoleMissing { .. }
            | Self::RoleInexact { .. }
            | Self::ProviderMissing(_)
            | Self::ProviderAudience { .. }
            | Self::TrustTooWide(_)
            | Self::AgentMissing
            | Self::AgentUnsupported(_)
            | Self::AgentNotReady(_)
            | Self::AgentProxied(_)
            | Self::Template(_)
            | Self::StaticKeys { .. }
            | Self::NeverUsed
            | Self::NoPermissions { .. }
            | Self::StsRefused(_) => None,
        }
    }

    pub(super) fn severity(&self) -> Severity {
        match self {
            Self::ServiceAccountMissing { is_needed: false, .. }
            | Self::AnnotationMissing {
                evidence: Evidence::OwnToken | Evidence::BarePodsHaveIt,
                ..
            }
            | Self::Untrusted { intended: Some(_), .. }
            | Self::Pods {
                fault: PodFault::StillOnIrsa(_),
                ..
            }
            | Self::Pods {
                fault: PodFault::Replaced(_),
                is_under_way: true,
                ..
            }
            | Self::StaticKeys { is_optional: true, .. }
            | Self::AddonWithoutRole { .. }
            | Self::BothMechanisms { .. }
            | Self::TrustTooWide(_)
            | Self::AgentProxied(_)
            | Self::NeverUsed
            | Self::NoPermissions { .. } => Severity::Note,
            Self::AssociationMissing { roles, .. } if roles.iter().all(|it| !it.names_cluster) => Severity::Note,
            Self::WrongServiceAccount { .. }
            | Self::AssociationElsewhere {
                is_of_target: false, ..
            }
            | Self::NoRole { .. }
            | Self::RoleRemoved { is_empty: false, .. }
            | Self::RoleInexact { .. }
            | Self::Pods { is_under_way: true, .. }
            | Self::StaticKeys { .. } => Severity::Warning,
            // The simulator may lack a key that the organization's conditions need, and never says so.
            Self::ActionDenied(denied) if denied.by == DeniedBy::ServiceControl => Severity::Warning,
            Self::App(error) if error.standing != Standing::Current => Severity::Note,
            Self::ServiceAccountMissing { .. }
            | Self::AnnotationMissing { .. }
            | Self::RoleRemoved { .. }
            | Self::AssociationMissing { .. }
            | Self::AssociationElsewhere { .. }
            | Self::AnnotationMisspelt { .. }
            | Self::AnnotationMalformed { .. }
            | Self::RoleMissing { .. }
            | Self::ProviderMissing(_)
            | Self::ProviderAudience { .. }
            | Self::Untrusted { .. }
            | Self::TargetUntrusted(_)
            | Self::AgentMissing
            | Self::AgentUnsupported(_)
            | Self::AgentNotReady(_)
            | Self::Template(_)
            | Self::Pods { .. }
            | Self::ActionDenied(_)
            | Self::StsRefused(_)
            | Self::App(_) => Severity::Error,
        }
    }
}

/// `None` for pods that were given nothing.
fn stale_reason(fault: &PodFault) -> Option<&'static str> {
    match fault {
        PodFault::NotInjected | PodFault::WereRefused => None,
        PodFault::OldToken => Some("old-token"),
        PodFault::LockedOut(_) => Some("locked-out"),
        PodFault::Replaced(_) | PodFault::StillOnIrsa(_) => Some("replaced"),
    }
}

impl Code {
    fn link(self) -> Link {
        match self {
            Self::ServiceaccountMissing | Self::WrongServiceaccount => Link::ServiceAccount,
            Self::AnnotationMissing
            | Self::AnnotationMisspelt
            | Self::AnnotationMalformed
            | Self::NoRole
            | Self::AddonWithoutRole
            | Self::AssociationMissing
            | Self::AssociationElsewhere
            | Self::RoleRemoved
            | Self::BothMechanisms => Link::Binding,
            Self::RoleMissing | Self::RoleInexact => Link::Role,
            Self::ProviderMissing | Self::ProviderAudience => Link::Provider,
            Self::Untrusted | Self::TrustTooWide => Link::Trust,
            Self::AgentMissing | Self::AgentUnsupported | Self::AgentNotReady | Self::AgentProxied => Link::Agent,
            Self::NotInjected | Self::TokenMissing | Self::StaleRole | Self::StaticKeys => Link::Pod,
            Self::NeverUsed => Link::Use,
            Self::NoPermissions | Self::ActionDenied => Link::Rights,
            Self::StsRefused => Link::Sts,
            Self::RoleNotUsed
            | Self::StsUnreachable
            | Self::AgentUnreachable
            | Self::AgentRefused
            | Self::TokenUnreadable
            | Self::CredentialsExpired
            | Self::AwsError => Link::App,
        }
    }
}
