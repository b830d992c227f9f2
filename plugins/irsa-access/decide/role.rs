//! One role: whom it admits, who has it, and what is open too wide.

use std::collections::BTreeSet;

use common::arn::RoleArn;
use common::diagnosis::{Diagnoser, LinkState, Reach, Route};
use common::finding::Severity;
use common::inventory::{Association, Listing, Purpose, Role};
use common::service_account::ServiceAccountName;
use common::trust::{Breadth, Opening};
use serde::Serialize;
use serde_json::Value;

use super::Request;

#[derive(Debug)]
pub struct Item {
    pub role: RoleArn,
    pub grants: BTreeSet<Grant>,
    /// Other accounts, services and issuers. They are only listed.
    pub other_principals: BTreeSet<String>,
    pub service_accounts: BTreeSet<ServiceAccountName>,
    pub used_by: BTreeSet<ServiceAccountName>,
    pub findings: Vec<Finding>,
    /// One policy that ends all its findings. `None` where none can be made safely, or nobody would be left.
    pub narrowed: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Grant {
    pub mechanism: Mechanism,
    /// `namespace/name`, or a pattern.
    pub subject: String,
    pub is_certain: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mechanism {
    Irsa,
    PodIdentity,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub problem: Problem,
    pub severity: Severity,
    pub is_certain: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Problem {
    OpenToWorld,
    /// With the add-on that has the role.
    OpenToCluster(Option<String>),
    /// With the patterns.
    AnyNamespace(Vec<String>),
    /// A pattern for a namespace that does not exist.
    FreeNamespace(Vec<String>),
    Claimable {
        names: Vec<ServiceAccountName>,
        lacks_namespace: bool,
        association: Option<String>,
    },
    WholeNamespace(Vec<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    OpenToWorld,
    OpenToCluster,
    AnyNamespace,
    Claimable,
    WholeNamespace,
}

pub(super) struct Case<'a> {
    request: &'a Request,
    diagnoser: &'a Diagnoser<'a>,
    role: &'a Role,
    /// Those that ask for the role. It may still refuse them.
    holders: &'a BTreeSet<&'a ServiceAccountName>,
    reach: Reach<'a>,
    openings: Vec<Opening>,
}

impl<'a> Case<'a> {
    pub fn new(
        request: &'a Request,
        diagnoser: &'a Diagnoser<'a>,
        role: &'a Role,
        holders: &'a BTreeSet<&'a ServiceAccountName>,
    ) -> Option<Self> {
        let reach = diagnoser.reach_of(role)?;
        Some(Self {
            request,
            diagnoser,
            role,
            holders,
            openings: reach.openings(),
            reach,
        })
    }

    pub fn is_of_this_cluster(&self) -> bool {
        let identity = &self.diagnoser.cluster.identity;
        let admits_a_token = |it: &Opening| it.breadth != Breadth::World || self.reach.may_admit_namespace("default");
        self.role.trust.trusted_issuers().any(|it| identity.has_issuer(it))
            || self.associations().next().is_some()
            || self.openings.iter().any(admits_a_token)
    }

    pub fn is_open_to(&self, namespace: &str) -> bool {
        let is_open_to_all =
            self.role.trust.is_malformed() || self.openings.iter().any(|it| it.breadth == Breadth::World);
        is_open_to_all
            || self.reach.may_admit_namespace(namespace)
            || self
                .working_associations()
                .any(|(it, _)| it.service_account.namespace == namespace)
    }

    fn associations(&self) -> impl Iterator<Item = &'a Association> {
        let of_holders = self
            .holders
            .iter()
            .filter_map(|name| self.diagnoser.associations.get(name).copied());
        of_holders.filter(|it| it.roles.seen().any(|role| role.same_role(&self.role.arn)))
    }

    /// Those that are not known to be refused, each with whether it is certain to work.
    fn working_associations(&self) -> impl Iterator<Item = (&'a Association, bool)> {
        self.associations().filter_map(|association| {
            let mut roles = association.roles.seen();
            let (first, target) = (roles.next(), roles.next().filter(|it| it.same_role(&self.role.arn)));
            let links = self.diagnoser.role_links(
                &association.service_account,
                &Route::by_association(&association.id, first, target),
            );
            (!links.fails()).then_some((association, links.works() && links.trust == LinkState::Holds))
        })
    }

    pub fn judge(self) -> Item {
        let mut grants = BTreeSet::new();
        let mut service_accounts = BTreeSet::new();
        let mut findings = Vec::new();
        let mut changes = Vec::new();
        for opening in &self.openings {
            let subjects = opening
                .named
                .iter()
                .map(ToString::to_string)
                .chain(opening.patterns.iter().cloned());
            let of_tokens =
                subjects.filter(|_| opening.breadth != Breadth::World || self.reach.may_admit_namespace("default"));
            grants.extend(of_tokens.map(|subject| Grant {
                mechanism: Mechanism::Irsa,
                subject,
                is_certain: opening.is_certain,
            }));
            service_accounts.extend(self.existing_in(opening).cloned());
            if let Some(problem) = self.problem_of(opening) {
                findings.push(self.finding(problem, opening.is_certain));
                changes.push((opening, self.kept_of(opening)));
            }
        }
        for (association, is_certain) in self.working_associations() {
            let name = &association.service_account;
            grants.insert(Grant {
                mechanism: Mechanism::PodIdentity,
                subject: name.to_string(),
                is_certain,
            });
            service_accounts.extend(self.exists(name).then(|| name.clone()));
            findings.extend(
                self.claimable([name], Some(&association.id))
                    .map(|problem| self.finding(problem, is_certain)),
            );
        }
        findings.sort_by_key(|it| std::cmp::Reverse(it.severity));
        findings.dedup();
        let identity = &self.diagnoser.cluster.identity;
        let other_issuers = self
            .role
            .trust
            .trusted_issuers()
            .filter(|it| !identity.has_issuer(it))
            .map(ToString::to_string);
        let others = self
            .role
            .trust
            .other_principals_of(&self.role.arn)
            .filter(|it| *it != "pods.eks.amazonaws.com");
        Item {
            role: self.role.arn.clone(),
            grants,
            other_principals: others.map(str::to_owned).chain(other_issuers).collect(),
            used_by: service_accounts
                .iter()
                .filter(|it| self.holders.contains(it))
                .cloned()
                .collect(),
            service_accounts,
            findings,
            narrowed: self.narrowed(&changes),
        }
    }

    fn exists(&self, name: &ServiceAccountName) -> bool {
        self.diagnoser.live(name).present().is_some()
    }

    fn existing_in<'o>(&'o self, opening: &'o Opening) -> impl Iterator<Item = &'o ServiceAccountName> {
        let candidates: Vec<_> = match opening.breadth {
            Breadth::Named => opening.named.iter().filter(|it| self.exists(it)).collect(),
            _ => self
                .diagnoser
                .cluster
                .service_accounts
                .seen()
                .map(|(name, _)| name)
                .collect(),
        };
        let may_be_in = |name: &&ServiceAccountName| {
            !matches!(&opening.breadth, Breadth::Namespaces(all) if !all.contains(&name.namespace))
                || opening.named.contains(name)
        };
        candidates
            .into_iter()
            .filter(may_be_in)
            .filter(|name| self.reach.lets_in(opening, name))
    }

    fn problem_of(&self, opening: &Opening) -> Option<Problem> {
        let patterns = opening.patterns.clone();
        Some(match &opening.breadth {
            Breadth::World => Problem::OpenToWorld,
            Breadth::Cluster => Problem::OpenToCluster(self.addon()),
            Breadth::AnyNamespace => Problem::AnyNamespace(patterns),
            Breadth::Namespaces(all) if all.iter().any(|it| self.lacks_namespace(it)) => {
                Problem::FreeNamespace(patterns)
            }
            Breadth::Namespaces(_) => self
                .claimable(&opening.named, None)
                .filter(|it| it.severity() > Severity::Note)
                .unwrap_or(Problem::WholeNamespace(patterns)),
            Breadth::Named => self.claimable(&opening.named, None)?,
        })
    }

    fn lacks_namespace(&self, name: &str) -> bool {
        self.diagnoser.cluster.namespaces.get(name).is_absent()
    }

    /// Those without a namespace, or else those without a ServiceAccount. What could not be read makes no name free.
    fn claimable<'n>(
        &self,
        names: impl IntoIterator<Item = &'n ServiceAccountName>,
        association: Option<&String>,
    ) -> Option<Problem> {
        let was_read = |name: &ServiceAccountName| {
            self.diagnoser
                .further
                .namespace
                .as_ref()
                .is_none_or(|it| *it == name.namespace)
        };
        let (homeless, mut others): (Vec<_>, Vec<_>) = names
            .into_iter()
            .cloned()
            .partition(|it| self.lacks_namespace(&it.namespace));
        others.retain(|it| was_read(it) && self.diagnoser.live(it).is_absent());
        let lacks_namespace = !homeless.is_empty();
        let names = if lacks_namespace { homeless } else { others };
        (!names.is_empty()).then(|| Problem::Claimable {
            names,
            lacks_namespace,
            association: association.cloned(),
        })
    }

    fn addon(&self) -> Option<String> {
        let by_eks = self
            .diagnoser
            .addons()
            .find(|it| it.role.as_ref().is_some_and(|its| its.same_role(&self.role.arn)));
        by_eks.map(|it| it.name.clone()).or_else(|| {
            let stack = self.diagnoser.any_stack_of(&self.role.arn)?;
            let Purpose::Addon(name) = &stack.purpose else {
                return None;
            };
            self.diagnoser.speaks_for(stack, &self.role.arn).then(|| name.clone())
        })
    }

    fn finding(&self, problem: Problem, is_certain: bool) -> Finding {
        let is_ignored = self.request.ignored.contains(&problem.code());
        Finding {
            severity: if is_ignored { Severity::Note } else { problem.severity() },
            problem,
            is_certain,
        }
    }

    /// Those that have the role by it, and those that it names and that exist: an operator needs no annotation.
    fn kept_of<'o>(&'o self, opening: &'o Opening) -> Vec<&'o ServiceAccountName> {
        let is_there = |name: &&ServiceAccountName| self.exists(name) || self.diagnoser.workloads.run_as(name);
        let asking = self
            .holders
            .iter()
            .copied()
            .filter(|name| self.reach.lets_in(opening, name));
        let kept: BTreeSet<_> = asking.chain(&opening.named).filter(is_there).collect();
        kept.into_iter().collect()
    }

    fn narrowed(&self, changes: &[(&Opening, Vec<&ServiceAccountName>)]) -> Option<Value> {
        let cluster = self.diagnoser.cluster;
        let knows_all_users = self.diagnoser.further.namespace.is_none()
            && cluster.service_accounts.is_whole()
            && cluster.workloads.values().all(Listing::is_whole)
            && cluster.webhook.failure().is_none();
        // An association may get in by the very statement that is open to the world.
        let may_carry_association = changes.iter().any(|(it, _)| it.breadth == Breadth::World)
            && !self.role.trust.trusts_pod_identity()
            && self.associations().next().is_some();
        let hides_a_user = |opening: &Opening| {
            let mut hiding = cluster.workloads_seen().filter(|it| {
                it.containers
                    .iter()
                    .any(|it| it.role == common::inventory::RoleVariable::Indirect)
            });
            opening.breadth != Breadth::Named
                && hiding.any(|it| {
                    self.reach.lets_in(opening, &it.service_account) && !self.holders.contains(&it.service_account)
                })
        };
        let is_safe = !changes.is_empty()
            && knows_all_users
            && !may_carry_association
            && !changes.iter().any(|(it, _)| hides_a_user(it));
        is_safe.then(|| self.reach.narrowed(changes))?
    }
}

impl Problem {
    pub fn code(&self) -> Code {
        match self {
            Self::OpenToWorld => Code::OpenToWorld,
            Self::OpenToCluster(_) => Code::OpenToCluster,
            Self::AnyNamespace(_) | Self::FreeNamespace(_) => Code::AnyNamespace,
            Self::Claimable { .. } => Code::Claimable,
            Self::WholeNamespace(_) => Code::WholeNamespace,
        }
    }

    fn severity(&self) -> Severity {
        match self {
            Self::OpenToWorld => Severity::Error,
            Self::OpenToCluster(None)
            | Self::AnyNamespace(_)
            | Self::FreeNamespace(_)
            | Self::Claimable {
                lacks_namespace: true, ..
            } => Severity::Warning,
            Self::OpenToCluster(Some(_)) | Self::Claimable { .. } | Self::WholeNamespace(_) => Severity::Note,
        }
    }
}
