//! What only Pod Identity has: an agent on each node, and roles that wait for an association.

use common::arn::RoleArn;
use common::inventory::{DAEMON_SETS, Listing, Platform, SYSTEM_NAMESPACE, Workload};

use super::case::Case;
use super::routes::Used;
use super::runner::Runner;
use super::{AGENT, Doubt, Fact, FromEks, Link, Problem, Want};

impl Case<'_, '_> {
    pub(super) fn check_agent(&mut self, used: &Used<'_>) {
        if !used.route.is_pod_identity() {
            return;
        }
        let (mut is_off_auto_mode, mut unsupported) = (false, 0);
        for runner in &used.runners {
            let platforms = self.platforms(runner);
            unsupported += usize::from(!platforms.is_empty() && platforms.iter().all(is_unsupported));
            for platform in platforms {
                is_off_auto_mode |= platform == Platform::Linux;
                if is_unsupported(&platform) {
                    self.report(
                        Problem::AgentUnsupported(platform),
                        Some(&used.route),
                        [runner.as_it_is()],
                    );
                }
            }
        }

        if unsupported > 0 && unsupported == used.runners.len() {
            return;
        }
        if self.observation.cluster.identity.is_auto_mode && !is_off_auto_mode {
            return self.holds(Link::Agent, Fact::AgentBuiltIn);
        }
        match self.has_agent() {
            Some(true) => self.holds(Link::Agent, Fact::AgentInstalled),
            Some(false) => self.report_on(used, Problem::AgentMissing),
            None => self.doubt(Link::Agent, Doubt::Unreadable),
        }
    }

    /// As far as its specs and its pods' nodes tell.
    fn platforms(&mut self, runner: &Runner<'_>) -> Vec<Platform> {
        let nodes = &self.observation.nodes.0;
        if runner
            .specs()
            .any(|spec| spec.node.is_some() && spec.wiring.platform.is_none())
        {
            self.want(Want::Nodes);
        }
        let of_node = |name: &String| match nodes.get(name).present() {
            Some(node) => Some(node.platform),
            None => name.starts_with("fargate-").then_some(Platform::Fargate),
        };
        runner
            .specs()
            .filter_map(|spec| spec.wiring.platform.or_else(|| of_node(spec.node.as_ref()?)))
            .collect()
    }

    /// What has been read already comes first. `kube-system` comes last, since many may not read it.
    fn has_agent(&mut self) -> Option<bool> {
        let observation = self.observation;
        let has_system_namespace = observation.namespace.as_ref().is_none_or(|it| it == SYSTEM_NAMESPACE);
        let daemon_sets = match observation.cluster.workloads.get(&DAEMON_SETS) {
            Some(listed) if has_system_namespace => listed,
            _ => &observation.system_daemon_sets,
        };
        if daemon_sets.seen().any(is_agent) || observation.has_agent_addon == Listing::Whole(true) {
            return Some(true);
        }
        self.want(Want::Eks(FromEks::AgentAddon));
        if *daemon_sets == Listing::NotRead && (observation.has_agent_addon != Listing::NotRead || !observation.has_aws)
        {
            self.want(Want::SystemDaemonSets);
        }
        // Without DescribeCluster, it may be an Auto Mode cluster for all that is known.
        let is_described = observation.failures.iter().all(|it| it.action != "eks:DescribeCluster");
        (is_described && daemon_sets.is_whole() && observation.has_agent_addon.is_whole()).then_some(false)
    }

    pub(super) fn want_all_associations(&mut self) {
        if !self.observation.has_all_associations {
            self.want(Want::Eks(FromEks::AllAssociations));
        }
    }

    /// The roles that trust Pod Identity and have no association here. Those named after the ServiceAccount come first.
    pub(super) fn spare_pod_identity_roles(&mut self) -> Vec<RoleArn> {
        self.want_home_roles();
        self.want_all_associations();
        let observation = self.observation;
        if !observation.has_all_associations || observation.cluster.identity.eks.is_none() {
            return Vec::new();
        }
        let taken: Vec<_> = observation
            .cluster
            .associations
            .seen()
            .flat_map(|it| it.roles.seen())
            .map(RoleArn::key)
            .collect();
        let roles = observation
            .inventory
            .home
            .roles
            .seen()
            .filter(|(key, role)| role.trust.trusts_pod_identity() && !taken.contains(key));
        let mut spare: Vec<_> = roles.map(|(_, role)| role.arn.clone()).collect();
        spare.sort_by_key(|role| !role.name().to_ascii_lowercase().contains(&self.name.name));
        spare
    }
}

fn is_unsupported(platform: &Platform) -> bool {
    matches!(platform, Platform::Fargate | Platform::Windows)
}

/// A Helm release puts its own name in front.
fn is_agent(daemon_set: &Workload) -> bool {
    let label = daemon_set
        .rollout
        .as_ref()
        .and_then(|rollout| rollout.selector.get("app.kubernetes.io/name"));
    daemon_set.name.contains(AGENT) || label.is_some_and(|name| name.starts_with(AGENT))
}
