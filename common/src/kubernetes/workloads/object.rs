//! The parts of a pod, a controller and a template that are read. One shape fits them all.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::keys::Keys;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Object {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

impl Object {
    /// Itself, or its pod template.
    pub fn pod(&self) -> &Self {
        match self.spec.job_template.as_ref().or(self.spec.template.as_ref()) {
            Some(inner) => inner.pod(),
            None => self,
        }
    }

    pub fn controller(&self) -> Option<&OwnerReference> {
        self.metadata
            .owner_references
            .iter()
            .find(|owner| owner.controller == Some(true))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub name: String,
    pub namespace: String,
    pub generation: i64,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<IgnoredAny>,
    pub owner_references: Vec<OwnerReference>,
    pub labels: Keys,
    pub annotations: Keys,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OwnerReference {
    #[serde(default)]
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub controller: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spec {
    pub job_template: Option<Box<Object>>,
    pub template: Option<Box<Object>>,
    pub replicas: Option<i64>,
    pub paused: bool,
    pub suspend: bool,
    pub selector: Selector,
    /// A Deployment's. The other kinds have `update_strategy`.
    pub strategy: UpdateStrategy,
    pub update_strategy: UpdateStrategy,
    pub pod_management_policy: String,
    pub service_account_name: Option<String>,
    pub automount_service_account_token: Option<bool>,
    pub image_pull_secrets: Vec<Named>,
    pub node_name: Option<String>,
    pub node_selector: Keys,
    pub host_network: bool,
    pub security_context: SecurityContext,
    pub os: Named,
    pub volumes: Vec<Volume>,
    pub containers: Vec<RawContainer>,
    pub init_containers: Vec<RawContainer>,
    pub ephemeral_containers: Vec<RawContainer>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Selector {
    pub match_labels: LabelsOrText,
}

/// A ReplicationController's selector is a plain map, in which `matchLabels` could be a label's name.
#[derive(Deserialize)]
#[serde(untagged)]
pub(crate) enum LabelsOrText {
    Labels(BTreeMap<String, String>),
    Text(IgnoredAny),
}

impl Default for LabelsOrText {
    fn default() -> Self {
        Self::Text(IgnoredAny)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct UpdateStrategy {
    pub r#type: String,
    pub rolling_update: RollingUpdate,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RollingUpdate {
    pub partition: i64,
    /// Each is a number or a percentage.
    pub max_unavailable: Option<serde_json::Value>,
    pub max_surge: Option<serde_json::Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Named {
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Volume {
    pub name: String,
    pub projected: Projected,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Projected {
    pub sources: Option<Vec<ProjectedSource>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ProjectedSource {
    pub service_account_token: Option<TokenSource>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct TokenSource {
    pub audience: String,
    pub path: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RawContainer {
    pub name: String,
    pub env: Vec<Variable>,
    pub env_from: Option<IgnoredAny>,
    pub volume_mounts: Vec<Mount>,
}

impl RawContainer {
    /// The last of a name counts.
    pub fn variable(&self, name: &str) -> Option<&Variable> {
        self.env.iter().rfind(|variable| variable.name == name)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Mount {
    pub name: String,
    pub mount_path: String,
    pub sub_path: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Variable {
    pub name: String,
    pub value: String,
    pub value_from: Option<ValueSource>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ValueSource {
    pub secret_key_ref: SecretKey,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct SecretKey {
    pub optional: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    pub completion_time: Option<IgnoredAny>,
    pub conditions: Option<Vec<Condition>>,
    pub observed_generation: Option<i64>,
    pub desired_number_scheduled: i64,
    pub update_revision: Option<String>,
    pub phase: Option<String>,
    pub reason: Option<String>,
    pub container_statuses: Vec<ContainerStatus>,
    pub init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: Option<String>,
    pub message: Option<String>,
}

impl Status {
    pub fn condition(&self, kind: &str, status: &str) -> Option<&Condition> {
        self.conditions
            .iter()
            .flatten()
            .find(|it| it.r#type == kind && it.status == status)
    }

    /// Only a Job that succeeded has a completion time.
    pub fn is_of_finished_job(&self) -> bool {
        self.completion_time.is_some() || self.condition("Failed", "True").is_some()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SecurityContext {
    pub fs_group: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ContainerStatus {
    pub name: String,
    pub ready: bool,
    pub state: Run,
    pub last_state: Run,
}

/// At most one of these is set.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Run {
    pub running: Option<IgnoredAny>,
    pub waiting: Option<Stop>,
    pub terminated: Option<Stop>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Stop {
    pub reason: Option<String>,
    pub exit_code: i64,
}
