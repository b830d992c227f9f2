//! The plan in each output format, the summary and the outcome.

mod advice;
mod evidence;
mod notes;
pub mod undo;

use common::arn::RoleArn;
use common::error::Result;
use common::output::text::{code, tally};
use common::output::{self, Envelope, table, terminal};
use common::run::Outcome;
use jiff::Timestamp;
use serde::Serialize;

use crate::apply::{Deletion, Deletions, Skip, Stop};
use crate::args::Format;
use crate::decide::{Dangling, Hold, Item, Owner, Plan, Reason, Verdict};
use crate::settings::Settings;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    role_name: &'a str,
    role_arn: &'a RoleArn,
    verdict: Verdict,
    reason: Option<Reason>,
    owner: Option<Owner>,
    stack: Option<&'a str>,
    hold: Option<Hold>,
    evidence: Vec<String>,
    last_used: Option<Timestamp>,
    result: Option<&'a str>,
    backup: Option<String>,
    message: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Extra<'a> {
    dangling: &'a [Dangling],
    #[serde(skip_serializing_if = "Option::is_none")]
    dead_providers: Option<&'a [String]>,
}

pub fn report(settings: &Settings, plan: &Plan, deletions: &Deletions) -> Result<Outcome> {
    let items: Vec<_> = plan.items.iter().map(|item| (item, deletions.get(&item.arn.key()))).collect();
    let rows: Vec<_> = items.iter().map(|(item, deletion)| row(settings, item, *deletion)).collect();
    let envelope = Envelope::new(
        &rows,
        &plan.gaps,
        Extra { dangling: &plan.dangling, dead_providers: plan.dead_providers.as_deref() },
    );
    // The notes say what was deleted and where its backup is, so they come even if stdout fails.
    let printed = output::print(&match settings.args.output {
        Format::Table | Format::Wide => render_table(settings, &plan.items, &rows),
        Format::Json => output::json(&envelope)?,
        Format::Yaml => output::yaml(&envelope)?,
        Format::Name => {
            let gone_or_going = rows
                .iter()
                .zip(&plan.items)
                .filter(|(row, item)| item.is_deletable() && !matches!(row.result, Some("failed" | "skipped")));
            output::lines(gone_or_going.map(|(row, _)| row.role_name))
        }
    });
    notes::print(settings, plan, &items);
    terminal::summary(&summary(settings, plan, &rows), &plan.gaps);
    printed.map(|()| Outcome {
        write_failed: rows.iter().any(|row| row.result == Some("failed")),
        has_gaps: !plan.gaps.is_empty(),
        work_left: !plan.dangling.is_empty() || items.iter().any(|(item, deletion)| needs_action(item, *deletion)),
    })
}

fn needs_action(item: &Item, deletion: Option<&Deletion>) -> bool {
    match (item.reason, deletion.map(|it| &it.result)) {
        (_, Some(Ok(()) | Err(Stop::Skipped(Skip::AlreadyGone)))) => false,
        (Reason::Wanted | Reason::TrustBroken, _) => true,
        (reason, _) => reason.verdict() == Verdict::Orphaned && item.hold.is_none_or(Hold::is_lifted_by_naming),
    }
}

fn row<'a>(settings: &Settings, item: &'a Item, deletion: Option<&Deletion>) -> Row<'a> {
    Row {
        role_name: item.arn.name(),
        role_arn: &item.arn,
        verdict: item.reason.verdict(),
        reason: Some(item.reason).filter(|reason| *reason != Reason::Used),
        owner: item.owner,
        stack: item.stack.as_deref(),
        hold: item.hold,
        evidence: evidence::sentences(item),
        last_used: item.details.as_ref().and_then(|details| details.last_used),
        result: match deletion.map(|it| &it.result) {
            Some(Ok(())) => Some("deleted"),
            Some(Err(Stop::Failed(_))) => Some("failed"),
            Some(Err(Stop::Skipped(_))) => Some("skipped"),
            None if item.spared => Some("skipped"),
            None => (settings.args.delete && item.is_deletable()).then_some("planned"),
        },
        backup: deletion.and_then(|it| Some(it.backup.as_ref()?.display().to_string())),
        message: notes::not_deleted(settings, item, deletion).map(|note| note.message),
    }
}

fn render_table(settings: &Settings, items: &[Item], rows: &[Row<'_>]) -> String {
    let wide = settings.args.output == Format::Wide;
    let mut header = vec!["ROLE", "VERDICT", "REASON", "OWNER", "HOLD", "LAST-USED"];
    header.extend(settings.args.delete.then_some("RESULT"));
    header.extend(["STACK", "EVIDENCE"].iter().filter(|_| wide));
    let shown = items.iter().zip(rows).filter(|(item, _)| wide || notes::is_notable(settings, item));
    let cells = shown.map(|(item, row)| {
        let last_used = item
            .details
            .as_ref()
            .map(|it| it.last_used.map_or("unseen".to_owned(), |time| time.strftime("%F").to_string()));
        let mut cells = vec![
            row.role_name.to_owned(),
            code(&row.verdict),
            code(&row.reason),
            code(&row.owner),
            code(&row.hold),
            code(&last_used),
        ];
        cells.extend(settings.args.delete.then(|| code(&row.result)));
        cells.extend([code(&row.stack), row.evidence.join("; ")].into_iter().filter(|_| wide));
        cells
    });
    table::lines((!settings.args.flags.no_headers).then_some(&header), cells).concat()
}

fn summary(settings: &Settings, plan: &Plan, rows: &[Row<'_>]) -> String {
    let with_result = |result| rows.iter().filter(|row| row.result == Some(result)).count();
    let left = |verdict, held| {
        rows.iter().filter(|row| row.result.is_none() && row.verdict == verdict && row.hold.is_some() == held).count()
    };
    let counts = tally(&[
        (with_result("planned"), "to delete"),
        (with_result("deleted"), "deleted"),
        (with_result("failed"), "failed"),
        (with_result("skipped"), "skipped"),
        (left(Verdict::Orphaned, false), "orphaned"),
        (left(Verdict::Orphaned, true), "orphaned but held"),
        (left(Verdict::Restorable, false), "restorable"),
        (left(Verdict::Unknown, false), "unknown"),
        (left(Verdict::InUse, false), "in use"),
        (plan.dangling.len(), "dangling"),
    ]);
    let next = if with_result("planned") > 0 && !settings.args.approve {
        " Nothing was changed; add --approve to delete."
    } else if left(Verdict::Orphaned, false) > 0 {
        " Nothing was changed; add --delete to see the plan."
    } else {
        ""
    };
    if counts.is_empty() { "No role for a ServiceAccount was found.".to_owned() } else { format!("{counts}.{next}") }
}
