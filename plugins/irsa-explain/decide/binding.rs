//! The first two links: the ServiceAccount, and what binds a role to it.

use common::arn::RoleArn;
use common::chain::{self, NamedRole};
use common::inventory::{DEPLOYMENTS, Lookup, MisplacedKey, Oddity, Owner, RoleVariable, SYSTEM_NAMESPACE};
use common::nearest::nearest;
use common::service_account::ServiceAccountName;

use super::case::Case;
use super::routes::{Given, Used};
use super::runner::Runner;
use super::{Affected, Candidate, Doubt, Fact, FromEks, Link, Problem, Route, Sign, Via, Want};

impl Case<'_, '_> {
    pub(super) fn check_binding(&mut self, given: &Given, used: &[Used<'_>], runners: &[Runner<'_>]) {
        self.check_service_account(given, used, runners);
        for route in used {
            self.check_text(route);
        }
        // Those that would take a role, and bring none.
        let waiting: Vec<_> = runners
            .iter()
            .filter(|it| it.takes_a_role() && !it.hides_its_role() && self.own_roles(given, it).is_empty())
            .collect();
        if runners.iter().any(Runner::hides_its_role) {
            self.doubt(Link::Binding, Doubt::IndirectRole);
        }
        if runners.iter().any(Runner::has_own_endpoint)
            && !matches!(given, Given::Route(route) if route.is_pod_identity())
        {
            self.doubt(Link::Binding, Doubt::OwnEndpoint);
        }

        match given {
            Given::Route(route) if route.is_pod_identity() => self.check_both_mechanisms(route, runners),
            Given::Route(_) if self.may_have_association() => self.doubt(Link::Binding, Doubt::MayHaveAssociation),
            Given::Route(_) => {}
            Given::Unknown if used.is_empty() || !waiting.is_empty() => self.doubt(Link::Binding, Doubt::Unreadable),
            Given::Unknown => {}
            Given::Nothing if !self.has_problem(&[Link::ServiceAccount]) => {
                self.check_without_role(used, runners, &waiting)
            }
            Given::Nothing => {}
        }
        if !used.is_empty() {
            self.holds(Link::Binding, Fact::Bound);
        }
    }

    fn check_service_account(&mut self, given: &Given, used: &[Used<'_>], runners: &[Runner<'_>]) {
        match self.live {
            Lookup::Present(_) => return self.holds(Link::ServiceAccount, Fact::Exists),
            Lookup::Absent => {}
            _ => return self.doubt(Link::ServiceAccount, Doubt::Unreadable),
        }

        let held = used.iter().map(|it| &it.route).filter(|route| route.via == Via::Pods);
        let candidates = match used {
            [] => self.trusting_roles(),
            _ => held
                .filter_map(|route| Some(self.candidate_on(route, route.role.as_ref()?)))
                .collect(),
        };
        if used.is_empty() && candidates.is_empty() {
            return self.doubt(Link::ServiceAccount, Doubt::Absent);
        }
        let pull_secrets = self.rules.workloads.inherited_pull_secrets(self.name);
        let problem = Problem::ServiceAccountMissing {
            is_needed: !runners.is_empty(),
            candidates,
            pull_secrets,
        };
        let route = if let Given::Route(route) = given {
            Some(route)
        } else {
            None
        };
        let now = self.rules.now;
        self.report(problem, route, runners.iter().map(|it| it.affected_by_absence(now)));
    }

    fn check_text(&mut self, used: &Used<'_>) {
        let route = &used.route;
        if route.role.is_some() {
            return;
        }
        if route.is_pod_identity() {
            return self.doubt(Link::Binding, Doubt::Unreadable);
        }
        let problem = Problem::AnnotationMalformed {
            candidates: self.meant_by(&route.text),
        };
        let workloads = self.all_restarted(&used.runners);
        self.report(problem, Some(route), workloads);
    }

