//! Role backups: the format, which `docs/backups.md` describes, and the files.
//!
//! Every later release must open what this one writes. A change to the format takes a new
//! `VERSION`, a way to read the old one, and a new file in `tests/fixtures`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use common::arn::RoleArn;
use common::error::{Error, Result};
use common::input::Source;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
        if !backup.role.inline_policies.values().chain([&backup.role.trust_policy]).all(is_json) {
            return Err(damaged(&"a policy in it is not JSON"));
        }
        if backup.stack.as_ref().is_some_and(|stack| Template::parse(&stack.template).is_none()) {
            return Err(damaged(&"its stack's template has no role"));
        }
        Ok(backup)
    }

    /// Whether `later` is this role still, or what an unfinished deletion left of it.
    fn covers(&self, later: &Self) -> bool {
        let (first, now) = (&self.role, &later.role);
        let policies = now.attached_policies.is_subset(&first.attached_policies)
            && now.inline_policies.iter().all(|(name, policy)| first.inline_policies.get(name) == Some(policy));
        let whole = SavedRole {
            inline_policies: first.inline_policies.clone(),
            attached_policies: first.attached_policies.clone(),
            ..now.clone()
        };
        let template = |backup: &Self| backup.stack.as_ref().map(|stack| stack.template.clone());
        policies && whole == *first && (later.stack.is_none() || template(self) == template(later))
    }
}

/// The directory of backups. `None` if the user has no home to put it in.
pub struct Store(Option<PathBuf>);

impl Store {
    pub fn new(directory: Option<PathBuf>) -> Self {
        let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let state = || {
            variable("XDG_STATE_HOME")
                .or_else(|| variable("LOCALAPPDATA"))
                .or_else(|| Some(std::env::home_dir()?.join(".local/state")))
        };
        Self(directory.or_else(|| Some(state()?.join("kubectl-irsa").join("backups"))))
    }

    pub fn has_role(&self, name: &str) -> bool {
        let files = self.0.iter().filter_map(|directory| fs::read_dir(directory).ok()).flatten().flatten();
        let mut likely = files.filter(|file| file.file_name().to_string_lossy().starts_with(name));
        likely.any(|file| Backup::load(&file.path()).is_ok_and(|backup| backup.role.arn.name() == name))
    }

    /// Never replaces a file. An earlier backup stands for the role as long as it holds all of it.
    pub fn save(&self, backup: &Backup) -> Result<PathBuf> {
        let choose = "choose a writable directory with --backup-dir";
        let directory =
            self.0.as_ref().ok_or_else(|| Error::new("there is no home directory for backups").hint(choose))?;
        write_new(directory, backup).map_err(|error| {
            Error::new(format!("cannot write a backup in {}: {error}", directory.display())).hint(choose)
        })
    }
}

fn write_new(directory: &Path, backup: &Backup) -> io::Result<PathBuf> {
    let directory = std::path::absolute(directory)?;
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(&directory)?;
    // Made with mode 0600, and given its name only when it is whole.
    let mut file = tempfile::NamedTempFile::new_in(&directory)?;
    file.write_all((serde_json::to_string_pretty(backup)? + "\n").as_bytes())?;
    file.as_file().sync_all()?;
    let id: String = backup.role.id.chars().filter(char::is_ascii_alphanumeric).collect();
    let mut number = 1;
    let path = loop {
        let suffix = if number == 1 { String::new() } else { format!(".{number}") };
        let path = directory.join(format!("{}.{id}{suffix}.json", backup.role.arn.name()));
        match file.persist_noclobber(&path) {
            Ok(_) => break path,
            Err(refused) if refused.error.kind() != io::ErrorKind::AlreadyExists => return Err(refused.error),
            Err(_) if Backup::load(&path).is_ok_and(|first| first.covers(backup)) => break path,
            Err(refused) => (file, number) = (refused.file, number + 1),
        }
    };
    #[cfg(unix)]
    fs::File::open(&directory)?.sync_all()?;
    // What `--undo` could not open is no backup.
    Backup::load(&path).map(|_| path).map_err(io::Error::other)
}

#[cfg(test)]
mod tests;
