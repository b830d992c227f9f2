//! The items in each output format, and the summary.

mod errors;
mod layers;
mod messages;
mod remedies;

use std::collections::BTreeSet;

use common::arn::RoleArn;
use common::error::Result;
use common::finding::Severity;
use common::flags::FailOn;
use common::report::{self, FindingsFormat, Note, Remedy, Report, Table, WordedFinding, code};
use serde::Serialize;

use self::remedies::Adviser;
use crate::decide::replacement::Replacement;
use crate::decide::{Check, Item, Observation, Seen};
use crate::nodes::Kind;
use crate::settings::{Place, Settings, Source};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    kind: Kind,
    name: &'a str,
    role_arn: Option<&'a RoleArn>,
    #[serde(skip_serializing_if = "Option::is_none")]
    user_arn: Option<&'a str>,
    seen: &'a Seen,
    findings: Vec<WordedFinding>,
    cluster: &'a str,
    #[serde(skip)]
    item: &'a Item,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Extra {
    /// With `--mode`.
    #[serde(skip_serializing_if = "Remedy::is_empty")]
    mode_switch: Remedy,
}

/// There is a place for each observation.
pub fn report(settings: &Settings, places: &[Place], observations: &[Observation], check: &Check) -> Result<()> {
    let rows = check
        .items
        .iter()
        .filter_map(|item| {
            Some(row(&Adviser {
                settings,
                place: places.get(item.source)?,
                observation: observations.get(item.source)?,
                item,
            }))
        })
        .collect();
    let is_ready = check.gaps.is_empty() && !check.items.iter().any(|item| item.fails(FailOn::Warning));
    let first = places.first().zip(observations.first());
    let mode_switch = first
        .map(|(place, it)| remedies::switch_mode(place, it, is_ready))
        .unwrap_or_default();
    let mut report = Report::new(
        rows,
        Extra {
            mode_switch: mode_switch.clone(),
        },
    );
    if let Some((_, observation)) = first.filter(|_| !mode_switch.is_empty()) {
        report.notes.push(
            Note::new(format!("The cluster's mode is {} now.", observation.live_mode.as_str())).remedy(mode_switch),
        );
    }
    report.table = table(settings, &report.items, check.gaps.is_empty());
    report.names = check
        .items
        .iter()
        .filter(|item| item.fails(settings.fail_on))
        .map(|it| it.name.clone())
        .collect();
    if matches!(settings.source, Source::Cluster(_)) {
        let warning =
            |role| format!("{role} is not in the account of these credentials, so IAM was not asked about it");
        report.warnings = check.unasked.iter().map(warning).collect();
    }
    report.summary = summary(observations, check);
    report.clusters = places.iter().map(|place| place.cluster.clone()).collect();
    report.clusters.dedup();
    report.unchecked = check.unchecked.clone();
    report.gaps = check.gaps.clone();
    if let Some(format) = settings.format.usual() {
        return report.print(format, settings.headers);
    }
    let findings = report
        .items
        .iter()
        .flat_map(|row| row.findings.iter().map(|it| (row.name.to_owned(), it)));
    let file = settings.files.first().map(|file| file.name.as_str());
    report.print_sarif("kubectl-nodegroup-rolecheck", findings, file)
}

pub fn replacement(name: &str, replacement: &Replacement) -> Result<()> {
    report::print_document(&replacement.input)?;
    if replacement.role_was_right {
        report::warn_now(&format!("{name} has its role's full ARN already"));
    }
    if let Some(version) = &replacement.version_left_out {
        report::warn_now(&format!(
            "{name} runs Kubernetes {version}. EKS makes a new group only at the cluster's version, so the copy gets that"
        ));
    }
    if let Some(image) = replacement.other_image {
        report::warn_now(&format!(
            "EKS has no Amazon Linux 2 for the cluster's version, so the copy gets {image}. Its user data has another \
             form, and its pods cannot reach the node's role unless a launch template allows that"
        ));
    }
    if let Some(template) = &replacement.shared_launch_template {
        report::warn_now(&format!(
            "the copy shares the launch template {template}. If eksctl made that, it is deleted with the old \
             group's stack. The remedy that the check prints for this group copies it first"
        ));
    }
    Ok(())
}

fn row<'a>(adviser: &Adviser<'a>) -> Row<'a> {
    let item = adviser.item;
    let findings = item.findings.iter().map(|finding| WordedFinding {
        code: finding.fault.code().to_owned(),
        severity: finding.severity,
        message: messages::message(&finding.fault, item, adviser.observation.mode),
        remedy: adviser.remedy(&finding.fault),
        location: finding.location.clone(),
    });
    let role_arn = item.seen.iam.as_ref();
    Row {
        kind: item.kind,
        name: &item.name,
        role_arn,
        user_arn: item.user.as_deref(),
        seen: &item.seen,
        findings: findings.collect(),
        cluster: &adviser.place.cluster.name,
        item,
    }
}

/// A line for each item. Under a faulty one come its layers and findings, unless an earlier one has said them.
fn table(settings: &Settings, rows: &[Row<'_>], all_was_read: bool) -> Table {
    let is_wide = settings.format == FindingsFormat::Wide;
    let mut table = Table::new(&["KIND", "NAME", "ROLE", "STATUS", "FINDINGS"]);
    let mut said: Vec<Note> = Vec::new();
    for row in rows {
        let notes: Vec<_> = row
            .findings
            .iter()
            .map(WordedFinding::note)
            .filter(|note| !said.contains(note))
            .collect();
        said.extend(notes.clone());
        let line = table.add(cells(row, is_wide, all_was_read));
        if is_wide || !notes.is_empty() {
            line.inset = layers::rows(row.item);
        }
        line.notes = notes;
    }
    table
}

fn cells(row: &Row<'_>, is_wide: bool, all_was_read: bool) -> Vec<String> {
    let Seen {
        iam,
        node_group,
        file,
        access_entry,
        aws_auth,
        ..
    } = row.seen;
    let role = match [iam, node_group, file, access_entry, aws_auth]
        .into_iter()
        .flatten()
        .next()
    {
        Some(arn) if is_wide => arn.to_string(),
        // An SSO role's name and path would each fill half a line.
        Some(arn) if arn.name() == row.name && report::is_too_wide(&format!("{}{}", row.name, arn)) => {
            "(same)".to_owned()
        }
        Some(arn) => format!("{}{}", arn.path(), arn.name()),
        None => row
            .user_arn
            .and_then(|arn| if is_wide { Some(arn) } else { arn.rsplit(':').next() })
            .unwrap_or_default()
            .to_owned(),
    };
    let status = match row.findings.iter().map(|finding| finding.severity).max() {
        Some(worst) => code(&worst),
        None if all_was_read => "ok".to_owned(),
        None => "unverified".to_owned(),
    };
    let mut codes: Vec<_> = row.findings.iter().map(|finding| finding.code.as_str()).collect();
    codes.dedup();
    vec![code(&row.kind), row.name.to_owned(), role, status, codes.join(",")]
}

fn summary(observations: &[Observation], check: &Check) -> String {
    let modes: BTreeSet<_> = observations.iter().map(|it| it.mode.as_str()).collect();
    let findings = check.items.iter().flat_map(|item| &item.findings);
    let found = Severity::tally(findings.map(|it| it.severity)).unwrap_or("no finding".to_owned());
    format!(
        "{} checked for authentication mode {}: {found}.",
        check.items.len(),
        Vec::from_iter(modes).join(" and ")
    )
}
