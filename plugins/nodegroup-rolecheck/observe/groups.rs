//! Managed groups, eksctl's self-managed groups and Fargate profiles, each with its role.

use std::collections::BTreeMap;

use common::inventory::{EksGroup, Listing, Purpose, Stack};
use common::observed::{self, Failure, Observed};
use common::read::{AccountReader, Pending};
use futures::future::join_all;
use futures::join;

use crate::connect::Link;
use crate::decide::stacks::{FailedStack, RoleSource, StackTemplate, has_failed, role_source};
use crate::decide::{LiveGroup, Request, Roleless};
use crate::nodes::Kind;

/// All of them, however the check is narrowed: a remedy names who else shares a role.
pub async fn managed(link: &Link) -> Listing<Vec<LiveGroup>> {
    let aws = &link.connection.aws;
    let names = aws.node_group_names(&link.eks).await;
    let described = join_all(names.seen().map(|name| aws.node_group(&link.eks, name))).await;
    names.map(|names| still_there(Kind::Managed, &names, described))
}

/// Also gives the refusal of a region that has no Fargate.
pub async fn fargate(link: &Link) -> (Listing<Vec<LiveGroup>>, Option<Failure>) {
    let aws = &link.connection.aws;
    let names = aws.fargate_profile_names(&link.eks).await;
    if let Some(refusal) = names.failure().filter(|it| it.is_denied_by_the_service()) {
        return (
            Listing::Whole(Vec::new()),
            Some(Failure::new(
                &refusal.action,
                observed::Kind::Other,
                format!("this region may have no Fargate ({})", refusal.message),
            )),
        );
    }
    let described = join_all(names.seen().map(|name| aws.fargate_profile(&link.eks, name))).await;
    (names.map(|names| still_there(Kind::Fargate, &names, described)), None)
}

fn still_there(kind: Kind, names: &[String], described: Vec<Observed<EksGroup>>) -> Vec<LiveGroup> {
    let groups = names.iter().zip(described);
    groups
        .filter_map(|(name, group)| Some(LiveGroup::new(kind, name, Listing::unless_absent(group)?)))
        .collect()
}

pub struct FromStacks {
    /// Only their stacks show them.
    pub self_managed: Listing<Vec<LiveGroup>>,
    /// These two are of the selected groups alone.
    pub templates: BTreeMap<String, Observed<StackTemplate>>,
    pub failed: Vec<FailedStack>,
}

pub async fn from_stacks(link: &Link, request: &Request, stacks: Pending<Vec<Stack>>) -> FromStacks {
    let (aws, stacks) = (&link.connection.aws, stacks.await);
    let (mut groups, mut templates, mut failed) = (Vec::new(), Vec::new(), Vec::new());
    for stack in stacks.seen().filter(|stack| stack.cluster == link.eks.name) {
        let Purpose::NodeGroup { name, managed } = &stack.purpose else {
            continue;
        };
        if !managed {
            groups.push(self_managed(aws, name, stack));
        } else if request.selects(name) {
            templates.push(async {
                (
                    name.clone(),
                    aws.template(&stack.region, &stack.id)
                        .await
                        .map(|it| StackTemplate::parse(&it)),
                )
            });
        }
        if has_failed(stack) && request.selects(name) {
            failed.push(failed_stack(
                aws,
                if *managed { Kind::Managed } else { Kind::SelfManaged },
                name,
                stack,
            ));
        }
    }
    let (groups, templates, failed) = join!(join_all(groups), join_all(templates), join_all(failed));
    FromStacks {
        self_managed: stacks.map(|_| groups.into_iter().flatten().collect()),
        templates: templates.into_iter().collect(),
        failed,
    }
}

async fn failed_stack(aws: &AccountReader, kind: Kind, group: &str, stack: &Stack) -> FailedStack {
    let reason = match aws.stack_state(&stack.region, &stack.id).await {
        Observed::Present(state) => aws.why_stack_failed(&stack.region, &state).await,
        _ => "its reason could not be read".to_owned(),
    };
    FailedStack {
        kind,
        group: group.to_owned(),
        id: stack.id.clone(),
        status: stack.status.clone(),
        reason,
    }
}

async fn self_managed(aws: &AccountReader, name: &str, stack: &Stack) -> Option<LiveGroup> {
    let details = match role_source(stack)? {
        RoleSource::Output(role) => Listing::Whole(EksGroup::new(role)),
        RoleSource::InstanceProfile(profile) => return Some(by_profile(aws, Kind::SelfManaged, name, profile).await),
        RoleSource::Hidden(failure) => Listing::Unreadable(failure),
    };
    Some(LiveGroup::new(Kind::SelfManaged, name, details))
}

pub async fn by_profile(aws: &AccountReader, kind: Kind, name: &str, profile: &str) -> LiveGroup {
    match Listing::unless_absent(aws.instance_profile_role(profile).await) {
        Some(role) => LiveGroup::new(kind, name, role.map(EksGroup::new)),
        None => LiveGroup::without_role(kind, name, Roleless::Profile(profile.to_owned())),
    }
}
