//! One cluster: everything in it, or in EKS, that can give a pod a role.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Collection, EksCluster, Listing, Mention, SYSTEM_NAMESPACE, Stack, WebhookMap, Workload};
use crate::arn::RoleArn;
use crate::issuer::Issuer;
use crate::observed::Failure;
use crate::service_account::{AUDIENCE_ANNOTATION, ROLE_ANNOTATION, ServiceAccountName};
use crate::with_gaps;

with_gaps! {
    #[derive(Clone, Debug)]
    #[non_exhaustive]
    pub struct Cluster {
        pub identity: ClusterIdentity,
        pub service_accounts: Listing<BTreeMap<ServiceAccountName, ServiceAccount>>,
        pub namespaces: Listing<BTreeMap<String, Namespace>>,
        /// Unfinished pods, and the controllers of each kind that was read.
        pub workloads: BTreeMap<Collection, Listing<Vec<Workload>>>,
        pub webhook: Listing<WebhookMap>,
        pub associations: Listing<Vec<Association>>,
        pub addons: Listing<Vec<Addon>>,
    }
}

impl Cluster {
    /// With nothing read yet.
    pub fn new(identity: ClusterIdentity) -> Self {
        Self {
            identity,
            service_accounts: Listing::NotRead,
            namespaces: Listing::NotRead,
            workloads: BTreeMap::new(),
            webhook: Listing::NotRead,
            associations: Listing::NotRead,
            addons: Listing::NotRead,
        }
    }

    /// A cluster that could not be asked at all.
    pub fn unreadable(identity: ClusterIdentity, failure: Failure) -> Self {
        Self {
            service_accounts: Listing::Unreadable(failure),
            ..Self::new(identity)
        }
    }

    /// The pods and controllers of every kind that could be read.
    pub fn workloads_seen(&self) -> impl Iterator<Item = &Workload> {
        self.workloads.values().flat_map(Listing::seen)
    }

