//! A trust policy before and after one write. `docs/backups.md` has the format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::stored::{self, Stored};
use super::{Backup, Store, file_stem, is_recent};
use crate::arn::RoleArn;
use crate::inventory::Role;
use crate::trust::is_same_policy;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TrustBackup {
    pub saved_at: Timestamp,
    /// The one that the run was in. It tells the partition's endpoint.
    pub region: String,
    pub role_arn: RoleArn,
    pub role_id: String,
    pub before: Value,
    pub after: Value,
}

pub fn is_same(first: &Value, second: &Value) -> bool {
    is_same_policy(&first.to_string(), &second.to_string())
}

impl TrustBackup {
    /// Those of the role's writes that a read may still trail, the oldest first.
    pub fn recent(store: &Store, role: &Role) -> Vec<Self> {
        let stem = file_stem(role.arn.name(), &role.id);
        let files = store
            .files(Self::EXTENSION)
            .into_iter()
            .filter(|file| file.stem == stem);
        files
            .filter_map(|file| stored::load::<Self>(&file.path).ok())
            .filter(|it| is_recent(it.saved_at))
            .collect()
    }

    /// The last write, if the role was read with a policy that one of the last minutes has replaced.
    pub fn outdating(store: &Store, role: &Role) -> Option<Self> {
        let has = |policy: &Value| is_same_policy(role.trust.document(), &policy.to_string());
        let mut recent = Self::recent(store, role);
        let was_replaced = recent.iter().any(|it| has(&it.before));
        recent.pop().filter(|last| was_replaced && !has(&last.after))
    }
}

impl Stored for TrustBackup {
    const KIND: Option<&'static str> = Some("trust-backup");
    const VERSION: u64 = 1;
    const NAME: &'static str = "a backup of a trust policy";
    const HINT_IF_DAMAGED: &'static str = "use the .trust file that kubectl irsa retrust wrote, unedited";

    fn damage(&self) -> Option<String> {
        [&self.before, &self.after]
            .iter()
            .any(|policy| policy["Statement"].is_null())
            .then(|| "a policy in it has no Statement".to_owned())
    }
}

impl Backup for TrustBackup {
    const EXTENSION: &'static str = "trust";

    fn stem(&self) -> String {
        file_stem(self.role_arn.name(), &self.role_id)
    }

    fn is_like(&self, other: &Self) -> bool {
        self.role_arn == other.role_arn && is_same(&self.before, &other.before) && is_same(&self.after, &other.after)
    }
}
