//! Why an item is blocked, in conflict, drifted or failed, and what to do about it.

use common::report::{Command, Remedy, remedies};
use common::service_account::ROLE_ANNOTATION;

use super::Wording;
use crate::decide::{Item, Metadata, Reason, Source, Status, Write, Written};

pub(super) struct Problem {
    pub in_full: String,
    /// Without the names that differ from one item to the next. Items that agree in it share a note.
    pub in_general: String,
}

impl Problem {
    fn new(in_full: String, in_general: &str) -> Self {
        Self {
            in_full,
            in_general: in_general.to_owned(),
        }
    }

    fn always(text: impl ToString) -> Self {
        Self {
            in_full: text.to_string(),
            in_general: text.to_string(),
        }
    }
}

pub(super) fn problem(item: &Item) -> Option<Problem> {
    let judgement = &item.judgement;
    if let Written::Failed(failure) = &item.written {
        return Some(Problem::new(
            failure.to_string(),
            &format!("{} failed.", failure.action),
        ));
    }
    if let Some(reason) = &judgement.reason {
        return not_repaired(item, reason);
    }
    let current = judgement.current_role.as_deref().unwrap_or_default();
    match (judgement.status, &judgement.write) {
        (Status::Conflict, None) => Some(Problem::new(
            format!("it names another role, {current}."),
            "it names another role.",
        )),
        (Status::Conflict, Some(_)) => Some(Problem::new(
            format!("the role to replace is {current}."),
            "it has a role to replace.",
        )),
        (Status::Drifted, Some(Write::Patch { metadata, .. })) => Some(Problem::new(
            format!("it differs in {}.", differences(metadata, current)),
            "it differs in labels or annotations.",
        )),
        _ => None,
    }
}

fn differences(metadata: &Metadata, current_role: &str) -> String {
    let labels = metadata.labels.keys().map(|key| format!("label {key}"));
    let annotations = metadata.annotations.keys().map(|key| match key.as_str() {
        ROLE_ANNOTATION => format!("the spelling of the role's ARN ({current_role})"),
        key => format!("annotation {key}"),
    });
    labels.chain(annotations).collect::<Vec<_>>().join(", ")
}

fn not_repaired(item: &Item, reason: &Reason) -> Option<Problem> {
    let namespace = &item.wanted.name.namespace;
    let role = item.judgement.role.as_ref().map(|role| role.name()).unwrap_or_default();
    Some(match reason {
        Reason::RoleOnly | Reason::ExistingOnly => return None,
        Reason::PodIdentity => Problem::always("it has a Pod Identity association, which needs no annotation."),
        Reason::NoStack => Problem::always("the file lists it, but it has no stack and no attachRoleARN."),
        Reason::StackUnusable(status) if status.is_in_progress() => Problem::always(format!("its stack is {status}.")),
        Reason::StackUnusable(status) => Problem::always(format!(
            "its stack is {status}, and gives no role that can be relied on."
        )),
        Reason::BadTag => Problem::always("its stack's iamserviceaccount-name tag is not a valid namespace/name."),
        Reason::RoleMissing if item.judgement.stack.is_some() => Problem::new(
            format!("role {role} was deleted, though its stack remains."),
            "its role was deleted, though its stack remains.",
        ),
        Reason::RoleMissing => Problem::new(format!("IAM has no role {role}."), "IAM does not have its role."),
        Reason::ProviderMissing(issuer) => {
            Problem::always(format!("IAM has no OIDC provider for this cluster ({issuer})."))
        }
        Reason::Untrusted(refusal) => Problem::new(format!("{refusal}."), &format!("{}.", refusal.in_general())),
        Reason::Ambiguous(roles) => {
            let names: Vec<_> = roles.iter().map(ToString::to_string).collect();
            Problem::new(
                format!("several roles could be its own: {}.", names.join(", ")),
                "several roles could be its own.",
            )
        }
        Reason::NamespaceMissing => Problem::new(
            format!("namespace {namespace} does not exist."),
            "its namespace does not exist.",
        ),
        Reason::NamespaceTerminating => Problem::always(format!("namespace {namespace} is being deleted.")),
        Reason::Unconfirmed => Problem::new(
            format!("only the trust policy of {role} names it, and a forgotten role may be a powerful one."),
            "only a trust policy names it, and a forgotten role may be a powerful one.",
        ),
        Reason::MappingUnread => {
            Problem::always("the pod-identity-webhook ConfigMap could not be read, and may give it another role.")
        }
    })
}

