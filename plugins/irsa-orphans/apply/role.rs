//! A role that has no stack: reading all of it, taking it apart, and putting it together.

use std::time::Duration;

use common::aws::iam::next_marker;
use common::aws::{Aws, pages};
use common::observed::{Failure, Kind, Observed, Read};
use common::trust::decode_document;
use futures::future::try_join_all;
use futures::try_join;

use super::{Fault, may_have_landed};
use crate::backup::{Pair, SavedRole};
use crate::decide::Deletable;
use common::inventory::RoleDetails as Details;

/// IAM's reads trail its writes, so a role can seem to have policies just after it lost them.
const CONFLICT_PAUSES: [u64; 4] = [200, 500, 1000, 2000];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy<'a> {
    Inline { name: &'a str, document: &'a str },
    Attached(&'a str),
}

impl SavedRole {
    pub fn policies(&self) -> impl Iterator<Item = Policy<'_>> {
        let inline = self
            .inline_policies
            .iter()
            .map(|(name, document)| Policy::Inline { name, document });
        inline.chain(self.attached_policies.iter().map(|arn| Policy::Attached(arn)))
    }

    /// By name alone.
    pub fn has(&self, policy: Policy<'_>) -> bool {
        match policy {
            Policy::Inline { name, .. } => self.inline_policies.contains_key(name),
            Policy::Attached(arn) => self.attached_policies.contains(arn),
        }
    }
}

impl Policy<'_> {
    pub async fn add(self, aws: &Aws, role: &str) -> Read<()> {
        match self {
            Self::Inline { name, document } => aws
                .iam("PutRolePolicy", |iam| {
                    iam.put_role_policy()
                        .role_name(role)
                        .policy_name(name)
                        .policy_document(document)
                        .send()
                })
                .await
                .map(drop),
            Self::Attached(arn) => aws
                .iam("AttachRolePolicy", |iam| {
                    iam.attach_role_policy().role_name(role).policy_arn(arn).send()
                })
                .await
                .map(drop),
        }
    }

    /// A managed policy is only detached, never deleted.
    pub async fn remove(self, aws: &Aws, role: &str) -> Read<()> {
        let removed = match self {
            Self::Inline { name, .. } => aws
                .iam("DeleteRolePolicy", |iam| {
                    iam.delete_role_policy().role_name(role).policy_name(name).send()
                })
                .await
                .map(drop),
            Self::Attached(arn) => aws
                .iam("DetachRolePolicy", |iam| {
                    iam.detach_role_policy().role_name(role).policy_arn(arn).send()
                })
                .await
                .map(drop),
        };
        Observed::from(removed).read().map(drop)
    }
}

/// `GetRole` comes last, so that what is checked before a deletion is as fresh as can be.
pub async fn read(aws: &Aws, name: &str) -> Observed<(Details, SavedRole)> {
    let (inline, attached) = match try_join!(inline_policies(aws, name), attached_policies(aws, name)) {
        Ok(policies) => policies,
        Err(failure) => return Observed::from(Err(failure)),
    };
    aws.describe_role(name).await.and_then(|role| {
        let details = common::read::role_details(&role)?;
        let saved = SavedRole {
            arn: details.role.arn.clone(),
            id: details.role.id.clone(),
            trust_policy: decode_document(role.assume_role_policy_document().unwrap_or_default()).into_owned(),
            description: role.description.clone(),
            max_session_duration: role.max_session_duration,
            permissions_boundary: role
                .permissions_boundary()
                .and_then(|it| it.permissions_boundary_arn.clone()),
            tags: role
                .tags()
                .iter()
                .map(|tag| Pair {
                    key: tag.key.clone(),
                    value: tag.value.clone(),
                })
                .collect(),
            inline_policies: inline.into_iter().collect(),
            attached_policies: attached.into_iter().collect(),
        };
        Ok((details, saved))
    })
}

