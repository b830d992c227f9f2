//! Pods, gathered under the object that a person would restart.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::inventory::{
    CONTROLLERS, Collection, Controller, DEPLOYMENTS, JOBS, Listing, PODS, REPLICA_SETS, RoleVariable, Rollout, State,
    Workload,
};
use crate::service_account::ServiceAccountName;

type Listings = BTreeMap<Collection, Listing<Vec<Workload>>>;

/// A Deployment, a Job, a custom resource or a bare pod, with the pods that it has.
#[non_exhaustive]
pub struct Group<'a> {
    /// `deployment/web`.
    pub reference: String,
    pub name: &'a str,
    /// `None` for a bare pod and for a custom resource.
    pub kind: Option<Collection>,
    /// The controller itself, if it was read.
    pub controller: Option<&'a Workload>,
    /// Without those that are terminating.
    pub pods: Vec<Pod<'a>>,
}

#[non_exhaustive]
pub struct Pod<'a> {
    pub pod: &'a Workload,
    /// Its own ReplicaSet or other controller, if that was read.
    pub maker: Option<&'a Workload>,
}

impl<'a> Group<'a> {
    pub fn rollout(&self) -> Option<&'a Rollout> {
        self.controller?.rollout.as_deref()
    }

    /// What the pod's successor would be made from.
    pub fn template_for(&self, pod: &Pod<'a>) -> Option<&'a Workload> {
        self.controller.or(pod.maker)
    }

    /// Whether the pod is known to be of an earlier template than the controller's.
    pub fn is_outdated(&self, Pod { pod, maker }: &Pod<'_>) -> bool {
        let marked = maker.filter(|it| it.kind == REPLICA_SETS.kind).unwrap_or(pod);
        let revisions = marked
            .revision
            .as_ref()
            .zip(self.controller.and_then(|it| it.revision.as_ref()));
        revisions.is_some_and(|(own, current)| own != current)
    }
}

pub struct Workloads<'a> {
    groups: Vec<Group<'a>>,
    by_service_account: HashMap<&'a ServiceAccountName, BTreeSet<usize>>,
    /// Kinds that were read whole.
    whole: BTreeSet<Collection>,
    /// A listing that the pods' owners called for has failed.
    pub is_partly_unread: bool,
}

impl<'a> Workloads<'a> {
    pub fn new(needed: &'a Listings, optional: Option<&'a Listings>) -> Self {
        let listings = || needed.iter().chain(optional.into_iter().flatten());
        let all = || {
            listings()
                .flat_map(|(_, listing)| listing.seen())
                .filter(|it| it.state != State::Terminating)
        };
        let controllers: HashMap<_, _> = listings()
            .filter(|(kind, _)| **kind != PODS)
            .flat_map(|(_, listing)| listing.seen())
            .map(|it| ((it.namespace(), it.kind, it.name.as_str()), it))
            .collect();
        let mut builder = Builder {
            controllers,
            groups: Vec::new(),
            indexes: HashMap::new(),
        };
        let mut by_service_account = HashMap::<_, BTreeSet<_>>::new();
        for workload in all() {
            if let Some(index) = builder.add(workload) {
                by_service_account
                    .entry(&workload.service_account)
                    .or_default()
                    .insert(index);
            }
        }
        Self {
            groups: builder.groups,
            by_service_account,
            whole: listings()
                .filter(|(_, listing)| listing.is_whole())
                .map(|(kind, _)| *kind)
                .collect(),
            is_partly_unread: needed.values().any(|listing| !listing.is_whole()),
        }
    }

