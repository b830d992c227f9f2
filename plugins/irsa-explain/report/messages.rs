//! What is wrong: in a few words for the chain, and in a sentence for the finding.

use common::chain::{Refusal, SessionRefusal};
use common::diagnosis::{
    Defect, IntendedRefusal, InvalidPod, PodCredentials, PodFault, RoleFault, TemplateFault, Via, WaitingRole,
};
use common::inventory::{MisplacedKey, Platform};
use common::report::some_names;
use common::service_account::ROLE_ANNOTATION;
use common::trust::Breadth;

use super::{app, denials};
use crate::decide::{Candidate, Evidence, Fallback, Finding, Item, NoMetadata, Problem};

fn workloads(finding: &Finding) -> String {
    some_names(finding.workloads.iter().map(|it| &it.reference))
}

fn roles(candidates: &[Candidate]) -> String {
    some_names(candidates.iter().map(|it| &it.role))
}

fn platform_name(platform: Platform) -> &'static str {
    if platform == Platform::Fargate {
        "Fargate"
    } else {
        "Windows"
    }
}

pub(super) fn brief(item: &Item, finding: &Finding) -> String {
    let text = match &finding.problem {
        Problem::ServiceAccountMissing { .. } => "does not exist",
        Problem::WrongServiceAccount { unused, .. } => &format!("has no role, and {} is unused", some_names(unused)),
        Problem::AnnotationMissing { .. } => "the annotation is missing",
        Problem::AnnotationMisspelt { key, .. } if key.key == ROLE_ANNOTATION => "the annotation is in the wrong place",
        Problem::AnnotationMisspelt { .. } => "the annotation's key is misspelt",
        Problem::AnnotationMalformed { .. } => "is not a role's ARN",
        Problem::NoRole { .. } | Problem::AddonWithoutRole { .. } => "no annotation and no association",
        Problem::BothMechanisms { .. } => "the annotation names another role",
        Problem::RoleMissing { role, .. } => &format!("{} does not exist", role.name()),
        Problem::RoleInexact { exact, .. } => &format!("IAM has it as {}", exact.role),
        Problem::ProviderMissing(_) => "IAM has none for this cluster",
        Problem::ProviderAudience { audience, .. } => &format!("lacks the audience {audience:?}"),
        Problem::Untrusted {
            refusal: Refusal::OtherSubject(values) | Refusal::NotForPodIdentity(SessionRefusal::OtherSubject(values)),
            ..
        } => &format!(
            "admits {}, not {}",
            some_names(values.iter().map(|value| Refusal::plain_subject(value))),
            item.name
        ),
        Problem::Untrusted { refusal, .. } => &format!("turns {} away ({})", item.name, refusal.code()),
        Problem::TargetUntrusted(_) => "the target role turns the first role away",
        Problem::TrustTooWide(breadth) => &format!("admits {}", beyond_its_namespaces(breadth)),
        Problem::RoleRemoved { is_empty: true, .. } => "the annotation is empty",
        Problem::RoleRemoved { .. } => "the file has no annotation",
        Problem::AssociationMissing { .. } => "the association is missing",
        Problem::AssociationElsewhere { association, .. } => {
            &format!("the association is for {}", association.service_account)
        }
        Problem::AgentNotReady(nodes) => &format!("is not ready on {}", some_names(nodes)),
        Problem::AgentProxied(_) => "a proxy may take the calls to it",
        Problem::AgentMissing => "is not installed",
        Problem::AgentUnsupported(platform) => &format!("cannot run on {}", platform_name(*platform)),
        Problem::Template(TemplateFault::PodsAreInvalid(_)) => "new ones are refused",
        Problem::Template(TemplateFault::Container {
            defect: Defect::TokenWithoutRole,
            ..
        }) => "started without the role",
        Problem::Template(TemplateFault::Container { .. }) => "have a role but no token",
        Problem::Pods { fault, .. } => match fault {
            PodFault::NotInjected => "started without the role",
            PodFault::WereRefused => "some are lacking",
            PodFault::OldToken => "have a token of an earlier ServiceAccount",
            PodFault::LockedOut(_) => "have a role that refuses them",
            PodFault::Replaced(_) => "started with other credentials",
            PodFault::StillOnIrsa(_) => "still use IRSA",
        },
        Problem::StaticKeys { .. } => "have access keys, which win",
        Problem::NeverUsed => "IAM has no record of any",
        Problem::NoPermissions { .. } => "the role has no policy",
        Problem::ActionDenied(denied) => &format!("{} is denied", denied.action.as_deref().unwrap_or_default()),
        Problem::App(error) => &app::brief(error),
        Problem::StsRefused(_) => "refused the token",
    };
    text.to_owned()
}

