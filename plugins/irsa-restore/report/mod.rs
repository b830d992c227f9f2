//! The items in each output format.

mod cures;
mod drift;
mod errors;
mod manifest;
mod notes;
mod problems;
mod restarts;
mod summary;

use common::arn::RoleArn;
use common::connect::Connection;
use common::error::Result;
use common::report::{self, Command, Note, Remedy, Report, Table, code, remedies, some_names};
use serde::Serialize;

use self::drift::DriftRow;
use crate::args::Format;
use crate::decide::{Item, Plan, Rolled, Source, Status, Write, Written};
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
    current_role_arn: Option<&'a str>,
    stack: Option<&'a str>,
    status: Status,
    reason: Option<&'a str>,
    result: Option<RowResult>,
    restart: Vec<&'a str>,
    restarted: Vec<&'a str>,
    waiting: Vec<&'a str>,
    role_drift: Vec<DriftRow<'a>>,
    image_pull_secrets: &'a [String],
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
    let items: Vec<_> = plan.items.iter().collect();
    let mut report = Report::new(items.iter().map(|item| wording.row(item)).collect(), ());
    report.clusters = vec![connection.cluster_ref()];
    report.table = wording.table(&report.items);
    report.names = items.iter().map(|item| item.wanted.name.to_string()).collect();
    report.notes = wording.about_problems(&items);
    report.notes.extend(wording.other_notes(&items));
    report.warnings = notes::warnings(&items);
    report.summary = wording.summary(plan, &report.items);
    report.gaps = plan.gaps.clone();
    report.unchecked = plan.unchecked.clone();
    let format = match settings.format {
        Format::Table => report::Format::Table,
        Format::Wide => report::Format::Wide,
        Format::Json => report::Format::Json,
        Format::Yaml => report::Format::Yaml,
        Format::Name => report::Format::Name,
        Format::Manifest => return report.print_with_notes(&manifest::documents(&settings.request, &plan.items)?),
    };
    report.print(format, settings.headers)
}

fn names(items: &[&Item]) -> String {
    some_names(items.iter().map(|item| &item.wanted.name))
}

fn pull_secrets(item: &Item) -> &[String] {
    match &item.judgement.write {
        Some(Write::Create { pull_secrets, .. }) => pull_secrets,
        _ => &[],
    }
}

impl Wording<'_> {
    fn row<'a>(&self, item: &'a Item) -> Row<'a> {
        let Item {
            wanted,
            judgement,
            restart,
            ..
        } = item;
        let restarted = restart
            .iter()
            .filter(|it| matches!(it.rolled, Some(Rolled::Done { .. })));
        let problem = problems::problem(item).map(|problem| problem.in_full);
        let sentences: Vec<_> = problem
            .into_iter()
            .chain(notes::untrusted_association(item))
            .chain(drift::sentences(item))
            .chain(restarts::setbacks(item))
            .collect();
        // The remedy holds all that the notes would say about this item alone.
        let add_note = |remedy: Remedy, note: Note| {
            note.details
                .iter()
                .fold(remedy.comment(note.message), Remedy::comment)
                .and(note.remedy)
        };
        Row {
            namespace: &wanted.name.namespace,
            name: &wanted.name.name,
            role_arn: judgement.role.as_ref(),
            current_role_arn: judgement.current_role.as_deref(),
            stack: judgement.stack.as_ref().map(|stack| stack.name.as_str()),
            status: judgement.status,
            reason: judgement.reason.as_ref().map(|reason| reason.code()),
            result: match item.written {
                Written::Done => Some(RowResult::Applied),
                Written::Failed(_) => Some(RowResult::Failed),
                Written::No => judgement.write.as_ref().map(|_| RowResult::Planned),
            },
            restart: restart.iter().map(|it| it.reference.as_str()).collect(),
            restarted: restarted.map(|it| it.reference.as_str()).collect(),
            waiting: item.waiting.iter().map(|it| it.reference.as_str()).collect(),
            role_drift: item.drift.lacks.iter().map(DriftRow::from).collect(),
            image_pull_secrets: pull_secrets(item),
            message: (!sentences.is_empty()).then(|| sentences.join(" ")),
            remedy: self.other_notes(&[item]).into_iter().fold(self.cure(&[item]), add_note),
            item,
        }
    }

    /// The plain table leaves out what is healthy, unless it was asked for by name.
    fn table(&self, rows: &[Row<'_>]) -> Table {
        let is_wide = self.settings.format == Format::Wide;
        let shows_all = is_wide || self.settings.request.has_selection();
        let is_notable = |row: &&Row<'_>| row.status != Status::Ok || !row.restart.is_empty() || row.message.is_some();
        let mut header = vec!["NAMESPACE", "NAME", "STATUS", "ACTION"];
        if is_wide {
            header.extend(["REASON", "ROLE", "STACK", "RESTART"]);
        } else {
            header.extend(["ROLE", "REASON"]);
        }
        let mut table = Table::new(&header);
        for row in rows.iter().filter(|row| shows_all || is_notable(row)) {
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

    /// This command, narrowed to the items. `None` if the file came through a pipe, which cannot be read again.
    fn again(&self, items: &[&Item]) -> Option<Command> {
        let file = self.reusable_file().ok()?;
        let request = &self.settings.request;
        let has = |is_so: fn(&Item) -> bool| items.iter().any(|item| is_so(item));
        let restore = self.connection.destination.plugin("irsa restore").options("-f", file);
        let names: Vec<_> = items.iter().map(|item| &item.wanted.name).collect();
        let overrides = request.override_existing && has(|it| it.judgement.status == Status::Conflict);
        let restore = remedies::only(restore, &names)
            .flag_if(
                has(|it| it.wanted.source == Source::TrustPolicy),
                "--from-trust-policies",
            )
            .flag_if(overrides, "--override-existing-serviceaccounts")
            .flag_if(!self.settings.role_checks, "--skip-role-checks");
        Some(restore)
    }

    fn reusable_file(&self) -> std::result::Result<Option<&str>, Piped> {
        match self.settings.file_name.as_deref() {
            Some(name) if name == "-" || name.starts_with("/dev/") => Err(Piped),
            file => Ok(file),
        }
    }
}

struct Piped;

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
