//! Whether the pods that run have what a new one would get. The webhook acts only on pods that are being created.

use jiff::SignedDuration;

use super::container::{Credentials, Token};
use super::routes::audience_of;
use super::workload::Forecast;
use super::{Binding, Diagnoser, Diagnosis, Renewal, Route, Via, WorkloadPods};
use crate::inventory::setup::PodSetup;
use crate::inventory::{DEPLOYMENTS, ServiceAccount, Workload};
use crate::pods::Pod;
use crate::report::by_cause;

/// A token is bound to one ServiceAccount object, and lasts a day. After that the kubelet has got a new one.
const TOKEN_LIFETIME: SignedDuration = SignedDuration::from_hours(24);
/// A controller whose pods are refused waits up to 1,000 seconds before it tries again.
const LONGEST_BACKOFF: SignedDuration = SignedDuration::from_mins(20);

/// Pods of one workload that share a fault, which new pods would not have.
#[derive(Clone)]
pub struct FaultyPods<'a> {
    pub(super) workload: usize,
    pub fault: PodFault,
    /// Empty for [`PodFault::WereRefused`].
    pub pods: Vec<&'a Pod<'a>>,
    pub renewal: Renewal,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PodFault {
    NotInjected,
    /// They are lacking: their ServiceAccount was missing, and the controller has yet to try again.
    WereRefused,
    /// They are older than their ServiceAccount.
    OldToken,
    /// What they have now refuses them.
    LockedOut(PodCredentials),
    /// The ServiceAccount gives something else by now.
    Replaced(PodCredentials),
    /// They have the same role by IRSA as before the association, and no fault was found in that.
    StillOnIrsa(String),
}

/// What a pod was given, in place of what its ServiceAccount gives now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PodCredentials {
    Role(String),
    Audience(String),
    PodIdentity,
}

/// How a pod differs from what its template would give.
#[derive(PartialEq)]
pub(super) enum Difference<'a> {
    Lacks,
    Role {
        role: &'a str,
        token: Token<'a>,
        is_same_role: bool,
    },
    Agent,
}

impl Forecast<'_> {
    /// `route` is the ServiceAccount's.
    pub(super) fn difference<'p>(&self, pod: &'p PodSetup, route: Option<&Route>) -> Option<Difference<'p>> {
        let is_injected = pod.containers.iter().any(|container| {
            let sets_its_own = self
                .declared
                .container(&container.name)
                .is_some_and(|it| it.role.is_defined());
            !sets_its_own && pod.credentials_of(container).has_webhooks_token()
        });
        let mut differences = self.containers().filter_map(|(declared, expected)| {
            let found = pod
                .container(&declared.name)
                .map_or(Credentials::None, |it| pod.credentials_of(it));
            let is_its_own = declared.role.is_defined() && expected != Credentials::Agent;
            match (expected, found) {
                // The agent turns away a pod whose association is gone.
                (Credentials::None, Credentials::Agent) if route.is_none() => Some(Difference::Agent),
                (Credentials::HiddenRole, Credentials::Broken(_)) => Some(Difference::Lacks),
                _ if !expected.has_token() => None,
                (_, Credentials::Broken(_)) => Some(Difference::Lacks),
                // An older template had another role or none, which is no business of the webhook's.
                _ if is_its_own => None,
                // A container that was added after the webhook ran never gets the role.
                (_, Credentials::None) => (!is_injected).then_some(Difference::Lacks),
                (Credentials::Role { .. }, Credentials::Agent) => Some(Difference::Agent),
                (Credentials::Agent, Credentials::Role { role, token }) => Some(Difference::Role {
                    role,
                    token,
                    is_same_role: false,
                }),
                (Credentials::Role { token: wanted, .. }, Credentials::Role { role, token }) => {
                    let is_same_role = route.is_some_and(|it| it.has_role(role));
                    let has_other_audience = audience_of(wanted).zip(audience_of(token)).is_some_and(|(a, b)| a != b);
                    (!is_same_role || has_other_audience).then_some(Difference::Role {
                        role,
                        token,
                        is_same_role,
                    })
                }
                _ => None,
            }
        });
        differences.next()
    }
}

