//! Why an orphan is left alone.

use std::collections::BTreeSet;

use common::inventory::{RoleDetails, SYSTEM_NAMESPACE};
use common::observed::Kind;
use common::service_account::ServiceAccountName;
use jiff::Timestamp;
use serde::Serialize;

use super::case::Case;
use super::facts::is_kept;
use super::index::Mentioned;
use super::{Evidence, Reason, Subject, Successor};

/// In order of precedence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hold {
    KeepTag,
    System,
    RecentlyUsed,
    TooNew,
    ForeignStack(String),
    Mentioned(Vec<Mentioned>),
    /// A context that could name the role could not be read.
    ContextUnread,
    /// The kinds in which the search for mentions failed.
    SearchFailed(Vec<String>),
    /// With the eksctl stack that claims it, though the role is too young to be that stack's.
    NoOwner(Option<String>),
    Unconfirmed(Doubt),
    /// Nothing else holds it, so the search for mentions is worth making now.
    SearchPending,
}

/// Why a role that looks orphaned may still be wanted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// The ServiceAccount's new role does not work, so this is the only one that does.
    SuccessorFails(Subject, Box<Successor>),
    SuccessorUnchecked,
    ClusterRebuilt(String),
    AddonMayReturn,
    /// Its stack's ServiceAccount exists, or that could not be checked.
    AssociationMayBeLost,
    /// No file says that the ServiceAccount should be gone, or should have another role.
    AppMayReturn,
    ChangeMayBeAMistake,
}

impl Hold {
    pub fn code(&self) -> &'static str {
        match self {
            Self::KeepTag => "keep-tag",
            Self::System => "system",
            Self::RecentlyUsed => "recently-used",
            Self::TooNew => "too-new",
            Self::ForeignStack(_) => "foreign-stack",
            Self::Mentioned(_) => "mentioned",
            Self::ContextUnread | Self::SearchFailed(_) | Self::SearchPending => "incomplete",
            Self::NoOwner(_) => "no-owner",
            Self::Unconfirmed(_) => "unconfirmed",
        }
    }

    pub fn is_lifted_by_naming(&self) -> bool {
        matches!(self, Self::NoOwner(_) | Self::Unconfirmed(_))
    }
}

impl Serialize for Hold {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.code().serialize(serializer)
    }
}

/// What is known about a role that the evidence calls orphaned.
pub(super) struct Orphan<'a> {
    pub details: &'a RoleDetails,
    pub evidence: &'a BTreeSet<Evidence>,
    pub mentions: Option<&'a BTreeSet<Mentioned>>,
}

