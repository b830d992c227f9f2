//! Proof that a cluster which is not there lived in this account, and so is not alive in another.

use std::collections::BTreeMap;

use common::issuer::Issuer;
use common::observed::Observed;
use common::read::AccountReader;
use futures::future::join_all;
use futures::{StreamExt, stream};

use crate::decide::{Observation, Proof, Request, issuers, scope};
use common::template::Template;

/// The first template usually settles it, so few are fetched ahead.
const TEMPLATES_AHEAD: usize = 2;

type Proofs = BTreeMap<Issuer, Observed<Proof>>;

pub async fn proofs(aws: &AccountReader, request: &Request, observation: &Observation) -> Proofs {
    let wanted = scope::issuers_wanting_proof(request, observation);
    let by_tags = join_all(wanted.iter().map(|issuer| by_provider_tag(aws, observation, issuer))).await;
    let mut proofs = wanted.into_iter().zip(by_tags).collect();
    add_by_templates(aws, observation, &mut proofs).await;
    proofs
}

async fn by_provider_tag(aws: &AccountReader, observation: &Observation, issuer: &Issuer) -> Observed<Proof> {
    let mut nothing = Observed::Absent;
    for provider in observation
        .home()
        .providers
        .seen()
        .filter(|provider| provider.issuer.same_cluster(issuer))
    {
        match aws.provider_tags(provider).await {
            Observed::Present(tags) if issuers::is_tagged_by_eksctl(&tags) => {
                return Observed::Present(Proof::ProviderTag);
            }
            Observed::Unreadable(failure) => nothing = Observed::Unreadable(failure),
            _ => {}
        }
    }
    nothing
}

/// Each template is read once, for all the issuers that it could speak for.
async fn add_by_templates(aws: &AccountReader, observation: &Observation, proofs: &mut Proofs) {
    let unproven = proofs.iter().filter(|(_, proof)| proof.present().is_none());
    let mut open: Vec<_> = unproven.map(|(issuer, _)| issuer.clone()).collect();
    let witnesses = issuers::witnesses(observation, &open);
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
                Observed::Present(Some(template)) if template.trusts(&issuer) => {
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
