//! Changing a template so that it makes one particular role again.

use serde_json::{Value, json};

use super::{Placement, Template, items};
use crate::inventory::RoleDefinition;

impl Template {
    /// With the role's name, path and boundary, and without any policy that the role no longer had.
    ///
    /// Such a policy may have been revoked, or be long gone. Leaving it out means that nothing has to be taken from
    /// the new role afterwards.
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
        let changes = [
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
        pinned
    }
}
