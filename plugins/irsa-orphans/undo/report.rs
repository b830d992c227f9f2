//! The report of an undo.

use common::arn::RoleArn;
use common::error::{Error, Result};
use common::inventory::{Phase, PolicyId, StackState};
use common::observed::{Failure, Kind};
use common::report::{Destination, Note, Remedy, Report, Table, by_cause, code, remedies, some_names, tally};
use serde::Serialize;

use super::Fate;
use super::apply::Fault;
use super::decide::{Obstacle, Repair, Step};
use super::providers::{ProviderCase, ProviderFate};
use super::settings::Case;
use crate::args::Args;
use crate::report::part_names;

const NEW_ID: &str =
    "a new unique ID, so policies elsewhere that named it (bucket, key and trust policies) must be saved again";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    role_name: &'a str,
    role_arn: &'a RoleArn,
    stack: Option<&'a str>,
    result: Option<RowResult>,
    backup: String,
    message: String,
    remedy: Remedy,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum RowResult {
    Planned,
    Restored,
    Failed,
}

#[derive(Serialize)]
struct Extra<'a> {
    providers: Vec<ProviderRow<'a>>,
}

#[derive(Serialize)]
struct ProviderRow<'a> {
    arn: &'a str,
    result: Option<RowResult>,
    backup: String,
    message: Option<String>,
}

fn provider_row<'a>((case, fate): &(&'a ProviderCase, ProviderFate)) -> ProviderRow<'a> {
    let (result, message) = match fate {
        ProviderFate::InPlace => (None, None),
        ProviderFate::Planned => (Some(RowResult::Planned), None),
        ProviderFate::Restored => (Some(RowResult::Restored), None),
        ProviderFate::Failed(failure) => (Some(RowResult::Failed), Some(failure.to_string())),
    };
    ProviderRow {
        arn: &case.backup.provider.arn,
        result,
        backup: case.path.display().to_string(),
        message,
    }
}

pub(super) fn report(
    args: &Args,
    destination: &Destination,
    cases: &[Case],
    fates: &[Fate],
    providers: &[(&ProviderCase, ProviderFate)],
) -> Result<()> {
    let rows: Vec<_> = cases
        .iter()
        .zip(fates)
        .map(|(case, fate)| row(destination, case, fate))
        .collect();
    // With one backup, an undo that cannot begin is an error of the run.
    match (fates, rows.as_slice()) {
        _ if !providers.is_empty() => {}
        ([Fate::Unreadable(failure)], _) => return Err(failure.clone().into()),
        ([Fate::Refused(_)], [only]) => {
            return Err(only
                .remedy
                .as_hints_of(Error::new(format!("{}: {}", only.role_name, only.message))));
        }
        _ => {}
    }
    let mut report = Report::new(
        rows,
        Extra {
            providers: providers.iter().map(provider_row).collect(),
        },
    );
    let table = report.more_tables.push_mut(Table::new(&["PROVIDER", "RESULT"]));
    for row in &report.extra.providers {
        table.add(vec![row.arn.to_owned(), code(&row.result)]);
        report.notes.extend(
            row.message
                .iter()
                .map(|message| Note::new(format!("{}: {message}.", row.arn))),
        );
    }
    report.table = Table::new(&["ROLE", "RESULT", "STACK"]);
    for row in &report.items {
        report
            .table
            .add(vec![row.role_name.to_owned(), code(&row.result), code(&row.stack)]);
        report.names.push(row.role_name.to_owned());
    }
    for ((message, remedy), names) in by_cause(
        report
            .items
            .iter()
            .map(|row| ((&row.message, &row.remedy), row.role_name)),
    ) {
        report
            .notes
            .push(Note::new(format!("{}: {message}.", some_names(names))).remedy(remedy.clone()));
    }
    report.warnings = cases.iter().flat_map(warnings).collect();
    report.summary = summary(&report.items, &report.extra.providers);
    report.print(args.output, !args.flags.no_headers)
}

