//! What the stack of a node group says about its role.

use common::arn::RoleArn;
use common::inventory::{Phase, Stack, StackStatus};
use common::observed::{Failure, Kind};
use common::without_gaps;
use serde_json::Value;

/// A managed group's.
#[derive(Clone, Debug)]
pub struct StackTemplate {
    pub role: Option<RoleArn>,
    pub owns_launch_template: bool,
    /// What else it made that a launch template can name, in words.
    pub owns_too: Vec<&'static str>,
}

/// eksctl skips a group whose stack exists, even if that has failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailedStack {
    pub kind: crate::nodes::Kind,
    pub group: String,
    pub id: String,
    pub status: StackStatus,
    /// CloudFormation's own.
    pub reason: String,
}

pub fn has_failed(stack: &Stack) -> bool {
    matches!(stack.status.phase(), Phase::NeverCreated | Phase::DeleteFailed)
}

without_gaps!(StackTemplate);

impl StackTemplate {
    pub fn parse(text: &str) -> Self {
        let template: Value = serde_json::from_str(text).unwrap_or_default();
        let resources = &template["Resources"];
        let owns = |kind: &str| {
            resources
                .as_object()
                .is_some_and(|all| all.values().any(|resource| resource["Type"] == kind))
        };
        let nameable = [
            ("AWS::EC2::SecurityGroup", "security group"),
            ("AWS::EC2::PlacementGroup", "placement group"),
        ];
        Self {
            role: resources["ManagedNodeGroup"]["Properties"]["NodeRole"]
                .as_str()
                .and_then(RoleArn::parse),
            owns_launch_template: owns("AWS::EC2::LaunchTemplate"),
            owns_too: nameable
                .into_iter()
                .filter(|(kind, _)| owns(kind))
                .map(|(_, words)| words)
                .collect(),
        }
    }
}

/// Where a self-managed group's role is to be found.
pub enum RoleSource<'a> {
    Output(RoleArn),
    InstanceProfile(&'a str),
    Hidden(Failure),
}

/// `None` for a stack that has made no nodes, or no longer has any.
pub fn role_source(stack: &Stack) -> Option<RoleSource<'_>> {
    let hidden = |why: String| RoleSource::Hidden(Failure::new("cloudformation:DescribeStacks", Kind::Other, why));
    if let Some(text) = stack.outputs.get("InstanceRoleARN") {
        let not_an_arn = || hidden(format!("stack {} gives no role ARN as InstanceRoleARN", stack.name));
        return Some(RoleArn::parse(text).map_or_else(not_an_arn, RoleSource::Output));
    }
    if stack.outputs.is_empty() && matches!(stack.status.phase(), Phase::Creating | Phase::Changing) {
        return Some(hidden(format!(
            "stack {} shows no outputs while it is {}",
            stack.name, stack.status
        )));
    }
    stack
        .outputs
        .get("InstanceProfileARN")?
        .rsplit('/')
        .next()
        .map(RoleSource::InstanceProfile)
}
