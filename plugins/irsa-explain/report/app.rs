//! The words for the running app: its link, its errors, and what the last line says of it.

use common::chain::Mechanism;
use common::report::{Note, code, count, some_names};
use jiff::Timestamp;
use serde::Serialize;

use super::Wording;
use crate::decide::{AppError, AppFault, AppState, Code, Finding, Item, Severity, Source, Standing, Symptom};
use crate::symptoms::{AgentRefusal, FileFault, StsObstacle, StsRefusal};

/// Under one finding. JSON has them all.
const MOST_QUOTATIONS: usize = 2;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SymptomRow<'a> {
    source: String,
    text: &'a str,
    last_seen: Option<String>,
    count: usize,
    code: Code,
}

pub(super) fn symptom_rows(item: &Item) -> Vec<SymptomRow<'_>> {
    let each = item
        .findings
        .iter()
        .flat_map(|finding| finding.symptoms.iter().map(move |symptom| (finding, symptom)));
    each.map(|(finding, symptom)| SymptomRow {
        source: match &symptom.source {
            Source::Log { pod, container } => format!("pod/{pod}/{container}"),
            Source::Event(name) => format!("event/{name}"),
            Source::Pasted => "pasted".to_owned(),
        },
        text: &symptom.text,
        last_seen: symptom.last_seen.map(|time| format!("{time:.0}")),
        count: symptom.count,
        code: finding.problem.code(),
    })
    .collect()
}

impl Wording<'_> {
    pub(super) fn with_quotations(&self, note: Note, symptoms: &[Symptom]) -> Note {
        let quote = |note: Note, symptom: &Symptom| {
            let place = match &symptom.source {
                Source::Log { pod, container } => format!("{pod}, container {container}"),
                Source::Event(name) => format!("Event {name}"),
                Source::Pasted => "Pasted".to_owned(),
            };
            let times = if symptom.count > 1 {
                format!(", {} times", symptom.count)
            } else {
                String::new()
            };
            let last = if symptom.count > 1 { "last " } else { "" };
            let when = symptom
                .last_seen
                .map(|time| format!(", {last}{}", self.ago(time)))
                .unwrap_or_default();
            note.quotation(format!("{place}{times}{when}:"), &symptom.text)
        };
        let more = symptoms.len().checked_sub(MOST_QUOTATIONS).filter(|more| *more > 0);
        let note = symptoms.iter().take(MOST_QUOTATIONS).fold(note, quote);
        note.details(more.map(|more| format!("and {more} more; -o json has them all")))
    }

    pub(super) fn ago(&self, time: Timestamp) -> String {
        common::duration::ago(time, self.now)
    }
}

/// `1 in CrashLoopBackOff, 2 Pending`.
pub(super) fn troubles(app: &AppState) -> Option<String> {
    let each = app
        .troubles
        .iter()
        .map(|(words, pods)| format!("{pods} {}{words}", if words.ends_with("BackOff") { "in " } else { "" }));
    Some(some_names(each)).filter(|text| !text.is_empty())
}

/// For the link, where the app has no finding of its own. The flag says that all is well.
pub(super) fn state(item: &Item, app: &AppState) -> Option<(bool, String)> {
    let has_symptom = item.findings.iter().any(|it| !it.symptoms.is_empty());
    let of_logs = match app.pods_read {
        _ if has_symptom => "has an error that the fault above explains".to_owned(),
        _ if app.are_logs_skipped && app.troubles.is_empty() => return None,
        _ if app.has_unread_log && app.pods_read > 0 => "no AWS error in what could be read of its logs".to_owned(),
        _ if app.has_unread_log || app.are_logs_skipped => "its logs were not read".to_owned(),
        0 if app.troubles.is_empty() => return None,
        0 => "has no log yet".to_owned(),
        pods if app.lacks_oldest => format!("no AWS error in the newest lines of {}", count(pods, "pod")),
        pods => format!("no AWS error in the logs of {}", count(pods, "pod")),
    };
    Some((!has_symptom && !app.has_unread_log && app.troubles.is_empty(), of_logs))
}