fn summary(rows: &[Row<'_>], providers: &[ProviderRow<'_>]) -> String {
    let results = || {
        rows.iter()
            .map(|row| row.result)
            .chain(providers.iter().map(|row| row.result))
    };
    let with = |result| results().filter(|it| *it == result).count();
    let planned = with(Some(RowResult::Planned));
    let counts = tally(&[
        (planned, "to bring back"),
        (with(Some(RowResult::Restored)), "restored"),
        (with(Some(RowResult::Failed)), "failed"),
        (with(None), "already in place"),
    ]);
    let next = if planned > 0 {
        " Nothing was changed; add --approve."
    } else {
        ""
    };
    counts.unwrap_or_default() + next
}

fn warnings(case: &Case) -> Vec<String> {
    let name = case.backup.role.arn.name();
    let skipped = case
        .skipped
        .iter()
        .map(|path| format!("{} is skipped: a newer backup of {name} was given too", path.display()));
    let newer = case
        .newer
        .iter()
        .map(|path| format!("{name} has a newer backup: {}", path.display()));
    skipped.chain(newer).collect()
}

fn row<'a>(destination: &Destination, case: &'a Case, fate: &Fate) -> Row<'a> {
    let backup = &case.backup;
    let destination = &destination.in_region(&backup.region);
    let (step, result) = match fate {
        Fate::Planned(Step::Nothing) | Fate::Done(Step::Nothing) => (None, None),
        Fate::Planned(step) => (Some(step), Some(RowResult::Planned)),
        Fate::Done(step) => (Some(step), Some(RowResult::Restored)),
        Fate::Failed(step, _) => (Some(step), Some(RowResult::Failed)),
        Fate::Unreadable(_) | Fate::Refused(_) => (None, Some(RowResult::Failed)),
    };
    let (mut message, remedy) = match fate {
        Fate::Planned(step) => (planned(step), Remedy::new()),
        Fate::Done(step) => (done(step), Remedy::new()),
        Fate::Unreadable(failure) => (format!("nothing was changed: {failure}"), hint(failure)),
        Fate::Refused(obstacle) => refused(destination, case, obstacle),
        Fate::Failed(_, fault) => failed(destination, fault),
    };
    let is_without_stack = matches!(
        step,
        Some(Step::Create { with_stack: false } | Step::Finish { with_stack: false })
    );
    if let Some(stack) = backup.stack.as_ref().filter(|_| is_without_stack) {
        message += &format!(
            ". A stack named {} is there already. It is left alone, and the role gets no stack",
            stack.name
        );
    }
    Row {
        role_name: backup.role.arn.name(),
        role_arn: &backup.role.arn,
        stack: backup
            .stack
            .as_ref()
            .filter(|_| !is_without_stack)
            .map(|stack| stack.name.as_str()),
        result,
        backup: case.path.display().to_string(),
        message,
        remedy,
    }
}

fn planned(step: &Step) -> String {
    match step {
        Step::Nothing => "it is in place, and there is nothing to undo".to_owned(),
        Step::Refill(lacks) => format!(
            "it was never deleted, and would get back {}",
            part_names(lacks).join(", ")
        ),
        Step::Create { .. } => format!("it would come back with {NEW_ID}"),
        Step::CreateUnlessThere => format!(
            "IAM still shows it, as it may for minutes after a deletion. If it is gone, it would come back with {NEW_ID}"
        ),
        Step::Finish { .. } => "an earlier undo has begun to bring it back, and this would finish".to_owned(),
    }
}

fn done(step: &Step) -> String {
    match step {
        Step::Nothing => planned(step),
        Step::Refill(lacks) => format!("it was never deleted, and has back {}", part_names(lacks).join(", ")),
        Step::Create { .. } | Step::CreateUnlessThere | Step::Finish { .. } => format!("it is back with {NEW_ID}"),
    }
}

fn hint(failure: &Failure) -> Remedy {
    failure.hint().map(Remedy::saying).unwrap_or_default()
}

