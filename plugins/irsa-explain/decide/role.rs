//! The links in IAM: the role, its provider and its trust policy.

use common::arn::RoleArn;
use common::chain::{Refusal, TrustCures};
use common::diagnosis::{CheckedRoute, FromEks, LinkState, RoleFault, Route, Want};
use common::inventory::{AwsAccount, LastUse, Listing, Lookup};
use common::nearest::nearest;

use super::case::Case;
use super::{Candidate, Doubt, Fact, Link, Problem};

impl<'a> Case<'a> {
    pub(super) fn check_role(&mut self, checked: &CheckedRoute) {
        let CheckedRoute { route, links, .. } = checked;
        let Some(role) = &route.role else { return };
        let details = self
            .account_of(role)
            .map_or(Lookup::NotRead, |it| it.details(&role.key()));
        let mut states = vec![
            (Link::Role, &links.role, Fact::RoleExists(LastUse::of(details))),
            (Link::Trust, &links.trust, Fact::Admits),
        ];
        if !route.is_pod_identity() {
            states.push((
                Link::Provider,
                &links.provider,
                Fact::Provider {
                    audience: route.audience.clone(),
                },
            ));
        }
        for (link, state, fact) in states {
            match state {
                LinkState::Holds => self.holds(link, fact),
                LinkState::Broken(fault) => self.report_fault(checked, role, fault),
                LinkState::Unknown if link == Link::Trust => self.doubt(link, self.why_trust_is_unknown(checked, role)),
                LinkState::Unknown | LinkState::Unreadable => self.doubt(link, self.why_unread(role)),
            }
        }
        self.check_spelling(checked, role);
        let reach = self
            .diagnoser
            .inventory
            .role(role)
            .present()
            .and_then(|it| self.diagnoser.reach_of(it));
        if let Some(breadth) = reach
            .filter(|_| links.trust == LinkState::Holds)
            .and_then(|it| it.too_wide())
        {
            self.report_on(checked, Problem::TrustTooWide(breadth));
        }
        if let Some((target, states)) = route.target_role().zip(links.target.as_ref()) {
            self.check_target_role(checked, target, states);
        }
    }

    fn why_trust_is_unknown(&self, checked: &CheckedRoute, role: &RoleArn) -> Doubt {
        match checked.links.role {
            LinkState::Holds if self.diagnoser.cluster.identity.issuer.is_some() => Doubt::Condition,
            LinkState::Broken(_) => Doubt::NotReached,
            LinkState::Holds | LinkState::Unreadable | LinkState::Unknown => self.why_unread(role),
        }
    }

