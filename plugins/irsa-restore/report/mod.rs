//! The items in each output format, the summary and the outcome.

mod notes;

use common::arn::RoleArn;
use common::error::Result;
use common::observed::Failure;
use common::output::text::{code, tally};
use common::output::{self, Envelope, table, terminal};
use common::run::Outcome;
use serde::Serialize;
use serde_json::json;

use crate::args::Format;
use crate::decide::{Item, Source, Status, Write};
use crate::settings::Settings;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    namespace: &'a str,
    name: &'a str,
    role_arn: Option<&'a RoleArn>,
    stack: Option<&'a str>,
    status: Status,
    reason: Option<&'a str>,
    result: Option<&'a str>,
    restart: Vec<&'a str>,
    restarted: Vec<&'a str>,
    message: Option<String>,
}

pub fn report(settings: &Settings, gaps: &[Failure], items: &[Item]) -> Result<Outcome> {
    let rows: Vec<_> = items.iter().map(|item| row(settings, item)).collect();
    output::print(&match settings.format {
        Format::Table | Format::Wide => render_table(settings, items, &rows),
        Format::Json => output::json(&Envelope::new(&rows, gaps, ()))?,
        Format::Yaml => output::yaml(&Envelope::new(&rows, gaps, ()))?,
        Format::Name => output::lines(items.iter().map(|item| item.wanted.name.to_string())),
        Format::Manifest => manifests(items)?,
    })?;
    items.iter().for_each(|item| notes::print(settings, item));
    if items.iter().any(|item| item.wanted.source == Source::Stack && item.judgement.status == Status::Missing) {
        terminal::say("");
        terminal::say(
            "Stacks record neither roleOnly nor labels, so a missing ServiceAccount may be a chart's to create.",
        );
        terminal::hint("pass the eksctl config file with -f, or add --existing-only");
    }
    terminal::summary(&summary(settings, items, &rows), gaps);
    let rolls = || items.iter().flat_map(|item| &item.restart).filter_map(|restart| restart.rolled.as_ref());
    Ok(Outcome {
        write_failed: rows.iter().any(|row| row.result == Some("failed")) || rolls().any(|rolled| rolled.is_err()),
        has_gaps: !gaps.is_empty(),
        work_left: items.iter().any(|item| !item.has_its_role() && item.judgement.status != Status::Skipped),
    })
}

fn row<'a>(settings: &Settings, item: &'a Item) -> Row<'a> {
    let Item { wanted, judgement, restart, written } = item;
    Row {
        namespace: &wanted.name.namespace,
        name: &wanted.name.name,
        role_arn: judgement.role.as_ref(),
        stack: judgement.stack.as_deref(),
        status: judgement.status,
        reason: judgement.reason.as_ref().map(|reason| reason.code()),
        result: match written {
            Some(Ok(())) => Some("applied"),
            Some(Err(_)) => Some("failed"),
            None => judgement.write.as_ref().map(|_| "planned"),
        },
        restart: restart.iter().map(|it| it.reference.as_str()).collect(),
        restarted: restart
            .iter()
            .filter(|it| matches!(it.rolled, Some(Ok(()))))
            .map(|it| it.reference.as_str())
            .collect(),
        message: notes::problem(settings, item).map(|problem| problem.message),
    }
}

/// The plain table leaves out what is healthy, unless it was asked for by name.
fn render_table(settings: &Settings, items: &[Item], rows: &[Row<'_>]) -> String {
    let wide = settings.format == Format::Wide;
    let all = wide || settings.request.name.is_some() || settings.request.filter.has_include();
    let shown = items.iter().zip(rows).filter(|(_, row)| all || row.status != Status::Ok || !row.restart.is_empty());
    let cells = shown.map(|(item, row)| {
        let mut cells = vec![row.namespace.to_owned(), row.name.to_owned(), code(&row.status), action(item).to_owned()];
        if wide {
            let role = row.role_arn.map(ToString::to_string);
            cells.extend([code(&row.reason), role.unwrap_or_default(), code(&row.stack), row.restart.join(",")]);
        } else {
            cells.push(row.role_arn.map(RoleArn::name).unwrap_or_default().to_owned());
        }
        cells
    });
    let header: &[_] = match wide {
        true => &["NAMESPACE", "NAME", "STATUS", "ACTION", "REASON", "ROLE", "STACK", "RESTART"],
        false => &["NAMESPACE", "NAME", "STATUS", "ACTION", "ROLE"],
    };
    table::lines(settings.headers.then_some(header), cells).concat()
}

fn action(item: &Item) -> &'static str {
    let (planned, done) = match (&item.judgement.write, item.judgement.status) {
        (None, _) => return "",
        (Some(Write::Create { .. }), _) => ("create", "created"),
        (_, Status::Unannotated) => ("annotate", "annotated"),
        (_, Status::Conflict) => ("replace", "replaced"),
        _ => ("update", "updated"),
    };
    match item.written {
        None => planned,
        Some(Ok(())) => done,
        Some(Err(_)) => "failed",
    }
}

fn manifests(items: &[Item]) -> Result<String> {
    let wanted = items.iter().filter(|item| !matches!(item.judgement.status, Status::Blocked | Status::Skipped));
    let documents =
        wanted.filter_map(|item| Some((&item.wanted, item.judgement.role.as_ref()?))).map(|(wanted, role)| {
            let mut metadata = json!({"name": wanted.name.name, "namespace": wanted.name.namespace});
            let keys = wanted.metadata_with(role);
            if !keys.labels.is_empty() {
                metadata["labels"] = json!(keys.labels);
            }
            metadata["annotations"] = json!(keys.annotations);
            output::yaml(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}))
        });
    Ok(documents.collect::<Result<Vec<_>>>()?.join("---\n"))
}

fn summary(settings: &Settings, items: &[Item], rows: &[Row<'_>]) -> String {
    if items.is_empty() {
        let from_stacks_alone = settings.file_name.is_none() && !settings.request.from_trust_policies;
        let next =
            if from_stacks_alone { " For roles that eksctl did not make, add --from-trust-policies." } else { "" };
        return format!("No ServiceAccount with a role is in this selection.{next}");
    }
    let with_result = |result| rows.iter().filter(|row| row.result == Some(result)).count();
    let left = |status| rows.iter().filter(|row| row.result.is_none() && row.status == status).count();
    let counts = tally(&[
        (with_result("planned"), "to repair"),
        (with_result("applied"), "repaired"),
        (with_result("failed"), "failed"),
        (left(Status::Conflict), "in conflict"),
        (left(Status::Blocked), "blocked"),
        (left(Status::Skipped), "skipped"),
        (left(Status::Ok), "ok"),
    ]);
    let next = if with_result("planned") > 0 { " Nothing was changed; add --approve to repair." } else { "" };
    format!("{counts}.{next}")
}
