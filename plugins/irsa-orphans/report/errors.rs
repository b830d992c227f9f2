//! Errors and warnings about what was asked for.

use std::time::Duration;

use common::error::Error;
use common::report::{count, warn_now};

use crate::decide::{BadSelection, Plan};
use crate::settings::Settings;

const DAY: Duration = Duration::from_secs(86_400);

impl From<BadSelection> for Error {
    fn from(selection: BadSelection) -> Self {
        match selection {
            BadSelection::OtherAccount { role, account } => {
                Self::new(format!("{role} is not in account {account}")).hint("choose that account with --profile")
            }
            BadSelection::NoSuchRole { name, account } => {
                Self::new(format!("account {account} has no role {name}")).hint("run without names to see the roles")
            }
            BadSelection::NotForKubernetes(name) => Self::new(format!("role {name} trusts no Kubernetes issuer"))
                .hint("only roles for ServiceAccounts are judged here"),
            BadSelection::ForPodIdentity(name) => Self::new(format!(
                "role {name} is for Pod Identity, so any cluster of the account may use it"
            ))
            .hint("add --pod-identity, which reads them all"),
            BadSelection::NotOfThisCluster(name) => Self::new(format!("role {name} does not belong to the cluster"))
                .hint("if it is another cluster's, add --all-clusters"),
            BadSelection::NothingIncluded(filter) => filter.nothing_included("role name"),
        }
    }
}

pub fn too_many(settings: &Settings, planned: usize) -> Error {
    let what = if settings.request.deletes_providers {
        format!("{planned} roles and providers")
    } else {
        count(planned, "role")
    };
    let (roles, most) = (what, settings.max_deletions);
    Error::new(format!(
        "{roles} to delete is more than --max-deletions {most}; nothing was changed"
    ))
    .hint(format!(
        "if the list is right, add --max-deletions {planned}; or name the roles"
    ))
}

/// Flags that protect less than the user may think.
pub fn warn_before_writing(settings: &Settings, plan: &Plan) {
    if let Some(saved) = &settings.saved_plan {
        super::saved_plan::announce_plan(saved);
    }
    for pattern in &plan.idle_exclusions {
        warn_now(&format!(
            "--exclude {pattern} matches no role's name, ARN or ServiceAccount, so it spares nothing"
        ));
    }
    if settings.request.unused_for < DAY {
        warn_now(
            "--unused-for is less than a day, and IAM's record of use lags by hours. \
             Note that m means minutes: six months is 180d",
        );
    }
    let never_used = plan
        .items
        .iter()
        .filter(|item| item.is_deletable() && item.details.as_ref().is_some_and(|it| it.last_used.is_none()));
    if let Some(partition) = never_used
        .map(|item| item.arn.account().partition)
        .find(|it| it != "aws")
    {
        warn_now(&format!(
            "in the partition {partition}, IAM may not record the use of roles, so a role with no record may be in use"
        ));
    }
    for file in &plan.stray_files {
        warn_now(&format!(
            "{} is for the cluster {}, which was not read",
            file.file, file.cluster
        ));
    }
}
