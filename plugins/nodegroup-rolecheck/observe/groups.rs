//! Managed groups, eksctl's self-managed groups and Fargate profiles, each with its role.

use std::collections::BTreeMap;

use aws_sdk_eks::types::Nodegroup;
use common::arn::RoleArn;
use common::aws::stacks::{Purpose, Stack};
use common::aws::{Aws, incomplete, pages};
use common::observed::{self, Failure, Observed, Read};
use futures::future::join_all;
use futures::join;
use serde_json::Value;

use crate::decide::{HealthIssue, Kind, LiveGroup, StackTemplate};
use crate::settings::Live;

pub async fn managed_names(live: &Live) -> Read<Vec<String>> {
    let Live { aws, cluster, .. } = live;
    pages("eks:ListNodegroups", |token| async move {
        let send = |eks: &aws_sdk_eks::Client| {
            eks.list_nodegroups().cluster_name(cluster).set_next_token(token.clone()).send()
        };
        let page = aws.eks(aws.region(), "ListNodegroups", send).await?;
        Ok((page.nodegroups.unwrap_or_default(), page.next_token))
    })
    .await
}

pub async fn describe(live: &Live, name: &str) -> Observed<Nodegroup> {
    let send =
        |eks: &aws_sdk_eks::Client| eks.describe_nodegroup().cluster_name(&live.cluster).nodegroup_name(name).send();
    let reply = live.aws.eks(live.aws.region(), "DescribeNodegroup", send).await;
    Observed::from(reply).and_then(|reply| reply.nodegroup.ok_or_else(|| incomplete("eks:DescribeNodegroup")))
}

/// All of them, however the check is narrowed: a remedy names who else shares a role.
pub async fn managed(live: &Live) -> Read<Vec<LiveGroup>> {
    let described = managed_names(live).await?.into_iter().map(|name| async move {
        let group = match describe(live, &name).await.read() {
            Ok(group) => group?,
            Err(failure) => return Some(LiveGroup::new(Kind::Managed, &name, Err(failure))),
        };
        let issues = group.health().map(|health| health.issues()).unwrap_or_default();
        Some(LiveGroup {
            degraded: group.status().is_some_and(|status| status.as_str() == "DEGRADED"),
            has_launch_template: group.launch_template().is_some(),
            scaled_to_zero: group.scaling_config().is_some_and(|it| it.desired_size == Some(0)),
            windows: group.ami_type().is_some_and(|ami| ami.as_str().starts_with("WINDOWS")),
            issues: issues
                .iter()
                .map(|issue| health_issue(issue.code().map(|code| code.as_str()), issue.message()))
                .collect(),
            ..LiveGroup::new(Kind::Managed, &name, role("eks:DescribeNodegroup", group.node_role()))
        })
    });
    Ok(join_all(described).await.into_iter().flatten().collect())
}

pub async fn fargate(live: &Live) -> Read<Vec<LiveGroup>> {
    const DESCRIBE: &str = "eks:DescribeFargateProfile";
    let Live { aws, cluster, .. } = live;
    let names = pages("eks:ListFargateProfiles", |token| async move {
        let send = |eks: &aws_sdk_eks::Client| {
            eks.list_fargate_profiles().cluster_name(cluster).set_next_token(token.clone()).send()
        };
        let page = aws.eks(aws.region(), "ListFargateProfiles", send).await?;
        Ok((page.fargate_profile_names.unwrap_or_default(), page.next_token))
    });
    let described = names.await?.into_iter().map(|name| async move {
        let send = |eks: &aws_sdk_eks::Client| {
            eks.describe_fargate_profile().cluster_name(cluster).fargate_profile_name(&name).send()
        };
        let reply = Observed::from(aws.eks(aws.region(), "DescribeFargateProfile", send).await);
        let profile = match reply.and_then(|reply| reply.fargate_profile.ok_or_else(|| incomplete(DESCRIBE))).read() {
            Ok(profile) => profile?,
            Err(failure) => return Some(LiveGroup::new(Kind::Fargate, &name, Err(failure))),
        };
        let issues = profile.health().map(|health| health.issues()).unwrap_or_default();
        Some(LiveGroup {
            issues: issues
                .iter()
                .map(|issue| health_issue(issue.code().map(|code| code.as_str()), issue.message()))
                .collect(),
            ..LiveGroup::new(Kind::Fargate, &name, role(DESCRIBE, profile.pod_execution_role_arn()))
        })
    });
    Ok(join_all(described).await.into_iter().flatten().collect())
}

/// The self-managed groups, which only their stacks show, and the managed groups' templates by name.
pub async fn from_stacks(aws: &Aws, stacks: Vec<Stack>) -> (Vec<LiveGroup>, BTreeMap<String, Read<StackTemplate>>) {
    let of_kind = |wanted: bool| {
        stacks.iter().filter_map(move |stack| match &stack.purpose {
            Purpose::NodeGroup { name, managed } if *managed == wanted => Some((name, stack)),
            _ => None,
        })
    };
    let templates = of_kind(true)
        .map(|(name, stack)| async { Some((name.clone(), template(aws, stack).await.read().transpose()?)) });
    let (groups, templates) =
        join!(join_all(of_kind(false).map(|(name, stack)| self_managed(aws, name, stack))), join_all(templates));
    (groups.into_iter().flatten().collect(), templates.into_iter().flatten().collect())
}

async fn template(aws: &Aws, stack: &Stack) -> Observed<StackTemplate> {
    aws.template(&stack.region, &stack.id).await.map(|text| {
        let template: Value = serde_json::from_str(&text).unwrap_or_default();
        let resources = &template["Resources"];
        let mut all = resources.as_object().into_iter().flat_map(|resources| resources.values());
        StackTemplate {
            role: resources["ManagedNodeGroup"]["Properties"]["NodeRole"].as_str().and_then(RoleArn::parse),
            owns_launch_template: all.any(|resource| resource["Type"] == "AWS::EC2::LaunchTemplate"),
        }
    })
}

/// `None` for a stack that has made no nodes, or no longer has any.
async fn self_managed(aws: &Aws, name: &str, stack: &Stack) -> Option<LiveGroup> {
    let role = match stack.outputs.get("InstanceRoleARN") {
        Some(arn) => role("cloudformation:DescribeStacks", Some(arn)),
        None if stack.outputs.is_empty()
            && (stack.status == "CREATE_IN_PROGRESS" || stack.status.starts_with("UPDATE_")) =>
        {
            let why = format!("stack {} shows no outputs while it is {}", stack.name, stack.status);
            Err(Failure::new("cloudformation:DescribeStacks", observed::Kind::Other, why))
        }
        None => {
            let profile = stack.outputs.get("InstanceProfileARN")?.rsplit('/').next()?;
            let reply = aws
                .iam("GetInstanceProfile", |iam| iam.get_instance_profile().instance_profile_name(profile).send())
                .await;
            reply.and_then(|reply| {
                role("iam:GetInstanceProfile", reply.instance_profile().and_then(|it| Some(it.roles().first()?.arn())))
            })
        }
    };
    Some(LiveGroup::new(Kind::SelfManaged, name, role))
}

fn role(action: &str, arn: Option<&str>) -> Read<RoleArn> {
    arn.and_then(RoleArn::parse).ok_or_else(|| incomplete(action))
}

fn health_issue(code: Option<&str>, message: Option<&str>) -> HealthIssue {
    HealthIssue { code: code.unwrap_or("Unknown").to_owned(), message: message.unwrap_or_default().to_owned() }
}
