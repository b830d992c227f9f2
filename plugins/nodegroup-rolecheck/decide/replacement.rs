//! `--print-replacement`: a group's role cannot be changed, so the cure is a copy of the group.

use common::arn::RoleArn;
use common::inventory::{EksGroup, Role};
use serde_json::{Value, json};

const MAX_NAME: usize = 63;
/// The last minor version of Kubernetes for which EKS has images of Amazon Linux 2.
const LAST_WITH_AL2: u32 = 32;

pub struct Original {
    pub names_taken: Vec<String>,
    pub cluster_version: Option<String>,
    /// Each is `None` if it does not exist.
    pub group: Option<EksGroup>,
    pub role: Option<Role>,
}

pub struct Replacement {
    /// For `aws eks create-nodegroup --cli-input-json`.
    pub input: Value,
    pub role_was_right: bool,
    /// The original's Kubernetes version, if the copy cannot have it.
    pub version_left_out: Option<String>,
    /// The copy's, if it cannot have the original's.
    pub other_image: Option<&'static str>,
    pub shared_launch_template: Option<String>,
}

pub enum Irreplaceable {
    NoGroup(String),
    NoRole(String),
}

pub fn decide(cluster: &str, name: &str, original: &Original) -> Result<Replacement, Irreplaceable> {
    let group = original
        .group
        .as_ref()
        .ok_or_else(|| Irreplaceable::NoGroup(name.to_owned()))?;
    let role = original
        .role
        .as_ref()
        .ok_or_else(|| Irreplaceable::NoRole(group.role.name().to_owned()))?;
    let mut input = input(cluster, &new_name(name, &original.names_taken), group, &role.arn);
    // EKS makes a group only at the cluster's own version.
    let version_left_out = input["version"]
        .as_str()
        .filter(|it| Some(*it) != original.cluster_version.as_deref())
        .map(str::to_owned);
    if version_left_out.is_some() {
        clear(&mut input, &["version", "releaseVersion"]);
    }
    let other_image = other_image(group, original.cluster_version.as_deref());
    if let Some(image) = other_image {
        input["amiType"] = json!(image);
        clear(&mut input, &["releaseVersion"]);
    }
    Ok(Replacement {
        other_image,
        input: without_empties(input),
        version_left_out,
        role_was_right: role.arn == group.role,
        shared_launch_template: group.launch_template.clone(),
    })
}

/// The image that a copy must take in place of one that EKS does not have for the cluster's version.
pub fn other_image(group: &EksGroup, cluster_version: Option<&str>) -> Option<&'static str> {
    let minor: u32 = cluster_version?.split('.').nth(1)?.parse().ok()?;
    let successor = match group.settings["amiType"].as_str()? {
        "AL2_x86_64" => "AL2023_x86_64_STANDARD",
        "AL2_x86_64_GPU" => "AL2023_x86_64_NVIDIA",
        "AL2_ARM_64" => "AL2023_ARM_64_STANDARD",
        _ => return None,
    };
    (minor > LAST_WITH_AL2).then_some(successor)
}

/// `web-2`, or the next number that is free.
pub fn new_name(old: &str, taken: &[String]) -> String {
    let numbered = |number: usize| {
        let suffix = format!("-{number}");
        old.chars()
            .take(MAX_NAME - suffix.len())
            .chain(suffix.chars())
            .collect::<String>()
    };
    (2..)
        .map(numbered)
        .find(|name| !taken.contains(name))
        .unwrap_or_default()
}

fn input(cluster: &str, name: &str, group: &EksGroup, role: &RoleArn) -> Value {
    let mut input = json!({"clusterName": cluster, "nodegroupName": name, "nodeRole": role});
    for (key, value) in group.settings.as_object().into_iter().flatten() {
        input[key] = value.clone();
    }
    // EKS reports settings that it refuses to be given with a custom AMI, or beside a launch template.
    if input["amiType"] == "CUSTOM" {
        clear(&mut input, &["amiType", "version", "releaseVersion"]);
    }
    if group.launch_template.is_some() {
        clear(&mut input, &["diskSize", "remoteAccess"]);
    }
    if input["launchTemplate"]["id"].is_string() {
        clear(&mut input["launchTemplate"], &["name"]);
    }
    // With eksctl's tags, eksctl would take the copy for the group whose stack it knows.
    if let Some(tags) = input["tags"].as_object_mut() {
        tags.retain(|key, _| !key.starts_with("aws:") && !key.contains("eksctl."));
    }
    // eksctl picks the nodes to drain by this label.
    if let Some(label) = input["labels"].get_mut("alpha.eksctl.io/nodegroup-name") {
        *label = json!(name);
    }
    input
}

fn clear(object: &mut Value, keys: &[&str]) {
    for key in keys {
        object[key] = Value::Null;
    }
}

/// The AWS CLI refuses a null, and some empty maps.
fn without_empties(value: Value) -> Value {
    let is_filled = |value: &Value| !(value.is_null() || *value == json!([]) || *value == json!({}));
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .map(|(key, value)| (key, without_empties(value)))
            .filter(|(_, value)| is_filled(value))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_empties).collect(),
        scalar => scalar,
    }
}
