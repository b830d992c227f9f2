//! What only Pod Identity has: an agent on each node, and roles that wait for an association.

use common::arn::RoleArn;
use common::diagnosis::{Agent, CheckedRoute};

use super::case::Case;
use super::{Affected, Doubt, Fact, Link, Problem};

impl Case<'_> {
    pub(super) fn check_agent(&mut self, checked: &CheckedRoute) {
        if !checked.route.is_pod_identity() {
            return;
        }
        let (mut all_platforms, mut is_any_served) = (Vec::new(), self.diagnosis.users_of(checked).next().is_none());
        for workload in self.diagnosis.users_of(checked) {
            let platforms = self.diagnoser.platforms(workload);
            is_any_served |= platforms.is_empty() || platforms.iter().any(|it| it.runs_the_agent());
            for platform in platforms.iter().filter(|it| !it.runs_the_agent()) {
                self.report(
                    Problem::AgentUnsupported(*platform),
                    Some(&checked.route),
                    [Affected::of(workload)],
                );
            }
            all_platforms.extend(platforms);
        }
        if !is_any_served {
            return;
        }
        match self.diagnoser.agent(&all_platforms) {
            Agent::BuiltIn => self.holds(Link::Agent, Fact::AgentBuiltIn),
            Agent::Installed => self.holds(Link::Agent, Fact::AgentInstalled),
            Agent::Missing => self.report_on(checked, Problem::AgentMissing),
            Agent::Unknown => self.doubt(Link::Agent, Doubt::Unreadable),
        }
    }

    /// The roles that trust Pod Identity, have no association here, and are named after the ServiceAccount.
    pub(super) fn spare_pod_identity_roles(&self) -> Vec<RoleArn> {
        let diagnoser = self.diagnoser;
        diagnoser.want_home_roles();
        diagnoser.want_all_associations();
        if !diagnoser.further.has_all_associations || diagnoser.cluster.identity.eks.is_none() {
            return Vec::new();
        }
        let taken: Vec<_> = diagnoser
            .cluster
            .associations
            .seen()
            .flat_map(|it| it.roles.seen())
            .map(RoleArn::key)
            .collect();
        let roles = diagnoser.inventory.home.roles.seen();
        let spare = roles.filter(|(key, role)| role.trust.trusts_pod_identity() && !taken.contains(key));
        let is_named_after_it = |role: &RoleArn| role.name().to_ascii_lowercase().contains(&self.name.name);
        spare
            .map(|(_, role)| role.arn.clone())
            .filter(is_named_after_it)
            .collect()
    }
}
