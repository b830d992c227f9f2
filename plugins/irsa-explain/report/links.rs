//! The chain, a line for each link.

use std::collections::BTreeSet;

use common::diagnosis::Via;
use common::inventory::{LastUse, SignIn, SignIns};
use serde::Serialize;

use super::{Wording, app, messages};
use crate::decide::{Check, Doubt, Fact, Item, Link, Severity};

#[derive(Serialize)]
pub(super) struct LinkRow {
    link: Link,
    status: LinkStatus,
    pub detail: String,
    #[serde(skip)]
    pub label: &'static str,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum LinkStatus {
    Ok,
    Unverified,
    Warning,
    Error,
}

impl LinkRow {
    pub(super) fn mark(&self) -> &'static str {
        match self.status {
            LinkStatus::Ok => "ok",
            LinkStatus::Unverified => "?",
            LinkStatus::Warning => "WARN",
            LinkStatus::Error => "ERROR",
        }
    }
}

impl Wording<'_> {
    pub(super) fn links(&self, item: &Item) -> Vec<LinkRow> {
        let of_findings = item.findings.iter().map(|finding| finding.problem.link());
        let links: BTreeSet<_> = item.checks.keys().copied().chain(of_findings).collect();
        let rows = links
            .into_iter()
            .filter(|link| *link != Link::App)
            .filter_map(|link| self.link(item, link));
        rows.chain(self.app_link(item)).collect()
    }

    /// It is `ok` only if the logs were read, have no error at all, and every pod is ready.
    fn app_link(&self, item: &Item) -> Option<LinkRow> {
        let state = item.app.as_ref()?;
        let findings = item
            .findings
            .iter()
            .filter(|finding| finding.problem.link() == Link::App);
        let (status, words) = match findings.rev().max_by_key(|finding| finding.severity) {
            Some(finding) if finding.severity == Severity::Error => (LinkStatus::Error, messages::brief(item, finding)),
            Some(finding) => (LinkStatus::Unverified, messages::brief(item, finding)),
            None => app::state(item, state).map(|(is_well, words)| {
                (
                    if is_well {
                        LinkStatus::Ok
                    } else {
                        LinkStatus::Unverified
                    },
                    words,
                )
            })?,
        };
        let troubles = app::troubles(state)
            .map(|it| format!("; pods: {it}"))
            .unwrap_or_default();
        Some(LinkRow {
            link: Link::App,
            status,
            detail: words + &troubles,
            label: label(item, Link::App),
        })
    }

    /// What could not be checked is spelled out, to hand to somebody who can.
    fn why_unverified(&self, item: &Item, link: Link, doubt: &Doubt) -> String {
        let is_by_irsa = item.routes.first().is_some_and(|route| !route.is_pod_identity());
        let words = self.doubt(doubt);
        match (link, doubt, self.issuer) {
            (Link::Binding, Doubt::MayHaveAssociation, _) => format!("{}, {words}", self.fact(item, &Fact::Bound)),
            (Link::Trust, Doubt::Unreadable | Doubt::OtherAccount(_), Some(issuer)) if is_by_irsa => {
                format!("{words}; it must admit {} from {issuer}", item.name.subject())
            }
            _ => words,
        }
    }

    fn link(&self, item: &Item, link: Link) -> Option<LinkRow> {
        let findings = item.findings.iter().filter(|finding| finding.problem.link() == link);
        let worst = findings.rev().max_by_key(|finding| finding.severity);
        let (status, detail) = match (worst, item.checks.get(&link)) {
            (Some(finding), _) if finding.severity == Severity::Error => {
                (LinkStatus::Error, messages::brief(item, finding))
            }
            (Some(finding), _) if finding.severity == Severity::Warning => {
                (LinkStatus::Warning, messages::brief(item, finding))
            }
            (Some(finding), _) if finding.is_ignored => {
                (LinkStatus::Ok, format!("ignored: {}", messages::brief(item, finding)))
            }
            (_, Some(Check::Unverified(doubt))) => (LinkStatus::Unverified, self.why_unverified(item, link, doubt)),
            (Some(finding), check) if link != Link::Binding || check.is_none() => {
                (LinkStatus::Ok, format!("note: {}", messages::brief(item, finding)))
            }
            (_, Some(Check::Holds(fact))) => (LinkStatus::Ok, self.fact(item, fact)),
            _ => return None,
        };
        Some(LinkRow {
            link,
            status,
            detail,
            label: label(item, link),
        })
    }

    fn fact(&self, item: &Item, fact: &Fact) -> String {
        match fact {
            Fact::Exists => item
                .owner
                .as_ref()
                .map_or("exists".to_owned(), |owner| format!("exists; {owner} manages it")),

            Fact::Bound => {
                let texts = item.routes.iter().map(|route| match &route.via {
                    Via::Association {
                        target_role: Some(target),
                        ..
                    } => format!("{}, then {target}", route.text),
                    _ => route.text.clone(),
                });
                texts.collect::<Vec<_>>().join(" and ")
            }
            Fact::RoleExists(LastUse::NotRead) => "exists".to_owned(),
            Fact::RoleExists(LastUse::Never) => "exists; IAM has no record of its use".to_owned(),
            Fact::RoleExists(LastUse::At(time)) => format!("exists; last used {}", self.ago(*time)),
            Fact::Provider {
                audience: Some(audience),
            } => format!("has the audience {audience}"),
            Fact::Provider { audience: None } => "exists; no pod shows which audience it needs".to_owned(),
            Fact::Admits => format!("admits {}", item.name),
            Fact::ShownBySts => "works, since STS took the token".to_owned(),
            Fact::AgentBuiltIn => "is part of Auto Mode".to_owned(),
            Fact::AgentInstalled => "is installed".to_owned(),
            Fact::Pods { .. } if self.settings.request.files.is_some() => {
                "no template keeps them from the role".to_owned()
            }
            Fact::Pods { .. } if item.pods == 0 => "none runs now".to_owned(),
            Fact::Pods { opted_out: 0 } => format!(
                "{0} of {0} {1} the role",
                item.pods,
                if item.pods == 1 { "has" } else { "have" }
            ),
            Fact::Pods { opted_out } => format!("{opted_out} of {} opt out of the webhook, and get no role", item.pods),
            Fact::HasPolicies => "the role has a policy".to_owned(),
            Fact::Allows => format!(
                "IAM's simulator allows {}; it sees no resource policy",
                self.settings.request.actions.join(", ")
            ),
            Fact::SignedIn(last) => format!("last signed in {}", self.when_and_how(last)),
            Fact::StsAccepts => "took a token of this ServiceAccount for the role".to_owned(),
        }
    }
}

