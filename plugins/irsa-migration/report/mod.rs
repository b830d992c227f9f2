//! The items in each output format.

mod blockers;
mod steps;

use common::arn::RoleArn;
use common::connect::Connection;
use common::duration::ago;
use common::error::Result;
use common::inventory::{EksName, SignIn, SignIns};
use common::report::{
    Destination, Format, Note, Page, Remedy, Report, SdkRow, Table, WordedFinding, by_cause, code, count, tally,
};
use jiff::Timestamp;
use serde::Serialize;

use crate::args::Args;
use crate::decide::{Item, Progress, Request, Stage};

const STAGES: [Stage; 5] = [
    Stage::Irsa,
    Stage::Trusted,
    Stage::Associated,
    Stage::Switched,
    Stage::Done,
];

struct Wording<'a> {
    destination: &'a Destination,
    eks: &'a EksName,
    now: Timestamp,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    namespace: &'a str,
    name: &'a str,
    role_arn: Option<&'a RoleArn>,
    stage: Stage,
    findings: Vec<WordedFinding>,
    sdks: Vec<SdkRow>,
    remedy: Remedy,
    rollback: Remedy,
    #[serde(skip)]
    item: &'a Item,
}

pub fn report(
    args: &Args,
    request: &Request,
    connection: &Connection,
    eks: &EksName,
    progress: &Progress,
) -> Result<()> {
    let wording = Wording {
        destination: &connection.destination,
        eks,
        now: Timestamp::now(),
    };
    let items = &progress.items;
    let shows_steps = !request.selection.is_sweep() && items.len() == 1;
    let mut report = Report::new(items.iter().map(|item| wording.row(item)).collect(), ());
    report.names = items.iter().map(|item| item.name.to_string()).collect();
    report.clusters = vec![connection.cluster_ref()];
    (report.gaps, report.unchecked) = (progress.gaps.clone(), progress.unchecked.clone());
    report.summary = summary(request, progress, shows_steps);
    if let ([row], true, Format::Table | Format::Wide) = (&report.items[..], shows_steps, args.output) {
        return report.print_without_notes(&wording.page(row));
    }
    report.table = table(&report.items, args.output == Format::Wide);
    report.notes = blockers_in_brief(&report.items);
    report.print(args.output, !args.flags.no_headers)
}

impl Wording<'_> {
    fn row<'a>(&self, item: &'a Item) -> Row<'a> {
        Row {
            namespace: &item.name.namespace,
            name: &item.name.name,
            role_arn: item.role.as_ref(),
            stage: item.stage,
            findings: item.blockers.iter().map(|it| self.finding(item, it)).collect(),
            sdks: SdkRow::all(item.sign_ins.as_ref()),
            remedy: self.step(item),
            rollback: self.rollback(item),
            item,
        }
    }

    fn page(&self, row: &Row<'_>) -> String {
        let mut page = Page::default();
        let role = row
            .role_arn
            .map(|role| format!(", with the role {}", role.name()))
            .unwrap_or_default();
        page.paragraph(&format!("{} is at the stage {}{role}", row.item.name, code(&row.stage)));
        let names = STAGES.map(|stage| code(&stage));
        let lines = STAGES.iter().zip(&names).map(|(stage, name)| {
            (
                if *stage == row.stage { "now" } else { "" },
                name.as_str(),
                meaning(*stage).to_owned(),
            )
        });
        page.checklist(&lines.collect::<Vec<_>>());
        row.findings.iter().for_each(|finding| page.note(&finding.note()));
        if let Some(sign_ins) = row.item.sign_ins.as_ref().filter(|it| !it.of_each_sdk.is_empty()) {
            page.note(
                &Note::new("It has signed in with:").details(sign_ins.of_each_sdk.iter().map(|it| self.sign_in(it))),
            );
        }
        if !row.remedy.is_empty() {
            page.note(&Note::new("The next step:").remedy(row.remedy.clone()));
        }
        // Commented out, so that pasting the page does not take a step and then take it back.
        if !row.rollback.is_empty() {
            page.note(&Note::new("To take the last step back:").remedy(row.rollback.clone().offered()));
        }
        page.text()
    }

    fn sign_in(&self, sign_in: &SignIn) -> String {
        let sdk = sign_in
            .sdk
            .as_ref()
            .map_or("an SDK that is not known".to_owned(), ToString::to_string);
        format!(
            "{sdk}, {}{}",
            ago(sign_in.time, self.now),
            if sign_in.is_refused { ", and was refused" } else { "" }
        )
    }
}

