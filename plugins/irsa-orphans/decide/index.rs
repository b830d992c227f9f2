//! The observation, arranged for looking things up: who names each role, and what runs as each ServiceAccount.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use common::arn::{RoleArn, RoleKey};
use common::diagnosis::{Diagnoser, RoleFault, is_meant_to_name};
use common::inventory::{Cluster, Gaps, Mention, RoleVariable, ServiceAccount, Stack, State, Workload};
use common::observed::Failure;
use common::service_account::ServiceAccountName;

use super::{Evidence, Observation, pod_identity};

#[derive(Clone, Copy)]
pub(super) enum Use<'a> {
    Annotation(&'a ServiceAccountName, &'a ServiceAccount),
    Variable(&'a Workload),
    WebhookMap(&'a str),
    PodIdentity(&'a ServiceAccountName),
    Addon(&'a str),
}

/// An object in which a role's ARN stands.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mentioned {
    pub cluster: String,
    pub namespace: Option<String>,
    /// `configmap/aws-config`.
    pub reference: String,
}

/// Clusters are known by their index in the observation.
pub(super) struct Index<'a> {
    observation: &'a Observation,
    uses: HashMap<RoleKey, Vec<(usize, Use<'a>)>>,
    running: HashMap<(usize, &'a ServiceAccountName), Vec<&'a Workload>>,
    stacks: HashMap<RoleKey, &'a Stack>,
    failures: Vec<Vec<Failure>>,
    pub diagnosers: Vec<Diagnoser<'a>>,
    /// Each is kept once, since a whole cluster's ServiceAccounts may share it.
    faults: RefCell<BTreeSet<Arc<RoleFault>>>,
    /// Those that only the look at every cluster shows.
    further_uses: HashMap<RoleKey, Vec<Evidence>>,
    pub pod_identity_blind_spots: Vec<Evidence>,
}

impl<'a> Index<'a> {
    pub(super) fn new(observation: &'a Observation) -> Self {
        let stacks = observation
            .home()
            .stacks_seen()
            .filter_map(|stack| Some((stack.role()?.key(), stack)));
        let diagnoser = |cluster| {
            Diagnoser::new(
                &observation.inventory,
                cluster,
                &observation.further.0,
                jiff::Timestamp::now(),
            )
        };
        let mut index = Self {
            observation,
            diagnosers: observation.clusters().iter().map(diagnoser).collect(),
            further_uses: observation.eks_uses.by_role(),
            pod_identity_blind_spots: pod_identity::blind_spots(observation),
            faults: RefCell::default(),
            uses: HashMap::new(),
            running: HashMap::new(),
            // Of two stacks that name one role, the later one has made it.
            stacks: by_age(stacks.collect()).into_iter().collect(),
            failures: observation.clusters().iter().map(Cluster::gaps).collect(),
        };
        for (number, cluster) in observation.clusters().iter().enumerate() {
            index.add_uses(number, cluster);
            for workload in cluster
                .workloads_seen()
                .filter(|workload| workload.state != State::History)
            {
                index
                    .running
                    .entry((number, &workload.service_account))
                    .or_default()
                    .push(workload);
            }
        }
        index
    }

    fn add_uses(&mut self, number: usize, cluster: &'a Cluster) {
        let account = &self.observation.home().id;
        let mut add = |role: Option<RoleArn>, by: Use<'a>| {
            if let Some(role) = role {
                self.uses.entry(role.key()).or_default().push((number, by));
            }
        };
        for (name, live) in cluster.service_accounts.seen() {
            add(
                live.role().and_then(|text| account.role_meant_by(text)),
                Use::Annotation(name, live),
            );
        }
        for workload in cluster.workloads_seen() {
            for container in &workload.containers {
                if let RoleVariable::Value(text) = &container.role {
                    add(account.role_meant_by(text), Use::Variable(workload));
                }
            }
        }
        for (key, text) in cluster.webhook.whole().iter().flat_map(|map| &map.0) {
            add(account.role_meant_by(text), Use::WebhookMap(key));
        }
        for association in cluster.associations.seen() {
            for role in association.roles.seen() {
                add(Some(role.clone()), Use::PodIdentity(&association.service_account));
            }
        }
        for addon in cluster.addons.seen() {
            add(addon.role.clone(), Use::Addon(&addon.name));
        }
    }

    pub(super) fn uses_of(&self, role: &RoleArn) -> &[(usize, Use<'a>)] {
        self.uses.get(&role.key()).map_or(&[], Vec::as_slice)
    }

    pub(super) fn further_uses_of(&self, role: &RoleArn) -> &[Evidence] {
        self.further_uses.get(&role.key()).map_or(&[], Vec::as_slice)
    }

    pub(super) fn is_used(&self, role: &RoleArn) -> bool {
        !self.uses_of(role).is_empty() || !self.further_uses_of(role).is_empty()
    }

    /// Whether a stack or a cluster names it. By key, since this is asked of every role in the account.
    pub(super) fn knows(&self, role: &RoleKey) -> bool {
        self.stacks.contains_key(role) || self.uses.contains_key(role)
    }

    /// The eksctl stack whose output names the role.
    pub(super) fn stack_of(&self, role: &RoleArn) -> Option<&'a Stack> {
        self.stacks.get(&role.key()).copied()
    }

    pub(super) fn running_as(&self, cluster: usize, name: &'a ServiceAccountName) -> &[&'a Workload] {
        self.running.get(&(cluster, name)).map_or(&[], Vec::as_slice)
    }

    /// True only if the cluster was read whole.
    pub(super) fn nothing_runs_as(&self, cluster: usize, name: &ServiceAccountName) -> bool {
        let live = self.diagnosers[cluster].live(name).present();
        self.failures[cluster].is_empty()
            && live.is_none_or(|it| it.plain_pod().is_none())
            && !self.running.contains_key(&(cluster, name))
    }

    /// Whether the role's only uses are annotations on ServiceAccounts that nothing runs as.
    pub(super) fn is_idle(&self, role: &RoleArn) -> bool {
        let uses = self.uses_of(role);
        let is_idle = |(cluster, by): &(usize, Use<'_>)| match by {
            Use::Annotation(name, _) => self.nothing_runs_as(*cluster, name),
            _ => false,
        };
        !uses.is_empty() && uses.iter().all(is_idle) && self.further_uses_of(role).is_empty()
    }

    /// What keeps the ServiceAccount from this role, if that is the one that the webhook gives it.
    pub(super) fn fault_of(&self, cluster: usize, name: &ServiceAccountName, role: &RoleArn) -> Option<Arc<RoleFault>> {
        let diagnoser = &self.diagnosers[cluster];
        let binding = diagnoser.binding(name, diagnoser.live(name));
        let route = binding.route().filter(|it| is_meant_to_name(&it.text, role))?;
        let fault = Arc::new(diagnoser.role_links(name, &route.with_role(role)).fault()?.clone());
        let mut faults = self.faults.borrow_mut();
        faults.insert(fault.clone());
        faults.get(&fault).cloned()
    }

    pub(super) fn failures_in(&self, cluster: usize) -> &[Failure] {
        &self.failures[cluster]
    }

    /// Whether a context that could name any role was not read whole.
    pub(super) fn has_blind_spot(&self) -> bool {
        !self.observation.unidentified.is_empty() || self.failures.iter().any(|failures| !failures.is_empty())
    }

    /// The objects that mention each role without being seen to use it.
    pub(super) fn mentions(&self) -> HashMap<RoleKey, BTreeSet<Mentioned>> {
        let home = self.observation.home();
        let mut found = HashMap::<_, BTreeSet<_>>::new();
        for cluster in self.observation.clusters() {
            let mut add = |mentions: &[Mention], namespace: Option<&str>, reference: &dyn Fn() -> String| {
                let exists = |arn: &RoleArn| home.role(&arn.key()).present().is_some();
                let roles = mentions.iter().filter_map(|mention| mention.role(&home.id, exists));
                for role in roles.filter(|role| self.uses_of(role).is_empty()) {
                    found.entry(role.key()).or_default().insert(Mentioned {
                        cluster: cluster.identity.name().to_owned(),
                        namespace: namespace.map(str::to_owned),
                        reference: reference(),
                    });
                }
            };
            for (name, live) in cluster.service_accounts.seen() {
                add(&live.mentions, Some(&name.namespace), &|| {
                    format!("serviceaccount/{}", name.name)
                });
            }
            for workload in cluster.workloads_seen() {
                add(&workload.mentions, Some(workload.namespace()), &|| workload.reference());
            }
            let searched = self
                .observation
                .searches
                .0
                .get(&cluster.identity.context)
                .into_iter()
                .flatten();
            for object in searched.flat_map(|kind| kind.found.seen()) {
                add(&object.mentions, object.namespace.as_deref(), &|| {
                    object.reference.clone()
                });
            }
        }
        found
    }
}

fn by_age(mut stacks: Vec<(RoleKey, &Stack)>) -> Vec<(RoleKey, &Stack)> {
    stacks.sort_by_key(|(_, stack)| stack.changed);
    stacks
}