/// The clauses that keep the last line from reading as clean.
pub(super) fn caveats(items: &[Item], is_sweep: bool) -> Vec<String> {
    let apps = || items.iter().filter_map(|item| item.app.as_ref());
    let pods: usize = items
        .iter()
        .filter(|item| item.app.is_some())
        .map(|item| item.pods)
        .sum();
    let unwell: usize = apps().flat_map(|app| &app.troubles).map(|(_, pods)| pods).sum();
    let reason = apps().flat_map(|app| &app.troubles).map(|(words, _)| words).next();
    let mut clauses = Vec::new();
    if let Some(reason) = reason {
        let verb = if unwell == 1 { "is" } else { "are" };
        clauses.push(format!(
            "{unwell} of {} {verb} not running or not ready ({reason})",
            count(pods, "pod")
        ));
    } else if pods == 0 && !is_sweep && apps().next().is_some() {
        clauses.push("no pod is running".to_owned());
    }
    if apps().any(|app| app.has_unread_log && app.pods_read > 0) {
        clauses.push("some logs were not read".to_owned());
    } else if pods > 0 && apps().any(|app| app.has_unread_log || app.are_logs_skipped) {
        clauses.push("logs were not read".to_owned());
    }
    clauses
}

/// A sentence that names each error of the app, current or not.
pub(super) fn errors_seen(items: &[Item]) -> Option<String> {
    let shown: Vec<&Finding> = items
        .iter()
        .flat_map(|item| &item.findings)
        .filter(|it| !it.symptoms.is_empty())
        .collect();
    let codes: std::collections::BTreeSet<_> = shown.iter().map(|it| code(&it.problem.code())).collect();
    let verb = if shown.iter().any(|it| it.severity > Severity::Note) {
        "shows"
    } else {
        "has shown"
    };
    (!codes.is_empty()).then(|| format!("The app {verb} {}.", some_names(codes)))
}

pub(super) fn brief(error: &AppError) -> String {
    let text = match &error.fault {
        AppFault::Denied(denied) => &format!("{} is denied", denied.action.as_deref().unwrap_or("a call")),
        AppFault::UsesNodeRole => "calls AWS as the node, not as its role",
        AppFault::UsesUser => "calls AWS as an IAM user, not as its role",
        AppFault::NoCredentials(_) => "finds no credentials",
        AppFault::SdkTooOld => "its SDK is too old for Pod Identity",
        AppFault::StsModuleMissing => "its SDK lacks the STS module",
        AppFault::StsRefused(_) => "STS refuses its token",
        AppFault::StsUnreachable(_) => "gets no answer from STS",
        AppFault::AgentUnreachable => "gets no answer from the agent",
        AppFault::AgentRefused(_) => "the agent refuses it",
        AppFault::TokenUnreadable(_) => "cannot read its token",
        AppFault::CredentialsExpired => "its credentials ran out",
        AppFault::UsesOtherRole(role) => &format!("is denied as the role {role}"),
        AppFault::UnknownKey | AppFault::OfBystander | AppFault::Unclear => "has an AWS error",
    };
    match error.standing {
        Standing::Disproved => format!("earlier, and no longer: {text}"),
        Standing::Old => format!("earlier: {text}"),
        Standing::Tolerated | Standing::Current => text.to_owned(),
    }
}

pub(super) fn message(error: &AppError) -> String {
    let standing = match (error.standing, &error.fault) {
        (Standing::Disproved, AppFault::Denied(_)) => " IAM allows it now.",
        (Standing::Disproved, _) => " That link is whole now.",
        (Standing::Old, _) => " It has not come in the last 15 minutes.",
        (Standing::Tolerated, _) => " Its container is ready, and healthy apps log some such errors.",
        (Standing::Current, _) => "",
    };
    cause(error) + standing
}