fn label(item: &Item, link: Link) -> &'static str {
    match (link, item.routes.first().map(|route| &route.via)) {
        (Link::ServiceAccount, _) => "ServiceAccount",
        (Link::Binding, Some(Via::Association { .. })) => "association",
        (Link::Binding, Some(Via::Annotation)) => "annotation",
        (Link::Binding, Some(Via::WebhookMap)) => "ConfigMap",
        (Link::Binding, Some(Via::Template)) => "AWS_ROLE_ARN",
        (Link::Binding, _) => "binding",
        (Link::Role, _) => "role",
        (Link::Provider, _) => "provider",
        (Link::Trust, _) => "trust",
        (Link::Agent, _) => "agent",
        (Link::Pod, _) => "pods",
        (Link::Use, _) => "use",
        (Link::Rights, _) => "rights",
        (Link::Sts, _) => "STS",
        (Link::CloudTrail, _) => "CloudTrail",
        (Link::App, _) => "app",
    }
}

impl Wording<'_> {
    fn when_and_how(&self, sign_in: &SignIn) -> String {
        let sdk = sign_in
            .sdk
            .as_ref()
            .map_or("an SDK that is not known".to_owned(), ToString::to_string);
        format!("{}, with {sdk}", self.ago(sign_in.time))
    }

    fn doubt(&self, doubt: &Doubt) -> String {
        let is_offline = self.settings.request.is_offline;
        match doubt {
            Doubt::Unreadable if is_offline => "not checked offline".to_owned(),
            Doubt::MayHaveAssociation if is_offline => "but an association would win".to_owned(),
            Doubt::NoSignIn => format!(
                "has no sign-in by IRSA in {} days, so the SDK is not known",
                SignIns::DAYS
            ),
            Doubt::LastSignInRefused(last) => format!("its last sign-in was refused, {}", self.when_and_how(last)),
            Doubt::Unreadable => "could not be read".to_owned(),
            Doubt::OtherAccount(account) => format!("not read: it is in account {account}"),
            Doubt::Absent => "does not exist, so new pods are refused".to_owned(),
            Doubt::NotReached => "not checked, because of the fault above".to_owned(),
            Doubt::Condition => "rests on a condition that only AWS can judge".to_owned(),
            Doubt::MayHaveAssociation => "but an association would win, and those could not be read".to_owned(),
            Doubt::IndirectRole => "AWS_ROLE_ARN comes from a Secret or ConfigMap, which is not read".to_owned(),
            Doubt::OwnEndpoint => "a template names a credential server of its own".to_owned(),
            Doubt::OwnTokenFile => "read a token file whose audience is not known".to_owned(),
            Doubt::FirstRoleHasNoPolicy => {
                "the first role has no policy that lets it assume the target role".to_owned()
            }
            Doubt::SessionPolicy => {
                "the role allows it, but the association's session policy could not be judged".to_owned()
            }
            Doubt::NoRoleToAskAbout(fallback) => format!("not asked: {}", messages::in_place_of_a_role(fallback)),
            Doubt::StsIsForIrsa => "not asked: only EKS can assume a Pod Identity role".to_owned(),
            Doubt::AudienceNotListed(audience) => {
                format!("not asked: the provider is not known to list the audience {audience:?}")
            }
        }
    }
}
