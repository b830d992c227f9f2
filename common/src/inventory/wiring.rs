//! How a pod or template is set up for AWS, beyond its role.

use super::Platform;
use crate::service_account::resembles_role_annotation;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wiring {
    /// Of the token that `AWS_WEB_IDENTITY_TOKEN_FILE` leads to, if that is a projected one.
    pub token_audience: Option<String>,
    /// That variable names the file that the webhook mounts.
    pub reads_webhook_token: bool,
    pub mounts_sts_token: bool,
    /// Only where the object itself tells.
    pub platform: Option<Platform>,
    /// Each with its container's name.
    pub oddities: Box<[(String, Oddity)]>,
    pub misplaced_key: Option<Box<MisplacedKey>>,
}

/// The rules of `explain` must judge each of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Oddity {
    /// The webhook adds neither of its two variables to a container that has one.
    RoleWithoutToken,
    TokenWithoutRole,
    /// Both are set, but no volume holds the token's file.
    TokenNotMounted {
        is_where_the_webhook_mounts: bool,
    },
    StaticKeys {
        is_optional: bool,
    },
}

/// The role's annotation, or a near miss of it, where the webhook does not look.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MisplacedKey {
    pub key: String,
    pub value: String,
    pub is_label: bool,
}

impl MisplacedKey {
    /// One with an empty value asks for no role, so it is no mistake.
    pub fn among<'a>(entries: impl IntoIterator<Item = (&'a String, &'a String)>, is_label: bool) -> Option<Self> {
        let (key, value) = entries
            .into_iter()
            .find(|(key, value)| !value.is_empty() && resembles_role_annotation(key))?;
        Some(Self {
            key: key.clone(),
            value: value.clone(),
            is_label,
        })
    }
}
