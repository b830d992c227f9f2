//! The plan in each output format, and its summary.

mod associations;
mod errors;
mod notes;
mod problems;

use common::arn::RoleArn;
use common::error::Result;
use common::issuer::Issuer;
use common::report::{ClusterRef, Destination, Format, Note, Remedy, Report, Table, code, count, tally};
use common::trust::{DiffLine, diff};
use serde::Serialize;
use serde_json::Value;

pub use self::errors::warn_before_writing;
use crate::args::Args;
use crate::decide::{Fate, Item, Plan, Request, Status, Verdict};

/// For more changes than this, only `-o wide` has each statement in full.
const MOST_IN_FULL: usize = 3;

/// All that the wording needs besides the plan.
struct Wording<'a> {
    args: &'a Args,
    destination: &'a Destination,
    request: &'a Request,
    /// The clusters whose names are known.
    names: Vec<(Issuer, String)>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    role_name: &'a str,
    role_arn: &'a RoleArn,
    status: Status,
    reason: Option<&'static str>,
    before: &'a Value,
    after: Option<&'a Value>,
    missing_namespaces: Vec<&'a str>,
    result: Option<RowResult>,
    backup: Option<String>,
    message: Option<String>,
    remedy: Remedy,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum RowResult {
    Planned,
    Applied,
    Failed,
    Skipped,
}

#[derive(Serialize)]
struct Extra<'a> {
    associations: Vec<associations::AssociationRow<'a>>,
}

pub fn report(
    args: &Args,
    destination: &Destination,
    cluster: Option<ClusterRef>,
    request: &Request,
    plan: &Plan,
) -> Result<()> {
    let wording = Wording {
        args,
        destination,
        request,
        names: plan.cluster_names.clone(),
    };
    let items: Vec<_> = plan.items.iter().collect();
    let extra = Extra {
        associations: wording.association_rows(&plan.associations),
    };
    let mut report = Report::new(items.iter().map(|item| wording.row(item)).collect(), extra);
    report.more_tables = vec![associations::table(&plan.associations)];
    report.clusters.extend(cluster);
    report.table = wording.table(&report.items);
    let is_changed = |row: &&Row<'_>| matches!(row.result, Some(RowResult::Planned | RowResult::Applied));
    report.names = report
        .items
        .iter()
        .filter(is_changed)
        .map(|row| row.role_name.to_owned())
        .collect();
    report.notes = [wording.about_problems(&items), wording.other_notes(&items)].concat();
    report.notes.extend(wording.about_saved_plan(report.names.len()));
    report.notes.extend(wording.about_associations(&plan.associations));
    report.summary = wording.summary(plan, &report.items);
    report.gaps = plan.gaps.clone();
    report.unchecked = plan.unchecked.clone();
    report.print(args.output, !args.flags.no_headers)
}

