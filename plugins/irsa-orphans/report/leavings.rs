//! What deleted clusters leave besides roles: OIDC providers and stacks.

use common::issuer::Issuer;
use common::report::{Note, Remedy, Table, by_cause, code, count, remedies, some_names};
use common::write::{Cause, Ending, Left};
use serde::Serialize;

use super::{RowResult, Wording};
use crate::apply::providers::{self, ProviderSkip};
use crate::decide::KEEP_TAG;
use crate::decide::leftovers::Leftover;
use crate::decide::providers::{Kept, Life, ProviderItem};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ProviderRow<'a> {
    pub arn: &'a str,
    issuer: &'a Issuer,
    pub standing: Life,
    trusted_by: Vec<&'a str>,
    pub result: Option<RowResult>,
    backup: Option<String>,
    message: Option<String>,
}

#[derive(Serialize)]
pub(super) struct LeftoverRow<'a> {
    name: &'a str,
    region: &'a str,
    status: String,
    cluster: &'a str,
    remedy: Remedy,
    #[serde(skip)]
    is_cluster_gone: bool,
}

impl Wording<'_> {
    pub(super) fn provider_row<'a>(&self, item: &'a ProviderItem) -> ProviderRow<'a> {
        let written = self.provider_deletions.get(&item.provider.arn);
        let planned = item
            .deletable()
            .map(|_| RowResult::Planned)
            .or(item.was_spared.then_some(RowResult::Skipped));
        let kept = item
            .decision
            .as_ref()
            .and_then(|decision| decision.as_ref().err())
            .map(why_kept);
        ProviderRow {
            arn: &item.provider.arn,
            issuer: &item.provider.issuer,
            standing: item.standing,
            trusted_by: item.trusted_by.iter().map(|role| role.name()).collect(),
            result: written.map(|it| providers::fate(it).into()).or(planned),
            backup: written.and_then(|it| Some(it.backup.as_ref()?.display().to_string())),
            message: written.and_then(|it| why_not_deleted(&it.ending)).or(kept),
        }
    }

    pub(super) fn about_providers(&self, rows: &[ProviderRow<'_>]) -> Vec<Note> {
        let groups = by_cause(rows.iter().filter_map(|row| Some((row.message.as_ref()?, row.issuer))));
        let mut notes: Vec<_> = groups
            .into_iter()
            .map(|(message, issuers)| Note::new(format!("{}: {message}.", some_names(issuers))))
            .collect();

        let deleted = rows.iter().filter(|row| row.result == Some(RowResult::Deleted));
        let backups: Vec<_> = deleted
            .filter_map(|row| row.backup.as_ref())
            .map(std::path::Path::new)
            .collect();
        if !backups.is_empty() {
            let note = Note::new(format!("Deleted: {}.", count(backups.len(), "OIDC provider")));
            notes.push(note.remedy(Remedy::saying("To undo that:").offer(self.undo(backups))));
        }

        let gone: Vec<_> = rows.iter().filter(|row| row.standing == Life::Gone).collect();
        if !gone.is_empty() && !self.settings.request.deletes_providers {
            let mut remedy =
                Remedy::saying("To plan the deletion of those that no role trusts, add --delete --providers.");
            if let Some(trusted) = gone.iter().find(|row| !row.trusted_by.is_empty()) {
                remedy = remedy.and(self.drop_issuer(trusted.issuer));
            }
            notes.push(
                Note::new(format!(
                    "Deleted clusters have left {}. An account may have 100.",
                    count(gone.len(), "OIDC provider")
                ))
                .remedy(remedy),
            );
        }
        notes
    }

    fn drop_issuer(&self, issuer: &Issuer) -> Remedy {
        let context = self.fleet.members.first().map_or("", |member| &member.identity.context);
        let vouched = self
            .settings
            .request
            .issuers_gone
            .iter()
            .filter(|it| it.same_cluster(issuer))
            .map(|it| format!("https://{it}"));
        let drop = self
            .fleet
            .destination_in(context)
            .plugin("irsa retrust")
            .option("--drop", format!("https://{issuer}"));
        Remedy::saying("To take one out of the roles that trust something else too:")
            .offer(drop.options("--issuer-gone", vouched))
    }

    pub(super) fn leftover_row<'a>(&self, Leftover { stack, is_cluster_gone }: &'a Leftover) -> LeftoverRow<'a> {
        let delete = remedies::delete_stack_by_id(&self.fleet.destination.in_region(&stack.region), &stack.id, true);
        // The commands that follow an offered one would run by themselves.
        let remedy = match (stack.status.is_rolled_back(), is_cluster_gone) {
            (true, true) => Remedy::saying("It holds nothing. To delete it:").run_all(delete),
            (true, false) => {
                Remedy::saying("It holds nothing, and eksctl skips what it was for. Delete it, then run eksctl again:")
                    .run_all(delete)
            }
            (false, _) => Remedy::saying("Look at its resources first. If nothing uses them:")
                .run_all(delete)
                .offered(),
        };
        LeftoverRow {
            name: &stack.name,
            region: &stack.region,
            status: stack.status.to_string(),
            cluster: &stack.cluster,
            remedy,
            is_cluster_gone: *is_cluster_gone,
        }
    }
}

