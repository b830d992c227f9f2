//! The status of one ServiceAccount, and the smallest write that fixes it.

use std::collections::BTreeMap;

use common::arn::RoleArn;
use common::diagnosis::{
    Binding, Diagnoser, LastingFault, LinkState, RoleFault, RoleLinks, Route, Via, is_meant_to_name,
};
use common::inventory::{Lookup, Namespace, ServiceAccount, Stack};
use common::service_account::{AUDIENCE_ANNOTATION, ROLE_ANNOTATION, ServiceAccountName};

use super::judgement::Verdict;
use super::wanted::Candidate;
use super::{
    CurrentRole, Judgement, MANAGED_BY, Metadata, NameProblem, Owner, Reason, Rules, Source, Status, Wanted, Write,
};

pub(super) struct Case<'a> {
    pub rules: &'a Rules<'a>,
    pub diagnoser: &'a Diagnoser<'a>,
    pub wanted: &'a Wanted,
    pub live: Option<&'a ServiceAccount>,
    pub current_role: Option<String>,
    candidate: Option<&'a Candidate>,
    /// The candidate, as IAM spells it.
    pub role: Option<RoleArn>,
    /// To that role by IRSA, with the audience that it will have after the repair.
    pub by_irsa: Option<(Route, RoleLinks)>,
}

pub(super) fn lookup(live: Option<&ServiceAccount>) -> Lookup<'_, ServiceAccount> {
    live.map_or(Lookup::Absent, Lookup::Present)
}

impl Rules<'_> {
    /// `live` is given apart from the observation, so that `apply` can judge again after a conflict.
    pub fn judge(&self, wanted: &Wanted, live: Option<&ServiceAccount>) -> Judgement {
        Case::new(self, wanted, live).judge()
    }

    /// A deleted ServiceAccount has no marks, so the rest of its namespace must tell.
    fn may_be_in_a_chart(&self, name: &ServiceAccountName) -> bool {
        let namespaces = self.chart_namespaces.get_or_init(|| {
            let cluster = self.diagnoser.cluster;
            let workloads = cluster.workloads_seen().filter(|it| it.owner.is_some());
            let service_accounts = cluster
                .service_accounts
                .seen()
                .filter(|(_, it)| it.is_applied || Owner::of(it).is_some());
            workloads
                .map(|it| it.namespace().to_owned())
                .chain(service_accounts.map(|(name, _)| name.namespace.clone()))
                .collect()
        });
        self.diagnoser.workloads.is_partly_unread || namespaces.contains(&name.namespace)
    }

    pub(super) fn live(&self, name: &ServiceAccountName) -> Option<&ServiceAccount> {
        self.diagnoser.live(name).present()
    }

    /// Where only a trust policy names a ServiceAccount, it may get its role without an annotation.
    fn current_role(&self, wanted: &Wanted, live: Option<&ServiceAccount>) -> Option<String> {
        let annotated = live.and_then(ServiceAccount::role).map(str::to_owned);
        if annotated.is_some() || wanted.source != Source::TrustPolicy {
            return annotated;
        }
        match self.diagnoser.binding_by_irsa(&wanted.name, lookup(live)) {
            Binding::Route(route) if route.via == Via::WebhookMap => Some(route.text),
            Binding::Route(_) | Binding::Nothing | Binding::Unknown => {
                let is_candidate = |text: &&str| wanted.roles.iter().any(|it| is_meant_to_name(text, &it.arn));
                self.diagnoser
                    .workloads
                    .role_in_templates(&wanted.name)
                    .filter(is_candidate)
                    .map(str::to_owned)
            }
        }
    }

    /// IAM's spelling, where IAM was asked.
    fn exact_arn(&self, candidate: &Candidate, current_role: Option<&str>) -> RoleArn {
        if let Some(role) = self.diagnoser.inventory.role(&candidate.arn).present() {
            return role.arn.clone();
        }
        // People write attachRoleARN without its path. Only IAM's word takes a path off a live annotation.
        let may_lack_its_path = candidate.stack.is_none() && !candidate.arn.has_path();
        match current_role.and_then(RoleArn::parse) {
            Some(live) if may_lack_its_path && live.has_path() && live.same_role(&candidate.arn) => live,
            _ => candidate.arn.clone(),
        }
    }
}

