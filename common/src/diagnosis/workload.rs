//! One thing that runs as a ServiceAccount: its template, the pod that would come of that, and the pods that it has.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::container::{Credentials, Defect, Token};
use super::webhook::{Injection, InvalidPod, without_injection};
use crate::inventory::setup::{
    AGENT_ADDRESS_VARIABLE, AGENT_TOKEN_VARIABLE, ContainerSetup, IRSA_TOKEN, PodSetup, ROLE_VARIABLE, StaticKeys,
    TOKEN_VARIABLE, Variable,
};
use crate::inventory::{Collection, SERVICE_ACCOUNTS, Workload};
use crate::pods::{Group, Pod};
use crate::service_account::ServiceAccountName;

pub struct WorkloadPods<'a> {
    pub group: &'a Group<'a>,
    /// What its next pod would be made from, if that is known.
    pub template: Option<&'a Workload>,
    pub pods: Vec<&'a Pod<'a>>,
    pub(super) forecast: Forecast<'a>,
}

/// A template, before and after the webhook.
pub(super) struct Forecast<'a> {
    pub declared: Cow<'a, PodSetup>,
    injected: Option<PodSetup>,
    pub invalid: Option<InvalidPod>,
}

/// The object that the user asked about. Only what belongs to it is judged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Focus {
    pub kind: Collection,
    pub name: String,
    pub service_account: ServiceAccountName,
}