fn refused(destination: &Destination, case: &Case, obstacle: &Obstacle) -> (String, Remedy) {
    let role = &case.backup.role;
    match obstacle {
        Obstacle::StackBusy(stack) => {
            let wait = destination
                .aws("cloudformation wait stack-delete-complete")
                .option("--stack-name", &stack.id);
            let remedy = Remedy::saying("Run this again when that has ended.");
            let remedy = if stack.status.phase() == Phase::Deleting {
                remedy.run(wait)
            } else {
                remedy
            };
            (format!("stack {} is {}", stack.name, stack.status), remedy)
        }
        Obstacle::StackOutlivedRole(stack) => (
            format!(
                "the role is gone, but its stack {} remains ({})",
                stack.name, stack.status
            ),
            delete_stack(destination, stack, "Delete that stack, and run this again."),
        ),
        Obstacle::Superseded(path) => {
            let undo = destination
                .plugin("irsa orphans")
                .option("--undo", path)
                .flag("--approve");
            (
                "it was never deleted, and a later backup has what it lacks".to_owned(),
                Remedy::saying("Use that one:").run(undo),
            )
        }
        Obstacle::OtherRole { id, has_same_arn } => {
            let show = destination.aws("iam get-role").option("--role-name", role.arn.name());
            let mut remedy = Remedy::new();
            if *has_same_arn {
                remedy = remedy.comment(format!(
                    "If an earlier undo made it, and its note is lost, add --finish {id}"
                ));
            }
            let message = format!(
                "a different role has this name: its ID is {id}, and the backup's is {}",
                role.id
            );
            (
                message,
                remedy.comment("Nothing was changed. To see whose it is:").run(show),
            )
        }
    }
}

fn delete_stack(destination: &Destination, stack: &StackState, why: &str) -> Remedy {
    Remedy::new()
        .comment(why)
        .run_all(remedies::delete_stack(destination, stack))
}

fn failed(destination: &Destination, fault: &Fault) -> (String, Remedy) {
    let go_on = |remedy: Remedy| remedy.comment("The same command, run again, goes on from here.");
    match fault {
        Fault::NotCreated(failure) => (format!("it is not back: {failure}"), hint(failure)),
        Fault::EndUnseen(None) => (
            "the undo was begun, but its end was not seen".to_owned(),
            go_on(Remedy::new()),
        ),
        Fault::EndUnseen(Some(failure)) => (
            format!("the undo was begun, but its end was not seen: {failure}"),
            go_on(hint(failure)),
        ),
        Fault::StackFailed(stack, reasons) => (
            format!("its new stack is {}: {reasons}", stack.status),
            delete_stack(
                destination,
                stack,
                "Run this again to get the role without a stack. Or fix the cause, and delete the failed stack first:",
            ),
        ),
        Fault::Incomplete(failures) => {
            let lines = failures
                .iter()
                .map(|(repair, failure)| format!("{} ({failure})", lacking(repair)));
            let is_policy_gone = |(repair, failure): &(Repair, Failure)| {
                matches!(repair, Repair::Policy(PolicyId::Attached(_))) && failure.kind == Kind::NotFound
            };
            let mut remedy = failures.first().map(|(_, failure)| hint(failure)).unwrap_or_default();
            if failures.iter().any(is_policy_gone) {
                remedy = remedy
                    .comment("A backup has only the ARN of a managed policy. If the role needs it, create it again.");
            }
            (
                format!(
                    "the role exists, but still lacks {}",
                    lines.collect::<Vec<_>>().join("; ")
                ),
                go_on(remedy),
            )
        }
    }
}

fn lacking(repair: &Repair) -> String {
    match repair {
        Repair::Trust => "its own trust policy, and so was given nothing more".to_owned(),
        Repair::Settings => "its description or session length".to_owned(),
        Repair::Tags(_) => "some tags".to_owned(),
        Repair::Policy(policy) => policy.to_string(),
        Repair::Surplus(policy) => format!("the removal of {policy}, which its new stack gave it"),
        Repair::Protection(_) => "its stack's termination protection".to_owned(),
    }
}
