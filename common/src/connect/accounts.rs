//! A cluster that is in another account than the run's credentials.

use crate::arn::Account;
use crate::aws::{Aws, Profile};
use crate::error::{Error, Result};
use crate::flags::Flags;
use crate::kubernetes::kubeconfig::Context;
use crate::observed::Observed;

/// The credentials that the context itself signs in with, if the run's own do not reach its cluster. Also gives the
/// words for the banner.
pub(super) async fn of_context(
    aws: &Aws,
    flags: &Flags,
    context: &Context,
    cluster: &str,
) -> Result<Option<(Aws, String)>> {
    let unused_profile = context
        .clues
        .profile
        .as_ref()
        .filter(|name| aws.profile_in_use().as_ref() != Some(name));
    let is_its_cluster = is_context_of(context, flags, cluster, aws.region());
    let has_choice = flags.profile.is_none() && (unused_profile.is_some() || context.role().is_some());
    if !has_choice || !is_its_cluster || !is_elsewhere(aws, context, cluster).await {
        return Ok(None);
    }

    let mut switched = None;
    if let Some(name) = unused_profile {
        let by_profile = Aws::configure(
            Some(aws.region().to_owned()),
            Some(Profile::Flag(name)),
            flags.request_timeout,
        )
        .await?;
        switched = Some((by_profile, format!("the context's AWS profile {name}")));
    }
    let base = switched.as_ref().map_or(aws, |(by_profile, _)| by_profile);
    if let Some(role) = context.role()
        && (switched.is_none() || is_elsewhere(base, context, cluster).await)
    {
        switched = Some((base.assuming(&role).await, format!("the context's role {role}")));
    }
    Ok(switched)
}

/// Flags or a file may name another cluster than the context's, even one of the same name.
pub(super) fn is_context_of(context: &Context, flags: &Flags, cluster: &str, region: &str) -> bool {
    let clues = &context.clues;
    let has_its_account = flags
        .cluster_arn()
        .zip(clues.account.as_ref())
        .is_none_or(|(arn, account)| arn.account == account);
    clues.cluster.as_deref() == Some(cluster)
        && clues.region.as_ref().is_none_or(|its| its == region)
        && has_its_account
}

/// False where that cannot be told. eksctl's contexts do not name their account, so EKS is asked about those. Where
/// its answer settles nothing, the account of the context's role stands for the cluster's.
async fn is_elsewhere(aws: &Aws, context: &Context, cluster: &str) -> bool {
    let is_other = async |id: &str| aws.account().await.is_ok_and(|own| own.id != id);
    if let Some(id) = &context.clues.account {
        return is_other(id).await;
    }
    match (aws.cluster(aws.region(), cluster).await, context.role()) {
        (Observed::Absent, _) => true,
        (Observed::Present(found), _) if found.is_served_at(&context.server) => false,
        (Observed::Present(_), _) if context.server.contains(".eks.") => true,
        (_, Some(role)) => is_other(&role.account().id).await,
        (_, None) => false,
    }
}

/// `None` unless `--cluster`, or else the context, puts the cluster in another account.
pub fn in_other_account(flags: &Flags, context: Option<&Context>, own: &Account) -> Option<Error> {
    let context = context.filter(|it| flags.cluster.is_none() || flags.cluster_name() == it.clues.cluster.as_deref());
    let clues = context.map(|it| &it.clues);
    let (name, account) = match flags.cluster_arn() {
        Some(arn) => (arn.name, arn.account),
        None => (clues?.cluster.as_deref()?, clues?.account.as_deref()?),
    };
    let hint = match (
        context.and_then(Context::role),
        clues.and_then(|it| it.profile.as_ref()),
    ) {
        (Some(role), _) => {
            format!("pass --profile with an AWS profile for account {account}, such as one whose role_arn is {role}")
        }
        (None, Some(profile)) if flags.profile.as_ref() != Some(profile) => {
            format!("pass --profile {profile}, which the context signs in with")
        }
        (None, _) => format!("pass --profile with an AWS profile for account {account}"),
    };
    (account != own.id).then(|| {
        Error::new(format!(
            "cluster {name} is in account {account}, but the AWS credentials are for account {}",
            own.id
        ))
        .hint(hint)
    })
}
