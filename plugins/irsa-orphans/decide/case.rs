//! Gathers the evidence about one role.

use std::collections::BTreeSet;

use common::chain::{Question, Source};
use common::inventory::{
    Cluster, Listing, Lookup, Purpose, Role, RoleDetails, RoleVariable, SYSTEM_NAMESPACE, ServiceAccount, Stack,
    StackResource,
};
use common::issuer::Issuer;
use common::observed::Failure;
use common::service_account::ServiceAccountName;
use common::standing::Standing;
use common::trust::Grant;

use super::facts::KopsOwner;
use super::index::{Index, Use};

use super::scope::Scope;
use super::{Evidence, Observation, Request, Subject, Successor, pod_identity};

pub(super) struct Case<'a> {
    pub request: &'a Request,
    pub observation: &'a Observation,
    pub index: &'a Index<'a>,
    pub role: &'a Role,
    pub grants: Vec<Grant>,
    pub details: Lookup<'a, RoleDetails>,
    /// The eksctl stack that claims it.
    pub stack: Option<&'a Stack>,
    /// What CloudFormation says, where it was asked.
    pub other_stack: Lookup<'a, StackResource>,
}

pub(super) fn unreadable(failure: Option<&Failure>) -> Evidence {
    Evidence::Unreadable {
        action: failure.map(|failure| failure.action.clone()),
    }
}

pub(super) fn subject(cluster: &Cluster, name: &ServiceAccountName) -> Subject {
    Subject {
        cluster: cluster.identity.name().to_owned(),
        context: cluster.identity.context.clone(),
        service_account: name.clone(),
    }
}

impl<'a> Case<'a> {
    /// `None` for a role that has been deleted since it was listed.
    pub(super) fn new(scope: &'a Scope<'a>, listed: &'a Role) -> Option<Self> {
        let Scope {
            request,
            observation,
            index,
        } = scope;
        let key = listed.arn.key();
        let details = observation.home().details(&key);
        if details.is_absent() {
            return None;
        }
        let role = details.present().map_or(listed, |details| &details.role);
        let other_stack = Lookup::from(observation.other_stacks.get(&key));
        // A stack that is being changed shows no outputs, but its resources still give it away.
        let by_resources = other_stack.present().and_then(|resource| {
            observation
                .home()
                .stacks_in(&resource.region)
                .find(|stack| stack.name == resource.stack)
                .present()
        });
        let stack = by_resources.or(index.stack_of(&role.arn));
        Some(Self {
            request,
            observation,
            index,
            role,
            grants: role.trust.grants(),
            details,
            stack,
            other_stack,
        })
    }

