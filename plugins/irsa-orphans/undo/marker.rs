//! A note beside a backup on how far an undo got. A role that comes back has a new ID, so without
//! this a second run could not tell its own half-made role from a stranger's of the same name.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Earlier {
    Began,
    /// With the new role's ID.
    Created(String),
    Finished(String),
}

pub struct Marker(Option<PathBuf>);

impl Marker {
    pub fn beside(backup: &Path) -> Self {
        Self(backup.is_file().then(|| backup.with_added_extension("undo")))
    }

    pub fn read(&self) -> Option<Earlier> {
        serde_json::from_slice(&std::fs::read(self.0.as_ref()?).ok()?).ok()
    }

    /// A failure here only makes a second run more careful, and must not keep the role from coming back.
    pub fn write(&self, state: Option<&Earlier>) {
        let Some(path) = &self.0 else { return };
        let _ = match state.and_then(|state| serde_json::to_vec(state).ok()) {
            Some(bytes) => std::fs::write(path, bytes),
            None => std::fs::remove_file(path),
        };
    }
}
