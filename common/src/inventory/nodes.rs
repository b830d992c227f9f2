//! What EKS knows about a cluster's nodes, and the roles that it admits.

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
}

impl AccessEntry {
    pub fn new(kind: &str, created: Option<Timestamp>) -> Self {
        Self {
            kind: kind.to_owned(),
            created,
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
