//! What needs saying about one item, with the command that mends it.

use common::output::terminal::{Note, hint, say};
use common::output::text::{config_file, quote};
use common::service_account::ROLE_ANNOTATION;
use common::target::Identity;

use crate::decide::restart::{NotRolled, Restart};
use crate::decide::{Item, Owner, Reason, Source, Status, Write};
use crate::settings::Settings;

pub(super) fn print(settings: &Settings, item: &Item) {
    let mut notes: Vec<_> = problem(settings, item).into_iter().collect();
    if let (Some(Write::Create { with_namespace: true, .. }), None | Some(Ok(()))) =
        (&item.judgement.write, &item.written)
    {
        let tense = if item.has_its_role() { "was" } else { "will be" };
        notes.push(Note::new(format!("namespace {} {tense} created too.", item.wanted.name.namespace)));
    }
    if item.judgement.write.is_some() || item.judgement.status == Status::Conflict {
        notes.extend(item.judgement.owner.as_ref().map(owner));
    }
    notes.extend(item.restart.iter().map(|it| restart(settings, item, it)));
    if !notes.is_empty() {
        say("");
    }
    for note in notes {
        say(&format!("{}: {}", item.wanted.name, note.message));
        note.hints.iter().for_each(|text| hint(text));
    }
}

/// Why the item is blocked, in conflict, drifted or failed.
pub(super) fn problem(settings: &Settings, item: &Item) -> Option<Note> {
    let judgement = &item.judgement;
    if let Some(Err(failure)) = &item.written {
        return Some(failure.clone().into());
    }
    let current = judgement.current_role.as_deref().unwrap_or_default();
    match (&judgement.reason, judgement.status, &judgement.write) {
        (Some(reason), ..) => blocked(settings, item, reason),
        (_, Status::Conflict, None) => {
            Some(Note::new(format!("it names another role, {current}.")).hint(format!(
                "to replace it: {} --override-existing-serviceaccounts --approve",
                again(settings, item)
            )))
        }
        (_, Status::Conflict, _) => Some(Note::new(format!("the role to replace is {current}."))),
        (_, Status::Drifted, Some(Write::Patch { metadata, .. })) => {
            let labels = metadata.labels.keys().map(|key| format!("label {key}"));
            let annotations = metadata.annotations.keys().map(|key| match key == ROLE_ANNOTATION {
                true => format!("the spelling of the role's ARN ({current})"),
                false => format!("annotation {key}"),
            });
            Some(Note::new(format!("it differs in {}.", labels.chain(annotations).collect::<Vec<_>>().join(", "))))
        }
        _ => None,
    }
}

fn blocked(settings: &Settings, item: &Item, reason: &Reason) -> Option<Note> {
    let name = &item.wanted.name;
    let (aws, kubectl) = (&settings.pointers.aws, &settings.pointers.kubectl);
    let cluster = format!("--cluster {} {aws}", quote(settings.cluster_name()));
    let file = config_file(settings.file_name.as_deref());
    let stack = item.judgement.stack.as_deref();
    let role = item.judgement.role.as_ref().map(|role| role.name()).unwrap_or_default();
    let create = format!(
        "eksctl create iamserviceaccount -f {file} --include {} --override-existing-serviceaccounts --approve",
        quote(name)
    );
    let recreate = format!(
        "eksctl delete iamserviceaccount {cluster} --namespace {} --name {} --wait, then {create}",
        quote(&name.namespace),
        quote(&name.name)
    );
    let events =
        format!("aws cloudformation describe-stack-events --stack-name {} {aws}", quote(stack.unwrap_or_default()));
    Some(match reason {
        Reason::RoleOnly | Reason::ExistingOnly => return None,
        Reason::PodIdentity => Note::new("it has a Pod Identity association, which needs no annotation."),
        Reason::NoStack => Note::new("the file lists it, but it has no stack and no attachRoleARN.").hint(create),
        Reason::StackUnusable { status } if status.ends_with("IN_PROGRESS") => {
            Note::new(format!("its stack is {status}."))
                .hint(format!("wait, and run this again; to follow it: {events}"))
        }
        Reason::StackUnusable { status } => {
            Note::new(format!("its stack is {status} and yields no role that can be relied on."))
                .hint(format!("to see why: {events}"))
                .hint(format!("to start over: {recreate}"))
        }
        Reason::BadTag => Note::new("its stack's iamserviceaccount-name tag is not a valid namespace/name.").hint(
            format!("aws cloudformation describe-stacks --stack-name {} {aws}", quote(stack.unwrap_or_default())),
        ),
        Reason::RoleMissing if stack.is_some() => {
            Note::new(format!("role {role} was deleted, though its stack remains.")).hint(recreate)
        }
        Reason::RoleMissing => Note::new(format!("IAM has no role {role}."))
            .hint(format!("correct attachRoleARN in {file}, or create the role")),
        Reason::ProviderMissing(issuer) => Note::new(format!("IAM has no OIDC provider for this cluster ({issuer})."))
            .hint(match settings.cluster {
                Identity::Eks(_) => format!("eksctl utils associate-iam-oidc-provider {cluster} --approve"),
                Identity::Other(_) => format!(
                    "aws iam create-open-id-connect-provider --url {} --client-id-list <audience> {aws}",
                    quote(format!("https://{issuer}"))
                ),
            }),
        Reason::Untrusted { why } => Note::new(format!("{why}.")).hint(match stack {
            Some(_) => format!("eksctl update iamserviceaccount -f {file} --include {} --approve", quote(name)),
            None => format!(
                "aws iam update-assume-role-policy --role-name {} --policy-document file://<mended policy> {aws}",
                quote(role)
            ),
        }),
        Reason::Ambiguous(roles) => {
            let names: Vec<_> = roles.iter().map(ToString::to_string).collect();
            Note::new(format!("several roles could be its own: {}.", names.join(", ")))
                .hint(format!(
                    "choose one: kubectl annotate serviceaccount {} -n {}{kubectl} --overwrite {ROLE_ANNOTATION}=ARN",
                    quote(&name.name),
                    quote(&name.namespace)
                ))
                .hint("if it does not exist, create it first; on EKS, attachRoleARN in a config file does both")
        }
        Reason::NamespaceMissing => Note::new(format!("namespace {} does not exist.", name.namespace))
            .hint(format!("if the app is coming back: {} --create-namespace --approve", again(settings, item)))
            .hint(format!("if it is gone for good: kubectl irsa orphans{}", settings.pointers.plugin)),
        Reason::NamespaceTerminating => {
            Note::new(format!("namespace {} is being deleted.", name.namespace)).hint(format!(
                "run this again once it is gone; kubectl describe namespace {}{kubectl} shows what holds it",
                quote(&name.namespace)
            ))
        }
        Reason::Unconfirmed => {
            Note::new(format!("only the trust policy of {role} names it, and a forgotten role may be a powerful one."))
                .hint(format!("if it should have that role: {} --approve", again(settings, item)))
        }
        Reason::MappingUnread => Note::new(
            "the pod-identity-webhook ConfigMap could not be read, and may give it another role.",
        )
        .hint(format!(
            "to annotate it anyway: {} --override-existing-serviceaccounts --approve",
            again(settings, item)
        )),
    })
}

