//! The rules. Nothing here reads, writes or words anything.

mod case;
pub mod contexts;
mod evidence;
mod facts;
mod files;
mod hold;
mod index;
mod item;
pub mod leftovers;
pub mod pod_identity;
pub mod providers;
mod review;
pub mod scope;
mod selection;
mod skip;
mod stripped;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};

use common::arn::RoleArn;
use common::inventory::{Gaps, Role};
use common::observed::{self, Failure};
use common::run::Outcome;
use common::service_account::ServiceAccountName;
pub use common::standing::Proof;
use jiff::Timestamp;

pub use self::evidence::{Evidence, Reason, Subject, Successor, Verdict};
pub use self::facts::{KEEP_TAG, Observation, Request};
pub use self::hold::{Doubt, Hold};
pub use self::index::Mentioned;
use self::leftovers::Leftover;
use self::pod_identity::StaleAssociation;
use self::providers::{DeletableProvider, ProviderItem};

pub use self::item::{Change, Deletable, Item, Owner};
pub use self::review::{Lapse, Review};
use self::scope::Scope;
pub use self::selection::BadSelection;
pub use self::skip::{Skip, stack_obstacle};
pub use self::stripped::{Stripped, Unfinished, parts_present};
use crate::declared::Declared;

#[derive(Clone, Debug)]
pub struct Plan {
    pub items: Vec<Item>,
    pub dangling: Vec<Dangling>,
    /// Only under `--all-clusters`.
    pub providers: Option<Vec<ProviderItem>>,
    pub leftovers: Vec<Leftover>,
    /// Only under `--pod-identity`.
    pub stale_associations: Option<Vec<StaleAssociation>>,
    /// Files for clusters that were not read.
    pub stray_files: Vec<Declared>,
    /// Patterns of `--exclude` that spare nothing.
    pub idle_exclusions: Vec<String>,
    /// Named roles that an earlier run has deleted.
    pub deleted_before: BTreeSet<String>,
    pub stripped: Vec<Stripped>,
    pub gaps: Vec<Failure>,
    pub unchecked: Vec<Failure>,
}

/// A ServiceAccount that names a role of this account which does not exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dangling {
    pub service_account: ServiceAccountName,
    pub role: RoleArn,
    pub context: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    NothingToDelete,
    Granted,
    TooMany(usize),
}

/// What came of a deletion that was tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Deleted,
    AlreadyGone,
    Skipped,
    Failed,
}

pub fn decide(request: &Request, observation: &Observation, now: Timestamp) -> Result<Plan, BadSelection> {
    let scope = Scope::new(request, observation);
    selection::check(&scope)?;
    let items = item::judge_all(&scope, now);
    let dangling = dangling(&scope);
    let is_going = |role: &Role| items.iter().any(|item| item.is_deletable() && item.arn == role.arn);
    Ok(Plan {
        providers: request
            .all_clusters
            .then(|| providers::judge_all(request, observation, is_going, now)),
        leftovers: leftovers::find(&scope),
        stale_associations: request
            .pod_identity
            .then(|| pod_identity::stale_associations(observation)),
        stray_files: request
            .files
            .iter()
            .filter(|file| is_stray(observation, file))
            .cloned()
            .collect(),
        idle_exclusions: idle_exclusions(&scope, &dangling),
        deleted_before: deleted_before(&scope),
        dangling: dangling.into_iter().filter(|it| it.is_selected(request)).collect(),
        items,
        stripped: observation.unfinished.0.iter().filter_map(stripped::judge).collect(),
        gaps: observation.gaps(),
        unchecked: observation.unchecked(),
    })
}

/// The search for mentions reads much, so it is made only when it stands between a role and its deletion.
pub fn wants_search(request: &Request, observation: &Observation, now: Timestamp) -> bool {
    if request.ignore_mentions {
        return false;
    }
    let scope = Scope::new(request, observation);
    let unused = scope.selected().filter(|role| !scope.index.is_used(&role.arn));
    item::judge(&scope, unused, now)
        .iter()
        .any(|item| item.hold == Some(Hold::SearchPending))
}

impl Plan {
    pub fn permission(&self, max_deletions: usize) -> Permission {
        match self.items.iter().filter(|item| item.is_deletable()).count() + self.deletable_providers().count() {
            0 => Permission::NothingToDelete,
            planned if planned > max_deletions => Permission::TooMany(planned),
            _ => Permission::Granted,
        }
    }

    /// Judges the planned roles again on a fresh reading, and gives permission for those that still pass.
    pub fn recheck(&self, request: &Request, observation: &Observation, now: Timestamp) -> (Self, Vec<Deletable>) {
        let fresh = item::judge_all(&Scope::new(request, observation), now);
        let mut fresh: HashMap<_, _> = fresh.into_iter().map(|item| (item.arn.key(), item)).collect();
        let mut plan = self.clone();
        plan.gaps = observed::gaps(self.gaps.iter().chain(&observation.gaps()));
        plan.unchecked = observed::gaps(self.unchecked.iter().chain(&observation.unchecked()));
        for item in plan.items.iter_mut().filter(|item| item.is_deletable()) {
            match fresh.remove(&item.arn.key()) {
                Some(again) => *item = again,
                None => item.deletable = None,
            }
            item.was_spared = !item.is_deletable();
        }
        let deletable = plan.items.iter().filter_map(|item| item.deletable.clone()).collect();
        (plan, deletable)
    }

