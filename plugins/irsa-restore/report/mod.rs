//! The items in each output format, and the summary.

mod errors;
mod notes;
mod problems;

use common::arn::RoleArn;
use common::connect::Connection;
use common::error::Result;
use common::report::{self, Remedy, Report, Table, code, tally};
use serde::Serialize;
use serde_json::json;

use crate::args::Format;
use crate::decide::{Item, Plan, Status, Write, Written};
use crate::settings::Settings;

/// All that the wording needs besides the plan.
struct Wording<'a> {
    settings: &'a Settings,
    connection: &'a Connection,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    namespace: &'a str,
    name: &'a str,
    role_arn: Option<&'a RoleArn>,
    stack: Option<&'a str>,
    status: Status,
    reason: Option<&'a str>,
    result: Option<RowResult>,
    restart: Vec<&'a str>,
    restarted: Vec<&'a str>,
    message: Option<String>,
    remedy: Remedy,
    #[serde(skip)]
    item: &'a Item,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum RowResult {
    Planned,
    Applied,
    Failed,
}

pub fn report(settings: &Settings, connection: &Connection, plan: &Plan) -> Result<()> {
    let wording = Wording { settings, connection };
    let mut report = Report::new(plan.items.iter().map(|item| wording.row(item)).collect(), ());
    report.table = wording.table(&report.items);
    report.names = plan.items.iter().map(|item| item.wanted.name.to_string()).collect();
    report.notes = wording.notes(&plan.items.iter().collect::<Vec<_>>());
    report.summary = wording.summary(&report.items);
    report.gaps = plan.gaps.clone();
    let format = match settings.format {
        Format::Table => report::Format::Table,
        Format::Wide => report::Format::Wide,
        Format::Json => report::Format::Json,
        Format::Yaml => report::Format::Yaml,
        Format::Name => report::Format::Name,
        Format::Manifest => return report.print_with_notes(&manifests(&plan.items)?),
    };
    report.print(format, settings.headers)
}

impl Wording<'_> {
    fn row<'a>(&self, item: &'a Item) -> Row<'a> {
        let Item {
            wanted,
            judgement,
            restart,
            written,
        } = item;
        let restarted = restart.iter().filter(|it| it.rolled == Some(Ok(())));
        Row {
            namespace: &wanted.name.namespace,
            name: &wanted.name.name,
            role_arn: judgement.role.as_ref(),
            stack: judgement.stack.as_deref(),
            status: judgement.status,
            reason: judgement.reason.as_ref().map(|reason| reason.code()),
            result: match written {
                Written::Done => Some(RowResult::Applied),
                Written::Failed(_) => Some(RowResult::Failed),
                Written::No => judgement.write.as_ref().map(|_| RowResult::Planned),
            },
            restart: restart.iter().map(|it| it.reference.as_str()).collect(),
            restarted: restarted.map(|it| it.reference.as_str()).collect(),
            message: problems::problem(item).map(|problem| problem.in_full),
            remedy: self.remedy(item),
            item,
        }
    }

    /// The plain table leaves out what is healthy, unless it was asked for by name.
    fn table(&self, rows: &[Row<'_>]) -> Table {
        let request = &self.settings.request;
        let is_wide = self.settings.format == Format::Wide;
        let shows_all = is_wide || request.name.is_some() || request.filter.has_include();
        let mut table = Table::new(if is_wide {
            &[
                "NAMESPACE",
                "NAME",
                "STATUS",
                "ACTION",
                "REASON",
                "ROLE",
                "STACK",
                "RESTART",
            ]
        } else {
            &["NAMESPACE", "NAME", "STATUS", "ACTION", "ROLE", "REASON"]
        });
        for row in rows
            .iter()
            .filter(|row| shows_all || row.status != Status::Ok || !row.restart.is_empty())
        {
            let mut cells = vec![
                row.namespace.to_owned(),
                row.name.to_owned(),
                code(&row.status),
                action(row.item),
            ];
            if is_wide {
                cells.extend([
                    code(&row.reason),
                    code(&row.role_arn),
                    code(&row.stack),
                    row.restart.join(","),
                ]);
            } else {
                cells.extend([code(&row.role_arn.map(RoleArn::name)), code(&row.reason)]);
            }
            table.add(cells);
        }
        table
    }

    fn summary(&self, rows: &[Row<'_>]) -> String {
        let with_result = |result| rows.iter().filter(|row| row.result == Some(result)).count();
        let left = |status| {
            rows.iter()
                .filter(|row| row.result.is_none() && row.status == status)
                .count()
        };
        let restarted: usize = rows.iter().map(|row| row.restarted.len()).sum();
        let waiting = rows.iter().map(|row| row.restart.len()).sum::<usize>() - restarted;
        let counts = tally(&[
            (with_result(RowResult::Planned), "to repair"),
            (with_result(RowResult::Applied), "repaired"),
            (with_result(RowResult::Failed), "failed"),
            (left(Status::Conflict), "in conflict"),
            (left(Status::Blocked), "blocked"),
            (left(Status::Skipped), "skipped"),
            (left(Status::Ok), "ok"),
            (
                restarted,
                if restarted == 1 {
                    "workload restarted"
                } else {
                    "workloads restarted"
                },
            ),
            (
                waiting,
                if waiting == 1 {
                    "workload needs a restart"
                } else {
                    "workloads need a restart"
                },
            ),
        ]);
        let is_from_stacks_alone = self.settings.file_name.is_none() && !self.settings.request.from_trust_policies;
        match counts {
            Some(counts) if with_result(RowResult::Planned) > 0 => {
                format!("{counts} Nothing was changed; add --approve to repair.")
            }
            Some(counts) => counts,
            None if is_from_stacks_alone => "No ServiceAccount with a role is in this selection. \
                                             For roles that eksctl did not make, add --from-trust-policies."
                .to_owned(),
            None => "No ServiceAccount with a role is in this selection.".to_owned(),
        }
    }
}

fn action(item: &Item) -> String {
    let (planned, done) = match (&item.judgement.write, item.judgement.status) {
        (None, _) => return String::new(),
        (Some(Write::Create { .. }), _) => ("create", "created"),
        (_, Status::Unannotated) => ("annotate", "annotated"),
        (_, Status::Conflict) => ("replace", "replaced"),
        _ => ("update", "updated"),
    };
    let action = match item.written {
        Written::No => planned,
        Written::Done => done,
        Written::Failed(_) => "failed",
    };
    action.to_owned()
}

fn manifests(items: &[Item]) -> Result<String> {
    let mut documents = Vec::new();
    for item in items
        .iter()
        .filter(|item| !matches!(item.judgement.status, Status::Blocked | Status::Skipped))
    {
        let (wanted, Some(role)) = (&item.wanted, &item.judgement.role) else {
            continue;
        };
        let mut metadata = json!({"name": wanted.name.name, "namespace": wanted.name.namespace});
        let keys = wanted.metadata_with(role);
        if !keys.labels.is_empty() {
            metadata["labels"] = json!(keys.labels);
        }
        metadata["annotations"] = json!(keys.annotations);
        documents.push(report::yaml(
            &json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        )?);
    }
    Ok(documents.join("---\n"))
}