pub(super) fn message(item: &Item, finding: &Finding) -> String {
    let (name, workloads) = (&item.name, workloads(finding));
    let written = finding.route.as_ref().map_or("", |route| &route.text);
    match &finding.problem {
        Problem::ServiceAccountMissing { is_needed: true, .. } => {
            format!("{name} does not exist, so no new pod of {workloads} is admitted.")
        }
        Problem::ServiceAccountMissing { .. } => {
            format!("{name} has an association, but does not exist, and nothing runs as it.")
        }
        Problem::WrongServiceAccount { unused, .. } => {
            format!(
                "{workloads} runs as {name}, which has no role. Nothing runs as {}, which has one.",
                some_names(unused)
            )
        }
        Problem::AssociationMissing { roles, .. } => association_missing(roles),
        Problem::AssociationElsewhere { association, .. } => {
            let role = association
                .roles
                .seen()
                .next()
                .map(|role| format!(", with {role}"))
                .unwrap_or_default();
            format!(
                "{name} has no role. There is an association for {}{role}, and no such ServiceAccount.",
                association.service_account
            )
        }
        Problem::AgentNotReady(nodes) => format!(
            "pods of {workloads} run on {}, where no Pod Identity agent is ready, so they get no credentials.",
            some_names(nodes)
        ),
        Problem::AgentProxied(container) => format!(
            "container {container} of {workloads} has a proxy, and NO_PROXY lacks the agent's address. Some SDKs then ask the proxy for their credentials."
        ),
        Problem::AnnotationMissing {
            candidates, evidence, ..
        } => annotation_missing(&roles(candidates), evidence) + &flaw_of(candidates),
        Problem::AnnotationMisspelt {
            key,
            is_on_workload,
            candidates,
        } => misspelt(key, is_on_workload.then_some(&workloads)) + &flaw_of(candidates),
        Problem::AnnotationMalformed { candidates } => {
            let place = match finding.route.as_ref().map(|route| &route.via) {
                Some(Via::Annotation) => "the annotation",
                Some(Via::WebhookMap) => "the webhook's ConfigMap",
                _ => "AWS_ROLE_ARN",
            };
            format!(
                "{place} has {written:?}, {}. It must be arn:aws:iam::ACCOUNT:role/NAME.{}",
                what_it_is(written),
                flaw_of(candidates)
            )
        }
        Problem::NoRole { spare, fallback } => {
            let instead = in_place_of_a_role(fallback);
            let spare = if spare.is_empty() {
                String::new()
            } else {
                format!(
                    " Roles for Pod Identity that have no association here: {}.",
                    some_names(spare)
                )
            };
            format!("{name} has no role, so {instead}.{spare}")
        }
        Problem::AddonWithoutRole { addon, .. } => {
            format!("the add-on {addon} needs AWS rights and has no role, so it depends on the node's.")
        }
        Problem::BothMechanisms { annotated, associated } => {
            format!("the association names {associated}, and wins over the annotation's {annotated}.")
        }
        Problem::RoleMissing {
            role,
            stack: Some(stack),
            ..
        } => format!("{role} was deleted, though its stack {} remains.", stack.name),
        Problem::RoleMissing { role, candidates, .. } => match candidates.as_slice() {
            [] => format!("IAM has no role {role}."),
            [Candidate { names_it: true, .. }, ..] => format!(
                "IAM has no role {role}. The trust policy of {} names {name}.{}",
                roles(candidates),
                flaw_of(candidates)
            ),
            _ => format!(
                "IAM has no role {role}. The nearest is {}.{}",
                roles(candidates),
                flaw_of(candidates)
            ),
        },
        Problem::RoleInexact {
            exact: Candidate { role: exact, .. },
            is_of_other_account: false,
        } => format!("{written} differs in path or case from IAM's {exact}, and STS may refuse it."),
        Problem::RoleInexact {
            exact: Candidate { role: exact, .. },
            ..
        } => {
            format!("{written} is in another account, while {exact} in this one trusts {name}.")
        }
        Problem::ProviderMissing(issuer) => format!("{}.", RoleFault::ProviderMissing(issuer.clone())),
        Problem::ProviderAudience { issuer, audience } => format!(
            "{}.",
            RoleFault::ProviderAudience {
                issuer: issuer.clone(),
                audience: audience.clone()
            }
        ),
        Problem::Untrusted { refusal, intended, .. } => match intended {
            None => format!("{refusal}."),
            Some(IntendedRefusal::Keda) => format!(
                "the role admits KEDA's operator, which assumes it as itself. The pods of {name} cannot use it."
            ),
            Some(IntendedRefusal::SubjectPattern) => {
                format!("its stack was made with a subjectPattern that leaves out {name}, and nothing runs as it.")
            }
        },
        Problem::TargetUntrusted(target) => {
            format!("the target role {target} does not let {written} assume it and tag the session.")
        }
        Problem::TrustTooWide(breadth) => format!("the role admits {}.", beyond_its_namespaces(breadth)),
        Problem::RoleRemoved { live_role, is_empty } => role_removed(live_role.as_deref(), *is_empty),
        Problem::AgentMissing => {
            "the Pod Identity agent is not installed, so pods with an association get no credentials.".to_owned()
        }
        Problem::AgentUnsupported(platform) => format!(
            "{workloads} runs on {}, where Pod Identity does not work.",
            platform_name(*platform)
        ),
        Problem::Template(TemplateFault::Container { name, defect, .. }) => {
            format!("container {name} of {workloads} {}", in_words(*defect))
        }
        Problem::Template(TemplateFault::PodsAreInvalid(why)) => {
            format!("new pods of {workloads} are refused: {}", why_invalid(why))
        }
        Problem::Pods {
            fault,
            is_under_way,
            is_webhook_failing,
            ..
        } => {
            let more = match (is_webhook_failing, is_under_way, fault) {
                (true, ..) => " The webhook gave a trial pod nothing just now, so a restart would not help.",
                (_, true, _) => " A rollout is replacing them.",
                (.., PodFault::NotInjected) => " They started before the role was set, or while the webhook was down.",
                (
                    ..,
                    PodFault::WereRefused
                    | PodFault::OldToken
                    | PodFault::LockedOut(_)
                    | PodFault::Replaced(_)
                    | PodFault::StillOnIrsa(_),
                ) => "",
            };
            format!("pods of {workloads} {}.{more}", about_pods(fault))
        }
        Problem::StaticKeys {
            container,
            is_optional: false,
        } => format!(
            "container {container} of {workloads} has AWS_ACCESS_KEY_ID. SDKs take those keys, and not the role."
        ),
        Problem::StaticKeys { container, .. } => format!(
            "container {container} of {workloads} takes AWS_ACCESS_KEY_ID from an optional Secret. If that exists, the keys win over the role."
        ),
        Problem::NeverUsed => "the pods have had the role for over a day, and IAM has no record of its use.".to_owned(),
        Problem::NoPermissions { role, .. } => format!(
            "{} has no policy, so it may do only what a resource policy allows it.",
            role.name()
        ),
        Problem::ActionDenied(denied) => denials::simulated(denied),
        Problem::App(error) => app::message(error),
        Problem::StsRefused(words) => format!("STS says: {words}"),
    }
}

