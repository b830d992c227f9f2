//! A plan that is saved for review. It is input to a new judgement, and never a permit.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::stored::{self, Stored};
use crate::arn::{Account, RoleArn};
use crate::connect::Context;
use crate::error::{Error, Result};
use crate::inventory::{ClusterIdentity, Role, RoleDefinition};
use crate::issuer::Issuer;
use crate::trust::is_same_policy;

/// What one command's plans record about the run: what it read, and what the user vouched for.
pub trait PlanScope: Serialize + DeserializeOwned {
    const KIND: &'static str;
    const VERSION: u64;
    const NAME: &'static str;
    /// What was decided about a role, and why. Its fields stand among the role's own.
    type Decision: Serialize + DeserializeOwned;

    /// See [`Stored::version`].
    fn version(&self) -> u64 {
        Self::VERSION
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, bound = "")]
#[non_exhaustive]
pub struct SavedPlan<Scope: PlanScope> {
    pub saved_at: Timestamp,
    pub account: String,
    pub scope: Scope,
    pub items: Vec<PlannedRole<Scope::Decision>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PlannedRole<Decision> {
    pub role_name: String,
    pub role_arn: RoleArn,
    pub role_id: String,
    #[serde(flatten)]
    pub decision: Decision,
    pub created: Timestamp,
    pub tags: BTreeMap<String, String>,
    /// Policies are JSON here, not text, so that a reviewer can read them.
    pub trust_policy: Value,
    pub attached_policies: BTreeSet<String>,
    pub inline_policies: BTreeMap<String, Value>,
}

/// A cluster that a plan rests on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct RecordedCluster {
    pub context: String,
    pub name: String,
    /// Set for an EKS cluster of the plan's account.
    pub region: Option<String>,
    /// This is what a cluster is known by. The rest only leads to it.
    pub issuer: Issuer,
}

impl RecordedCluster {
    pub fn of(identity: &ClusterIdentity) -> Option<Self> {
        Some(Self {
            context: identity.context.clone(),
            name: identity.name().to_owned(),
            region: identity.eks.as_ref().map(|eks| eks.region.clone()),
            issuer: identity.issuer.clone()?,
        })
    }

    /// A colleague's kubeconfig may have another name for the same cluster. Its issuer must be checked later.
    pub fn context_among(&self, known: &[Context]) -> Option<Context> {
        let by_name = known.iter().find(|context| context.name == self.context);
        let leads_there =
            |it: &&Context| it.clues.cluster.as_ref() == Some(&self.name) && it.clues.region == self.region;
        by_name.or_else(|| known.iter().find(leads_there)).cloned()
    }
}

/// How today's role is not the one that was reviewed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    OtherId,
    OtherTrustPolicy,
}

impl std::fmt::Display for Departure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::OtherId => "it has been created again",
            Self::OtherTrustPolicy => "its trust policy has changed",
        })
    }
}

impl<Scope: PlanScope> Stored for SavedPlan<Scope> {
    const KIND: Option<&'static str> = Some(Scope::KIND);
    const VERSION: u64 = Scope::VERSION;
    const NAME: &'static str = Scope::NAME;
    const HINT_IF_DAMAGED: &'static str = "save the plan again with --save-plan. To spare a role, delete its whole item, and leave no comma after the last";

    fn version(&self) -> u64 {
        self.scope.version()
    }

    fn damage(&self) -> Option<String> {
        // A reviewer reads the name, so the ARN must not lead elsewhere.
        let is_sound =
            |it: &&PlannedRole<_>| it.role_arn.name() == it.role_name && it.role_arn.account().id == self.account;
        let odd = self.items.iter().find(|item| !is_sound(item))?;
        Some(format!(
            "{} is not the role {} of account {}",
            odd.role_arn, odd.role_name, self.account
        ))
    }
}