impl<'a> Case<'a> {
    pub(super) fn new(rules: &'a Rules<'a>, wanted: &'a Wanted, live: Option<&'a ServiceAccount>) -> Self {
        let (diagnoser, current_role) = (&rules.diagnoser, rules.current_role(wanted, live));
        let is_in_use = |it: &&Candidate| {
            current_role
                .as_ref()
                .is_some_and(|current| is_meant_to_name(current, &it.arn))
        };
        // Among several roles, the one in use is the one that was meant.
        let candidate = match wanted.roles.as_slice() {
            [only] => Some(only),
            several => several.iter().find(is_in_use),
        };
        let role = candidate.map(|candidate| rules.exact_arn(candidate, current_role.as_deref()));
        let by_irsa = role.as_ref().map(|role| {
            let route = match wanted
                .metadata
                .annotations
                .get(AUDIENCE_ANNOTATION)
                .filter(|_| !wanted.role_only)
            {
                Some(declared) => Route::by_irsa(role, Some(declared)),
                None => diagnoser.route_if_annotated(&wanted.name, live, role),
            };
            let links = diagnoser.role_links(&wanted.name, &route);
            (route, links)
        });
        Self {
            rules,
            diagnoser,
            wanted,
            live,
            current_role,
            candidate,
            role,
            by_irsa,
        }
    }

    fn judge(&self) -> Judgement {
        let Verdict { status, reason, write } = self.in_line_with_diagnosis(self.verdict());
        let stack = self.candidate.and_then(|it| it.stack.clone());
        let is_created = matches!(write, Some(Write::Create { .. }));
        Judgement {
            status,
            reason,
            write,
            has_association: self.has_association(),
            stack: stack.or_else(|| self.wanted.dead_stack.clone()),
            exists: self.live.is_some(),
            current_role: self.current_role.clone(),
            current_role_state: (status == Status::Conflict).then(|| self.current_role_state()),
            owner: self.live.and_then(Owner::of),
            unchecked: self.by_irsa.as_ref().is_some_and(|(_, links)| links.is_unreadable()),
            is_outside_pattern: !self.has_association() && self.is_outside_pattern(),
            is_association_untrusted: status != Status::Blocked && self.is_association_untrusted(),
            inherited_pull_secrets: match self.live {
                None => self.diagnoser.workloads.inherited_pull_secrets(&self.wanted.name),
                Some(_) => Vec::new(),
            },
            had_no_automount: is_created && self.diagnoser.workloads.lack_api_token(&self.wanted.name),
            may_be_in_a_chart: is_created && self.rules.may_be_in_a_chart(&self.wanted.name),
            role: self.role.clone(),
        }
    }

    /// Nothing is left as ok or skipped while what runs as it gets no credentials.
    fn in_line_with_diagnosis(&self, verdict: Verdict) -> Verdict {
        let is_at_rest =
            matches!(verdict.status, Status::Ok | Status::Skipped) && verdict.reason != Some(Reason::ExistingOnly);
        if !is_at_rest || !self.runs() {
            return verdict;
        }
        let is_own = |route: &Route| {
            route
                .role
                .as_ref()
                .zip(self.role.as_ref())
                .is_some_and(|(its, own)| its.same_role(own))
        };
        match self
            .diagnoser
            .diagnose(&self.wanted.name, lookup(self.live), &[])
            .lasting_fault()
        {
            Some(LastingFault::Role { route, fault })
                if is_own(&route) && self.fault_of_own_role() == Some(fault.clone()) =>
            {
                Verdict::blocked(Reason::Role(fault))
            }
            Some(fault) => Verdict::blocked(Reason::Elsewhere(fault)),
            None => verdict,
        }
    }

    /// By the mechanism that is in force.
    fn fault_of_own_role(&self) -> Option<RoleFault> {
        if self.has_association() {
            self.fault_by_pod_identity()
        } else {
            self.irsa_fault().cloned()
        }
    }

    pub(super) fn runs(&self) -> bool {
        self.diagnoser.workloads.run_as(&self.wanted.name)
    }

    /// Whether something runs as it that neither opts out nor brings a role of its own.
    pub(super) fn is_waited_for(&self) -> bool {
        self.diagnoser
            .diagnose(&self.wanted.name, lookup(self.live), &[])
            .waiting_for_a_role()
            .next()
            .is_some()
    }

    pub(super) fn irsa_fault(&self) -> Option<&RoleFault> {
        self.by_irsa.as_ref()?.1.fault()
    }

