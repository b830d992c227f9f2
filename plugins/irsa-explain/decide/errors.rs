//! What an app's error means beside the chain: evidence for a broken link, or a finding of its own.

use common::arn::RoleArn;
use common::chain::Mechanism;
use common::diagnosis::{PodCredentials, PodFault, Route, SdkSettings};
use common::inventory::RoleVariable;
use common::report::by_cause;
use common::sdk::Sdk;
use common::select::NamedRole;
use jiff::SignedDuration;

use super::app::Sighting;
use super::case::Case;
use super::denials::{Principal, is_for_second_role};
use super::{Affected, Check, Code, DeniedAction, DeniedBy, Link, Problem, Severity};
use crate::symptoms::{AgentRefusal, Caller, Cause, FileFault, LoggedDenial, PolicyKind, StsObstacle, StsRefusal};

const CURRENT_FOR: SignedDuration = SignedDuration::from_mins(15);

/// An error that no broken link explains.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AppError {
    pub fault: AppFault,
    pub standing: Standing,
    pub sdk: Option<Sdk>,
    pub container: Option<String>,
    pub settings: SdkSettings,
    pub has_fs_group: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AppFault {
    Denied(Box<DeniedAction>),
    UsesNodeRole,
    UsesUser,
    /// With the source that failed, if the text names that.
    NoCredentials(Option<Mechanism>),
    SdkTooOld,
    StsModuleMissing,
    StsRefused(StsRefusal),
    StsUnreachable(StsObstacle),
    AgentUnreachable,
    AgentRefused(AgentRefusal),
    TokenUnreadable(FileFault),
    CredentialsExpired,
    /// With its name. The app may have assumed it on purpose.
    UsesOtherRole(String),
    UnknownKey,
    /// It is of something in the pod that is not meant to have the role.
    OfBystander,
    Unclear,
}

/// Only a current error is more than a note.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// Today's state shows that its cause is gone.
    Disproved,
    Old,
    /// It is vague, and its container is ready. Healthy apps log some.
    Tolerated,
    Current,
}

impl AppFault {
    pub fn code(&self) -> Code {
        match self {
            Self::Denied(_) => Code::ActionDenied,
            Self::UsesNodeRole | Self::UsesUser | Self::NoCredentials(_) | Self::SdkTooOld | Self::StsModuleMissing => {
                Code::RoleNotUsed
            }
            Self::StsRefused(_) => Code::StsRefused,
            Self::StsUnreachable(_) => Code::StsUnreachable,
            Self::AgentUnreachable => Code::AgentUnreachable,
            Self::AgentRefused(_) => Code::AgentRefused,
            Self::TokenUnreadable(_) => Code::TokenUnreadable,
            Self::CredentialsExpired => Code::CredentialsExpired,
            Self::UsesOtherRole(_) | Self::UnknownKey | Self::OfBystander | Self::Unclear => Code::AwsError,
        }
    }

