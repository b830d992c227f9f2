//! Errors about what was asked for.

use common::error::Error;

use crate::decide::{BadSelection, Request};

impl From<BadSelection> for Error {
    fn from(selection: BadSelection) -> Self {
        match selection {
            BadSelection::NothingIncluded(filter) => filter.nothing_included("namespace/name"),
            BadSelection::AllExcluded { name } => {
                Self::new(format!("--exclude rules out all that --name {name} selects")).hint("drop one of them")
            }
            BadSelection::NoSuchName(request) => no_such_name(&request),
        }
    }
}

fn no_such_name(request: &Request) -> Error {
    let name = request.name.as_deref().unwrap_or_default();
    let place = request
        .namespace
        .as_ref()
        .map(|namespace| format!(" in namespace {namespace}"))
        .unwrap_or_default();
    let source = if request.declared.is_some() {
        "the config file lists"
    } else {
        "this cluster's stacks name"
    };
    let error =
        Error::new(format!("{source} no ServiceAccount {name}{place}")).hint("run without a name to see them all");
    if request.from_trust_policies {
        error
    } else {
        error.hint("if eksctl did not make its role, add --from-trust-policies")
    }
}