fn beyond_its_namespaces(breadth: &Breadth) -> &'static str {
    match breadth {
        Breadth::World => "any AWS account",
        Breadth::Cluster => "every ServiceAccount of the cluster",
        Breadth::AnyNamespace | Breadth::Namespaces(_) | Breadth::Named => "namespaces that anyone could create",
    }
}

fn role_removed(live_role: Option<&str>, is_empty: bool) -> String {
    match live_role {
        None => "its role's annotation is empty, so its pods would get no role by it.".to_owned(),
        Some(role) if is_empty => {
            format!("it has {role} today, and the file's annotation is empty. New pods would get no role.")
        }
        Some(role) => format!(
            "it has {role} today, and the file has no annotation. If applying the file removes that, new pods get no role."
        ),
    }
}

fn association_missing(roles: &[WaitingRole]) -> String {
    let names = some_names(roles.iter().map(|it| &it.role));
    match roles {
        [
            WaitingRole {
                names_cluster: false, ..
            },
            ..,
        ] => {
            format!(
                "the trust policy of {names} names it for Pod Identity, though not this cluster. It has no association here."
            )
        }
        [
            WaitingRole {
                role,
                fault: Some(fault),
                ..
            },
        ] => {
            format!(
                "{names} is for it by Pod Identity, but it has no association. {} would not work yet either: {fault}.",
                role.name()
            )
        }
        _ => format!(
            "{names} is for it on this cluster, by Pod Identity, but it has no association, so its pods do not get the role."
        ),
    }
}

fn annotation_missing(roles: &str, evidence: &Evidence) -> String {
    match evidence {
        Evidence::TrustPolicy => format!(
            "the trust policy of {roles} names it, but it has no annotation, so its pods get the node's role or nothing."
        ),
        Evidence::OwnToken => format!(
            "the trust policy of {roles} names it, and it has no annotation. Its pods mount their own token for STS."
        ),
        Evidence::PodsStillHaveIt => {
            format!("its pods still have {roles}, but the annotation is gone, so new pods get no role.")
        }
        Evidence::BarePodsHaveIt => format!(
            "its pods have {roles}, and it has no annotation. Unless they bring the role themselves, new pods get none."
        ),
        Evidence::Addon(addon) => {
            format!("the add-on {addon} has the role {roles}, but its ServiceAccount has lost the annotation.")
        }
    }
}

