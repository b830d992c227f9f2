//! The writes of an undo.

use std::time::Duration;

use aws_sdk_cloudformation::types as cloudformation;
use aws_sdk_iam::types as iam;
use common::aws::Aws;
use common::error::{Error, Result};
use common::observed::{Kind, Read};
use common::output::terminal::Progress;
use serde_json::Value;

use super::Step;
use super::marker::{Earlier, Marker};
use crate::apply::role::{self, Policy};
use crate::apply::{may_have_landed, stack};
use crate::backup::{Backup, Pair, SavedRole, SavedStack};
use crate::template::Template;

/// IAM's reads trail its writes.
const VISIBILITY_PAUSES: [u64; 5] = [0, 500, 1000, 2000, 4000];

pub async fn apply(aws: &Aws, backup: &Backup, marker: &Marker, step: &Step) -> Result<()> {
    let _progress = Progress::start("Bringing the role back");
    let saved = &backup.role;
    let new_stack = match step {
        Step::Nothing => return Ok(()),
        Step::Refill { now, protect } => {
            role::add_all(
                aws,
                saved.arn.name(),
                saved.policies().filter(|policy| !now.has(*policy)),
            )
            .await?;
            if let Some(stack) = backup.stack.as_ref().filter(|_| *protect) {
                stack::protect(aws, &backup.region, &stack.id, true).await?;
            }
            return Ok(());
        }
        Step::Finish(stack) => stack.clone(),
        Step::Create { with_stack } => {
            marker.write(Some(&Earlier::Began));
            let created = match backup.stack.as_ref().filter(|_| *with_stack) {
                Some(stack) => create_stack(aws, stack, saved).await,
                None => create_role(aws, saved).await.map(|()| None),
            };
            created.inspect_err(|failure| {
                // "It exists already" can be the answer to a retry of our own call.
                if !may_have_landed(failure) && failure.kind != Kind::Conflict {
                    marker.write(None);
                }
            })?
        }
    };
    if let Some(id) = new_stack {
        await_stack(aws, &id).await?;
    }
    let now = await_role(aws, saved.arn.name()).await?;
    marker.write(Some(&Earlier::Created(now.id.clone())));
    converge(aws, saved, &now).await?;
    marker.write(Some(&Earlier::Finished(now.id)));
    Ok(())
}

/// AWS sets the `aws:` tags itself, and refuses them from others.
fn settable(tags: &[Pair]) -> impl Iterator<Item = &Pair> {
    tags.iter().filter(|tag| !tag.key.starts_with("aws:"))
}

fn role_tags(saved: &SavedRole) -> Option<Vec<iam::Tag>> {
    let tags: Vec<_> = settable(&saved.tags)
        .filter_map(|tag| iam::Tag::builder().key(&tag.key).value(&tag.value).build().ok())
        .collect();
    (!tags.is_empty()).then_some(tags)
}

async fn create_role(aws: &Aws, saved: &SavedRole) -> Read<()> {
    let send = |client: &aws_sdk_iam::Client| {
        client
            .create_role()
            .role_name(saved.arn.name())
            .path(saved.arn.path())
            .assume_role_policy_document(&saved.trust_policy)
            .set_description(saved.description.clone())
            .set_max_session_duration(saved.max_session_duration)
            .set_permissions_boundary(saved.permissions_boundary.clone())
            .set_tags(role_tags(saved))
            .send()
    };
    aws.iam("CreateRole", send).await.map(drop)
}

/// The new stack's ID.
async fn create_stack(aws: &Aws, saved: &SavedStack, role: &SavedRole) -> Read<Option<String>> {
    let template = Template::parse(&saved.template).map(|template| template.pinned_to(role).to_string());
    let tag = |tag: &Pair| cloudformation::Tag::builder().key(&tag.key).value(&tag.value).build();
    let parameter = |it: &Pair| {
        cloudformation::Parameter::builder()
            .parameter_key(&it.key)
            .parameter_value(&it.value)
            .build()
    };
    let send = |client: &aws_sdk_cloudformation::Client| {
        client
            .create_stack()
            .stack_name(&saved.name)
            .set_template_body(template.clone())
            .set_tags(Some(settable(&saved.tags).map(tag).collect()))
            .set_parameters((!saved.parameters.is_empty()).then(|| saved.parameters.iter().map(parameter).collect()))
            .capabilities(cloudformation::Capability::CapabilityNamedIam)
            .enable_termination_protection(saved.termination_protection)
            .set_role_arn(saved.service_role.clone())
            .send()
    };
    let reply = aws.cloudformation(aws.region(), "CreateStack", send).await?;
    Ok(reply.stack_id.or(Some(saved.name.clone())))
}

async fn await_stack(aws: &Aws, id: &str) -> Result<()> {
    let seen = stack::wait(aws, aws.region(), id, |status| status != "CREATE_IN_PROGRESS")
        .await
        .read()?;
    let seen = seen.ok_or_else(|| Error::new("the new stack has vanished"))?;
    match stack::status(&seen) {
        "CREATE_COMPLETE" => Ok(()),
        "CREATE_IN_PROGRESS" => Err(Error::new("the new stack is still being created")),
        status => Err(Error::new(format!(
            "the new stack is {status}: {}",
            stack::why_failed(aws, aws.region(), &seen).await
        ))
        .hint("delete that stack to try it again; while it stands, the role comes back without a stack")),
    }
}

async fn await_role(aws: &Aws, name: &str) -> Result<SavedRole> {
    for pause in VISIBILITY_PAUSES {
        tokio::time::sleep(Duration::from_millis(pause)).await;
        if let Some((_, role)) = role::read(aws, name).await.read()? {
            return Ok(role);
        }
    }
    Err(Error::new(format!("IAM does not show the new role {name} yet")))
}

/// Makes a new role what the old one was, which may not be what its template says.
async fn converge(aws: &Aws, saved: &SavedRole, now: &SavedRole) -> Read<()> {
    let name = saved.arn.name();
    let same = |a: &str, b: &str| serde_json::from_str::<Value>(a).ok() == serde_json::from_str::<Value>(b).ok();
    if !same(&saved.trust_policy, &now.trust_policy) {
        let send = |iam: &aws_sdk_iam::Client| {
            iam.update_assume_role_policy()
                .role_name(name)
                .policy_document(&saved.trust_policy)
                .send()
        };
        aws.iam("UpdateAssumeRolePolicy", send).await?;
    }
    let description = |role: &SavedRole| role.description.clone().unwrap_or_default();
    if description(saved) != description(now) || saved.max_session_duration != now.max_session_duration {
        let send = |iam: &aws_sdk_iam::Client| {
            iam.update_role()
                .role_name(name)
                .description(description(saved))
                .set_max_session_duration(saved.max_session_duration)
                .send()
        };
        aws.iam("UpdateRole", send).await?;
    }
    if settable(&saved.tags).any(|tag| !now.tags.contains(tag)) {
        aws.iam("TagRole", |iam| {
            iam.tag_role().role_name(name).set_tags(role_tags(saved)).send()
        })
        .await?;
    }
    for surplus in now.policies().filter(|policy| !saved.has(*policy)) {
        surplus.remove(aws, name).await?;
    }
    let lacking = saved.policies().filter(|policy| match policy {
        Policy::Inline { name, document } => !now.inline_policies.get(*name).is_some_and(|live| same(live, document)),
        Policy::Attached(_) => !now.has(*policy),
    });
    role::add_all(aws, name, lacking).await
}
