//! The rules. Nothing here reads, writes or words anything.

mod judge;
mod owner;
pub mod restart;
#[cfg(test)]
mod tests;
mod wanted;

use std::collections::BTreeMap;

use common::arn::RoleArn;
use common::chain::Refusal;
use common::filter::Filter;
use common::input::cluster_config::DeclaredAccount;
use common::inventory::{Cluster, Gaps, Inventory, StackStatus};
use common::issuer::Issuer;
use common::observed::{Failure, Read};
use common::run::Outcome;
use common::with_gaps;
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

with_gaps! {
    #[derive(Clone, Debug)]
    pub struct Observation {
        /// Roles are checked only in the run's own account, and not at all under `--skip-role-checks`.
        pub inventory: Inventory,
        /// With the controllers of only those pods that may need a restart.
        pub cluster: Cluster,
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
    StackUnusable(StackStatus),
    /// The stack's tag is no `namespace/name`.
    BadTag,
    RoleMissing,
    ProviderMissing(Issuer),
    Untrusted(Refusal),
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
    Create {
        metadata: Metadata,
        with_namespace: bool,
    },
    Patch {
        metadata: Metadata,
        resource_version: String,
    },
}

/// One ServiceAccount as it stands, and what would fix it.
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

impl Judgement {
    pub fn creates_namespace(&self) -> bool {
        matches!(
            self.write,
            Some(Write::Create {
                with_namespace: true,
                ..
            })
        )
    }

    pub fn has_its_role(&self, written: &Written) -> bool {
        self.status == Status::Ok || *written == Written::Done
    }
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub items: Vec<Item>,
    pub gaps: Vec<Failure>,
}

#[derive(Clone, Debug)]
pub struct Item {
    pub wanted: Wanted,
    pub judgement: Judgement,
    pub restart: Vec<restart::Restart>,
    pub written: Written,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Written {
    No,
    Done,
    Failed(Failure),
}

/// What `apply` did about one item.
pub struct Repair {
    /// The last one. After a concurrent edit it is not the plan's.
    pub judgement: Judgement,
    pub written: Written,
    /// By `deployment/web`.
    pub rolled: BTreeMap<String, Read<()>>,
}

impl Item {
    pub fn has_its_role(&self) -> bool {
        self.judgement.has_its_role(&self.written)
    }

    fn after(
        mut self,
        Repair {
            judgement,
            written,
            mut rolled,
        }: Repair,
    ) -> Self {
        if judgement.write.is_none() && judgement.status != Status::Ok {
            self.restart.clear();
        }
        for restart in &mut self.restart {
            restart.rolled = rolled.remove(&restart.reference);
        }
        Self {
            judgement,
            written,
            ..self
        }
    }
}

impl Plan {
    pub fn after(self, repairs: Vec<Repair>) -> Self {
        Self {
            items: self
                .items
                .into_iter()
                .zip(repairs)
                .map(|(item, repair)| item.after(repair))
                .collect(),
            ..self
        }
    }

    pub fn outcome(&self) -> Outcome {
        let has_failed = |item: &Item| {
            matches!(item.written, Written::Failed(_))
                || item.restart.iter().any(|it| matches!(it.rolled, Some(Err(_))))
        };
        Outcome {
            write_failed: self.items.iter().any(has_failed),
            has_gaps: !self.gaps.is_empty(),
            work_left: self
                .items
                .iter()
                .any(|item| !item.has_its_role() && item.judgement.status != Status::Skipped),
        }
    }
}

/// A `--name` or `--include` that selects nothing is a mistake, and must not pass for a clean result.
#[derive(Debug)]
pub enum BadSelection {
    NothingIncluded(Box<Filter>),
    AllExcluded { name: String },
    NoSuchName(Box<Request>),
}

pub fn decide(request: &Request, observation: &Observation) -> Result<Plan, BadSelection> {
    let wanted = wanted(request, observation);
    if wanted.is_empty() && observation.inventory.home.roles.failure().is_none() {
        check_selection(request, observation)?;
    }
    let workloads = restart::Index::new(observation);
    let mut items = Vec::new();
    for wanted in wanted {
        let live = observation.cluster.service_accounts.get(&wanted.name).present();
        let judgement = judge(request, observation, &wanted, live);
        let restart = workloads.restarts(request, &wanted.name, &judgement, live);
        items.push(Item {
            wanted,
            judgement,
            restart,
            written: Written::No,
        });
    }
    Ok(Plan {
        items,
        gaps: observation.gaps(),
    })
}

/// For a request that selects nothing.
fn check_selection(request: &Request, observation: &Observation) -> Result<(), BadSelection> {
    let unfiltered = wanted(
        &Request {
            filter: Filter::default(),
            ..request.clone()
        },
        observation,
    );
    if request.name.is_some() && unfiltered.is_empty() {
        return Err(BadSelection::NoSuchName(request.clone().into()));
    }
    if !request
        .filter
        .includes_any(unfiltered.iter().map(|it| it.name.to_string()))
    {
        return Err(BadSelection::NothingIncluded(request.filter.clone().into()));
    }
    request
        .name
        .clone()
        .map_or(Ok(()), |name| Err(BadSelection::AllExcluded { name }))
}
