//! The variables, mounts and volumes that decide which AWS credentials each container of a pod gets.
//!
//! There is one of these for every pod, so the usual texts are borrowed and other mounts are left out.

use std::borrow::Cow;

pub(crate) type Text = Cow<'static, str>;

/// Where the webhook puts the token of one mechanism.
pub(crate) struct TokenPlace {
    pub volume: &'static str,
    pub folder: &'static str,
    pub file_name: &'static str,
    pub file: &'static str,
}

pub(crate) const IRSA_TOKEN: TokenPlace = TokenPlace {
    volume: "aws-iam-token",
    folder: "/var/run/secrets/eks.amazonaws.com/serviceaccount",
    file_name: "token",
    file: crate::service_account::TOKEN_FILE,
};

pub(crate) const AGENT_TOKEN: TokenPlace = TokenPlace {
    volume: "eks-pod-identity-token",
    folder: "/var/run/secrets/pods.eks.amazonaws.com/serviceaccount",
    file_name: "eks-pod-identity-token",
    file: "/var/run/secrets/pods.eks.amazonaws.com/serviceaccount/eks-pod-identity-token",
};

pub(crate) const TOKEN_PLACES: [&TokenPlace; 2] = [&IRSA_TOKEN, &AGENT_TOKEN];
/// The agent's addresses, for IPv4 and IPv6.
pub const AGENT_HOSTS: [&str; 2] = ["169.254.170.23", "fd00:ec2::23"];
pub(crate) const AGENT_ADDRESS: &str = "http://169.254.170.23/v1/credentials";
pub(crate) const AGENT_AUDIENCE: &str = "pods.eks.amazonaws.com";

pub const ROLE_VARIABLE: &str = "AWS_ROLE_ARN";
pub const TOKEN_VARIABLE: &str = "AWS_WEB_IDENTITY_TOKEN_FILE";
pub const AGENT_ADDRESS_VARIABLE: &str = "AWS_CONTAINER_CREDENTIALS_FULL_URI";
pub const AGENT_TOKEN_VARIABLE: &str = "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct PodSetup {
    /// With the init containers.
    pub containers: Vec<ContainerSetup>,
    pub volumes: Vec<Volume>,
    /// From the pod's annotation `token-expiration`.
    pub token_seconds: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ContainerSetup {
    pub name: Box<str>,
    /// By `skip-containers` or the pod's label.
    pub opts_out: bool,
    pub role: Variable,
    pub token_file: Variable,
    pub agent_address: Variable,
    pub agent_token_file: Variable,
    /// It has a region and `AWS_STS_REGIONAL_ENDPOINTS`, which are all else that the webhook would add.
    pub has_regional_settings: bool,
    /// It takes further variables from a Secret or ConfigMap.
    pub has_env_from: bool,
    pub keys: Option<StaticKeys>,
    pub settings: SdkSettings,
    pub mounts: Vec<Mount>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Variable {
    #[default]
    Unset,
    Is(Text),
    /// Taken from a Secret, a ConfigMap or another variable.
    Hidden,
}

/// The further variables of a container that steer an SDK. Only their names are kept, since a value may be a secret.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SdkSettings {
    /// The one that sends calls to STS to another address.
    pub endpoint_variable: Option<&'static str>,
    /// The one that names a profile, or a file of profiles.
    pub profile_variable: Option<&'static str>,
    /// For HTTPS, and so for STS.
    pub has_proxy: bool,
    /// Its proxy would get the calls for the Pod Identity agent too.
    pub is_agent_proxied: bool,
}

/// A container has `AWS_ACCESS_KEY_ID`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StaticKeys {
    /// From a Secret that need not exist.
    pub is_optional: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Mount {
    pub volume: Text,
    /// Without a final slash.
    pub path: Text,
    /// The part of the volume that is mounted. Empty for all of it.
    pub sub_path: Box<str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Volume {
    pub name: Text,
    pub tokens: Vec<ProjectedToken>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ProjectedToken {
    pub file_name: Text,
    /// `None` where it is a default that cannot be read.
    pub audience: Option<Text>,
}

impl Variable {
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Is(text) => Some(text),
            Self::Unset | Self::Hidden => None,
        }
    }

    /// As the webhook sees it, for which an empty one counts.
    pub fn is_defined(&self) -> bool {
        *self != Self::Unset
    }

    /// As an SDK sees it.
    pub fn has_value(&self) -> bool {
        self.is_defined() && self.text() != Some("")
    }
}

impl Mount {
    /// The file's path inside the volume, if it lies under this mount.
    pub fn path_in_volume(&self, file: &str) -> Option<String> {
        let rest = file
            .strip_prefix(&*self.path)
            .filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
        Some(format!("{}{rest}", self.sub_path).trim_start_matches('/').to_owned())
    }
}

impl PodSetup {
    pub fn container(&self, name: &str) -> Option<&ContainerSetup> {
        self.containers.iter().find(|it| &*it.name == name)
    }

    pub fn volume(&self, name: &str) -> Option<&Volume> {
        self.volumes.iter().find(|it| it.name == name)
    }
}
