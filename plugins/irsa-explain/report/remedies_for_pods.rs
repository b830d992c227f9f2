//! The remedies that replace pods, or change their template.

use common::diagnosis::{
    InvalidPod, PodCredentials, PodFault, ROLE_VARIABLE, TOKEN_VARIABLE, TemplateFault, VariableCure,
};
use common::report::{Command, Remedy, restarts};
use common::service_account::{ROLE_ANNOTATION, TOKEN_FILE};

use super::remedies::Cure;
use crate::decide::{Affected, WouldNewPodsWork};

impl Cure<'_> {
    /// `first` are the steps that must succeed before any pod is replaced.
    pub(super) fn with_restarts(&self, lead: Remedy, first: Vec<Command>, workloads: &[Affected]) -> Remedy {
        let restarts: Vec<_> = workloads.iter().filter_map(|it| it.restart.as_ref()).collect();
        restarts::after_steps(self.destination, &self.item.name.namespace, lead, first, &restarts)
    }

    /// New pods must not get less than the old ones have.
    pub(super) fn replace_pods(&self, fault: &PodFault, new_pods: WouldNewPodsWork) -> Remedy {
        let is_association_gone = *fault == PodFault::Replaced(PodCredentials::PodIdentity);
        if is_association_gone && self.finding.route.is_none() {
            return Remedy::saying("Create the association again, and the pods work without a restart.")
                .comment("Or give the ServiceAccount a role by IRSA, and run this again.");
        }
        let may_work_now = !is_association_gone && matches!(fault, PodFault::Replaced(_) | PodFault::StillOnIrsa(_));
        let workloads = &self.finding.workloads;
        let is_any_safe = workloads
            .iter()
            .filter_map(|it| it.restart.as_ref())
            .any(|it| it.hazard.is_none());
        let restarts = |lead| self.with_restarts(lead, Vec::new(), workloads);
        let or_again = if is_association_gone {
            Remedy::saying(
                "If the association was not meant to go, create it again. The pods then need no restart. Otherwise they go back to IRSA.",
            )
        } else {
            Remedy::new()
        };
        or_again.and(match new_pods {
            WouldNewPodsWork::No => Remedy::saying(
                "Do not restart yet: new pods would not work. Fix the earlier link, then run this again.",
            ),
            WouldNewPodsWork::Unknown if may_work_now => restarts(Remedy::saying(
                "The new role could not be checked. If you are sure of it:",
            ))
            .offered(),
            WouldNewPodsWork::Yes | WouldNewPodsWork::Unknown if is_any_safe => {
                restarts(Remedy::saying("Only new pods get the role."))
            }
            WouldNewPodsWork::Yes | WouldNewPodsWork::Unknown => restarts(Remedy::new()),
        })
    }

    pub(super) fn mend_template(&self, fault: &TemplateFault) -> Remedy {
        match fault {
            TemplateFault::Container {
                name,
                cure: Some(VariableCure::LeaveToWebhook(variables)),
                ..
            } => {
                let changes: Vec<_> = variables.iter().map(|variable| format!("{variable}-")).collect();
                self.set_variables("Leave its variables to the webhook:", name, &changes)
            }
            TemplateFault::Container {
                name,
                cure: Some(VariableCure::AddTokenFile),
                ..
            } => self.set_variables(
                "Point it to the token that the webhook mounts:",
                name,
                &[format!("{TOKEN_VARIABLE}={TOKEN_FILE}")],
            ),
            TemplateFault::Container { cure: None, .. } => Remedy::saying(format!(
                "Remove {ROLE_VARIABLE}, {TOKEN_VARIABLE} and any volume with the name of a token of the webhook from the template. \
                The role belongs in the annotation {ROLE_ANNOTATION} of the ServiceAccount, or in an association."
            )),
            TemplateFault::PodsAreInvalid(InvalidPod::ClashingMount { .. }) => {
                Remedy::saying("Remove that mount from the template, or move it. Restart nothing until then.")
            }
            TemplateFault::PodsAreInvalid(InvalidPod::TokenLastsTooLong) => Remedy::saying(
                "Set eks.amazonaws.com/token-expiration to 86400, or remove it. Restart nothing until then.",
            ),
        }
    }

    pub(super) fn remove_keys(&self, container: &str) -> Remedy {
        let changes = ["AWS_ACCESS_KEY_ID-", "AWS_SECRET_ACCESS_KEY-", "AWS_SESSION_TOKEN-"].map(str::to_owned);
        self.set_variables(
            "If the role can do all that the keys do, remove them:",
            container,
            &changes,
        )
        .offered()
    }

    pub(super) fn set_variables(&self, prose: &str, container: &str, changes: &[String]) -> Remedy {
        let set = |it: &Affected| {
            self.destination
                .kubectl("set env")
                .arg(&it.reference)
                .option("-c", container)
                .args(changes)
        };
        self.edit_templates(prose, set)
    }

    /// A command for each template. Where a tool manages one, a change by hand would block or be undone by its next run.
    pub(super) fn edit_templates(&self, prose: &str, edit: impl Fn(&Affected) -> Command) -> Remedy {
        let mut remedy = Remedy::saying(prose);
        for workload in &self.finding.workloads {
            let (reference, command) = (
                &workload.reference,
                edit(workload).option("-n", &self.item.name.namespace),
            );
            let hazard = workload
                .restart
                .as_ref()
                .and_then(|it| Some(restarts::held_back(it.hazard.as_ref()?, reference)));
            remedy = match (&workload.owner, hazard) {
                _ if !workload.is_editable => {
                    remedy.comment(format!("The spec of {reference} cannot be changed here. Change it where it is defined."))
                }
                (Some(owner), _) => remedy
                    .comment(format!("Make the change in {owner} which manages {reference}. By hand, it may conflict with the next upgrade:"))
                    .offer(command),
                (None, Some(warning)) => remedy.and(warning).offer(command),
                (None, None) => remedy.run(command),
            };
        }
        remedy
    }
}
