//! What a deletion may have taken from a role that still stands.
//!
//! A backup alone cannot tell a policy that a killed deletion took from one that somebody revoked after a roll-back.
//! So each part is noted before it is taken, and struck out once it is back.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use common::error::{Error, Result};
use common::inventory::PolicyId;
use common::write::stored::{self, Stored};
use common::write::{BackupFile, Store};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Backup;

pub(super) const EXTENSION: &str = "deletion";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Parts {
    pub policies: BTreeSet<PolicyId>,
    /// Of the role's stack.
    pub termination_protection: bool,
}

impl Parts {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn without(&self, other: &Self) -> Self {
        Self {
            policies: &self.policies - &other.policies,
            termination_protection: self.termination_protection && !other.termination_protection,
        }
    }

    pub fn within(&self, other: &Self) -> Self {
        self.without(&self.without(other))
    }

    pub fn and(&self, other: &Self) -> Self {
        Self {
            policies: &self.policies | &other.policies,
            termination_protection: self.termination_protection || other.termination_protection,
        }
    }
}

common::without_gaps!(Parts);

/// There is one for each role ID, beside its backups. It goes when the role does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DeletionNote {
    pub updated_at: Timestamp,
    pub backup: String,
    pub may_lack: Parts,
}

impl Stored for DeletionNote {
    const KIND: Option<&'static str> = Some("deletion-note");
    const VERSION: u64 = 1;
    const NAME: &'static str = "a note on a deletion";
    const HINT_IF_DAMAGED: &'static str = "delete it";
}

impl DeletionNote {
    /// Beside the backup, and in the store's folders, so that a run without `--backup-dir` finds it too.
    pub fn write(store: &Store, stem: &str, backup: &Path, may_lack: Parts) -> Result<()> {
        let backup = std::path::absolute(backup).unwrap_or(backup.to_owned());
        let note = Self {
            updated_at: Timestamp::now(),
            backup: backup.display().to_string(),
            may_lack,
        };
        let write =
            |path: &PathBuf| Store::make_folder(stored::folder_of(path)).and_then(|()| stored::replace(path, &note));
        let results: Vec<_> = places(store, stem, Some(&backup)).iter().map(write).collect();
        // The others are a help, and a home that cannot be written is a reason to use `--backup-dir`.
        results.into_iter().next().unwrap_or(Ok(())).map_err(|error| {
            Error::new(format!("cannot write a note beside {}: {error}", backup.display()))
                .hint("choose a writable directory with --backup-dir")
        })
    }

    /// One that stays does no harm, since no role gets that ID again.
    pub fn remove(store: &Store, stem: &str) {
        for path in places(store, stem, None) {
            let _ = std::fs::remove_file(path);
        }
    }

    /// The newest copy that opens.
    pub fn find(store: &Store, stem: &str, backup: Option<&Path>) -> Option<Self> {
        let newest = |backup: Option<&Path>| {
            let notes = places(store, stem, backup)
                .into_iter()
                .filter_map(|path| stored::load::<Self>(&path).ok());
            notes.max_by_key(|note| note.updated_at)
        };
        let note = newest(backup)?;
        // A run on another machine may have gone on from the same folder.
        let newer = newest(Some(Path::new(&note.backup))).filter(|other| other.updated_at > note.updated_at);
        newer.or(Some(note))
    }
}

fn places(store: &Store, stem: &str, backup: Option<&Path>) -> Vec<PathBuf> {
    let beside = backup.filter(|backup| backup.is_file()).map(stored::folder_of);
    let mut folders: Vec<_> = beside.into_iter().chain(store.folders()).collect();
    folders.dedup();
    folders
        .iter()
        .map(|folder| folder.join(format!("{stem}.{EXTENSION}")))
        .collect()
}

/// The last deletion of a role that still stands.
#[derive(Clone, Debug)]
pub struct Earlier {
    pub path: PathBuf,
    /// `None` if it has been moved or damaged since.
    pub backup: Option<Backup>,
    pub may_lack: Parts,
    /// Without a note, as for a backup of format 1, every part of the backup is in doubt.
    pub is_noted: bool,
}

/// The names of the files in the store.
pub struct History<'a> {
    store: &'a Store,
    newest_backups: BTreeMap<String, PathBuf>,
    noted: BTreeSet<String>,
}

impl<'a> History<'a> {
    pub fn list(store: &'a Store) -> Self {
        let by_stem = |file: BackupFile| (file.stem, file.path);
        Self {
            store,
            newest_backups: store.files(super::EXTENSION).into_iter().map(by_stem).collect(),
            noted: store.files(EXTENSION).into_iter().map(|file| file.stem).collect(),
        }
    }

    pub fn earlier(&self, stem: &str) -> Option<Earlier> {
        let listed = self.newest_backups.get(stem);
        if listed.is_none() && !self.noted.contains(stem) {
            return None;
        }
        let Some(note) = DeletionNote::find(self.store, stem, None) else {
            let backup: Backup = stored::load(listed?).ok()?;
            return Some(Earlier {
                path: listed?.clone(),
                may_lack: backup.parts(),
                backup: Some(backup),
                is_noted: false,
            });
        };
        let noted_path = PathBuf::from(note.backup);
        let path = listed.filter(|_| !noted_path.is_file()).cloned().unwrap_or(noted_path);
        let backup = path.is_file().then(|| stored::load(&path).ok()).flatten();
        Some(Earlier {
            path,
            backup,
            may_lack: note.may_lack,
            is_noted: true,
        })
    }
}
