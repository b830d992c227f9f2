//! Which EKS add-on a ServiceAccount belongs to. EKS names an add-on's ServiceAccounts, but not their namespace.

use super::{Diagnoser, FromEks, Want};
use crate::arn::RoleArn;
use crate::inventory::{Addon, AddonNeed, Association, Owner, SYSTEM_NAMESPACE};
use crate::service_account::ServiceAccountName;

impl<'a> Diagnoser<'a> {
    pub fn addons(&self) -> impl Iterator<Item = &'a Addon> + use<'a> {
        if self.cluster.identity.eks.is_some() {
            self.want(Want::Eks(FromEks::Addons));
        }
        self.cluster.addons.seen()
    }

    /// Only then are the add-ons worth reading.
    pub fn may_be_of_an_addon(&self, name: &ServiceAccountName) -> bool {
        let is_in_system = name.namespace == SYSTEM_NAMESPACE || name.namespace.starts_with("amazon-");
        self.live(name).present().is_some() && (is_in_system || self.is_marked_as_an_addons(name))
    }

    fn is_marked_as_an_addons(&self, name: &ServiceAccountName) -> bool {
        self.live(name).present().and_then(Owner::of) == Some(Owner::EksAddon)
    }

    /// What EKS says that the add-on's ServiceAccount of this name needs.
    pub fn need_of(&self, addon: &Addon, name: &ServiceAccountName) -> Option<&'a AddonNeed> {
        self.want(Want::Eks(FromEks::AddonNeeds(addon.name.clone())));
        let needs = self.further.addon_needs.0.get(&addon.name)?.present()?;
        needs.iter().find(|need| need.service_account == name.name)
    }

    /// The add-on that gives it this role, by IRSA or by an association.
    pub fn addon_of(&self, name: &ServiceAccountName, role: &RoleArn) -> Option<&'a Addon> {
        let association = self.associations.get(name);
        if association.is_some_and(|it| it.settings.owner_arn.is_some()) {
            return self
                .addons()
                .find(|addon| association.is_some_and(|it| is_made_by(it, addon)));
        }
        if !self.may_be_of_an_addon(name) {
            return None;
        }
        let with_the_role: Vec<_> = self
            .addons()
            .filter(|it| it.role.as_ref().is_some_and(|its| its.same_role(role)))
            .collect();
        let by_need = with_the_role.iter().find(|addon| self.need_of(addon, name).is_some());
        by_need
            .or(with_the_role.first().filter(|_| self.is_marked_as_an_addons(name)))
            .copied()
    }

    /// `None` while they are not known.
    pub fn associations_of_addon(&self, addon: &Addon) -> Option<Vec<&'a Association>> {
        if !addon.has_associations {
            return Some(Vec::new());
        }
        self.want_all_associations();
        let own: Vec<_> = self
            .cluster
            .associations
            .seen()
            .filter(|it| is_made_by(it, addon))
            .collect();
        let are_known =
            self.further.has_all_associations && self.cluster.associations.seen().all(|it| it.roles.is_whole());
        (are_known && !own.is_empty()).then_some(own)
    }
}

/// An add-on's ARN ends in `addon/CLUSTER/NAME/ID`.
fn is_made_by(association: &Association, addon: &Addon) -> bool {
    let owner = association
        .settings
        .owner_arn
        .as_deref()
        .and_then(|arn| arn.split_once(":addon/"));
    owner.is_some_and(|(_, path)| path.split('/').nth(1) == Some(&addon.name))
}
