//! One ServiceAccount's chain, as it was found.

use std::collections::BTreeMap;

use common::arn::RoleArn;
use common::inventory::Owner;
use common::service_account::ServiceAccountName;
use jiff::Timestamp;
use serde::Serialize;

use super::{Affected, Link, Problem, Severity, Target};

#[derive(Clone, Debug)]
pub struct Item {
    pub name: ServiceAccountName,
    pub owner: Option<Owner>,
    /// Its owner uses server-side apply, which a plain `kubectl annotate` would break.
    pub is_applied: bool,
    /// Those that led to it.
    pub targets: Vec<Target>,
    /// The first is the one that its links describe.
    pub routes: Vec<Route>,
    pub workloads: Vec<String>,
    pub pods: usize,
    /// For a link with a finding, the finding has the last word.
    pub checks: BTreeMap<Link, Check>,
    pub findings: Vec<Finding>,
    /// What a new pod would get from the webhook.
    pub prospect: Prospect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prospect {
    Works,
    Fails,
    Unknown,
}

/// One way in which pods get a role. A ServiceAccount has several where templates set their own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    pub via: Via,
    /// As it was written.
    pub text: String,
    /// `None` if the text is no ARN, or could not be read.
    pub role: Option<RoleArn>,
    /// `None` leaves it to the ServiceAccount and the webhook.
    pub audience: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Via {
    Association {
        id: String,
        target_role: Option<RoleArn>,
    },
    Annotation,
    WebhookMap,
    Template,
    /// Pods have it from an annotation that is gone, or that cannot be read.
    Pods,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub problem: Problem,
    pub severity: Severity,
    pub is_ignored: bool,
    pub route: Option<Route>,
    pub workloads: Vec<Affected>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Check {
    Holds(Fact),
    Unverified(Doubt),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fact {
    Exists,

    Bound,
    /// `None` where its last use was not read.
    RoleExists {
        last_used: Option<Option<Timestamp>>,
    },
    Provider {
        audience: Option<String>,
    },
    Admits,
    ShownBySts,
    AgentBuiltIn,
    AgentInstalled,
    /// The number of pods that opt out.
    Pods {
        opted_out: usize,
    },
    HasPolicies,
    Allows,
    StsAccepts,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Doubt {
    Unreadable,
    /// The ServiceAccount is gone, but no role is known to be its own. That is no finding, and never an "ok".
    Absent,
    OtherAccount(String),
    /// An earlier link left nothing to check.
    NotReached,
    Condition,
    MayHaveAssociation,
    IndirectRole,
    OwnEndpoint,
    OwnTokenFile,
    FirstRoleHasNoPolicy,
    StsIsForIrsa,
    AudienceNotListed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Unverified,
    Warning,
    Error,
}

impl Route {
    pub fn is_pod_identity(&self) -> bool {
        matches!(self.via, Via::Association { .. })
    }

    /// The one whose rights the pods end up with.
    pub fn final_role(&self) -> Option<&RoleArn> {
        match &self.via {
            Via::Association {
                target_role: Some(target),
                ..
            } => Some(target),
            _ => self.role.as_ref(),
        }
    }
}

impl Item {
    pub fn status(&self) -> Status {
        match self.findings.iter().map(|finding| finding.severity).max() {
            Some(Severity::Error) => Status::Error,
            Some(Severity::Warning) => Status::Warning,
            _ if self.checks.values().any(|check| matches!(check, Check::Unverified(_))) => Status::Unverified,
            _ => Status::Ok,
        }
    }
}