impl Wording<'_> {
    fn row<'a>(&self, item: &'a Item) -> Row<'a> {
        let (problems, others) = (self.about_problems(&[item]), self.other_notes(&[item]));
        let sentences: Vec<_> = problems::problem(item)
            .into_iter()
            .chain(others.iter().map(|note| note.message.clone()))
            .collect();
        Row {
            role_name: item.arn.name(),
            role_arn: &item.arn,
            status: item.status(),
            reason: if let Verdict::Blocked(reason) = &item.verdict {
                Some(reason.code())
            } else {
                None
            },
            before: &item.before,
            after: if let Verdict::Change(change) = &item.verdict {
                Some(&change.after)
            } else {
                None
            },
            missing_namespaces: item.missing_namespaces.iter().map(String::as_str).collect(),
            result: match &item.fate {
                Some(Fate::Applied) => Some(RowResult::Applied),
                Some(Fate::Failed(_)) => Some(RowResult::Failed),
                Some(Fate::Skipped(_)) => Some(RowResult::Skipped),
                None => item.change().map(|_| RowResult::Planned),
            },
            backup: item.backup.as_ref().map(|path| path.display().to_string()),
            message: (!sentences.is_empty()).then(|| sentences.join(" ")),
            remedy: problems
                .into_iter()
                .chain(others)
                .fold(Remedy::new(), |remedy, note| remedy.and(note.remedy)),
        }
    }

    /// The plain table leaves out what needs nothing, unless it was asked for by name.
    fn table(&self, rows: &[Row<'_>]) -> Table {
        let is_wide = self.args.output == Format::Wide;
        let shows_all = is_wide || !self.request.named.is_empty();
        let is_planned = |row: &&Row<'_>| row.result == Some(RowResult::Planned);
        let is_in_full = is_wide || rows.iter().filter(is_planned).count() <= MOST_IN_FULL;
        let mut table = Table::new(&["ROLE", "STATUS", "REASON", "RESULT", "CHANGE"]);
        for row in rows
            .iter()
            .filter(|row| shows_all || row.status != Status::Trusted || row.result.is_some())
        {
            let lines = row.after.map(|after| diff(row.before, after)).unwrap_or_default();
            let sign = |line: &DiffLine| if line.is_added { '+' } else { '-' };
            let gists: Vec<_> = lines
                .iter()
                .map(|line| format!("{}{}{}", sign(line), line.gist, self.cluster_of(line)))
                .collect();
            let added = table.add(vec![
                row.role_name.to_owned(),
                code(&row.status),
                code(&row.reason),
                code(&row.result),
                gists.join(" "),
            ]);
            if is_wide || (is_in_full && is_planned(&row)) {
                added.inset = lines
                    .iter()
                    .map(|line| vec![format!("{} {}", sign(line), line.statement)])
                    .collect();
            }
        }
        table
    }

    /// `@prod`. A cluster whose name is not known, or is this one's too, goes by the start of its ID.
    fn cluster_of(&self, line: &DiffLine) -> String {
        let federated = &line.statement["Principal"]["Federated"];
        let providers = federated
            .as_array()
            .map_or(std::slice::from_ref(federated), Vec::as_slice);
        let name = |issuer: Issuer| match self.names.iter().find(|(known, _)| known.same_cluster(&issuer)) {
            Some((known, name))
                if self
                    .names
                    .iter()
                    .find(|(_, other)| other == name)
                    .is_some_and(|(first, _)| first == known) =>
            {
                format!("@{name}")
            }
            _ if issuer.eks_region().is_none() => format!("@{issuer}"),
            _ => format!("@{:.8}", issuer.as_str().rsplit('/').next().unwrap_or_default()),
        };
        providers
            .iter()
            .filter_map(|arn| Issuer::from_provider_arn(arn.as_str()?))
            .map(name)
            .collect()
    }

    fn about_saved_plan(&self, roles: usize) -> Option<Note> {
        let path = self.args.save_plan.as_ref()?;
        let command = self
            .with_backup_folder(self.destination.plugin("irsa retrust").option("--plan", path.display()))
            .flag("--approve");
        let remedy =
            Remedy::saying("To spare a role, delete its item from the file. Once it is reviewed:").offer(command);
        Some(
            Note::new(format!("The plan is saved in {}.", path.display())).remedy(if roles > 0 {
                remedy
            } else {
                Remedy::new()
            }),
        )
    }

    fn with_backup_folder(&self, command: common::report::Command) -> common::report::Command {
        command.options(
            "--backup-dir",
            self.args.backup_dir.iter().map(|folder| folder.display()),
        )
    }

    fn summary(&self, plan: &Plan, rows: &[Row<'_>]) -> String {
        let with_result = |result| rows.iter().filter(|row| row.result == Some(result)).count();
        let left = |status| {
            rows.iter()
                .filter(|row| row.result.is_none() && row.status == status)
                .count()
        };
        let counts = tally(&[
            (with_result(RowResult::Planned), "to change"),
            (with_result(RowResult::Applied), "changed"),
            (with_result(RowResult::Failed), "failed"),
            (with_result(RowResult::Skipped), "skipped"),
            (left(Status::Blocked), "blocked"),
            (left(Status::Trusted), "with nothing to change"),
        ]);
        let nothing = if self.request.review.is_some() {
            "The plan is empty."
        } else {
            "No role needs a change here."
        };
        let mut sentences = vec![counts.unwrap_or(nothing.to_owned())];
        sentences.extend(associations::sentence(&plan.associations));
        if plan.not_taken > 0 {
            sentences.push(format!(
                "Not taken: {} that nothing here wants; --all-roles takes those too.",
                count(plan.not_taken, "role")
            ));
        }
        if plan.needing_other_sources > 0 {
            sentences.push(format!(
                "Still trusting only another cluster: {}; run without --from.",
                count(plan.needing_other_sources, "role")
            ));
        }
        if plan.other_faults > 0 {
            sentences.push(format!(
                "Broken in another way: {}; run kubectl irsa explain.",
                count(plan.other_faults, "role")
            ));
        }
        if with_result(RowResult::Planned) > 0 {
            let next = if self.args.save_plan.is_some() {
                "."
            } else {
                "; add --approve to write."
            };
            sentences.push(format!("Nothing was changed{next}"));
        }
        sentences.join(" ")
    }
}
