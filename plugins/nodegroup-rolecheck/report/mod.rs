//! The items in each output format, the summary and the outcome.

mod layers;
mod messages;
mod remedies;
mod sarif;

use std::collections::BTreeSet;

use common::arn::RoleArn;
use common::error::Result;
use common::output::text::{clean, code, count};
use common::output::{self, Envelope, table, terminal};
use common::run::Outcome;
use serde::Serialize;

use self::remedies::Remedy;
use crate::args::Format;
use crate::decide::{Item, Kind, Observation, Seen, Severity};
use crate::declared::Location;
use crate::settings::Settings;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    kind: Kind,
    name: &'a str,
    role_arn: Option<&'a RoleArn>,
    seen: &'a Seen,
    findings: Vec<Worded<'a>>,
}

#[derive(Serialize)]
struct Worded<'a> {
    code: &'a str,
    severity: Severity,
    message: String,
    /// Lines to paste into a shell: commands, and `#` comments.
    remedy: String,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "as_text")]
    location: Option<&'a Location>,
}

fn as_text<S: serde::Serializer>(location: &Option<&Location>, serializer: S) -> std::result::Result<S::Ok, S::Error> {
    location.map(ToString::to_string).serialize(serializer)
}

pub fn report(settings: &Settings, observation: &Observation, items: &[Item]) -> Result<Outcome> {
    let gaps = observation.gaps(&settings.request);
    let rows: Vec<_> = items.iter().map(|item| row(settings, observation, item)).collect();
    let fails = |row: &Row<'_>| row.findings.iter().any(|finding| finding.severity >= settings.fail_on);
    output::print(&match settings.format {
        Format::Table | Format::Wide => render_table(settings, items, &rows, gaps.is_empty()),
        Format::Json => output::json(&Envelope::new(&rows, &gaps, ()))?,
        Format::Yaml => output::yaml(&Envelope::new(&rows, &gaps, ()))?,
        Format::Name => output::lines(rows.iter().filter(|row| fails(row)).map(|row| row.name)),
        Format::Sarif => {
            output::json(&sarif::log(&rows, &gaps, settings.file.as_ref().map(|(file, _)| file.as_str())))?
        }
    })?;
    let named = items.iter().filter_map(|item| item.seen.node_group.as_ref().or(item.seen.file.as_ref()));
    let foreign: BTreeSet<_> =
        named.filter(|arn| settings.live.is_some() && !observation.roles.contains_key(&arn.key())).collect();
    for role in foreign {
        terminal::say(&format!("{role} is not in the account of these credentials, so IAM was not asked about it."));
    }
    let with =
        |severity| rows.iter().flat_map(|row| &row.findings).filter(|finding| finding.severity == severity).count();
    let found = match (with(Severity::Error), with(Severity::Warning)) {
        (0, 0) => "no finding".to_owned(),
        (errors, warnings) => format!("{}, {}", count(errors, "error"), count(warnings, "warning")),
    };
    terminal::summary(
        &format!("{} checked for authentication mode {}: {found}.", rows.len(), observation.mode.as_str()),
        &gaps,
    );
    Ok(Outcome { write_failed: false, has_gaps: !gaps.is_empty(), work_left: rows.iter().any(fails) })
}

fn row<'a>(settings: &Settings, observation: &Observation, item: &'a Item) -> Row<'a> {
    let findings = item.findings.iter().map(|finding| Worded {
        code: finding.fault.code(),
        severity: finding.severity,
        message: messages::message(&finding.fault, item, observation.mode),
        remedy: Remedy::text(settings, observation, item, &finding.fault),
        location: finding.location.as_ref(),
    });
    Row {
        kind: item.kind,
        name: &item.name,
        role_arn: item.seen.iam.as_ref(),
        seen: &item.seen,
        findings: findings.collect(),
    }
}

/// A line for each item. Under a faulty one come its layers and findings, indented.
fn render_table(settings: &Settings, items: &[Item], rows: &[Row<'_>], all_read: bool) -> String {
    let without_findings = if all_read { "ok" } else { "unverified" };
    let wide = settings.format == Format::Wide;
    let cells = rows.iter().map(|row| {
        let Seen { iam, node_group, file, access_entry, aws_auth, .. } = row.seen;
        let role = [iam, node_group, file, access_entry, aws_auth].into_iter().flatten().next();
        let role = role.map(|arn| if wide { arn.to_string() } else { format!("{}{}", arn.path(), arn.name()) });
        let mut codes: Vec<_> = row.findings.iter().map(|finding| finding.code).collect();
        codes.dedup();
        let worst = row.findings.iter().map(|finding| finding.severity).max();
        vec![
            code(&row.kind),
            row.name.to_owned(),
            role.unwrap_or_default(),
            worst.map_or(without_findings.to_owned(), |it| code(&it)),
            codes.join(","),
        ]
    });
    let mut lines =
        table::lines(settings.headers.then_some(&["KIND", "NAME", "ROLE", "STATUS", "FINDINGS"]), cells).into_iter();
    let mut text = if settings.headers { lines.next().unwrap_or_default() } else { String::new() };
    for ((line, item), row) in lines.zip(items).zip(rows) {
        text += &line;
        // Without headers the table is for a script, and has rows alone.
        if !settings.headers || (row.findings.is_empty() && !wide) {
            continue;
        }
        text.extend(layers::lines(item).iter().map(|line| format!("    {line}")));
        for finding in &row.findings {
            let place = finding.location.map(|location| format!("{location}: ")).unwrap_or_default();
            text += &format!(
                "\n    {}\n",
                clean(&format!("{place}{} {}: {}", code(&finding.severity), finding.code, finding.message))
            );
            text.extend(finding.remedy.lines().map(|line| format!("      {line}\n")));
        }
        text.push('\n');
    }
    if text.ends_with("\n\n") {
        text.pop();
    }
    text
}
