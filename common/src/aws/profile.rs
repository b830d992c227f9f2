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

/// The SDK skips a misspelt profile, and would go on with another account's keys.
pub(super) async fn require(name: &str) -> Result<()> {
    let profiles = aws_config::profile::load(&Default::default(), &Default::default(), &Default::default(), None).await;
    let problem = match profiles {
        Ok(profiles) if profiles.get_profile(name).is_some() => return Ok(()),
        Ok(_) => format!("there is no AWS profile {name:?}"),
        Err(error) => format!("the AWS config cannot be read: {}", root_cause(&error)),
    };
    Err(Error::new(problem).hint("aws configure list-profiles shows the profiles"))
}

/// The SDK prefers keys in the environment even to a profile that was asked for by name. The AWS CLI
/// then ignores them, and falls back only on the role of the container or instance that it runs in.
pub(super) fn insist_on(name: &str, config: SdkConfig) -> SdkConfig {
    let settings = ProviderConfig::default().with_region(config.region().cloned());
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
