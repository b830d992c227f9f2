//! A role that eksctl made goes with its stack, or eksctl would skip its ServiceAccount ever after.

use std::time::Duration;

use aws_sdk_cloudformation::types::{self as sdk, StackResource};
use common::aws::Aws;
use common::inventory::{Phase, Stack};
use common::observed::{Observed, Read};
use futures::try_join;
use tokio::time::{Instant, sleep};

use super::interrupt::Interrupt;
use super::{Fault, Skip, Stop, may_have_landed};
use crate::backup::{Pair, SavedStack};
use crate::decide::Deletable;
use crate::template::{INLINE_POLICY_TYPES, ROLE_TYPE, Template};

const PATIENCE: Duration = Duration::from_secs(600);

pub fn status(stack: &sdk::Stack) -> &str {
    stack.stack_status().map_or("", |status| status.as_str())
}

/// `None` once it is deleted, though it still answers to its ID then.
pub async fn live(aws: &Aws, region: &str, stack: &str) -> Read<Option<sdk::Stack>> {
    Ok(aws
        .describe_stack(region, stack)
        .await
        .read()?
        .filter(|it| status(it) != "DELETE_COMPLETE"))
}

/// The stack for the backup, provided that deleting it would delete the role and nothing else.
pub(super) async fn read(aws: &Aws, stack: &Stack, role: &str) -> Result<SavedStack, Stop> {
    let described = live(aws, &stack.region, &stack.id).await?.ok_or(Skip::StackGone)?;
    if status(&described).ends_with("IN_PROGRESS") && status(&described) != "DELETE_IN_PROGRESS" {
        return Err(Skip::StackBusy(status(&described).to_owned()).into());
    }
    let (text, resources) = try_join!(
        async { aws.template(&stack.region, &stack.id).await.read() },
        resources(aws, &stack.region, &stack.id)
    )?;
    let (text, resources) = text.zip(resources).ok_or(Skip::StackGone)?;
    let template = Template::parse(&text).ok_or(Skip::StackNotUnderstood)?;
    let is_the_role = |it: &StackResource| {
        // Should it be an ARN, the name is its last part.
        let name = it.physical_resource_id().and_then(|id| id.rsplit('/').next());
        it.resource_type() == Some(ROLE_TYPE) && name.is_some_and(|name| name.eq_ignore_ascii_case(role))
    };
    let other = resources
        .iter()
        .find(|it| !is_the_role(it) && !INLINE_POLICY_TYPES.contains(&it.resource_type().unwrap_or_default()));
    if let Some(other) = template
        .other_resource()
        .or(other.map(|it| it.logical_resource_id().unwrap_or_default()))
    {
        return Err(Skip::StackHolds(other.to_owned()).into());
    }
    if !resources.iter().any(is_the_role) {
        return Err(Skip::StackNotUnderstood.into());
    }
    if template.retains_role() {
        return Err(Skip::StackRetainsRole.into());
    }
    let pair = |key: Option<&str>, value: Option<&str>| {
        Some(Pair {
            key: key?.to_owned(),
            value: value.unwrap_or_default().to_owned(),
        })
    };
    Ok(SavedStack {
        name: stack.name.clone(),
        id: stack.id.clone(),
        template: text,
        tags: described
            .tags()
            .iter()
            .filter_map(|tag| pair(tag.key(), tag.value()))
            .collect(),
        parameters: described
            .parameters()
            .iter()
            .filter_map(|it| pair(it.parameter_key(), it.parameter_value()))
            .collect(),
        termination_protection: described.enable_termination_protection().unwrap_or_default(),
        service_role: described.role_arn.filter(|arn| !arn.is_empty()),
    })
}

