//! A saved plan only narrows. A role in it is deleted if it is the same role, and would be today for the same reason.

use common::inventory::{Gaps, Lookup};
use common::report::code;
use common::write::Departure;

use super::scope::Scope;
use super::{Item, Reason};
use crate::saved_plan::{RecordedCluster, ReviewedRole};

#[derive(Clone, Debug)]
pub struct Review {
    pub roles: Vec<ReviewedRole>,
    pub clusters: Vec<RecordedCluster>,
}

/// Why a reviewed role is not deleted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lapse {
    ClusterUnread(RecordedCluster),
    Gone,
    Departed(Departure),
    OutOfScope,
    /// With the reason in the plan.
    OtherReason(Reason),
    /// With a clause that says how.
    NotAsReviewed(String),
    Held,
}

impl Review {
    pub(super) fn role(&self, name: &str) -> Option<&ReviewedRole> {
        self.roles.iter().find(|role| role.role_name.eq_ignore_ascii_case(name))
    }

    /// Takes the permission from items that no longer fit the plan, and adds one for each role that was not judged.
    pub(super) fn narrow(&self, scope: &Scope<'_>, items: &mut Vec<Item>) {
        for reviewed in &self.roles {
            let judged = items.iter().position(|item| item.arn.same_role(&reviewed.role_arn));
            let Some(lapse) = self.lapse(scope, reviewed, judged.map(|index| &items[index])) else {
                continue;
            };
            let item = match judged {
                Some(index) => &mut items[index],
                None => items.push_mut(Item::bare(reviewed.role_arn.clone(), reviewed.decision.reason)),
            };
            item.deletable = None;
            item.lapse = Some(lapse);
        }
    }

    fn lapse(&self, scope: &Scope<'_>, reviewed: &ReviewedRole, item: Option<&Item>) -> Option<Lapse> {
        if let Some(cluster) = self.clusters.iter().find(|cluster| !is_read_whole(scope, cluster)) {
            return Some(Lapse::ClusterUnread(cluster.clone()));
        }
        let Lookup::Present(today) = scope.observation.inventory.role(&reviewed.role_arn) else {
            return Some(Lapse::Gone);
        };
        if let Some(departure) = reviewed.departure(today) {
            return Some(Lapse::Departed(departure));
        }
        match item {
            None => Some(Lapse::OutOfScope),
            Some(item) if item.reason != reviewed.decision.reason => Some(Lapse::OtherReason(reviewed.decision.reason)),
            Some(item) if !item.is_deletable() => Some(Lapse::Held),
            Some(item) if item.reason.verdict() != reviewed.decision.verdict => Some(Lapse::NotAsReviewed(format!(
                "the plan has the verdict {}",
                code(&reviewed.decision.verdict)
            ))),
            Some(item) => {
                let today = scope
                    .observation
                    .reviewed_definitions
                    .0
                    .get(&item.arn.key())?
                    .present()?;
                reviewed.other_permissions(today).map(Lapse::NotAsReviewed)
            }
        }
    }
}

fn is_read_whole(scope: &Scope<'_>, recorded: &RecordedCluster) -> bool {
    let mut clusters = scope.observation.clusters().iter();
    clusters.any(|cluster| cluster.identity.has_issuer(&recorded.issuer) && cluster.gaps().is_empty())
}
