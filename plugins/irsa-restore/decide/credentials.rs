//! Whether a pod has what its ServiceAccount gives. The webhook acts only on pods that are being created.

use common::arn::RoleArn;
use common::inventory::{Container, RoleVariable, ServiceAccount, Workload};
use common::pods::{Group, StalePods, changeable};
use common::service_account::ServiceAccountName;
use jiff::{SignedDuration, Timestamp};

/// A token is bound to one ServiceAccount object, and lasts a day. After that the kubelet has got a new one.
const TOKEN_LIFETIME: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Credentials {
    Irsa {
        role: RoleArn,
        /// `None` where it is a setting of the webhook that cannot be read.
        audience: Option<String>,
        may_have_association: bool,
    },
    PodIdentity {
        /// An older pod may still have this role by IRSA, which no longer works.
        broken_role: Option<RoleArn>,
    },
}

impl Credentials {
    pub(super) fn stale_pods<'a>(
        &self,
        group: &'a Group<'a>,
        name: &ServiceAccountName,
        live: Option<&ServiceAccount>,
        now: Timestamp,
    ) -> StalePods<'a> {
        // A template that names another ServiceAccount by now is that one's business.
        let has_moved_on = group.controller.is_some_and(|it| it.service_account != *name);
        let own = group
            .pods
            .iter()
            .filter(|it| it.pod.service_account == *name && !has_moved_on);
        StalePods::new(
            group,
            own.filter(|it| self.is_stale(it.pod, group.template_for(it), live, now))
                .collect(),
        )
    }

    /// Whether a restart would give the pod something that it lacks.
    fn is_stale(
        &self,
        pod: &Workload,
        template: Option<&Workload>,
        live: Option<&ServiceAccount>,
        now: Timestamp,
    ) -> bool {
        let containers = changeable(pod, template);
        if containers.is_empty() {
            // A template that sets the role itself still gets its token from the ServiceAccount.
            return self.role_is_in(pod) && has_dead_token(pod, live, now);
        }
        !self.are_in(pod, &containers, template) || has_dead_token(pod, live, now)
    }

    /// Whether the pod has the role by IRSA, with any audience.
    pub(super) fn role_is_in(&self, pod: &Workload) -> bool {
        let Self::Irsa { role, .. } = self else { return false };
        pod.containers
            .iter()
            .any(|it| !it.skipped && it.role == RoleVariable::Value(role.to_string()))
    }

    /// Whether the pod has them, whatever its token is bound to.
    pub(super) fn are_held_by(&self, pod: &Workload, template: Option<&Workload>) -> bool {
        self.are_in(pod, &changeable(pod, template), template)
    }

    /// One container is enough: a sidecar that was added after the webhook ran never gets the role.
    fn are_in(&self, pod: &Workload, containers: &[&Container], template: Option<&Workload>) -> bool {
        let is_role = |container: &Container, role: &RoleArn| container.role == RoleVariable::Value(role.to_string());
        match self {
            Self::Irsa {
                role,
                audience,
                may_have_association,
            } => {
                let is_served = *may_have_association || template.is_some_and(|it| it.has_pod_identity);
                // The webhook keeps a token volume that the template brings.
                let injected = pod
                    .audience
                    .as_ref()
                    .filter(|_| template.is_none_or(|it| it.audience.is_none()));
                let has_audience = injected
                    .zip(audience.as_ref())
                    .is_none_or(|(own, wanted)| own == wanted);
                (pod.has_pod_identity && is_served) || (has_audience && containers.iter().any(|it| is_role(it, role)))
            }
            Self::PodIdentity { broken_role } => {
                let is_broken =
                    |container: &Container| broken_role.as_ref().is_some_and(|role| is_role(container, role));
                pod.has_pod_identity
                    || containers
                        .iter()
                        .any(|it| it.role != RoleVariable::Unset && !is_broken(it))
            }
        }
    }
}

fn has_dead_token(pod: &Workload, live: Option<&ServiceAccount>, now: Timestamp) -> bool {
    let Some(live) = live else { return true };
    let times = pod.created.zip(live.created);
    times.is_some_and(|(pod, account)| pod < account && now.duration_since(account) < TOKEN_LIFETIME)
}
