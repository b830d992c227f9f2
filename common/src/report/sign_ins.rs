//! What CloudTrail shows of a ServiceAccount's SDKs, for JSON.

use serde::Serialize;

use crate::inventory::SignIns;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SdkRow {
    name: &'static str,
    version: String,
    last_seen: String,
    last_refused: bool,
}

impl SdkRow {
    /// One for each SDK that is known here.
    pub fn all(sign_ins: Option<&SignIns>) -> Vec<Self> {
        let rows = sign_ins.into_iter().flat_map(|it| &it.of_each_sdk).filter_map(|it| {
            let sdk = it.sdk.as_ref()?;
            Some(Self {
                name: sdk.name,
                version: sdk.version.clone(),
                last_seen: format!("{:.0}", it.time),
                last_refused: it.is_refused,
            })
        });
        rows.collect()
    }
}
