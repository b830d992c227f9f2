//! The evidence in words.

use crate::decide::{Evidence, Item, Proof, Reason, Subject, Verdict};

/// A role behind a thousand pods needs no thousand lines.
const MOST_USES: usize = 5;

pub(super) fn sentences(item: &Item) -> Vec<String> {
    let (uses, others): (Vec<_>, Vec<_>) = item.evidence.iter().partition(|it| it.reason() == Reason::Used);
    let explained = others.iter().any(|it| matches!(it, Evidence::Unreadable { action: Some(_) }));
    let others = others.into_iter().filter(|it| !explained || **it != Evidence::Unreadable { action: None });
    let mut sentences: Vec<_> = others.chain(uses.iter().copied().take(MOST_USES)).map(sentence).collect();
    if uses.len() > MOST_USES {
        sentences.push(format!("and {} more uses", uses.len() - MOST_USES));
    }
    if item.reason.verdict() == Verdict::Orphaned {
        sentences.push(match item.details.as_ref().and_then(|details| details.last_used) {
            Some(time) => {
                format!("nothing that was read names the role, and IAM last saw it used on {}", time.strftime("%F"))
            }
            None => "nothing that was read names the role, and IAM has no record of its use".to_owned(),
        });
    }
    sentences
}

impl std::fmt::Display for Subject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "ServiceAccount {} in {}", self.account, self.cluster)
    }
}

fn sentence(evidence: &Evidence) -> String {
    match evidence {
        Evidence::TrustBroken { subject, why } => format!("{subject} cannot assume it: {why}"),
        Evidence::ProviderMissing { subject, .. } => {
            format!("{subject} cannot assume it: IAM has no OIDC provider for the cluster")
        }
        Evidence::Annotated { subject, misspelt: None } => format!("{subject} is annotated with it"),
        Evidence::Annotated { subject, misspelt: Some(text) } => {
            format!("{subject} is annotated with it as {text}, which differs in path or case and may fail")
        }
        Evidence::Variable { cluster, namespace, workload } => {
            format!("{workload} in {cluster}, namespace {namespace}, has it as AWS_ROLE_ARN")
        }
        Evidence::WebhookMap { cluster, key } => {
            format!("the pod-identity-webhook ConfigMap in {cluster} gives it to {key}")
        }
        Evidence::PodIdentity { subject } => format!("a Pod Identity association gives it to {subject}"),
        Evidence::Addon { cluster, addon } => format!("the add-on {addon} in {cluster} uses it"),
        Evidence::Declared { file, .. } => format!("{file} declares it"),
        Evidence::Wanted { subject, workload } => format!("{subject} is missing, and {workload} runs as it"),
        Evidence::Unannotated { subject } => format!("{subject} exists and has no role"),
        Evidence::Unreadable { action: Some(action) } => format!("{action} failed"),
        Evidence::Unreadable { action: None } => "not all that bears on it was read".to_owned(),
        Evidence::IndirectVariable { subject, workload } => {
            format!("{workload} runs as {subject} and takes AWS_ROLE_ARN from a source that is not read")
        }
        Evidence::OtherPrincipal(principal) => format!("{principal} may assume it too"),
        Evidence::UnreadCluster { name, region } => {
            format!("cluster {name} ({region}) is alive and may use it, but was not read")
        }
        Evidence::ForeignIssuer(issuer) => format!("it trusts {issuer}, whose cluster may be alive elsewhere"),
        Evidence::Wildcard { cluster } => format!("it trusts a pattern, or every ServiceAccount, in {cluster}"),
        Evidence::UnsupportedTrust => {
            "its trust policy cannot be judged, or has a statement that admits nobody".to_owned()
        }
        Evidence::AccountGone { subject, namespace_exists: true } => {
            format!("{subject} is gone, and nothing runs as it")
        }
        Evidence::AccountGone { subject, namespace_exists: false } => {
            format!("{subject} is gone, and so is its namespace")
        }
        Evidence::Superseded { subject, by, exists: false } => {
            format!("{subject} names {}, which does not exist", by.name())
        }
        Evidence::Superseded { subject, by, .. } => format!("{subject} now has the role {}", by.name()),
        Evidence::NotDeclared { subject, file } => format!("{file} no longer lists {subject}, and nothing runs as it"),
        Evidence::AddonGone { cluster, addon } => {
            format!("its stack is for the add-on {addon}, which {cluster} no longer has")
        }
        Evidence::ClusterGone { issuer, proof } => match proof {
            Proof::Vouched => format!("the cluster of {issuer} is gone, by --issuer-gone"),
            Proof::NoProvider => {
                format!("no cluster of this account has the issuer {issuer}, and IAM has no provider for it")
            }
            Proof::ProviderTag => format!(
                "no cluster has the issuer {issuer}, and eksctl's tag on its provider shows that it lived in this account"
            ),
            Proof::Template(stack) => {
                format!("no cluster has the issuer {issuer}, and stack {stack} shows that it lived in this account")
            }
        },
    }
}