async fn inline_policies(aws: &Aws, role: &str) -> Read<Vec<(String, String)>> {
    const ACTION: &str = "iam:ListRolePolicies";
    let names = pages(ACTION, |marker| async move {
        let page = aws
            .iam("ListRolePolicies", |iam| {
                iam.list_role_policies()
                    .role_name(role)
                    .set_marker(marker.clone())
                    .send()
            })
            .await?;
        Ok((page.policy_names, next_marker(ACTION, page.is_truncated, page.marker)?))
    })
    .await?;
    let documents = names.into_iter().map(|name| async move {
        let reply = aws
            .iam("GetRolePolicy", |iam| {
                iam.get_role_policy().role_name(role).policy_name(&name).send()
            })
            .await;
        // A policy that vanishes means that somebody else is at work, not that the role is gone.
        let reply = reply.map_err(|failure| {
            if failure.kind == Kind::NotFound {
                Failure {
                    kind: Kind::Conflict,
                    ..failure
                }
            } else {
                failure
            }
        })?;
        Ok((name, decode_document(&reply.policy_document).into_owned()))
    });
    try_join_all(documents).await
}

async fn attached_policies(aws: &Aws, role: &str) -> Read<Vec<String>> {
    const ACTION: &str = "iam:ListAttachedRolePolicies";
    pages(ACTION, |marker| async move {
        let send = |iam: &aws_sdk_iam::Client| {
            iam.list_attached_role_policies()
                .role_name(role)
                .set_marker(marker.clone())
                .send()
        };
        let page = aws.iam("ListAttachedRolePolicies", send).await?;
        let arns = page
            .attached_policies
            .into_iter()
            .flatten()
            .filter_map(|policy| policy.policy_arn);
        Ok((arns.collect(), next_marker(ACTION, page.is_truncated, page.marker)?))
    })
    .await
}

/// An instance profile that holds the role, which would make `DeleteRole` fail at the very end.
pub async fn instance_profile(aws: &Aws, role: &str) -> Observed<Option<String>> {
    const ACTION: &str = "iam:ListInstanceProfilesForRole";
    let names = pages(ACTION, |marker| async move {
        let send = |iam: &aws_sdk_iam::Client| {
            iam.list_instance_profiles_for_role()
                .role_name(role)
                .set_marker(marker.clone())
                .send()
        };
        let page = aws.iam("ListInstanceProfilesForRole", send).await?;
        let names = page
            .instance_profiles
            .into_iter()
            .map(|profile| profile.instance_profile_name);
        Ok((names.collect(), next_marker(ACTION, page.is_truncated, page.marker)?))
    });
    Observed::from(names.await).map(|names| names.into_iter().next())
}

/// Removes only what is in the backup. If any step fails, what was removed is put back.
pub(super) async fn delete(aws: &Aws, leave: &Deletable, saved: &SavedRole) -> Result<(), Fault> {
    let name = leave.role().arn.name();
    let mut touched = Vec::new();
    let dismantle = async {
        for policy in saved.policies() {
            let removed = policy.remove(aws, name).await;
            // Without an answer, it may have been removed all the same.
            if removed.as_ref().map_or_else(may_have_landed, |()| true) {
                touched.push(policy);
            }
            removed?;
        }
        delete_role(aws, name).await
    };
    let Err(failure) = dismantle.await else { return Ok(()) };
    if may_have_landed(&failure) && aws.describe_role(name).await == Observed::Absent {
        return Ok(());
    }
    match add_all(aws, name, touched).await {
        Ok(()) => Err(Fault::Whole(failure)),
        Err(second) => Err(Fault::HalfDone(failure, second)),
    }
}

/// Tries every one, and reports the first that failed.
pub async fn add_all(aws: &Aws, role: &str, policies: impl IntoIterator<Item = Policy<'_>>) -> Read<()> {
    let mut result = Ok(());
    for policy in policies {
        result = result.and(policy.add(aws, role).await);
    }
    result
}

async fn delete_role(aws: &Aws, name: &str) -> Read<()> {
    let mut pauses = CONFLICT_PAUSES.into_iter();
    loop {
        match (
            Observed::from(
                aws.iam("DeleteRole", |iam| iam.delete_role().role_name(name).send())
                    .await,
            )
            .read(),
            pauses.next(),
        ) {
            (Err(failure), Some(pause)) if failure.kind == Kind::Conflict => {
                tokio::time::sleep(Duration::from_millis(pause)).await
            }
            (result, _) => return result.map(drop),
        }
    }
}
