//! All that it takes to make a role or a stack again.
//!
//! Backups store these types as they are. A change to their fields takes a new version of that format.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::StackStatus;
use crate::arn::RoleArn;

// `Option::deserialize` makes a field required though it may be null, so that a lost boundary is seen as damage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct RoleDefinition {
    pub arn: RoleArn,
    /// Empty for a role that only a template describes.
    pub id: String,
    pub trust_policy: String,
    #[serde(deserialize_with = "Option::deserialize")]
    pub description: Option<String>,
    #[serde(deserialize_with = "Option::deserialize")]
    pub max_session_duration: Option<i32>,
    #[serde(deserialize_with = "Option::deserialize")]
    pub max_signin_session_duration: Option<i32>,
    #[serde(deserialize_with = "Option::deserialize")]
    pub permissions_boundary: Option<String>,
    pub tags: Vec<Pair>,
    /// Each policy's JSON, by name.
    pub inline_policies: BTreeMap<String, String>,
    pub attached_policies: BTreeSet<String>,
}

impl RoleDefinition {
    pub fn policies(&self) -> BTreeSet<PolicyId> {
        let inline = self.inline_policies.keys().cloned().map(PolicyId::Inline);
        let attached = self.attached_policies.iter().cloned().map(PolicyId::Attached);
        inline.chain(attached).collect()
    }

    /// Takes over one policy of `other`, unless there is one of that name already.
    pub fn adopt(&mut self, policy: &PolicyId, other: &Self) {
        match policy {
            PolicyId::Inline(name) => {
                if let Some(document) = other.inline_policies.get(name) {
                    self.inline_policies.entry(name.clone()).or_insert(document.clone());
                }
            }
            PolicyId::Attached(arn) => self.attached_policies.extend(other.attached_policies.get(arn).cloned()),
        }
    }
}

/// One of a role's policies. IAM has these two kinds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum PolicyId {
    /// By its name.
    Inline(String),
    /// A managed policy, by its ARN.
    Attached(String),
}

impl fmt::Display for PolicyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inline(name) => write!(f, "inline policy {name}"),
            Self::Attached(arn) => write!(f, "policy {arn}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct StackDefinition {
    pub name: String,
    pub id: String,
    pub template: String,
    pub tags: Vec<Pair>,
    pub parameters: Vec<Pair>,
    pub termination_protection: bool,
    #[serde(deserialize_with = "Option::deserialize")]
    pub service_role: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct ProviderDefinition {
    pub arn: String,
    /// With its scheme.
    pub url: String,
    pub created: jiff::Timestamp,
    pub audiences: BTreeSet<String>,
    pub thumbprints: BTreeSet<String>,
    pub tags: BTreeMap<String, String>,
    #[serde(deserialize_with = "Option::deserialize")]
    pub context_provider: Option<ContextProvider>,
    #[serde(deserialize_with = "Option::deserialize")]
    pub identity_center_instance_arn: Option<String>,
}

/// How a provider maps a token's claims for IAM Identity Center. It is only stored and put back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct ContextProvider {
    pub subject_source_key: String,
    pub subject_type_value: Option<String>,
    pub subject_type_source_key: Option<String>,
    /// Pairs of a source key and a target key.
    pub keys: Vec<(String, Option<String>)>,
}

/// What CloudFormation says of one stack, made by anyone, when it is asked for by name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StackState {
    pub name: String,
    pub id: String,
    pub status: StackStatus,
    pub status_reason: Option<String>,
    pub is_protected: bool,
    pub tags: Vec<Pair>,
    pub parameters: Vec<Pair>,
    pub service_role: Option<String>,
}

impl StackState {
    pub fn with_template(&self, template: String) -> StackDefinition {
        StackDefinition {
            name: self.name.clone(),
            id: self.id.clone(),
            template,
            tags: self.tags.clone(),
            parameters: self.parameters.clone(),
            termination_protection: self.is_protected,
            service_role: self.service_role.clone(),
        }
    }
}

/// One thing that a stack has made.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resource {
    pub logical_id: String,
    pub physical_id: String,
    /// `AWS::IAM::Role`.
    pub kind: String,
    /// Why its last change failed, if it did.
    pub failure: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pair {
    pub key: String,
    pub value: String,
}

impl Pair {
    /// AWS sets the `aws:` tags itself, and refuses them from others.
    pub fn is_settable_tag(&self) -> bool {
        !self.key.starts_with("aws:")
    }
}
