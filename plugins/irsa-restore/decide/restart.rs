//! Which workloads need a restart. The webhook gives credentials only to pods that are being created.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use common::arn::RoleArn;
use common::inventory::{
    CONTROLLERS, Collection, Container, Controller, DAEMON_SETS, DEPLOYMENTS, PODS, REPLICA_SETS, RoleVariable,
    STATEFUL_SETS, ServiceAccount, State, Workload,
};
use common::observed::Read;
use common::service_account::ServiceAccountName;

use super::{Judgement, Observation, Request, Status, Wanted};

const ROLLABLE: [Collection; 3] = [DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Restart {
    /// `deployment/web`.
    pub reference: String,
    pub name: String,
    /// Where `--restart` rolls it, or why it does not.
    pub roll: Result<Collection, NotRolled>,
    /// If `apply` tried.
    pub rolled: Option<Read<()>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotRolled {
    /// A bare pod, a Job or a custom resource.
    Kind,
    TemplateUnread,
    Paused,
    NotAsked,
    RoleUnchecked,
    KubeSystem,
}

/// The kinds that own doubtful pods. In a healthy cluster there are none, and nothing more is read.
pub fn controllers_to_read(wanted: &[Wanted], observation: &Observation) -> BTreeSet<Collection> {
    let index = Index::new(observation);
    let doubtful = wanted.iter().flat_map(|wanted| {
        let live = observation.cluster.service_accounts.get(&wanted.name).present();
        let roles = wanted.roles.iter().map(|it| {
            observation
                .inventory
                .role(&it.arn)
                .present()
                .map_or(&it.arn, |role| &role.arn)
        });
        index
            .pods_of(&wanted.name)
            .filter(move |pod| roles.clone().any(|role| is_stale(pod, None, role, live)))
    });
    let owners: BTreeSet<_> = doubtful
        .filter_map(|pod| Some(pod.controller.as_ref()?.kind.as_str()))
        .collect();
    let needed =
        |kind: &Collection| owners.contains(kind.kind) || (*kind == DEPLOYMENTS && owners.contains(REPLICA_SETS.kind));
    CONTROLLERS.into_iter().filter(needed).collect()
}

pub(super) struct Index<'a> {
    pods: HashMap<&'a ServiceAccountName, Vec<&'a Workload>>,
    /// By namespace, kind and name.
    controllers: HashMap<(&'a str, &'a str, &'a str), &'a Workload>,
    partly_unread: bool,
}

impl<'a> Index<'a> {
    pub(super) fn new(observation: &'a Observation) -> Self {
        let (mut pods, mut controllers) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        for workload in observation.cluster.workloads_seen() {
            if workload.kind != PODS.kind {
                controllers.insert((workload.namespace(), workload.kind, workload.name.as_str()), workload);
            } else if workload.state != State::Terminating {
                pods.entry(&workload.service_account).or_default().push(workload);
            }
        }
        let partly_unread = observation
            .cluster
            .workloads
            .values()
            .any(|listing| !listing.is_whole());
        Self {
            pods,
            controllers,
            partly_unread,
        }
    }

    fn pods_of(&self, account: &ServiceAccountName) -> impl Iterator<Item = &'a Workload> + use<'a, '_> {
        self.pods.get(account).into_iter().flatten().copied()
    }

    pub(super) fn restarts(
        &self,
        request: &Request,
        account: &ServiceAccountName,
        judgement: &Judgement,
        live: Option<&ServiceAccount>,
    ) -> Vec<Restart> {
        let healthy = judgement.status == Status::Ok || judgement.write.is_some();
        let Some(role) = judgement.role.as_ref().filter(|_| healthy) else {
            return Vec::new();
        };
        let mut restarts = BTreeMap::new();
        for pod in self.pods_of(account) {
            let (kind, name, template) = self.top_owner(pod);
            if !is_stale(pod, template, role, live) {
                continue;
            }
            let roll = match ROLLABLE.into_iter().find(|it| it.kind == kind) {
                _ if self.partly_unread && pod.controller.is_some() && template.is_none_or(|it| it.kind != kind) => {
                    Err(NotRolled::TemplateUnread)
                }
                None => Err(NotRolled::Kind),
                Some(_) if template.is_some_and(|it| it.state == State::Paused) => Err(NotRolled::Paused),
                Some(_) if !request.restart => Err(NotRolled::NotAsked),
                Some(_) if judgement.unchecked => Err(NotRolled::RoleUnchecked),
                Some(_) if account.namespace == "kube-system" && request.namespace.is_none() => {
                    Err(NotRolled::KubeSystem)
                }
                Some(collection) => Ok(collection),
            };
            let reference = format!("{}/{name}", kind.to_ascii_lowercase());
            restarts.insert(
                reference.clone(),
                Restart {
                    reference,
                    name: name.to_owned(),
                    roll,
                    rolled: None,
                },
            );
        }
        restarts.into_values().collect()
    }

    /// The kind and name of what makes this pod, and the template that its successor would come from.
    fn top_owner(&self, pod: &'a Workload) -> (&'a str, &'a str, Option<&'a Workload>) {
        let find = |owner: &'a Controller| {
            self.controllers
                .get(&(pod.namespace(), owner.kind.as_str(), owner.name.as_str()))
                .copied()
        };
        let Some(owner) = &pod.controller else {
            return (pod.kind, &pod.name, None);
        };
        let direct = find(owner);
        match direct
            .filter(|it| it.kind == REPLICA_SETS.kind)
            .and_then(|it| it.controller.as_ref())
        {
            Some(above) => (&above.kind, &above.name, find(above).or(direct)),
            None => (&owner.kind, &owner.name, direct),
        }
    }
}

fn is_stale(pod: &Workload, template: Option<&Workload>, role: &RoleArn, live: Option<&ServiceAccount>) -> bool {
    // The next pod comes from the template, so where there is one, its word counts. Sidecars are not in it.
    let changeable = |container: &&Container| match template {
        Some(it) => it
            .containers
            .iter()
            .any(|next| next.name == container.name && !next.skipped && next.role == RoleVariable::Unset),
        None => container.role != RoleVariable::Indirect,
    };
    let containers: Vec<_> = pod
        .containers
        .iter()
        .filter(|it| !it.skipped)
        .filter(changeable)
        .collect();
    // One container is enough: a sidecar that was added after the webhook ran never gets the role.
    let right = RoleVariable::Value(role.to_string());
    let has_credentials = pod.has_pod_identity || containers.iter().any(|container| container.role == right);
    // Its token is bound to an earlier ServiceAccount of the same name.
    let predates = live.is_none_or(|live| {
        pod.created
            .zip(live.created)
            .is_some_and(|(pod, account)| pod < account)
    });
    !containers.is_empty() && (!has_credentials || predates)
}
