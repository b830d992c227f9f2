//! Deleting an OIDC provider, as a guarded write.

use std::collections::HashMap;
use std::path::Path;

use common::observed::{Failure, Read};
use common::read::AccountReader;
use common::write::{self, AccountWriter, Found, GuardedWrite, Stop, Store, Written};
use jiff::Timestamp;

use crate::backup::ProviderBackup;
use crate::decide::Fate;
use crate::decide::providers::DeletableProvider;

/// By ARN.
pub type ProviderDeletions = HashMap<String, Written<ProviderDeletion>>;

pub struct ProviderDeletion(DeletableProvider);

pub enum ProviderSkip {
    AlreadyGone,
    Changed,
}

pub async fn delete(
    aws: &AccountReader,
    store: &Store,
    providers: impl Iterator<Item = &DeletableProvider>,
) -> ProviderDeletions {
    let deletions: Vec<_> = providers.cloned().map(ProviderDeletion).collect();
    let written = write::carry_out(aws, store, "Deleting providers", &deletions).await;
    deletions
        .iter()
        .map(|it| it.0.provider().arn.clone())
        .zip(written)
        .collect()
}

pub fn fate(written: &Written<ProviderDeletion>) -> Fate {
    super::fate_of(written, |skip| matches!(skip, ProviderSkip::AlreadyGone))
}

impl GuardedWrite for ProviderDeletion {
    type Before = ProviderBackup;
    type Backup = ProviderBackup;
    type Skip = ProviderSkip;
    type Fault = Failure;
    /// One call deletes it whole.
    type Damage = std::convert::Infallible;

    async fn read_again(&self, aws: &AccountReader) -> Result<ProviderBackup, Stop<ProviderSkip>> {
        match aws.provider_definition(self.0.provider()).await.read()? {
            None => Err(Stop::Skip(ProviderSkip::AlreadyGone)),
            Some(now) if now != *self.0.definition() => Err(Stop::Skip(ProviderSkip::Changed)),
            Some(provider) => Ok(ProviderBackup {
                saved_at: Timestamp::now(),
                region: aws.region().to_owned(),
                provider,
            }),
        }
    }

    fn backup(&self, before: &ProviderBackup) -> ProviderBackup {
        before.clone()
    }

    async fn write(&self, aws: &AccountWriter, before: &mut ProviderBackup, _backup: &Path) -> Result<(), Failure> {
        Ok(aws.delete_provider(&before.provider.arn).await?)
    }

    async fn read_back(&self, aws: &AccountReader, _before: &ProviderBackup) -> Read<Found<Self::Damage>> {
        let now = aws.provider_definition(self.0.provider()).await.read()?;
        Ok(if now.is_some() {
            Found::AsItWas
        } else {
            Found::AsItShouldBe
        })
    }
}
