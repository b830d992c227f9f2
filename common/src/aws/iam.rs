//! Reading roles and OIDC providers.

use std::collections::{BTreeMap, HashMap};

use futures::future::join_all;
use jiff::Timestamp;

use super::ahead::{Lookout, pages_ahead};
use super::{Action, Aws, incomplete, timestamp};
use crate::arn::{RoleArn, RoleKey};
use crate::issuer::Issuer;
use crate::observed::{Kind, Observed, Read};
use crate::run::background;
use crate::trust::{TrustPolicy, decode_document};

/// Up to this many `GetRole` calls take one round trip, where listing a large account takes five.
pub const FEW_ROLES: usize = 16;
const LONGEST_ROLE_NAME: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Role {
    pub arn: RoleArn,
    pub id: String,
    pub created: Timestamp,
    pub trust: TrustPolicy,
}

impl Role {
    pub fn from_sdk(action: &str, role: &aws_sdk_iam::types::Role) -> Read<Self> {
        Ok(Self {
            arn: RoleArn::parse(role.arn()).ok_or_else(|| incomplete(action))?,
            id: role.role_id().to_owned(),
            created: timestamp(role.create_date()),
            trust: TrustPolicy::parse(&decode_document(role.assume_role_policy_document().unwrap_or_default())),
        })
    }
}

pub type Roles = HashMap<RoleKey, Observed<Role>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Provider {
    pub arn: String,
    pub issuer: Issuer,
}

/// IAM's next token. A short page proves nothing; only `IsTruncated` ends a listing.
pub fn next_marker(action: &str, is_truncated: bool, marker: Option<String>) -> Read<Option<String>> {
    is_truncated
        .then(|| {
            marker
                .filter(|marker| !marker.is_empty())
                .ok_or_else(|| incomplete(action))
        })
        .transpose()
}

impl Aws {
    /// Every role of the account. The listing starts at once.
    pub fn roles(&self) -> impl Future<Output = Read<Vec<Role>>> + use<> {
        let aws = self.clone();
        background(pages_ahead(Action::ListRoles, "Marker", move |marker, lookout| {
            aws.clone().page_of_roles(marker, lookout)
        }))
    }

    async fn page_of_roles(self, marker: Option<String>, lookout: Lookout) -> Read<(Vec<Role>, Option<String>)> {
        const ACTION: &str = Action::ListRoles.as_str();
        let send = |iam: &aws_sdk_iam::Client| {
            let request = iam.list_roles().max_items(1000).set_marker(marker.clone());
            request.customize().interceptor(lookout.clone()).send()
        };
        let page = self.call_iam(Action::ListRoles, send).await?;
        let roles = page.roles.iter().map(|role| Role::from_sdk(ACTION, role));
        Ok((
            roles.collect::<Read<_>>()?,
            next_marker(ACTION, page.is_truncated, page.marker)?,
        ))
    }

    /// All that IAM says about one role, tags and last use included.
    pub async fn describe_role(&self, name: &str) -> Observed<aws_sdk_iam::types::Role> {
        let reply = self
            .call_iam(Action::GetRole, |iam| iam.get_role().role_name(name).send())
            .await;
        // IAM calls such a name invalid, where it calls others missing. No role can have it.
        if name.len() > LONGEST_ROLE_NAME && reply.as_ref().is_err_and(|failure| failure.kind == Kind::Other) {
            return Observed::Absent;
        }
        let is_that_role = |role: &aws_sdk_iam::types::Role| role.role_name().eq_ignore_ascii_case(name);
        Observed::from(reply).and_then(|reply| {
            reply
                .role
                .filter(is_that_role)
                .ok_or_else(|| Action::GetRole.incomplete())
        })
    }

    /// Looks up roles of the caller's account, in `listed` if the account has been listed already.
    /// Where one of `ListRoles` and `GetRole` is denied, the other stands in.
    pub async fn roles_named<'a>(
        &self,
        arns: impl IntoIterator<Item = &'a RoleArn>,
        listed: Option<&Read<Vec<Role>>>,
    ) -> Roles {
        let wanted: BTreeMap<_, _> = arns.into_iter().map(|arn| (arn.key(), arn.name())).collect();
        let pick = |roles: &[Role]| -> Roles {
            let mut found: Roles = wanted.keys().map(|key| (key.clone(), Observed::Absent)).collect();
            for role in roles {
                found
                    .entry(role.arn.key())
                    .and_modify(|slot| *slot = Observed::Present(role.clone()));
            }
            found
        };
        let fresh = if listed.is_none() && wanted.len() > FEW_ROLES {
            Some(self.roles().await)
        } else {
            None
        };
        let listed = listed.or(fresh.as_ref());
        match listed {
            Some(Ok(roles)) => return pick(roles),
            Some(Err(failure)) if failure.kind != Kind::Denied => {
                return wanted
                    .keys()
                    .map(|key| (key.clone(), Observed::Unreadable(failure.clone())))
                    .collect();
            }
            _ => {}
        }
        let mut found = Roles::new();
        let denied = |role: &Observed<Role>| role.failure().filter(|failure| failure.kind == Kind::Denied).cloned();
        let wanted_list: Vec<_> = wanted.iter().collect();
        // A first batch shows whether GetRole is allowed at all, before hundreds more are refused.
        let (first, rest) = wanted_list.split_at(wanted_list.len().min(FEW_ROLES));
        found.extend(self.get_roles(first).await);
        match found
            .values()
            .map(denied)
            .collect::<Option<Vec<_>>>()
            .and_then(|all| all.into_iter().min())
        {
            Some(failure) => found.extend(
                rest.iter()
                    .map(|(key, _)| ((*key).clone(), Observed::Unreadable(failure.clone()))),
            ),
            None => found.extend(self.get_roles(rest).await),
        }
        if listed.is_none()
            && found.values().any(|role| denied(role).is_some())
            && let Ok(roles) = self.roles().await
        {
            return pick(&roles);
        }
        found
    }

    async fn get_roles(&self, wanted: &[(&RoleKey, &&str)]) -> Vec<(RoleKey, Observed<Role>)> {
        let get = wanted.iter().map(|&(key, name)| async move {
            (
                key.clone(),
                self.describe_role(name)
                    .await
                    .and_then(|role| Role::from_sdk(Action::GetRole.as_str(), &role)),
            )
        });
        join_all(get).await
    }

    pub async fn providers(&self) -> Read<Vec<Provider>> {
        let reply = self
            .call_iam(Action::ListOpenIDConnectProviders, |iam| {
                iam.list_open_id_connect_providers().send()
            })
            .await?;
        let arns = reply
            .open_id_connect_provider_list()
            .iter()
            .filter_map(|provider| provider.arn());
        Ok(arns
            .filter_map(|arn| {
                Some(Provider {
                    arn: arn.to_owned(),
                    issuer: Issuer::from_provider_arn(arn)?,
                })
            })
            .collect())
    }
}
