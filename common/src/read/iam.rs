//! Roles and OIDC providers.

use std::collections::BTreeMap;

use aws_sdk_iam::operation::get_open_id_connect_provider::GetOpenIdConnectProviderOutput;
use futures::FutureExt;

use super::AccountReader;
use crate::arn::{RoleArn, RoleKey};
use crate::aws::iam::FEW_ROLES;
use crate::aws::{Action, timestamp};
use crate::inventory::{ContextProvider, Listing, Provider, ProviderDefinition, Role, RoleDetails};
use crate::observed::Observed;
use crate::run::background;

impl AccountReader {
    /// Whether looking up so many roles by name is quicker than listing the account.
    pub fn is_quicker_by_name(count: usize) -> bool {
        count <= FEW_ROLES
    }

    pub fn roles(&self) -> impl Future<Output = Listing<BTreeMap<RoleKey, Role>>> + use<> {
        let by_key = |roles: Vec<Role>| roles.into_iter().map(|role| (role.arn.key(), role)).collect();
        background(self.0.roles().map(move |roles| Listing::from(roles).map(by_key)))
    }

    /// Looks up roles of this account: in `listed` if that is whole, and else by whichever call is allowed.
    pub async fn roles_named<'a>(
        &self,
        arns: impl IntoIterator<Item = &'a RoleArn>,
        listed: &Listing<BTreeMap<RoleKey, Role>>,
    ) -> BTreeMap<RoleKey, Observed<Role>> {
        let listed = match listed {
            Listing::Whole(roles) => {
                let found = |key: &RoleKey| roles.get(key).cloned().map_or(Observed::Absent, Observed::Present);
                let keys = arns.into_iter().map(RoleArn::key);
                return keys.map(|key| (key.clone(), found(&key))).collect();
            }
            Listing::Unreadable(failure) => Some(Err(failure.clone())),
            Listing::NotRead => None,
        };
        self.0.roles_named(arns, listed.as_ref()).await.into_iter().collect()
    }

    /// For a deletion, which rests on the record of the role's use. A reply without one is a failed read.
    pub async fn role_details(&self, name: &str) -> Observed<RoleDetails> {
        self.describe_role(name).await.and_then(|details| {
            if details.is_use_known {
                Ok(details)
            } else {
                Err(Action::GetRole.incomplete())
            }
        })
    }

    /// The same for whoever can do without that record.
    #[cfg(feature = "unstable")]
    pub async fn role_with_tags(&self, name: &str) -> Observed<RoleDetails> {
        self.describe_role(name).await
    }

    async fn describe_role(&self, name: &str) -> Observed<RoleDetails> {
        self.0.describe_role(name).await.and_then(|role| {
            // It is there, and empty, for a role that was never used.
            let record = role.role_last_used();
            Ok(RoleDetails {
                role: Role::from_sdk(Action::GetRole.as_str(), &role)?,
                tags: tags(role.tags()),
                last_used: record.and_then(|it| it.last_used_date()).map(timestamp),
                is_use_known: record.is_some(),
            })
        })
    }

    /// As IAM spells it, with its path.
    #[cfg(feature = "unstable")]
    pub async fn user_arn(&self, name: &str) -> Observed<String> {
        let reply = self
            .0
            .call_iam(Action::GetUser, |iam| iam.get_user().user_name(name).send());
        Observed::from(reply.await)
            .and_then(|reply| reply.user.map(|it| it.arn).ok_or_else(|| Action::GetUser.incomplete()))
    }

    pub fn providers(&self) -> impl Future<Output = Listing<Vec<Provider>>> + use<> {
        let aws = self.0.clone();
        background(async move { aws.providers().await.into() })
    }

    pub async fn provider_tags(&self, provider: &Provider) -> Observed<BTreeMap<String, String>> {
        self.describe_provider(provider).await.map(|reply| tags(reply.tags()))
    }

    /// The audiences that STS takes in this provider's tokens.
    pub async fn provider_audiences(&self, provider: &Provider) -> Observed<Vec<String>> {
        let described = self.describe_provider(provider).await;
        described.and_then(|reply| {
            reply
                .client_id_list
                .ok_or_else(|| Action::GetOpenIDConnectProvider.incomplete())
        })
    }

    pub async fn provider_definition(&self, provider: &Provider) -> Observed<ProviderDefinition> {
        self.describe_provider(provider).await.and_then(|reply| {
            let incomplete = || Action::GetOpenIDConnectProvider.incomplete();
            Ok(ProviderDefinition {
                arn: provider.arn.clone(),
                url: format!(
                    "https://{}",
                    reply.url().ok_or_else(incomplete)?.trim_start_matches("https://")
                ),
                created: timestamp(reply.create_date().ok_or_else(incomplete)?),
                tags: tags(reply.tags()),
                context_provider: reply.context_provider().map(|it| ContextProvider {
                    subject_source_key: it.subject_source_key.clone(),
                    subject_type_value: it.subject_type_value.clone(),
                    subject_type_source_key: it.subject_type_source_key.clone(),
                    keys: it
                        .key_definition_list()
                        .iter()
                        .map(|key| (key.source_key.clone(), key.target_key.clone()))
                        .collect(),
                }),
                audiences: reply.client_id_list.ok_or_else(incomplete)?.into_iter().collect(),
                thumbprints: reply.thumbprint_list.into_iter().flatten().collect(),
                identity_center_instance_arn: reply.identity_center_instance_arn,
            })
        })
    }

    async fn describe_provider(&self, provider: &Provider) -> Observed<GetOpenIdConnectProviderOutput> {
        let reply = self.0.call_iam(Action::GetOpenIDConnectProvider, |iam| {
            iam.get_open_id_connect_provider()
                .open_id_connect_provider_arn(&provider.arn)
                .send()
        });
        reply.await.into()
    }

    /// Absent if the profile is, or if it holds no role.
    pub async fn instance_profile_role(&self, profile: &str) -> Observed<RoleArn> {
        const ACTION: Action = Action::GetInstanceProfile;
        let reply = self.0.call_iam(ACTION, |iam| {
            iam.get_instance_profile().instance_profile_name(profile).send()
        });
        let role = Observed::from(reply.await).map(|reply| reply.instance_profile?.roles.into_iter().next());
        match role {
            Observed::Present(None) => Observed::Absent,
            role => role.and_then(|role| {
                role.and_then(|it| RoleArn::parse(it.arn()))
                    .ok_or_else(|| ACTION.incomplete())
            }),
        }
    }
}

fn tags(tags: &[aws_sdk_iam::types::Tag]) -> BTreeMap<String, String> {
    tags.iter().map(|tag| (tag.key.clone(), tag.value.clone())).collect()
}
