//! A trust policy before and after one write. `docs/backups.md` has the format.

use common::arn::RoleArn;
use common::trust::is_same_policy;
use common::write::stored::Stored;
use common::write::{self, file_stem};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Backup {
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

impl Stored for Backup {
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

impl write::Backup for Backup {
    const EXTENSION: &'static str = "trust";

    fn stem(&self) -> String {
        file_stem(self.role_arn.name(), &self.role_id)
    }

    fn is_like(&self, other: &Self) -> bool {
        self.role_arn == other.role_arn && is_same(&self.before, &other.before) && is_same(&self.after, &other.after)
    }
}
