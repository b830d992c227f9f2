//! Where a ServiceAccount has an association, Pod Identity wins, and IRSA's links do not matter.

use common::diagnosis::{RoleFault, Route};

use super::judge::{Case, lookup};
use super::judgement::Verdict;
use super::{Reason, Status};

impl Case<'_> {
    pub(super) fn has_association(&self) -> bool {
        self.diagnoser.associations.contains_key(&self.wanted.name)
    }

    /// `None` where IRSA's rules apply.
    pub(super) fn under_pod_identity(&self) -> Option<Verdict> {
        if !self.has_association() {
            return (self.wanted.is_for_pod_identity && self.role.is_some()).then(|| self.without_association());
        }
        if let Some(fault) = self.association_fault() {
            return Some(Verdict::blocked(Reason::Role(fault)));
        }
        let skipped = Verdict::skipped(if self.wanted.role_only {
            Reason::RoleOnly
        } else {
            Reason::PodIdentity
        });
        let Some(live) = self.live else {
            return Some(match self.runs() {
                true if self.rules.request.existing_only => Verdict::skipped(Reason::ExistingOnly),
                true => self.bring_back(),
                false => skipped,
            });
        };
        let has_working_annotation = live.role().is_some() && self.irsa_fault().is_none();
        (self.wanted.is_for_pod_identity || !has_working_annotation).then_some(skipped)
    }

    /// Its role trusts no issuer, so an annotation would do no good.
    fn without_association(&self) -> Verdict {
        let is_without_role = !self.diagnoser.may_have_associations() && self.current_role.is_none();
        if !is_without_role || !self.is_waited_for() {
            return Verdict::skipped(Reason::PodIdentity);
        }
        Verdict::blocked(
            self.fault_by_pod_identity()
                .map_or(Reason::AssociationMissing, Reason::Role),
        )
    }

    /// A chart may be meant to create it, and nothing in AWS says so. So the user must ask for it.
    fn bring_back(&self) -> Verdict {
        if self.wanted.role_only {
            Verdict::blocked(Reason::RoleOnly)
        } else if let Err(reason) = self.check_namespace() {
            Verdict::blocked(reason)
        } else if !self.rules.request.has_selection() {
            Verdict::blocked(Reason::AssociationWaits)
        } else {
            Verdict::of(Status::Missing, Some(self.creation(self.wanted.metadata_with(None))))
        }
    }

    /// As if the association named the stack's role.
    pub(super) fn by_pod_identity(&self) -> Option<Route> {
        self.role
            .as_ref()
            .map(|role| Route::by_association("", Some(role), None))
    }

    pub(super) fn fault_by_pod_identity(&self) -> Option<RoleFault> {
        self.diagnoser
            .role_links(&self.wanted.name, &self.by_pod_identity()?)
            .fault()
            .cloned()
    }

    /// `None` unless the association was described.
    fn association_names_this_role(&self) -> Option<bool> {
        let binding = self.diagnoser.binding(&self.wanted.name, lookup(self.live));
        let its = binding.route().filter(|route| route.is_pod_identity())?.role.as_ref()?;
        Some(self.role.as_ref().is_some_and(|own| own.same_role(its)))
    }

    /// An IRSA stack does not speak for Pod Identity's trust. So there a refusal blocks only what runs, and the
    /// diagnosis sees to that.
    fn association_fault(&self) -> Option<RoleFault> {
        let is_for_pod_identity = self.wanted.is_for_pod_identity;
        let fault = self
            .fault_by_pod_identity()
            .filter(|fault| is_for_pod_identity || *fault == RoleFault::Missing)?;
        let is_likely = is_for_pod_identity || self.current_role.is_some();
        self.association_names_this_role().unwrap_or(is_likely).then_some(fault)
    }

    /// `eksctl update iamserviceaccount` does this to a migrated role. It must not go unsaid.
    pub(super) fn is_association_untrusted(&self) -> bool {
        self.has_association()
            && self.association_names_this_role() == Some(true)
            && matches!(self.fault_by_pod_identity(), Some(RoleFault::Untrusted(_)))
    }
}
