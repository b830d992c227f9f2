//! Bringing an OIDC provider back.

use std::path::PathBuf;

use common::observed::Failure;
use common::read::AccountReader;
use common::write::AccountWriter;

use crate::backup::ProviderBackup;

pub(super) struct ProviderCase {
    pub path: PathBuf,
    pub backup: ProviderBackup,
}

pub(super) enum ProviderFate {
    /// One of that URL exists. It is left as it is, whatever its audiences are.
    InPlace,
    Planned,
    Restored,
    Failed(Failure),
}

pub(super) async fn undo(aws: &AccountReader, case: &ProviderCase, is_approved: bool) -> ProviderFate {
    let exists = async || match case.backup.listed() {
        Some(provider) => aws
            .provider_definition(&provider)
            .await
            .read()
            .map(|found| found.is_some()),
        None => Ok(false),
    };
    match exists().await {
        Err(failure) => ProviderFate::Failed(failure),
        Ok(true) => ProviderFate::InPlace,
        Ok(false) if !is_approved => ProviderFate::Planned,
        Ok(false) => match AccountWriter::for_undo(aws)
            .create_provider(&case.backup.provider)
            .await
        {
            Err(failed) if !(failed.may_have_landed && exists().await == Ok(true)) => {
                ProviderFate::Failed(failed.failure)
            }
            _ => ProviderFate::Restored,
        },
    }
}
