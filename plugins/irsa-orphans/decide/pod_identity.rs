//! Roles for Pod Identity. Their trust policy names no cluster, so any cluster of the account may use one.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use common::arn::{RoleArn, RoleKey};
use common::inventory::{Addon, Association, EksName, Gaps, Listing, Purpose};
use common::service_account::ServiceAccountName;
use common::with_gaps;

use super::case::{Case, unreadable};
use super::scope::Scope;
use super::{Doubt, Evidence, Observation, Request, Subject};

pub const SERVICE: &str = "pods.eks.amazonaws.com";

with_gaps! {
    /// All that EKS gives a role to, in the whole account.
    #[derive(Clone, Debug, Default)]
    pub struct EksUses {
        pub regions: Listing<Vec<String>>,
        /// By region.
        pub clusters: BTreeMap<String, Listing<Vec<ClusterUses>>>,
    }
}

with_gaps! {
    /// For a cluster that was read through its context, the first two lists are in the inventory, and empty here.
    #[derive(Clone, Debug)]
    pub struct ClusterUses {
        pub eks: EksName,
        /// One is described only while some role is still in doubt.
        pub associations: Listing<Vec<Association>>,
        pub addons: Listing<Vec<Addon>>,
        pub capabilities: Listing<Vec<Addon>>,
    }
}

/// One whose namespace is gone. It is listed, and never deleted.
#[derive(Clone, Debug)]
pub struct StaleAssociation {
    pub eks: EksName,
    pub id: String,
    pub service_account: ServiceAccountName,
    pub role: Option<RoleArn>,
}

impl EksUses {
    fn clusters_seen(&self) -> impl Iterator<Item = &ClusterUses> {
        self.clusters.values().flat_map(Listing::seen)
    }

    pub(super) fn by_role(&self) -> HashMap<RoleKey, Vec<Evidence>> {
        let mut uses = HashMap::<_, Vec<_>>::new();
        for ClusterUses {
            eks,
            associations,
            addons,
            capabilities,
        } in self.clusters_seen()
        {
            let cluster = || format!("{} ({})", eks.name, eks.region);
            let mut add = |role: &RoleArn, evidence| uses.entry(role.key()).or_default().push(evidence);
            for association in associations.seen() {
                let subject = Subject {
                    cluster: cluster(),
                    context: String::new(),
                    service_account: association.service_account.clone(),
                };
                association.roles.seen().for_each(|role| {
                    add(
                        role,
                        Evidence::PodIdentity {
                            subject: subject.clone(),
                        },
                    )
                });
            }
            for Addon { name, role, .. } in addons.seen() {
                role.iter().for_each(|role| {
                    add(
                        role,
                        Evidence::Addon {
                            cluster: cluster(),
                            addon: name.clone(),
                        },
                    )
                });
            }
            for Addon { name, role, .. } in capabilities.seen() {
                role.iter().for_each(|role| {
                    add(
                        role,
                        Evidence::Capability {
                            cluster: cluster(),
                            name: name.clone(),
                        },
                    )
                });
            }
        }
        uses
    }

    fn is_whole(&self) -> bool {
        let is_described = |it: &ClusterUses| it.associations.seen().all(|it| it.roles.is_whole());
        self.regions.is_whole() && self.gaps().is_empty() && self.clusters_seen().all(is_described)
    }
}

/// What keeps anyone from saying that no cluster has a role. It is empty if all was read.
pub(super) fn blind_spots(observation: &Observation) -> Vec<Evidence> {
    let (uses, home) = (&observation.eks_uses, observation.home());
    let mut failures = uses.gaps();
    for cluster in observation.clusters() {
        failures.extend(cluster.associations.gaps().into_iter().chain(cluster.addons.gaps()));
    }
    // The stack that made the role may be in any region too.
    let stacks: Vec<_> = uses.regions.seen().map(|region| home.stacks_in(region)).collect();
    failures.extend(stacks.iter().filter_map(|it| it.failure()).cloned());
    let is_whole = uses.is_whole() && stacks.iter().all(|it| it.is_whole());
    failures
        .iter()
        .map(Some)
        .chain((!is_whole).then_some(None))
        .map(unreadable)
        .collect()
}

impl Case<'_> {
    pub(super) fn is_for_pod_identity(&self) -> bool {
        self.request.pod_identity && self.role.trust.trusts_pod_identity()
    }

    /// For a role that nothing was seen to use.
    pub(super) fn weigh_pod_identity(&self) -> Vec<Evidence> {
        let blind_spots = &self.index.pod_identity_blind_spots;
        if blind_spots.is_empty() {
            vec![Evidence::NoAssociation]
        } else {
            blind_spots.clone()
        }
    }

    /// eksctl skips a ServiceAccount whose stack exists, so its association may only have been lost.
    pub(super) fn doubt_about_association(&self) -> Option<Doubt> {
        let stack = self.stack?;
        let is_its_cluster = |it: &ClusterUses| it.eks.name == stack.cluster && it.eks.region == stack.region;
        let is_alive = self.observation.eks_uses.clusters_seen().any(is_its_cluster);
        let Some(diagnoser) = self
            .index
            .diagnosers
            .iter()
            .find(|it| it.cluster.identity.has_stack(stack))
        else {
            return is_alive.then_some(Doubt::AssociationMayBeLost);
        };
        if matches!(stack.purpose, Purpose::Addon(_)) {
            return Some(Doubt::AddonMayReturn);
        }
        let name = diagnoser.subject_of(stack)?.name;
        (!diagnoser.live(&name).is_absent() || diagnoser.workloads.run_as(&name)).then_some(Doubt::AssociationMayBeLost)
    }
}

/// The roles for Pod Identity that nothing is seen to use so far.
pub fn roles_in_doubt(request: &Request, observation: &Observation) -> BTreeSet<RoleKey> {
    if !request.pod_identity {
        return BTreeSet::new();
    }
    let scope = Scope::new(request, observation);
    let roles = scope
        .selected()
        .filter(|role| role.trust.trusts_pod_identity() && !scope.index.is_used(&role.arn));
    roles.map(|role| role.arn.key()).collect()
}

pub(super) fn stale_associations(observation: &Observation) -> Vec<StaleAssociation> {
    let mut stale = BTreeMap::new();
    for cluster in observation.clusters() {
        let Some(eks) = &cluster.identity.eks else { continue };
        for association in cluster
            .associations
            .seen()
            .filter(|it| cluster.namespaces.get(&it.service_account.namespace).is_absent())
        {
            let found = StaleAssociation {
                eks: eks.clone(),
                id: association.id.clone(),
                service_account: association.service_account.clone(),
                role: association.roles.seen().next().cloned(),
            };
            // Two contexts may lead to one cluster.
            stale.insert((eks, &association.service_account), found);
        }
    }
    stale.into_values().collect()
}
