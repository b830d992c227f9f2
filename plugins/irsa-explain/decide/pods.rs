//! The last link in the cluster: whether the pods have what their ServiceAccount gives, and nothing that outranks it.

use common::diagnosis::{
    FaultyPods, PodCredentials, PodFault, Renewal, StepBefore, TemplateFault, Trial, WorkloadPods,
};
use common::inventory::{Listing, PODS};

use super::case::Case;
use super::{Affected, Check, Doubt, Fact, Link, Problem, WouldNewPodsWork};

impl Case<'_> {
    pub(super) fn check_pods(&mut self) {
        let (diagnosis, listings) = (self.diagnosis, &self.diagnoser.cluster.workloads);
        let by_earlier_links = self.outlook_by_earlier_links();
        if !listings.values().all(Listing::is_whole) {
            self.doubt(Link::Pod, Doubt::Unreadable);
        }
        for (workload, fault) in diagnosis.template_faults() {
            let affected = match fault {
                TemplateFault::Container { cure: Some(_), .. } => self.restarted(workload, StepBefore::GivesTheRole),
                TemplateFault::Container { cure: None, .. } | TemplateFault::PodsAreInvalid(_) => {
                    Affected::of(workload)
                }
            };
            self.report(Problem::Template(fault.clone()), diagnosis.binding.route(), [affected]);
        }
        for (workload, faulty) in diagnosis.faulty_pods() {
            let outlook = if diagnosis.would_new_pods_work(workload) {
                by_earlier_links
            } else {
                WouldNewPodsWork::No
            };
            self.report_pods(workload, faulty, outlook);
        }
        for workload in &diagnosis.workloads {
            self.check_variables(workload);
        }
        let is_known = listings.get(&PODS).is_some_and(Listing::is_whole);
        if is_known && !diagnosis.routes.is_empty() && !self.has_problem(&[Link::Binding]) {
            let opted_out = diagnosis
                .workloads
                .iter()
                .filter(|it| it.opts_out())
                .map(|it| it.pods.len())
                .sum();
            self.holds(Link::Pod, Fact::Pods { opted_out });
        }
    }

    /// The diagnosis knows nothing of the agent, and takes a link that could not be checked for a whole one.
    fn outlook_by_earlier_links(&self) -> WouldNewPodsWork {
        if self.has_problem(&[Link::Agent]) {
            WouldNewPodsWork::No
        } else if self.checks.values().any(|check| matches!(check, Check::Unverified(_))) {
            WouldNewPodsWork::Unknown
        } else {
            WouldNewPodsWork::Yes
        }
    }

    fn report_pods(&mut self, workload: &WorkloadPods<'_>, faulty: &FaultyPods<'_>, new_pods: WouldNewPodsWork) {
        let is_template_unread =
            workload.template.is_none() && workload.group.kind.is_some() && self.diagnoser.workloads.is_partly_unread;
        // Its template may set that role, for all that is known.
        if is_template_unread && matches!(faulty.fault, PodFault::Replaced(_) | PodFault::StillOnIrsa(_)) {
            return;
        }
        if faulty.fault == PodFault::Replaced(PodCredentials::PodIdentity) && self.has_problem(&[Link::Binding]) {
            return;
        }
        let mut affected = Affected::of(workload);
        if new_pods != WouldNewPodsWork::No {
            affected = affected.with(self.diagnoser.restart(
                self.diagnosis,
                workload,
                faulty.renewal.clone(),
                StepBefore::None,
            ));
        }
        let hazard = affected.restart.as_ref().and_then(|it| it.hazard.as_ref());
        let is_webhook_failing = hazard == Some(&Trial::GetsNoCredentials);
        let problem = Problem::Pods {
            fault: faulty.fault.clone(),
            is_under_way: faulty.renewal == Renewal::UnderWay && !is_webhook_failing,
            is_webhook_failing,
            new_pods,
        };
        self.report(problem, self.diagnosis.binding.route(), [affected]);
    }

    fn check_variables(&mut self, workload: &WorkloadPods<'_>) {
        if workload.has_unknown_token() {
            self.doubt(Link::Pod, Doubt::OwnTokenFile);
        }
        for (container, keys, _) in workload.static_keys().filter(|(_, _, has_role)| *has_role) {
            let problem = Problem::StaticKeys {
                container: container.to_owned(),
                is_optional: keys.is_optional,
            };
            self.report(problem, None, [Affected::of(workload)]);
        }
    }
}
