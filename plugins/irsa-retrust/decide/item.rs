//! What is planned for one role, and what came of it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use common::arn::RoleArn;
use common::chain::Source;
use common::error::Error;
use common::inventory::Role;
use common::issuer::Issuer;
use common::observed::Failure;

use common::trust::Unsupported;
use common::write::Departure;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Item {
    pub arn: RoleArn,
    pub id: String,
    pub before: Value,
    pub verdict: Verdict,
    /// The eksctl stack that made it.
    pub stack: Option<String>,
    /// The stack of another cluster that made it, and would take it along.
    pub other_stack: Option<OtherStack>,
    /// Those that the new statements admit, and that this cluster does not have.
    pub missing_namespaces: BTreeSet<String>,
    /// `None` until a write has been tried or ruled out.
    pub fate: Option<Fate>,
    pub backup: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OtherStack {
    pub name: String,
    pub cluster: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// There is nothing to change.
    Trusted,
    Change(Change),
    Blocked(Reason),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub status: Status,
    pub after: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Trusted,
    Add,
    Drop,
    Replace,
    Blocked,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    ProviderMissing(Box<common::inventory::ClusterIdentity>),
    Unsupported(Unsupported),
    WideTrust,
    NotCarried(Source),
    LastStatement,
    ClusterAlive(Life),
    SourceNeeded(Source),
}

/// Why an issuer may not be dropped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Life {
    Cluster(String),
    Unproven(Issuer),
    Unreadable,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate {
    Applied,
    Skipped(Skip),
    Failed(Fault),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Skip {
    /// Since it was read.
    Changed(Departure),
    Gone,
    Interrupted,
    /// IAM still shows the policy that a write of the last minutes has replaced.
    Outdated,
    /// The rest are for a saved plan.
    ChangedSincePlan(Departure),
    /// With a clause that says how.
    NotAsReviewed(String),
    NotPlannedToday,
    ClusterUnread,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// In these two, nothing was written.
    Unreadable(Failure),
    NoBackup(Error),
    /// `why` is `None` if IAM accepted the write, or it was given up.
    Write {
        why: Option<Failure>,
        left: Left,
    },
    /// An undo found another role or policy than the backup was made for.
    NotAsWritten(Option<Departure>),
}

/// As it was read back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Left {
    AsItWas,
    OtherPolicy,
    Unknown,
}

impl Item {
    pub fn new(role: &Role, verdict: Verdict) -> Self {
        let document = role.trust.document();
        let before = serde_json::from_str(document).unwrap_or_else(|_| document.into());
        Self::bare(role.arn.clone(), role.id.clone(), before, verdict)
    }

    pub fn bare(arn: RoleArn, id: String, before: Value, verdict: Verdict) -> Self {
        Self {
            arn,
            id,
            before,
            verdict,
            stack: None,
            other_stack: None,
            missing_namespaces: BTreeSet::new(),
            fate: None,
            backup: None,
        }
    }

    pub fn status(&self) -> Status {
        match &self.verdict {
            Verdict::Trusted => Status::Trusted,
            Verdict::Change(change) => change.status,
            Verdict::Blocked(_) => Status::Blocked,
        }
    }

    /// The write that is still to be made.
    pub fn change(&self) -> Option<&Change> {
        match (&self.verdict, &self.fate) {
            (Verdict::Change(change), None) => Some(change),
            _ => None,
        }
    }
}

impl Reason {
    pub fn code(&self) -> &'static str {
        match self {
            Self::ProviderMissing(_) => "provider-missing",
            Self::Unsupported(_) => "unsupported-trust",
            Self::WideTrust => "wide-trust",
            Self::NotCarried(_) => "not-carried",
            Self::LastStatement => "last-statement",
            Self::ClusterAlive(_) => "cluster-alive",
            Self::SourceNeeded(_) => "source-needed",
        }
    }
}
