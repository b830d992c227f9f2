//! A selection of nothing is a mistake, and must not pass for a clean result.

use std::collections::BTreeSet;

use super::targets::nearest_kind;
use super::{NamedRole, Target};
use crate::error::Error;
use crate::filter::Filter;
use crate::nearest::nearest;
use crate::observed::Failure;
use crate::report::some_names;

#[derive(Debug)]
pub enum BadSelection {
    NoTarget {
        target: Box<Target>,
        near_miss: Option<String>,
        /// The namespaces that have one of that name.
        elsewhere: BTreeSet<String>,
    },
    NoNamespace {
        name: String,
        others: Vec<String>,
    },
    Unreadable(Failure),
    NothingIncluded(Box<Filter>),
    NothingLabelled(String),
    /// With the names of the roles that ServiceAccounts do have.
    NoSuchRole {
        role: NamedRole,
        others: BTreeSet<String>,
    },
}

impl From<BadSelection> for Error {
    fn from(problem: BadSelection) -> Self {
        match problem {
            BadSelection::NoTarget {
                target,
                near_miss,
                elsewhere,
            } => no_target(&target, near_miss, &elsewhere),
            BadSelection::NoNamespace { name, others } => no_namespace(&name, &others),
            BadSelection::NoSuchRole { role, others } => no_such_role(&role, &others),
            BadSelection::Unreadable(failure) => failure.into(),
            BadSelection::NothingIncluded(filter) => filter.nothing_included("namespace/name"),
            BadSelection::NothingLabelled(labels) => {
                Self::new(format!("-l {labels} matches no ServiceAccount, pod or workload"))
                    .hint("kubectl get pods --show-labels shows the labels")
            }
        }
    }
}

fn no_target(target: &Target, near_miss: Option<String>, elsewhere: &BTreeSet<String>) -> Error {
    let what = if target.kind.is_some() {
        ""
    } else {
        "pod, workload or ServiceAccount "
    };
    let error = Error::new(format!("namespace {} has no {what}{target}", target.namespace));
    match (elsewhere.first(), near_miss) {
        (Some(first), _) => error.hint(format!("there is one in {}; add -n {first}", some_names(elsewhere))),
        (None, Some(near_miss)) => error.hint(format!("did you mean {near_miss}?")),
        (None, None) => error.hint("check the name and -n, or run without a target to check all"),
    }
}

/// A misspelt kind, as in `deplyo/web`, is taken for a namespace too.
fn no_namespace(name: &str, others: &[String]) -> Error {
    let hint = match (nearest(name, others.iter().map(String::as_str)), nearest_kind(name)) {
        (Some(near_miss), _) => format!("did you mean {near_miss}?"),
        (None, Some(kind)) => format!("did you mean the kind {kind}?"),
        (None, None) => "kubectl get namespaces lists them".to_owned(),
    };
    Error::new(format!("there is no namespace {name}")).hint(hint)
}

fn no_such_role(NamedRole { name, account }: &NamedRole, others: &BTreeSet<String>) -> Error {
    let of_account = account
        .as_ref()
        .map(|id| format!(" of account {id}"))
        .unwrap_or_default();
    let hint = match nearest(name, others.iter().map(String::as_str)).filter(|near_miss| near_miss != name) {
        Some(near_miss) => format!("did you mean {near_miss}?"),
        None => "name the pod or workload instead, or run with only -o wide to see each role".to_owned(),
    };
    Error::new(format!("no ServiceAccount here has the role {name}{of_account}")).hint(hint)
}
