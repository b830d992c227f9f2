//! What the rules are given: the request, and everything that was read.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use common::arn::{Account, RoleArn, RoleKey};
use common::aws::eks::EksCluster;
use common::aws::iam::{Provider, Role};
use common::aws::stacks::Stack;
use common::filter::Filter;
use common::issuer::Issuer;
use common::kubernetes::accounts::{ServiceAccount, WebhookMap};
use common::kubernetes::workloads::Workload;
use common::observed::{self, Failure, Observed, Read};
use common::service_account::ServiceAccountName;
use jiff::Timestamp;

use crate::declared::Declared;

pub const KEEP_TAG: &str = "irsa-orphans/keep";

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub all_clusters: bool,
    pub named: Vec<String>,
    /// Those of `named` that were given as ARNs.
    pub named_arns: Vec<RoleArn>,
    /// Those of `named` that have a backup. That they are gone is no slip of the fingers.
    pub backed_up: Vec<RoleArn>,
    pub filter: Filter,
    pub files: Vec<Declared>,
    pub issuers_gone: Vec<Issuer>,
    pub unused_for: Duration,
}

impl Request {
    pub fn names(&self, role: &str) -> bool {
        self.named.iter().any(|name| name.eq_ignore_ascii_case(role))
    }

    pub fn selects(&self, role: &str) -> bool {
        (self.named.is_empty() || self.names(role)) && self.filter.admits(role)
    }
}

/// The account's EKS clusters, by region.
pub type Regions = BTreeMap<String, Read<Vec<EksCluster>>>;

/// In every map, a missing key means "not read", and never "nothing there".
#[derive(Clone, Debug)]
pub struct Observation {
    pub account: Account,
    pub roles: Vec<Role>,
    pub clusters: Vec<Cluster>,
    /// Contexts that could not be read far enough to learn which cluster they are.
    pub unidentified: Vec<Failure>,
    pub providers: Read<Vec<Provider>>,
    pub stacks: BTreeMap<String, Read<Vec<Stack>>>,
    pub regions: Regions,
    pub lived_here: BTreeMap<Issuer, Read<Option<Proof>>>,
    pub details: HashMap<RoleKey, Observed<Details>>,
    pub holders: HashMap<RoleKey, Read<Option<Holder>>>,
}

impl Observation {
    pub fn new(
        account: Account,
        roles: Vec<Role>,
        clusters: Vec<Cluster>,
        unidentified: Vec<Failure>,
        providers: Read<Vec<Provider>>,
    ) -> Self {
        let (stacks, regions, lived_here, details, holders) = Default::default();
        Self { account, roles, clusters, unidentified, providers, stacks, regions, lived_here, details, holders }
    }

    /// Failed reads that could have shown a use of any role, or a stack that claims it.
    pub(super) fn blind_spots(&self) -> impl Iterator<Item = &Failure> {
        let stacks = self.stacks.values().filter_map(|listed| listed.as_ref().err());
        self.unidentified.iter().chain(self.clusters.iter().flat_map(Cluster::failures)).chain(stacks)
    }

    pub(super) fn gaps(&self) -> Vec<Failure> {
        let regions = self.regions.values().filter_map(|read| read.as_ref().err());
        let proofs = self.lived_here.values().filter_map(|read| read.as_ref().err());
        let holders = self.holders.values().filter_map(|read| read.as_ref().err());
        let details = self.details.values().filter_map(Observed::failure);
        observed::gaps(
            self.blind_spots()
                .chain(self.providers.as_ref().err())
                .chain(regions)
                .chain(proofs)
                .chain(holders)
                .chain(details),
        )
    }
}

#[derive(Clone, Debug)]
pub struct ClusterIdentity {
    pub context: String,
    /// The kubeconfig's name for the cluster.
    pub entry: String,
    pub issuer: Issuer,
    /// Name and region, if it is an EKS cluster of this account.
    pub eks: Read<Option<(String, String)>>,
    /// Why the context could not be shown to lead to this cluster.
    pub unverified: Option<Failure>,
}

impl ClusterIdentity {
    pub fn name(&self) -> &str {
        self.eks.iter().flatten().next().map_or(&self.entry, |(name, _)| name)
    }

    pub fn is_eks(&self, name: &str, region: Option<&str>) -> bool {
        self.eks.iter().flatten().any(|eks| eks.0 == name && region.is_none_or(|region| eks.1 == region))
    }

    pub fn has_stack(&self, stack: &Stack) -> bool {
        self.is_eks(&stack.cluster, Some(&stack.region))
    }
}

#[derive(Clone, Debug)]
pub struct Cluster {
    pub identity: ClusterIdentity,
    pub accounts: Read<BTreeMap<ServiceAccountName, ServiceAccount>>,
    pub namespaces: Read<BTreeSet<String>>,
    /// One listing for each kind.
    pub workloads: Vec<Read<Vec<Workload>>>,
    pub webhook: Read<WebhookMap>,
    pub pod_identities: Read<Vec<PodIdentity>>,
    pub addons: Read<Vec<Addon>>,
}

impl Cluster {
    pub fn unreadable(identity: ClusterIdentity, failure: &Failure) -> Self {
        Self {
            identity,
            accounts: Err(failure.clone()),
            namespaces: Err(failure.clone()),
            workloads: vec![Err(failure.clone())],
            webhook: Err(failure.clone()),
            pod_identities: Err(failure.clone()),
            addons: Err(failure.clone()),
        }
    }

    pub(super) fn failures(&self) -> impl Iterator<Item = &Failure> {
        // No `..`: a new kind of read must be added here to compile.
        let Self { identity: _, accounts, namespaces, workloads, webhook, pod_identities, addons } = self;
        let single = [
            accounts.as_ref().err(),
            namespaces.as_ref().err(),
            webhook.as_ref().err(),
            pod_identities.as_ref().err(),
            addons.as_ref().err(),
        ];
        single.into_iter().flatten().chain(workloads.iter().filter_map(|listing| listing.as_ref().err()))
    }
}

#[derive(Clone, Debug)]
pub struct PodIdentity {
    pub account: ServiceAccountName,
    pub roles: Vec<RoleArn>,
}

#[derive(Clone, Debug)]
pub struct Addon {
    pub name: String,
    pub role: Option<RoleArn>,
}

/// A role as `GetRole` shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Details {
    pub role: Role,
    pub tags: BTreeMap<String, String>,
    pub last_used: Option<Timestamp>,
}

impl Details {
    /// IAM's tag keys ignore case.
    pub fn is_kept(&self) -> bool {
        self.tags.keys().any(|key| key.eq_ignore_ascii_case(KEEP_TAG))
    }

    /// The cluster and ServiceAccount that kOps made it for. Its node roles have only the first tag.
    pub(super) fn kops(&self) -> Option<(&str, ServiceAccountName)> {
        let mut owned = self.tags.iter().filter(|(_, value)| *value == "owned");
        let cluster = owned.find_map(|(key, _)| key.strip_prefix("kubernetes.io/cluster/"))?;
        let tag = |key: &str| self.tags.get(&format!("service-account.kops.k8s.io/{key}")).cloned();
        Some((cluster, ServiceAccountName { namespace: tag("namespace")?, name: tag("name")? }))
    }
}

/// The stack that has a role among its resources.
#[derive(Clone, Debug)]
pub struct Holder {
    pub stack: String,
    pub region: String,
}

/// Why an issuer that no live cluster has is dead, and not alive in another account.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Proof {
    Vouched,
    NoProvider,
    ProviderTag,
    Template(String),
}
