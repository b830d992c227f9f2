//! The remedies that change a role or its provider.

use common::arn::RoleArn;
use common::chain::TrustCure;
use common::issuer::Issuer;
use common::report::{Destination, Remedy, remedies};

use super::remedies::Cure;
use crate::decide::StackOf;

impl Cure<'_> {
    fn role(&self) -> Option<&RoleArn> {
        self.finding.route.as_ref()?.role.as_ref()
    }

    pub(super) fn destination_of(&self, role: &RoleArn) -> &Destination {
        self.wording.destinations.of(role)
    }

    pub(super) fn look_at_access(&self) -> Remedy {
        let access = self
            .destination
            .plugin("irsa access")
            .args(self.role().map(RoleArn::name));
        Remedy::saying("This shows who can get the role, and a policy for only those that use it:").offer(access)
    }

    pub(super) fn create_provider(&self, issuer: &Issuer) -> Remedy {
        let destination = self.role().map_or(self.destination, |role| self.destination_of(role));
        let eks = self.wording.destinations.eks.as_ref();
        remedies::create_provider(
            destination,
            eks.filter(|_| std::ptr::eq(destination, self.destination)),
            issuer,
        )
    }

    pub(super) fn add_audience(&self, issuer: &Issuer, audience: &str) -> Remedy {
        let add = |role: &RoleArn| remedies::add_audience(self.destination_of(role), &role.account(), issuer, audience);
        self.role().map(add).unwrap_or_default()
    }

    pub(super) fn mend_trust(&self, cure: &TrustCure, is_intended: bool, stack: Option<&StackOf>) -> Remedy {
        let Some(role) = self.role() else { return Remedy::new() };
        let lasting = match stack {
            Some(stack) => format!(
                "The stack {} made the role, so somebody may have changed it on purpose.",
                stack.name
            ),
            None => "If Terraform or the like manages the role, make the same change there, or its next run undoes it."
                .to_owned(),
        };
        let lead = Remedy::saying(format!(
            "This lets exactly {} use the role, and keeps all others as they are. {lasting}",
            self.item.name
        ));
        let doubt = "An annotation proves no right to a role, and the policy does not name this namespace on this cluster. \
            Check with the owner of the role, or remove the annotation. To grant it:";
        let remedy = remedies::mend_trust(self.destination_of(role), role, cure, lead, doubt);
        if is_intended {
            Remedy::saying("Nothing to do, unless its pods need the role themselves.").and(remedy.offered())
        } else {
            remedy
        }
    }

    pub(super) fn for_target_role(&self, target: &RoleArn) -> Remedy {
        Remedy::saying(
            "Let the first role assume the target role, with sts:AssumeRole and sts:TagSession. To see the policy:",
        )
        .offer(remedies::show_trust(self.destination_of(target), target))
    }

    pub(super) fn restore_role(&self, stack: &StackOf) -> Remedy {
        self.restore_from(stack, "the role", false)
    }

    pub(super) fn restore_policies(&self, stack: &StackOf) -> Remedy {
        self.restore_from(stack, "any policy that was taken from the role", true)
    }

    fn restore_from(&self, stack: &StackOf, what: &str, checks_policies: bool) -> Remedy {
        let Some(name) = &stack.service_account else {
            return Remedy::saying(format!(
                "Create {what} as the template of the stack {} has it.",
                stack.name
            ));
        };
        let restore = self.destination.plugin("irsa restore").arg(name);
        Remedy::saying(format!(
            "This prints the commands that bring back {what}, from its stack:"
        ))
        .offer(restore.flag_if(checks_policies, "--check-policies"))
    }
}
