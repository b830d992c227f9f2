//! The evidence in words: in full for one role, and in general for many that share it.

use crate::decide::{Evidence, Hold, Item, Mentioned, Proof, Reason, Subject, Verdict};

/// Of the objects that mention a role.
const MOST_PLACES: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    Full,
    /// Without the names and dates that differ from one role to the next.
    General,
}

/// The sentences of one role are made as they are printed, since those of all can be tens of megabytes.
pub(super) struct InFull<'a>(pub &'a Item);

impl serde::Serialize for InFull<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(sentences(self.0, Detail::Full))
    }
}

pub(super) fn sentences(item: &Item, detail: Detail) -> Vec<String> {
    let has_named_failure = item
        .evidence
        .iter()
        .any(|it| matches!(it, Evidence::Unreadable { action: Some(_) }));
    let adds_something = |it: &&Evidence| !has_named_failure || **it != Evidence::Unreadable { action: None };
    let (uses, others): (Vec<_>, Vec<_>) = item
        .evidence
        .iter()
        .filter(adds_something)
        .partition(|it| it.reason() == Reason::Used);
    let worded = |evidence: Vec<&Evidence>| distinct(evidence.into_iter().map(|it| sentence(it, detail)));

    let mut sentences = worded(others);
    sentences.extend((item.more_refusals > 0).then(|| {
        format!(
            "and {} cannot assume it",
            common::report::count(item.more_refusals, "more ServiceAccount")
        )
    }));
    if detail == Detail::Full || item.reason == Reason::Used {
        sentences.extend(worded(uses));
        sentences.extend((item.more_uses > 0).then(|| format!("and {} more uses", item.more_uses)));
    }
    if let Some(Hold::Mentioned(places)) = &item.hold {
        sentences.extend(first_few(distinct(places.iter().map(mention))));
    } else if item.reason.verdict() == Verdict::Orphaned && item.details.is_some() {
        sentences.push(format!(
            "nothing that was read names the role, and {}",
            last_use(item, detail)
        ));
    } else if item.is_idle && item.details.is_some() {
        sentences.push(last_use(item, detail));
    }
    let manager = item.manager.filter(|_| item.reason.verdict() == Verdict::Orphaned);
    sentences.extend(manager.map(|tool| {
        format!("its tags say that {tool} manages it, which will make the role again unless it is removed there")
    }));
    sentences
}

/// Two contexts for one cluster give the same evidence twice.
fn distinct(sentences: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    sentences.filter(|sentence| seen.insert(sentence.clone())).collect()
}

fn first_few(mut sentences: Vec<String>) -> Vec<String> {
    if sentences.len() > MOST_PLACES {
        let more = sentences.split_off(MOST_PLACES).len();
        sentences.push(format!("and {more} more objects"));
    }
    sentences
}

fn last_use(item: &Item, detail: Detail) -> String {
    match (item.details.as_ref().and_then(|details| details.last_used), detail) {
        (Some(time), Detail::Full) => format!("IAM last saw it used on {}", time.strftime("%F")),
        (None, Detail::Full) => "IAM has no record of its use".to_owned(),
        (_, Detail::General) => "the table has its last use".to_owned(),
    }
}

fn mention(
    Mentioned {
        cluster,
        namespace,
        reference,
    }: &Mentioned,
) -> String {
    let namespace = namespace
        .as_ref()
        .map(|name| format!(", namespace {name},"))
        .unwrap_or_default();
    format!("{reference} in {cluster}{namespace} mentions its ARN")
}