    pub fn reason(&self) -> Option<&'static str> {
        Some(match self {
            Self::Denied(denied) => return denied.by.reason(),
            Self::UsesNodeRole => "node-role",
            Self::UsesUser => "other-identity",
            Self::NoCredentials(_) => "no-credentials",
            Self::SdkTooOld | Self::StsModuleMissing => "sdk",
            Self::StsRefused(StsRefusal::Trust) => "trust",
            Self::StsRefused(StsRefusal::Provider) => "provider",
            Self::StsRefused(StsRefusal::Audience) => "audience",
            Self::StsRefused(StsRefusal::Issuer) => "issuer",
            Self::StsUnreachable(StsObstacle::Network | StsObstacle::NetworkToGlobalEndpoint) => "network",
            Self::StsUnreachable(StsObstacle::Certificate) => "certificate",
            Self::StsUnreachable(StsObstacle::WrongEndpoint) => "wrong-endpoint",
            Self::StsUnreachable(StsObstacle::Throttled) => "throttled",
            Self::StsRefused(StsRefusal::Other)
            | Self::AgentUnreachable
            | Self::AgentRefused(_)
            | Self::TokenUnreadable(_)
            | Self::CredentialsExpired
            | Self::UsesOtherRole(_)
            | Self::UnknownKey
            | Self::OfBystander
            | Self::Unclear => return None,
        })
    }

    /// Whether a problem in the chain leads to such an error.
    fn follows_from(&self, problem: &Problem) -> bool {
        let link = problem.link();
        let stale = if let Problem::Pods { fault, .. } = problem {
            Some(fault)
        } else {
            None
        };
        let has_keys = matches!(problem, Problem::StaticKeys { .. });
        let lacks_the_role =
            link <= Link::Binding || matches!(problem, Problem::Template(_)) || stale == Some(&PodFault::NotInjected);
        let is_locked_out = matches!(stale, Some(PodFault::LockedOut(_)));
        let has_old_token =
            stale == Some(&PodFault::OldToken) || matches!(problem, Problem::ServiceAccountMissing { .. });
        match self {
            Self::Denied(logged) => matches!(problem, Problem::ActionDenied(asked)
                if (&asked.action, &asked.resource, &asked.by) == (&logged.action, &logged.resource, &logged.by)
                    && problem.severity() == Severity::Error),
            // Some SDKs hide any failure of their role, or go on to the node's.
            Self::UsesNodeRole | Self::NoCredentials(_) => link <= Link::Pod && !has_keys,
            Self::Unclear => link <= Link::Pod,
            Self::OfBystander => lacks_the_role,
            Self::UsesUser | Self::UnknownKey => has_keys || lacks_the_role,
            Self::UsesOtherRole(_) => has_keys || lacks_the_role || matches!(stale, Some(PodFault::Replaced(_))),
            Self::StsRefused(_) if link == Link::Sts => true,
            Self::StsRefused(StsRefusal::Trust) => {
                matches!(link, Link::Role | Link::Trust)
                    || is_locked_out
                    || matches!(problem, Problem::AnnotationMalformed { .. })
            }
            Self::StsRefused(StsRefusal::Provider) => matches!(problem, Problem::ProviderMissing(_)),
            Self::StsRefused(StsRefusal::Audience) => link == Link::Provider || is_locked_out,
            Self::AgentUnreachable => link == Link::Agent,
            Self::AgentRefused(AgentRefusal::Trust) => matches!(link, Link::Role | Link::Trust),
            Self::AgentRefused(AgentRefusal::NoAssociation) => {
                link <= Link::Binding || stale == Some(&PodFault::Replaced(PodCredentials::PodIdentity))
            }
            Self::AgentRefused(AgentRefusal::Other) => link <= Link::Pod && !has_keys,
            Self::AgentRefused(AgentRefusal::OldToken) => has_old_token,
            Self::CredentialsExpired => has_old_token || has_keys,
            Self::TokenUnreadable(fault) => {
                *fault != FileFault::Forbidden && (has_old_token || matches!(problem, Problem::Template(_)))
            }
            Self::StsRefused(StsRefusal::Issuer | StsRefusal::Other)
            | Self::AgentRefused(AgentRefusal::NodeLacksRight | AgentRefusal::NoRouteToEks)
            | Self::StsUnreachable(_)
            | Self::SdkTooOld
            | Self::StsModuleMissing => false,
        }
    }
}