impl Wording<'_> {
    /// For items that share a problem.
    pub(super) fn cure(&self, items: &[&Item]) -> Remedy {
        let Some(first) = items.first() else {
            return Remedy::new();
        };
        match (&first.written, &first.judgement.reason) {
            (Written::Failed(failure), _) => failure
                .hint()
                .map(|hint| Remedy::new().comment(hint))
                .unwrap_or_default(),
            (_, Some(reason)) => self.unblock(reason, first, items),
            _ if first.judgement.status == Status::Conflict && first.judgement.write.is_none() => {
                self.offer_again("To replace it:", items, "--override-existing-serviceaccounts --approve")
            }
            _ => Remedy::new(),
        }
    }

    fn unblock(&self, reason: &Reason, first: &Item, items: &[&Item]) -> Remedy {
        let destination = &self.connection.destination;
        let say = |prose: &str| Remedy::new().comment(prose);
        let events = destination
            .aws("cloudformation describe-stack-events")
            .options("--stack-name", &first.judgement.stack);
        let role_name = first.judgement.role.as_ref().map(|role| role.name());
        match reason {
            Reason::RoleOnly | Reason::ExistingOnly | Reason::PodIdentity => Remedy::new(),
            Reason::NoStack => {
                say("Create its role with eksctl create iamserviceaccount, or give it an attachRoleARN.")
            }
            Reason::StackUnusable(status) if status.is_in_progress() => {
                say("Wait, and run this again. To follow the stack:").offer(events)
            }
            Reason::StackUnusable(_) | Reason::BadTag => {
                say("Fix the stack, or create it again. To see why:").offer(events)
            }
            Reason::RoleMissing if first.judgement.stack.is_some() => {
                say("Create the role again under the same name, as the template of its stack describes it.")
            }
            Reason::RoleMissing => say("Correct attachRoleARN in the file, or create the role."),
            Reason::ProviderMissing(issuer) => {
                remedies::create_provider(destination, self.connection.eks.as_ref(), issuer)
            }
            Reason::Untrusted(_) => {
                let show = destination.aws("iam get-role").options("--role-name", role_name);
                say("Correct the trust policy. To see it:")
                    .offer(show.option("--query", "Role.AssumeRolePolicyDocument"))
            }
            Reason::Ambiguous(_) => say("Choose one with attachRoleARN in a config file, or annotate it by hand."),
            Reason::NamespaceMissing => {
                let create = match self.again(items) {
                    Some(again) => say("If the app is coming back:").run(again.flag("--create-namespace --approve")),
                    None => say("If the app is coming back, add --create-namespace."),
                };
                create
                    .comment("If it is gone for good, this finds its role:")
                    .offer(destination.plugin("irsa orphans"))
            }
            Reason::NamespaceTerminating => say("Run this again once it is gone. To see what holds it:").offer(
                destination
                    .kubectl("describe namespace")
                    .arg(&first.wanted.name.namespace),
            ),
            Reason::Unconfirmed => self.offer_again("If it should have that role:", items, "--approve"),
            Reason::MappingUnread => self.offer_again(
                "To annotate it anyway:",
                items,
                "--override-existing-serviceaccounts --approve",
            ),
        }
    }

    fn offer_again(&self, prose: &str, items: &[&Item], flags: &'static str) -> Remedy {
        match self.again(items) {
            Some(again) => Remedy::new().comment(prose).offer(again.flag(flags)),
            None => Remedy::new().comment(format!("{prose} select it with --name, and add {flags}")),
        }
    }

    /// This command, narrowed to the items. `None` if the file came from stdin, which cannot be given again.
    pub(super) fn again(&self, items: &[&Item]) -> Option<Command> {
        if self.settings.file_name.as_deref() == Some("-") {
            return None;
        }
        let is_from_trust_policy = items.iter().any(|item| item.wanted.source == Source::TrustPolicy);
        let restore = self
            .connection
            .destination
            .plugin("irsa restore")
            .options("-f", &self.settings.file_name);
        let names: Vec<_> = items.iter().map(|item| &item.wanted.name).collect();
        Some(remedies::only(
            restore.flag_if(is_from_trust_policy, "--from-trust-policies"),
            &names,
        ))
    }
}
