//! The links in IAM: the role, its provider and its trust policy. [`common::chain`] judges them.

use common::arn::RoleArn;
use common::chain::{self, Chain, Fault, Question, Refusal};
use common::inventory::{AwsAccount, Lookup, Role};
use common::nearest::nearest;
use common::service_account::ServiceAccountName;
use common::template::{Placement, Template};

use super::case::Case;
use super::routes::Used;
use super::{Candidate, Doubt, Excuse, Fact, FromEks, KEDA_OPERATOR, Link, Problem, Route, StackOf, Want};

impl<'a> Case<'a, '_> {
    pub(super) fn check_role(&mut self, used: &Used<'_>) {
        let route = &used.route;
        let Some(role) = &route.role else { return };
        let chain = self.follow(route, role);
        let last_used = self
            .account_of(role)
            .and_then(|it| it.details(&role.key()).present())
            .map(|it| it.last_used);
        let mut links = vec![
            (Link::Role, &chain.role, Fact::RoleExists { last_used }),
            (Link::Trust, &chain.trust, Fact::Admits),
        ];
        if !route.is_pod_identity() {
            links.push((
                Link::Provider,
                &chain.provider,
                Fact::Provider {
                    audience: self.audience(route),
                },
            ));
        }
        for (link, state, fact) in links {
            match state {
                chain::Link::Holds => self.holds(link, fact),
                chain::Link::Broken(fault) => self.report_fault(used, role, fault),
                chain::Link::Unknown
                    if link == Link::Trust
                        && chain.role == chain::Link::Holds
                        && self.observation.cluster.identity.issuer.is_some() =>
                {
                    self.doubt(link, Doubt::Condition);
                }
                _ if link == Link::Trust && chain.role_fault() == Some(&Fault::RoleMissing) => {
                    self.doubt(link, Doubt::NotReached)
                }
                _ => self.doubt(link, self.why_unread(role)),
            }
        }

        self.check_spelling(used, role);
        if chain.trust == chain::Link::Holds && !route.is_pod_identity() && self.admits_everyone(route, role) {
            self.report_on(used, Problem::TrustTooWide);
        }
        if let Some(target) = route.final_role().filter(|target| *target != role) {
            self.check_target_role(used, role, target);
        }
    }

    pub(super) fn account_of(&self, role: &RoleArn) -> Option<&'a AwsAccount> {
        self.observation.inventory.account_of(role)
    }

    pub(super) fn why_unread(&self, role: &RoleArn) -> Doubt {
        match self.account_of(role) {
            None if self.observation.has_aws => Doubt::OtherAccount(role.account().id),
            _ => Doubt::Unreadable,
        }
    }

    /// Where the account's roles cannot be listed, each is asked for by name.
    fn look_up(&mut self, role: &RoleArn) -> Option<&'a Role> {
        let found = self.account_of(role)?.role(&role.key());
        if matches!(found, Lookup::NotRead | Lookup::Unreadable(_)) {
            self.want(Want::Role(role.clone()));
        }
        found.present()
    }

    fn question<'q>(name: &'q ServiceAccountName, route: &'q Route, role: &'q RoleArn) -> Question<'q> {
        let question = Question::about(name).with_audience(route.audience.as_deref());
        if route.is_pod_identity() {
            question.with_pod_identity(role)
        } else {
            question.with_role(role)
        }
    }

    fn ask(&self, question: Question<'_>) -> Chain {
        chain::follow(&self.observation.inventory, &self.observation.cluster, question)
    }

    fn follow(&mut self, route: &Route, role: &RoleArn) -> Chain {
        if route.is_pod_identity() {
            self.look_up(role);
        } else {
            self.want_for_irsa(role);
        }
        self.ask(Self::question(self.name, route, role))
    }

    fn want_for_irsa(&mut self, role: &RoleArn) {
        self.look_up(role);
        if self.account_of(role).is_some() {
            self.want(Want::Provider(role.account().id));
        }
    }

    /// As if the ServiceAccount were annotated with this role.
    pub(super) fn follow_by_irsa(&mut self, role: &RoleArn) -> Chain {
        self.want_for_irsa(role);
        self.ask(Question::about(self.name).with_role(role))
    }

    /// With IAM's own spelling.
    pub(super) fn candidate(&mut self, role: &RoleArn) -> Candidate {
        let fault = self.follow_by_irsa(role).role_fault().cloned();
        let found = self.look_up(role);
        let is_here = |issuer| self.observation.cluster.identity.has_issuer(issuer);
        let grants = found.map(|it| it.trust.grants()).unwrap_or_default();
        let names_it = grants
            .iter()
            .any(|grant| is_here(&grant.issuer) && grant.named.contains(self.name));
        Candidate {
            role: found.map_or(role, |it| &it.arn).clone(),
            fault,
            names_it,
            audience: None,
        }
    }

    /// As if the route had this role, and were otherwise the same.
    pub(super) fn candidate_on(&mut self, route: &Route, role: &RoleArn) -> Candidate {
        let fault = self.follow(route, role).role_fault().cloned();
        if route.is_pod_identity() {
            return Candidate {
                role: role.clone(),
                fault,
                names_it: false,
                audience: None,
            };
        }
        let usual = chain::audience(&self.observation.cluster, Question::about(self.name));
        let audience = route
            .audience
            .clone()
            .filter(|own| usual.is_some_and(|usual| usual != own));
        Candidate {
            fault,
            audience,
            ..self.candidate(role)
        }
    }

    pub(super) fn want_home_roles(&mut self) {
        let home = &self.observation.inventory.home;
        if self.observation.has_aws && home.roles == common::inventory::Listing::NotRead {
            self.want(Want::Roles(home.id.id.clone()));
        }
    }

    /// The roles whose trust policy names it exactly.
    pub(super) fn trusting_roles(&mut self) -> Vec<Candidate> {
        self.want_home_roles();
        let roles = self.rules.trusted_by.get(self.name).into_iter().flatten();
        roles.map(|role| self.candidate(&role.arn)).collect()
    }

    fn report_fault(&mut self, used: &Used<'_>, role: &RoleArn, fault: &Fault) {
        let problem = match fault {
            Fault::ProviderMissing(issuer) => Problem::ProviderMissing(issuer.clone()),
            Fault::ProviderAudience { issuer, audience } => Problem::ProviderAudience {
                issuer: issuer.clone(),
                audience: audience.clone(),
            },
            Fault::Untrusted(refusal) => self.untrusted(used, role, refusal),
            _ => self.role_missing(&used.route, role),
        };
        self.report_with_restarts(used, problem);
    }

    /// For a problem whose cure may give the ServiceAccount another role. Pod Identity needs no restart for that.
    fn report_with_restarts(&mut self, used: &Used<'_>, problem: Problem) {
        let changes_role = matches!(problem, Problem::RoleMissing { .. } | Problem::RoleInexact { .. })
            && !used.route.is_pod_identity();
        let now = self.rules.now;
        let workloads = used.runners.iter().map(|it| {
            if changes_role {
                it.affected(it.pods.clone(), now)
            } else {
                it.as_it_is()
            }
        });
        self.report(problem, Some(&used.route), workloads);
    }

    fn role_missing(&mut self, route: &Route, role: &RoleArn) -> Problem {
        let account = self.account_of(role);
        if account.is_some_and(|it| it.roles == common::inventory::Listing::NotRead) {
            self.want(Want::Roles(role.account().id));
        }
        // It may be the role of another ServiceAccount's stack.
        self.want(Want::Eks(FromEks::Stacks));
        let stack = self.stack_of(role).map(StackOf::from);

        let roles = || {
            account
                .into_iter()
                .flat_map(|it| it.roles.seen())
                .map(|(_, role)| &role.arn)
        };
        let near_name = nearest(role.name(), roles().map(RoleArn::name));
        let near_miss = roles().find(|it| Some(it.name()) == near_name);
        let near_miss = near_miss.map(|near| self.candidate_on(route, near));
        let trusting = if route.is_pod_identity() {
            Vec::new()
        } else {
            self.trusting_roles()
        };
        let candidates = match near_miss {
            Some(near) if near.names_it || trusting.is_empty() => vec![near],
            _ => trusting,
        };
        Problem::RoleMissing {
            role: role.clone(),
            candidates,
            stack,
        }
    }

    fn untrusted(&mut self, used: &Used<'_>, role: &RoleArn, refusal: &Refusal) -> Problem {
        let (observation, question) = (self.observation, Self::question(self.name, &used.route, role));
        let stack = self.stack_of(role);
        let own_stack = stack.filter(|it| StackOf::from(*it).service_account.as_ref() == Some(self.name));

        let mut excuse = (!used.route.is_pod_identity() && self.admits_keda(role)).then_some(Excuse::Keda);
        if let Some(stack) =
            own_stack.filter(|_| matches!(refusal, Refusal::OtherSubject(_)) && !self.rules.workloads.run_as(self.name))
        {
            self.want(Want::Eks(FromEks::Template(stack.id.clone())));
            let template = observation
                .templates
                .0
                .get(&stack.id)
                .and_then(|text| Template::parse(text.present()?));
            let trust = template.and_then(|it| {
                it.trust_policy(Placement {
                    stack_name: &stack.name,
                    region: &stack.region,
                    role,
                })
            });
            if trust.is_some_and(|trust| chain::is_outside_pattern(&trust, &observation.cluster, question)) {
                excuse = Some(Excuse::SubjectPattern);
            }
        }

        // A note's command is only offered, so it must not take the role's one live command.
        let mut unshared = chain::TrustCures::default();
        let cures = if excuse.is_some() {
            &mut unshared
        } else {
            &mut *self.trust_cures
        };
        let cure = cures.next(
            &observation.inventory,
            &observation.cluster,
            question,
            own_stack.is_some(),
        );
        if let chain::TrustCure::Retrust { source, .. } = &cure
            && let Some(region) = observation.inventory.home.region_of(&source.issuer)
        {
            self.want(Want::Eks(FromEks::Clusters(region.to_owned())));
        }
        Problem::Untrusted {
            refusal: refusal.clone(),
            cure,
            excuse,
            stack: stack.map(StackOf::from),
        }
    }

    /// KEDA's operator assumes a workload's role as itself: with its own token, or from its own role.
    fn admits_keda(&mut self, role: &RoleArn) -> bool {
        let Some(trust) = self
            .look_up(role)
            .map(|it| &it.trust)
            .filter(|_| self.name.name != KEDA_OPERATOR)
        else {
            return false;
        };
        let named = trust
            .grants()
            .into_iter()
            .flat_map(|grant| grant.named)
            .filter(|it| it.name == KEDA_OPERATOR);
        let mut operators = named.chain(ServiceAccountName::new("keda", KEDA_OPERATOR));
        if operators.any(|operator| {
            self.ask(Question::about(&operator).with_role(role)).trust == chain::Link::Holds
                && !self.is_open_to_all(role)
        }) {
            return true;
        }

        let trusted_roles: Vec<_> = trust.other_principals().filter_map(RoleArn::parse).collect();
        if trusted_roles.is_empty() {
            return false;
        }
        self.want(Want::KedaOperators);
        self.want_all_associations();
        let annotated = self
            .observation
            .keda_operators
            .0
            .seen()
            .filter_map(|(_, it)| RoleArn::parse(it.role()?));
        let associated = self
            .rules
            .associations
            .iter()
            .filter(|(name, _)| name.name == KEDA_OPERATOR)
            .flat_map(|(_, it)| it.roles.seen().cloned());
        annotated
            .chain(associated)
            .any(|operator| trusted_roles.iter().any(|it| it.same_role(&operator)))
    }

    fn is_open_to_all(&self, role: &RoleArn) -> bool {
        self.ask(Question::about(&stranger()).with_role(role)).trust == chain::Link::Holds
    }

    fn admits_everyone(&self, route: &Route, role: &RoleArn) -> bool {
        let audience = self.audience(route);
        self.ask(
            Question::about(&stranger())
                .with_role(role)
                .with_audience(audience.as_deref()),
        )
        .trust
            == chain::Link::Holds
    }

    fn check_spelling(&mut self, used: &Used<'_>, role: &RoleArn) {
        let problem = if self.account_of(role).is_some() {
            let exact = self.look_up(role).map(|it| &it.arn).filter(|exact| *exact != role);
            exact.map(|exact| Problem::RoleInexact {
                exact: self.candidate_on(&used.route, exact),
                is_of_other_account: false,
            })
        } else {
            // A manifest that was copied from another environment still has that one's account.
            let home = &self.observation.inventory.home.id;
            let namesake = home
                .role_meant_by(role.name())
                .filter(|_| self.observation.has_aws && !used.route.is_pod_identity());
            let namesake = namesake.filter(|here| {
                self.look_up(here).is_some()
                    && self.ask(Self::question(self.name, &used.route, here)).trust == chain::Link::Holds
            });
            namesake
                .and_then(|here| self.look_up(&here))
                .map(|it| Problem::RoleInexact {
                    exact: self.candidate_on(&used.route, &it.arn),
                    is_of_other_account: true,
                })
        };
        if let Some(problem) = problem {
            self.report_with_restarts(used, problem);
        }
    }

    fn check_target_role(&mut self, used: &Used<'_>, first: &RoleArn, target: &RoleArn) {
        self.look_up(target);
        match chain::follow_to_target(
            &self.observation.inventory,
            &self.observation.cluster,
            self.name,
            first,
            target,
        ) {
            [chain::Link::Holds, chain::Link::Holds] => {}
            [chain::Link::Holds, chain::Link::Broken(_)] => {
                self.report_on(used, Problem::TargetUntrusted(target.clone()))
            }
            [chain::Link::Holds, _] => self.doubt(Link::Trust, Doubt::Condition),
            [chain::Link::Broken(_), _] => self.report_on(
                used,
                Problem::RoleMissing {
                    role: target.clone(),
                    candidates: Vec::new(),
                    stack: None,
                },
            ),
            _ => self.doubt(Link::Role, self.why_unread(target)),
        }
    }
}

/// A ServiceAccount that no policy means. Kubernetes would refuse its name.
fn stranger() -> ServiceAccountName {
    ServiceAccountName {
        namespace: "_".to_owned(),
        name: "_".to_owned(),
    }
}
