//! One stack, made by anyone, by its name or ID.

use aws_sdk_cloudformation::Client;
use aws_sdk_cloudformation::types as sdk;

use super::AccountReader;
use crate::aws::Action;
use crate::inventory::{Pair, Phase, Resource, StackState, StackStatus};
use crate::observed::{Observed, Read};

impl AccountReader {
    /// A deleted stack is absent, though it still answers to its ID.
    pub async fn stack_state(&self, region: &str, stack: &str) -> Observed<StackState> {
        match self.0.describe_stack(region, stack).await.map(state) {
            Observed::Present(state) if state.status.phase() == Phase::Deleted => Observed::Absent,
            other => other,
        }
    }

    /// The template as it was submitted.
    pub async fn template(&self, region: &str, id: &str) -> Observed<String> {
        self.0.template(region, id).await
    }

    pub async fn stack_resources(&self, region: &str, id: &str) -> Observed<Vec<Resource>> {
        let send = |client: &Client| client.describe_stack_resources().stack_name(id).send();
        let reply = self
            .0
            .call_cloudformation(region, Action::DescribeStackResources, send)
            .await;
        Observed::from(reply).map(|reply| reply.stack_resources().iter().map(resource).collect())
    }

    /// Why the last change of a stack failed. Its own reason only lists the resources, and a roll-back wipes theirs.
    pub async fn failure_events(&self, region: &str, id: &str) -> Read<Vec<String>> {
        let send = |client: &Client| client.describe_stack_events().stack_name(id).send();
        let reply = self
            .0
            .call_cloudformation(region, Action::DescribeStackEvents, send)
            .await?;
        // The newest come first, and a role's stack has few, so one page is enough.
        let of_last_change = reply.stack_events().iter().take_while(|event| !starts_a_change(event));
        let mut reasons: Vec<_> = of_last_change.filter_map(failure_of_event).collect();
        reasons.reverse();
        Ok(reasons)
    }

    /// The most exact reason that this identity may read.
    pub async fn why_stack_failed(&self, region: &str, stack: &StackState) -> String {
        let mut reasons = self.failure_events(region, &stack.id).await.unwrap_or_default();
        if reasons.is_empty()
            && let Observed::Present(resources) = self.stack_resources(region, &stack.id).await
        {
            reasons.extend(
                resources
                    .into_iter()
                    .filter_map(|it| Some(format!("{}: {}", it.logical_id, it.failure?))),
            );
        }
        if reasons.is_empty() {
            reasons.push(
                stack
                    .status_reason
                    .clone()
                    .unwrap_or("CloudFormation gives no reason".to_owned()),
            );
        }
        reasons.join("; ")
    }
}

fn is_about_the_stack(event: &sdk::StackEvent) -> bool {
    event.physical_resource_id() == event.stack_id()
}

fn starts_a_change(event: &sdk::StackEvent) -> bool {
    is_about_the_stack(event) && event.resource_status_reason() == Some("User Initiated")
}

fn failure_of_event(event: &sdk::StackEvent) -> Option<String> {
    let reason = reason_if_failed(event.resource_status(), event.resource_status_reason())?;
    let is_a_cause = !is_about_the_stack(event) && !reason.ends_with("cancelled");
    is_a_cause.then(|| format!("{}: {reason}", event.logical_resource_id().unwrap_or_default()))
}

fn reason_if_failed(status: Option<&sdk::ResourceStatus>, reason: Option<&str>) -> Option<String> {
    status?.as_str().ends_with("FAILED").then_some(reason?.to_owned())
}

fn resource(described: &sdk::StackResource) -> Resource {
    Resource {
        logical_id: described.logical_resource_id().unwrap_or_default().to_owned(),
        physical_id: described.physical_resource_id().unwrap_or_default().to_owned(),
        kind: described.resource_type().unwrap_or_default().to_owned(),
        failure: reason_if_failed(described.resource_status(), described.resource_status_reason()),
    }
}

fn pair(key: Option<&str>, value: Option<&str>) -> Option<Pair> {
    Some(Pair {
        key: key?.to_owned(),
        value: value.unwrap_or_default().to_owned(),
    })
}

pub(super) fn tags(stack: &sdk::Stack) -> Vec<Pair> {
    stack
        .tags()
        .iter()
        .filter_map(|tag| pair(tag.key(), tag.value()))
        .collect()
}

fn state(stack: sdk::Stack) -> StackState {
    let parameters = stack.parameters().iter();
    StackState {
        status: StackStatus::new(stack.stack_status().map_or("", |status| status.as_str())),
        is_protected: stack.enable_termination_protection().unwrap_or_default(),
        tags: tags(&stack),
        parameters: parameters
            .filter_map(|it| pair(it.parameter_key(), it.parameter_value()))
            .collect(),
        name: stack.stack_name.unwrap_or_default(),
        id: stack.stack_id.unwrap_or_default(),
        status_reason: stack.stack_status_reason.filter(|reason| !reason.is_empty()),
        service_role: stack.role_arn.filter(|arn| !arn.is_empty()),
    }
}
