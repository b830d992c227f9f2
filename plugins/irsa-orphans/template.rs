//! The CloudFormation template of an eksctl role. eksctl submits JSON.

use common::issuer::Issuer;
use serde_json::{Value, json};

use crate::backup::SavedRole;

pub const ROLE_TYPE: &str = "AWS::IAM::Role";
pub const INLINE_POLICY_TYPES: [&str; 2] = ["AWS::IAM::Policy", "AWS::IAM::RolePolicy"];

pub struct Template {
    root: Value,
    /// The logical ID of its first role.
    role: String,
}

impl Template {
    /// `None` unless it is JSON and has a role.
    pub fn parse(text: &str) -> Option<Self> {
        let root: Value = serde_json::from_str(text).ok()?;
        let is_role = |resource: &Value| resource["Type"] == ROLE_TYPE && resource["Properties"].is_object();
        let role = root["Resources"]
            .as_object()?
            .iter()
            .find(|(_, resource)| is_role(resource))?
            .0
            .clone();
        Some(Self { root, role })
    }

    pub fn trusts(&self, issuer: &Issuer) -> bool {
        let trust = self.root["Resources"][&self.role]["Properties"]["AssumeRolePolicyDocument"].to_string();
        trust
            .to_ascii_lowercase()
            .contains(&format!("oidc-provider/{}\"", issuer.as_str().to_ascii_lowercase()))
    }

    /// A resource that is more than the role and its own inline policies, if there is one.
    pub fn other_resource(&self) -> Option<&str> {
        let the_role = json!({"Ref": self.role});
        let only_for_the_role = |properties: &Value| {
            let roles = properties["Roles"] == json!([the_role]) || properties["RoleName"] == the_role;
            roles && properties["Users"].is_null() && properties["Groups"].is_null()
        };
        let belongs = |id: &String, resource: &Value| {
            *id == self.role
                || (INLINE_POLICY_TYPES.iter().any(|kind| resource["Type"] == *kind)
                    && only_for_the_role(&resource["Properties"]))
        };
        self.root["Resources"]
            .as_object()?
            .iter()
            .find(|(id, resource)| !belongs(id, resource))
            .map(|(id, _)| id.as_str())
    }

    /// Whether the role would outlive the stack.
    pub fn retains_role(&self) -> bool {
        self.root["Resources"][&self.role]
            .get("DeletionPolicy")
            .is_some_and(|policy| policy != "Delete")
    }

    /// The template, changed to make this very role. It may name a policy or boundary that is long gone.
    pub fn pinned_to(mut self, role: &SavedRole) -> Value {
        let Some(properties) = self.root["Resources"][&self.role]["Properties"].as_object_mut() else {
            return self.root;
        };
        properties.insert("RoleName".to_owned(), json!(role.arn.name()));
        let path = role.arn.has_path().then(|| role.arn.path());
        for (key, value) in [
            ("Path", path),
            ("PermissionsBoundary", role.permissions_boundary.as_deref()),
        ] {
            match value {
                Some(value) => properties.insert(key.to_owned(), json!(value)),
                None => properties.remove(key),
            };
        }
        if let Some(Value::Array(arns)) = properties.get_mut("ManagedPolicyArns") {
            arns.retain(|arn| arn.as_str().is_none_or(|arn| role.attached_policies.contains(arn)));
        }
        self.root
    }
}
