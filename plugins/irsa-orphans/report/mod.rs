//! The plan in each output format, and its summary.

mod advice;
mod associations;
mod deletion;
mod errors;
mod evidence;
mod leavings;
mod notes;
mod saved_plan;

use std::collections::{BTreeMap, BTreeSet};

use common::arn::RoleArn;
use common::error::Result;
use common::inventory::Manager;
use common::issuer::Issuer;
use common::report::{Format, Remedy, Report, Table, code, tally};
use common::service_account::ServiceAccountName;
use jiff::Timestamp;
use serde::Serialize;

pub use self::deletion::part_names;
pub use self::errors::{too_many, warn_before_writing};
use self::evidence::Detail;
use self::leavings::{LeftoverRow, ProviderRow};
pub use self::saved_plan::plan_file;
use crate::apply::providers::ProviderDeletions;
use crate::apply::{self, Deletions, Results};
use crate::connect::Fleet;
use crate::decide::providers::Life;
use crate::decide::{Dangling, Fate, Hold, Item, Owner, Plan, Reason, Stripped, Verdict};
use crate::settings::{Mode, Settings};

/// All that the wording needs besides the plan.
struct Wording<'a> {
    settings: &'a Settings,
    fleet: &'a Fleet,
    deletions: &'a Deletions,
    provider_deletions: &'a ProviderDeletions,
    stripped: Vec<&'a Stripped>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    role_name: &'a str,
    role_arn: &'a RoleArn,
    verdict: Verdict,
    reason: Option<Reason>,
    owner: Option<Owner>,
    managed_by: Option<Manager>,
    stack: Option<&'a str>,
    hold: Option<&'a Hold>,
    evidence: evidence::InFull<'a>,
    last_used: Option<Timestamp>,
    result: Option<RowResult>,
    backup: Option<String>,
    message: Option<String>,
    remedy: Remedy,
    service_accounts: Vec<String>,
    dead_issuers: &'a BTreeSet<Issuer>,
    created: Option<Timestamp>,
    tags: Option<&'a BTreeMap<String, String>>,
    #[serde(skip)]
    item: &'a Item,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum RowResult {
    Planned,
    Deleted,
    Failed,
    Skipped,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Extra<'a> {
    dangling: Vec<DanglingRow<'a>>,
    stripped: Vec<StrippedRow<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dead_providers: Option<Vec<&'a str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    providers: Option<Vec<ProviderRow<'a>>>,
    leftover_stacks: Vec<LeftoverRow<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stale_associations: Option<Vec<associations::StaleRow<'a>>>,
}