pub(super) async fn delete(
    aws: &Aws,
    leave: &Deletable,
    saved: &SavedStack,
    interrupt: &Interrupt,
) -> Result<(), Fault> {
    let region = leave.stack().map_or(aws.region(), |stack| &stack.region);
    let id = &saved.id;
    let lifted = if saved.termination_protection {
        protect(aws, region, id, false).await
    } else {
        Ok(())
    };
    let requested = match lifted {
        Err(failure) if !may_have_landed(&failure) => return Err(Fault::Whole(failure)),
        Err(failure) => Err(failure),
        Ok(()) => aws
            .cloudformation(region, "DeleteStack", |client| {
                client.delete_stack().stack_name(id).send()
            })
            .await
            .map(drop),
    };
    if let Err(failure) = requested {
        let under_way = |stack: Option<sdk::Stack>| stack.is_none_or(|it| status(&it) == "DELETE_IN_PROGRESS");
        if !(may_have_landed(&failure) && live(aws, region, id).await.is_ok_and(under_way)) {
            let restored = if saved.termination_protection {
                protect(aws, region, id, true).await
            } else {
                Ok(())
            };
            return Err(match restored {
                Ok(()) => Fault::Whole(failure),
                Err(second) => Fault::HalfDone(failure, second),
            });
        }
    }
    if leave
        .stack()
        .is_some_and(|stack| stack.status.phase() == Phase::DeleteFailed)
    {
        // Or the last attempt's status could be taken for this one's.
        sleep(Duration::from_secs(2)).await;
    }
    let ended = |status: &str| ["DELETE_COMPLETE", "DELETE_FAILED"].contains(&status);
    match wait(aws, region, id, |status| ended(status) || interrupt.is_insistent()).await {
        Observed::Absent => Ok(()),
        Observed::Present(stack) if status(&stack) == "DELETE_COMPLETE" => Ok(()),
        Observed::Present(stack) if ended(status(&stack)) => {
            Err(Fault::StackFailed(why_failed(aws, region, &stack).await))
        }
        other => Err(Fault::Unfinished(other.failure().cloned())),
    }
}

pub async fn protect(aws: &Aws, region: &str, stack: &str, on: bool) -> Read<()> {
    let send = |client: &aws_sdk_cloudformation::Client| {
        client
            .update_termination_protection()
            .stack_name(stack)
            .enable_termination_protection(on)
            .send()
    };
    aws.cloudformation(region, "UpdateTerminationProtection", send)
        .await
        .map(drop)
}

/// The stack as last seen, once `done` accepts its status or ten minutes have passed.
pub async fn wait(aws: &Aws, region: &str, id: &str, done: impl Fn(&str) -> bool) -> Observed<sdk::Stack> {
    let (deadline, mut pause) = (Instant::now() + PATIENCE, Duration::from_millis(250));
    loop {
        match aws.describe_stack(region, id).await {
            Observed::Present(stack) if !done(status(&stack)) && Instant::now() < deadline => sleep(pause).await,
            seen => return seen,
        }
        pause = (pause * 2).min(Duration::from_secs(4));
    }
}

/// The stack's own reason only lists the resources that failed. Theirs say why.
pub async fn why_failed(aws: &Aws, region: &str, stack: &sdk::Stack) -> String {
    let resources = resources(aws, region, stack.stack_id().unwrap_or_default())
        .await
        .ok()
        .flatten()
        .unwrap_or_default();
    let failed = resources.iter().filter(|it| {
        it.resource_status()
            .is_some_and(|status| status.as_str().ends_with("FAILED"))
    });
    let reasons: Vec<_> = failed
        .filter_map(|it| {
            Some(format!(
                "{}: {}",
                it.logical_resource_id()?,
                it.resource_status_reason()?
            ))
        })
        .collect();
    if reasons.is_empty() {
        stack.stack_status_reason().unwrap_or("no reason was given").to_owned()
    } else {
        reasons.join("; ")
    }
}

async fn resources(aws: &Aws, region: &str, id: &str) -> Read<Option<Vec<StackResource>>> {
    let reply = aws
        .cloudformation(region, "DescribeStackResources", |client| {
            client.describe_stack_resources().stack_name(id).send()
        })
        .await;
    Observed::from(reply)
        .map(|reply| reply.stack_resources.unwrap_or_default())
        .read()
}
