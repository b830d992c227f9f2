//! The Pod Identity associations that the old cluster has, and this one lacks. Each belongs to one cluster.

use std::collections::BTreeMap;

use common::arn::{RoleArn, RoleKey};
use common::diagnosis::{Diagnoser, LinkState, RoleFault, Route};
use common::inventory::{Association, Cluster, EksName, Listing};
use common::trust::TrustPolicy;
use jiff::Timestamp;
use serde_json::Value;

use super::{Fate, Item, Observation, Request, Verdict};

#[derive(Clone, Debug, Default)]
pub struct Associations {
    pub lacking: Vec<Lacking>,
    /// This cluster.
    pub eks: Option<EksName>,
    /// No cluster of the account has the old issuer, so there is nobody to ask.
    pub are_lost: bool,
}

#[derive(Clone, Debug)]
pub struct Lacking {
    pub association: Association,
    pub role: RoleArn,
    /// Where the role is tied to the old cluster. It has a statement for each association of the role, since each
    /// command writes the whole policy.
    pub trust: Option<Value>,
    pub obstacle: Option<Obstacle>,
    pub is_namespace_missing: bool,
}

/// Why an association is not simply made again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    OfAddon,
    /// Its ServiceAccount has a role here, and the association would take its place.
    HasRoleByIrsa,
    /// This run's own change to the role is not written, and each would undo the other.
    ChangeComesFirst,
    Role(RoleFault),
    TargetRole(RoleArn),
}

/// The cluster of `--from`, if that is a live EKS cluster of the account.
pub fn old_cluster(request: &Request, observation: &Observation) -> Option<EksName> {
    let (home, issuer) = (&observation.inventory.home, request.from.as_ref()?);
    Some(
        home.eks_clusters_in(home.region_of(issuer)?)
            .find(|it| it.has_issuer(issuer))
            .present()?
            .into(),
    )
}

/// `items` are as the run has left them.
pub fn judge(request: &Request, observation: &Observation, items: &[Item]) -> Associations {
    let (home, Some(here)) = (&observation.inventory.home, observation.inventory.clusters.first()) else {
        return Associations::default();
    };
    let Some(old) = old_cluster(request, observation) else {
        let region = request.from.as_ref().and_then(|issuer| home.region_of(issuer));
        return Associations {
            are_lost: region.is_some_and(|it| home.eks_clusters_in(it).is_whole()),
            ..Associations::default()
        };
    };
    // This cluster as it would be with them.
    let mut planned = Cluster::new(here.identity.clone());
    planned.associations = observation.old_associations.0.clone();
    let diagnoser = Diagnoser::new(&observation.inventory, &planned, &observation.further, Timestamp::now());
    let mut mender = Mender {
        diagnoser: &diagnoser,
        old: &old,
        items,
        policies: BTreeMap::new(),
    };

    let mut lacking = Vec::new();
    for association in planned.associations.seen() {
        let name = &association.service_account;
        let Some(role) = association
            .roles
            .seen()
            .next()
            .filter(|role| is_selected(request, association, role))
        else {
            continue;
        };
        let is_annotated = here
            .service_accounts
            .get(name)
            .present()
            .is_some_and(|it| it.role().is_some());
        let is_tied = match association.settings().owner_arn {
            Some(_) => Err(Obstacle::OfAddon),
            None if is_annotated => Err(Obstacle::HasRoleByIrsa),
            None => mender.mend(association, role),
        };
        let item = Lacking {
            association: association.clone(),
            role: role.clone(),
            trust: None,
            obstacle: is_tied.clone().err(),
            is_namespace_missing: here.namespaces.get(&name.namespace).is_absent(),
        };
        lacking.push((item, is_tied == Ok(true)));
    }
    lacking.sort_by(|(a, _), (b, _)| a.association.service_account.cmp(&b.association.service_account));
    let with_trust = |(item, is_tied): (Lacking, bool)| Lacking {
        trust: mender.policies.get(&item.role.key()).filter(|_| is_tied).cloned(),
        ..item
    };
    Associations {
        lacking: lacking.into_iter().map(with_trust).collect(),
        eks: here.identity.eks.clone(),
        are_lost: false,
    }
}

fn is_selected(request: &Request, association: &Association, role: &RoleArn) -> bool {
    let names = [
        role.name().to_owned(),
        role.to_string(),
        association.service_account.to_string(),
    ];
    (request.named.is_empty() || request.names(role))
        && request.included.admits(role.name())
        && !request.excluded.spare(&names)
}

struct Mender<'a> {
    diagnoser: &'a Diagnoser<'a>,
    old: &'a EksName,
    items: &'a [Item],
    policies: BTreeMap<RoleKey, Value>,
}

impl Mender<'_> {
    /// Whether the role's trust policy must change.
    fn mend(&mut self, association: &Association, role: &RoleArn) -> Result<bool, Obstacle> {
        let (name, target) = (&association.service_account, association.roles.seen().nth(1));
        let links = self
            .diagnoser
            .role_links(name, &Route::by_association("", Some(role), target));
        if let Some(target) = target.filter(|_| links.fault_of_target().is_some()) {
            return Err(Obstacle::TargetRole(target.clone()));
        }
        let (LinkState::Broken(fault), Some(found)) = (&links.trust, self.diagnoser.inventory.role(role).present())
        else {
            return links
                .obstacle()
                .map_or(Ok(false), |fault| Err(Obstacle::Role(fault.clone())));
        };
        let written = match self.items.iter().find(|item| item.arn == found.arn) {
            Some(Item {
                verdict: Verdict::Change(change),
                fate: Some(Fate::Applied),
                ..
            }) => Some(&change.after),
            Some(Item {
                verdict: Verdict::Change(_),
                ..
            }) => return Err(Obstacle::ChangeComesFirst),
            _ => None,
        };
        let so_far = self
            .policies
            .get(&role.key())
            .or(written)
            .map(|it| TrustPolicy::parse(&it.to_string()));
        let mended =
            self.diagnoser
                .trust_with_association(so_far.as_ref().unwrap_or(&found.trust), name, Some(self.old));
        self.policies
            .insert(role.key(), mended.ok_or_else(|| Obstacle::Role(fault.clone()))?);
        Ok(true)
    }
}

/// Those of the old cluster whose ServiceAccount has none here. Nothing can be told unless both were listed.
pub fn lacking_here<'a>(observation: &Observation, old: &'a Listing<Vec<Association>>) -> Vec<&'a Association> {
    let here = observation.inventory.clusters.first().map(|it| &it.associations);
    let is_lacking = |old: &&Association| {
        here.is_some_and(|here| here.find(|it| it.service_account == old.service_account).is_absent())
    };
    old.seen().filter(is_lacking).collect()
}
