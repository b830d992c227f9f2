//! A saved plan only narrows. A role in it is changed if it is the same role, and would be today in the same way.

use common::inventory::Gaps;
use common::report::some_names;
use common::trust::diff;
use common::write::trust_backup::is_same;

use super::scope::Scope;
use super::{Change, Fate, Item, Review, Skip, Verdict};
use crate::saved_plan::ReviewedRole;

impl Review {
    pub(super) fn judge(&self, scope: Option<&Scope<'_>>) -> Vec<Item> {
        let scope =
            scope.filter(|it| it.cluster.identity.has_issuer(&self.cluster.issuer) && it.cluster.gaps().is_empty());
        let Some(scope) = scope else {
            return self
                .roles
                .iter()
                .map(|reviewed| skipped(reviewed, Skip::ClusterUnread))
                .collect();
        };
        let today = scope.items();
        let mut items: Vec<_> = self
            .roles
            .iter()
            .map(|reviewed| against_today(scope, reviewed, &today))
            .collect();
        // The file may have a role twice.
        items.sort_by_key(|item| item.arn.key());
        items.dedup_by_key(|item| item.arn.key());
        items
    }
}

fn against_today(scope: &Scope<'_>, reviewed: &ReviewedRole, today: &[Item]) -> Item {
    let Some(role) = scope.home.role(&reviewed.role_arn.key()).present() else {
        return skipped(reviewed, Skip::Gone);
    };
    let item = today.iter().find(|item| item.arn == role.arn);
    let skip = match (reviewed.departure(role), item) {
        (Some(departure), _) => Skip::ChangedSincePlan(departure),
        (None, Some(item)) if item.status() == reviewed.decision.status => match difference(scope, reviewed, item) {
            Some(how) => Skip::NotAsReviewed(how),
            None => return item.clone(),
        },
        (None, _) => Skip::NotPlannedToday,
    };
    match item {
        Some(item) => Item {
            fate: Some(Fate::Skipped(skip)),
            ..item.clone()
        },
        None => skipped(reviewed, skip),
    }
}

fn difference(scope: &Scope<'_>, reviewed: &ReviewedRole, item: &Item) -> Option<String> {
    let (after, planned) = (&item.change()?.after, &reviewed.decision.after);
    if !is_same(after, planned) {
        let lines = diff(planned, after);
        let words = lines
            .iter()
            .map(|line| format!("{} {}", if line.is_added { "with" } else { "without" }, line.gist));
        return Some(format!(
            "today's new policy is not the plan's after, but one {}",
            some_names(words.chain(lines.is_empty().then(|| "that differs".to_owned())))
        ));
    }
    reviewed.other_permissions(
        scope
            .observation
            .reviewed_definitions
            .0
            .get(&item.arn.key())?
            .present()?,
    )
}

/// As the file has it. Nothing in it is ever written.
fn skipped(reviewed: &ReviewedRole, skip: Skip) -> Item {
    let change = Change {
        status: reviewed.decision.status,
        after: reviewed.decision.after.clone(),
    };
    let item = Item::bare(
        reviewed.role_arn.clone(),
        reviewed.role_id.clone(),
        reviewed.trust_policy.clone(),
        Verdict::Change(change),
    );
    Item {
        fate: Some(Fate::Skipped(skip)),
        ..item
    }
}