pub(super) fn provider_table(rows: &[ProviderRow<'_>]) -> Table {
    let mut table = Table::new(&["PROVIDER", "STANDING", "TRUSTED-BY", "RESULT"]);
    for row in rows.iter().filter(|row| row.standing != Life::Live) {
        table.add(vec![
            row.issuer.to_string(),
            code(&row.standing),
            count(row.trusted_by.len(), "role"),
            code(&row.result),
        ]);
    }
    table
}

pub(super) fn leftover_table(rows: &[LeftoverRow<'_>]) -> Table {
    let mut table = Table::new(&["LEFTOVER-STACK", "REGION", "STATUS", "CLUSTER"]);
    for row in rows {
        let cluster = if row.is_cluster_gone {
            format!("{} (gone)", row.cluster)
        } else {
            row.cluster.to_owned()
        };
        table.add(vec![
            row.name.to_owned(),
            row.region.to_owned(),
            row.status.clone(),
            cluster,
        ]);
    }
    table
}

pub(super) fn about_leftovers(rows: &[LeftoverRow<'_>]) -> Option<Note> {
    let first = rows.first()?;
    let more = if rows.len() > 1 {
        " -o json has the commands for the others."
    } else {
        ""
    };
    Some(
        Note::new(format!(
            "Leftover stacks are never deleted here.{more} For {}:",
            first.name
        ))
        .remedy(first.remedy.clone()),
    )
}

fn why_kept(kept: &Kept) -> String {
    let why = match kept {
        Kept::Excluded => "--exclude spares it",
        Kept::Trusted => {
            "a role that stays still trusts it; delete that role, or, if it trusts something else too, run kubectl irsa retrust --drop"
        }
        Kept::PolicyNotUnderstood(role) => &format!("the trust policy of {role} is not understood, and could name it"),
        Kept::Incomplete => "a read that bears on it failed, or gave another answer the second time",
        Kept::KeepTag => &format!("it is tagged {KEEP_TAG}"),
        Kept::TooNew => "it was created within the time of --unused-for",
    };
    format!("kept, because {why}")
}

fn why_not_deleted(ending: &Ending<providers::ProviderDeletion>) -> Option<String> {
    Some(match ending {
        Ending::Done => return None,
        Ending::Skipped(ProviderSkip::AlreadyGone) => "somebody else has deleted it".to_owned(),
        Ending::Skipped(ProviderSkip::Changed) => "skipped: it has just been changed".to_owned(),
        Ending::Interrupted => "skipped: the run was interrupted before its turn".to_owned(),
        Ending::Unreadable(failure) => format!("not deleted: {failure}"),
        Ending::NoBackup(error) => format!("not deleted: {error}"),
        Ending::Failed(Cause::Fault(failure), Left::AsItWas) => format!("not deleted: {failure}"),
        Ending::Failed(Cause::Fault(failure), _) => format!("it may be deleted, and could not be read back: {failure}"),
        Ending::Failed(..) => "its deletion was not seen to take effect; run this again".to_owned(),
    })
}
