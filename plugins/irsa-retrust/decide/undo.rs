//! What an undo writes. Several backups of one role are undone in one write.

use common::inventory::Role;
use common::observed::Observed;
use common::write::trust_backup::{TrustBackup, is_same};
use common::write::{Departure, is_recent};
use serde_json::Value;

use super::{Change, Fate, Fault, Item, Status, Verdict};

/// `backups` are of one role, and there is at least one. `last_known` is its last write of the last minutes.
pub fn decide(backups: &[TrustBackup], role: Observed<Role>, last_known: Option<&TrustBackup>) -> Item {
    let refused = |fault| Item {
        fate: Some(Fate::Failed(fault)),
        ..putting_back(&backups[0], &backups[0].before)
    };
    let role = match role {
        Observed::Present(role) if backups.iter().all(|backup| backup.role_id == role.id) => role,
        Observed::Present(_) => return refused(Fault::NotAsWritten(Some(Departure::OtherId))),
        Observed::Absent => return refused(Fault::NotAsWritten(None)),
        Observed::Unreadable(failure) => return refused(Fault::Unreadable(failure)),
    };
    let as_read = Item::new(&role, Verdict::Trusted);
    let is_on_the_way = backups
        .iter()
        .any(|it| is_same(&as_read.before, &it.before) || is_same(&as_read.before, &it.after));
    let Some(wanted) = first_policy(backups).filter(|_| is_on_the_way) else {
        return refused(Fault::NotAsWritten(Some(Departure::OtherTrustPolicy)));
    };
    if !is_same(wanted, &as_read.before) {
        return Item {
            verdict: replacing_with(wanted),
            ..as_read
        };
    }
    // The read may trail a recent write, so that is undone anyway, unless an undo is known to have been finished.
    let is_finished = last_known.is_some_and(|last| is_same(&last.after, wanted));
    let in_doubt = backups
        .iter()
        .filter(|it| is_recent(it.saved_at) && !is_same(&it.after, wanted) && !is_finished);
    let is_last = |one: &&TrustBackup| !backups.iter().any(|other| is_same(&other.before, &one.after));
    in_doubt
        .max_by_key(is_last)
        .map_or(as_read, |last| putting_back(last, wanted))
}

fn replacing_with(policy: &Value) -> Verdict {
    Verdict::Change(Change {
        status: Status::Replace,
        after: policy.clone(),
    })
}

fn putting_back(backup: &TrustBackup, policy: &Value) -> Item {
    Item::bare(
        backup.role_arn.clone(),
        backup.role_id.clone(),
        backup.after.clone(),
        replacing_with(policy),
    )
}

/// The policy before all of the writes. Their contents tell their order, since clocks differ from one machine to the
/// next. `None` if they do not lead from one to the next.
fn first_policy(backups: &[TrustBackup]) -> Option<&Value> {
    let count = |policy: &Value, side: fn(&TrustBackup) -> &Value| {
        backups.iter().filter(|it| is_same(side(it), policy)).count()
    };
    let is_left_more_often_than_reached =
        |it: &&TrustBackup| count(&it.before, |it| &it.before) > count(&it.before, |it| &it.after);
    // With an undo's own backup among them, they lead round in a circle. Only then does the oldest say what is meant.
    let first = backups
        .iter()
        .filter(is_left_more_often_than_reached)
        .chain(backups.iter().min_by_key(|it| it.saved_at));
    first.map(|it| &it.before).find(|start| leads_to_all(start, backups))
}

fn leads_to_all(start: &Value, backups: &[TrustBackup]) -> bool {
    let (mut reached, mut rest) = (vec![start], Vec::from_iter(backups));
    while let Some(index) = rest
        .iter()
        .position(|it| reached.iter().any(|policy| is_same(policy, &it.before)))
    {
        reached.push(&rest.swap_remove(index).after);
    }
    rest.is_empty()
}
