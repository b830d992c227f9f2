//! Managed groups, eksctl's self-managed groups and Fargate profiles, each with its role.

use std::collections::BTreeMap;

use common::inventory::{EksGroup, Listing, Purpose, Stack};
use common::observed::Observed;
use common::read::{AccountReader, Pending};
use futures::future::join_all;
use futures::join;

use crate::connect::Link;
use crate::decide::stacks::{RoleSource, StackTemplate, role_source};
use crate::decide::{LiveGroup, Request};
use crate::nodes::Kind;

/// All of them, however the check is narrowed: a remedy names who else shares a role.
pub async fn managed(link: &Link) -> Listing<Vec<LiveGroup>> {
    let aws = &link.connection.aws;
    let names = aws.node_group_names(&link.eks).await;
    let described = join_all(names.seen().map(|name| aws.node_group(&link.eks, name))).await;
    names.map(|names| still_there(Kind::Managed, &names, described))
}

pub async fn fargate(link: &Link) -> Listing<Vec<LiveGroup>> {
    let aws = &link.connection.aws;
    let names = aws.fargate_profile_names(&link.eks).await;
    let described = join_all(names.seen().map(|name| aws.fargate_profile(&link.eks, name))).await;
    names.map(|names| still_there(Kind::Fargate, &names, described))
}

fn still_there(kind: Kind, names: &[String], described: Vec<Observed<EksGroup>>) -> Vec<LiveGroup> {
    let groups = names.iter().zip(described);
    groups
        .filter_map(|(name, group)| Some(LiveGroup::new(kind, name, Listing::unless_absent(group)?)))
        .collect()
}

/// The self-managed groups, which only their stacks show, and the selected managed groups' templates by name.
pub async fn from_stacks(
    link: &Link,
    request: &Request,
    stacks: Pending<Vec<Stack>>,
) -> (Listing<Vec<LiveGroup>>, BTreeMap<String, Observed<StackTemplate>>) {
    let aws = &link.connection.aws;
    let stacks = stacks.await;
    let (mut groups, mut templates) = (Vec::new(), Vec::new());
    for stack in stacks.seen().filter(|stack| stack.cluster == link.eks.name) {
        match &stack.purpose {
            Purpose::NodeGroup { name, managed: false } => groups.push(self_managed(aws, name, stack)),
            Purpose::NodeGroup { name, managed: true } if request.selects(name) => {
                templates.push(async {
                    (
                        name.clone(),
                        aws.template(&stack.region, &stack.id)
                            .await
                            .map(|it| StackTemplate::parse(&it)),
                    )
                });
            }
            _ => {}
        }
    }
    let (groups, templates) = join!(join_all(groups), join_all(templates));
    (
        stacks.map(|_| groups.into_iter().flatten().collect()),
        templates.into_iter().collect(),
    )
}

async fn self_managed(aws: &AccountReader, name: &str, stack: &Stack) -> Option<LiveGroup> {
    let role = match role_source(stack)? {
        RoleSource::Output(role) => Ok(role),
        RoleSource::InstanceProfile(profile) => aws.instance_profile_role(profile).await,
        RoleSource::Hidden(failure) => Err(failure),
    };
    Some(LiveGroup::new(Kind::SelfManaged, name, role.map(EksGroup::new).into()))
}
