//! The items in each output format.

mod app;
mod denials;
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
use common::issuer::Issuer;
use common::report::{Format, Remedy, Report};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use self::app::SymptomRow;
use self::links::LinkRow;
use crate::connect::Sources;
use crate::decide::{Code, Explanation, Finding, Item, Problem, Severity, Status, Symptom};
use crate::settings::Settings;

/// All that the wording needs besides the diagnosis.
struct Wording<'a> {
    settings: &'a Settings,
    sources: &'a Sources,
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
    #[serde(skip)]
    symptoms: &'a [Symptom],
}

pub fn report(settings: &Settings, sources: &Sources, explanation: &Explanation) -> Result<()> {
    let Explanation {
        items,
        issuer,
        gaps,
        unchecked,
    } = explanation;
    let wording = Wording {
        settings,
        sources,
        issuer: issuer.as_ref(),
        now: Timestamp::now(),
    };
    let mut report = Report::new(items.iter().map(|item| wording.row(item)).collect(), ());
    report.names = items.iter().map(|item| item.name.to_string()).collect();
    report.summary = wording.summary(items);
    report.gaps = gaps.clone();
    report.clusters = vec![sources.connection.cluster_ref()];
    report.unchecked = unchecked.clone();
    match settings.format {
        Format::Table | Format::Wide => report.print_without_notes(&wording.page(&report.items)),
        other => report.print(other, !settings.flags.no_headers),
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
            severity: finding.severity,
            symptoms: &finding.symptoms,
            reason: finding.problem.reason(),
            message: messages::message(item, finding),
            remedy: self.remedy(item, finding),
            workloads: finding.workloads.iter().map(|it| it.reference.as_str()).collect(),
            fixed_policy: match &finding.problem {
                Problem::Untrusted { cure, .. } => TrustCure::fixed_policy(cure),
                _ => None,
            },
        }
    }
}
