//! The rules. Nothing here reads, writes or words anything.

mod judge;
mod owner;
pub mod restart;
#[cfg(test)]
mod tests;
mod wanted;

use std::collections::{BTreeMap, HashSet};

use common::arn::RoleArn;
use common::aws::iam::{Provider, Role, Roles};
use common::aws::stacks::Stack;
use common::error::{Error, Result};
use common::filter::Filter;
use common::input::cluster_config::DeclaredAccount;
use common::issuer::Issuer;
use common::kubernetes::accounts::{Namespace, ServiceAccount, WebhookMap};
use common::kubernetes::workloads::Workload;
use common::observed::{self, Failure, Observed, Read};
use common::service_account::ServiceAccountName;
use serde::Serialize;

pub use self::judge::judge;
pub use self::owner::Owner;
pub use self::wanted::{Source, Wanted, wanted};

pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

/// What the user asked for.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The config file's entries, if there is a file.
    pub declared: Option<Vec<DeclaredAccount>>,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub filter: Filter,
    pub from_trust_policies: bool,
    pub override_existing: bool,
    pub create_namespace: bool,
    pub existing_only: bool,
    pub restart: bool,
}

#[derive(Clone, Debug)]
pub struct Observation {
    pub issuer: Option<Issuer>,
    /// This cluster's.
    pub stacks: Vec<Stack>,
    /// Every role, under `--from-trust-policies`.
    pub trust_sources: Read<Vec<Role>>,
    /// The roles that were checked: none from other accounts, and none under `--skip-role-checks`.
    pub roles: Roles,
    pub providers: Option<Read<Vec<Provider>>>,
    pub pod_identity: Read<HashSet<ServiceAccountName>>,
    pub accounts: BTreeMap<ServiceAccountName, ServiceAccount>,
    pub namespaces: Read<BTreeMap<String, Namespace>>,
    pub webhook: Read<WebhookMap>,
    pub pods: Read<Vec<Workload>>,
    /// One listing for each kind that owns a pod which may need a restart.
    pub controllers: Vec<Read<Vec<Workload>>>,
}

impl Observation {
    pub fn gaps(&self) -> Vec<Failure> {
        let listings = [
            self.trust_sources.as_ref().err(),
            self.providers.as_ref().and_then(|providers| providers.as_ref().err()),
            self.pod_identity.as_ref().err(),
            self.namespaces.as_ref().err(),
            self.webhook.as_ref().err(),
            self.pods.as_ref().err(),
        ];
        let controllers = self.controllers.iter().filter_map(|listing| listing.as_ref().err());
        observed::gaps(
            listings.into_iter().flatten().chain(controllers).chain(self.roles.values().filter_map(Observed::failure)),
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Ok,
    Missing,
    Unannotated,
    Drifted,
    Conflict,
    Skipped,
    Blocked,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    RoleOnly,
    PodIdentity,
    ExistingOnly,
    NoStack,
    StackUnusable {
        status: String,
    },
    /// The stack's tag is no `namespace/name`.
    BadTag,
    RoleMissing,
    ProviderMissing(Issuer),
    Untrusted {
        why: String,
    },
    Ambiguous(Vec<RoleArn>),
    NamespaceMissing,
    NamespaceTerminating,
    Unconfirmed,
    /// An annotation would override the webhook's ConfigMap, which could not be read.
    MappingUnread,
}

impl Reason {
    pub fn code(&self) -> &'static str {
        match self {
            Self::RoleOnly => "role-only",
            Self::PodIdentity => "pod-identity",
            Self::ExistingOnly => "existing-only",
            Self::NoStack => "no-stack",
            Self::StackUnusable { .. } | Self::BadTag => "stack-unusable",
            Self::RoleMissing => "role-missing",
            Self::ProviderMissing(_) => "provider-missing",
            Self::Untrusted { .. } => "untrusted",
            Self::Ambiguous(_) => "ambiguous",
            Self::NamespaceMissing => "namespace-missing",
            Self::NamespaceTerminating => "namespace-terminating",
            Self::Unconfirmed | Self::MappingUnread => "unconfirmed",
        }
    }
}

/// The keys to set. Nothing else on the object changes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Metadata {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    Create { metadata: Metadata, with_namespace: bool },
    Patch { metadata: Metadata, resource_version: String },
}

/// One ServiceAccount as it stands, and what would mend it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Judgement {
    pub status: Status,
    pub reason: Option<Reason>,
    /// IAM's exact ARN, where IAM was asked.
    pub role: Option<RoleArn>,
    pub stack: Option<String>,
    pub current_role: Option<String>,
    pub owner: Option<Owner>,
    /// IAM could not be read for this role.
    pub unchecked: bool,
    pub write: Option<Write>,
}

#[derive(Clone, Debug)]
pub struct Item {
    pub wanted: Wanted,
    pub judgement: Judgement,
    pub restart: Vec<restart::Restart>,
    /// Set by `apply`, if it tried to write the ServiceAccount.
    pub written: Option<Read<()>>,
}

impl Item {
    pub fn has_its_role(&self) -> bool {
        self.judgement.status == Status::Ok || matches!(self.written, Some(Ok(())))
    }
}

pub fn decide(request: &Request, observation: &Observation) -> Result<Vec<Item>> {
    let wanted = wanted(request, observation);
    if observation.trust_sources.is_ok() {
        require_selection(request, observation, &wanted)?;
    }
    let workloads = restart::Index::new(observation);
    let items = wanted.into_iter().map(|wanted| {
        let live = observation.accounts.get(&wanted.name);
        let judgement = judge(request, observation, &wanted, live);
        Item { restart: workloads.restarts(request, &wanted.name, &judgement, live), wanted, judgement, written: None }
    });
    Ok(items.collect())
}

/// A `--name` or `--include` that selects nothing is a slip, and must not pass for a clean result.
fn require_selection(request: &Request, observation: &Observation, selected: &[Wanted]) -> Result<()> {
    if !selected.is_empty() {
        return Ok(());
    }
    let unfiltered = wanted(&Request { filter: Filter::default(), ..request.clone() }, observation);
    let included = request.filter.require_match("namespace/name", unfiltered.iter().map(|it| it.name.to_string()));
    let Some(name) = &request.name else { return included };
    if !unfiltered.is_empty() {
        included?;
        return Err(Error::new(format!("--exclude rules out all that --name {name} selects")).hint("drop one of them"));
    }
    let place = request.namespace.as_ref().map(|namespace| format!(" in namespace {namespace}")).unwrap_or_default();
    let source = if request.declared.is_some() { "the config file lists" } else { "this cluster's stacks name" };
    let error =
        Error::new(format!("{source} no ServiceAccount {name}{place}")).hint("run without --name to see them all");
    Err(if request.from_trust_policies {
        error
    } else {
        error.hint("if eksctl did not make its role, add --from-trust-policies")
    })
}
