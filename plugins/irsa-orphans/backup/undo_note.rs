//! How far an undo got. A role that comes back has a new ID, so without this note a second run could not tell its own
//! half-made role from a stranger's of the same name.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use common::inventory::PolicyId;

use common::write::{Backup as _, Store, stored};
use serde::{Deserialize, Serialize};

use super::Backup;

pub(super) const EXTENSION: &str = "undo";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    Began,
    /// With the new role's ID.
    Created(String),
    /// The same, with the policies that no undo has given it yet. Any other that it lacks was revoked since.
    Lacking {
        id: String,
        policies: BTreeSet<PolicyId>,
    },
    Finished(String),
}

/// It is kept beside the backup and in the store, since a backup may come from stdin or a read-only folder.
pub struct UndoNote {
    places: Vec<PathBuf>,
}

impl UndoNote {
    pub fn of(store: &Store, path: &Path, backup: &Backup) -> Self {
        let beside = path.is_file().then(|| path.with_added_extension(EXTENSION));
        let name = format!("{}.{}.{EXTENSION}", backup.stem(), super::EXTENSION);
        let in_store = store.folders().into_iter().map(|folder| folder.join(&name));
        Self {
            places: beside.into_iter().chain(in_store).collect(),
        }
    }

    /// Each copy's, since one in a folder that has become read-only may be behind.
    pub fn read(&self) -> Vec<Stage> {
        let read = |path| serde_json::from_slice(&std::fs::read(path).ok()?).ok();
        self.places.iter().filter_map(read).collect()
    }

    /// A failure here must not keep the role from coming back. A second run then needs `--finish`.
    pub fn write(&self, stage: &Stage) {
        let text = serde_json::json!(stage).to_string();
        for path in &self.places {
            let _ = Store::make_folder(stored::folder_of(path)).and_then(|()| stored::replace_text(path, &text));
        }
    }

    pub fn remove(&self) {
        for path in &self.places {
            let _ = std::fs::remove_file(path);
        }
    }
}
