//! Why a role that was to be deleted is left alone after all.

use common::inventory::{Phase, Resource, StackStatus};
use common::template::{INLINE_POLICY_TYPES, ROLE_TYPE, Template};

use super::Change;

#[derive(Debug, PartialEq, Eq)]
pub enum Skip {
    AlreadyGone,
    Changed(Change),
    InInstanceProfile(String),
    StackGone,
    StackBusy(StackStatus),
    StackHolds(String),
    StackRetainsRole,
    StackNotUnderstood,
}

/// `None` if deleting the stack would delete the role and nothing else.
pub fn stack_obstacle(status: &StackStatus, template: &str, resources: &[Resource], role: &str) -> Option<Skip> {
    if status.is_in_progress() && status.phase() != Phase::Deleting {
        return Some(Skip::StackBusy(status.clone()));
    }
    let Some(template) = Template::parse(template) else {
        return Some(Skip::StackNotUnderstood);
    };
    let is_the_role = |resource: &Resource| {
        // Should it be an ARN, the name is its last part.
        let name = resource.physical_id.rsplit('/').next().unwrap_or_default();
        resource.kind == ROLE_TYPE && name.eq_ignore_ascii_case(role)
    };
    let other = resources
        .iter()
        .find(|it| !is_the_role(it) && !INLINE_POLICY_TYPES.contains(&it.kind.as_str()));
    if let Some(other) = template.other_resource().or(other.map(|it| it.logical_id.as_str())) {
        Some(Skip::StackHolds(other.to_owned()))
    } else if !resources.iter().any(is_the_role) {
        Some(Skip::StackNotUnderstood)
    } else {
        template.retains_role().then_some(Skip::StackRetainsRole)
    }
}
