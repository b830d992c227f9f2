//! A name or a pattern that selects nothing is a mistake, and must not pass for a clean result.

use common::arn::RoleArn;
use common::filter::Filter;
use common::inventory::Role;

use super::scope::Scope;

#[derive(Debug)]
pub enum BadSelection {
    OtherAccount { role: Box<RoleArn>, account: String },
    NoSuchRole { name: String, account: String },
    NotForKubernetes(String),
    ForPodIdentity(String),
    NotOfThisCluster(String),
    NothingIncluded(Box<Filter>),
}

pub(super) fn check(scope: &Scope<'_>) -> Result<(), BadSelection> {
    let (request, account) = (scope.request, &scope.observation.home().id);
    // What has become of a reviewed role is said on its own row.
    if request.review.is_some() {
        return Ok(());
    }
    if let Some(role) = request.named_arns.iter().find(|arn| !account.owns(arn)) {
        return Err(BadSelection::OtherAccount {
            role: role.clone().into(),
            account: account.id.clone(),
        });
    }
    let in_scope: Vec<_> = scope.all().collect();
    for name in &request.named {
        check_name(scope, &in_scope, name)?;
    }
    if !request
        .included
        .includes_any(in_scope.iter().map(|role| role.arn.name()))
    {
        return Err(BadSelection::NothingIncluded(request.included.clone().into()));
    }
    Ok(())
}

fn check_name(scope: &Scope<'_>, in_scope: &[&Role], name: &str) -> Result<(), BadSelection> {
    let home = scope.observation.home();
    let is_named = |role: &Role| role.arn.name().eq_ignore_ascii_case(name);
    let exists = home.roles.seen().any(|(_, role)| is_named(role));
    let was_deleted_here = scope
        .observation
        .backed_up
        .iter()
        .any(|arn| arn.name() == name && home.id.owns(arn));
    if in_scope.iter().copied().any(is_named) || (!exists && was_deleted_here) {
        Ok(())
    } else if !exists {
        Err(BadSelection::NoSuchRole {
            name: name.to_owned(),
            account: home.id.id.clone(),
        })
    } else if home
        .roles
        .seen()
        .any(|(_, role)| is_named(role) && role.trust.trusts_pod_identity())
    {
        Err(BadSelection::ForPodIdentity(name.to_owned()))
    } else if scope.request.all_clusters {
        Err(BadSelection::NotForKubernetes(name.to_owned()))
    } else {
        Err(BadSelection::NotOfThisCluster(name.to_owned()))
    }
}
