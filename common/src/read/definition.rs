//! All of one role: for a backup, or to compare it with one.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_iam::Client;
use futures::future::try_join_all;
use futures::join;

use super::AccountReader;
use crate::aws::iam::next_marker;
use crate::aws::{Action, pages};
use crate::inventory::{Pair, PolicyId, Role, RoleDefinition};
use crate::observed::{Failure, Kind, Observed, Read};
use crate::trust::decode_document;

impl AccountReader {
    /// `GetRole` comes first and alone, so that the absence of a role takes no other right to see.
    pub async fn role_definition(&self, name: &str) -> Observed<RoleDefinition> {
        match self.0.describe_role(name).await {
            Observed::Present(role) => self.define(role).await.into(),
            Observed::Absent => Observed::Absent,
            Observed::Unreadable(failure) => Observed::Unreadable(failure),
        }
    }

    /// Which policies a role has, without their text.
    pub async fn role_policies(&self, role: &str) -> Observed<BTreeSet<PolicyId>> {
        // Both are waited for, so that the failure that is shown does not depend on which reply came first.
        let (names, arns) = join!(self.inline_policy_names(role), self.attached_policies(role));
        let listings = names.and_then(|names| Ok((names, arns?)));
        Observed::from(listings).map(|(names, arns)| {
            let inline = names.into_iter().map(PolicyId::Inline);
            inline.chain(arns.into_iter().map(PolicyId::Attached)).collect()
        })
    }

    /// The names of the instance profiles that hold a role.
    pub async fn instance_profiles(&self, role: &str) -> Observed<Vec<String>> {
        const ACTION: Action = Action::ListInstanceProfilesForRole;
        let names = pages(ACTION.as_str(), |marker| async move {
            let send = |iam: &Client| {
                iam.list_instance_profiles_for_role()
                    .role_name(role)
                    .set_marker(marker.clone())
                    .send()
            };
            let page = self.0.call_iam(ACTION, send).await?;
            let names = page.instance_profiles.into_iter().map(|it| it.instance_profile_name);
            Ok((
                names.collect(),
                next_marker(ACTION.as_str(), page.is_truncated, page.marker)?,
            ))
        });
        names.await.into()
    }

    async fn define(&self, described: aws_sdk_iam::types::Role) -> Read<RoleDefinition> {
        let role = Role::from_sdk(Action::GetRole.as_str(), &described)?;
        let name = role.arn.name();
        let (inline_policies, attached) = join!(self.inline_policies(name), self.attached_policies(name));
        let tags = described.tags.into_iter().flatten();
        Ok(RoleDefinition {
            trust_policy: role.trust.document().to_owned(),
            arn: role.arn,
            id: role.id,
            description: described.description,
            max_session_duration: described.max_session_duration,
            max_signin_session_duration: described.max_signin_session_duration,
            permissions_boundary: described
                .permissions_boundary
                .and_then(|it| it.permissions_boundary_arn),
            tags: tags
                .map(|tag| Pair {
                    key: tag.key,
                    value: tag.value,
                })
                .collect(),
            inline_policies: inline_policies?,
            attached_policies: attached?.into_iter().collect(),
        })
    }

    async fn inline_policies(&self, role: &str) -> Read<BTreeMap<String, String>> {
        let names = self.inline_policy_names(role).await?;
        let documents = try_join_all(names.iter().map(|name| self.inline_policy(role, name))).await?;
        Ok(names.into_iter().zip(documents).collect())
    }

    async fn inline_policy(&self, role: &str, name: &str) -> Read<String> {
        let send = |iam: &Client| iam.get_role_policy().role_name(role).policy_name(name).send();
        match self.0.call_iam(Action::GetRolePolicy, send).await {
            Ok(reply) => Ok(decode_document(&reply.policy_document).into_owned()),
            // A policy that vanishes means that somebody else is at work, and not that the role is gone.
            Err(failure) if failure.kind == Kind::NotFound => Err(Failure {
                kind: Kind::Conflict,
                ..failure
            }),
            Err(failure) => Err(failure),
        }
    }

    async fn inline_policy_names(&self, role: &str) -> Read<Vec<String>> {
        const ACTION: Action = Action::ListRolePolicies;
        let names = pages(ACTION.as_str(), |marker| async move {
            let send = |iam: &Client| {
                iam.list_role_policies()
                    .role_name(role)
                    .set_marker(marker.clone())
                    .send()
            };
            let page = self.0.call_iam(ACTION, send).await?;
            Ok((
                page.policy_names,
                next_marker(ACTION.as_str(), page.is_truncated, page.marker)?,
            ))
        });
        names.await
    }

    async fn attached_policies(&self, role: &str) -> Read<Vec<String>> {
        const ACTION: Action = Action::ListAttachedRolePolicies;
        let arns = pages(ACTION.as_str(), |marker| async move {
            let send = |iam: &Client| {
                iam.list_attached_role_policies()
                    .role_name(role)
                    .set_marker(marker.clone())
                    .send()
            };
            let page = self.0.call_iam(ACTION, send).await?;
            let arns = page
                .attached_policies
                .into_iter()
                .flatten()
                .filter_map(|it| it.policy_arn);
            Ok((
                arns.collect(),
                next_marker(ACTION.as_str(), page.is_truncated, page.marker)?,
            ))
        });
        arns.await
    }
}
