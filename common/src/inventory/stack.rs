//! eksctl's CloudFormation stacks.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;

use super::{Pair, Purpose};
use crate::arn::RoleArn;
use crate::service_account::ServiceAccountName;

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stack {
    pub id: String,
    pub name: String,
    pub region: String,
    pub status: StackStatus,
    pub cluster: String,
    pub purpose: Purpose,
    pub outputs: BTreeMap<String, String>,
    /// When it was last updated, or else created.
    pub changed: Timestamp,
    pub tags: Vec<Pair>,
}

impl Stack {
    pub fn new(stack: crate::aws::stacks::Stack, changed: Timestamp) -> Self {
        let crate::aws::stacks::Stack {
            id,
            name,
            region,
            status,
            cluster,
            purpose,
            outputs,
        } = stack;
        Self {
            id,
            name,
            region,
            status: StackStatus(status),
            cluster,
            purpose,
            outputs,
            changed,
            tags: Vec::new(),
        }
    }

    /// The role that an IRSA stack says it made. Outputs outlive the role.
    pub fn role(&self) -> Option<RoleArn> {
        RoleArn::parse(self.outputs.get("Role1")?)
    }

    /// The ServiceAccount whose Pod Identity role it makes. A stack that was migrated may be for IRSA too.
    pub fn pod_identity_account(&self) -> Option<ServiceAccountName> {
        let tag = self
            .tags
            .iter()
            .find(|tag| tag.key == "alpha.eksctl.io/podidentityassociation-name")?;
        ServiceAccountName::parse(&tag.value)
    }

    /// The name that eksctl gives the IRSA stack of a ServiceAccount. Two can come to the same, so only tags prove whose it is.
    pub fn eksctl_name(cluster: &str, ServiceAccountName { namespace, name }: &ServiceAccountName) -> String {
        format!("eksctl-{cluster}-addon-iamserviceaccount-{namespace}-{name}")
    }

    /// The same for its Pod Identity role.
    pub fn eksctl_pod_identity_name(
        cluster: &str,
        ServiceAccountName { namespace, name }: &ServiceAccountName,
    ) -> String {
        format!("eksctl-{cluster}-podidentityrole-{namespace}-{name}")
    }

    /// Whether CloudFormation takes it as a stack's name.
    pub fn is_valid_name(name: &str) -> bool {
        name.len() <= 128 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    }

    /// The ServiceAccount that an iamserviceaccount stack is for.
    pub fn service_account(&self) -> Option<ServiceAccountName> {
        match &self.purpose {
            Purpose::ServiceAccount(tag) => ServiceAccountName::parse(tag),
            _ => None,
        }
    }
}

#[cfg(feature = "unstable")]
impl Stack {
    /// CloudFormation makes a role within minutes of its stack's creation or update.
    const MAKES_ITS_ROLE_WITHIN: jiff::SignedDuration = jiff::SignedDuration::from_hours(24);

    /// A stack knows its role by name alone, so it also claims a later role of that name that someone else made.
    pub fn fits_age_of(&self, role: &super::Role) -> bool {
        role.created.duration_since(self.changed) <= Self::MAKES_ITS_ROLE_WITHIN
    }

    /// Whether the stack speaks for this role. One that was made again later still counts if it has the stack's tags.
    pub fn may_have_made(&self, role: &super::Role, role_tags: Option<&BTreeMap<String, String>>) -> bool {
        let says_whose_it_is = |tag: &&Pair| tag.key.contains("eksctl") && tag.key.ends_with("-name");
        let marks: Vec<_> = self.tags.iter().filter(says_whose_it_is).collect();
        let has_marks = |tags: &BTreeMap<String, String>| {
            !marks.is_empty() && marks.iter().all(|mark| tags.get(&mark.key) == Some(&mark.value))
        };
        self.fits_age_of(role) || role_tags.is_some_and(has_marks)
    }
}

/// As CloudFormation spells it. The rules go by its [`Phase`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StackStatus(String);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    Creating,
    /// Its outputs can be relied on.
    Complete,
    /// An update or import is in progress, or has failed. That usually leaves its resources in service.
    Changing,
    /// Its creation failed. It has no outputs, and still holds its name.
    NeverCreated,
    Deleting,
    DeleteFailed,
    Deleted,
    /// A change set that was never run, or a status that is not known here.
    Other,
}

impl StackStatus {
    pub fn new(status: &str) -> Self {
        Self(status.to_owned())
    }

    pub fn phase(&self) -> Phase {
        match self.0.as_str() {
            "CREATE_IN_PROGRESS" => Phase::Creating,
            "CREATE_COMPLETE" | "UPDATE_COMPLETE" | "UPDATE_ROLLBACK_COMPLETE" | "IMPORT_COMPLETE" => Phase::Complete,
            "CREATE_FAILED" | "ROLLBACK_IN_PROGRESS" | "ROLLBACK_COMPLETE" | "ROLLBACK_FAILED" => Phase::NeverCreated,
            "DELETE_IN_PROGRESS" => Phase::Deleting,
            "DELETE_FAILED" => Phase::DeleteFailed,
            "DELETE_COMPLETE" => Phase::Deleted,
            other if other.starts_with("UPDATE_") || other.starts_with("IMPORT_") => Phase::Changing,
            _ => Phase::Other,
        }
    }

    /// Its creation failed, and all that it had made is gone again.
    pub fn is_rolled_back(&self) -> bool {
        self.0 == "ROLLBACK_COMPLETE"
    }

    pub fn is_in_progress(&self) -> bool {
        self.0.ends_with("IN_PROGRESS")
    }
}

impl fmt::Display for StackStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
