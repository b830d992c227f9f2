//! Changing a template so that it makes one particular role again.

use serde_json::{Value, json};

use super::{Placement, Template, items};
use crate::inventory::RoleDefinition;
use crate::trust::is_same_policy;

impl Template {
    /// With the role's name, path and boundary, the policies' texts as the role had them, and no policy that it had lost.
    ///
    /// What was narrowed or revoked by hand must not come back, even for the moment until the undo could take it away.
    #[must_use]
    pub fn pinned_to(&self, role: &RoleDefinition, placement: Placement<'_>) -> Self {
        let resolver = self.resolver(placement);
        let had_attached = |arn: &Value| {
            resolver
                .text(arn)
                .is_ok_and(|arn| role.attached_policies.contains(&arn))
        };
        let had_inline = |policy: &Value| {
            let name = resolver.text(&policy["PolicyName"]);
            name.is_ok_and(|name| role.inline_policies.contains_key(&name))
        };
        let only = |key: &str, is_kept: &dyn Fn(&Value) -> bool| {
            let kept: Vec<_> = items(self.property(key)).filter(|it| is_kept(it)).collect();
            (!kept.is_empty()).then(|| json!(kept))
        };
        let trust = self.edited(
            placement,
            self.property("AssumeRolePolicyDocument"),
            Some(&role.trust_policy),
        );
        let changes = [
            ("AssumeRolePolicyDocument", Some(trust)),
            ("RoleName", Some(json!(role.arn.name()))),
            ("Path", role.arn.has_path().then(|| json!(role.arn.path()))),
            (
                "PermissionsBoundary",
                role.permissions_boundary.as_ref().map(|arn| json!(arn)),
            ),
            ("ManagedPolicyArns", only("ManagedPolicyArns", &had_attached)),
            ("Policies", only("Policies", &had_inline)),
        ];

        let mut pinned = self.clone();
        if pinned.root["Metadata"].is_null() || pinned.root["Metadata"].is_object() {
            pinned.root["Metadata"][super::UNDO_MARK] = json!("true");
        }
        if let Some(resources) = pinned.root["Resources"].as_object_mut() {
            resources.retain(|_, resource| !self.is_own_policy(resource) || had_inline(&resource["Properties"]));
        }
        if let Some(properties) = pinned.root["Resources"][&self.role]["Properties"].as_object_mut() {
            for (key, value) in changes {
                match value {
                    Some(value) => properties.insert(key.to_owned(), value),
                    None => properties.shift_remove(key),
                };
            }
        }
        let resources = pinned.root["Resources"].as_object_mut().into_iter().flatten();
        for (id, resource) in resources {
            let policies = if *id == self.role {
                resource["Properties"]
                    .get_mut("Policies")
                    .and_then(Value::as_array_mut)
                    .map(Vec::as_mut_slice)
            } else {
                self.is_own_policy(resource)
                    .then(|| std::slice::from_mut(&mut resource["Properties"]))
            };
            for policy in policies.unwrap_or_default() {
                let text = resolver
                    .text(&policy["PolicyName"])
                    .ok()
                    .and_then(|name| role.inline_policies.get(&name));
                policy["PolicyDocument"] = self.edited(placement, &policy["PolicyDocument"], text);
            }
        }
        pinned
    }

    /// The template's own document, with its functions, unless the role's is another.
    fn edited(&self, placement: Placement<'_>, document: &Value, actual: Option<&String>) -> Value {
        let resolved = self.resolver(placement).value(document);
        let differs = |actual: &&String| {
            !resolved
                .as_ref()
                .is_ok_and(|it| is_same_policy(&it.to_string(), actual))
        };
        actual
            .filter(differs)
            .and_then(|actual| serde_json::from_str(actual).ok())
            .unwrap_or_else(|| document.clone())
    }

    pub fn has_trust_policy_of(&self, other: &Self) -> bool {
        self.property("AssumeRolePolicyDocument") == other.property("AssumeRolePolicyDocument")
    }
}
