//! The items in each output format.

mod links;
mod messages;
mod page;
mod remedies;
mod remedies_for_pods;
mod remedies_in_iam;

use common::arn::RoleArn;
use common::chain::TrustCure;
use common::error::Result;
use common::report::{Format, Remedy, Report, count, tally};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use self::links::LinkRow;
use crate::connect::Sources;
use crate::decide::{Check, Code, Doubt, Explanation, Finding, Item, Problem, Severity, Status};
use crate::settings::Settings;

/// All that the wording needs besides the diagnosis.
struct Wording<'a> {
    settings: &'a Settings,
    sources: &'a Sources,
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
    findings: Vec<FindingRow<'a>>,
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
}

pub fn report(settings: &Settings, sources: &Sources, explanation: &Explanation) -> Result<()> {
    let Explanation { items, gaps, unchecked } = explanation;
    let wording = Wording {
        settings,
        sources,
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
            workloads: &item.workloads,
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

    fn summary(&self, items: &[Item]) -> String {
        let request = &self.settings.request;
        let findings = |severity| {
            items
                .iter()
                .flat_map(|item| &item.findings)
                .filter(|it| it.severity == severity)
                .count()
        };
        let with_status = |status| items.iter().filter(|item| item.status() == status).count();
        let counts: Vec<_> = [
            (Severity::Error, "error"),
            (Severity::Warning, "warning"),
            (Severity::Note, "note"),
        ]
        .into_iter()
        .filter(|(severity, _)| findings(*severity) > 0)
        .map(|(severity, noun)| count(findings(severity), noun))
        .collect();

        let mut sentences = Vec::from_iter((!counts.is_empty()).then(|| counts.join(", ") + "."));
        let unverified = with_status(Status::Unverified);
        if request.is_sweep() {
            let failing = with_status(Status::Error) + with_status(Status::Warning);
            let statuses = tally(&[
                (failing, "not ok"),
                (unverified, "unverified"),
                (with_status(Status::Ok), "ok"),
            ]);
            sentences.push(statuses.map_or(
                "No ServiceAccount here is known to have a role, or to need one.".to_owned(),
                |it| format!("ServiceAccounts: {it}"),
            ));
        } else if unverified > 0 && unverified + with_status(Status::Ok) == items.len() {
            sentences.push("No fault was found, but not every link could be checked.".to_owned());
        } else if with_status(Status::Ok) == items.len() {
            sentences.push("No link is broken.".to_owned());
        }

        let mut checks = items.iter().flat_map(|item| item.checks.values());
        if checks.any(|check| matches!(check, Check::Unverified(Doubt::OtherAccount(_)))) {
            sentences.push("To check a role in another account, add --role-profile.".to_owned());
        }
        let can_verify = items
            .iter()
            .flat_map(|item| &item.routes)
            .any(|route| !route.is_pod_identity() && route.role.is_some());
        if !request.is_sweep() && !request.verify && can_verify {
            sentences.push("To ask STS itself, add --verify.".to_owned());
        } else if !request.is_sweep() && request.actions.is_empty() && with_status(Status::Ok) == items.len() {
            sentences.push("If a call is still denied, name it with --action.".to_owned());
        }
        if request.verify && can_verify {
            sentences.push("CloudTrail records a call to STS, and it may count as a use of the role.".to_owned());
        }
        sentences.join(" ")
    }
}