    /// The stack that a deletion would delete.
    pub(super) fn owning_stack(&self) -> Option<&'a Stack> {
        self.stack.filter(|stack| stack.fits_age_of(self.role))
    }

    pub(super) fn kops_owner(&self) -> Option<KopsOwner<'a>> {
        self.details.present().and_then(KopsOwner::of)
    }

    fn cluster(&self, index: usize) -> &'a Cluster {
        &self.observation.clusters()[index]
    }

    /// Never empty. Every issuer and subject that the role trusts adds to it.
    pub(super) fn evidence(&self) -> BTreeSet<Evidence> {
        let uses = self.index.uses_of(&self.role.arn);
        if self.index.is_used(&self.role.arn) {
            let further = self.index.further_uses_of(&self.role.arn).iter().cloned();
            return uses
                .iter()
                .flat_map(|(cluster, by)| self.used(*cluster, *by))
                .chain(further)
                .collect();
        }
        let mut evidence: BTreeSet<_> = self.declarations().collect();
        let trust = &self.role.trust;
        for principal in trust.other_principals_of(&self.role.arn) {
            match principal == pod_identity::SERVICE && self.request.pod_identity {
                true => evidence.extend(self.weigh_pod_identity()),
                false => evidence.extend([Evidence::OtherPrincipal(principal.to_owned())]),
            }
        }
        evidence.extend(self.grants.iter().flat_map(|grant| self.weigh(grant)));
        let is_for_irsa = !self.grants.is_empty() || !self.is_for_pod_identity();
        if trust.is_malformed()
            || (is_for_irsa && self.grants.is_empty())
            || self.grants.iter().any(|grant| !grant.sound)
        {
            evidence.insert(Evidence::UnsupportedTrust);
        }
        if let Some(stack) = self.stack.filter(|_| is_for_irsa) {
            evidence.extend(self.namesake(stack));
        }
        let needs_no_details = self.details == Lookup::NotRead && self.is_unknown_whatever_its_details(&evidence);
        if self.details.present().is_none() && !needs_no_details {
            evidence.insert(unreadable(self.details.failure()));
        }
        let needs_other_stack = self.owning_stack().is_none() && self.request.names(self.role.arn.name());
        if needs_other_stack && matches!(self.other_stack, Lookup::Unreadable(_) | Lookup::NotRead) {
            evidence.insert(unreadable(self.other_stack.failure()));
        }
        evidence
    }

    /// A role's tags and last use can only hold an orphan, or show that a kOps manifest has dropped its pattern.
    pub(super) fn is_unknown_whatever_its_details(&self, evidence: &BTreeSet<Evidence>) -> bool {
        evidence.iter().any(|it| match it {
            Evidence::OtherPrincipal(_)
            | Evidence::UnreadCluster(_)
            | Evidence::ForeignIssuer(_)
            | Evidence::UnsupportedTrust => true,
            Evidence::Wildcard { .. } => self.request.files.iter().all(|file| !file.kops),
            _ => false,
        })
    }

    pub(super) fn dead_issuers(&self) -> BTreeSet<Issuer> {
        let is_gone = |grant: &&Grant| {
            grant.kubernetes
                && matches!(
                    self.observation.standing(self.request, &grant.issuer),
                    Standing::Gone(_)
                )
        };
        self.grants
            .iter()
            .filter(is_gone)
            .map(|grant| grant.issuer.clone())
            .collect()
    }

    /// A cluster that was read and wants the role, and the other issuer whose grants it would need.
    pub(super) fn waits_for_retrust(&self, evidence: &BTreeSet<Evidence>) -> Option<(String, Source)> {
        let turned_away = evidence.iter().find_map(|it| match it {
            Evidence::CannotAssume { subject, .. } => {
                let cluster = self
                    .observation
                    .clusters()
                    .iter()
                    .find(|it| it.identity.context == subject.context)?;
                Some((cluster, subject.service_account.clone()))
            }
            _ => None,
        });
        let by_stack = || {
            let stack = self.stack?;
            let cluster = self
                .observation
                .clusters()
                .iter()
                .find(|it| it.identity.has_stack(stack))?;
            let is_left_behind = !self
                .grants
                .iter()
                .any(|grant| cluster.identity.has_issuer(&grant.issuer));
            is_left_behind.then_some((cluster, stack.service_account()?))
        };
        let (cluster, name) = turned_away.or_else(by_stack)?;
        let has_stack = self.stack.is_some_and(|stack| cluster.identity.has_stack(stack));
        let source = Source::find(
            &self.observation.inventory,
            cluster,
            Question::about(&name).with_role(&self.role.arn),
            has_stack,
        )?;
        Some((cluster.identity.context.clone(), source))
    }

    fn used(&self, index: usize, by: Use<'_>) -> Vec<Evidence> {
        let cluster = self.cluster(index).identity.name().to_owned();
        vec![match by {
            Use::Annotation(name, live) => return self.annotated(index, name, live),
            Use::Variable(it) => Evidence::Variable {
                cluster,
                namespace: it.namespace().to_owned(),
                workload: it.reference(),
            },
            Use::WebhookMap(key) => Evidence::WebhookMap {
                cluster,
                key: key.to_owned(),
            },
            Use::PodIdentity(name) => Evidence::PodIdentity {
                subject: subject(self.cluster(index), name),
            },
            Use::Addon(addon) => Evidence::Addon {
                cluster,
                addon: addon.to_owned(),
            },
        }]
    }

    fn annotated(&self, index: usize, name: &ServiceAccountName, live: &ServiceAccount) -> Vec<Evidence> {
        let subject = subject(self.cluster(index), name);
        let is_misspelt = |text: &&str| text.contains(':') && *text != self.role.arn.to_string();
        let misspelt = live.role().filter(is_misspelt).map(str::to_owned);
        let is_idle = self.index.nothing_runs_as(index, name);
        let mut evidence = vec![Evidence::Annotated {
            subject: subject.clone(),
            misspelt,
            is_idle,
        }];
        evidence.extend(
            self.index
                .fault_of(index, name, &self.role.arn)
                .map(|fault| Evidence::CannotAssume { subject, fault }),
        );
        evidence.extend(live.plain_pod().map(|pod| Evidence::Variable {
            cluster: self.cluster(index).identity.name().to_owned(),
            namespace: name.namespace.clone(),
            workload: format!("pod/{pod}"),
        }));
        evidence
    }

    fn weigh(&self, grant: &Grant) -> Vec<Evidence> {
        let issuer = grant.issuer.clone();
        let mut evidence = Vec::new();
        // A stack in the issuer's region may claim the role.
        if let Some(region) = self.observation.home().region_of(&issuer) {
            let stacks = self.observation.home().stacks_in(region);
            evidence.extend((!stacks.is_whole()).then(|| unreadable(stacks.failure())));
        }
        match self.observation.standing(self.request, &issuer) {
            Standing::Read(indices) => {
                for index in indices {
                    evidence.extend(self.failures_in(index));
                    evidence.extend(grant.named.iter().filter_map(|name| self.fate_of(index, name)));
                    evidence.extend(grant.open.then(|| self.open_trust(index)));
                }
            }
            Standing::Unread(cluster) => evidence.push(Evidence::UnreadCluster(cluster.into())),
            Standing::Gone(_) | Standing::Foreign if !grant.kubernetes => {
                evidence.push(Evidence::OtherPrincipal(issuer.to_string()));
            }
            Standing::Gone(proof) => evidence.push(Evidence::ClusterGone { issuer, proof }),
            Standing::Foreign => {
                evidence.extend(self.observation.unidentified.iter().map(Some).map(unreadable));
                evidence.push(Evidence::ForeignIssuer(issuer));
            }
            Standing::Unproven => evidence.push(unreadable(None)),
            Standing::Unreadable(failure) => evidence.push(unreadable(failure)),
        }
        evidence
    }

    fn failures_in(&self, cluster: usize) -> Vec<Evidence> {
        self.index
            .failures_in(cluster)
            .iter()
            .map(Some)
            .map(unreadable)
            .collect()
    }

    /// What became of a ServiceAccount that does not name this role. `None` if that is unreadable.
    pub(super) fn fate_of(&self, index: usize, name: &ServiceAccountName) -> Option<Evidence> {
        let cluster = self.cluster(index);
        let (subject, running) = (subject(cluster, name), self.index.running_as(index, name));
        let diagnoser = &self.index.diagnosers[index];
        let live = diagnoser.live(name);
        match (live, running.first()) {
            (Lookup::Present(_), _) => {}
            (Lookup::Absent, Some(workload)) => {
                return Some(Evidence::Wanted {
                    subject,
                    workload: workload.reference(),
                });
            }
            (Lookup::Absent, None) => {
                let namespace_exists = !cluster.namespaces.get(&name.namespace).is_absent();
                return Some(Evidence::ServiceAccountGone {
                    subject,
                    namespace_exists,
                });
            }
            (Lookup::Unreadable(_) | Lookup::NotRead, _) => return None,
        }
        let binding = diagnoser.binding(name, live);
        if let Some((route, role)) = binding.route().and_then(|route| Some((route, route.role.as_ref()?))) {
            let hides_its_role = |it: &&&common::inventory::Workload| {
                it.containers
                    .iter()
                    .any(|container| container.role == RoleVariable::Indirect)
            };
            if let Some(workload) = running.iter().find(hides_its_role) {
                return Some(Evidence::IndirectVariable {
                    subject,
                    workload: workload.reference(),
                });
            }
            let links = diagnoser.role_links(name, route);
            let successor = Successor {
                role: role.clone(),
                is_by_association: route.is_pod_identity(),
                works: links.works(),
                fault: links.obstacle().cloned(),
            };
            return Some(Evidence::Superseded {
                subject,
                successor: successor.into(),
            });
        }
        let is_kops_own = self.kops_owner().is_some_and(|owner| owner.service_account == *name);
        match self.manifest_that_could_list_it() {
            Some(file) if is_kops_own && self.index.nothing_runs_as(index, name) => {
                Some(Evidence::NotDeclared { subject, file })
            }
            _ => Some(Evidence::Unannotated { subject }),
        }
    }

    /// The kOps manifest for the cluster that made the role. None lists what is in `kube-system`.
    fn manifest_that_could_list_it(&self) -> Option<String> {
        let owner = self
            .kops_owner()
            .filter(|owner| owner.service_account.namespace != SYSTEM_NAMESPACE)?;
        let manifest = self
            .request
            .files
            .iter()
            .find(|file| file.kops && file.cluster == owner.cluster)?;
        Some(manifest.file.clone())
    }

    /// For a grant to a pattern, or to every ServiceAccount.
    fn open_trust(&self, index: usize) -> Evidence {
        let cluster = self.cluster(index);
        let name = cluster.identity.name().to_owned();
        if let Some(stack) = self.stack.filter(|stack| cluster.identity.has_stack(stack))
            && let Purpose::Addon(addon) = &stack.purpose
            && cluster.addons.find(|live| live.name == *addon).is_absent()
        {
            return Evidence::AddonGone {
                cluster: name,
                addon: addon.clone(),
            };
        }
        if let (Some(file), Some(owner)) = (self.manifest_that_could_list_it(), self.kops_owner())
            && self.admits_nobody_in(index)
        {
            return Evidence::NotDeclared {
                subject: subject(cluster, &owner.service_account),
                file,
            };
        }
        Evidence::Wildcard { cluster: name }
    }

    /// No ServiceAccount matches, nor does one that is missing while something runs as it.
    fn admits_nobody_in(&self, index: usize) -> bool {
        let cluster = self.cluster(index);
        let existing = cluster.service_accounts.seen().map(|(name, _)| name);
        let names: BTreeSet<_> = existing
            .chain(cluster.workloads_seen().map(|it| &it.service_account))
            .collect();
        let diagnoser = &self.index.diagnosers[index];
        let is_refused = |name| {
            let route = diagnoser.route_if_annotated(name, diagnoser.live(name).present(), &self.role.arn);
            diagnoser.role_links(name, &route).trust.fault().is_some()
        };
        self.index.failures_in(index).is_empty() && names.into_iter().all(is_refused)
    }

    /// A cluster rebuilt under the stack's cluster name may still point at the role.
    fn namesake(&self, stack: &Stack) -> Vec<Evidence> {
        if let Some(index) = self
            .observation
            .clusters()
            .iter()
            .position(|it| it.identity.has_stack(stack))
        {
            return self.failures_in(index);
        }
        match self.observation.home().eks_clusters_in(&stack.region) {
            Listing::Whole(live) => {
                let namesakes = live.iter().filter(|cluster| cluster.name == stack.cluster);
                namesakes
                    .map(|cluster| Evidence::UnreadCluster(cluster.into()))
                    .collect()
            }
            unknown => vec![unreadable(unknown.failure())],
        }
    }
}
