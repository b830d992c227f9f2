//! The next step, and the way back. At each, the pods work and nobody else gains or loses access.

use std::collections::BTreeSet;

use common::diagnosis::{Agent, Renewal, Restart, StepBefore, Via, WorkloadPods};
use common::inventory::{Listing, Role, Workload};
use serde_json::Value;

use super::stage::Case;
use super::{Doubt, PolicyChange, Rollback, Stage, Step, TrustRemoval, Want};

impl Case<'_> {
    pub(super) fn next_step(&self, stage: Stage) -> (Option<Step>, Option<Doubt>) {
        let (step, doubt) = match stage {
            Stage::Irsa => (self.let_role_trust(), None),
            Stage::Trusted => (
                Step::Associate {
                    installs_agent: self.agent() == Agent::Missing,
                },
                self.doubt_about_agent(),
            ),
            Stage::Associated => (
                Step::Restart(self.restarts(Workload::uses_irsa, StepBefore::None)),
                self.doubt_about_agent(),
            ),
            Stage::Switched => (self.remove_irsa(), self.doubt_about_removal()),
            Stage::Done => return (None, None),
        };
        // A condition that cannot be judged may be what keeps it out, and the next statement would not have it.
        let routes = &self.diagnosis.routes;
        let is_verified = !routes.is_empty() && routes.iter().all(|it| it.links.works());
        (Some(step), if is_verified { doubt } else { Some(Doubt::Unverified) })
    }

    fn let_role_trust(&self) -> Step {
        let role = self.role().and_then(|arn| self.found(arn));
        match role.and_then(|role| {
            Some((
                role,
                self.diagnoser.trust_with_association(&role.trust, self.name, None)?,
            ))
        }) {
            Some((role, policy)) => self
                .rewrite(role, policy)
                .map_or(Step::AfterAnother, |change| Step::Trust(Some(change))),
            None => Step::Trust(None),
        }
    }

    fn remove_irsa(&self) -> Step {
        let is_foreign = |role: &&_| !self.diagnoser.inventory.home.id.owns(role);
        let trust = match self.role_that_lists_it() {
            None => self
                .irsa_role()
                .filter(is_foreign)
                .cloned()
                .map_or(TrustRemoval::NotNeeded, TrustRemoval::ByHand),
            Some(role) => match self.diagnoser.reach_of(role).and_then(|it| it.without(self.name)) {
                None => TrustRemoval::ByHand(role.arn.clone()),
                Some(policy) => match self.rewrite(role, policy) {
                    Some(change) => TrustRemoval::Write(change),
                    None => return Step::AfterAnother,
                },
            },
        };
        Step::RemoveIrsa {
            has_annotation: self.irsa.is_some(),
            trust,
        }
    }

    /// `None` if another item of the run writes that role.
    fn rewrite(&self, role: &Role, policy: Value) -> Option<PolicyChange> {
        let is_first = self.rules.rewritten.borrow_mut().insert(role.arn.key());
        is_first.then(|| PolicyChange {
            role: role.arn.clone(),
            policy,
        })
    }

    fn doubt_about_agent(&self) -> Option<Doubt> {
        let lacking = self.pods().filter(|pod| self.diagnoser.lacks_a_ready_agent(pod));
        let nodes: BTreeSet<_> = lacking.filter_map(|pod| pod.node.clone()).collect();
        match self.agent() {
            Agent::Unknown => Some(Doubt::AgentUnknown),
            Agent::Installed if !nodes.is_empty() => Some(Doubt::NodesWithoutAgent(nodes)),
            Agent::Installed | Agent::BuiltIn | Agent::Missing => None,
        }
    }

    fn doubt_about_removal(&self) -> Option<Doubt> {
        self.want(Want::TokenUsers);
        let operators = self.rules.observation.token_users.iter().flat_map(Listing::seen);
        let mut users: Vec<_> = operators
            .filter(|it| it.may_use(self.name))
            .map(|it| it.reference.clone())
            .collect();
        users.extend(
            self.workloads_that(|it| it.specs().any(|spec| spec.wiring.mounts_sts_token))
                .into_iter()
                .flatten(),
        );
        users.dedup();
        if !self.pods().any(Workload::uses_the_agent) {
            Some(Doubt::NoPod)
        } else if !self.pods().all(|pod| pod.is_ready) {
            Some(Doubt::PodsNotReady)
        } else {
            (!users.is_empty()).then_some(Doubt::TokenUsers(users))
        }
    }

    /// For each workload that has such pods.
    fn restarts(&self, is_to_go: fn(&Workload) -> bool, before: StepBefore<'_>) -> Vec<Restart> {
        let restart = |workload: &WorkloadPods<'_>| {
            let pods: Vec<_> = workload.pods.iter().copied().filter(|it| is_to_go(it.pod)).collect();
            let renewal: Option<Renewal> = (!pods.is_empty()).then(|| workload.renewal_of(&pods, self.diagnoser.now));
            Some(self.diagnoser.restart(self.diagnosis, workload, renewal?, before))
        };
        self.diagnosis.workloads.iter().filter_map(restart).collect()
    }

    /// There is none once IRSA has stopped working, since that would be a new grant.
    pub(super) fn rollback(&self, stage: Stage) -> Option<Rollback> {
        let irsa = self
            .irsa
            .as_ref()
            .filter(|it| self.diagnoser.role_links(self.name, it).works())?;
        let role = self.found(irsa.role.as_ref()?)?;
        match stage {
            Stage::Irsa | Stage::Done => None,
            Stage::Trusted => {
                let policy = self.diagnoser.trust_without_association(&role.trust, self.name)?;
                let change = self.is_target().then(|| self.rewrite(role, policy)).flatten();
                Some(change.map_or(Rollback::OnlyForTarget, Rollback::Untrust))
            }
            Stage::Associated | Stage::Switched => {
                let association = self
                    .association
                    .filter(|it| it.final_role().is_some_and(|it| it.same_role(&role.arn)))?;
                let Via::Association { id, .. } = &association.via else {
                    return None;
                };
                if !self.is_target() && self.pods().any(Workload::uses_the_agent) {
                    return Some(Rollback::OnlyForTarget);
                }
                Some(Rollback::Dissociate {
                    id: id.clone(),
                    restarts: self.restarts(Workload::uses_the_agent, StepBefore::GivesTheRole),
                })
            }
        }
    }
}