    fn verdict(&self) -> Verdict {
        if let Some(verdict) = self.under_pod_identity() {
            return verdict;
        }
        if self.wanted.role_only {
            return self.role_only();
        }
        if self.rules.request.existing_only && self.live.is_none() {
            return Verdict::skipped(Reason::ExistingOnly);
        }
        if let Some(other) = self.other_user_of_role() {
            return Verdict::blocked(Reason::RoleOfAnother(other.clone()));
        }
        let verdict = match self
            .working_role()
            .and_then(|role| self.check_namespace().map(|()| role))
        {
            Ok(role) => self.repair(role),
            Err(reason) => return Verdict::blocked(reason),
        };
        match self.unconfirmed() {
            Some(reason) if verdict.write.is_some() => Verdict::blocked(reason),
            _ => verdict,
        }
    }

    /// It is never written, but it is checked.
    fn role_only(&self) -> Verdict {
        if let Err(reason) = self.working_role() {
            return Verdict::blocked(reason);
        }
        let gets_no_role = match (self.live, &self.current_role) {
            (None, _) => self.runs(),
            (Some(_), None) => self.is_waited_for(),
            (Some(_), Some(_)) => {
                let fails = matches!(self.current_role_state(), CurrentRole::Fails(_) | CurrentRole::NoArn);
                self.runs() && fails && !self.is_outside_pattern()
            }
        };
        if gets_no_role {
            Verdict::blocked(Reason::RoleOnly)
        } else {
            Verdict::skipped(Reason::RoleOnly)
        }
    }

    /// What cannot be read or judged does not block.
    fn working_role(&self) -> Result<&RoleArn, Reason> {
        let Wanted {
            name,
            roles,
            dead_stack,
            ..
        } = self.wanted;
        if ServiceAccountName::new(&name.namespace, &name.name).is_none() {
            return Err(Reason::BadTag);
        }
        let role = self.role.as_ref().ok_or_else(|| match dead_stack {
            _ if roles.len() > 1 => Reason::Ambiguous(roles.iter().map(|it| it.arn.clone()).collect()),
            Some(stack) => Reason::StackUnusable(stack.status.clone()),
            None => Reason::NoStack(self.name_problem()),
        })?;
        let is_confirmed = self
            .by_irsa
            .as_ref()
            .is_some_and(|(_, links)| links.role == LinkState::Holds);
        if let Some(status) = self.candidate.and_then(Candidate::doubt).filter(|_| !is_confirmed) {
            return Err(Reason::StackUnusable(status.clone()));
        }
        match self.irsa_fault() {
            None => Ok(role),
            Some(RoleFault::ProviderMissing(_) | RoleFault::ProviderAudience { .. }) if !is_confirmed => Ok(role),
            Some(RoleFault::Untrusted(_)) if self.is_outside_pattern() => Ok(role),
            Some(fault) => Err(Reason::Role(fault.clone())),
        }
    }

    fn name_problem(&self) -> Option<NameProblem> {
        let cluster = &self.diagnoser.cluster.identity.eks.as_ref()?.name;
        let name = Stack::eksctl_name(cluster, &self.wanted.name);
        if !Stack::is_valid_name(&name) {
            return Some(NameProblem::Invalid(name));
        }
        let mut others = self
            .rules
            .request
            .declared
            .iter()
            .flatten()
            .filter(|it| it.name != self.wanted.name);
        let is_taken = self
            .diagnoser
            .inventory
            .home
            .stacks_seen()
            .any(|stack| stack.name == name)
            || others.any(|entry| entry.attach_role.is_none() && Stack::eksctl_name(cluster, &entry.name) == name);
        is_taken.then_some(NameProblem::Taken(name))
    }

    fn is_outside_pattern(&self) -> bool {
        let refused = self.by_irsa.as_ref().filter(|(_, links)| links.trust.fault().is_some());
        refused.is_some_and(|(route, _)| self.diagnoser.is_outside_pattern(&self.wanted.name, route))
    }