    /// The UID of `kube-system`, which is the only sure sign that two contexts lead to one cluster.
    pub fn uid(&self) -> Option<&str> {
        self.namespaces
            .get(SYSTEM_NAMESPACE)
            .present()
            .map(|namespace| namespace.uid.as_str())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClusterIdentity {
    pub context: String,
    /// The kubeconfig's name for the cluster. kOps uses the cluster's own.
    pub entry: String,
    /// The API server's address.
    pub server: String,
    /// An EKS cluster has none until it is active.
    pub issuer: Option<Issuer>,
    /// Set if it is known to be an EKS cluster of the run's account.
    pub eks: Option<EksName>,
    pub is_auto_mode: bool,
}

impl ClusterIdentity {
    pub fn new(context: &str, entry: &str, issuer: Option<Issuer>, eks: Option<EksName>) -> Self {
        Self {
            context: context.to_owned(),
            entry: entry.to_owned(),
            server: String::new(),
            issuer,
            eks,
            is_auto_mode: false,
        }
    }

    pub fn name(&self) -> &str {
        self.eks.as_ref().map_or(&self.entry, |eks| &eks.name)
    }

    /// Under either of an EKS issuer's two hosts.
    pub fn has_issuer(&self, issuer: &Issuer) -> bool {
        self.issuer.as_ref().is_some_and(|own| own.same_cluster(issuer))
    }

    /// Without a region, the name alone decides.
    pub fn is_eks(&self, name: &str, region: Option<&str>) -> bool {
        self.eks
            .as_ref()
            .is_some_and(|eks| eks.name == name && region.is_none_or(|region| eks.region == region))
    }

    pub fn has_stack(&self, stack: &Stack) -> bool {
        self.is_eks(&stack.cluster, Some(&stack.region))
    }
}

/// What EKS knows a cluster by, within one account.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct EksName {
    pub name: String,
    pub region: String,
}

impl EksName {
    pub(crate) fn arn_in(&self, account: &crate::arn::Account) -> String {
        format!(
            "arn:{}:eks:{}:{}:cluster/{}",
            account.partition, self.region, account.id, self.name
        )
    }
    pub fn new(name: &str, region: &str) -> Self {
        Self {
            name: name.to_owned(),
            region: region.to_owned(),
        }
    }
}

impl From<&EksCluster> for EksName {
    fn from(cluster: &EksCluster) -> Self {
        Self::new(&cluster.name, &cluster.region)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Namespace {
    pub uid: String,
    pub is_terminating: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServiceAccount {
    pub resource_version: String,
    pub created: Option<Timestamp>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    /// `Kind/name` of the object that owns it.
    pub owner: Option<String>,
    pub field_managers: Vec<String>,
    /// Somebody manages it by server-side apply.
    pub is_applied: bool,
    /// Filled only by a reader that looks for them.
    pub mentions: Box<[Mention]>,
    pub(crate) pull_secrets: Box<[String]>,
    pub(crate) brief: Brief,
}

/// What a condensed cluster keeps in place of a ServiceAccount's annotations and pod.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Brief {
    pub role: Option<Box<str>>,
    pub pod: Option<Box<str>>,
}

impl ServiceAccount {
    /// The annotation as it stands. An empty one is none.
    pub fn role(&self) -> Option<&str> {
        self.role_annotation().filter(|role| !role.trim().is_empty())
    }

    /// The annotation is there, without a value.
    #[cfg(feature = "unstable")]
    pub fn has_empty_role(&self) -> bool {
        self.role_annotation().is_some() && self.role().is_none()
    }

    pub(crate) fn role_annotation(&self) -> Option<&str> {
        self.annotations
            .get(ROLE_ANNOTATION)
            .map(String::as_str)
            .or(self.brief.role.as_deref())
    }

    pub fn audience(&self) -> Option<&str> {
        self.annotations.get(AUDIENCE_ANNOTATION).map(String::as_str)
    }

    /// One that is still to be created.
    #[cfg(feature = "unstable")]
    pub fn planned(pull_secrets: &[String]) -> Self {
        Self {
            created: Some(Timestamp::MAX),
            pull_secrets: pull_secrets.into(),
            ..Self::default()
        }
    }
}

/// A Pod Identity association.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Association {
    pub service_account: ServiceAccountName,
    pub id: String,
    /// Its role, then the target role if it has one. Only a call for each association tells them.
    pub roles: Listing<Vec<RoleArn>>,
    /// False with `disableSessionTags`.
    pub has_session_tags: bool,
    pub(crate) settings: AssociationSettings,
}

/// What else that call tells, under the names of EKS's API.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AssociationSettings {
    /// A session policy, which narrows the role.
    pub policy: Option<String>,
    pub external_id: Option<String>,
    /// The add-on or capability that has made the association.
    pub owner_arn: Option<String>,
    pub tags: Option<BTreeMap<String, String>>,
    pub workload_identity_config: Option<serde_json::Value>,
}

impl super::Gaps for Association {
    fn collect_failures<'a>(&'a self, failures: &mut super::Failures<'a>) {
        self.roles.collect_failures(failures);
    }
}

impl Association {
    #[cfg(feature = "unstable")]
    pub fn settings(&self) -> &AssociationSettings {
        &self.settings
    }
    pub fn new(service_account: ServiceAccountName, roles: Listing<Vec<RoleArn>>) -> Self {
        Self {
            service_account,
            id: String::new(),
            roles,
            has_session_tags: true,
            settings: AssociationSettings::default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Addon {
    pub name: String,
    pub role: Option<RoleArn>,
    pub version: String,
    pub has_associations: bool,
}

/// A ServiceAccount for which EKS says that an add-on needs AWS rights. EKS does not name its namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AddonNeed {
    pub service_account: String,
    pub policies: Vec<String>,
}

impl Addon {
    pub fn new(name: &str, role: Option<RoleArn>) -> Self {
        Self {
            name: name.to_owned(),
            role,
            version: String::new(),
            has_associations: false,
        }
    }
}
