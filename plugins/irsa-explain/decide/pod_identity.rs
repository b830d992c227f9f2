//! What only Pod Identity has: an agent on each node, and an association that may be lost or misnamed.

use std::collections::BTreeSet;

use common::arn::RoleArn;
use common::diagnosis::{Agent, CheckedRoute, Route, WaitingRole, WorkloadPods};
use common::inventory::Platform;

use super::case::Case;
use super::{Affected, Candidate, Doubt, Fact, Link, Problem};

impl<'a> Case<'a> {
    pub(super) fn check_agent(&mut self, checked: &CheckedRoute) {
        if !checked.route.is_pod_identity() {
            return;
        }
        let (mut all_platforms, mut is_any_served) = (Vec::new(), self.diagnosis.users_of(checked).next().is_none());
        for workload in self.diagnosis.users_of(checked) {
            let platforms = self.diagnoser.platforms(workload);
            is_any_served |= platforms.is_empty() || platforms.iter().any(|it| it.runs_the_agent());
            let unsupported = platforms
                .iter()
                .filter(|it| !it.runs_the_agent())
                .map(|it| Problem::AgentUnsupported(*it));
            let proxied = workload
                .containers_that_proxy_the_agent()
                .into_iter()
                .map(|it| Problem::AgentProxied(it.to_owned()));
            for problem in unsupported.chain(proxied) {
                self.report(problem, Some(&checked.route), [Affected::of(workload)]);
            }
            all_platforms.extend(platforms);
        }
        if !is_any_served {
            return;
        }
        // Asked before the agent is known to be installed, so that both reads share a round.
        let (nodes, workloads) = self.nodes_without_agent(checked);
        match self.diagnoser.agent(&all_platforms) {
            Agent::BuiltIn => self.holds(Link::Agent, Fact::AgentBuiltIn),
            Agent::Installed if nodes.is_empty() => self.holds(Link::Agent, Fact::AgentInstalled),
            Agent::Installed => self.report(Problem::AgentNotReady(nodes), Some(&checked.route), workloads),
            Agent::Missing => self.report_on(checked, Problem::AgentMissing),
            Agent::Unknown => self.doubt(Link::Agent, Doubt::Unreadable),
        }
    }

    fn nodes_without_agent(&self, checked: &CheckedRoute) -> (BTreeSet<String>, Vec<Affected>) {
        let (mut nodes, mut workloads) = (BTreeSet::new(), Vec::new());
        for workload in self.diagnosis.users_of(checked) {
            let pods = workload.pods.iter().map(|it| it.pod).filter(|pod| pod.uses_the_agent());
            let its_nodes: Vec<_> = pods
                .filter(|pod| self.diagnoser.lacks_a_ready_agent(pod))
                .filter_map(|pod| pod.node.clone())
                .collect();
            workloads.extend((!its_nodes.is_empty()).then(|| Affected::of(workload)));
            nodes.extend(its_nodes);
        }
        (nodes, workloads)
    }

    /// The roles that trust Pod Identity, have no association here, and are named after the ServiceAccount.
    pub(super) fn spare_pod_identity_roles(&self) -> Vec<RoleArn> {
        let arns = self.diagnoser.spare_pod_identity_roles().map(|role| &role.arn);
        arns.filter(|role| role.name().to_ascii_lowercase().contains(&self.name.name))
            .cloned()
            .collect()
    }

    pub(super) fn report_missing_association(&mut self, roles: Vec<WaitingRole>, waiting: &[&'a WorkloadPods<'a>]) {
        let platforms: Vec<Platform> = waiting.iter().flat_map(|it| self.diagnoser.platforms(it)).collect();
        let is_tied = roles.iter().any(|it| it.names_cluster);
        let by_irsa = roles
            .first()
            .map(|it| self.candidate(&it.role))
            .filter(|it| roles.len() == 1 && it.fault.is_none());
        let problem = Problem::AssociationMissing {
            roles,
            by_irsa,
            agent: if is_tied {
                self.diagnoser.agent(&platforms)
            } else {
                Agent::Unknown
            },
            is_supported: platforms.iter().all(|it| it.runs_the_agent()),
        };
        // Pods that were set up for the lost association work again without a restart.
        let needs_new_pods = |it: &&WorkloadPods<'_>| is_tied && it.pods.iter().any(|pod| !pod.pod.uses_the_agent());
        let (restarted, others): (Vec<_>, Vec<_>) = waiting.iter().copied().partition(needs_new_pods);
        let workloads = self
            .all_restarted(restarted)
            .into_iter()
            .chain(others.into_iter().map(Affected::of));
        self.report(problem, None, workloads);
    }

    pub(super) fn check_association_elsewhere(&mut self) -> bool {
        let Some(association) = self.diagnoser.association_meant_for(self.name) else {
            return false;
        };
        let problem = Problem::AssociationElsewhere {
            association: association.clone().into(),
            is_of_target: self.is_target(),
        };
        self.report(problem, None, self.diagnosis.workloads.iter().map(Affected::of));
        true
    }

    /// Whether the one candidate for an annotation would work by an association too.
    pub(super) fn works_by_association(&self, candidates: &[Candidate]) -> bool {
        let [only] = candidates else { return false };
        self.diagnoser
            .role_links(self.name, &Route::by_association("", Some(&only.role), None))
            .works()
    }
}