    pub fn deletable_providers(&self) -> impl Iterator<Item = &DeletableProvider> {
        self.providers.iter().flatten().filter_map(ProviderItem::deletable)
    }

    /// Judges the planned providers again, on roles that were listed after the deletions.
    /// `is_deleted` tells the roles that such a listing may still show.
    pub fn recheck_providers(
        &mut self,
        request: &Request,
        observation: &Observation,
        is_deleted: impl Fn(&Role) -> bool,
        now: Timestamp,
    ) {
        let fresh = providers::judge_all(request, observation, is_deleted, now);
        for item in self
            .providers
            .iter_mut()
            .flatten()
            .filter(|item| item.deletable().is_some())
        {
            let again = fresh
                .iter()
                .find(|it| it.provider == item.provider)
                .and_then(|it| it.decision.clone());
            item.decision = again.or(Some(Err(providers::Kept::Incomplete)));
            item.was_spared = item.deletable().is_none();
        }
        self.gaps = observed::gaps(self.gaps.iter().chain(&observation.gaps()));
    }

    /// `provider_fate` takes a provider's ARN.
    pub fn outcome(
        &self,
        fate_of: impl Fn(&RoleArn) -> Option<Fate>,
        provider_fate: impl Fn(&str) -> Option<Fate>,
    ) -> Outcome {
        let due = self
            .providers
            .iter()
            .flatten()
            .filter(|it| it.deletable().is_some() || it.was_spared);
        let provider_fates: Vec<_> = due.map(|it| provider_fate(&it.provider.arn)).collect();
        let is_gone = |role| matches!(fate_of(role), Some(Fate::Deleted | Fate::AlreadyGone));
        Outcome {
            write_failed: self.items.iter().any(|item| fate_of(&item.arn) == Some(Fate::Failed))
                || provider_fates.contains(&Some(Fate::Failed)),
            has_gaps: !self.gaps.is_empty(),
            work_left: !self.dangling.is_empty()
                || provider_fates
                    .iter()
                    .any(|fate| !matches!(fate, Some(Fate::Deleted | Fate::AlreadyGone)))
                || self.stripped.iter().any(|it| !is_gone(&it.role))
                || self.items.iter().any(|item| !is_gone(&item.arn) && needs_action(item)),
        }
    }
}

fn needs_action(item: &Item) -> bool {
    if item.lapse.is_some() {
        return true;
    }
    match item.reason {
        Reason::Wanted | Reason::TrustBroken => true,
        reason => reason.verdict() == Verdict::Orphaned && item.hold.as_ref().is_none_or(Hold::is_lifted_by_naming),
    }
}

fn is_stray(observation: &Observation, file: &Declared) -> bool {
    !file.kops
        && !observation
            .clusters()
            .iter()
            .any(|it| it.identity.is_eks(&file.cluster, file.region.as_deref()))
}

fn idle_exclusions(scope: &Scope<'_>, dangling: &[Dangling]) -> Vec<String> {
    if scope.request.excluded.is_empty() {
        return Vec::new();
    }
    let of_roles = scope.all().flat_map(|role| scope.names_of(role));
    let providers = scope.observation.home().providers.seen();
    let of_providers = providers
        .filter(|_| scope.request.deletes_providers)
        .flat_map(providers::names_of);
    let of_dangling = dangling.iter().flat_map(Dangling::names);
    scope
        .request
        .excluded
        .unused(of_roles.chain(of_providers).chain(of_dangling))
}

fn deleted_before(scope: &Scope<'_>) -> BTreeSet<String> {
    let is_gone = |arn: &&RoleArn| scope.observation.inventory.role(arn).is_absent();
    scope
        .observation
        .backed_up
        .iter()
        .filter(is_gone)
        .map(|arn| arn.name().to_owned())
        .collect()
}

fn dangling(scope: &Scope<'_>) -> Vec<Dangling> {
    let clusters = scope.observation.clusters();
    let mut dangling = Vec::new();
    for (index, cluster) in clusters.iter().enumerate() {
        if clusters[..index]
            .iter()
            .any(|earlier| contexts::are_one_cluster(earlier, cluster))
        {
            continue;
        }
        for (name, live) in cluster.service_accounts.seen() {
            let named = live.role().and_then(|text| RoleArn::parse(text.trim()));
            if let Some(role) = named.filter(|role| scope.observation.inventory.role(role).is_absent()) {
                let context = cluster.identity.context.clone();
                dangling.push(Dangling {
                    service_account: name.clone(),
                    role,
                    context,
                });
            }
        }
    }
    dangling
}

impl Dangling {
    fn names(&self) -> Vec<String> {
        scope::spellings(&self.role)
            .into_iter()
            .chain([self.service_account.to_string()])
            .collect()
    }

    fn is_selected(&self, request: &Request) -> bool {
        request.includes(self.role.name()) && !request.excluded.spare(&self.names())
    }
}
