//! Proof that a cluster which is not there lived in this account, and so is not alive in another.

use std::collections::{BTreeMap, HashMap};

use common::aws::stacks::{CLUSTER_TAGS, Purpose};
use common::issuer::Issuer;
use common::observed::{Observed, Read};
use futures::future::join_all;
use futures::{StreamExt, stream};

use crate::decide::{Observation, Proof, scope};
use crate::settings::Settings;
use crate::template::Template;

/// The first template usually settles it, so few are fetched ahead.
const TEMPLATES_AHEAD: usize = 2;

pub async fn lived_here(settings: &Settings, observation: &Observation) -> BTreeMap<Issuer, Read<Option<Proof>>> {
    let issuers = scope::issuers_wanting_proof(&settings.request, observation);
    let proofs = join_all(issuers.iter().map(|issuer| proof(settings, observation, issuer))).await;
    issuers.into_iter().zip(proofs).collect()
}

async fn proof(settings: &Settings, observation: &Observation, issuer: &Issuer) -> Read<Option<Proof>> {
    let aws = &settings.aws;
    let mut nothing = Ok(None);
    for provider in observation.providers.iter().flatten().filter(|provider| provider.issuer.same_cluster(issuer)) {
        let send = |iam: &aws_sdk_iam::Client| {
            iam.get_open_id_connect_provider().open_id_connect_provider_arn(&provider.arn).send()
        };
        match Observed::from(aws.iam("GetOpenIDConnectProvider", send).await) {
            Observed::Present(it) if it.tags().iter().any(|tag| CLUSTER_TAGS.contains(&tag.key())) => {
                return Ok(Some(Proof::ProviderTag));
            }
            Observed::Unreadable(failure) => nothing = Err(failure),
            _ => {}
        }
    }
    let stacks = match issuer.eks_region().and_then(|region| observation.stacks.get(region)) {
        Some(listed) => listed.as_deref().map_err(Clone::clone)?,
        None => &[],
    };
    let roles: HashMap<_, _> = observation.roles.iter().map(|role| (role.arn.key(), role)).collect();
    let likely = stacks
        .iter()
        .filter(|stack| matches!(stack.purpose, Purpose::ServiceAccount(_) | Purpose::Addon(_)))
        .filter(|stack| {
            let role = stack.role().and_then(|arn| roles.get(&arn.key()));
            role.is_none_or(|role| role.trust.grants().iter().any(|grant| grant.issuer.same_cluster(issuer)))
        });
    let mut templates = stream::iter(likely)
        .map(|stack| async move { (stack, aws.template(&stack.region, &stack.id).await) })
        .buffered(TEMPLATES_AHEAD);
    while let Some((stack, template)) = templates.next().await {
        match template {
            Observed::Present(text) if Template::parse(&text).is_some_and(|it| it.trusts(issuer)) => {
                return Ok(Some(Proof::Template(stack.name.clone())));
            }
            Observed::Unreadable(failure) => return Err(failure),
            _ => {}
        }
    }
    nothing
}
