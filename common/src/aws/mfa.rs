//! Profiles that ask for an MFA code. The SDK cannot, so the AWS CLI signs in, and keeps the session in its own cache.

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, future};
use serde_json::Value;
use tokio::sync::Mutex;

use crate::login;

const RENEWED_WITHIN: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(super) struct Exported {
    profile: String,
    time_limit: Duration,
    /// The credentials, or why there are none.
    current: Mutex<Result<Credentials, String>>,
}

impl Exported {
    /// It asks at once and alone. The kubeconfig's own `aws` then finds the session, and needs no second code.
    pub(super) async fn from_cli(profile: &str, time_limit: Duration) -> Self {
        Self {
            profile: profile.to_owned(),
            time_limit,
            current: Mutex::new(Self::ask(profile, time_limit).await),
        }
    }

    async fn ask(profile: &str, time_limit: Duration) -> Result<Credentials, String> {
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
        credentials.map_err(|why| {
            format!("the profile {profile} needs an MFA code, and the AWS CLI (version 2), which asks for it, {why}")
        })
    }
}

fn parse(output: &[u8]) -> Option<Credentials> {
    let printed: Value = serde_json::from_slice(output).ok()?;
    let field = |name: &str| printed[name].as_str().map(str::to_owned);
    Some(Credentials::new(
        field("AccessKeyId")?,
        field("SecretAccessKey")?,
        field("SessionToken"),
        field("Expiration")
            .and_then(|time| time.parse::<jiff::Timestamp>().ok())
            .map(Into::into),
        "the AWS CLI",
    ))
}

impl ProvideCredentials for Exported {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            let mut current = self.current.lock().await;
            if current
                .as_ref()
                .ok()
                .and_then(Credentials::expiry)
                .is_some_and(|end| end < SystemTime::now() + RENEWED_WITHIN)
            {
                *current = Self::ask(&self.profile, self.time_limit).await;
            }
            current.clone().map_err(CredentialsError::provider_error)
        })
    }
}
