//! AWS profiles, with the AWS CLI's order of precedence.

use aws_config::SdkConfig;
use aws_config::ecs::EcsCredentialsProvider;
use aws_config::imds::credentials::ImdsCredentialsProvider;
use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_credential_types::provider::SharedCredentialsProvider;

use crate::error::{Error, Result, root_cause};

#[derive(Clone, Copy)]
pub(crate) enum Profile<'a> {
    Flag(&'a str),
    /// Keys in the environment outrank it, as they do for the kubeconfig's own credential plugin.
    Kubeconfig(&'a str),
}

impl<'a> Profile<'a> {
    pub(super) fn name(self) -> &'a str {
        let (Self::Flag(name) | Self::Kubeconfig(name)) = self;
        name
    }
}

/// What the AWS config says about the profile of a run, beyond what the SDK reads.
pub(super) struct Extras {
    pub ca_bundle: Option<String>,
    /// The profile's name, if its credentials are the ones to use and they need an MFA code.
    pub with_mfa: Option<String>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The AWS CLI knows a second variable, which the SDK does not.
pub(super) fn of_environment() -> Option<String> {
    variable("AWS_PROFILE").or_else(|| variable("AWS_DEFAULT_PROFILE"))
}

pub(super) fn has_keys_in_environment() -> bool {
    variable("AWS_ACCESS_KEY_ID").is_some()
}

pub(super) async fn extras(profile: Option<Profile<'_>>) -> Result<Extras> {
    let profiles = aws_config::profile::load(&Default::default(), &Default::default(), &Default::default(), None).await;
    let name = profile
        .map(|it| it.name().to_owned())
        .or_else(of_environment)
        .unwrap_or("default".to_owned());
    let is_named = matches!(profile, Some(Profile::Flag(_)));
    let problem = match &profiles {
        Ok(profiles) => profiles
            .get_profile(&name)
            .is_none()
            .then(|| format!("there is no AWS profile {name:?}")),
        Err(error) => Some(format!("the AWS config cannot be read: {}", root_cause(error))),
    };
    // The SDK skips a misspelt profile, and would go on with another account's keys.
    if let Some(problem) = problem.filter(|_| is_named) {
        return Err(Error::new(problem).hint("aws configure list-profiles shows the profiles"));
    }

    let setting = |profile: &str, key| {
        profiles
            .as_ref()
            .ok()?
            .get_profile(profile)?
            .get(key)
            .filter(|value| !value.is_empty())
    };
    // A profile may be its own source.
    let mut sources = std::iter::successors(Some(name.as_str()), |profile| setting(profile, "source_profile")).take(16);
    let needs_mfa =
        sources.any(|profile| setting(profile, "mfa_serial").is_some() && setting(profile, "role_arn").is_some());
    Ok(Extras {
        ca_bundle: variable("AWS_CA_BUNDLE").or(setting(&name, "ca_bundle").map(str::to_owned)),
        with_mfa: (needs_mfa && (is_named || !has_keys_in_environment())).then(|| name.clone()),
    })
}

/// The SDK prefers keys in the environment even to a profile that was asked for by name. The AWS CLI
/// then ignores them, and falls back only on the role of the container or instance that it runs in.
pub(super) fn insist_on(name: &str, config: SdkConfig) -> SdkConfig {
    let mut settings = ProviderConfig::default()
        .with_region(config.region().cloned())
        .with_retry_config(super::sign_in::retries_of_providers());
    if let Some(client) = config.http_client() {
        settings = settings.with_http_client(client);
    }
    let profile = ProfileFileCredentialsProvider::builder()
        .configure(&settings)
        .profile_name(name)
        .build();
    let chain = CredentialsProviderChain::first_try("Profile", profile)
        .or_else(
            "EcsContainer",
            EcsCredentialsProvider::builder().configure(&settings).build(),
        )
        .or_else(
            "Ec2InstanceMetadata",
            ImdsCredentialsProvider::builder().configure(&settings).build(),
        );
    config
        .into_builder()
        .credentials_provider(SharedCredentialsProvider::new(chain))
        .build()
}
