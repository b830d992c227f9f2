//! The items in each output format.

mod app;
mod denials;
mod in_files;
mod links;
mod messages;
mod page;
mod remedies;
mod remedies_for_app;
mod remedies_for_pod_identity;
mod remedies_for_pods;
mod remedies_in_iam;
mod summary;

use common::arn::RoleArn;
use common::chain::TrustCure;
use common::error::Result;
use common::finding::Location;
use common::issuer::Issuer;
use common::report::{Format, Remedy, Report, SdkRow, WordedFinding, code};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use self::app::SymptomRow;
use self::links::LinkRow;
use crate::connect::Destinations;
use crate::decide::{Code, Explanation, Finding, Item, Problem, Severity, Status, Symptom};
use crate::settings::Settings;

/// All that the wording needs besides the diagnosis.
struct Wording<'a> {
    settings: &'a Settings,
    destinations: &'a Destinations,
    issuer: Option<&'a Issuer>,
    now: Timestamp,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    namespace: &'a str,
    name: &'a str,
    mechanism: Mechanism,
    role_arn: Option<&'a RoleArn>,
    status: Status,
    links: Vec<LinkRow>,
    workloads: &'a [String],
    pods_on_irsa: usize,
    findings: Vec<FindingRow<'a>>,
    symptoms: Vec<SymptomRow<'a>>,
    sdks: Vec<SdkRow>,
    #[serde(skip)]
    item: &'a Item,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Mechanism {
    Irsa,
    PodIdentity,
    None,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct FindingRow<'a> {
    code: Code,
    severity: Severity,
    reason: Option<&'static str>,
    message: String,
    remedy: Remedy,
    workloads: Vec<&'a str>,
    fixed_policy: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    location: Option<Location>,
    #[serde(skip)]
    symptoms: &'a [Symptom],
}

pub fn report(settings: &Settings, destinations: &Destinations, explanation: &Explanation) -> Result<()> {
    let Explanation {
        items,
        issuer,
        gaps,
        unchecked,
    } = explanation;
    let wording = Wording {
        settings,
        destinations,
        issuer: issuer.as_ref(),
        now: Timestamp::now(),
    };
    let mut report = Report::new(items.iter().map(|item| wording.row(item)).collect(), ());
    report.names = items.iter().map(|item| item.name.to_string()).collect();
    report.summary = wording.summary(items);
    report.gaps = gaps.clone();
    report.clusters = Vec::from_iter(destinations.cluster.clone());
    report.unchecked = unchecked.clone();
    let files = settings.request.files.as_ref();
    if let Some(repeated) = files.map(|it| &it.repeated).filter(|it| !it.is_empty()) {
        let places = common::report::some_names(repeated);
        report.warnings.push(format!(
            "an object is given again, and only its last version is checked: {places}"
        ));
    }
    match settings.format.usual() {
        Some(Format::Table | Format::Wide) => report.print_without_notes(&wording.page(&report.items)),
        Some(other) => report.print(other, !settings.flags.no_headers),
        None => {
            let each = report
                .items
                .iter()
                .flat_map(|row| row.findings.iter().map(|it| (row.item.name.to_string(), it.worded())));
            let findings: Vec<_> = each.collect();
            let first_file = files.and_then(|it| it.first_file.as_deref());
            report.print_sarif(
                "kubectl irsa explain",
                findings.iter().map(|(name, it)| (name.clone(), it)),
                first_file,
            )
        }
    }
}

impl FindingRow<'_> {
    fn worded(&self) -> WordedFinding {
        WordedFinding {
            code: code(&self.code),
            severity: self.severity,
            message: self.message.clone(),
            remedy: self.remedy.clone(),
            location: self.location.clone(),
        }
    }

    /// `file:line: `, or nothing.
    fn place(&self) -> String {
        self.location.as_ref().map(|it| format!("{it}: ")).unwrap_or_default()
    }
}

impl Wording<'_> {
    fn row<'a>(&self, item: &'a Item) -> Row<'a> {
        let route = item.routes.first();
        Row {
            namespace: &item.name.namespace,
            name: &item.name.name,
            mechanism: route.map_or(Mechanism::None, |it| {
                if it.is_pod_identity() {
                    Mechanism::PodIdentity
                } else {
                    Mechanism::Irsa
                }
            }),
            role_arn: route.and_then(|route| route.role.as_ref()),
            status: item.status(),
            links: self.links(item),
            symptoms: app::symptom_rows(item),
            sdks: SdkRow::all(item.sign_ins.as_ref()),
            workloads: &item.workloads,
            pods_on_irsa: item.pods_on_irsa,
            findings: item
                .findings
                .iter()
                .map(|finding| self.finding(item, finding))
                .collect(),
            item,
        }
    }

    fn finding<'a>(&self, item: &Item, finding: &'a Finding) -> FindingRow<'a> {
        FindingRow {
            code: finding.problem.code(),
            location: self
                .settings
                .request
                .files
                .as_ref()
                .and_then(|files| in_files::location(files, item, finding)),
            severity: finding.severity,
            symptoms: &finding.symptoms,
            reason: finding.problem.reason(),
            message: messages::message(item, finding),
            remedy: self.remedy(item, finding),
            workloads: finding.workloads.iter().map(|it| it.reference.as_str()).collect(),
            fixed_policy: if let Problem::Untrusted { cure, .. } = &finding.problem {
                TrustCure::fixed_policy(cure)
            } else {
                None
            },
        }
    }
}
