//! Why an item is blocked, in conflict, drifted or failed.

use common::diagnosis::RoleFault;
use common::report::{Note, by_cause};
use common::service_account::ROLE_ANNOTATION;

use super::{Wording, names};
use crate::decide::{CurrentRole, Item, Metadata, NameProblem, Reason, Status, Write, Written};

pub(super) struct Problem {
    pub in_full: String,
    /// Without the names that differ from one item to the next. Items that agree in it share a note.
    in_general: String,
}

impl Problem {
    fn new(in_full: String, in_general: impl ToString) -> Self {
        Self {
            in_full,
            in_general: in_general.to_string(),
        }
    }

    fn always(text: impl ToString) -> Self {
        Self::new(text.to_string(), text)
    }
}

impl Wording<'_> {
    pub(super) fn about_problems(&self, items: &[&Item]) -> Vec<Note> {
        let problems = items.iter().filter_map(|item| Some((problem(item)?, *item)));
        let groups = by_cause(problems.map(|(problem, item)| (problem.in_general, (item, problem.in_full))));
        let mut notes = Vec::new();
        for (in_general, group) in groups {
            let items: Vec<_> = group.iter().map(|(item, _)| *item).collect();
            let note = match &group[..] {
                [(_, first), rest @ ..] if rest.iter().all(|(_, in_full)| in_full == first) => {
                    Note::new(format!("{}: {first}", names(&items)))
                }
                _ => {
                    let examples = group
                        .iter()
                        .map(|(item, in_full)| format!("{}: {in_full}", item.wanted.name));
                    Note::new(format!("{}: {in_general}", names(&items))).examples(examples)
                }
            };
            notes.push(note.remedy(self.cure(&items)));
        }
        notes
    }
}

pub(super) fn problem(item: &Item) -> Option<Problem> {
    let judgement = &item.judgement;
    if let Written::Failed(failure) = &item.written {
        return Some(Problem::new(failure.to_string(), format!("{} failed.", failure.action)));
    }
    if let Some(reason) = &judgement.reason {
        return not_repaired(item, reason);
    }
    let current = judgement.current_role.as_deref().unwrap_or_default();
    match (&judgement.current_role_state, &judgement.write) {
        (Some(state), write) => Some(conflict(current, state, write.is_some())),
        (None, Some(Write::Patch { metadata, .. })) if judgement.status == Status::Drifted => Some(Problem::new(
            format!("it differs in {}.", differences(metadata, current)),
            "it differs in labels or annotations.",
        )),
        _ => None,
    }
}

fn conflict(current: &str, state: &CurrentRole, is_replaced: bool) -> Problem {
    let (in_full, in_general) = match state {
        CurrentRole::Fails(fault) => (format!("does not work: {fault}"), "does not work"),
        CurrentRole::Works => ("works".to_owned(), "works"),
        CurrentRole::NoArn => ("is no role's ARN".to_owned(), "is no role's ARN"),
        CurrentRole::Unchecked => ("was not checked".to_owned(), "was not checked"),
    };
    let it = if is_replaced {
        "the role to replace is"
    } else {
        "it names"
    };
    Problem::new(
        format!("{it} another role, {current}, which {in_full}."),
        format!("{it} another role, which {in_general}."),
    )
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
    let Item { wanted, judgement, .. } = item;
    let namespace = &wanted.name.namespace;
    let role = judgement.role.as_ref().map(|role| role.name()).unwrap_or_default();
    Some(match reason {
        Reason::RoleOnly if judgement.status == Status::Blocked => {
            Problem::always("something runs as it and gets no role, and the file leaves it to its chart (roleOnly).")
        }
        Reason::RoleOnly | Reason::ExistingOnly => return None,
        Reason::PodIdentity if wanted.is_for_pod_identity => {
            Problem::always("its role is for Pod Identity, which needs no annotation.")
        }
        Reason::PodIdentity => Problem::always("it has a Pod Identity association, which needs no annotation."),
        Reason::NoStack(problem) => no_stack(problem.as_ref()),
        Reason::StackUnusable(status) if status.is_in_progress() => Problem::always(format!("its stack is {status}.")),
        Reason::StackUnusable(status) => {
            let unusable = format!("its stack is {status}, and gives no role that can be relied on.");
            match item.stack_failure.as_slice() {
                [] => Problem::always(unusable),
                reasons => Problem::new(
                    format!("{unusable} CloudFormation says: {}", reasons.join("; ")),
                    unusable,
                ),
            }
        }
        Reason::BadTag => Problem::always("its stack's iamserviceaccount-name tag is not a valid namespace/name."),
        Reason::Elsewhere(fault) => Problem::new(format!("{fault}."), "what runs as it gets no credentials."),
        Reason::Role(RoleFault::Missing) if judgement.stack.is_some() => Problem::new(
            format!("role {role} was deleted, though its stack remains."),
            "its role was deleted, though its stack remains.",
        ),
        Reason::Role(RoleFault::Missing) => {
            Problem::new(format!("IAM has no role {role}."), "IAM does not have its role.")
        }
        Reason::Role(fault) => Problem::new(format!("{fault}."), format!("{}.", fault.in_general())),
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
        Reason::AssociationMissing => {
            Problem::always("its role is for Pod Identity, and something runs as it, but it has no association.")
        }
        Reason::Unconfirmed => Problem::new(
            format!("only the trust policy of {role} names it, and a forgotten role may be a powerful one."),
            "only a trust policy names it, and a forgotten role may be a powerful one.",
        ),
        Reason::RoleOfAnother(other) => Problem::new(
            format!(
                "only the trust policy of {role} names it. That role is annotated on {other}, which it turns away."
            ),
            "only a trust policy names it, and that role is annotated on another ServiceAccount, which it turns away.",
        ),
        Reason::AssociationWaits => {
            Problem::always("it is missing, though it has a Pod Identity association and something runs as it.")
        }
        Reason::MappingUnread => {
            Problem::always("the pod-identity-webhook ConfigMap could not be read, and may give it another role.")
        }
    })
}

fn no_stack(problem: Option<&NameProblem>) -> Problem {
    let listed = "the file lists it, but it has no stack and no attachRoleARN.";
    let (name, why) = match problem {
        None => return Problem::always(listed),
        Some(NameProblem::Invalid(name)) => (name, "is too long, or has more than letters, digits and hyphens"),
        Some(NameProblem::Taken(name)) => (name, "collides with the stack of another ServiceAccount"),
    };
    Problem::new(
        format!("{listed} eksctl cannot make one: the name {name} {why}."),
        format!("{listed} eksctl cannot make one: its name {why}."),
    )
}
