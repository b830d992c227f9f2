//! What only Pod Identity needs: an agent on each pod's node.

use super::{Diagnoser, FromEks, Want, WorkloadPods};
use crate::inventory::{DAEMON_SETS, Listing, PODS, Platform, SYSTEM_NAMESPACE, Workload};

/// The name of the agent's add-on and of its DaemonSet.
pub const AGENT: &str = "eks-pod-identity-agent";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agent {
    /// Auto Mode's nodes have their own.
    BuiltIn,
    Installed,
    Missing,
    Unknown,
}

impl Platform {
    pub fn runs_the_agent(self) -> bool {
        match self {
            Self::Linux | Self::AutoMode => true,
            Self::Fargate | Self::Windows => false,
        }
    }
}

impl Diagnoser<'_> {
    /// As far as its specs and its pods' nodes tell.
    pub fn platforms(&self, workload: &WorkloadPods<'_>) -> Vec<Platform> {
        workload.specs().filter_map(|spec| self.platform_of(spec)).collect()
    }

    pub fn platform_of(&self, spec: &Workload) -> Option<Platform> {
        spec.wiring.platform.or_else(|| {
            let name = spec.node.as_ref()?;
            self.want(Want::Nodes);
            match self.further.nodes.0.get(name).present() {
                Some(node) => Some(node.platform),
                None => name.starts_with("fargate-").then_some(Platform::Fargate),
            }
        })
    }

    /// For pods on these platforms. What has been read already comes first. `kube-system` comes last, since many may
    /// not read it.
    pub fn agent(&self, platforms: &[Platform]) -> Agent {
        if self.cluster.identity.is_auto_mode && !platforms.contains(&Platform::Linux) {
            return Agent::BuiltIn;
        }
        let further = self.further;
        let daemon_sets = match self.cluster.workloads.get(&DAEMON_SETS) {
            Some(listed) if self.has_system_namespace() => listed,
            _ => &further.system_daemon_sets,
        };
        if daemon_sets.seen().any(is_agent) || further.has_agent_addon == Listing::Whole(true) {
            return Agent::Installed;
        }
        self.want(Want::Eks(FromEks::AgentAddon));
        if *daemon_sets == Listing::NotRead && (further.has_agent_addon != Listing::NotRead || further.lacks_aws) {
            self.want(Want::SystemDaemonSets);
        }
        let is_known = !further.is_undescribed && daemon_sets.is_whole() && further.has_agent_addon.is_whole();
        if is_known { Agent::Missing } else { Agent::Unknown }
    }

    /// Whether the pod's node needs an agent, and is known to have none that is ready.
    pub fn lacks_a_ready_agent(&self, pod: &Workload) -> bool {
        let Some(node) = &pod.node else { return false };
        let may_be_auto_mode = self.cluster.identity.is_auto_mode || self.further.is_undescribed;
        let needs_one = self
            .platform_of(pod)
            .map_or(!may_be_auto_mode, |it| it == Platform::Linux);
        let nodes = self.nodes_with_agent.get_or_init(|| {
            let pods = if self.has_system_namespace() {
                self.cluster.workloads.get(&PODS)?
            } else {
                self.want(Want::SystemPods);
                &self.further.system_pods.0
            };
            let daemon_sets = self
                .cluster
                .workloads
                .get(&DAEMON_SETS)
                .into_iter()
                .chain([&self.further.system_daemon_sets]);
            let names: Vec<_> = daemon_sets
                .flat_map(Listing::seen)
                .filter(|it| is_agent(it))
                .map(|it| &it.name)
                .collect();
            let is_of_agent = |pod: &&Workload| {
                let owner = pod.controller.as_ref().filter(|it| it.kind == DAEMON_SETS.kind);
                owner.is_some_and(|it| it.name.contains(AGENT) || names.contains(&&it.name))
            };
            Some(
                pods.whole()?
                    .iter()
                    .filter(|it| it.is_ready)
                    .filter(is_of_agent)
                    .filter_map(|it| it.node.clone())
                    .collect(),
            )
        });
        needs_one && nodes.as_ref().is_some_and(|nodes| !nodes.contains(node.as_str()))
    }

    fn has_system_namespace(&self) -> bool {
        self.further.namespace.as_ref().is_none_or(|it| it == SYSTEM_NAMESPACE)
    }
}

/// A Helm release puts its own name in front.
fn is_agent(daemon_set: &Workload) -> bool {
    let label = daemon_set
        .rollout
        .as_ref()
        .and_then(|it| it.selector.get("app.kubernetes.io/name"));
    daemon_set.name.contains(AGENT) || label.is_some_and(|name| name.starts_with(AGENT))
}