impl<Scope: PlanScope> SavedPlan<Scope> {
    pub fn new(account: &Account, scope: Scope, items: Vec<PlannedRole<Scope::Decision>>) -> Self {
        Self {
            saved_at: Timestamp::now(),
            account: account.id.clone(),
            scope,
            items,
        }
    }

    /// It replaces an earlier plan or an empty file, and nothing else.
    pub fn save(&self, path: &Path) -> Result<()> {
        Self::check_destination(path)?;
        stored::replace(path, self).map_err(|error| {
            let hint = match error.kind() {
                std::io::ErrorKind::FileTooLarge => "split it into several plans, with --include or the names of roles",
                _ => "give --save-plan a file in a directory that exists and is writable",
            };
            Error::new(format!("cannot write the plan to {}: {error}", path.display())).hint(hint)
        })
    }

    /// For a check before the long reads.
    pub fn check_destination(path: &Path) -> Result<()> {
        let is_replaceable = match path.metadata() {
            Ok(file) => file.is_file() && (file.len() == 0 || stored::load::<Self>(path).is_ok()),
            Err(_) => path != Path::new("-"),
        };
        if is_replaceable {
            return Ok(());
        }
        let message = format!(
            "{} is not an earlier plan, so --save-plan will not write to it",
            path.display()
        );
        Err(Error::new(message).hint("give it the name of a new file"))
    }

    pub fn require_account(&self, account: &Account) -> Result<()> {
        if self.account == account.id {
            return Ok(());
        }
        let message = format!(
            "the plan is for account {}, but the credentials are for account {}",
            self.account, account.id
        );
        Err(Error::new(message).hint("choose that account with --profile"))
    }
}

impl<Decision> PlannedRole<Decision> {
    /// The ID and the trust policy are those that were judged. `definition` adds the rest.
    pub fn new(judged: &Role, definition: &RoleDefinition, decision: Decision) -> Self {
        let inline = definition.inline_policies.iter();
        Self {
            role_name: judged.arn.name().to_owned(),
            role_arn: judged.arn.clone(),
            role_id: judged.id.clone(),
            decision,
            created: judged.created,
            tags: definition
                .tags
                .iter()
                .map(|tag| (tag.key.clone(), tag.value.clone()))
                .collect(),
            trust_policy: readable(judged.trust.document()),
            attached_policies: definition.attached_policies.clone(),
            inline_policies: inline
                .map(|(name, document)| (name.clone(), readable(document)))
                .collect(),
        }
    }

    /// How the role's permissions are not those that were reviewed, as a clause.
    #[cfg(feature = "unstable")]
    pub fn other_permissions(&self, today: &RoleDefinition) -> Option<String> {
        use crate::inventory::PolicyId;
        let inline = self.inline_policies.keys().cloned().map(PolicyId::Inline);
        let reviewed: BTreeSet<_> = inline
            .chain(self.attached_policies.iter().cloned().map(PolicyId::Attached))
            .collect();
        if let Some(policy) = today.policies().difference(&reviewed).next() {
            return Some(format!("it has {policy}, which the plan does not show"));
        }
        if let Some(policy) = reviewed.difference(&today.policies()).next() {
            return Some(format!("it lacks {policy}, which the plan shows"));
        }
        let is_as_reviewed = |name: &String, text: &String| {
            self.inline_policies
                .get(name)
                .is_some_and(|it| *it == readable(text) || is_same_policy(text, &it.to_string()))
        };
        let (name, _) = today
            .inline_policies
            .iter()
            .find(|(name, text)| !is_as_reviewed(name, text))?;
        Some(format!("its inline policy {name} is not as the plan shows it"))
    }

    pub fn departure(&self, today: &Role) -> Option<Departure> {
        if today.id != self.role_id {
            Some(Departure::OtherId)
        } else if !is_same_policy(today.trust.document(), &self.trust_policy.to_string()) {
            Some(Departure::OtherTrustPolicy)
        } else {
            None
        }
    }
}

fn readable(policy: &str) -> Value {
    serde_json::from_str(policy).unwrap_or_else(|_| policy.into())
}