impl<'a> Case<'a> {
    /// One cause is one finding, however many errors show it.
    pub(super) fn report_errors(&mut self, sightings: Vec<Sighting<'a>>) {
        let mut unexplained = Vec::new();
        for sighting in sightings {
            let (fault, is_disproved) = self.fault_of(&sighting);
            match self.finding_that_explains(&fault, &sighting) {
                Some(index) => self.findings[index].symptoms.push(sighting.symptom()),
                None => {
                    let standing = if is_disproved {
                        Standing::Disproved
                    } else {
                        self.standing_of(&fault, &sighting)
                    };
                    unexplained.push((fault, (standing, sighting)));
                }
            }
        }
        for (fault, mut group) in by_cause(unexplained) {
            group.sort_by_key(|(standing, _)| std::cmp::Reverse(*standing));
            let Some((standing, first)) = group.first() else {
                continue;
            };
            let containers = first
                .pod
                .into_iter()
                .flat_map(|pod| &pod.containers)
                .map(|it| it.name.as_str());
            let container = first.container().or(containers.into_iter().next());
            let error = AppError {
                fault,
                standing: *standing,
                sdk: group.iter().find_map(|(_, it)| it.error.sdk),
                container: container.map(str::to_owned),
                settings: first
                    .pod
                    .zip(container)
                    .map(|(pod, name)| pod.sdk_settings(name))
                    .unwrap_or_default(),
                has_fs_group: first
                    .pod
                    .and_then(|pod| pod.run_state.as_ref())
                    .is_some_and(|it| it.has_fs_group),
            };
            let diagnosis = self.diagnosis;
            let route = first
                .workloads
                .iter()
                .flat_map(|it| diagnosis.routes_of(it))
                .chain(&diagnosis.routes)
                .next();
            let workloads = group
                .iter()
                .flat_map(|(_, it)| &it.workloads)
                .map(|it| Affected::of(it));
            let finding = self.finding(Problem::App(error.into()), route.map(|it| &it.route), workloads);
            finding.symptoms.extend(group.iter().map(|(_, it)| it.symptom()));
        }
    }

    fn finding_that_explains(&self, fault: &AppFault, sighting: &Sighting<'_>) -> Option<usize> {
        self.findings.iter().position(|finding| {
            let is_affected = |it: &Affected| {
                sighting
                    .workloads
                    .iter()
                    .any(|seen| seen.group.reference == it.reference)
            };
            finding.problem.severity() > Severity::Note
                && (finding.workloads.is_empty() || finding.workloads.iter().any(is_affected))
                && fault.follows_from(&finding.problem)
        })
    }

    fn standing_of(&self, fault: &AppFault, sighting: &Sighting<'_>) -> Standing {
        let is_old = sighting
            .error
            .last_seen
            .is_some_and(|time| self.diagnoser.now.duration_since(time) > CURRENT_FOR);
        if sighting.is_pressing {
            Standing::Current
        } else if is_old {
            Standing::Old
        } else if fault.code() == Code::AwsError {
            Standing::Tolerated
        } else {
            Standing::Current
        }
    }

    /// With whether today's state disproves it.
    fn fault_of(&self, sighting: &Sighting<'_>) -> (AppFault, bool) {
        // To say that the app does not use its role, it must be known to have one.
        let if_it_has_a_role = |fault| match self.diagnosis.routes.is_empty() {
            true => AppFault::Unclear,
            false if sighting.is_of_bystander() => AppFault::OfBystander,
            false => fault,
        };
        let fault = match &sighting.error.cause {
            Cause::Denied(denial) => match (self.own_role(denial, sighting), &denial.caller) {
                (Some((role, route)), _) => {
                    return self.logged_denial(
                        denial,
                        Principal {
                            role: &role,
                            route: Some(&route),
                        },
                    );
                }
                (None, Caller::Node(_)) => if_it_has_a_role(AppFault::UsesNodeRole),
                (None, Caller::User) => if_it_has_a_role(AppFault::UsesUser),
                (None, Caller::Role(role)) if self.knows_its_roles() => {
                    if_it_has_a_role(AppFault::UsesOtherRole(role.name.clone()))
                }
                (None, Caller::Role(_) | Caller::Unknown) => AppFault::Unclear,
            },
            Cause::StsRefused(refusal) => return (AppFault::StsRefused(*refusal), self.is_whole_for(*refusal)),
            Cause::NoCredentials(mechanism) => if_it_has_a_role(AppFault::NoCredentials(*mechanism)),
            Cause::SdkTooOld => AppFault::SdkTooOld,
            Cause::StsModuleMissing => AppFault::StsModuleMissing,
            Cause::StsUnreachable(obstacle) => AppFault::StsUnreachable(*obstacle),
            Cause::AgentUnreachable => AppFault::AgentUnreachable,
            Cause::AgentRefused(refusal) => AppFault::AgentRefused(*refusal),
            Cause::TokenUnreadable(fault) => AppFault::TokenUnreadable(*fault),
            Cause::CredentialsExpired => AppFault::CredentialsExpired,
            Cause::UnknownKey => AppFault::UnknownKey,
            Cause::Other => AppFault::Unclear,
        };
        (fault, false)
    }