    pub(super) fn account_of(&self, role: &RoleArn) -> Option<&'a AwsAccount> {
        self.diagnoser.inventory.account_of(role)
    }

    pub(super) fn why_unread(&self, role: &RoleArn) -> Doubt {
        match self.account_of(role) {
            None if !self.diagnoser.further.lacks_aws => Doubt::OtherAccount(role.account().id),
            _ => Doubt::Unreadable,
        }
    }

    fn route_if_annotated(&self, role: &RoleArn) -> Route {
        self.diagnoser
            .route_if_annotated(self.name, self.diagnosis.live.present(), role)
    }

    /// As if the ServiceAccount were annotated with this role.
    pub(super) fn candidate(&self, role: &RoleArn) -> Candidate {
        self.candidate_on(&self.route_if_annotated(role), role)
    }

    /// As if the route had this role, and were otherwise the same. It gets IAM's own spelling.
    pub(super) fn candidate_on(&self, route: &Route, role: &RoleArn) -> Candidate {
        let found = self.diagnoser.look_up(role);
        let usual = self.route_if_annotated(role).audience;
        Candidate {
            role: found.map_or(role, |it| &it.arn).clone(),
            fault: self
                .diagnoser
                .role_links(self.name, &route.with_role(role))
                .obstacle()
                .cloned(),
            names_it: !route.is_pod_identity() && found.is_some_and(|it| self.diagnoser.names_exactly(it, self.name)),
            audience: route
                .audience
                .clone()
                .filter(|own| usual.is_some_and(|usual| usual != *own)),
        }
    }

    /// The roles whose trust policy names it exactly.
    pub(super) fn trusting_roles(&self) -> Vec<Candidate> {
        self.diagnoser.want_home_roles();
        self.diagnoser
            .roles_that_name(self.name)
            .iter()
            .map(|role| self.candidate(&role.arn))
            .collect()
    }

    fn report_fault(&mut self, checked: &CheckedRoute, role: &RoleArn, fault: &RoleFault) {
        match fault {
            RoleFault::Missing => self.report_other_role(checked, self.role_missing(&checked.route, role)),
            RoleFault::ProviderMissing(issuer) => self.report_on(checked, Problem::ProviderMissing(issuer.clone())),
            RoleFault::ProviderAudience { issuer, audience } => {
                self.report_on(
                    checked,
                    Problem::ProviderAudience {
                        issuer: issuer.clone(),
                        audience: audience.clone(),
                    },
                );
            }
            RoleFault::Untrusted(refusal) => self.report_on(checked, self.untrusted(checked, role, refusal)),
        }
    }

    /// For a problem whose cure may give the ServiceAccount another role. Pod Identity needs no restart for that.
    fn report_other_role(&mut self, checked: &CheckedRoute, problem: Problem) {
        let has_no_other = matches!(&problem, Problem::RoleMissing { candidates, stack, .. } if candidates.is_empty() || stack.is_some());
        if checked.route.is_pod_identity() || has_no_other {
            return self.report_on(checked, problem);
        }
        self.report(
            problem,
            Some(&checked.route),
            self.all_restarted(self.diagnosis.users_of(checked)),
        );
    }

    fn role_missing(&self, route: &Route, role: &RoleArn) -> Problem {
        let account = self.account_of(role);
        if account.is_some_and(|it| it.roles == Listing::NotRead) {
            self.diagnoser.want(Want::Roles(role.account().id));
        }
        // It may be the role of another ServiceAccount's stack.
        self.diagnoser.want(Want::Eks(FromEks::Stacks));
        let roles = || {
            account
                .into_iter()
                .flat_map(|it| it.roles.seen())
                .map(|(_, role)| &role.arn)
        };
        let near_name = nearest(role.name(), roles().map(RoleArn::name));
        let near_miss = roles()
            .find(|it| Some(it.name()) == near_name)
            .map(|near| self.candidate_on(route, near));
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
            stack: self.stack_of(role),
        }
    }

    fn untrusted(&self, checked: &CheckedRoute, role: &RoleArn, refusal: &Refusal) -> Problem {
        let intended = checked.links.intended_refusal;
        // A note's command is only offered, so it must not take the role's one live command.
        let (mut unshared, mut shared) = (TrustCures::default(), self.rules.trust_cures.borrow_mut());
        let cures = if intended.is_some() {
            &mut unshared
        } else {
            &mut *shared
        };
        Problem::Untrusted {
            refusal: refusal.clone(),
            cure: self.diagnoser.trust_cure(self.name, &checked.route, cures),
            intended,
            stack: self.stack_of(role),
        }
    }

    fn check_spelling(&mut self, checked: &CheckedRoute, role: &RoleArn) {
        let (route, is_of_other_account) = (&checked.route, self.account_of(role).is_none());
        let exact = match is_of_other_account {
            true => self.namesake_here(route, role),
            false => self
                .diagnoser
                .look_up(role)
                .map(|it| it.arn.clone())
                .filter(|exact| exact != role),
        };
        if let Some(exact) = exact {
            self.report_other_role(
                checked,
                Problem::RoleInexact {
                    exact: self.candidate_on(route, &exact),
                    is_of_other_account,
                },
            );
        }
    }

    /// A manifest that was copied from another environment still has that one's account.
    fn namesake_here(&self, route: &Route, role: &RoleArn) -> Option<RoleArn> {
        let diagnoser = self.diagnoser;
        let here = diagnoser.inventory.home.id.role_meant_by(role.name());
        let found = diagnoser.look_up(&here.filter(|_| !diagnoser.further.lacks_aws && !route.is_pod_identity())?)?;
        (diagnoser.role_links(self.name, &route.with_role(&found.arn)).trust == LinkState::Holds)
            .then(|| found.arn.clone())
    }

    fn check_target_role(&mut self, checked: &CheckedRoute, target: &RoleArn, states: &[LinkState; 2]) {
        match states {
            [LinkState::Holds, LinkState::Holds] => {}
            [LinkState::Holds, LinkState::Broken(_)] => {
                self.report_on(checked, Problem::TargetUntrusted(target.clone()))
            }
            [LinkState::Holds, LinkState::Unknown | LinkState::Unreadable] => self.doubt(Link::Trust, Doubt::Condition),
            [LinkState::Broken(_), _] => {
                self.report_on(
                    checked,
                    Problem::RoleMissing {
                        role: target.clone(),
                        candidates: Vec::new(),
                        stack: None,
                    },
                );
            }
            [LinkState::Unknown | LinkState::Unreadable, _] => self.doubt(Link::Role, self.why_unread(target)),
        }
    }
}
