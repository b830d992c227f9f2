//! What would break, or give more than IRSA does, if the ServiceAccount went on.

use common::arn::RoleArn;
use common::diagnosis::{Agent, PodFault, Renewal, Route, Via, WorkloadPods};
use common::inventory::{Platform, SignIns};
use common::trust::Answer;

use super::stage::Case;
use super::{Blocker, Break, Stage};

impl Case<'_> {
    pub(super) fn blockers(&self, stage: Stage, sign_ins: Option<&SignIns>) -> Vec<Blocker> {
        let mut blockers = Vec::from_iter(self.what_is_broken().map(Blocker::ChainBroken));
        for platform in [Platform::Fargate, Platform::Windows] {
            let workloads =
                self.workloads_that(|it| !it.opts_out() && self.diagnoser.platforms(it).contains(&platform));
            blockers.extend(workloads.map(|it| Blocker::Platform(platform, it)));
        }
        if stage == Stage::Done {
            return blockers;
        }
        let is_foreign = |role: &&RoleArn| self.association.is_none() && !self.diagnoser.inventory.home.id.owns(role);
        blockers.extend(self.role().filter(is_foreign).cloned().map(Blocker::ForeignRole));
        let sets_its_role = |it: &WorkloadPods<'_>| {
            it.hides_its_role() || self.diagnosis.routes_of(it).any(|it| it.route.via == Via::Template)
        };
        blockers.extend(self.workloads_that(sets_its_role).map(Blocker::OwnVariables));
        blockers.extend(
            self.workloads_that(|it| !it.containers_that_proxy_the_agent().is_empty())
                .map(Blocker::Proxy),
        );
        let seen = sign_ins.into_iter().flat_map(|it| &it.of_each_sdk);
        let too_old = seen.filter(|it| {
            it.sdk
                .as_ref()
                .is_some_and(|sdk| sdk.upgrade_for_pod_identity().is_some())
        });
        blockers.extend(too_old.cloned().map(Blocker::SdkTooOld));
        if self.diagnosis.workloads.is_empty()
            && !self.diagnoser.workloads.is_partly_unread
            && !self.diagnosis.routes.is_empty()
        {
            blockers.push(Blocker::NothingRuns);
        }
        blockers.extend(
            self.roles_that_refuse_tags()
                .filter(|it| !it.is_empty())
                .map(Blocker::Chaining),
        );
        blockers
    }

    /// `None` if there is none.
    pub(super) fn workloads_that(&self, is_it: impl Fn(&WorkloadPods<'_>) -> bool) -> Option<Vec<String>> {
        let mut references: Vec<_> = self
            .diagnosis
            .workloads
            .iter()
            .filter(|it| is_it(it))
            .map(|it| it.group.reference.clone())
            .collect();
        references.dedup();
        (!references.is_empty()).then_some(references)
    }

    fn what_is_broken(&self) -> Option<Break> {
        let diagnosis = self.diagnosis;
        if let Some(fault) = diagnosis.lasting_fault() {
            return Some(Break::Lasting(fault));
        }
        if let Some(refusal) = diagnosis.routes.iter().find_map(|it| it.links.obstacle()) {
            return Some(Break::Refused(refusal.clone()));
        }
        let brings_one = diagnosis.workloads.iter().any(|it| diagnosis.brings_its_own(it));
        if diagnosis.binding.route().is_none() && !brings_one {
            return Some(Break::NoRole);
        }
        let stale = diagnosis.faulty_pods().filter(|(_, it)| match it.fault {
            PodFault::StillOnIrsa(_) => false,
            PodFault::Replaced(_) => it.renewal != Renewal::UnderWay,
            PodFault::NotInjected | PodFault::WereRefused | PodFault::OldToken | PodFault::LockedOut(_) => true,
        });
        let stale: Vec<_> = stale.map(|(workload, _)| workload.group.reference.clone()).collect();
        if !stale.is_empty() {
            return Some(Break::StalePods(stale));
        }
        let has_no_agent = || self.agent() == Agent::Missing;
        let is_left_alone = self
            .pods()
            .filter(|it| it.uses_the_agent())
            .any(|it| self.diagnoser.lacks_a_ready_agent(it));
        (self.association.is_some() && !diagnosis.workloads.is_empty() && (has_no_agent() || is_left_alone))
            .then_some(Break::NoAgent)
    }

    pub(super) fn agent(&self) -> Agent {
        let platforms: Vec<_> = self
            .diagnosis
            .workloads
            .iter()
            .flat_map(|it| self.diagnoser.platforms(it))
            .collect();
        self.diagnoser.agent(&platforms)
    }

    /// Pod Identity's session tags pass on, so every role that the app goes on to must take them.
    fn roles_that_refuse_tags(&self) -> Option<Vec<RoleArn>> {
        let route = self
            .association
            .cloned()
            .or_else(|| Some(Route::by_association("", Some(self.role()?), None)))?;
        let first = &self
            .found(route.final_role()?)
            .filter(|_| self.diagnoser.has_session_tags(self.name, &route))?
            .arn;
        let quoted = format!("\"{first}\"");
        let refusing = self
            .rules
            .second_roles
            .iter()
            .filter(|it| it.trust.document().contains(&quoted))
            .filter(|second| {
                let answer = self.diagnoser.answer_of_second_role(self.name, &route, first, second);
                answer.may_assume != Answer::Deny && answer.may_tag == Answer::Deny
            });
        Some(refusing.map(|it| it.arn.clone()).collect())
    }
}
