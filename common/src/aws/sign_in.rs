//! The credentials and settings of a run, and who it is to AWS.

use std::time::Duration;

use aws_config::Region;
use aws_config::identity::IdentityCache;
use aws_config::retry::RetryConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::timeout::TimeoutConfig;
use aws_credential_types::provider::SharedCredentialsProvider;

use super::mfa::Exported;
use super::profile::{self, Profile, has_keys_in_environment};
use super::{Action, Aws, ca_bundle};
use crate::arn::{Account, RoleArn};
use crate::error::{Error, Result};
use crate::observed::Read;

/// CloudTrail shows it for a role that the plugins assume.
pub(crate) const SESSION_NAME: &str = "kubectl-eks-plugins";

/// Where the credentials come from.
#[derive(Clone, Default)]
pub(super) struct Origin {
    /// The one that a flag or the kubeconfig chose.
    pub profile: Option<String>,
    /// Whether it outranks keys in the environment.
    pub profile_is_named: bool,
    /// Assumed with those credentials.
    pub role: Option<RoleArn>,
}

pub(super) struct Caller {
    arn: String,
    account: Account,
}

/// The SDK's three attempts do not outlast a throttled STS.
pub(super) fn retries_of_providers() -> RetryConfig {
    RetryConfig::standard()
        .with_max_attempts(8)
        .with_initial_backoff(Duration::from_millis(100))
        .with_max_backoff(Duration::from_secs(2))
}

impl Aws {
    /// Makes no call: credentials are looked for with the first one. Only an MFA code is asked for now.
    pub(crate) async fn configure(
        region: Option<String>,
        profile: Option<Profile<'_>>,
        time_limit: Duration,
    ) -> Result<Self> {
        let extras = profile::extras(profile).await?;
        // These retries serve the credential providers alone. Left to read the setting itself, the SDK
        // panics on values that the AWS CLI accepts, such as `retry_mode = legacy`.
        let mut loader = aws_config::from_env()
            .retry_config(retries_of_providers())
            .timeout_config(TimeoutConfig::builder().connect_timeout(time_limit).build())
            .identity_cache(IdentityCache::lazy().load_timeout(time_limit).build());
        if let Some(region) = region {
            loader = loader.region(Region::new(region));
        }
        if let Some(name) = profile.map(|it| it.name().to_owned()).or_else(profile::of_environment) {
            loader = loader.profile_name(name);
        }
        if let Some(path) = &extras.ca_bundle {
            loader = loader.http_client(ca_bundle::client_trusting(path)?);
        }
        let mut config = loader.load().await;

        let Some(region) = config
            .region()
            .map(ToString::to_string)
            .filter(|region| !region.is_empty())
        else {
            return Err(Error::new("no AWS region is set").hint("pass --region, or set AWS_REGION"));
        };
        if !region
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
        {
            return Err(
                Error::new(format!("{region:?} is not an AWS region")).hint("a region is spelled like us-west-2")
            );
        }
        if let Some(name) = &extras.with_mfa {
            let credentials = SharedCredentialsProvider::new(Exported::from_cli(name, time_limit).await);
            config = config.into_builder().credentials_provider(credentials).build();
        } else if let Some(Profile::Flag(name)) = profile {
            config = profile::insist_on(name, config);
        }
        let origin = Origin {
            profile: profile.map(|it| it.name().to_owned()),
            profile_is_named: matches!(profile, Some(Profile::Flag(_))),
            role: None,
        };
        Ok(Self::new(config, region, origin, time_limit))
    }

    /// The same settings, as a role that these credentials may assume.
    pub(crate) async fn assuming(&self, role: &RoleArn) -> Self {
        let provider = AssumeRoleProvider::builder(role.to_string())
            .session_name(SESSION_NAME)
            .configure(&self.0.config)
            .build()
            .await;
        let config = self
            .0
            .config
            .to_builder()
            .credentials_provider(SharedCredentialsProvider::new(provider))
            .build();
        Self::new(
            config,
            self.region().to_owned(),
            Origin {
                role: Some(role.clone()),
                ..self.0.origin.clone()
            },
            self.0.time_limit,
        )
    }

    /// The profile, if a flag or the kubeconfig chose one.
    pub(crate) fn profile(&self) -> Option<&str> {
        self.0.origin.profile.as_deref()
    }

    /// The profile whose credentials are in use. Keys in the environment outrank all but `--profile`.
    pub(crate) fn profile_in_use(&self) -> Option<String> {
        if has_keys_in_environment() && !self.0.origin.profile_is_named {
            return None;
        }
        self.0.origin.profile.clone().or_else(profile::of_environment)
    }

    pub(crate) fn assumed_role(&self) -> Option<&RoleArn> {
        self.0.origin.role.as_ref()
    }

    /// Whether the AWS CLI in a kubeconfig, with this profile or none, is sure to have the same identity.
    pub(crate) fn is_what_a_plugin_gets(&self, profile: Option<&str>) -> bool {
        self.profile() == profile && self.assumed_role().is_none() && (profile.is_none() || !has_keys_in_environment())
    }

    pub async fn account(&self) -> Read<Account> {
        Ok(self.caller().await?.account.clone())
    }

    /// `None` unless [`Aws::account`] has found it.
    pub(crate) fn known_account(&self) -> Option<&Account> {
        self.0.caller.get().map(|caller| &caller.account)
    }

    pub(crate) async fn caller_arn(&self) -> Read<String> {
        Ok(self.caller().await?.arn.clone())
    }

    async fn caller(&self) -> Read<&Caller> {
        const ACTION: Action = Action::GetCallerIdentity;
        let ask = || async {
            let reply = self
                .call(&self.0.sts, self.region(), ACTION.operation(), None, |sts| {
                    sts.get_caller_identity().send()
                })
                .await?;
            let (arn, id) = reply.arn.zip(reply.account).ok_or_else(|| ACTION.incomplete())?;
            let partition = arn.split(':').nth(1).ok_or_else(|| ACTION.incomplete())?.to_owned();
            Ok(Caller {
                arn,
                account: Account { partition, id },
            })
        };
        self.0.caller.get_or_try_init(ask).await
    }
}
