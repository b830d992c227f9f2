//! What lies beyond the credentials: whether the role is used, what it may do, and what STS itself says.

use common::inventory::{Listing, Lookup, StsAnswer};
use common::service_account::STS_AUDIENCE;
use jiff::SignedDuration;

use super::case::Case;
use super::routes::Used;
use super::{Doubt, Fact, Link, Problem, StackOf, StsQuestion, Want};

/// IAM's record of use lags by hours.
const TIME_TO_BE_USED: SignedDuration = SignedDuration::from_hours(24);

impl Case<'_, '_> {
    pub(super) fn check_rights(&mut self, used: &Used<'_>) {
        let (observation, has_actions) = (self.observation, !self.rules.request.actions.is_empty());
        let Some(role) = used.route.final_role().filter(|_| self.is_target() || has_actions) else {
            return;
        };
        let found = observation.inventory.role(role);
        if self.account_of(role).is_none() && has_actions {
            self.doubt(Link::Rights, self.why_unread(role));
        }
        if self.account_of(role).is_none() || found.is_absent() {
            return;
        }

        if self.is_target() {
            self.check_first_role(used);
            self.check_use(used);
            self.want(Want::Policies(role.clone()));
            match Lookup::from(observation.has_policies.get(&role.key())).present() {
                Some(true) if !has_actions => self.holds(Link::Rights, Fact::HasPolicies),
                Some(true) => {}
                Some(false) => {
                    let stack = self.stack_of(role).map(StackOf::from);
                    self.report_on(
                        used,
                        Problem::NoPermissions {
                            role: role.clone(),
                            stack,
                        },
                    );
                }
                None => self.doubt(Link::Rights, Doubt::Unreadable),
            }
        }

        if !has_actions {
            return;
        }
        if let Some(found) = found.present() {
            self.want(Want::Simulation(found.arn.clone()));
        }
        let Some(Listing::Whole(denials)) = observation.denials.get(&role.key()) else {
            return self.doubt(Link::Rights, Doubt::Unreadable);
        };
        for denial in denials {
            let stack = self.stack_of(role).map(StackOf::from);
            self.report_on(
                used,
                Problem::ActionDenied {
                    role: role.clone(),
                    denial: denial.clone(),
                    stack,
                },
            );
        }
        self.holds(Link::Rights, Fact::Allows);
    }

    /// Unless the target role names it, the first role needs a policy to go on to that.
    fn check_first_role(&mut self, used: &Used<'_>) {
        let Some(first) = used
            .route
            .role
            .as_ref()
            .filter(|first| Some(*first) != used.route.final_role())
        else {
            return;
        };
        self.want(Want::Policies(first.clone()));
        if Lookup::from(self.observation.has_policies.get(&first.key())).present() == Some(&false) {
            self.doubt(Link::Trust, Doubt::FirstRoleHasNoPolicy);
        }
    }

    fn check_use(&mut self, used: &Used<'_>) {
        let Some(role) = &used.route.role else { return };
        let Some(details) = self
            .account_of(role)
            .and_then(|account| account.details(&role.key()).present())
        else {
            return;
        };
        let is_old = |time| self.rules.now.duration_since(time) > TIME_TO_BE_USED;
        let has_old_pod = used
            .runners
            .iter()
            .flat_map(|it| &it.pods)
            .any(|it| it.pod.created.is_some_and(is_old));
        let earlier_links = [
            Link::ServiceAccount,
            Link::Binding,
            Link::Role,
            Link::Provider,
            Link::Trust,
            Link::Agent,
            Link::Pod,
        ];
        if details.last_used.is_none()
            && has_old_pod
            && is_old(details.role.created)
            && !self.has_problem(&earlier_links)
        {
            self.report_on(used, Problem::NeverUsed);
        }
    }

    pub(super) fn ask_sts(&mut self, used: &Used<'_>, is_only_route: bool) {
        let route = &used.route;
        if !self.rules.request.verify {
            return;
        }
        if route.is_pod_identity() {
            return self.doubt(Link::Sts, Doubt::StsIsForIrsa);
        }
        let Some(role) = route.role.as_ref().filter(|_| !self.live.is_absent()) else {
            return self.doubt(Link::Sts, Doubt::NotReached);
        };

        // Whoever holds a token for another audience can act as the ServiceAccount there. So none is minted for
        // an audience that only an annotation names.
        let issuer = self.observation.cluster.identity.issuer.as_ref();
        let provider = self
            .account_of(role)
            .zip(issuer)
            .and_then(|(account, issuer)| account.audiences.0.get(issuer));
        let listed = Lookup::from(provider).present().map_or(&[][..], Vec::as_slice);
        let audience = match (self.audience(route), listed) {
            (Some(audience), _) => audience,
            (None, [only]) => only.clone(),
            (None, _) if provider.is_none() && self.account_of(role).is_some() => {
                return self.doubt(Link::Sts, Doubt::NotReached);
            }
            (None, _) => STS_AUDIENCE.to_owned(),
        };
        if audience != STS_AUDIENCE && !listed.contains(&audience) {
            return self.doubt(Link::Sts, Doubt::AudienceNotListed(audience));
        }

        let question = StsQuestion {
            service_account: self.name.clone(),
            role: role.clone(),
            audience,
        };
        match self.observation.sts.get(&question) {
            None => self.want(Want::Sts(question)),
            Some(Listing::Whole(StsAnswer::Refused(words))) => self.report_on(used, Problem::StsRefused(words.clone())),
            Some(Listing::Whole(StsAnswer::Accepted)) => {
                self.holds(Link::Sts, Fact::StsAccepts);
                for link in [Link::Role, Link::Provider, Link::Trust]
                    .into_iter()
                    .filter(|_| is_only_route)
                {
                    self.settle(link);
                }
            }
            Some(_) => self.doubt(Link::Sts, Doubt::Unreadable),
        }
    }
}
