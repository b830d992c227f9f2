//! Errors about what was asked for.

use common::error::Error;
use common::nearest::nearest;
use common::report::some_names;

use crate::decide::BadRequest;

impl From<BadRequest> for Error {
    fn from(problem: BadRequest) -> Self {
        match problem {
            BadRequest::NoTarget {
                target,
                namespace,
                near_miss,
                elsewhere,
            } => {
                let what = if target.kind.is_some() {
                    ""
                } else {
                    "pod, workload or ServiceAccount "
                };
                let error = Self::new(format!("namespace {namespace} has no {what}{target}"));
                match (elsewhere.first(), near_miss) {
                    (Some(first), _) => {
                        error.hint(format!("there is one in {}; add -n {first}", some_names(&elsewhere)))
                    }
                    (None, Some(near_miss)) => error.hint(format!("did you mean {near_miss}?")),
                    (None, None) => error.hint("check the name and -n, or run without a target to check all"),
                }
            }
            BadRequest::NoNamespace { name, others } => with_near_miss(
                format!("there is no namespace {name}"),
                &name,
                &others,
                "kubectl get namespaces lists them",
            ),
            BadRequest::NoSuchRole { name, others } => with_near_miss(
                format!("no ServiceAccount here has the role {name}"),
                &name,
                &others,
                "run with -o wide and without --role to see each role",
            ),
            BadRequest::Unreadable(failure) => failure.into(),
            BadRequest::NothingIncluded(filter) => filter.nothing_included("namespace/name"),
            BadRequest::NothingSelected(selector) => {
                Self::new(format!("-l {selector} matches no ServiceAccount, pod or workload"))
                    .hint("kubectl get pods --show-labels shows the labels")
            }
        }
    }
}

fn with_near_miss<'a>(
    message: String,
    typed: &str,
    others: impl IntoIterator<Item = &'a String>,
    otherwise: &str,
) -> Error {
    let near_miss = nearest(typed, others.into_iter().map(String::as_str));
    Error::new(message).hint(near_miss.map_or(otherwise.to_owned(), |name| format!("did you mean {name}?")))
}
