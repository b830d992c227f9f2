//! Whether a role may take an action: by IAM's simulator, an association's own policy, and a second role's trust.

use common::arn::RoleArn;
use common::diagnosis::Route;
use common::inventory::{Denial, Listing, Lookup};
use common::trust::Answer;

use super::case::Case;
use super::{Doubt, Fact, Link, Problem, Simulation, StackOf, Want};

const ASSUME_ROLE: &str = "sts:AssumeRole";
const TAG_SESSION: &str = "sts:TagSession";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeniedAction {
    pub role: RoleArn,
    /// The pods have no role, and this is their node's.
    pub is_of_node: bool,
    /// From a log, each of these is here only if it is well formed.
    pub action: Option<String>,
    pub resource: Option<String>,
    pub by: DeniedBy,
    /// A `Deny` statement matches. Otherwise nothing allows it.
    pub is_explicit: bool,
    /// Condition keys for which the simulator had no value.
    pub missing_context: Vec<String>,
    pub stack: Option<StackOf>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeniedBy {
    IdentityPolicy,
    Boundary,
    ServiceControl,
    ResourceControl,
    ResourcePolicy,
    EndpointPolicy,
    SessionPolicy,
    SecondRole(Box<SecondRole>),
    /// The error does not say, and the simulator does not show it.
    Untold,
}

/// Both sides of an app's call to assume another role.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SecondRole {
    pub role: Option<RoleArn>,
    pub is_missing: bool,
    /// The actions that its trust policy does not allow the first role.
    pub lacking_in_trust: Vec<&'static str>,
    /// Those that the first role's own policies do not allow.
    pub lacking_in_policy: Vec<&'static str>,
    /// Why a side could not be judged.
    pub doubt: Option<Doubt>,
}

/// Who makes a call: pods with this role, or else, without a route, their node.
#[derive(Clone, Copy)]
pub(super) struct Principal<'p> {
    pub role: &'p RoleArn,
    pub route: Option<&'p Route>,
}

impl DeniedBy {
    pub fn reason(&self) -> Option<&'static str> {
        Some(match self {
            Self::IdentityPolicy => "identity-policy",
            Self::Boundary => "boundary",
            Self::ServiceControl | Self::ResourceControl => "scp",
            Self::ResourcePolicy => "resource-policy",
            Self::EndpointPolicy => "endpoint-policy",
            Self::SessionPolicy => "session-policy",
            Self::SecondRole(_) => "second-role",
            Self::Untold => return None,
        })
    }

    pub(super) fn of(denial: &Denial) -> Self {
        match denial {
            Denial {
                is_by_organization: true,
                ..
            } => Self::ServiceControl,
            Denial {
                is_by_boundary: true, ..
            } => Self::Boundary,
            _ => Self::IdentityPolicy,
        }
    }
}

impl SecondRole {
    pub fn refuses(&self) -> bool {
        self.is_missing || !self.lacking_in_trust.is_empty() || !self.lacking_in_policy.is_empty()
    }
}

pub(super) fn is_for_second_role(action: &str) -> bool {
    [ASSUME_ROLE, TAG_SESSION]
        .iter()
        .any(|it| it.eq_ignore_ascii_case(action))
}

impl<'a> Case<'a> {
    /// Each `--action` on each `--resource`.
    pub(super) fn check_actions(&mut self, principal: Principal<'_>, report: impl Fn(&mut Self, Problem)) {
        let request = self.rules.request;
        let resources: Vec<_> = match request.resources.as_slice() {
            [] => vec![None],
            named => named.iter().map(|it| Some(it.as_str())).collect(),
        };
        for action in &request.actions {
            for resource in &resources {
                match self.judge_action(principal, action, *resource) {
                    Ok(None) => self.holds(Link::Rights, Fact::Allows),
                    Ok(Some(denied)) => report(self, Problem::ActionDenied(denied.into())),
                    Err(doubt) => self.doubt(Link::Rights, doubt),
                }
            }
        }
    }

