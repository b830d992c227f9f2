//! Where a ServiceAccount has an association, Pod Identity wins, and IRSA's links do not matter.

use common::chain::Fault;
use common::inventory::{Association, Lookup};

use super::credentials::Credentials;
use super::judge::Case;
use super::judgement::Verdict;
use super::{Reason, Status};

impl Case<'_> {
    pub(super) fn association(&self) -> Lookup<'_, Association> {
        self.rules
            .observation
            .cluster
            .associations
            .find(|it| it.service_account == self.wanted.name)
    }

    /// `None` where IRSA's rules apply.
    pub(super) fn under_pod_identity(&self) -> Option<Verdict> {
        if self.association().present().is_none() {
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
        let credentials = Credentials::PodIdentity {
            broken_role: self.irsa_fault().and(self.role.clone()),
        };
        let Some(live) = self.live else {
            let is_needed = self.rules.workloads.run_as(&self.wanted.name) && !self.rules.request.existing_only;
            return Some(if is_needed {
                self.bring_back(credentials)
            } else {
                skipped
            });
        };
        let has_working_annotation = live.role().is_some() && self.irsa_fault().is_none();
        (self.wanted.is_for_pod_identity || !has_working_annotation).then(|| skipped.giving(Some(credentials)))
    }

    /// Its role trusts no issuer, so an annotation would do no good.
    fn without_association(&self) -> Verdict {
        let is_without_role = self.association().is_absent() && self.current_role.is_none();
        if !is_without_role || !self.rules.workloads.wait_for_a_role(&self.wanted.name) {
            return Verdict::skipped(Reason::PodIdentity);
        }
        Verdict::blocked(
            self.fault_by_pod_identity()
                .map_or(Reason::AssociationMissing, Reason::Role),
        )
    }

    /// A chart may be meant to create it, and nothing in AWS says so. So the user must ask for it.
    fn bring_back(&self, credentials: Credentials) -> Verdict {
        if self.wanted.role_only {
            Verdict::blocked(Reason::RoleOnly)
        } else if let Err(reason) = self.check_namespace() {
            Verdict::blocked(reason)
        } else if !self.rules.request.has_selection() {
            Verdict::blocked(Reason::AssociationWaits)
        } else {
            Verdict::of(Status::Missing, Some(self.creation(self.wanted.metadata_with(None)))).giving(Some(credentials))
        }
    }

    /// What would keep the stack's role from working, if the association named it.
    pub(super) fn fault_by_pod_identity(&self) -> Option<Fault> {
        self.rules
            .follow(self.question().with_pod_identity(self.role.as_ref()?))
            .role_fault()
            .cloned()
    }

    /// `None` unless the association was described.
    fn association_names_this_role(&self) -> Option<bool> {
        let roles = self
            .rules
            .observation
            .association_roles
            .0
            .get(&self.wanted.name)?
            .whole()?;
        Some(
            roles
                .first()
                .zip(self.role.as_ref())
                .is_some_and(|(its, own)| its.same_role(own)),
        )
    }

    /// An IRSA stack does not speak for Pod Identity's trust, so there only the role's absence blocks.
    fn association_fault(&self) -> Option<Fault> {
        let is_for_pod_identity = self.wanted.is_for_pod_identity;
        let fault = self
            .fault_by_pod_identity()
            .filter(|fault| is_for_pod_identity || *fault == Fault::RoleMissing)?;
        let is_likely = is_for_pod_identity || self.current_role.is_some();
        self.association_names_this_role().unwrap_or(is_likely).then_some(fault)
    }

    /// It blocks nothing, but must not go unsaid: `eksctl update iamserviceaccount` does this to a migrated role.
    pub(super) fn is_association_untrusted(&self) -> bool {
        !self.wanted.is_for_pod_identity
            && self.association_names_this_role() == Some(true)
            && matches!(self.fault_by_pod_identity(), Some(Fault::Untrusted(_)))
    }
}
