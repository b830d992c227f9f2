//! The OIDC providers that deleted clusters leave behind.

use common::arn::RoleArn;
use common::inventory::{Gaps, Lookup, Provider, ProviderDefinition, Role};
use common::standing::Standing;
use jiff::Timestamp;
use serde::Serialize;

use super::{KEEP_TAG, Observation, Request};

#[derive(Clone, Debug)]
pub struct ProviderItem {
    pub provider: Provider,
    pub standing: Life,
    pub trusted_by: Vec<RoleArn>,
    /// Only under `--providers`, for one that is gone.
    pub decision: Option<Result<DeletableProvider, Kept>>,
    /// It was to be deleted, but the second reading said otherwise.
    pub was_spared: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Life {
    Live,
    Gone,
    Unknown,
}

/// Permission to delete one provider, exactly as it was when it was judged.
#[derive(Clone, Debug)]
pub struct DeletableProvider {
    provider: Provider,
    definition: ProviderDefinition,
}

impl DeletableProvider {
    pub fn provider(&self) -> &Provider {
        &self.provider
    }

    pub fn definition(&self) -> &ProviderDefinition {
        &self.definition
    }
}

/// Why a provider whose cluster is gone stays.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kept {
    Excluded,
    Trusted,
    /// This role's trust policy could name any provider.
    PolicyNotUnderstood(String),
    Incomplete,
    KeepTag,
    TooNew,
}

impl ProviderItem {
    pub fn deletable(&self) -> Option<&DeletableProvider> {
        self.decision.as_ref()?.as_ref().ok()
    }
}

/// Every role counts, however the run is narrowed. `is_going` tells those that the run deletes.
pub fn judge_all(
    request: &Request,
    observation: &Observation,
    is_going: impl Fn(&Role) -> bool,
    now: Timestamp,
) -> Vec<ProviderItem> {
    let roles: Vec<_> = observation.home().roles.seen().map(|(_, role)| role).collect();
    let mut items = Vec::new();
    for provider in observation.home().providers.seen() {
        let issuer = &provider.issuer;
        let trusting: Vec<_> = roles
            .iter()
            .copied()
            .filter(|role| role.trust.needs_provider_of(issuer))
            .collect();
        let standing = match observation.standing(request, issuer) {
            Standing::Read(_) => Life::Live,
            Standing::Unread(cluster) if cluster.has_issuer(issuer) => Life::Live,
            Standing::Gone(_) => Life::Gone,
            _ => Life::Unknown,
        };
        let mut grants = trusting.iter().flat_map(|role| role.trust.grants());
        let is_kubernetes = issuer.eks_region().is_some()
            || standing != Life::Unknown
            || grants.any(|it| it.issuer == *issuer && it.kubernetes);
        if !is_kubernetes {
            continue;
        }

        let decision = (request.deletes_providers && standing == Life::Gone).then(|| {
            let unparsed = roles.iter().find(|role| role.trust.is_malformed() && !is_going(role));
            if request.excluded.spare(&names_of(provider)) {
                Err(Kept::Excluded)
            } else if !trusting.iter().all(|role| is_going(role)) {
                Err(Kept::Trusted)
            } else if let Some(role) = unparsed {
                Err(Kept::PolicyNotUnderstood(role.arn.name().to_owned()))
            } else {
                permit(request, observation, provider, now)
            }
        });
        let trusted_by = trusting.iter().map(|role| role.arn.clone()).collect();
        items.push(ProviderItem {
            provider: provider.clone(),
            standing,
            trusted_by,
            decision,
            was_spared: false,
        });
    }
    items.sort_by(|a, b| a.provider.arn.cmp(&b.provider.arn));
    items
}

/// Those by which `--exclude` can spare it.
pub(super) fn names_of(Provider { arn, issuer }: &Provider) -> [String; 3] {
    [arn.clone(), issuer.to_string(), format!("https://{issuer}")]
}

fn permit(
    request: &Request,
    observation: &Observation,
    provider: &Provider,
    now: Timestamp,
) -> Result<DeletableProvider, Kept> {
    // A context that could not be identified may be the cluster that is thought to be gone.
    let is_whole = observation.home().roles.is_whole() && observation.unidentified.gaps().is_empty();
    let definition = Lookup::from(observation.provider_definitions.get(&provider.arn))
        .present()
        .filter(|_| is_whole)
        .ok_or(Kept::Incomplete)?;
    if definition.tags.keys().any(|key| key.eq_ignore_ascii_case(KEEP_TAG)) {
        Err(Kept::KeepTag)
    } else if definition.created > now.checked_sub(request.unused_for).unwrap_or(Timestamp::MIN) {
        Err(Kept::TooNew)
    } else {
        Ok(DeletableProvider {
            provider: provider.clone(),
            definition: definition.clone(),
        })
    }
}

pub fn wanting_definitions<'a>(request: &Request, observation: &'a Observation) -> Vec<&'a Provider> {
    let is_gone = |it: &&Provider| {
        request.deletes_providers && matches!(observation.standing(request, &it.issuer), Standing::Gone(_))
    };
    observation.home().providers.seen().filter(is_gone).collect()
}
