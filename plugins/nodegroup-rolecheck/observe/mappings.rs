//! The two ways in which a cluster admits a role: access entries and `aws-auth`.

use common::arn::RoleArn;
use common::inventory::{Listing, SYSTEM_NAMESPACE};
use common::observed::Observed;
use futures::future::join_all;
use futures::join;

use crate::aws_auth::AwsAuth;
use crate::connect::{ApiServer, Live};
use crate::decide::rows::RowReadings;
use crate::decide::{Entry, Observation, may_be_for_nodes};
use crate::nodes::{Mode, STANDARD_ENTRY};

/// Those of roles, and the ARNs of all that have one. `mode` is the one that is judged.
pub async fn entries(live: &Live, mode: Mode) -> (Listing<Vec<Entry>>, Vec<String>) {
    if live.mode.min(mode) == Mode::ConfigMap {
        return (Listing::Whole(Vec::new()), Vec::new());
    }
    let (aws, eks) = (&live.link.connection.aws, &live.link.eks);
    let principals = aws.access_entry_principals(eks).await;
    let roles: Vec<_> = principals.seen().filter_map(|arn| RoleArn::parse(arn)).collect();
    let described = roles.iter().filter(|arn| may_be_for_nodes(arn)).map(|arn| async move {
        Some(Entry {
            arn: arn.clone(),
            details: Listing::unless_absent(aws.access_entry(eks, arn).await)?,
        })
    });
    let entries = join_all(described).await;
    let all = principals.seen().cloned().collect();
    (principals.map(|_| entries.into_iter().flatten().collect()), all)
}

pub async fn aws_auth(live: &Live) -> Listing<AwsAuth> {
    let data = match &live.api_server {
        ApiServer::None => Ok(None),
        ApiServer::Confirmed(reader) => reader.config_map(SYSTEM_NAMESPACE, "aws-auth").await.read(),
        ApiServer::Unusable(failure) => Err(failure.clone()),
    };
    Listing::from(data).map(|data| AwsAuth::parse(&data.unwrap_or_default()))
}

/// What tells whether a row gives more than an entry. `principals` are those that have an entry.
pub async fn of_rows(live: &Live, observation: &Observation, principals: &[String]) -> RowReadings {
    let (aws, eks) = (&live.link.connection.aws, &live.link.eks);
    let users = if observation.entries.is_whole() {
        observation.user_rows()
    } else {
        Vec::new()
    };
    let entry_of = |arn: &str| principals.iter().find(|it| it.eq_ignore_ascii_case(arn));
    let user_entries = users.iter().map(async |row| match entry_of(&row.arn) {
        Some(principal) => (row.arn.clone(), aws.access_entry_of(eks, principal).await),
        None => (row.arn.clone(), Observed::Absent),
    });

    let own_users = format!("arn:{}:iam::{}:user/", live.account.partition, live.account.id);
    let may_need_entries = users.iter().filter(|row| {
        observation.is_mode_chosen
            && live.mode != Mode::Api
            && row.arn.starts_with(&own_users)
            && entry_of(&row.arn).is_none()
    });
    let users_in_iam = may_need_entries.map(async |row| {
        (
            row.arn.clone(),
            aws.user_arn(row.arn.rsplit('/').next().unwrap_or_default()).await,
        )
    });

    let roles = observation.entries.seen().filter(|entry| {
        entry.details.whole().is_some_and(|it| it.kind == STANDARD_ENTRY)
            && observation.written_rows().any(|row| row.arn.same_role(&entry.arn))
    });
    let of_users = users
        .iter()
        .filter_map(|row| Some((row.arn.clone(), entry_of(&row.arn)?.clone())));
    let with_entries = roles.map(|it| (it.arn.to_string(), it.arn.to_string())).chain(of_users);
    let policies = with_entries.map(async |(key, principal)| (key, aws.access_policies_of(eks, &principal).await));

    let (user_entries, users_in_iam, policies) =
        join!(join_all(user_entries), join_all(users_in_iam), join_all(policies));
    RowReadings {
        unused: observation.of_rows.0.unused.clone(),
        user_entries: user_entries.into_iter().collect(),
        users_in_iam: users_in_iam.into_iter().collect(),
        policies: policies.into_iter().collect(),
    }
}
