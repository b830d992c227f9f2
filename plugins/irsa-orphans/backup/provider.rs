//! The backup of an OIDC provider.

use common::inventory::{Provider, ProviderDefinition};
use common::issuer::Issuer;
use common::write::stored::Stored;
use common::write::{self, file_stem};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ProviderBackup {
    pub saved_at: Timestamp,
    /// The one that the deletion ran in.
    pub region: String,
    pub provider: ProviderDefinition,
}

impl ProviderBackup {
    /// `None` only for a damaged one.
    pub fn listed(&self) -> Option<Provider> {
        let issuer = Issuer::from_provider_arn(&self.provider.arn)
            .filter(|it| Some(it) == Issuer::parse(&self.provider.url).as_ref())?;
        Some(Provider {
            arn: self.provider.arn.clone(),
            issuer,
        })
    }
}

impl Stored for ProviderBackup {
    const KIND: Option<&'static str> = Some("provider-backup");
    const VERSION: u64 = 1;
    const NAME: &'static str = "a backup of an OIDC provider";
    const HINT_IF_DAMAGED: &'static str = "use the file that --delete --providers wrote, unedited";

    fn damage(&self) -> Option<String> {
        self.listed()
            .is_none()
            .then(|| "its ARN is not that of its URL".to_owned())
    }
}

impl write::Backup for ProviderBackup {
    const EXTENSION: &'static str = "provider";

    /// A provider has no ID, so the time of its creation tells two of one URL apart.
    fn stem(&self) -> String {
        let issuer = self.provider.url.trim_start_matches("https://");
        let name: String = issuer
            .chars()
            .map(|c| if c.is_ascii_alphanumeric() { c } else { '-' })
            .take(150)
            .collect();
        file_stem(&name, &format!("t{}", self.provider.created.as_second()))
    }

    fn is_like(&self, other: &Self) -> bool {
        self.provider == other.provider
    }
}
