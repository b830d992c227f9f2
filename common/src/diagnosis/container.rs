//! What one container really gets, in the order in which the SDKs look: web identity, then the agent.

use crate::inventory::setup::{
    AGENT_AUDIENCE, AGENT_HOSTS, AGENT_TOKEN, ContainerSetup, IRSA_TOKEN, PodSetup, SdkSettings, TokenPlace, Variable,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Credentials<'a> {
    None,
    /// By web identity.
    Role {
        role: &'a str,
        token: Token<'a>,
    },
    /// The same, with a role that comes from a Secret or ConfigMap.
    HiddenRole,
    /// From EKS's Pod Identity agent.
    Agent,
    /// From a credential server of the pod's own choosing.
    OwnEndpoint,
    Broken(Defect),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token<'a> {
    Projected {
        audience: Option<&'a str>,
        is_in_webhooks_volume: bool,
    },
    /// Something that is not read provides the file, or its name.
    Unknown,
}

/// Why a container that is set up for a role gets no credentials.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Defect {
    RoleWithoutToken,
    /// SDKs then fail, and never ask the agent.
    TokenWithoutRole,
    /// Its token file is no projected token that is mounted in this container.
    TokenNotMounted,
    AgentWithoutToken,
    AgentTokenWithoutAddress,
    AgentTokenNotMounted,
}

impl Credentials<'_> {
    /// Whether it signs in with a token of the pod's ServiceAccount.
    pub fn has_token(self) -> bool {
        matches!(
            self,
            Self::Agent
                | Self::Role {
                    token: Token::Projected { .. },
                    ..
                }
        )
    }

    pub fn has_webhooks_token(self) -> bool {
        matches!(
            self,
            Self::Agent
                | Self::Role {
                    token: Token::Projected {
                        is_in_webhooks_volume: true,
                        ..
                    },
                    ..
                }
        )
    }
}

impl PodSetup {
    pub(super) fn credentials_of<'a>(&'a self, container: &'a ContainerSetup) -> Credentials<'a> {
        let by_web_identity = |token| match container.role.text() {
            Some(role) if !role.is_empty() => Credentials::Role { role, token },
            _ => Credentials::HiddenRole,
        };
        // The other half may be among the variables that are not read.
        let may_be_whole = |variable: &Variable| container.has_env_from && !variable.is_defined();
        if container.token_file.has_value() {
            if !container.role.has_value() && !may_be_whole(&container.role) {
                return Credentials::Broken(Defect::TokenWithoutRole);
            }
            let token = self.token(container, &container.token_file, &IRSA_TOKEN);
            return token.map_or(Credentials::Broken(Defect::TokenNotMounted), by_web_identity);
        }
        // Without the token's variable, SDKs pass over the role's.
        match self.credentials_from_agent(container) {
            Credentials::None if container.role.is_defined() && may_be_whole(&container.token_file) => {
                by_web_identity(Token::Unknown)
            }
            Credentials::None if container.role.is_defined() => Credentials::Broken(Defect::RoleWithoutToken),
            Credentials::None if container.token_file.is_defined() => Credentials::Broken(Defect::TokenWithoutRole),
            other => other,
        }
    }

    fn credentials_from_agent<'a>(&'a self, container: &'a ContainerSetup) -> Credentials<'a> {
        let (address, file) = (&container.agent_address, &container.agent_token_file);
        if !address.is_defined() && !file.is_defined() {
            return Credentials::None;
        }
        if container.has_env_from && !(address.is_defined() && file.is_defined()) {
            return Credentials::OwnEndpoint;
        }
        if !address.has_value() {
            return Credentials::Broken(Defect::AgentTokenWithoutAddress);
        }
        let is_agents = |address: &str| AGENT_HOSTS.iter().any(|host| address.contains(host));
        if !address.text().is_some_and(is_agents) && file.text() != Some(AGENT_TOKEN.file) {
            return Credentials::OwnEndpoint;
        }
        if !file.has_value() {
            return Credentials::Broken(Defect::AgentWithoutToken);
        }
        match self.token(container, file, &AGENT_TOKEN) {
            Some(Token::Projected {
                audience: Some(AGENT_AUDIENCE),
                ..
            }) => Credentials::Agent,
            Some(Token::Unknown) => Credentials::OwnEndpoint,
            Some(Token::Projected { .. }) | None => Credentials::Broken(Defect::AgentTokenNotMounted),
        }
    }

    /// What the variable leads to. `None` where that is known to be no token.
    fn token<'a>(&'a self, container: &ContainerSetup, variable: &Variable, place: &TokenPlace) -> Option<Token<'a>> {
        // Admission mounts the API server's token, so no template shows it.
        let Some(file) = variable
            .text()
            .filter(|file| !file.starts_with("/var/run/secrets/kubernetes.io/"))
        else {
            return Some(Token::Unknown);
        };
        let holding = container
            .mounts
            .iter()
            .filter_map(|mount| Some((mount, mount.path_in_volume(file)?)));
        let (mount, path) = holding.max_by_key(|(mount, _)| mount.path.len())?;
        let tokens = self.volume(&mount.volume).map_or(&[][..], |volume| &volume.tokens);
        let is_in_webhooks_volume = mount.volume == place.volume;
        match tokens.iter().find(|token| token.file_name == path) {
            Some(token) => Some(Token::Projected {
                audience: token.audience.as_deref(),
                is_in_webhooks_volume,
            }),
            // A sidecar or a CSI driver may write a token there.
            None if tokens.is_empty() && !is_in_webhooks_volume && file != place.file => Some(Token::Unknown),
            None => None,
        }
    }
}

/// For a pod, as the webhook has left it.
impl crate::inventory::Workload {
    /// Whether the container is set up for a role, rightly or not.
    pub fn gives_a_role_to(&self, container: &str) -> bool {
        let found = self.setup.container(container);
        found.is_some_and(|it| self.setup.credentials_of(it) != Credentials::None)
    }

    /// Whether a container signs in by web identity, which SDKs try before the agent.
    pub fn uses_irsa(&self) -> bool {
        self.any_container(|it| matches!(it, Credentials::Role { .. } | Credentials::HiddenRole))
    }

    pub fn uses_the_agent(&self) -> bool {
        self.any_container(|it| it == Credentials::Agent)
    }

    pub fn sdk_settings(&self, container: &str) -> SdkSettings {
        self.setup
            .container(container)
            .map(|it| it.settings)
            .unwrap_or_default()
    }

    fn any_container(&self, is_it: impl Fn(Credentials<'_>) -> bool) -> bool {
        self.setup
            .containers
            .iter()
            .any(|it| is_it(self.setup.credentials_of(it)))
    }
}