    fn judge_action(
        &self,
        principal: Principal<'_>,
        action: &str,
        resource: Option<&str>,
    ) -> Result<Option<DeniedAction>, Doubt> {
        let denied = |by| self.denied_action(principal, Some(action), resource, by);
        let simulated = self.simulate(principal, action, resource, principal.route.is_some());
        let by_session = principal.route.map_or(Answer::Allow, |route| {
            self.diagnoser.session_policy_allows(self.name, route, action, resource)
        });
        let is_hop = is_for_second_role(action) && resource.and_then(RoleArn::parse).is_some();
        let second = is_hop.then(|| self.second_role(principal, action, resource));
        // What the role's own policies lack for a second role is told together with that role's trust.
        let denial = simulated?.filter(|it| !is_hop || DeniedBy::of(it) != DeniedBy::IdentityPolicy);
        let by_simulator = denial.map(|denial| DeniedAction {
            is_explicit: denial.is_explicit,
            missing_context: denial.missing_context.clone(),
            ..denied(DeniedBy::of(denial))
        });
        match (by_simulator, second) {
            // The simulator's word on a service control policy is the least certain.
            (Some(denied), _) if denied.by != DeniedBy::ServiceControl => Ok(Some(denied)),
            _ if by_session == Answer::Deny => Ok(Some(denied(DeniedBy::SessionPolicy))),
            (Some(denied), _) => Ok(Some(denied)),
            (None, Some(second)) if second.refuses() => Ok(Some(denied(DeniedBy::SecondRole(second.into())))),
            (None, Some(SecondRole { doubt: Some(doubt), .. })) => Err(doubt),
            _ if by_session == Answer::CannotTell => Err(Doubt::SessionPolicy),
            _ => Ok(None),
        }
    }

    pub(super) fn denied_action(
        &self,
        principal: Principal<'_>,
        action: Option<&str>,
        resource: Option<&str>,
        by: DeniedBy,
    ) -> DeniedAction {
        let is_of_own_policy = principal.route.is_some() && by == DeniedBy::IdentityPolicy;
        DeniedAction {
            role: principal.role.clone(),
            is_of_node: principal.route.is_none(),
            action: action.map(str::to_owned),
            resource: resource.map(str::to_owned),
            by,
            is_explicit: false,
            missing_context: Vec::new(),
            stack: is_of_own_policy.then(|| self.stack_of(principal.role)).flatten(),
        }
    }

    /// `Ok(None)` is "allowed".
    pub(super) fn simulate(
        &self,
        principal: Principal<'_>,
        action: &str,
        resource: Option<&str>,
        is_needed: bool,
    ) -> Result<Option<&'a Denial>, Doubt> {
        let role = self
            .diagnoser
            .inventory
            .role(principal.role)
            .present()
            .ok_or_else(|| self.why_unread(principal.role))?;
        let question = Simulation {
            role: role.arn.clone(),
            action: action.to_owned(),
            resource: resource.map(str::to_owned),
            context: self.diagnoser.call_context(self.name, principal.route, resource),
            is_needed,
        };
        let observation = self.rules.observation;
        let needed = observation.denials.get(&Simulation {
            is_needed: true,
            ..question.clone()
        });
        let answer = needed.or_else(|| observation.further_denials.0.get(&question));
        if answer.is_none() {
            self.want(Want::Simulation(question));
        }
        answer
            .and_then(Listing::whole)
            .map(|denials| denials.first())
            .ok_or(Doubt::Unreadable)
    }

    /// `action` is the one that was asked about, or refused.
    pub(super) fn second_role(&self, principal: Principal<'_>, action: &str, resource: Option<&str>) -> SecondRole {
        let mut second = SecondRole {
            role: resource.and_then(RoleArn::parse),
            ..SecondRole::default()
        };
        let (Some(arn), Some(route)) = (second.role.clone(), principal.route) else {
            return SecondRole {
                doubt: Some(Doubt::Condition),
                ..second
            };
        };
        let needs_tags = self.diagnoser.has_session_tags(self.name, route) || action.eq_ignore_ascii_case(TAG_SESSION);
        let actions = if needs_tags {
            &[ASSUME_ROLE, TAG_SESSION][..]
        } else {
            &[ASSUME_ROLE]
        };

        if self.account_of(&arn).is_some() {
            self.want(Want::SecondRole(arn.clone()));
        }
        let found = Lookup::from(self.rules.observation.second_roles.0.get(&arn.key()));
        let first = self
            .diagnoser
            .inventory
            .role(principal.role)
            .present()
            .map_or(principal.role, |it| &it.arn);
        let trust = found
            .present()
            .map(|role| self.diagnoser.answer_of_second_role(self.name, route, first, role));
        second.is_missing = found.is_absent();
        let needs_no_policy = trust.is_some_and(|it| it.names_first) && arn.account() == first.account();

        for &action in actions {
            match trust.map(|it| {
                if action == ASSUME_ROLE {
                    it.may_assume
                } else {
                    it.may_tag
                }
            }) {
                Some(Answer::Allow) => {}
                Some(Answer::Deny) => second.lacking_in_trust.push(action),
                Some(Answer::CannotTell) => second.doubt = Some(Doubt::Condition),
                None => second.doubt = Some(self.why_unread(&arn)),
            }
            match self.simulate(principal, action, resource, false) {
                Ok(None) => {}
                Ok(Some(denial))
                    if needs_no_policy && !denial.is_explicit && DeniedBy::of(denial) == DeniedBy::IdentityPolicy => {}
                Ok(Some(_)) => second.lacking_in_policy.push(action),
                Err(doubt) => second.doubt = Some(doubt),
            }
        }
        second
    }
}
