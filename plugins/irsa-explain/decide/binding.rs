//! The first two links: the ServiceAccount, and what binds a role to it.

use common::arn::RoleArn;
use common::diagnosis::{Binding, CheckedRoute, Renewal, Route, StepBefore, Via, WorkloadPods, is_meant_to_name};
use common::inventory::Lookup;

use super::case::Case;
use super::{Affected, Candidate, Doubt, Fact, Link, Problem};

impl Case<'_> {
    pub(super) fn check_binding(&mut self) {
        let diagnosis = self.diagnosis;
        self.check_service_account();
        for route in &diagnosis.routes {
            self.check_text(route);
        }
        if diagnosis.workloads.iter().any(WorkloadPods::hides_its_role) {
            self.doubt(Link::Binding, Doubt::IndirectRole);
        }
        if diagnosis.workloads.iter().any(WorkloadPods::has_own_endpoint) {
            self.doubt(Link::Binding, Doubt::OwnEndpoint);
        }
        let waiting: Vec<_> = diagnosis.waiting_for_a_role().collect();
        match &diagnosis.binding {
            Binding::Route(route) if route.is_pod_identity() => self.check_both_mechanisms(route),
            Binding::Route(_) if self.diagnoser.may_have_associations() => {
                self.doubt(Link::Binding, Doubt::MayHaveAssociation)
            }
            Binding::Unknown if diagnosis.routes.is_empty() || !waiting.is_empty() => {
                self.doubt(Link::Binding, Doubt::Unreadable);
                // An association might serve it, but no file means to say so by a slip.
                if self.rules.request.is_offline && !self.check_misspelling(&waiting) {
                    self.check_removal();
                }
            }
            Binding::Nothing if !self.has_problem(&[Link::ServiceAccount]) => self.check_without_role(&waiting),
            Binding::Route(_) | Binding::Unknown | Binding::Nothing => {}
        }
        if !diagnosis.routes.is_empty() {
            self.holds(Link::Binding, Fact::Bound);
        }
    }

    fn check_service_account(&mut self) {
        let diagnosis = self.diagnosis;
        match diagnosis.live {
            Lookup::Present(_) => return self.holds(Link::ServiceAccount, Fact::Exists),
            Lookup::Absent => {}
            Lookup::Unreadable(_) | Lookup::NotRead => return self.doubt(Link::ServiceAccount, Doubt::Unreadable),
        }
        let held = diagnosis
            .routes
            .iter()
            .map(|it| &it.route)
            .filter(|route| route.via == Via::Pods);
        let candidates = match diagnosis.routes.is_empty() {
            true => self.trusting_roles(),
            false => held
                .filter_map(|route| Some(self.candidate_on(route, route.role.as_ref()?)))
                .collect(),
        };
        let is_needed_by_files = self.rules.request.files.is_some();
        if diagnosis.routes.is_empty() && candidates.is_empty() && !is_needed_by_files {
            return self.doubt(Link::ServiceAccount, Doubt::Absent);
        }
        let problem = Problem::ServiceAccountMissing {
            is_needed: !diagnosis.workloads.is_empty(),
            candidates,
            pull_secrets: self.diagnoser.workloads.inherited_pull_secrets(self.name),
        };
        let workloads: Vec<_> = diagnosis
            .workloads
            .iter()
            .map(|it| self.affected_by_absence(it))
            .collect();
        self.report(problem, diagnosis.binding.route(), workloads);
    }

    /// While the ServiceAccount is missing its pods are refused, and its controller may wait long to try again.
    fn affected_by_absence(&self, workload: &WorkloadPods<'_>) -> Affected {
        match workload.renewal_of(&workload.pods, self.diagnoser.now) {
            Renewal::OneByOne(..) | Renewal::ByHand if workload.pods.is_empty() => Affected::of(workload),
            _ => self.restarted(workload, StepBefore::GivesTheRole),
        }
    }

    fn check_text(&mut self, checked: &CheckedRoute) {
        let route = &checked.route;
        if route.is_malformed {
            let problem = Problem::AnnotationMalformed {
                candidates: self.meant_by(&route.text),
            };
            self.report(
                problem,
                Some(route),
                self.all_restarted(self.diagnosis.users_of(checked)),
            );
        } else if route.role.is_none() {
            self.doubt(Link::Binding, Doubt::Unreadable);
        }
    }

    fn check_both_mechanisms(&mut self, route: &Route) {
        let (Some(annotated), Some(associated)) = (self.diagnosis.live.present().and_then(|it| it.role()), &route.role)
        else {
            return;
        };
        let names = |role: &RoleArn| is_meant_to_name(annotated, role);
        if !names(associated) && !route.target_role().is_some_and(names) {
            let problem = Problem::BothMechanisms {
                annotated: annotated.to_owned(),
                associated: associated.clone(),
            };
            self.report(problem, Some(route), self.diagnosis.workloads.iter().map(Affected::of));
        }
    }

    /// The role in a text that has slipped, or else those that name the ServiceAccount.
    pub(super) fn meant_by(&self, text: &str) -> Vec<Candidate> {
        if let Some(role) = self.diagnoser.role_despite_slips(text) {
            return vec![self.candidate(&role)];
        }
        let trusting = self.trusting_roles();
        match self.diagnoser.role_named_like(text) {
            Some(role) if trusting.is_empty() || trusting.iter().any(|it| it.role == role.arn) => {
                vec![self.candidate(&role.arn)]
            }
            _ => trusting,
        }
    }
}
