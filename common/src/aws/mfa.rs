//! Profiles that ask for an MFA code. The SDK cannot, so the AWS CLI signs in, and keeps the session in its own cache.

use std::time::Duration;

use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, future};
use serde_json::Value;

use crate::login;

/// The credentials, or why there are none.
#[derive(Debug)]
pub(super) struct Exported(Result<Credentials, String>);

impl Exported {
    /// It asks at once and alone. The kubeconfig's own `aws` then finds the session, and needs no second code.
    pub(super) async fn from_cli(profile: &str, time_limit: Duration) -> Self {
        let output = async {
            let mut command = login::command("aws")?;
            login::run(
                command.args([
                    "configure",
                    "export-credentials",
                    "--format",
                    "process",
                    "--profile",
                    profile,
                ]),
                time_limit,
            )
            .await
        };
        let credentials = output
            .await
            .map_err(|error| error.to_string())
            .and_then(|output| parse(&output).ok_or("printed no credentials".to_owned()));
        Self(credentials.map_err(|why| {
            format!("the profile {profile} needs an MFA code, and the AWS CLI (version 2), which asks for it, {why}")
        }))
    }
}

fn parse(output: &[u8]) -> Option<Credentials> {
    let printed: Value = serde_json::from_slice(output).ok()?;
    let field = |name: &str| printed[name].as_str().map(str::to_owned);
    Some(Credentials::new(
        field("AccessKeyId")?,
        field("SecretAccessKey")?,
        field("SessionToken"),
        None,
        "the AWS CLI",
    ))
}

impl ProvideCredentials for Exported {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::ready(self.0.clone().map_err(CredentialsError::provider_error))
    }
}
