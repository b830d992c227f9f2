//! What lies beyond the credentials: whether the role is used, what it may do, and what STS itself says.

use common::diagnosis::{CheckedRoute, Route};
use common::inventory::{LastUse, Listing, Lookup, StsAnswer};
use common::service_account::STS_AUDIENCE;
use jiff::SignedDuration;

use super::case::Case;
use super::denials::Principal;
use super::{Check, Doubt, Fact, Link, Problem, Severity, StsQuestion, Want};

/// IAM's record of use lags by hours.
const TIME_TO_BE_USED: SignedDuration = SignedDuration::from_hours(24);

impl Case<'_> {
    pub(super) fn check_rights(&mut self, checked: &CheckedRoute) {
        let has_actions = !self.rules.request.actions.is_empty();
        let Some(role) = checked.route.final_role().filter(|_| self.is_target() || has_actions) else {
            return;
        };
        if self.account_of(role).is_none() && has_actions {
            self.doubt(Link::Rights, self.why_unread(role));
        }
        if self.account_of(role).is_none() || self.diagnoser.inventory.role(role).is_absent() {
            return;
        }
        if self.is_target() {
            self.check_first_role(&checked.route);
            self.check_use(checked);
            match self.diagnoser.has_policies(role) {
                Some(true) if has_actions => {}
                Some(true) => self.holds(Link::Rights, Fact::HasPolicies),
                Some(false) => self.report_on(
                    checked,
                    Problem::NoPermissions {
                        role: role.clone(),
                        stack: self.stack_of(role),
                    },
                ),
                None => self.doubt(Link::Rights, Doubt::Unreadable),
            }
        }
        if has_actions {
            let principal = Principal {
                role,
                route: Some(&checked.route),
            };
            self.check_actions(principal, |case, problem| case.report_on(checked, problem));
        }
    }

    /// Unless the target role names it, the first role needs a policy to go on to that.
    fn check_first_role(&mut self, route: &Route) {
        let first = route.role.as_ref().filter(|first| Some(*first) != route.final_role());
        if first.is_some_and(|first| self.diagnoser.has_policies(first) == Some(false)) {
            self.doubt(Link::Trust, Doubt::FirstRoleHasNoPolicy);
        }
    }

    fn check_use(&mut self, checked: &CheckedRoute) {
        let Some((role, account)) = checked
            .route
            .role
            .as_ref()
            .and_then(|role| Some((role, self.account_of(role)?)))
        else {
            return;
        };
        let details = account.details(&role.key());
        let is_old = |time| self.diagnoser.now.duration_since(time) > TIME_TO_BE_USED;
        let mut pods = self.diagnosis.users_of(checked).flat_map(|it| &it.pods);
        let has_had_time = details.present().is_some_and(|it| is_old(it.role.created))
            && pods.any(|it| it.pod.created.is_some_and(is_old));
        let is_broken = self
            .findings
            .iter()
            .any(|it| it.problem.severity() > Severity::Note && it.problem.link() <= Link::Pod);
        if LastUse::of(details) == LastUse::Never && has_had_time && !is_broken {
            self.report_on(checked, Problem::NeverUsed);
        }
    }

    pub(super) fn check_sign_ins(&mut self) {
        if !self.rules.request.cloudtrail {
            return;
        }
        let role = self.diagnosis.routes.iter().find_map(|it| it.route.role.as_ref());
        let account = match role {
            _ if self.diagnoser.further.lacks_aws => return self.doubt(Link::CloudTrail, Doubt::Unreadable),
            Some(role) if self.account_of(role).is_none() => {
                return self.doubt(Link::CloudTrail, self.why_unread(role));
            }
            Some(role) => role.account().id,
            None => self.diagnoser.inventory.home.id.id.clone(),
        };
        self.want(Want::SignIns(self.name.clone(), account));
        let Some(sign_ins) = self.rules.observation.sign_ins.get(self.name).and_then(Listing::whole) else {
            return self.doubt(Link::CloudTrail, Doubt::Unreadable);
        };
        match sign_ins.of_each_sdk.first().cloned() {
            None => self.doubt(Link::CloudTrail, Doubt::NoSignIn),
            Some(last) if last.is_refused => self.doubt(Link::CloudTrail, Doubt::LastSignInRefused(last)),
            Some(last) => self.holds(Link::CloudTrail, Fact::SignedIn(last)),
        }
    }

    pub(super) fn ask_sts(&mut self, checked: &CheckedRoute) {
        if !self.rules.request.verify {
            return;
        }
        let question = match self.question_for_sts(&checked.route) {
            Ok(question) => question,
            Err(doubt) => return self.doubt(Link::Sts, doubt),
        };
        match self.rules.observation.sts.get(&question) {
            None => self.want(Want::Sts(question)),
            Some(Listing::Whole(StsAnswer::Refused(words))) => {
                self.report_on(checked, Problem::StsRefused(words.clone()))
            }
            Some(Listing::Whole(StsAnswer::Accepted)) => {
                self.holds(Link::Sts, Fact::StsAccepts);
                if self.diagnosis.routes.len() == 1 {
                    self.settle_links_in_iam();
                }
            }
            Some(Listing::Unreadable(_) | Listing::NotRead) => self.doubt(Link::Sts, Doubt::Unreadable),
        }
    }

    fn question_for_sts(&self, route: &Route) -> Result<StsQuestion, Doubt> {
        if route.is_pod_identity() {
            return Err(Doubt::StsIsForIrsa);
        }
        let role = route
            .role
            .as_ref()
            .filter(|_| !self.diagnosis.live.is_absent())
            .ok_or(Doubt::NotReached)?;
        let issuer = self.diagnoser.cluster.identity.issuer.as_ref();
        let provider = self
            .account_of(role)
            .zip(issuer)
            .and_then(|(account, issuer)| account.audiences.0.get(issuer));
        let listed = Lookup::from(provider).present().map_or(&[][..], Vec::as_slice);
        let audience = match (&route.audience, listed) {
            (Some(audience), _) | (None, [audience]) => audience.clone(),
            (None, _) if provider.is_none() && self.account_of(role).is_some() => return Err(Doubt::NotReached),
            (None, _) => STS_AUDIENCE.to_owned(),
        };
        // Whoever holds a token for another audience can act as the ServiceAccount there. So none is minted for
        // an audience that only an annotation names.
        if audience != STS_AUDIENCE && !listed.contains(&audience) {
            return Err(Doubt::AudienceNotListed(audience));
        }
        Ok(StsQuestion {
            service_account: self.name.clone(),
            role: role.clone(),
            audience,
        })
    }

    fn settle_links_in_iam(&mut self) {
        for link in [Link::Role, Link::Provider, Link::Trust] {
            if let Some(check @ Check::Unverified(_)) = self.checks.get_mut(&link) {
                *check = Check::Holds(Fact::ShownBySts);
            }
        }
    }
}
