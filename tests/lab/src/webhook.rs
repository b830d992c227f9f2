//! What EKS's pod identity webhook does to a pod. It shares no code with the plugins, so each checks the other.

use serde_json::{Value, json};

use crate::REGION;

/// What one mechanism adds.
pub struct Injection {
    volume: &'static str,
    folder: &'static str,
    file_name: &'static str,
    audience: String,
    source: (&'static str, String),
    token_variable: &'static str,
}

pub fn with_role(pod: Value, role: &str) -> Value {
    Injection::of_role(role, "sts.amazonaws.com").apply(pod)
}

pub fn with_agent(pod: Value) -> Value {
    Injection::of_agent().apply(pod)
}

impl Injection {
    pub fn of_role(role: &str, audience: &str) -> Self {
        Self {
            volume: "aws-iam-token",
            folder: "/var/run/secrets/eks.amazonaws.com/serviceaccount",
            file_name: "token",
            audience: audience.to_owned(),
            source: ("AWS_ROLE_ARN", role.to_owned()),
            token_variable: "AWS_WEB_IDENTITY_TOKEN_FILE",
        }
    }

    pub fn of_agent() -> Self {
        Self {
            volume: "eks-pod-identity-token",
            folder: "/var/run/secrets/pods.eks.amazonaws.com/serviceaccount",
            file_name: "eks-pod-identity-token",
            audience: "pods.eks.amazonaws.com".to_owned(),
            source: (
                "AWS_CONTAINER_CREDENTIALS_FULL_URI",
                "http://169.254.170.23/v1/credentials".to_owned(),
            ),
            token_variable: "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
        }
    }

    pub fn apply(&self, mut pod: Value) -> Value {
        let listed = pod["metadata"]["annotations"]["eks.amazonaws.com/skip-containers"]
            .as_str()
            .unwrap_or_default();
        let first_record = listed.lines().next().unwrap_or_default().split(',');
        let skipped: Vec<_> = first_record.map(|name| json!(name.trim_matches('"'))).collect();
        for list in ["initContainers", "containers"] {
            let containers = pod["spec"]
                .get_mut(list)
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten();
            containers
                .filter(|it| !skipped.contains(&it["name"]))
                .for_each(|container| self.add_to(container));
        }
        if !has_named(&pod["spec"]["volumes"], self.volume) {
            let token = json!({"serviceAccountToken": {"audience": self.audience, "path": self.file_name}});
            push(
                &mut pod["spec"]["volumes"],
                json!({"name": self.volume, "projected": {"sources": [token]}}),
            );
        }
        pod
    }

    /// A container that has one variable of a pair gets neither. One that gets no variable gets no mount.
    fn add_to(&self, container: &mut Value) {
        let token_file = format!("{}/{}", self.folder, self.file_name);
        let groups: [&[(&str, &str)]; 3] = [
            &[(self.source.0, &self.source.1), (self.token_variable, &token_file)],
            &[("AWS_DEFAULT_REGION", REGION), ("AWS_REGION", REGION)],
            &[("AWS_STS_REGIONAL_ENDPOINTS", "regional")],
        ];
        let is_lacking = |group: &&[(&str, &str)]| group.iter().all(|(name, _)| !has_named(&container["env"], name));
        let added = groups.into_iter().filter(is_lacking).collect::<Vec<_>>().concat();
        for (name, value) in &added {
            push(&mut container["env"], json!({"name": name, "value": value}));
        }
        if !added.is_empty() && !has_named(&container["volumeMounts"], self.volume) {
            push(
                &mut container["volumeMounts"],
                json!({"name": self.volume, "mountPath": self.folder, "readOnly": true}),
            );
        }
    }
}

fn has_named(list: &Value, name: &str) -> bool {
    list.as_array().into_iter().flatten().any(|item| item["name"] == name)
}

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}
