//! The format of a role backup, which `docs/backups.md` describes.
//!
//! Every later release must open what this one writes. A change to the format takes a new
//! `VERSION`, a way to read the old one, and a new file in `tests/fixtures`.

mod store;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use common::arn::RoleArn;
use common::error::{Error, Result};
use common::input::Source;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::store::Store;
use crate::template::Template;

pub const VERSION: u64 = 1;

// `Option::deserialize` makes a field required though it may be null, so that a lost boundary or
// stack is seen as damage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Backup {
    pub schema_version: u64,
    pub saved_at: Timestamp,
    /// The stack's region, or else the one that the deletion ran in.
    pub region: String,
    pub role: SavedRole,
    #[serde(deserialize_with = "Option::deserialize")]
    pub stack: Option<SavedStack>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SavedRole {
    pub arn: RoleArn,
    pub id: String,
    pub trust_policy: String,
    #[serde(deserialize_with = "Option::deserialize")]
    pub description: Option<String>,
    #[serde(deserialize_with = "Option::deserialize")]
    pub max_session_duration: Option<i32>,
    #[serde(deserialize_with = "Option::deserialize")]
    pub permissions_boundary: Option<String>,
    pub tags: Vec<Pair>,
    pub inline_policies: BTreeMap<String, String>,
    pub attached_policies: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SavedStack {
    pub name: String,
    pub id: String,
    pub template: String,
    pub tags: Vec<Pair>,
    pub parameters: Vec<Pair>,
    pub termination_protection: bool,
    #[serde(deserialize_with = "Option::deserialize")]
    pub service_role: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pair {
    pub key: String,
    pub value: String,
}

impl Backup {
    pub fn load(path: &Path) -> Result<Self> {
        let Source { name, text } = Source::read(path)?;
        let damaged = |why: &dyn std::fmt::Display| {
            Error::new(format!("{name} is damaged, or is not a role backup: {why}"))
                .hint("use the file that --delete wrote, unedited")
        };
        let document: Value = serde_json::from_str(&text).map_err(|error| damaged(&error))?;
        match document["schemaVersion"].as_u64() {
            Some(VERSION) => {}
            Some(newer) if newer > VERSION => {
                return Err(Error::new(format!(
                    "{name} has format version {newer}, and this release reads up to {VERSION}"
                ))
                .hint("upgrade the plugin to a newer release"));
            }
            _ => return Err(damaged(&"it has no known schemaVersion")),
        }
        let backup: Self = serde_json::from_value(document).map_err(|error| damaged(&error))?;
        let is_json = |policy: &String| serde_json::from_str::<Value>(policy).is_ok_and(|it| it.is_object());
        if !backup
            .role
            .inline_policies
            .values()
            .chain([&backup.role.trust_policy])
            .all(is_json)
        {
            return Err(damaged(&"a policy in it is not JSON"));
        }
        if backup
            .stack
            .as_ref()
            .is_some_and(|stack| Template::parse(&stack.template).is_none())
        {
            return Err(damaged(&"its stack's template has no role"));
        }
        Ok(backup)
    }
}
