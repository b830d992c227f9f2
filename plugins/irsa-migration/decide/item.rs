//! Where one ServiceAccount stands, what is in its way, and its next step.

use std::collections::BTreeSet;

use common::arn::RoleArn;
use common::diagnosis::{LastingFault, Restart, RoleFault};
use common::inventory::{Manager, Owner, Platform, SignIn, SignIns};
use common::service_account::ServiceAccountName;
use serde::Serialize;
use serde_json::Value;

#[derive(Debug)]
pub struct Item {
    pub name: ServiceAccountName,
    pub role: Option<RoleArn>,
    pub stage: Stage,
    pub blockers: Vec<Blocker>,
    /// `None` unless CloudTrail was read.
    pub sign_ins: Option<SignIns>,
    /// `None` when it is done or blocked.
    pub step: Option<Step>,
    /// Why the step's commands are commented out.
    pub doubt: Option<Doubt>,
    pub rollback: Option<Rollback>,
    pub owners: Owners,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Irsa,
    Trusted,
    Associated,
    Switched,
    Done,
}

/// Each is an error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Blocker {
    ChainBroken(Break),
    /// With the workloads.
    Platform(Platform, Vec<String>),
    ForeignRole(RoleArn),
    OwnVariables(Vec<String>),
    Proxy(Vec<String>),
    SdkTooOld(SignIn),
    NothingRuns,
    /// With the roles that would refuse it.
    Chaining(Vec<RoleArn>),
}

/// What does not work today.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Break {
    NoRole,
    Lasting(LastingFault),
    /// A refusal that is meant, as for KEDA.
    Refused(RoleFault),
    /// With the workloads.
    StalePods(Vec<String>),
    NoAgent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    ChainBroken,
    Platform,
    ForeignRole,
    OwnVariables,
    Proxy,
    SdkTooOld,
    NothingRuns,
    Chaining,
}

#[derive(Debug)]
pub enum Step {
    /// `None` where no statement can be added safely.
    Trust(Option<PolicyChange>),
    Associate {
        installs_agent: bool,
    },
    Restart(Vec<Restart>),
    RemoveIrsa {
        has_annotation: bool,
        trust: TrustRemoval,
    },
    /// Each command writes the whole policy, so a second for the same role would undo the first.
    AfterAnother,
}

#[derive(Clone, Debug)]
pub struct PolicyChange {
    pub role: RoleArn,
    pub policy: Value,
}

#[derive(Debug)]
pub enum TrustRemoval {
    NotNeeded,
    Write(PolicyChange),
    /// The role is in another account, or IAM would refuse what is left of its policy.
    ByHand(RoleArn),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Doubt {
    Gaps,
    /// A link rests on a condition that only AWS can judge, or is in another account.
    Unverified,
    AgentUnknown,
    NodesWithoutAgent(BTreeSet<String>),
    NoPod,
    PodsNotReady,
    /// With the objects of External Secrets or KEDA, or the workloads that mount a token for STS.
    TokenUsers(Vec<String>),
}

#[derive(Debug)]
pub enum Rollback {
    Untrust(PolicyChange),
    /// The pods that have switched get nothing from the agent afterwards, so they are replaced.
    Dissociate {
        id: String,
        restarts: Vec<Restart>,
    },
    /// A sweep makes no trial pods for it.
    OnlyForTarget,
}

/// Who else would undo a step.
#[derive(Debug, Default)]
pub struct Owners {
    pub of_service_account: Option<Owner>,
    pub of_role: Option<Manager>,
    pub stack: Option<String>,
    pub addon: Option<AddonSetup>,
}

/// An update of an add-on replaces all that it has of these.
#[derive(Debug)]
pub struct AddonSetup {
    pub name: String,
    pub irsa_role: Option<RoleArn>,
    /// Its other ServiceAccounts, each with its role. `None` if they could not be read.
    pub other_associations: Option<Vec<(String, RoleArn)>>,
}

impl Blocker {
    pub fn code(&self) -> Code {
        match self {
            Self::ChainBroken(_) => Code::ChainBroken,
            Self::Platform(..) => Code::Platform,
            Self::ForeignRole(_) => Code::ForeignRole,
            Self::OwnVariables(_) => Code::OwnVariables,
            Self::Proxy(_) => Code::Proxy,
            Self::SdkTooOld(_) => Code::SdkTooOld,
            Self::NothingRuns => Code::NothingRuns,
            Self::Chaining(_) => Code::Chaining,
        }
    }
}