/// What keeps new pods from their credentials, until the template is changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TemplateFault {
    Container {
        name: String,
        defect: Defect,
        /// `None` where no change of its variables would do.
        cure: Option<VariableCure>,
    },
    PodsAreInvalid(InvalidPod),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum VariableCure {
    /// With the variables to remove.
    LeaveToWebhook(Vec<&'static str>),
    AddTokenFile,
}

impl<'a> Forecast<'a> {
    pub fn new(declared: Cow<'a, PodSetup>, injection: Option<&Injection>) -> Self {
        let (injected, invalid) = injection.map(|it| it.apply_to(&declared)).unzip();
        Self {
            declared,
            injected,
            invalid: invalid.flatten(),
        }
    }

    /// Each container as the template has it, with what it would get.
    pub fn containers(&self) -> impl Iterator<Item = (&ContainerSetup, Credentials<'_>)> {
        let next = self.injected.as_ref().unwrap_or(&self.declared);
        let pairs = self.declared.containers.iter().zip(&next.containers);
        pairs.map(|(declared, container)| match self.declared.credentials_of(declared) {
            // Whatever the webhook adds, the template has said where its credentials come from.
            Credentials::OwnEndpoint => (declared, Credentials::OwnEndpoint),
            _ => (declared, next.credentials_of(container)),
        })
    }

    /// Tries each cure on the template, and gives the one after which the container works. It never swaps a role.
    pub fn cure_for(&self, container: &ContainerSetup, injection: &Injection) -> Option<VariableCure> {
        let works_after = |change: fn(&mut ContainerSetup)| {
            let mut template = self.declared.clone().into_owned();
            let changed = template.containers.iter_mut().filter(|it| it.name == container.name);
            changed.for_each(change);
            let forecast = Self::new(Cow::Owned(template), Some(injection));
            let mut containers = forecast.containers();
            containers.any(|(it, credentials)| it.name == container.name && credentials.has_token())
        };
        if container.role.has_value() && container.role.text() != injection.role.as_deref().or(Some("")) {
            let add = |it: &mut ContainerSetup| it.token_file = Variable::Is(IRSA_TOKEN.file.into());
            return works_after(add).then_some(VariableCure::AddTokenFile);
        }
        let variables = [
            (ROLE_VARIABLE, &container.role),
            (TOKEN_VARIABLE, &container.token_file),
            (AGENT_ADDRESS_VARIABLE, &container.agent_address),
            (AGENT_TOKEN_VARIABLE, &container.agent_token_file),
        ];
        let defined = variables
            .iter()
            .filter(|(_, it)| it.is_defined())
            .map(|(name, _)| *name);
        let remove = |it: &mut ContainerSetup| {
            (it.role, it.token_file, it.agent_address, it.agent_token_file) = Default::default()
        };
        works_after(remove).then(|| VariableCure::LeaveToWebhook(defined.collect()))
    }
}

impl<'a> WorkloadPods<'a> {
    /// Without a focus, all of the group that runs as this ServiceAccount.
    pub(super) fn all_in(
        group: &'a Group<'a>,
        name: &ServiceAccountName,
        focus: &[Focus],
        injection: Option<&Injection>,
    ) -> Vec<Self> {
        let is_wanted = |pod: &&Pod<'_>| focus.is_empty() || focus.iter().any(|it| it.has_pod(group, pod));
        let pods = group
            .pods
            .iter()
            .filter(|it| it.pod.service_account == *name)
            .filter(is_wanted);
        if let Some(controller) = group.controller.filter(|it| it.service_account == *name) {
            let pods: Vec<_> = pods.collect();
            let is_wanted = focus.is_empty() || !pods.is_empty() || focus.iter().any(|it| it.has_template(controller));
            let declared = Cow::Borrowed(&controller.setup);
            return Vec::from_iter(is_wanted.then(|| Self::new(group, Some(controller), declared, pods, injection)));
        }
        let pods: Vec<_> = pods.collect();
        let are_alike = |one: &&Pod<'_>, other: &&Pod<'_>| {
            one.maker.map(|it| &it.name) == other.maker.map(|it| &it.name) && one.pod.setup == other.pod.setup
        };
        let alike = pods
            .chunk_by(are_alike)
            .filter_map(|pods| Some((*pods.first()?, pods.to_vec())));
        let workloads = alike.map(|(first, pods)| {
            let declared = first.maker.map_or_else(
                || Cow::Owned(without_injection(&first.pod.setup)),
                |it| Cow::Borrowed(&it.setup),
            );
            Self::new(group, first.maker, declared, pods, injection)
        });
        workloads.collect()
    }

    fn new(
        group: &'a Group<'a>,
        template: Option<&'a Workload>,
        declared: Cow<'a, PodSetup>,
        pods: Vec<&'a Pod<'a>>,
        injection: Option<&Injection>,
    ) -> Self {
        Self {
            group,
            template,
            pods,
            forecast: Forecast::new(declared, injection),
        }
    }

    /// The template if there is one, and the pods.
    pub fn specs(&self) -> impl Iterator<Item = &'a Workload> {
        self.template.into_iter().chain(self.pods.iter().map(|it| it.pod))
    }

    /// Whether the webhook would give any of its containers the ServiceAccount's role.
    pub fn takes_a_role(&self) -> bool {
        let mut containers = self.forecast.containers();
        let is_open = |it: &ContainerSetup| !it.opts_out && !it.role.is_defined() && !it.token_file.is_defined();
        containers.any(|(container, credentials)| is_open(container) && credentials != Credentials::OwnEndpoint)
    }

    /// Whether it neither takes a role nor brings one.
    pub fn opts_out(&self) -> bool {
        self.forecast
            .containers()
            .all(|(it, credentials)| it.opts_out && credentials == Credentials::None)
    }

    /// Its `AWS_ROLE_ARN` comes from a Secret or ConfigMap.
    pub fn hides_its_role(&self) -> bool {
        self.would_get(|it| it == Credentials::HiddenRole)
    }

    /// It points the SDK to a credential server of its own choosing.
    pub fn has_own_endpoint(&self) -> bool {
        self.would_get(|it| it == Credentials::OwnEndpoint)
    }

    /// It reads a token file of which nothing is known.
    pub fn has_unknown_token(&self) -> bool {
        self.would_get(|it| {
            matches!(
                it,
                Credentials::Role {
                    token: Token::Unknown
                        | Token::Projected {
                            audience: None,
                            is_in_webhooks_volume: false
                        },
                    ..
                }
            )
        })
    }

    /// Whether a new pod would be admitted, and have a container that signs in as the ServiceAccount.
    pub fn would_get_credentials(&self) -> bool {
        self.forecast.invalid.is_none() && self.would_get(|it| it.has_token() || it == Credentials::HiddenRole)
    }

    fn would_get(&self, is_it: impl Fn(Credentials<'_>) -> bool) -> bool {
        self.forecast.containers().any(|(_, credentials)| is_it(credentials))
    }

    /// The containers with access keys, each with whether it has a role too, which the keys then outrank.
    pub fn static_keys(&self) -> impl Iterator<Item = (&str, StaticKeys, bool)> {
        let of_pods = self.pods.iter().flat_map(|it| {
            let setup = &it.pod.setup;
            setup
                .containers
                .iter()
                .map(|container| (container, setup.credentials_of(container)))
        });
        self.forecast
            .containers()
            .chain(of_pods)
            .filter_map(|(container, credentials)| {
                let has_role = matches!(credentials, Credentials::Role { .. } | Credentials::Agent);
                Some((&*container.name, container.keys?, has_role))
            })
    }

    /// The containers whose proxy would get their calls for the agent. Another webhook may have added it to the pods.
    pub fn containers_that_proxy_the_agent(&self) -> BTreeSet<&str> {
        let of_pods = self.pods.iter().flat_map(|it| &it.pod.setup.containers);
        let containers = self.forecast.declared.containers.iter().chain(of_pods);
        containers
            .filter(|it| !it.opts_out && it.settings.is_agent_proxied)
            .map(|it| &*it.name)
            .collect()
    }

    /// Those of its pods that have a role by IRSA in no container.
    pub fn pods_without_a_role(&self) -> Vec<&'a Pod<'a>> {
        let has_none = |pod: &&Pod<'_>| pod.pod.setup.containers.iter().all(|it| !it.role.is_defined());
        self.pods.iter().copied().filter(has_none).collect()
    }

    /// Its controller's template names another ServiceAccount by now.
    pub fn has_moved_on(&self) -> bool {
        let of_controller = self.group.controller.map(|it| &it.service_account);
        of_controller.is_some_and(|name| self.pods.iter().any(|it| it.pod.service_account != *name))
    }
}

impl Focus {
    pub(crate) fn is(&self, workload: &Workload) -> bool {
        self.kind.kind == workload.kind
            && self.name == workload.name
            && self.service_account.namespace == workload.namespace()
    }

    /// A CronJob has its Jobs.
    fn has_template(&self, controller: &Workload) -> bool {
        let is_its_maker = controller
            .controller
            .as_ref()
            .is_some_and(|it| it.kind == self.kind.kind && it.name == self.name);
        self.is(controller)
            || (is_its_maker && self.service_account.namespace == controller.namespace())
            || (self.kind == SERVICE_ACCOUNTS && self.service_account == controller.service_account)
    }

    pub fn has_pod(&self, group: &Group<'_>, pod: &Pod<'_>) -> bool {
        if self.kind == SERVICE_ACCOUNTS {
            return self.service_account == pod.pod.service_account;
        }
        self.is(pod.pod)
            || pod.maker.is_some_and(|it| self.is(it))
            || group.controller.is_some_and(|it| self.has_template(it))
    }
}