impl From<Fate> for RowResult {
    fn from(fate: Fate) -> Self {
        match fate {
            Fate::Deleted => Self::Deleted,
            Fate::Failed => Self::Failed,
            Fate::Skipped | Fate::AlreadyGone => Self::Skipped,
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct DanglingRow<'a> {
    #[serde(flatten)]
    service_account: &'a ServiceAccountName,
    role_arn: &'a RoleArn,
    context: &'a str,
    remedy: Remedy,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct StrippedRow<'a> {
    role_name: &'a str,
    role_arn: &'a RoleArn,
    backup: String,
    lacks: Vec<String>,
    remedy: Remedy,
}

/// `saved` is the number of roles that `--save-plan` has written.
pub fn report(settings: &Settings, fleet: &Fleet, plan: &Plan, results: &Results, saved: Option<usize>) -> Result<()> {
    let mut wording = Wording {
        settings,
        fleet,
        deletions: &results.roles,
        provider_deletions: &results.providers,
        stripped: Vec::new(),
    };
    wording.stripped = wording.still_stripped(&plan.stripped);
    let rows = plan.items.iter().map(|item| wording.row(item)).collect();
    let providers: Option<Vec<_>> = plan
        .providers
        .as_ref()
        .map(|all| all.iter().map(|it| wording.provider_row(it)).collect());
    let is_dead = |row: &&ProviderRow<'_>| row.standing == Life::Gone;
    let extra = Extra {
        dangling: plan.dangling.iter().map(|it| wording.dangling_row(it)).collect(),
        stripped: wording.stripped.iter().map(|it| wording.stripped_row(it)).collect(),
        dead_providers: providers
            .as_ref()
            .map(|all| all.iter().filter(is_dead).map(|row| row.arn).collect()),
        providers,
        stale_associations: plan
            .stale_associations
            .as_ref()
            .map(|all| all.iter().map(|it| wording.stale_row(it)).collect()),
        leftover_stacks: plan.leftovers.iter().map(|it| wording.leftover_row(it)).collect(),
    };
    let mut report = Report::new(rows, extra);
    report.clusters = fleet.members.iter().map(|member| member.shown_as.clone()).collect();
    let is_gone_or_going =
        |row: &&Row<'_>| row.item.is_deletable() && !matches!(row.result, Some(RowResult::Failed | RowResult::Skipped));
    report.names = report
        .items
        .iter()
        .filter(is_gone_or_going)
        .map(|row| row.role_name.to_owned())
        .collect();
    report.table = wording.table(&report.items);
    let (providers, leftovers) = (
        report.extra.providers.as_deref().unwrap_or_default(),
        &report.extra.leftover_stacks,
    );
    report.more_tables = vec![leavings::provider_table(providers), leavings::leftover_table(leftovers)];
    let has_notes = !matches!(settings.args.output, Format::Json | Format::Yaml);
    report.notes = if has_notes { wording.notes(plan) } else { Vec::new() };
    report.notes.extend(wording.about_providers(providers));
    report.notes.extend(leavings::about_leftovers(leftovers));
    if let Some(stale) = &plan.stale_associations {
        report.more_tables.push(associations::table(stale));
        report.notes.extend(wording.about_stale(stale));
    }
    if !wording.stripped.is_empty() {
        report.notes.push(wording.about_stripped(&wording.stripped));
    }
    if let (Some(path), Some(roles)) = (&settings.args.save_plan, saved) {
        report.notes.push(wording.about_saved_plan(path, roles));
    }
    report.warnings = plan
        .deleted_before
        .iter()
        .map(|name| format!("{name} was deleted before, and has a backup"))
        .collect();
    report.summary = wording.summary(plan, &report.items, providers);
    report.gaps = plan.gaps.clone();
    report.unchecked = plan.unchecked.clone();
    report.print(settings.args.output, !settings.args.flags.no_headers)
}

impl Wording<'_> {
    fn row<'a>(&self, item: &'a Item) -> Row<'a> {
        let deletion = self.deletion(item);
        let stripped = self.stripped_role(item);
        let orphan = item
            .details
            .as_ref()
            .filter(|_| item.reason.verdict() == Verdict::Orphaned);
        let messages = [
            self.why_not_deleted(item).or(item.hold.as_ref().map(advice::why_held)),
            stripped.map(deletion::what_it_lacks),
        ];
        Row {
            role_name: item.arn.name(),
            role_arn: &item.arn,
            verdict: item.reason.verdict(),
            reason: Some(item.reason).filter(|reason| *reason != Reason::Used),
            owner: item.owner,
            managed_by: item.manager,
            stack: item.stack.as_deref(),
            hold: item.hold.as_ref(),
            evidence: evidence::InFull(item),
            last_used: item.details.as_ref().and_then(|details| details.last_used),
            result: match deletion.map(apply::fate) {
                Some(fate) => Some(fate.into()),
                None if item.was_spared || item.lapse.is_some() => Some(RowResult::Skipped),
                None => (self.settings.mode != Mode::Report && item.is_deletable()).then_some(RowResult::Planned),
            },
            backup: deletion.and_then(|deletion| Some(deletion.backup.as_ref()?.display().to_string())),
            message: messages
                .into_iter()
                .flatten()
                .reduce(|first, second| format!("{first}; {second}")),
            remedy: self
                .remedy(&[item])
                .and(stripped.map(|it| self.for_stripped(&[it])).unwrap_or_default()),
            service_accounts: item.service_accounts.iter().map(ToString::to_string).collect(),
            dead_issuers: &item.dead_issuers,
            created: orphan.map(|details| details.role.created),
            tags: orphan.map(|details| &details.tags),
            item,
        }
    }

    fn stripped_role(&self, item: &Item) -> Option<&Stripped> {
        self.stripped.iter().copied().find(|it| it.role == item.arn)
    }

    fn stripped_row<'a>(&self, stripped: &'a Stripped) -> StrippedRow<'a> {
        StrippedRow {
            role_name: stripped.role.name(),
            role_arn: &stripped.role,
            backup: stripped.backup.display().to_string(),
            lacks: part_names(&stripped.lacks),
            remedy: self.for_stripped(&[stripped]),
        }
    }

    fn dangling_row<'a>(&self, dangling: &'a Dangling) -> DanglingRow<'a> {
        let Dangling {
            service_account,
            role,
            context,
        } = dangling;
        DanglingRow {
            service_account,
            role_arn: role,
            context,
            remedy: self.for_dangling(&[dangling]),
        }
    }

    fn table(&self, rows: &[Row<'_>]) -> Table {
        let is_wide = self.settings.args.output == Format::Wide;
        let has_results = self.settings.mode != Mode::Report;
        let mut header = vec!["ROLE", "VERDICT", "REASON", "OWNER", "HOLD", "LAST-USED"];
        if has_results {
            header.push("RESULT");
        }
        if is_wide {
            header.extend(["STACK", "EVIDENCE"]);
        }
        let mut table = Table::new(&header);
        for row in rows.iter().filter(|row| is_wide || self.is_notable(row.item)) {
            let last_used = match (row.last_used, &row.item.details) {
                (Some(time), _) => time.strftime("%F").to_string(),
                (None, Some(_)) => "unseen".to_owned(),
                (None, None) => String::new(),
            };
            let name = row.role_name.to_owned();
            let mut cells = vec![
                name,
                code(&row.verdict),
                code(&row.reason),
                code(&row.owner),
                code(&row.hold),
                last_used,
            ];
            if has_results {
                cells.push(code(&row.result));
            }
            if is_wide {
                cells.extend([code(&row.stack), evidence::sentences(row.item, Detail::Full).join("; ")]);
            }
            table.add(cells);
        }
        table
    }

    fn summary(&self, plan: &Plan, rows: &[Row<'_>], providers: &[ProviderRow<'_>]) -> String {
        let of_providers = |result| providers.iter().filter(|row| row.result == Some(result)).count();
        let agreeing = |number: usize, one, many| (number, if number == 1 { one } else { many });
        let with_result = |result| rows.iter().filter(|row| row.result == Some(result)).count();
        let left = |is_counted: &dyn Fn(&Row<'_>) -> bool| {
            let untouched = rows
                .iter()
                .filter(|row| row.result.is_none() && self.stripped_role(row.item).is_none());
            untouched.filter(|row| is_counted(row)).count()
        };
        let unheld = left(&|row| row.verdict == Verdict::Orphaned && row.hold.is_none());
        let counts = tally(&[
            (with_result(RowResult::Planned), "to delete"),
            (with_result(RowResult::Deleted), "deleted"),
            (with_result(RowResult::Failed), "failed"),
            (with_result(RowResult::Skipped), "skipped"),
            (self.stripped.len(), "half deleted"),
            (unheld, "orphaned"),
            (left(&|row| row.hold.is_some()), "orphaned but held"),
            (
                left(&|row| row.item.reason == Reason::TrustBroken),
                "that cannot be assumed",
            ),
            (
                left(&|row| row.item.reason == Reason::Wanted),
                "needed by a missing ServiceAccount",
            ),
            (
                left(&|row| row.verdict == Verdict::Restorable && row.item.reason != Reason::Wanted),
                "restorable",
            ),
            (left(&|row| row.verdict == Verdict::Unknown), "unknown"),
            (
                left(&|row| row.item.reason == Reason::Used && !row.item.is_idle),
                "in use",
            ),
            (
                left(&|row| row.item.reason == Reason::Used && row.item.is_idle),
                "in use but idle (nothing runs with it)",
            ),
            (plan.dangling.len(), "annotated but missing"),
            agreeing(
                of_providers(RowResult::Planned),
                "provider to delete",
                "providers to delete",
            ),
            agreeing(
                of_providers(RowResult::Deleted),
                "provider deleted",
                "providers deleted",
            ),
            agreeing(of_providers(RowResult::Failed), "provider failed", "providers failed"),
            agreeing(
                of_providers(RowResult::Skipped),
                "provider skipped",
                "providers skipped",
            ),
            agreeing(plan.leftovers.len(), "leftover stack", "leftover stacks"),
            agreeing(
                plan.stale_associations.iter().flatten().count(),
                "stale association",
                "stale associations",
            ),
        ]);
        let Some(counts) = counts else {
            let is_of_plan = self.settings.saved_plan.is_some();
            return if is_of_plan {
                "The plan is empty."
            } else {
                "No role for a ServiceAccount was found."
            }
            .to_owned();
        };
        match self.settings.mode {
            Mode::Plan if self.settings.args.save_plan.is_some() => format!("{counts} Nothing was changed."),
            Mode::Plan if with_result(RowResult::Planned) + of_providers(RowResult::Planned) > 0 => {
                format!("{counts} Nothing was changed; add --approve to delete.")
            }
            Mode::Report if unheld > 0 => format!("{counts} Nothing was changed; add --delete to see the plan."),
            _ => counts,
        }
    }
}
