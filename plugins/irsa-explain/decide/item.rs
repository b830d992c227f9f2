//! One ServiceAccount's chain, as it was found.

use std::collections::BTreeMap;

use common::diagnosis::{Restart, Route, WorkloadPods};
use common::inventory::{CRON_JOBS, LastUse, Owner, SignIn, SignIns};
use common::pods::ROLLABLE;
use common::select::Target;
use common::service_account::ServiceAccountName;
use serde::Serialize;

use super::{AppState, Fallback, Link, Problem, Severity, Symptom};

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
    /// Those that run by IRSA, though it has an association.
    pub pods_on_irsa: usize,
    /// For a link with a finding, the finding has the last word.
    pub checks: BTreeMap<Link, Check>,
    pub findings: Vec<Finding>,
    /// `None` in a sweep that does not look at logs.
    pub app: Option<AppState>,
    pub sign_ins: Option<SignIns>,
}

/// A workload that a finding is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Affected {
    /// `deployment/web`.
    pub reference: String,
    pub owner: Option<Owner>,
    /// A pod's and a Job's spec cannot be changed.
    pub is_editable: bool,
    /// Where the remedy would replace its pods.
    pub restart: Option<Restart>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub problem: Problem,
    pub severity: Severity,
    pub is_ignored: bool,
    pub route: Option<Route>,
    pub workloads: Vec<Affected>,
    /// The app's errors that show it.
    pub symptoms: Vec<Symptom>,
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
    RoleExists(LastUse),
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
    SignedIn(SignIn),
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
    SessionPolicy,
    NoRoleToAskAbout(Fallback),
    StsIsForIrsa,
    /// CloudTrail lags, and has none by Pod Identity.
    NoSignIn,
    LastSignInRefused(SignIn),
    AudienceNotListed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Unverified,
    Warning,
    Error,
}

impl Affected {
    /// For a remedy that leaves its pods as they are.
    pub(super) fn of(WorkloadPods { group, .. }: &WorkloadPods<'_>) -> Self {
        Self {
            reference: group.reference.clone(),
            owner: group.controller.and_then(|it| it.owner.as_deref().cloned()),
            is_editable: group
                .kind
                .is_some_and(|kind| ROLLABLE.contains(&kind) || kind == CRON_JOBS),
            restart: None,
        }
    }

    pub(super) fn with(self, restart: Restart) -> Self {
        Self {
            restart: Some(restart),
            ..self
        }
    }
}

impl Item {
    pub fn status(&self) -> Status {
        match self.findings.iter().map(|finding| finding.severity).max() {
            Some(Severity::Error) => Status::Error,
            Some(Severity::Warning) => Status::Warning,
            _ if self.checks.values().any(|check| matches!(check, Check::Unverified(_))) => Status::Unverified,
            _ if self.app.as_ref().is_some_and(|app| app.is_failing) => Status::Unverified,
            _ => Status::Ok,
        }
    }
}
