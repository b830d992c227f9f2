//! A ServiceAccount to which the webhook gives nothing. Each rule looks for evidence that it should have a role.

use common::arn::RoleArn;
use common::diagnosis::{CheckedRoute, StepBefore, WorkloadPods};
use common::inventory::{Addon, DEPLOYMENTS, MisplacedKey};
use common::nearest::nearest;
use common::service_account::ServiceAccountName;

use super::case::Case;
use super::{Affected, Evidence, Link, Problem};

/// The workloads that would take a role, and bring none.
type Waiting<'a> = [&'a WorkloadPods<'a>];

impl<'a> Case<'a> {
    pub(super) fn check_without_role(&mut self, waiting: &Waiting<'a>) {
        let diagnosis = self.diagnosis;
        let has_own_source =
            !diagnosis.routes.is_empty() || diagnosis.workloads.iter().any(|it| diagnosis.brings_its_own(it));
        let is_served_otherwise =
            !diagnosis.workloads.is_empty() && waiting.is_empty() && (has_own_source || !self.is_target());
        let is_misspelt = !is_served_otherwise && self.check_misspelling(waiting);
        if is_misspelt || self.check_removal() || is_served_otherwise {
            return;
        }
        let for_association = if waiting.is_empty() {
            Vec::new()
        } else {
            self.diagnoser.roles_waiting_for(self.name)
        };
        // What the pods still have shows which way was in use.
        if for_association.iter().any(|it| it.names_cluster) && diagnosis.held_route().is_none() {
            return self.report_missing_association(for_association, waiting);
        }
        // Otherwise the pods' own link reports a lost association.
        let is_lost = diagnosis.has_lost_its_association();
        let addon_role = self.check_addons(waiting);
        if !is_lost && !waiting.is_empty() && self.check_lost_annotation(waiting, addon_role) {
            return;
        }
        if !for_association.is_empty() {
            self.report_missing_association(for_association, waiting);
        }
        if is_lost || self.check_association_elsewhere() {
            return;
        }
        self.check_wrong_service_account(waiting);
        if self.is_target() && diagnosis.routes.is_empty() && !self.has_problem(&[Link::ServiceAccount]) {
            let problem = Problem::NoRole {
                spare: self.spare_pod_identity_roles(),
                fallback: self.fallback(),
            };
            self.report(problem, None, diagnosis.workloads.iter().map(Affected::of));
        }
    }

    /// The file's ServiceAccount has no role. Offline, only an empty annotation shows that it was meant to.
    pub(super) fn check_removal(&mut self) -> bool {
        let is_empty = self.diagnosis.live.present().is_some_and(|it| it.has_empty_role());
        let live_role = self.rules.observation.live_roles.get(self.name);
        let is_removed = live_role.is_some() || (is_empty && self.rules.request.is_offline);
        if is_removed {
            let problem = Problem::RoleRemoved {
                live_role: live_role.cloned(),
                is_empty,
            };
            self.report(problem, None, self.diagnosis.workloads.iter().map(Affected::of));
        }
        is_removed
    }

    pub(super) fn check_misspelling(&mut self, waiting: &Waiting<'a>) -> bool {
        let live = self.diagnosis.live.present();
        let on_account =
            live.and_then(|it| MisplacedKey::among(&it.annotations, false).or(MisplacedKey::among(&it.labels, true)));
        let on_workload = waiting
            .iter()
            .flat_map(|it| it.specs())
            .find_map(|spec| spec.wiring.misplaced_key.as_deref());
        let Some(key) = on_account.as_ref().or(on_workload) else {
            return false;
        };
        let problem = Problem::AnnotationMisspelt {
            key: key.clone(),
            is_on_workload: on_account.is_none(),
            candidates: self.meant_by(&key.value),
        };
        self.report(problem, None, self.all_restarted(waiting.iter().copied()));
        true
    }

    fn check_lost_annotation(&mut self, waiting: &Waiting<'a>, addon_role: Option<(String, RoleArn)>) -> bool {
        if let Some(held) = self.diagnosis.held_route() {
            self.report_role_that_only_pods_have(held, waiting);
            return true;
        }
        let mounts_its_own =
            |it: &&WorkloadPods<'_>| it.specs().next().is_some_and(|spec| spec.wiring.mounts_sts_token);
        let (candidates, evidence) = match addon_role {
            Some((addon, role)) => (vec![self.candidate(&role)], Evidence::Addon(addon)),
            None if waiting.iter().all(mounts_its_own) => (self.trusting_roles(), Evidence::OwnToken),
            None => (self.trusting_roles(), Evidence::TrustPolicy),
        };
        if candidates.is_empty() {
            return false;
        }
        let workloads = match evidence {
            Evidence::OwnToken => waiting.iter().map(|it| Affected::of(it)).collect(),
            _ => self.all_restarted(waiting.iter().copied()),
        };
        let works_by_association = self.works_by_association(&candidates);
        self.report(
            Problem::AnnotationMissing {
                candidates,
                evidence,
                works_by_association,
            },
            None,
            workloads,
        );
        true
    }

