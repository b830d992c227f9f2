//! One thing that runs as a ServiceAccount: a template with its pods, or a pod on its own.

use common::inventory::{CRON_JOBS, Container, Oddity, Owner, RoleVariable, State, Workload};
use common::pods::{Group, Obstacle, Pod, ROLLABLE, Replacement, StalePods};
use common::service_account::ServiceAccountName;
use jiff::Timestamp;

use super::Found;

pub(super) struct Runner<'a> {
    pub group: &'a Group<'a>,
    /// What its next pod would be made from, if that is known.
    pub template: Option<&'a Workload>,
    /// The template, or else the pod.
    pub spec: &'a Workload,
    pub pods: Vec<&'a Pod<'a>>,
}

/// A workload that a finding is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Affected {
    /// `deployment/web`.
    pub reference: String,
    pub owner: Option<Owner>,
    /// A pod's and a Job's spec cannot be changed.
    pub is_editable: bool,
    pub renewal: Renewal,
}

/// How it gets new pods.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Renewal {
    NotNeeded,
    UnderWay,
    Roll,
    Paused,
    OneByOne(Obstacle, Replacement),
    /// Deleting its pods can lose work.
    ByHand,
}

impl<'a> Runner<'a> {
    /// Without targets, all of the group that runs as this ServiceAccount.
    pub fn all_in(group: &'a Group<'a>, name: &ServiceAccountName, targets: &[Found]) -> Vec<Self> {
        let is_wanted = |pod: &&Pod<'_>| targets.is_empty() || targets.iter().any(|it| it.has_pod(group, pod));
        let pods: Vec<_> = group
            .pods
            .iter()
            .filter(|it| it.pod.service_account == *name)
            .filter(is_wanted)
            .collect();
        let Some(controller) = group.controller.filter(|it| it.service_account == *name) else {
            let alone = |pod: &'a Pod<'a>| Self {
                group,
                template: pod.maker,
                spec: pod.maker.unwrap_or(pod.pod),
                pods: vec![pod],
            };
            return pods.into_iter().map(alone).collect();
        };
        let is_wanted = targets.is_empty() || !pods.is_empty() || targets.iter().any(|it| it.has_template(controller));
        Vec::from_iter(is_wanted.then_some(Self {
            group,
            template: Some(controller),
            spec: controller,
            pods,
        }))
    }

    /// The pods, and the template if there is one.
    pub fn specs(&self) -> impl Iterator<Item = &'a Workload> {
        self.template.into_iter().chain(self.pods.iter().map(|it| it.pod))
    }

    /// The containers whose role is not the webhook's work. Without a template, only the webhook's volume tells.
    pub fn self_made(&self) -> impl Iterator<Item = &'a Container> + use<'a> {
        let may_be_injected = self.template.is_none() && self.spec.audience.is_some();
        let is_own = move |it: &&Container| {
            it.role == RoleVariable::Indirect || (it.role != RoleVariable::Unset && !may_be_injected)
        };
        self.spec.containers.iter().filter(is_own)
    }

    /// Whether the webhook would give any of its containers the ServiceAccount's role.
    pub fn takes_a_role(&self) -> bool {
        let is_self_made = |container: &Container| self.self_made().any(|it| it.name == container.name);
        !self.has_own_endpoint() && self.spec.containers.iter().any(|it| !it.skipped && !is_self_made(it))
    }

    /// Its `AWS_ROLE_ARN` comes from a Secret or ConfigMap.
    pub fn hides_its_role(&self) -> bool {
        self.self_made().any(|it| it.role == RoleVariable::Indirect)
    }

    /// Its template points the SDK to a credential server of its own choosing.
    pub fn has_own_endpoint(&self) -> bool {
        self.template.is_some_and(|it| it.has_pod_identity)
    }

    pub fn affected(&self, stale: Vec<&'a Pod<'a>>, now: Timestamp) -> Affected {
        let renewal = if stale.is_empty() {
            Renewal::NotNeeded
        } else {
            self.renewal(&StalePods::new(self.group, stale), now)
        };
        self.with_renewal(renewal)
    }

    /// While the ServiceAccount is missing its pods are refused, and its controller may wait long to try again.
    pub fn affected_by_absence(&self, now: Timestamp) -> Affected {
        self.with_renewal(
            match self.renewal(&StalePods::new(self.group, self.pods.clone()), now) {
                Renewal::UnderWay => Renewal::Roll,
                Renewal::OneByOne(..) | Renewal::ByHand if self.pods.is_empty() => Renewal::NotNeeded,
                other => other,
            },
        )
    }

    pub fn as_it_is(&self) -> Affected {
        self.with_renewal(Renewal::NotNeeded)
    }

    fn with_renewal(&self, renewal: Renewal) -> Affected {
        let group = self.group;
        Affected {
            reference: group.reference.clone(),
            owner: group.controller.and_then(|it| it.owner.as_deref().cloned()),
            is_editable: group
                .kind
                .is_some_and(|kind| ROLLABLE.contains(&kind) || kind == CRON_JOBS),
            renewal,
        }
    }

    fn renewal(&self, stale: &StalePods<'_>, now: Timestamp) -> Renewal {
        let controller = self
            .group
            .controller
            .filter(|_| self.group.kind.is_some_and(|kind| ROLLABLE.contains(&kind)));
        match (controller, stale.obstacle()) {
            (None, _) => Renewal::ByHand,
            (Some(controller), _) if controller.state == State::Paused => Renewal::Paused,
            _ if stale.are_being_replaced(now) => Renewal::UnderWay,
            (_, Some(obstacle)) => Renewal::OneByOne(obstacle, stale.replacement()),
            (_, None) => Renewal::Roll,
        }
    }
}

pub(super) fn has_oddity(spec: &Workload, container: &Container, oddity: Oddity) -> bool {
    spec.wiring
        .oddities
        .iter()
        .any(|(name, it)| *name == container.name && *it == oddity)
}

/// A container's role, if it has the token's variable too.
pub(super) fn usable_role<'a>(spec: &Workload, container: &'a Container) -> Option<&'a str> {
    match &container.role {
        RoleVariable::Value(role) if !role.is_empty() && !has_oddity(spec, container, Oddity::RoleWithoutToken) => {
            Some(role)
        }
        _ => None,
    }
}