impl Diagnoser<'_> {
    pub(super) fn faulty_pods<'d>(
        &self,
        diagnosis: &Diagnosis<'d>,
        index: usize,
        workload: &WorkloadPods<'d>,
    ) -> Vec<FaultyPods<'d>> {
        // No new pod would do better, and the cause of that is the fault to name.
        let is_hopeless = workload.forecast.invalid.is_some()
            || diagnosis.binding.route().is_some_and(|it| it.is_malformed)
            || diagnosis
                .routes_of(workload)
                .any(|it| it.links.intended_refusal.is_some());
        if is_hopeless || self.further.is_planned {
            return Vec::new();
        }
        let faults = workload
            .pods
            .iter()
            .filter_map(|pod| Some((self.fault_of(diagnosis, workload, pod.pod)?, *pod)));
        let mut faults = by_cause(faults);
        let were_refused = diagnosis.binding.route().is_some() && self.were_refused(workload, diagnosis.live.present());
        if were_refused && faults.is_empty() {
            faults.push((PodFault::WereRefused, Vec::new()));
        }
        let with_renewal = |(fault, pods): (PodFault, Vec<&'d Pod<'d>>)| FaultyPods {
            workload: index,
            fault,
            renewal: match workload.renewal_of(&pods, self.now) {
                // A rollout gets nowhere while its controller is backing off.
                Renewal::UnderWay if were_refused => Renewal::Roll,
                other => other,
            },
            pods,
        };
        faults.into_iter().map(with_renewal).collect()
    }

    fn fault_of(&self, diagnosis: &Diagnosis<'_>, workload: &WorkloadPods<'_>, pod: &Workload) -> Option<PodFault> {
        let has_old_token = || {
            let has_token = pod
                .setup
                .containers
                .iter()
                .any(|it| pod.setup.credentials_of(it).has_token());
            let times = pod.created.zip(diagnosis.live.present().and_then(|it| it.created));
            let is_older =
                times.is_some_and(|(pod, account)| pod < account && self.now.duration_since(account) < TOKEN_LIFETIME);
            is_older && has_token && workload.would_get_credentials()
        };
        let route = diagnosis.binding.route();
        let fault = match workload.forecast.difference(&pod.setup, route) {
            None => None,
            Some(Difference::Lacks) => Some(PodFault::NotInjected),
            Some(Difference::Agent)
                if diagnosis.binding == Binding::Unknown || !super::is_eks(&self.cluster.identity) =>
            {
                None
            }
            Some(Difference::Agent) => Some(PodFault::Replaced(PodCredentials::PodIdentity)),
            Some(Difference::Role {
                role,
                token,
                is_same_role,
            }) => Some(self.fault_of_old_role(
                diagnosis,
                &self.route(Via::Pods, role, audience_of(token)),
                is_same_role,
            )),
        };
        match fault {
            None | Some(PodFault::StillOnIrsa(_)) if has_old_token() => Some(PodFault::OldToken),
            other => other,
        }
    }

    fn fault_of_old_role(&self, diagnosis: &Diagnosis<'_>, held: &Route, is_same_role: bool) -> PodFault {
        let credentials = match &held.audience {
            Some(audience) if is_same_role => PodCredentials::Audience(audience.clone()),
            _ => PodCredentials::Role(held.text.clone()),
        };
        if held.is_malformed || self.role_links(diagnosis.name, held).fails() {
            return PodFault::LockedOut(credentials);
        }
        let association = diagnosis.binding.route().filter(|it| it.is_pod_identity());
        let is_annotated = diagnosis.live.present().and_then(ServiceAccount::role) == Some(&held.text);
        match association {
            Some(route) if is_annotated || route.role.is_none() || route.has_role(&held.text) => {
                PodFault::StillOnIrsa(held.text.clone())
            }
            _ => PodFault::Replaced(credentials),
        }
    }

    /// Whether it is short of pods only since its ServiceAccount was missing until lately.
    fn were_refused(&self, workload: &WorkloadPods<'_>, live: Option<&ServiceAccount>) -> bool {
        let group = workload.group;
        let (Some(kind), Some(controller), Some(rollout)) = (group.kind, group.controller, group.rollout()) else {
            return false;
        };
        let is_short = self.workloads.can_count_pods_of(kind) && group.pods.len() < rollout.wanted_pods;
        let came_back = live
            .and_then(|it| it.created)
            .filter(|it| self.now.duration_since(*it) < LONGEST_BACKOFF);
        let Some(came_back) = came_back.filter(|_| is_short && !workload.has_moved_on()) else {
            return false;
        };
        // It is still to be created.
        if came_back == jiff::Timestamp::MAX {
            return true;
        }
        let has_gone_on = rollout.restarted_at.is_some_and(|time| time >= came_back)
            || group.pods.iter().any(|it| it.pod.created >= Some(came_back));
        let shows_refusal = if kind == DEPLOYMENTS {
            // Other refusals, such as a quota's, do not end with a restart.
            rollout
                .refusal
                .as_deref()
                .is_some_and(is_about_a_missing_service_account)
        } else {
            controller.created.is_some_and(|created| created < came_back)
        };
        shows_refusal && !has_gone_on
    }
}

/// Admission has only words for this.
pub fn is_about_a_missing_service_account(refusal: &str) -> bool {
    refusal.contains("serviceaccount") && refusal.contains("not found")
}