fn meaning(stage: Stage) -> &'static str {
    match stage {
        Stage::Irsa => "it gets its role by IRSA",
        Stage::Trusted => "the role trusts Pod Identity too",
        Stage::Associated => "it has an association; some pods still use IRSA",
        Stage::Switched => "all pods use Pod Identity",
        Stage::Done => "nothing of IRSA is left",
    }
}

fn table(rows: &[Row<'_>], is_wide: bool) -> Table {
    let mut table = Table::new(&["NAMESPACE", "NAME", "STAGE", "FINDINGS", "ROLE"]);
    for row in rows {
        let mut codes: Vec<_> = row.findings.iter().map(|it| it.code.as_str()).collect();
        codes.dedup();
        let role = if is_wide {
            code(&row.role_arn)
        } else {
            code(&row.role_arn.map(RoleArn::name))
        };
        table.add(vec![
            row.namespace.to_owned(),
            row.name.to_owned(),
            code(&row.stage),
            codes.join(","),
            role,
        ]);
    }
    table
}

fn blockers_in_brief(rows: &[Row<'_>]) -> Vec<Note> {
    let each = rows.iter().flat_map(|row| {
        row.findings
            .iter()
            .map(|it| (it.heading(), format!("{}: {}", row.item.name, it.message)))
    });
    by_cause(each)
        .into_iter()
        .map(|(heading, lines)| Note::new(format!("{heading}:")).examples(lines))
        .collect()
}

fn summary(request: &Request, progress: &Progress, shows_steps: bool) -> String {
    let items = &progress.items;
    let names = STAGES.map(|stage| code(&stage));
    let counts: Vec<_> = STAGES
        .iter()
        .zip(&names)
        .map(|(stage, name)| (items.iter().filter(|it| it.stage == *stage).count(), name.as_str()))
        .collect();
    let mut sentences = vec![
        tally(&counts).map_or("No ServiceAccount here is known to have a role.".to_owned(), |it| {
            format!("Stages: {it}")
        }),
    ];
    sentences.extend(tally(&[(
        items.iter().filter(|it| !it.blockers.is_empty()).count(),
        "blocked",
    )]));
    let to_switch: Vec<_> = items.iter().filter(|it| it.stage < Stage::Switched).collect();
    let knows_sdks = |it: &SignIns| !it.of_each_sdk.is_empty() && it.of_each_sdk.iter().all(|it| it.sdk.is_some());
    let unknown = to_switch
        .iter()
        .filter(|it| !it.sign_ins.as_ref().is_some_and(knows_sdks))
        .count();
    if unknown > 0 {
        sentences.push(match request.cloudtrail {
            true => format!(
                "For {}, the SDK is not known from CloudTrail, and an old one cannot use Pod Identity.",
                count(unknown, "ServiceAccount")
            ),
            false => "The SDK is not known, and an old one cannot use Pod Identity: add --cloudtrail.".to_owned(),
        });
    }
    if items.iter().flat_map(|it| &it.sign_ins).any(|it| it.lacks_oldest) {
        sentences.push("Only the newest sign-ins were read.".to_owned());
    }
    if !shows_steps && items.iter().any(|it| it.stage != Stage::Done) {
        sentences.push("For the next step, name one as a target.".to_owned());
    }
    if progress.is_provider_unused {
        sentences.push("No role of this account trusts the cluster's OIDC provider any more.".to_owned());
    }
    sentences.join(" ")
}
