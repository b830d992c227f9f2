//! What else must be read, once the stacks, roles, ServiceAccounts and pods are known.

use std::collections::BTreeSet;

use common::arn::RoleArn;
use common::chain::{Fault, Refusal};
use common::inventory::{Association, CONTROLLERS, Collection, DEPLOYMENTS, REPLICA_SETS, Stack};
use common::pods::{ROLLABLE, built_in};

use super::judge::Case;
use super::{Judgement, Reason, Rules, Source, Status, Wanted};

#[derive(Default)]
pub struct FurtherReads {
    /// The kinds that own pods which may need a restart.
    pub controllers: BTreeSet<Collection>,
    pub more_controllers: BTreeSet<Collection>,
    pub associations: Vec<Association>,
    pub templates: Vec<Stack>,
    pub failed_stacks: Vec<Stack>,
    pub current_roles: Vec<RoleArn>,
    /// Of other issuers that roles trust, to tell whether their clusters are alive.
    pub regions: BTreeSet<String>,
    pub policy_checks: Vec<(Stack, RoleArn)>,
}

fn may_be_short_of_pods() -> impl Iterator<Item = Collection> {
    ROLLABLE.into_iter().chain([REPLICA_SETS])
}

impl Rules<'_> {
    /// The kinds that a missing ServiceAccount nearly always calls for. That is known before anything is judged.
    pub fn likely_controllers(&self, wanted: &[Wanted]) -> impl Iterator<Item = Collection> {
        let has_namespace = |it: &Wanted| !self.observation.cluster.namespaces.get(&it.name.namespace).is_absent();
        let is_any_missing = wanted
            .iter()
            .any(|it| self.live(&it.name).is_none() && has_namespace(it));
        may_be_short_of_pods().filter(move |_| is_any_missing)
    }
    pub fn further_reads(&self, wanted: &[Wanted]) -> FurtherReads {
        let mut reads = FurtherReads::default();
        for wanted in wanted {
            let case = Case::new(self, wanted, self.live(&wanted.name));
            let judgement = case.judge();
            self.want_owners_of_stale_pods(wanted, &judgement, &mut reads);
            self.want_more_controllers(&case, &judgement, &mut reads);
            self.want_from_aws(&case, &judgement, &mut reads);
        }
        reads.more_controllers.retain(|kind| !reads.controllers.contains(kind));
        reads
    }

    fn want_owners_of_stale_pods(&self, wanted: &Wanted, judgement: &Judgement, reads: &mut FurtherReads) {
        let Some(credentials) = &judgement.credentials else {
            return;
        };
        for group in self.workloads.of(&wanted.name) {
            let stale = credentials
                .stale_pods(group, &wanted.name, self.live(&wanted.name), self.now)
                .pods;
            reads
                .controllers
                .extend(stale.iter().filter_map(|it| built_in(it.pod.controller.as_ref()?)));
        }
        if reads.controllers.contains(&REPLICA_SETS) {
            reads.controllers.insert(DEPLOYMENTS);
        }
    }

    fn want_more_controllers(&self, case: &Case<'_>, judgement: &Judgement, reads: &mut FurtherReads) {
        let wanted = case.wanted;
        if self
            .observation
            .cluster
            .namespaces
            .get(&wanted.name.namespace)
            .is_absent()
        {
            return;
        }
        if judgement.credentials.is_some() && self.was_missing_lately(case.live) {
            reads.more_controllers.extend(may_be_short_of_pods());
        }
        let depends_on_what_runs = if case.association().present().is_some() {
            case.live.is_none()
        } else {
            case.current_role.is_none()
                && (wanted.role_only || wanted.is_for_pod_identity || wanted.source == Source::TrustPolicy)
        };
        let may_lose_pull_secrets = case.live.is_none()
            && self
                .workloads
                .pods(&wanted.name)
                .iter()
                .any(|it| !it.pod.pull_secrets.is_empty());

        if depends_on_what_runs || may_lose_pull_secrets {
            reads.more_controllers.extend(CONTROLLERS);
        }
    }

    fn want_from_aws(&self, case: &Case<'_>, judgement: &Judgement, reads: &mut FurtherReads) {
        let inventory = &self.observation.inventory;
        if let Some(association) = case.association().present()
            && case.fault_by_pod_identity().is_some()
        {
            reads.associations.push(association.clone());
        }
        if let Some(Reason::Role(Fault::Untrusted(Refusal::OtherIssuer { trusted, .. }))) = &judgement.reason {
            reads
                .regions
                .extend(inventory.home.region_of(trusted).map(str::to_owned));
        }
        if case.irsa_fault() == Some(&Fault::RoleMissing) || case.may_be_outside_pattern() {
            reads.templates.extend(case.stack().cloned());
        }
        if matches!(&judgement.reason, Some(Reason::StackUnusable(status)) if !status.is_in_progress()) {
            reads.failed_stacks.extend(judgement.stack.as_deref().cloned());
        }
        if judgement.status == Status::Conflict || case.wanted.role_only {
            let current = case.current_role.and_then(|text| inventory.home.id.role_meant_by(text));
            let is_new =
                |role: &RoleArn| inventory.home.id.owns(role) && !inventory.home.named_roles.contains_key(&role.key());
            reads.current_roles.extend(current.filter(is_new));
        }
        let checked_role = case
            .role
            .clone()
            .filter(|role| self.request.check_policies && inventory.role(role).present().is_some());
        reads.policy_checks.extend(case.stack().cloned().zip(checked_role));
    }
}