    fn namespace(&self) -> Lookup<'_, Namespace> {
        self.diagnoser.cluster.namespaces.get(&self.wanted.name.namespace)
    }

    pub(super) fn check_namespace(&self) -> Result<(), Reason> {
        let may_create = self.rules.request.may_create_namespace(&self.wanted.name);
        match self.namespace() {
            Lookup::Absent if self.live.is_none() && !may_create => Err(Reason::NamespaceMissing),
            Lookup::Present(namespace) if namespace.is_terminating => Err(Reason::NamespaceTerminating),
            _ => Ok(()),
        }
    }

    fn repair(&self, role: &RoleArn) -> Verdict {
        let mut metadata = self.wanted.metadata_with(Some(role));
        let is_in_conflict = self
            .current_role
            .as_ref()
            .is_some_and(|current| !is_meant_to_name(current, role));
        if is_in_conflict && !self.rules.request.override_existing {
            return Verdict::of(Status::Conflict, None);
        }
        let Some(live) = self.live else {
            let status = if is_in_conflict {
                Status::Conflict
            } else {
                Status::Missing
            };
            return Verdict::of(status, Some(self.creation(metadata)));
        };
        let keep_differing = |wanted: &mut BTreeMap<String, String>, live: &BTreeMap<String, String>| {
            wanted.retain(|key, value| live.get(key) != Some(value));
        };
        keep_differing(&mut metadata.labels, &live.labels);
        keep_differing(&mut metadata.annotations, &live.annotations);
        if self.current_role == Some(role.to_string()) {
            metadata.annotations.remove(ROLE_ANNOTATION);
        }
        let status = match self.current_role {
            None => Status::Unannotated,
            Some(_) if is_in_conflict => Status::Conflict,
            Some(_) if metadata == Metadata::default() => return Verdict::of(Status::Ok, None),
            Some(_) => Status::Drifted,
        };
        let resource_version = live.resource_version.clone();
        Verdict::of(
            status,
            Some(Write::Patch {
                metadata,
                resource_version,
                is_applied: live.is_applied,
            }),
        )
    }

    pub(super) fn creation(&self, mut metadata: Metadata) -> Write {
        // eksctl deletes only ServiceAccounts with this label.
        if self.wanted.source != Source::TrustPolicy {
            metadata.labels.insert(MANAGED_BY.to_owned(), "eksctl".to_owned());
        }
        Write::Create {
            metadata,
            pull_secrets: self.diagnoser.workloads.inherited_pull_secrets(&self.wanted.name),
            with_namespace: self.namespace().is_absent(),
        }
    }

    fn current_role_state(&self) -> CurrentRole {
        let text = self.current_role.as_deref().unwrap_or_default();
        let Some(role) = self.diagnoser.route(Via::Annotation, text, None).role else {
            return CurrentRole::NoArn;
        };
        let links = self.links_if_annotated(&self.wanted.name, self.live, &role);
        match links.fault() {
            Some(fault) => CurrentRole::Fails(fault.clone()),
            None if links.works() => CurrentRole::Works,
            None => CurrentRole::Unchecked,
        }
    }

    fn links_if_annotated(
        &self,
        name: &ServiceAccountName,
        live: Option<&ServiceAccount>,
        role: &RoleArn,
    ) -> RoleLinks {
        self.diagnoser
            .role_links(name, &self.diagnoser.route_if_annotated(name, live, role))
    }

    /// A typing mistake in a trust policy names a ServiceAccount that was never meant to exist.
    fn other_user_of_role(&self) -> Option<&ServiceAccountName> {
        let is_in_doubt = self.wanted.source == Source::TrustPolicy && self.current_role.is_none();
        let role = self
            .role
            .as_ref()
            .filter(|_| is_in_doubt && self.rules.request.name.is_none())?;
        let all = self.diagnoser.cluster.service_accounts.seen();
        let mut users = all.filter(|(_, live)| live.role().is_some_and(|text| is_meant_to_name(text, role)));
        let refused =
            users.find(|(name, live)| self.links_if_annotated(name, Some(live), role).trust.fault().is_some());
        refused.map(|(name, _)| name)
    }

    /// A forgotten role may be a powerful one, so a trust policy alone is no reason to write.
    fn unconfirmed(&self) -> Option<Reason> {
        let request = self.rules.request;
        if self.wanted.source != Source::TrustPolicy {
            None
        } else if !request.has_selection() {
            Some(Reason::Unconfirmed)
        } else {
            let may_be_mapped =
                self.diagnoser.binding_by_irsa(&self.wanted.name, lookup(self.live)) == Binding::Unknown;
            (may_be_mapped && self.current_role.is_none() && !request.override_existing)
                .then_some(Reason::MappingUnread)
        }
    }
}
