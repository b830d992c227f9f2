//! What the rules are given: the request, and everything that was read.

use std::collections::BTreeMap;
use std::time::Duration;

use common::arn::{RoleArn, RoleKey};
use common::diagnosis::FurtherReadings;
use common::filter::{Exclusions, Filter};
use common::inventory::{
    AwsAccount, Cluster, EksCluster, Incidental, Inventory, Listing, Optional, ProviderDefinition, RoleDefinition,
    RoleDetails, SearchedKind, StackResource,
};
use common::issuer::Issuer;
use common::observed::{Failure, Observed};
use common::service_account::ServiceAccountName;
use common::standing::{Proofs, Standing, standing};
use common::with_gaps;

use super::pod_identity::EksUses;
use super::{Review, Unfinished};
use crate::declared::Declared;

pub const KEEP_TAG: &str = "irsa-orphans/keep";

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub all_clusters: bool,
    pub pod_identity: bool,
    pub deletes_providers: bool,
    pub named: Vec<String>,
    /// Those of `named` that were given as ARNs.
    pub named_arns: Vec<RoleArn>,
    pub included: Filter,
    pub excluded: Exclusions,
    pub files: Vec<Declared>,
    pub issuers_gone: Vec<Issuer>,
    pub unused_for: Duration,
    pub ignore_mentions: bool,
    /// From `--plan`.
    pub review: Option<Review>,
}

impl Request {
    pub fn names(&self, role: &str) -> bool {
        self.named.iter().any(|name| name.eq_ignore_ascii_case(role))
    }

    /// By a saved plan, or by names and `--include`. What `--exclude` spares takes more than a name to tell.
    pub(super) fn includes(&self, role: &str) -> bool {
        let is_reviewed = self.review.as_ref().is_none_or(|review| review.role(role).is_some());
        is_reviewed && (self.named.is_empty() || self.names(role)) && self.included.admits(role)
    }
}

with_gaps! {
    /// In every map, a missing key means "not read", and never "nothing there".
    #[derive(Clone, Debug)]
    pub struct Observation {
        pub inventory: Inventory,
        /// Contexts that could not be read far enough to learn which cluster they are.
        pub unidentified: Vec<Failure>,
        pub proofs: Proofs,
        /// Under `--pod-identity`, if a role is in doubt.
        pub eks_uses: EksUses,
/// The templates that tell whether a refusal is meant.
pub further: Incidental<FurtherReadings>,
/// Of the roles of a saved plan.
pub reviewed_definitions: Incidental<BTreeMap<RoleKey, Observed<RoleDefinition>>>,
        /// Of the providers whose clusters are gone, under `--providers`. By ARN.
        pub provider_definitions: BTreeMap<String, Observed<ProviderDefinition>>,
        /// For leftover stacks, in the regions whose clusters nothing else asked for.
        pub more_eks_clusters: Incidental<BTreeMap<String, Listing<Vec<EksCluster>>>>,
        /// For named roles that eksctl's outputs do not account for.
        pub other_stacks: BTreeMap<RoleKey, Observed<StackResource>>,
        /// The search for mentions, by context.
        pub searches: Optional<BTreeMap<String, Vec<SearchedKind>>>,
        /// The named roles that have a backup. That they are gone is no typing mistake.
        pub backed_up: Vec<RoleArn>,
        pub unfinished: Optional<Vec<Unfinished>>,
    }
}

impl Observation {
    pub fn new(inventory: Inventory) -> Self {
        let (unidentified, proofs, other_stacks, searches, backed_up, unfinished) = Default::default();
        Self {
            inventory,
            unidentified,
            proofs,
            other_stacks,
            searches,
            backed_up,
            unfinished,
            eks_uses: EksUses::default(),
            further: Incidental::default(),
            reviewed_definitions: Incidental::default(),
            provider_definitions: BTreeMap::new(),
            more_eks_clusters: Incidental::default(),
        }
    }

    pub fn home(&self) -> &AwsAccount {
        &self.inventory.home
    }

    pub(super) fn clusters(&self) -> &[Cluster] {
        &self.inventory.clusters
    }

    pub(super) fn standing(&self, request: &Request, issuer: &Issuer) -> Standing<'_> {
        standing(&self.inventory, &self.proofs, &request.issuers_gone, issuer)
    }

    pub(super) fn has_read_cluster_with(&self, issuer: &Issuer) -> bool {
        self.clusters()
            .iter()
            .any(|cluster| cluster.identity.has_issuer(issuer))
    }
}

/// IAM's tag keys ignore case.
pub(super) fn is_kept(details: &RoleDetails) -> bool {
    details.tags.keys().any(|key| key.eq_ignore_ascii_case(KEEP_TAG))
}

/// What kOps made a role for, by its tags.
pub(super) struct KopsOwner<'a> {
    pub cluster: &'a str,
    /// A `*` in the namespace is spelled `wildcard`.
    pub service_account: ServiceAccountName,
}

impl<'a> KopsOwner<'a> {
    /// Its node roles have only the cluster's tag, and so have no such owner.
    pub(super) fn of(details: &'a RoleDetails) -> Option<Self> {
        let mut owned = details.tags.iter().filter(|(_, value)| *value == "owned");
        let cluster = owned.find_map(|(key, _)| key.strip_prefix("kubernetes.io/cluster/"))?;
        let tag = |key: &str| details.tags.get(&format!("service-account.kops.k8s.io/{key}")).cloned();
        Some(Self {
            cluster,
            service_account: ServiceAccountName {
                namespace: tag("namespace")?,
                name: tag("name")?,
            },
        })
    }
}