fn sentence(evidence: &Evidence, detail: Detail) -> String {
    let specific = |full: String, general: &str| {
        if detail == Detail::Full {
            full
        } else {
            general.to_owned()
        }
    };
    let who = |Subject {
                   cluster,
                   service_account,
                   ..
               }: &Subject| {
        format!(
            "{} in {cluster}",
            specific(format!("ServiceAccount {service_account}"), "its ServiceAccount")
        )
    };
    let runner = |workload: &String| specific(workload.clone(), "a workload");
    match evidence {
        Evidence::CannotAssume { subject, fault } => {
            format!(
                "{} cannot assume it: {}",
                who(subject),
                specific(fault.to_string(), &fault.in_general())
            )
        }
        Evidence::Annotated {
            subject,
            misspelt: Some(text),
            ..
        } => format!(
            "{} is annotated with it as {}, which differs in path or case and may fail",
            who(subject),
            specific(text.clone(), "an ARN")
        ),
        Evidence::Annotated {
            subject, is_idle: true, ..
        } => {
            format!(
                "{} is annotated with it, but nothing runs as that ServiceAccount",
                who(subject)
            )
        }
        Evidence::Annotated { subject, .. } => format!("{} is annotated with it", who(subject)),
        Evidence::Variable {
            cluster,
            namespace,
            workload,
        } => {
            let place = specific(format!(", namespace {namespace},"), "");
            format!("{} in {cluster}{place} has it as AWS_ROLE_ARN", runner(workload))
        }
        Evidence::WebhookMap { cluster, key } => {
            format!("the pod-identity-webhook ConfigMap in {cluster} gives it to {key}")
        }
        Evidence::PodIdentity { subject } => format!("a Pod Identity association gives it to {}", who(subject)),
        Evidence::Addon { cluster, addon } => format!("the add-on {addon} in {cluster} uses it"),
        Evidence::Capability { cluster, name } => format!("the capability {name} of {cluster} uses it"),
        Evidence::NoAssociation => {
            "it trusts Pod Identity, and no cluster in any enabled region has an association with it".to_owned()
        }
        Evidence::Declared { file, .. } => format!("{file} declares it"),
        Evidence::Wanted { subject, workload } => {
            format!("{} is missing, and {} runs as it", who(subject), runner(workload))
        }
        Evidence::Unannotated { subject } => format!("{} exists and has no role", who(subject)),
        Evidence::Unreadable { action: Some(action) } => format!("{action} failed"),
        Evidence::Unreadable { action: None } => "some of the evidence about it could not be read".to_owned(),
        Evidence::IndirectVariable { subject, workload } => format!(
            "{} runs as {} and takes AWS_ROLE_ARN from a source that is not read",
            runner(workload),
            who(subject)
        ),
        Evidence::OtherPrincipal(principal) => format!("{principal} may assume it too"),
        Evidence::UnreadCluster(eks) => {
            format!(
                "cluster {} ({}) is alive and may use it, but was not read",
                eks.name, eks.region
            )
        }
        Evidence::ForeignIssuer(issuer) => format!("it trusts {issuer}, whose cluster may be alive elsewhere"),
        Evidence::Wildcard { cluster } => format!("it trusts a pattern, or every ServiceAccount, in {cluster}"),
        Evidence::UnsupportedTrust => {
            "its trust policy cannot be judged, or has a statement that admits nobody".to_owned()
        }
        Evidence::ServiceAccountGone {
            subject,
            namespace_exists: true,
        } => {
            format!("{} is gone, and nothing runs as it", who(subject))
        }
        Evidence::ServiceAccountGone {
            subject,
            namespace_exists: false,
        } => {
            format!("{} is gone, and so is its namespace", who(subject))
        }
        Evidence::Superseded { subject, successor } => {
            let role = specific(format!("the role {}", successor.role.name()), "another role");
            match &successor.fault {
                Some(fault) => {
                    format!(
                        "{} now has {role}, but {}",
                        who(subject),
                        specific(fault.to_string(), &fault.in_general())
                    )
                }
                None => format!("{} now has {role}", who(subject)),
            }
        }
        Evidence::NotDeclared { subject, file } => {
            format!("{file} no longer lists {}, and nothing runs as it", who(subject))
        }
        Evidence::AddonGone { cluster, addon } => {
            format!("its stack is for the add-on {addon}, which {cluster} no longer has")
        }
        Evidence::ClusterGone { issuer, proof } => match proof {
            Proof::Vouched => format!("the cluster of {issuer} is gone, as --issuer-gone says"),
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
