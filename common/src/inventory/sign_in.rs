//! Who signs in to STS with a ServiceAccount's token: its apps, as CloudTrail has them, and operators.

use jiff::Timestamp;

use crate::sdk::SdkRelease;
use crate::service_account::ServiceAccountName;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SignIn {
    pub time: Timestamp,
    pub is_refused: bool,
    /// `None` for one that is not known here.
    pub sdk: Option<SdkRelease>,
}

/// Those of the last days. None at all shows nothing, since CloudTrail lags and leaves some calls out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SignIns {
    /// The last of each SDK, the newest first.
    pub of_each_sdk: Vec<SignIn>,
    /// There were more than are read.
    pub lacks_oldest: bool,
}

impl SignIns {
    pub const DAYS: i64 = 7;
}

/// An object of External Secrets or KEDA. Their operators mint a ServiceAccount's token, and go by its annotation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenUser {
    /// `secretstore/aws`.
    pub reference: String,
    /// Of the ServiceAccount. `None` is any.
    pub namespace: Option<String>,
    pub name: Option<String>,
}

impl TokenUser {
    pub fn may_use(&self, account: &ServiceAccountName) -> bool {
        self.namespace.as_ref().is_none_or(|it| *it == account.namespace)
            && self.name.as_ref().is_none_or(|it| *it == account.name)
    }
}

crate::without_gaps!(SignIns, TokenUser);
