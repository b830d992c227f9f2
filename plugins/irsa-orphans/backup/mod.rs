//! A role's backup, and the notes on how far its deletion or its undo got. `docs/backups.md` has the formats.

mod deletion_note;
mod provider;
#[cfg(test)]
mod tests;
mod undo_note;

use std::path::PathBuf;

use common::inventory::{RoleDefinition, StackDefinition};
use common::template::{Placement, Template};
use common::trust::TrustPolicy;
use common::write::stored::{self, Stored};
use common::write::{self, Store, file_stem};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::deletion_note::{DeletionNote, History, Parts};
pub use self::provider::ProviderBackup;
pub use self::undo_note::{Stage, UndoNote};

const EXTENSION: &str = "json";
/// Files that lie among the backups: the notes, and the backups of `retrust`.
pub const NOTE_EXTENSIONS: [&str; 3] = [deletion_note::EXTENSION, undo_note::EXTENSION, "trust"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Backup {
    pub saved_at: Timestamp,
    /// The stack's region, or else the one that the deletion ran in.
    pub region: String,
    pub role: RoleDefinition,
    /// Required though it may be null, so that a lost stack is seen as damage.
    #[serde(deserialize_with = "Option::deserialize")]
    pub stack: Option<StackDefinition>,
}

impl Stored for Backup {
    const KIND: Option<&'static str> = None;
    const VERSION: u64 = 2;
    const NAME: &'static str = "a role backup";
    const HINT_IF_DAMAGED: &'static str = "use the file that --delete wrote, unedited";

    fn migrate(document: &mut Value, version: u64) {
        if version == 1
            && let Some(role) = document.get_mut("role").and_then(Value::as_object_mut)
        {
            role.entry("maxSigninSessionDuration").or_insert(Value::Null);
        }
    }

    fn damage(&self) -> Option<String> {
        let is_json = |policy: &String| serde_json::from_str::<Value>(policy).is_ok_and(|it| it.is_object());
        let mut policies = self.role.inline_policies.values().chain([&self.role.trust_policy]);
        if !policies.all(is_json) {
            Some("a policy in it is not JSON".to_owned())
        } else if self.stack.is_some() && self.template().is_none() {
            Some("its stack's template has no role".to_owned())
        } else {
            None
        }
    }
}

impl write::Backup for Backup {
    const EXTENSION: &'static str = EXTENSION;

    fn stem(&self) -> String {
        file_stem(self.role.arn.name(), &self.role.id)
    }

    fn is_like(&self, other: &Self) -> bool {
        // Without the time and place of saving, and with tags in order, which AWS does not keep.
        let content = |backup: &Self| {
            let Self {
                mut role, mut stack, ..
            } = backup.clone();
            role.tags.sort();
            stack.iter_mut().for_each(|stack| stack.tags.sort());
            (role, stack)
        };
        content(self) == content(other)
    }
}

impl Backup {
    /// The files that are named as backups of a role of this name.
    pub fn files_named(store: &Store, name: &str) -> impl Iterator<Item = PathBuf> {
        let is_named = |stem: &str| {
            stem.rsplit_once('.')
                .is_some_and(|(role, _id)| role.eq_ignore_ascii_case(name))
        };
        let files = store.files(EXTENSION).into_iter();
        files.filter(move |file| is_named(&file.stem)).map(|file| file.path)
    }

    /// Every backup of a role of this name that opens, in any account, the newest first.
    pub fn all_named(store: &Store, name: &str) -> Vec<(PathBuf, Self)> {
        let opened = Self::files_named(store, name).filter_map(|path| Some((path.clone(), stored::load(&path).ok()?)));
        let mut backups: Vec<(_, Self)> = opened.collect();
        backups.retain(|(_, backup)| backup.role.arn.name().eq_ignore_ascii_case(name));
        backups.sort_by_key(|(_, backup)| std::cmp::Reverse(backup.saved_at));
        backups
    }

    /// All that a deletion can take from a role that still stands.
    pub fn parts(&self) -> Parts {
        Parts {
            policies: self.role.policies(),
            termination_protection: self.stack.as_ref().is_some_and(|stack| stack.termination_protection),
        }
    }

    /// Adds what an unfinished deletion took, from the backup that it made.
    pub fn inherit(&mut self, taken: &Parts, earlier: &Self) {
        for policy in &taken.policies {
            self.role.adopt(policy, &earlier.role);
        }
        if let Some(stack) = &mut self.stack {
            stack.termination_protection |= taken.termination_protection;
        }
    }

    pub fn template(&self) -> Option<(Template, Placement<'_>)> {
        let stack = self.stack.as_ref()?;
        let placement = Placement {
            stack_name: &stack.name,
            region: &self.region,
            role: &self.role.arn,
        };
        Some((Template::parse(&stack.template)?, placement))
    }

    /// The template that an undo submits.
    pub fn pinned_template(&self) -> Option<Template> {
        self.template()
            .map(|(template, placement)| template.pinned_to(&self.role_to_create(), placement))
    }

    /// IAM refuses a principal that does not exist yet, so a role that trusts itself is made without that at first.
    pub fn role_to_create(&self) -> RoleDefinition {
        let mut role = self.role.clone();
        if let Some(policy) = TrustPolicy::parse(&role.trust_policy).without_principal(&role.arn) {
            role.trust_policy = policy.to_string();
        }
        role
    }
}
