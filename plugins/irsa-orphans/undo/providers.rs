//! Bringing an OIDC provider back.

use std::path::PathBuf;

use common::inventory::ProviderDefinition;
use common::observed::{Failure, Kind};
use common::read::AccountReader;
use common::write::{AccountWriter, is_recent};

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
    let saved = &case.backup.provider;
    let standing = async || match case.backup.listed() {
        Some(provider) => aws.provider_definition(&provider).await.read(),
        None => Ok(None),
    };
    // A read may still show the one that was deleted just now.
    let is_sure = |found: &ProviderDefinition| found.created != saved.created || !is_recent(case.backup.saved_at);
    let seems_to_stand = match standing().await {
        Err(failure) => return ProviderFate::Failed(failure),
        Ok(Some(found)) if is_sure(&found) => return ProviderFate::InPlace,
        Ok(_) if !is_approved => return ProviderFate::Planned,
        Ok(found) => found.is_some(),
    };
    match AccountWriter::for_undo(aws).create_provider(saved).await {
        Ok(()) => ProviderFate::Restored,
        Err(failed) if failed.failure.kind == Kind::Conflict && failed.may_have_landed => ProviderFate::Restored,
        Err(failed) if failed.failure.kind == Kind::Conflict && seems_to_stand => ProviderFate::InPlace,
        Err(failed) if failed.may_have_landed && standing().await.is_ok_and(|it| it.as_ref().is_some_and(is_sure)) => {
            ProviderFate::Restored
        }
        Err(failed) => ProviderFate::Failed(failed.failure),
    }
}
