//! What the pod identity webhook does to a new pod.

use super::container::Credentials;
use crate::inventory::setup::{
    AGENT_ADDRESS, AGENT_AUDIENCE, AGENT_TOKEN, ContainerSetup, IRSA_TOKEN, Mount, PodSetup, ProjectedToken,
    TOKEN_PLACES, TokenPlace, Variable, Volume,
};

/// The API server's limit on a projected token.
const LONGEST_TOKEN_SECONDS: i64 = 1 << 32;

/// What a ServiceAccount asks the webhook for.
#[derive(Clone, Debug)]
pub(super) struct Injection {
    /// `None` is Pod Identity.
    pub role: Option<String>,
    pub audience: Option<String>,
    pub token_seconds: Option<i64>,
}

/// Why the API server refuses every pod, once the webhook has changed it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum InvalidPod {
    /// The container mounts another volume where the webhook mounts its own.
    ClashingMount {
        container: String,
        folder: &'static str,
    },
    TokenLastsTooLong,
}

impl Injection {
    fn place(&self) -> &'static TokenPlace {
        if self.role.is_some() { &IRSA_TOKEN } else { &AGENT_TOKEN }
    }

    /// The pod that would come of the template, and why it would be refused, if it would.
    pub fn apply_to(&self, template: &PodSetup) -> (PodSetup, Option<InvalidPod>) {
        let (mut pod, mut invalid, place) = (template.clone(), None, self.place());
        for container in pod.containers.iter_mut().filter(|it| !it.opts_out) {
            if let Err(why) = self.add_to(container) {
                invalid = Some(why);
            }
        }
        // A volume of that name is kept, whatever is in it.
        if pod.volume(place.volume).is_none() {
            let audience = match self.role {
                Some(_) => self.audience.clone().map(Into::into),
                None => Some(AGENT_AUDIENCE.into()),
            };
            let file_name = place.file_name.into();
            pod.volumes.push(Volume {
                name: place.volume.into(),
                tokens: vec![ProjectedToken { file_name, audience }],
            });
            if pod.token_seconds.or(self.token_seconds) > Some(LONGEST_TOKEN_SECONDS) {
                invalid = Some(InvalidPod::TokenLastsTooLong);
            }
        }
        (pod, invalid)
    }

    fn add_to(&self, container: &mut ContainerSetup) -> Result<(), InvalidPod> {
        let place = self.place();
        let (source, value, file) = match &self.role {
            Some(role) => (&mut container.role, role.clone().into(), &mut container.token_file),
            None => (
                &mut container.agent_address,
                AGENT_ADDRESS.into(),
                &mut container.agent_token_file,
            ),
        };
        // A container that has either variable gets neither. If no variable is left to add, it gets no mount.
        if !source.is_defined() && !file.is_defined() {
            (*source, *file) = (Variable::Is(value), Variable::Is(place.file.into()));
        } else if container.has_regional_settings {
            return Ok(());
        }
        if container.mounts.iter().any(|it| it.volume == place.volume) {
            return Ok(());
        }
        let clashes = container.mounts.iter().any(|it| it.path == place.folder);
        container.mounts.push(Mount {
            volume: place.volume.into(),
            path: place.folder.into(),
            sub_path: Box::default(),
        });
        if clashes {
            return Err(InvalidPod::ClashingMount {
                container: container.name.to_string(),
                folder: place.folder,
            });
        }
        Ok(())
    }
}

/// For a pod whose template is not known. A role whose token is not in the webhook's volume is the pod's own.
pub(super) fn without_injection(pod: &PodSetup) -> PodSetup {
    let mut template = pod.clone();
    for (injected, container) in pod.containers.iter().zip(&mut template.containers) {
        let credentials = pod.credentials_of(injected);
        if container.opts_out || !credentials.has_webhooks_token() {
            continue;
        }
        if credentials != Credentials::Agent {
            (container.role, container.token_file) = Default::default();
        }
        (container.agent_address, container.agent_token_file) = Default::default();
        container
            .mounts
            .retain(|mount| TOKEN_PLACES.iter().all(|place| place.volume != mount.volume));
    }
    let PodSetup {
        containers, volumes, ..
    } = &mut template;
    volumes.retain(|volume| {
        containers
            .iter()
            .flat_map(|it| &it.mounts)
            .any(|it| it.volume == volume.name)
    });
    template
}
