//! What people read: a target's chain, or a sweep's table, and then the findings.

use common::arn::RoleArn;
use common::inventory::SERVICE_ACCOUNTS;
use common::report::{FindingsFormat, Note, Page, Table, by_cause, code, count, some_names};

use super::{FindingRow, Mechanism, Row, Wording};
use crate::decide::{Severity, Status};

/// Of the findings that share a code, so many are printed with their remedies.
const MOST_IN_FULL: usize = 3;

type Entry<'a> = (&'a Row<'a>, &'a FindingRow<'a>);

impl Wording<'_> {
    pub(super) fn page(&self, rows: &[Row<'_>]) -> String {
        let mut page = Page::default();
        if self.settings.request.is_sweep() {
            self.sweep(&mut page, rows);
        } else {
            rows.iter().for_each(|row| self.chain(&mut page, row));
        }
        page.text()
    }

    fn sweep(&self, page: &mut Page, rows: &[Row<'_>]) {
        let is_wide = self.settings.format == FindingsFormat::Wide;
        let mut table = Table::new(&["NAMESPACE", "NAME", "STATUS", "FINDINGS", "MECHANISM", "ROLE"]);
        // Whoever checks files wants to see that each of their ServiceAccounts was found.
        let shows_all = is_wide || self.settings.request.files.is_some();
        let shown: Vec<_> = rows
            .iter()
            .filter(|row| shows_all || row.status != Status::Ok)
            .collect();
        for row in &shown {
            let mut codes: Vec<_> = row
                .findings
                .iter()
                .filter(|it| is_wide || it.severity > Severity::Note)
                .map(|it| code(&it.code))
                .collect();
            codes.dedup();
            let role = if is_wide {
                code(&row.role_arn)
            } else {
                code(&row.role_arn.map(RoleArn::name))
            };
            table.add(vec![
                row.namespace.to_owned(),
                row.name.to_owned(),
                code(&row.status),
                codes.join(","),
                if row.pods_on_irsa > 0 && row.mechanism == Mechanism::PodIdentity {
                    "irsa,pod-identity".to_owned()
                } else {
                    code(&row.mechanism)
                },
                role,
            ]);
        }
        if !shown.is_empty() {
            page.table(&table, !self.settings.flags.no_headers);
        }
        if self.settings.flags.no_headers {
            return;
        }

        let mut entries: Vec<Entry<'_>> = rows
            .iter()
            .flat_map(|row| row.findings.iter().map(move |finding| (row, finding)))
            .collect();
        entries.sort_by_key(|(_, finding)| std::cmp::Reverse(finding.severity));
        for ((severity, _, _), group) in by_cause(
            entries
                .into_iter()
                .map(|entry| ((entry.1.severity, entry.1.code, entry.1.reason), entry)),
        ) {
            if severity == Severity::Note && !is_wide {
                page.note(&in_brief(&group));
            } else {
                self.in_full(&group).iter().for_each(|note| page.note(note));
            }
        }
    }
}

fn heading(finding: &FindingRow<'_>) -> String {
    format!("{} {}", code(&finding.severity), code(&finding.code))
}

fn names(entries: &[Entry<'_>]) -> String {
    let mut names: Vec<_> = entries.iter().map(|(row, _)| &row.item.name).collect();
    names.dedup();
    some_names(names)
}

fn in_brief(group: &[Entry<'_>]) -> Note {
    let examples = group
        .iter()
        .map(|(row, finding)| format!("{}{}: {}", finding.place(), row.item.name, finding.message));
    let heading = group.first().map(|(_, finding)| heading(finding)).unwrap_or_default();
    Note::new(format!("{heading}:")).examples(examples)
}

impl Wording<'_> {
    /// Findings that one remedy ends are said once.
    fn in_full(&self, group: &[Entry<'_>]) -> Vec<Note> {
        let causes = by_cause(
            group
                .iter()
                .map(|entry| ((&entry.1.message, &entry.1.remedy, &entry.1.location), *entry)),
        );
        let (shown, rest) = causes.split_at(
            if causes.len() > MOST_IN_FULL + 1 && self.settings.request.files.is_none() {
                MOST_IN_FULL
            } else {
                causes.len()
            },
        );
        let note = |entries: &[Entry<'_>]| {
            let (_, first) = entries.first()?;
            let note = Note::new(format!(
                "{}{}, {}: {}",
                first.place(),
                heading(first),
                names(entries),
                first.message
            ));
            Some(self.with_quotations(note, first.symptoms).remedy(first.remedy.clone()))
        };
        let mut notes: Vec<_> = shown.iter().filter_map(|(_, entries)| note(entries)).collect();
        let rest: Vec<_> = rest.iter().flat_map(|(_, entries)| entries).copied().collect();
        if let Some((_, finding)) = rest.first() {
            notes.push(Note::new(format!(
                "{}, {}: for each remedy, name one as a target, or use -o json.",
                heading(finding),
                names(&rest)
            )));
        }
        notes
    }

    fn chain(&self, page: &mut Page, row: &Row<'_>) {
        let item = row.item;
        let how = match row.mechanism {
            Mechanism::Irsa => ", with IRSA",
            Mechanism::PodIdentity if row.pods_on_irsa > 0 => ", on its way from IRSA to Pod Identity",
            Mechanism::PodIdentity => ", with Pod Identity",
            Mechanism::None => "",
        };
        let troubles = item.app.as_ref().and_then(super::app::troubles);
        let pods = count(item.pods, "pod") + &troubles.map(|it| format!(", {it}")).unwrap_or_default();
        let workloads: Vec<_> = item
            .targets
            .iter()
            .filter(|it| it.kind != Some(SERVICE_ACCOUNTS))
            .collect();
        page.paragraph(&match workloads.len() {
            0 if item.workloads.is_empty() => format!("ServiceAccount {}{how}; nothing runs as it", item.name),
            0 => format!(
                "ServiceAccount {}{how}: {} ({pods})",
                item.name,
                some_names(&item.workloads)
            ),
            1 if workloads[0].kind == Some(common::inventory::PODS) => {
                format!("{} runs as {}{how}", workloads[0], item.name)
            }
            1 => format!("{} ({pods}) runs as {}{how}", workloads[0], item.name),
            _ => format!("{} ({pods}) run as {}{how}", some_names(workloads), item.name),
        });
        page.checklist(
            &row.links
                .iter()
                .map(|link| (link.mark(), link.label, link.detail.clone()))
                .collect::<Vec<_>>(),
        );
        let mut findings: Vec<_> = row.findings.iter().collect();
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
        for finding in findings {
            let note = Note::new(format!("{}: {}", heading(finding), finding.message));
            page.note(
                &self
                    .with_quotations(note, finding.symptoms)
                    .remedy(finding.remedy.clone()),
            );
        }
    }
}
