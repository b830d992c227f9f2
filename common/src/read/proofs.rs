//! Proof that a cluster which is not there lived in this account, and so is not alive in another.

use futures::future::join_all;
use futures::{StreamExt, stream};

use super::AccountReader;
use crate::inventory::AwsAccount;
use crate::issuer::Issuer;
use crate::observed::Observed;
use crate::standing::{Proof, Proofs, tagged_cluster, witnesses};
use crate::template::Template;

/// The first template usually settles it, so few are fetched ahead.
const TEMPLATES_AHEAD: usize = 2;

impl AccountReader {
    /// `home` has the providers, stacks and roles that were read.
    pub async fn proofs(&self, home: &AwsAccount, issuers: Vec<Issuer>) -> Proofs {
        let by_tags = join_all(issuers.iter().map(|issuer| by_provider_tag(self, home, issuer))).await;
        let mut proofs = issuers.into_iter().zip(by_tags).collect();
        add_by_templates(self, home, &mut proofs).await;
        proofs
    }
}

async fn by_provider_tag(aws: &AccountReader, home: &AwsAccount, issuer: &Issuer) -> Observed<Proof> {
    let mut nothing = Observed::Absent;
    for provider in home
        .providers
        .seen()
        .filter(|provider| provider.issuer.same_cluster(issuer))
    {
        match aws.provider_tags(provider).await {
            Observed::Present(tags) if tagged_cluster(&tags).is_some() => {
                return Observed::Present(Proof::ProviderTag);
            }
            Observed::Unreadable(failure) => nothing = Observed::Unreadable(failure),
            _ => {}
        }
    }
    nothing
}

/// Each template is read once, for all the issuers that it could speak for.
async fn add_by_templates(aws: &AccountReader, home: &AwsAccount, proofs: &mut Proofs) {
    let unproven = proofs.iter().filter(|(_, proof)| proof.present().is_none());
    let mut open: Vec<_> = unproven.map(|(issuer, _)| issuer.clone()).collect();
    let witnesses = witnesses(home, &open);
    let mut templates = stream::iter(witnesses)
        .map(|(stack, issuers)| async move { (stack, issuers, aws.template(&stack.region, &stack.id).await) })
        .buffered(TEMPLATES_AHEAD);
    while !open.is_empty()
        && let Some((stack, issuers, text)) = templates.next().await
    {
        let template = text.map(|text| Template::parse(&text));
        for issuer in issuers
            .into_iter()
            .filter(|issuer| open.contains(issuer))
            .collect::<Vec<_>>()
        {
            let proof = match &template {
                Observed::Present(Some(template)) if template.is_eksctls_for(&issuer) => {
                    Observed::Present(Proof::Template(stack.name.clone()))
                }
                Observed::Unreadable(failure) => Observed::Unreadable(failure.clone()),
                _ => continue,
            };
            open.retain(|other| *other != issuer);
            proofs.insert(issuer, proof);
        }
    }
}
