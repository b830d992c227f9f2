//! What EKS knows about a cluster's nodes, and the roles that it admits.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::arn::RoleArn;

/// A managed node group or a Fargate profile.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EksGroup {
    pub role: RoleArn,
    pub is_degraded: bool,
    pub is_windows: bool,
    pub is_scaled_to_zero: bool,
    /// Its ID, or else its name.
    pub launch_template: Option<String>,
    pub issues: Vec<HealthIssue>,
    /// A managed group's settings, in the JSON of EKS's API.
    pub settings: serde_json::Value,
}

impl EksGroup {
    /// EKS does not know the operating system of such a group.
    pub fn has_custom_image(&self) -> bool {
        self.settings["amiType"] == "CUSTOM"
    }
    /// A healthy one.
    pub fn new(role: RoleArn) -> Self {
        Self {
            role,
            is_degraded: false,
            is_windows: false,
            is_scaled_to_zero: false,
            launch_template: None,
            issues: Vec::new(),
            settings: serde_json::Value::Null,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HealthIssue {
    pub code: String,
    pub message: String,
}

impl HealthIssue {
    pub fn new(code: &str, message: &str) -> Self {
        Self {
            code: code.to_owned(),
            message: message.to_owned(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AccessEntry {
    /// A free string in the API, so new types can appear.
    pub kind: String,
    pub created: Option<Timestamp>,
    pub username: Option<String>,
    pub groups: Vec<String>,
    pub tags: BTreeMap<String, String>,
}

/// An access policy, as one entry has it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AccessPolicy {
    pub arn: String,
    /// `None` is the whole cluster.
    pub namespaces: Option<Vec<String>>,
}

impl AccessPolicy {
    /// What stands in an entry for the group `system:masters`.
    #[cfg(feature = "unstable")]
    pub fn for_administrators(partition: &str) -> Self {
        Self {
            arn: format!("arn:{partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"),
            namespaces: None,
        }
    }

    /// What the `EC2` entry of Auto Mode's nodes needs.
    pub fn for_auto_mode(partition: &str) -> Self {
        Self {
            arn: format!("arn:{partition}:eks::aws:cluster-access-policy/AmazonEKSAutoNodePolicy"),
            namespaces: None,
        }
    }
}

/// Karpenter's EC2NodeClass, or Auto Mode's NodeClass.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeClass {
    pub name: String,
    pub is_auto_mode: bool,
    pub is_windows: bool,
    /// A class has one of these two. Each is a bare name, but for a profile that Karpenter was given as an ARN.
    pub role: Option<String>,
    pub instance_profile: Option<String>,
    #[cfg(feature = "unstable")]
    pub metadata_reach: super::MetadataReach,
}

impl AccessEntry {
    pub fn new(kind: &str, created: Option<Timestamp>) -> Self {
        Self {
            kind: kind.to_owned(),
            created,
            username: None,
            groups: Vec::new(),
            tags: BTreeMap::new(),
        }
    }
}

/// A Kubernetes Node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Node {
    pub platform: Platform,
    /// The managed node group that it is in.
    pub group: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Platform {
    #[default]
    Linux,
    AutoMode,
    Fargate,
    Windows,
}
