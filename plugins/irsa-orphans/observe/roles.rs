//! A closer look at the roles that nothing is seen to use.

use std::collections::BTreeMap;

use common::arn::RoleKey;
use common::inventory::{AwsAccount, RoleDefinition, RoleDetails, StackResource};
use common::observed::Observed;
use common::read::AccountReader;
use futures::future::join_all;

use crate::decide::{Observation, Plan, Request, scope};

pub async fn details(
    aws: &AccountReader,
    request: &Request,
    observation: &Observation,
) -> BTreeMap<RoleKey, Observed<RoleDetails>> {
    let roles = scope::roles_wanting_details(request, observation);
    let details = join_all(roles.iter().map(|role| aws.role_details(role.arn.name()))).await;
    roles.iter().map(|role| role.arn.key()).zip(details).collect()
}

/// The stack, made by anyone, behind each named role that eksctl's outputs do not account for.
pub async fn other_stacks(
    aws: &AccountReader,
    request: &Request,
    observation: &Observation,
) -> BTreeMap<RoleKey, Observed<StackResource>> {
    let regions = &scope::regions_with_other_stacks(observation, aws.region());
    let roles = scope::roles_wanting_their_stack(request, observation);
    let found = roles.into_iter().map(|role| async move {
        let answers = join_all(regions.iter().map(|region| aws.stack_of_role(region, role.arn.name()))).await;
        (
            role.arn.key(),
            answers
                .into_iter()
                .find(|answer| *answer != Observed::Absent)
                .unwrap_or(Observed::Absent),
        )
    });
    join_all(found).await.into_iter().collect()
}

/// To compare with what the reviewers of a saved plan saw.
pub async fn reviewed_definitions(
    aws: &AccountReader,
    request: &Request,
    home: &AwsAccount,
) -> BTreeMap<RoleKey, Observed<RoleDefinition>> {
    let reviewed = request
        .review
        .iter()
        .flat_map(|review| &review.roles)
        .map(|it| &it.role_arn);
    let standing = reviewed.filter(|role| home.role(&role.key()).present().is_some());
    join_all(standing.map(async |role| (role.key(), aws.role_definition(role.name()).await)))
        .await
        .into_iter()
        .collect()
}

/// The policies of the roles to delete, for those who review a saved plan.
pub async fn definitions(aws: &AccountReader, plan: &Plan) -> BTreeMap<RoleKey, Observed<RoleDefinition>> {
    let roles = plan.items.iter().filter(|item| item.is_deletable());
    let reads = roles.map(|item| async { (item.arn.key(), aws.role_definition(item.arn.name()).await) });
    join_all(reads).await.into_iter().collect()
}
