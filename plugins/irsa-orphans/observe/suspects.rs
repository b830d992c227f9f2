//! A closer look at the roles that nothing is seen to use.

use std::collections::{BTreeSet, HashMap};

use common::arn::RoleKey;
use common::aws::iam::Role;
use common::aws::{Aws, timestamp};
use common::observed::{Observed, Read};
use futures::future::{join_all, try_join_all};

use crate::decide::{Details, Holder, Observation, scope};
use crate::settings::Settings;

/// The suspects that have not been looked at yet.
pub async fn read(settings: &Settings, observation: &Observation) -> HashMap<RoleKey, Observed<Details>> {
    let new = scope::suspects(&settings.request, observation)
        .into_iter()
        .filter(|role| !observation.details.contains_key(&role.arn.key()));
    let read = new.map(|role| async {
        (role.arn.key(), settings.aws.describe_role(role.arn.name()).await.and_then(|role| details(&role)))
    });
    join_all(read).await.into_iter().collect()
}

pub fn details(role: &aws_sdk_iam::types::Role) -> Read<Details> {
    Ok(Details {
        role: Role::from_sdk("iam:GetRole", role)?,
        tags: role.tags().iter().map(|tag| (tag.key().to_owned(), tag.value().to_owned())).collect(),
        last_used: role.role_last_used().and_then(|used| used.last_used_date()).map(timestamp),
    })
}

/// The stack behind each named role that no eksctl output claims. CloudFormation leaves no mark on a role.
pub async fn holders(settings: &Settings, observation: &Observation) -> HashMap<RoleKey, Read<Option<Holder>>> {
    let aws = &settings.aws;
    let regions: &BTreeSet<_> = &observation.stacks.keys().map(String::as_str).chain([aws.region()]).collect();
    let claimed = scope::stacks_by_role(observation);
    let unclaimed = scope::suspects(&settings.request, observation)
        .into_iter()
        .filter(|role| !claimed.contains_key(&role.arn.key()));
    let found = unclaimed.map(|role| async move {
        let holders = try_join_all(regions.iter().map(|region| holder(aws, region, role.arn.name()))).await;
        (role.arn.key(), holders.map(|holders| holders.into_iter().flatten().next()))
    });
    join_all(found).await.into_iter().collect()
}

async fn holder(aws: &Aws, region: &str, role: &str) -> Read<Option<Holder>> {
    let reply = aws
        .cloudformation(region, "DescribeStackResources", |client| {
            client.describe_stack_resources().physical_resource_id(role).send()
        })
        .await;
    let resources = Observed::from(reply).read()?.and_then(|reply| reply.stack_resources);
    let first = resources.into_iter().flatten().next();
    Ok(first.map(|resource| Holder { stack: resource.stack_name.unwrap_or_default(), region: region.to_owned() }))
}