    fn knows_its_roles(&self) -> bool {
        self.diagnosis.routes.iter().all(|it| it.route.role.is_some())
    }

    pub(super) fn route_with(&self, caller: &NamedRole) -> Option<(&'a RoleArn, &'a Route)> {
        let routes = self.diagnosis.routes.iter().map(|it| &it.route);
        let mut roles = routes.flat_map(|route| {
            route
                .role
                .iter()
                .chain(route.target_role())
                .map(move |role| (role, route))
        });
        roles.find(|(role, _)| caller.is(role))
    }

    /// Pods that are older than their association rightly have the role of the annotation.
    fn own_role(&self, denial: &LoggedDenial, sighting: &Sighting<'_>) -> Option<(RoleArn, Route)> {
        let caller = denial.caller.role()?;
        if let Some((role, route)) = self.route_with(caller) {
            return Some((role.clone(), route.clone()));
        }
        let mut held = sighting.pod?.containers.iter().filter_map(|it| match &it.role {
            RoleVariable::Value(text) => RoleArn::parse(text),
            RoleVariable::Unset | RoleVariable::Indirect => None,
        });
        let role = held
            .find(|role| caller.is(role))
            .filter(|_| !self.has_problem(&[Link::Pod]))?;
        Some((role.clone(), Route::by_irsa(&role, None)))
    }

    fn is_whole_for(&self, refusal: StsRefusal) -> bool {
        let link = match refusal {
            StsRefusal::Trust => Link::Trust,
            StsRefusal::Provider | StsRefusal::Audience => Link::Provider,
            StsRefusal::Issuer | StsRefusal::Other => return false,
        };
        let routes = || self.diagnosis.routes.iter();
        let is_judged = routes()
            .any(|it| !it.route.is_pod_identity() && (refusal != StsRefusal::Audience || it.route.audience.is_some()));
        is_judged
            && routes().all(|it| it.links.intended_refusal.is_none())
            && matches!(self.checks.get(&link), Some(Check::Holds(_)))
            && !self.has_problem(&[link])
    }

    fn logged_denial(&self, logged: &LoggedDenial, principal: Principal<'_>) -> (AppFault, bool) {
        let (action, resource) = (logged.action.as_deref(), logged.resource.as_deref());
        let simulated = || self.simulate(principal, action?, resource, false).ok();
        // To be allowed on `*` says nothing of a `Deny` on the one resource.
        let is_allowed_now = || simulated() == Some(None) && (resource.is_some() || !logged.is_explicit);
        let hop = action.filter(|it| is_for_second_role(it));
        let (by, is_disproved) = match (logged.policy, hop) {
            (Some(PolicyKind::Boundary), _) => (DeniedBy::Boundary, is_allowed_now()),
            (Some(PolicyKind::ServiceControl), _) => (DeniedBy::ServiceControl, false),
            (Some(PolicyKind::ResourceControl), _) => (DeniedBy::ResourceControl, false),
            (Some(PolicyKind::Endpoint), _) => (DeniedBy::EndpointPolicy, false),
            (Some(PolicyKind::Session), _) => (DeniedBy::SessionPolicy, false),
            (_, Some(action)) => {
                let second = self.second_role(principal, action, resource);
                let allows = !second.refuses() && second.doubt.is_none();
                (DeniedBy::SecondRole(second.into()), allows)
            }
            (Some(PolicyKind::Identity), None) => (DeniedBy::IdentityPolicy, is_allowed_now()),
            (Some(PolicyKind::Resource | PolicyKind::Trust), None) => (DeniedBy::ResourcePolicy, false),
            (None, None) => (
                simulated()
                    .flatten()
                    .filter(|it| !it.is_by_organization)
                    .map_or(DeniedBy::Untold, DeniedBy::of),
                false,
            ),
        };
        let denied = DeniedAction {
            is_explicit: logged.is_explicit,
            ..self.denied_action(principal, action, resource, by)
        };
        (AppFault::Denied(denied.into()), is_disproved)
    }
}