/// This command, narrowed to the item.
fn again(settings: &Settings, item: &Item) -> String {
    let name = &item.wanted.name;
    let file = settings.file_name.as_ref().map(|file| format!(" -f {}", config_file(Some(file)))).unwrap_or_default();
    let trust = if item.wanted.source == Source::TrustPolicy { " --from-trust-policies" } else { "" };
    format!(
        "kubectl irsa restore{}{file}{trust} -n {} --name {}",
        settings.pointers.plugin,
        quote(&name.namespace),
        quote(&name.name)
    )
}

fn owner(owner: &Owner) -> Note {
    let in_git = "add the annotation in Git; -o manifest prints it".to_owned();
    let in_values = format!("set {ROLE_ANNOTATION} under serviceAccount.annotations in the chart's values");
    let (who, fix) = match owner {
        Owner::FluxHelmRelease(name) => (format!("the Flux HelmRelease {name}"), in_values),
        Owner::FluxKustomization(name) => (format!("the Flux Kustomization {name}"), in_git),
        Owner::ArgoCd(name) => (format!("the Argo CD application {name}"), in_git),
        Owner::Helm(Some(name)) => (format!("the Helm release {name}"), in_values),
        Owner::Helm(None) => ("Helm".to_owned(), in_values),
        Owner::EksAddon => (
            "an EKS add-on".to_owned(),
            "give the add-on the role, with aws eks update-addon --service-account-role-arn".to_owned(),
        ),
        Owner::Operator(object) => {
            (format!("an operator, through {object},"), format!("set the annotation in {object}"))
        }
    };
    Note::new(format!("{who} manages it, and may undo a repair.")).hint(format!("the lasting fix: {fix}"))
}

fn restart(settings: &Settings, item: &Item, restart: &Restart) -> Note {
    let reference = &restart.reference;
    let place = format!("{} -n {}{}", quote(reference), quote(&item.wanted.name.namespace), settings.pointers.kubectl);
    let by_hand = format!("kubectl rollout restart {place}");
    let needs = Note::new(format!("{reference} needs a restart to get credentials."));
    match (&restart.rolled, restart.roll) {
        (Some(Ok(())), _) => Note::new(format!("{reference} was restarted.")),
        (Some(Err(failure)), _) => Note::new(format!("{reference} was not restarted: {failure}")).hint(by_hand),
        (None, Ok(_)) if !settings.approve => Note::new(format!("{reference} will be restarted.")),
        (None, Ok(_)) => needs,
        (None, Err(NotRolled::NotAsked)) if item.has_its_role() => needs.hint(by_hand),
        (None, Err(NotRolled::NotAsked)) => needs.hint(format!("add --restart, or after the repair: {by_hand}")),
        (None, Err(NotRolled::Kind)) => {
            needs.hint("it cannot be rolled; re-create its pods once the ServiceAccount has its role")
        }
        (None, Err(NotRolled::TemplateUnread)) => {
            needs.hint("not rolled, as its template could not be read; see the gap below")
        }
        (None, Err(NotRolled::Paused)) => {
            needs.hint(format!("it is paused; kubectl rollout resume {place}, then restart it"))
        }
        (None, Err(NotRolled::RoleUnchecked)) => {
            needs.hint(format!("not rolled, as its role could not be checked; by hand: {by_hand}"))
        }
        (None, Err(NotRolled::KubeSystem)) => needs.hint("--restart rolls kube-system only with -n kube-system"),
    }
}
