//! Errors and warnings about what was asked for.

use common::error::Error;
use common::report::{announce, count, warn_now};

use crate::decide::{BadSelection, Plan, Request};
use crate::settings::Settings;

impl From<BadSelection> for Error {
    fn from(selection: BadSelection) -> Self {
        match selection {
            BadSelection::OtherAccount(role) => Self::new(format!("{role} is not in the cluster's account"))
                .hint("kubectl irsa explain --role-profile prints a cure for it"),
            BadSelection::NoSuchRole(name) => {
                Self::new(format!("the account has no role {name}")).hint("run without names to see the roles")
            }
            BadSelection::NotAboutIssuer(name) => Self::new(format!("role {name} does not trust that cluster"))
                .hint("run without --from to see which one it trusts"),
            BadSelection::NotWanted(name) => Self::new(format!(
                "no stack or ServiceAccount of this cluster has a claim to role {name}"
            ))
            .hint("to take it anyway, give --from with --all-roles"),
            BadSelection::NothingIncluded(filter) => filter.nothing_included("role name"),
        }
    }
}

/// What the run rests on, before anything is written.
pub fn warn_before_writing(settings: &Settings, request: &Request, plan: &Plan) {
    if let Some(saved) = &settings.saved_plan {
        announce(&format!(
            "plan of {} for {}",
            saved.saved_at.strftime("%F %R UTC"),
            count(saved.items.len(), "role")
        ));
        for issuer in &request.issuers_gone {
            announce(&format!("  made with --issuer-gone https://{issuer}"));
        }
        if !request.named.is_empty() {
            announce(&format!(
                "  made with these names, which may be open to every namespace: {}",
                request.named.join(" ")
            ));
        }
    }
    for (what, issuer) in [("from", &request.from), ("drop", &request.drop)] {
        if let Some(issuer) = issuer {
            announce(&format!("{what} https://{issuer}"));
        }
    }
    if let Some(name) = plan.source.as_ref().and_then(|source| source.live_cluster.as_ref()) {
        warn_now(&format!(
            "the cluster {name} is alive. Make sure that its namespaces belong to the same people as here"
        ));
    }
    for pattern in &plan.idle_exclusions {
        warn_now(&format!(
            "--exclude {pattern} matches no role's name, ARN or ServiceAccount, so it spares nothing"
        ));
    }
}
