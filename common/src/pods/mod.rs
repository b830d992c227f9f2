//! What runs as a ServiceAccount, and how its pods could be replaced. The webhook acts only on new pods.

mod groups;
mod stale;

pub use self::groups::{Group, Pod, Workloads, built_in};
pub use self::stale::{Obstacle, ROLLABLE, Replacement, StalePods};
use crate::inventory::{Container, RoleVariable, Workload};

/// The containers to which the webhook would give a role in the pod's successor.
#[deprecated(note = "it judges a whole pod, and credentials belong to a container")]
pub fn changeable<'a>(pod: &'a Workload, template: Option<&Workload>) -> Vec<&'a Container> {
    // The next pod comes from the template, so where there is one, its word counts. Sidecars are not in it.
    let is_changeable = |container: &&Container| match template {
        Some(template) => {
            let mut next = template.containers.iter().filter(|next| next.name == container.name);
            next.any(|next| !next.skipped && next.role == RoleVariable::Unset)
        }
        None => container.role != RoleVariable::Indirect,
    };
    pod.containers
        .iter()
        .filter(|it| !it.skipped)
        .filter(is_changeable)
        .collect()
}