    fn report_role_that_only_pods_have(&mut self, held: &CheckedRoute, waiting: &Waiting<'a>) {
        // A role that does not work is its own link's finding, and no reason to annotate.
        let candidate = held
            .route
            .role
            .as_ref()
            .map(|role| self.candidate_on(&held.route, role));
        let Some(candidate) = candidate.filter(|it| it.fault.is_none()) else {
            return;
        };
        let affected = |workload: &&WorkloadPods<'_>| {
            let lacking = workload.pods_without_a_role();
            if lacking.is_empty() {
                return Affected::of(workload);
            }
            let renewal = workload.renewal_of(&lacking, self.diagnoser.now);
            Affected::of(workload).with(self.diagnoser.restart(
                self.diagnosis,
                workload,
                renewal,
                StepBefore::GivesTheRole,
            ))
        };
        let workloads: Vec<_> = waiting.iter().map(affected).collect();
        let has_template = waiting.iter().any(|it| it.template.is_some());
        let evidence = if has_template {
            Evidence::PodsStillHaveIt
        } else {
            Evidence::BarePodsHaveIt
        };
        self.report(
            Problem::AnnotationMissing {
                works_by_association: self.works_by_association(std::slice::from_ref(&candidate)),
                candidates: vec![candidate],
                evidence,
            },
            None,
            workloads,
        );
    }

    /// Gives the add-on and its role, where EKS has one for this ServiceAccount.
    fn check_addons(&mut self, waiting: &Waiting<'a>) -> Option<(String, RoleArn)> {
        let (diagnoser, cluster) = (self.diagnoser, self.diagnoser.cluster);
        if !diagnoser.may_be_of_an_addon(self.name) {
            return None;
        }
        let is_in_place = |addon: &Addon| {
            let role = addon.role.as_ref().map(ToString::to_string);
            addon.has_associations
                || (role.is_some()
                    && cluster
                        .service_accounts
                        .seen()
                        .any(|(_, it)| it.role() == role.as_deref()))
        };
        for addon in diagnoser.addons().filter(|addon| !is_in_place(addon)) {
            let Some(need) = diagnoser.need_of(addon, self.name) else {
                continue;
            };
            if let Some(role) = &addon.role {
                return Some((addon.name.clone(), role.clone()));
            }
            let problem = Problem::AddonWithoutRole {
                addon: addon.name.clone(),
                policies: need.policies.clone(),
            };
            self.report(problem, None, waiting.iter().map(|it| Affected::of(it)));
        }
        None
    }

    fn check_wrong_service_account(&mut self, waiting: &Waiting<'a>) {
        let diagnoser = self.diagnoser;
        if waiting.is_empty()
            || diagnoser.workloads.is_partly_unread
            || !(self.is_target() || self.name.name == "default")
        {
            return;
        }
        diagnoser.want_all_associations();
        let names = diagnoser.cluster.service_accounts.seen().map(|(name, _)| name);
        let is_unused = |name: &&ServiceAccountName| {
            name.namespace == self.name.namespace && !diagnoser.workloads.run_as(name) && diagnoser.has_role(name)
        };
        let unused: Vec<_> = names.filter(is_unused).map(|name| name.name.as_str()).collect();
        // A template that names another ServiceAccount by now has been mended already.
        for workload in waiting.iter().filter(|it| !unused.is_empty() && !it.has_moved_on()) {
            let has_its_name = unused.contains(&workload.group.name);
            let is_plain = has_its_name && workload.group.kind == Some(DEPLOYMENTS);
            if !self.is_target() && !is_plain {
                continue;
            }
            let likeliest = nearest(workload.group.name, unused.iter().copied());
            let affected = match has_its_name {
                true => self.restarted(workload, StepBefore::Switches(workload.group.name)),
                false => Affected::of(workload),
            };
            let unused = likeliest
                .map_or(unused.clone(), |name| vec![name])
                .into_iter()
                .map(str::to_owned)
                .collect();
            self.report(Problem::WrongServiceAccount { unused, has_its_name }, None, [affected]);
        }
    }
}