fn cause(error: &AppError) -> String {
    let text = match &error.fault {
        AppFault::Denied(denied) => &super::denials::logged(denied),
        AppFault::UsesNodeRole => "the role is there, but the app uses its node's role.",
        AppFault::UsesUser => "the role is there, but the app uses the keys of an IAM user.",
        AppFault::NoCredentials(None) => {
            "the role is there, but the app finds no credentials. Its error does not say why."
        }
        AppFault::NoCredentials(Some(Mechanism::Irsa)) => {
            "the app tried its role at STS, and got no credentials. Its error does not say why."
        }
        AppFault::NoCredentials(Some(_)) | AppFault::AgentUnreachable if error.settings.is_agent_proxied => {
            "the app gets nothing from the Pod Identity agent. It has a proxy, and NO_PROXY lacks the agent's address."
        }
        AppFault::NoCredentials(Some(_)) => {
            "the app tried the Pod Identity agent, and got no credentials. Its SDK says the same of every cause."
        }
        AppFault::SdkTooOld => "the app's SDK is too old for Pod Identity.",
        AppFault::StsModuleMissing => "the app's SDK lacks its STS module, so it skips the role.",
        AppFault::StsRefused(refusal) => by_sts(*refusal),
        AppFault::StsUnreachable(obstacle) => on_the_way_to_sts(*obstacle),
        AppFault::AgentUnreachable => "the Pod Identity agent on the pod's node does not answer.",
        AppFault::AgentRefused(refusal) => by_agent(*refusal),
        AppFault::TokenUnreadable(FileFault::Forbidden) => "the app's user may not read the token file.",
        AppFault::TokenUnreadable(FileFault::Missing) => "the token file is not where the app looks for it.",
        AppFault::TokenUnreadable(FileFault::Other) => "the token file cannot be read.",
        AppFault::CredentialsExpired => "the app went on with credentials or a token that had run out.",
        AppFault::UsesOtherRole(role) => &format!(
            "AWS denied a call as {role}, which is not the pod's role. The app may have assumed it on purpose."
        ),
        AppFault::UnknownKey => "AWS does not know the access key that the app signs with.",
        AppFault::OfBystander => {
            "an AWS call failed in something that does not have the role: the kubelet, a driver or a sidecar."
        }
        AppFault::Unclear => "the app has an error about AWS identity or rights, which does not tell its cause.",
    };
    text.to_owned()
}

fn by_sts(refusal: StsRefusal) -> &'static str {
    match refusal {
        StsRefusal::Trust => "STS refused the app's token: the role did not trust it, or did not exist.",
        StsRefusal::Provider => "STS found no OIDC provider for the app's token.",
        StsRefusal::Audience => "STS refused the audience of the app's token.",
        StsRefusal::Issuer => "STS could not check the app's token, for the issuer's keys or its certificate.",
        StsRefusal::Other => "STS takes the app's token for invalid.",
    }
}

fn on_the_way_to_sts(obstacle: StsObstacle) -> &'static str {
    match obstacle {
        StsObstacle::Network => "the app cannot reach STS.",
        StsObstacle::NetworkToGlobalEndpoint => {
            "the app cannot reach the global endpoint of STS, which no VPC endpoint serves."
        }
        StsObstacle::Certificate => "the app does not trust the certificate that it is shown for STS.",
        StsObstacle::WrongEndpoint => "the app sends its token to an address that is not STS.",
        StsObstacle::Throttled => "STS throttles the app's sign-ins.",
    }
}

fn by_agent(refusal: AgentRefusal) -> &'static str {
    match refusal {
        AgentRefusal::Trust => "EKS could not assume the association's role.",
        AgentRefusal::NoAssociation => "EKS found no association for the app's token.",
        AgentRefusal::OldToken => "the app sends the agent a token that has run out.",
        AgentRefusal::NodeLacksRight => {
            "the node's role may not call eks-auth:AssumeRoleForPodIdentity, so its agent gets nothing."
        }
        AgentRefusal::NoRouteToEks => "the agent cannot reach the EKS Auth API.",
        AgentRefusal::Other => "the Pod Identity agent refused the app. Its error does not say why.",
    }
}