impl Case<'_> {
    pub(super) fn hold(&self, orphan: &Orphan<'_>, now: Timestamp) -> Option<Hold> {
        let since = now.checked_sub(self.request.unused_for).unwrap_or(Timestamp::MIN);
        let mentions = orphan.mentions.filter(|_| !self.request.ignore_mentions);
        let has_owner = self.owning_stack().is_some() || self.kops_owner().is_some();
        let holds = [
            is_kept(orphan.details).then_some(Hold::KeepTag),
            self.is_for_aws_node().then_some(Hold::System),
            orphan
                .details
                .last_used
                .is_some_and(|used| used > since)
                .then_some(Hold::RecentlyUsed),
            (self.role.created > since).then_some(Hold::TooNew),
            self.foreign_stack().map(Hold::ForeignStack),
            mentions.map(|mentions| Hold::Mentioned(mentions.iter().cloned().collect())),
            self.index.has_blind_spot().then_some(Hold::ContextUnread),
            self.failed_search(),
            (!has_owner).then(|| Hold::NoOwner(self.stack.map(|stack| stack.name.clone()))),
            self.doubt(orphan.evidence).map(Hold::Unconfirmed),
            self.search_is_pending().then_some(Hold::SearchPending),
        ];
        let is_named = self.request.names(self.role.arn.name());
        holds
            .into_iter()
            .flatten()
            .find(|hold| !(is_named && hold.is_lifted_by_naming()))
    }

    /// A stack that has the role among its resources, and is not eksctl's.
    pub(super) fn foreign_stack(&self) -> Option<String> {
        let name = &self.other_stack.present()?.stack;
        self.stack.is_none_or(|stack| stack.name != *name).then(|| name.clone())
    }

    /// A kind that is forbidden is reported as unchecked, and holds nothing.
    fn failed_search(&self) -> Option<Hold> {
        let kinds = self.observation.searches.0.values().flatten();
        let failed = kinds.filter(|kind| kind.found.failure().is_some_and(|failure| failure.kind != Kind::Denied));
        let names: BTreeSet<_> = failed.map(|kind| kind.resource.clone()).collect();
        (!names.is_empty()).then(|| Hold::SearchFailed(names.into_iter().collect()))
    }

    fn search_is_pending(&self) -> bool {
        let searches = &self.observation.searches.0;
        !self.request.ignore_mentions
            && self
                .observation
                .clusters()
                .iter()
                .any(|cluster| !searches.contains_key(&cluster.identity.context))
    }

    /// The index of the live cluster whose name its stack bears.
    fn cluster_of_stack(&self) -> Option<usize> {
        let stack = self.stack?;
        self.observation
            .clusters()
            .iter()
            .position(|cluster| cluster.identity.has_stack(stack))
    }

    fn is_for_aws_node(&self) -> bool {
        let is_aws_node = |name: &ServiceAccountName| name.namespace == SYSTEM_NAMESPACE && name.name == "aws-node";
        let live_grants = self
            .grants
            .iter()
            .filter(|grant| self.observation.has_read_cluster_with(&grant.issuer));
        let by_stack = self
            .cluster_of_stack()
            .and(self.stack)
            .and_then(|it| it.service_account().or_else(|| it.pod_identity_account()));
        live_grants
            .flat_map(|grant| &grant.named)
            .chain(&by_stack)
            .any(is_aws_node)
    }

    /// The weightiest one.
    fn doubt(&self, evidence: &BTreeSet<Evidence>) -> Option<Doubt> {
        let doubts = evidence.iter().filter_map(|evidence| self.doubt_about(evidence));
        doubts.chain(self.rebuilt_cluster(evidence)).min()
    }

    fn doubt_about(&self, evidence: &Evidence) -> Option<Doubt> {
        match evidence {
            Evidence::AddonGone { .. } => Some(Doubt::AddonMayReturn),
            Evidence::NoAssociation => self.doubt_about_association(),
            Evidence::Superseded { subject, successor } if successor.fault.is_some() => {
                Some(Doubt::SuccessorFails(subject.clone(), successor.clone()))
            }
            Evidence::Superseded { successor, .. } if !successor.works => Some(Doubt::SuccessorUnchecked),
            Evidence::Superseded { subject, .. } => {
                (!self.a_file_speaks_for(subject)).then_some(Doubt::ChangeMayBeAMistake)
            }
            Evidence::ServiceAccountGone {
                subject,
                namespace_exists: true,
            } => (!self.a_file_speaks_for(subject)).then_some(Doubt::AppMayReturn),
            _ => None,
        }
    }

    /// After a rebuild the role trusts only a dead issuer, or its ServiceAccount waits in the new cluster.
    fn rebuilt_cluster(&self, evidence: &BTreeSet<Evidence>) -> Option<Doubt> {
        let (index, stack) = (self.cluster_of_stack()?, self.stack?);
        let identity = &self.observation.clusters()[index].identity;
        let was_moved = self.grants.iter().any(|grant| identity.has_issuer(&grant.issuer));
        let was_left_behind = !was_moved && evidence.iter().any(|it| it.reason() == Reason::ClusterGone);
        let fate = stack.service_account().and_then(|name| self.fate_of(index, &name));
        let is_awaited = matches!(
            fate,
            Some(Evidence::Wanted { .. } | Evidence::Unannotated { .. } | Evidence::IndirectVariable { .. })
        );
        (was_left_behind || is_awaited).then(|| Doubt::ClusterRebuilt(stack.cluster.clone()))
    }
}