    fn check_both_mechanisms(&mut self, route: &Route, runners: &[Runner<'_>]) {
        let (Some(annotated), Some(associated)) = (self.live.present().and_then(|live| live.role()), &route.role)
        else {
            return;
        };
        let names = |role: &RoleArn| RoleArn::parse(annotated).is_some_and(|it| it.same_role(role));
        if !names(associated) && !route.final_role().is_some_and(names) {
            let problem = Problem::BothMechanisms {
                annotated: annotated.to_owned(),
                associated: associated.clone(),
            };
            self.report(problem, Some(route), runners.iter().map(Runner::as_it_is));
        }
    }

    /// The webhook gives it nothing. Each rule looks for a sign that it should.
    fn check_without_role(&mut self, used: &[Used<'_>], runners: &[Runner<'_>], waiting: &[&Runner<'_>]) {
        let has_own_source = !used.is_empty() || runners.iter().any(|it| it.hides_its_role() || it.has_own_endpoint());
        let is_served_otherwise = !runners.is_empty() && waiting.is_empty() && (has_own_source || !self.is_target());
        if is_served_otherwise || self.check_misspelling(waiting) {
            return;
        }
        // These have the variables of an association that is gone, which the pods' own link reports.
        if waiting.iter().flat_map(|it| &it.pods).any(|it| it.pod.has_pod_identity) {
            return;
        }

        let addon_role = self.check_addons(waiting);
        if !waiting.is_empty() && self.check_lost_annotation(used, waiting, addon_role) {
            return;
        }
        self.check_wrong_service_account(waiting);
        if self.is_target() && used.is_empty() && !self.has_problem(&[Link::ServiceAccount]) {
            let is_key = |(_, oddity): &(String, Oddity)| matches!(oddity, Oddity::StaticKeys { is_optional: false });
            let has_keys = runners.iter().flat_map(|it| &it.spec.wiring.oddities).any(is_key);
            let problem = Problem::NoRole {
                spare: self.spare_pod_identity_roles(),
                has_keys,
            };
            self.report(problem, None, runners.iter().map(Runner::as_it_is));
        }
    }

    fn check_misspelling(&mut self, waiting: &[&Runner<'_>]) -> bool {
        let on_account = self
            .live
            .present()
            .and_then(|live| MisplacedKey::among(&live.annotations, false).or(MisplacedKey::among(&live.labels, true)));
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
        let workloads = self.all_restarted(waiting);
        self.report(problem, None, workloads);
        true
    }

    fn check_lost_annotation(
        &mut self,
        used: &[Used<'_>],
        waiting: &[&Runner<'_>],
        addon_role: Option<(String, RoleArn)>,
    ) -> bool {
        let now = self.rules.now;
        if let Some(held) = used.iter().find(|it| it.route.via == Via::Pods) {
            // A role that does not work is its own link's finding, and no reason to annotate.
            let candidate = held
                .route
                .role
                .as_ref()
                .map(|role| self.candidate_on(&held.route, role))
                .filter(|it| it.fault.is_none());
            let Some(candidate) = candidate else { return true };
            let lacks_it =
                |pod: &&common::pods::Pod<'_>| pod.pod.containers.iter().all(|it| it.role == RoleVariable::Unset);
            let workloads: Vec<_> = waiting
                .iter()
                .map(|it| it.affected(it.pods.iter().copied().filter(lacks_it).collect(), now))
                .collect();
            self.report(
                Problem::AnnotationMissing {
                    candidates: vec![candidate],
                    sign: if waiting.iter().any(|it| it.template.is_some()) {
                        Sign::PodsStillHaveIt
                    } else {
                        Sign::BarePodsHaveIt
                    },
                },
                None,
                workloads,
            );
            return true;
        }

        let (candidates, sign) = match addon_role {
            Some((addon, role)) => (vec![self.candidate(&role)], Sign::Addon(addon)),
            None if waiting.iter().all(|it| it.spec.wiring.mounts_sts_token) => (self.trusting_roles(), Sign::OwnToken),
            None => (self.trusting_roles(), Sign::TrustPolicy),
        };
        if candidates.is_empty() {
            return false;
        }
        let workloads = self.all_restarted(waiting);
        self.report(Problem::AnnotationMissing { candidates, sign }, None, workloads);
        true
    }

    /// Gives the add-on and its role, where EKS has one for this ServiceAccount.
    fn check_addons(&mut self, waiting: &[&Runner<'_>]) -> Option<(String, RoleArn)> {
        let (observation, live) = (self.observation, self.live.present()?);
        let is_in_system = self.name.namespace == SYSTEM_NAMESPACE || self.name.namespace.starts_with("amazon-");
        if !is_in_system && Owner::of(live) != Some(Owner::EksAddon) {
            return None;
        }
        self.want(Want::Eks(FromEks::Addons));
        for addon in observation
            .cluster
            .addons
            .seen()
            .filter(|addon| !addon.has_associations)
        {
            let role_text = addon.role.as_ref().map(ToString::to_string);
            if role_text.is_some()
                && observation
                    .cluster
                    .service_accounts
                    .seen()
                    .any(|(_, it)| it.role() == role_text.as_deref())
            {
                continue;
            }
            self.want(Want::Eks(FromEks::AddonNeeds(addon.name.clone())));
            let needs = observation
                .addon_needs
                .0
                .get(&addon.name)
                .and_then(|needs| needs.present());
            let Some(need) = needs
                .into_iter()
                .flatten()
                .find(|need| need.service_account == self.name.name)
            else {
                continue;
            };
            if let Some(role) = &addon.role {
                return Some((addon.name.clone(), role.clone()));
            }
            let problem = Problem::AddonWithoutRole {
                addon: addon.name.clone(),
                policies: need.policies.clone(),
            };
            self.report(problem, None, waiting.iter().map(|it| it.as_it_is()));
        }
        None
    }

    fn check_wrong_service_account(&mut self, waiting: &[&Runner<'_>]) {
        if waiting.is_empty()
            || self.rules.workloads.is_partly_unread
            || !(self.is_target() || self.name.name == "default")
        {
            return;
        }
        self.want_all_associations();
        let (rules, cluster) = (self.rules, &self.observation.cluster);
        let has_role =
            |name: &ServiceAccountName| rules.associations.contains_key(name) || NamedRole::of(cluster, name).is_some();
        let neighbours = cluster
            .service_accounts
            .seen()
            .map(|(name, _)| name)
            .filter(|name| name.namespace == self.name.namespace);
        let unused: Vec<_> = neighbours
            .filter(|name| has_role(name) && !rules.workloads.run_as(name))
            .map(|name| name.name.as_str())
            .collect();

        for runner in waiting.iter().filter(|_| !unused.is_empty()) {
            let has_its_name = unused.contains(&runner.group.name);
            let is_plain = has_its_name && runner.group.kind == Some(DEPLOYMENTS);
            // A template that names another ServiceAccount by now has been mended already.
            let has_moved_on = runner
                .group
                .controller
                .is_some_and(|it| it.service_account != *self.name);
            if (is_plain || self.is_target()) && !has_moved_on {
                let likeliest = nearest(runner.group.name, unused.iter().copied());
                let unused = likeliest
                    .map_or(unused.clone(), |name| vec![name])
                    .into_iter()
                    .map(str::to_owned)
                    .collect();
                self.report(
                    Problem::WrongServiceAccount { unused, has_its_name },
                    None,
                    [runner.as_it_is()],
                );
            }
        }
    }

    fn all_restarted(&self, runners: &[&Runner<'_>]) -> Vec<Affected> {
        runners
            .iter()
            .map(|it| it.affected(it.pods.clone(), self.rules.now))
            .collect()
    }

    /// The role in a text that has slipped, or else those that name the ServiceAccount.
    fn meant_by(&mut self, text: &str) -> Vec<Candidate> {
        let (home, identity) = (&self.observation.inventory.home, &self.observation.cluster.identity);
        let tidy = text.trim_matches(|c: char| c.is_whitespace() || "\"'`,".contains(c));
        if let Some(role) = chain::role_in(tidy, &home.id, identity)
            .or_else(|| chain::role_in(&tidy.replacen(":::", "::", 1), &home.id, identity))
        {
            return vec![self.candidate(&role)];
        }
        let trusting = self.trusting_roles();
        let last_word = tidy.rsplit(['/', ':']).next().unwrap_or_default();
        match home
            .id
            .role_meant_by(last_word)
            .and_then(|role| home.roles.get(&role.key()).present())
        {
            Some(role) if trusting.is_empty() || trusting.iter().any(|it| it.role == role.arn) => {
                vec![self.candidate(&role.arn)]
            }
            _ => trusting,
        }
    }
}