    /// Those with a pod or a current template that runs as it.
    pub fn of(&self, name: &ServiceAccountName) -> impl Iterator<Item = &Group<'a>> + use<'_, 'a> {
        self.by_service_account
            .get(name)
            .into_iter()
            .flatten()
            .map(|index| &self.groups[*index])
    }

    /// Every ServiceAccount that something runs as, in no order.
    pub fn service_accounts(&self) -> impl Iterator<Item = &'a ServiceAccountName> + use<'_, 'a> {
        self.by_service_account.keys().copied()
    }

    /// Only then does a group have all of its pods.
    pub fn can_count_pods_of(&self, kind: Collection) -> bool {
        self.whole.contains(&PODS) && (kind != DEPLOYMENTS || self.whole.contains(&REPLICA_SETS))
    }

    pub fn run_as(&self, name: &ServiceAccountName) -> bool {
        self.of(name).next().is_some()
    }

    /// For each group, its template or else its pods.
    fn specs(&self, name: &'_ ServiceAccountName) -> Vec<&'a Workload> {
        let specs = self.of(name).flat_map(|group| match group.controller {
            Some(controller) => vec![controller],
            None => group.pods.iter().map(|pod| pod.maker.unwrap_or(pod.pod)).collect(),
        });
        specs.filter(|spec| spec.service_account == *name).collect()
    }

    /// Whether something runs as it that neither opts out nor brings a role of its own.
    #[deprecated(note = "it judges a whole pod, and credentials belong to a container")]
    pub fn wait_for_a_role(&self, name: &ServiceAccountName) -> bool {
        self.specs(name).iter().any(|spec| {
            let has_own = spec.has_pod_identity || spec.containers.iter().any(|it| it.role != RoleVariable::Unset);
            !has_own && spec.containers.iter().any(|container| !container.skipped)
        })
    }

    /// The one role that the template of everything that runs as it sets by itself.
    pub fn role_in_templates(&self, name: &ServiceAccountName) -> Option<&'a str> {
        let role_of = |spec: &'a Workload| {
            // A bare pod's variable may be the webhook's work, from an annotation that is gone.
            spec.containers
                .iter()
                .filter(|_| spec.kind != PODS.kind)
                .find_map(|container| match &container.role {
                    RoleVariable::Value(role) => Some(role.as_str()),
                    _ => None,
                })
        };
        let roles: BTreeSet<_> = self.specs(name).into_iter().map(role_of).collect();
        roles.first().copied().flatten().filter(|_| roles.len() == 1)
    }

    pub fn pods(&self, name: &ServiceAccountName) -> Vec<&Pod<'a>> {
        self.of(name)
            .flat_map(|group| &group.pods)
            .filter(|it| it.pod.service_account == *name)
            .collect()
    }

    /// Admission copies a ServiceAccount's pull secrets into each pod that has none. A bare pod's may be its own.
    pub fn inherited_pull_secrets(&self, name: &ServiceAccountName) -> Vec<String> {
        let mut pods = self.pods(name);
        pods.retain(|pod| pod.maker.is_some_and(|maker| maker.pull_secrets.is_empty()));
        let secrets: BTreeSet<_> = pods.iter().flat_map(|it| &it.pod.pull_secrets).collect();
        secrets.into_iter().cloned().collect()
    }

    pub fn lack_api_token(&self, name: &ServiceAccountName) -> bool {
        self.pods(name).iter().any(|it| it.pod.lacks_api_token)
    }
}

struct Builder<'a> {
    /// By namespace, kind and name.
    controllers: HashMap<(&'a str, &'a str, &'a str), &'a Workload>,
    groups: Vec<Group<'a>>,
    /// By namespace and reference.
    indexes: HashMap<(&'a str, String), usize>,
}

impl<'a> Builder<'a> {
    /// The index of its group. `None` for a template from which no pod will come.
    fn add(&mut self, workload: &'a Workload) -> Option<usize> {
        let namespace = workload.namespace();
        if workload.kind != PODS.kind {
            let is_a_revision = workload.kind == REPLICA_SETS.kind && workload.controller.is_some();
            let is_current = workload.state != State::History && !workload.is_suspended && !is_a_revision;
            let kind = CONTROLLERS.into_iter().find(|kind| kind.kind == workload.kind);
            return is_current.then(|| self.group(namespace, workload.reference(), &workload.name, kind));
        }
        let maker = workload
            .controller
            .as_ref()
            .and_then(|owner| self.find(namespace, built_in(owner)?, &owner.name));
        let above = maker
            .filter(|it| it.kind == REPLICA_SETS.kind)
            .and_then(|it| it.controller.as_ref());
        let index = match above.or(workload.controller.as_ref()) {
            Some(top) => self.group(namespace, reference(top), &top.name, built_in(top)),
            None => self.group(namespace, workload.reference(), &workload.name, None),
        };
        self.groups[index].pods.push(Pod { pod: workload, maker });
        Some(index)
    }

    fn find(&self, namespace: &'a str, kind: Collection, name: &'a str) -> Option<&'a Workload> {
        self.controllers.get(&(namespace, kind.kind, name)).copied()
    }

    fn group(&mut self, namespace: &'a str, reference: String, name: &'a str, kind: Option<Collection>) -> usize {
        let controller = kind.and_then(|kind| self.find(namespace, kind, name));
        *self.indexes.entry((namespace, reference.clone())).or_insert_with(|| {
            self.groups.push(Group {
                reference,
                name,
                kind,
                controller,
                pods: Vec::new(),
            });
            self.groups.len() - 1
        })
    }
}

/// OpenKruise and others have kinds of the same names in groups of their own.
pub fn built_in(owner: &Controller) -> Option<Collection> {
    let kind = CONTROLLERS.into_iter().find(|kind| kind.kind == owner.kind)?;
    let group = match kind.kind {
        "ReplicationController" => "",
        "CronJob" => "batch",
        _ if kind == JOBS => "batch",
        _ => "apps",
    };
    (owner.group == group).then_some(kind)
}

/// With its group where kubectl would otherwise take it for the built-in kind.
fn reference(owner: &Controller) -> String {
    let kind = owner.kind.to_ascii_lowercase();
    if built_in(owner).is_none() && CONTROLLERS.iter().any(|it| it.kind == owner.kind) {
        format!("{kind}.{}/{}", owner.group, owner.name)
    } else {
        format!("{kind}/{}", owner.name)
    }
}