/// The links after a fault, for the one role that was plainly meant.
fn flaw_of(candidates: &[Candidate]) -> String {
    match candidates {
        [
            Candidate {
                role,
                fault: Some(fault),
                ..
            },
        ] => format!(" {} would not work yet either: {fault}.", role.name()),
        _ => String::new(),
    }
}

fn misspelt(MisplacedKey { key, is_label, .. }: &MisplacedKey, workloads: Option<&String>) -> String {
    let what = if *is_label { "a label" } else { "an annotation" };
    let place = workloads.map_or("the ServiceAccount", String::as_str);
    format!("{key} is {what} of {place}. The webhook reads only the ServiceAccount's annotation {ROLE_ANNOTATION}.")
}

fn what_it_is(text: &str) -> &'static str {
    if text.contains(['{', '<', '$']) {
        "where a placeholder was not filled in"
    } else if text.contains(['"', '\'']) || text.contains(char::is_whitespace) {
        "with quotes or spaces that STS does not remove"
    } else if text.contains(":policy/") {
        "which is a policy"
    } else if text.contains(":instance-profile/") {
        "which is an instance profile"
    } else if !text.contains(':') {
        "which is only a name"
    } else {
        "which is not a role's ARN"
    }
}

fn in_words(defect: Defect) -> &'static str {
    match defect {
        Defect::TokenWithoutRole => {
            "sets AWS_WEB_IDENTITY_TOKEN_FILE without AWS_ROLE_ARN, so SDKs get no role. No restart helps."
        }
        Defect::RoleWithoutToken => {
            "sets AWS_ROLE_ARN without AWS_WEB_IDENTITY_TOKEN_FILE, so the webhook adds neither. No restart helps."
        }
        Defect::TokenNotMounted => {
            "has AWS_WEB_IDENTITY_TOKEN_FILE, but no projected token is mounted there. No restart helps."
        }
        Defect::AgentWithoutToken => {
            "sets AWS_CONTAINER_CREDENTIALS_FULL_URI without the variable for its token, so the webhook adds neither. No restart helps."
        }
        Defect::AgentTokenWithoutAddress => {
            "sets AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE without the agent's address, so the webhook adds neither. No restart helps."
        }
        Defect::AgentTokenNotMounted => {
            "has AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE, but no token for the agent is mounted there. No restart helps."
        }
    }
}

fn why_invalid(why: &InvalidPod) -> String {
    match why {
        InvalidPod::ClashingMount { container, folder } => {
            format!("container {container} mounts a volume at {folder}, where the webhook mounts its token.")
        }
        InvalidPod::TokenLastsTooLong => {
            "the annotation token-expiration asks for more than the API server allows.".to_owned()
        }
    }
}

fn about_pods(fault: &PodFault) -> String {
    let have = |credentials: &PodCredentials| match credentials {
        PodCredentials::Role(role) => format!("still have the role {role}"),
        PodCredentials::Audience(audience) => format!("still have a token for the audience {audience:?}"),
        PodCredentials::PodIdentity => "were set up for an association that is gone, and get no credentials".to_owned(),
    };
    match fault {
PodFault::NotInjected => "lack what the webhook adds".to_owned(),
PodFault::WereRefused => "were refused while the ServiceAccount was missing, and their controller may take many minutes to try again".to_owned(),
PodFault::OldToken => "are older than their ServiceAccount. Their token is for the deleted one, until the kubelet renews it within a day".to_owned(),
PodFault::LockedOut(credentials) => format!("{}, and STS refuses that now", have(credentials)),
PodFault::Replaced(credentials) => have(credentials),
PodFault::StillOnIrsa(role) => format!("still have {role} by IRSA, from before the association. No fault was found in that"),
}
}

pub(super) fn in_place_of_a_role(fallback: &Fallback) -> String {
    let why = match fallback {
        Fallback::Keys => return "its pods use the access keys in their environment".to_owned(),
        Fallback::NodeRole(Some(role)) => return format!("its pods get their node's role, {}", role.name()),
        Fallback::NodeRole(None) => return "its pods get their node's role".to_owned(),
        Fallback::Unknown(_) => return "its pods get the node's role, or nothing".to_owned(),
        Fallback::Nothing(NoMetadata::Fargate) => "Fargate has no node's role for them",
        Fallback::Nothing(NoMetadata::Hybrid) => "a hybrid node has no metadata service",
        Fallback::Nothing(NoMetadata::AutoMode) => "Auto Mode keeps them from the node's role",
        Fallback::Nothing(NoMetadata::Class(name)) => {
            &format!("the EC2NodeClass {name} keeps them from the node's role")
        }
    };
    format!("its pods get nothing: {why}")
}
