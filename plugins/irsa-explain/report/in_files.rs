//! With `-f`: where in the files a finding is, and what to change there. Nothing is applied yet, so no remedy has a
//! command for the cluster.

use common::chain::{Refusal, TrustCure};
use common::diagnosis::{ROLE_VARIABLE, TOKEN_VARIABLE, TemplateFault, VariableCure, Via};
use common::finding::Location;
use common::input::manifests::{Lines, Manifests};
use common::inventory::MisplacedKey;
use common::report::{Remedy, some_names};
use common::service_account::{ROLE_ANNOTATION, TOKEN_FILE};

use super::remedies::Cure;
use crate::decide::{Candidate, Evidence, Finding, Item, Problem};

/// A fault of an object that is only in the cluster goes to the nearest one that the files have.
pub(super) fn location(files: &Manifests, item: &Item, finding: &Finding) -> Option<Location> {
    let affected = finding.workloads.iter().map(|it| &it.reference).chain(&item.workloads);
    let workload = affected
        .into_iter()
        .find_map(|it| files.lines_of_workload(&item.name.namespace, it));
    let is_in_template = finding.route.as_ref().is_some_and(|it| it.via == Via::Template);
    let in_workload = workload.and_then(|lines| match &finding.problem {
        Problem::Template(TemplateFault::Container { name, .. })
        | Problem::StaticKeys { container: name, .. }
        | Problem::AgentProxied(name) => Some(lines.of_container(name)),
        Problem::AnnotationMisspelt {
            is_on_workload: true, ..
        } => Some(lines.of_role()),
        Problem::Template(_) | Problem::WrongServiceAccount { .. } | Problem::AgentUnsupported(_) => {
            Some(lines.of_service_account_name())
        }
        Problem::ServiceAccountMissing { .. }
        | Problem::AnnotationMissing { .. }
        | Problem::RoleRemoved { .. }
        | Problem::AssociationMissing { .. }
        | Problem::AssociationElsewhere { .. }
        | Problem::AnnotationMisspelt { .. }
        | Problem::AnnotationMalformed { .. }
        | Problem::NoRole { .. }
        | Problem::AddonWithoutRole { .. }
        | Problem::BothMechanisms { .. }
        | Problem::RoleMissing { .. }
        | Problem::RoleInexact { .. }
        | Problem::ProviderMissing(_)
        | Problem::ProviderAudience { .. }
        | Problem::Untrusted { .. }
        | Problem::TargetUntrusted(_)
        | Problem::TrustTooWide(_)
        | Problem::AgentMissing
        | Problem::AgentNotReady(_)
        | Problem::Pods { .. }
        | Problem::NeverUsed
        | Problem::NoPermissions { .. }
        | Problem::ActionDenied(_)
        | Problem::StsRefused(_)
        | Problem::App(_) => is_in_template.then(|| lines.of_service_account_name()),
    });
    in_workload
        .or_else(|| files.lines_of_service_account(&item.name).map(Lines::of_role))
        .or_else(|| workload.map(Lines::of_service_account_name))
}

impl Cure<'_> {
    /// `None` where the usual remedy serves, since it has no command for the cluster.
    pub(super) fn in_files(&self) -> Option<Remedy> {
        let name = &self.item.name;
        let prose = match &self.finding.problem {
            Problem::ServiceAccountMissing { .. } => format!(
                "Add the ServiceAccount {name} to the files, or correct serviceAccountName. In a chart, see serviceAccount.create and serviceAccount.name."
            ),
            Problem::WrongServiceAccount { unused, .. } => format!(
                "If it is meant to have that role, set serviceAccountName to {}.",
                unused.join(" or ")
            ),
            Problem::AnnotationMissing {
                evidence: Evidence::OwnToken,
                ..
            } => return None,
            Problem::AnnotationMisspelt { key, candidates, .. } => self.move_key(key, candidates),
            Problem::AnnotationMissing { candidates, .. } | Problem::AnnotationMalformed { candidates } => {
                self.set_role(candidates)
            }
            Problem::RoleMissing { stack: Some(stack), .. } => format!(
                "Bring the role back from its stack {}, with the command irsa restore.",
                stack.name
            ),
            Problem::RoleMissing { .. } | Problem::RoleInexact { .. }
                if self.finding.route.as_ref().is_some_and(|it| it.is_pod_identity()) =>
            {
                return None;
            }
            Problem::RoleMissing { candidates, .. } => {
                format!("{} Or create the role first.", self.set_role(candidates))
            }
            Problem::RoleInexact { exact, .. } => self.set_role(std::slice::from_ref(exact)),
            Problem::Untrusted {
                refusal,
                cure,
                intended,
                stack,
            } => {
                let in_iam = match cure {
                    TrustCure::Retrust { source, .. } => Remedy::saying(format!(
                        "The command irsa retrust --from https://{} carries the grants of the role over.",
                        source.issuer
                    )),
                    _ => self.mend_trust(cure, intended.is_some(), stack.as_ref()),
                };
                return Some(rename_for(refusal).and(in_iam));
            }
            Problem::TrustTooWide(_) => {
                "The command irsa access shows who can get the role, and how to narrow that.".to_owned()
            }
            Problem::Template(TemplateFault::Container {
                name,
                cure: Some(VariableCure::LeaveToWebhook(variables)),
                ..
            }) => {
                format!(
                    "Remove {} from container {name}. The webhook sets them.",
                    some_names(variables)
                )
            }
            Problem::Template(TemplateFault::Container {
                name,
                cure: Some(VariableCure::AddTokenFile),
                ..
            }) => {
                format!("Set {TOKEN_VARIABLE} to {TOKEN_FILE} in container {name}.")
            }
            Problem::StaticKeys {
                container,
                is_optional: false,
            } => {
                format!(
                    "If the role can do all that the keys do, remove AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY from container {container}."
                )
            }
            Problem::ActionDenied(denied) if denied.stack.is_some() => {
                return Some(self.for_denial(&crate::decide::DeniedAction {
                    stack: None,
                    ..(**denied).clone()
                }));
            }
            Problem::AgentNotReady(_) => "Choose a node that has the Pod Identity agent.".to_owned(),
            Problem::RoleRemoved { .. }
            | Problem::AssociationMissing { .. }
            | Problem::AssociationElsewhere { .. }
            | Problem::NoRole { .. }
            | Problem::AddonWithoutRole { .. }
            | Problem::BothMechanisms { .. }
            | Problem::ProviderMissing(..)
            | Problem::ProviderAudience { .. }
            | Problem::TargetUntrusted(..)
            | Problem::AgentMissing
            | Problem::AgentUnsupported(..)
            | Problem::AgentProxied(..)
            | Problem::Pods { .. }
            | Problem::NeverUsed
            | Problem::Template(TemplateFault::PodsAreInvalid(_) | TemplateFault::Container { cure: None, .. })
            | Problem::StaticKeys { is_optional: true, .. }
            | Problem::ActionDenied(_)
            | Problem::NoPermissions { .. }
            | Problem::StsRefused(..)
            | Problem::App(..) => return None,
        };
        Some(Remedy::saying(prose))
    }

    fn set_role(&self, candidates: &[Candidate]) -> String {
        let roles: Vec<_> = candidates.iter().map(|it| it.role.to_string()).collect();
        let role = if roles.is_empty() {
            "the ARN of its role".to_owned()
        } else {
            roles.join(" or ")
        };
        match self.finding.route.as_ref().map(|it| &it.via) {
            Some(Via::Template) => format!("Set {ROLE_VARIABLE} to {role} in the template."),
            Some(Via::WebhookMap) => format!("Set its RoleARN to {role} in the ConfigMap pod-identity-webhook."),
            _ => format!(
                "Set {ROLE_ANNOTATION} to {role} under metadata.annotations of the ServiceAccount. In a chart, that is serviceAccount.annotations."
            ),
        }
    }

    fn move_key(&self, key: &MisplacedKey, candidates: &[Candidate]) -> String {
        format!("Remove {} from there. {}", key.key, self.set_role(candidates))
    }
}

fn rename_for(refusal: &Refusal) -> Remedy {
    let Refusal::OtherSubject(values) = refusal else {
        return Remedy::saying("Check that the file names the right role. If it does, the change is in IAM.");
    };
    let trusted = some_names(values.iter().map(|it| Refusal::plain_subject(it)));
    Remedy::saying(format!(
        "If it is meant to be {trusted}, correct its name or namespace in the file. In a chart, that is serviceAccount.name. Otherwise the change is in IAM."
    ))
}

pub(super) fn keep_role(live_role: Option<&str>, is_empty: bool) -> Remedy {
    let role = live_role.unwrap_or("the ARN of its role");
    Remedy::saying(format!("Set {ROLE_ANNOTATION} to {role} under metadata.annotations.")).comment(if is_empty {
        "In a chart, a value was not given. If it needs no role, leave the annotation out."
    } else {
        "If it needs no role any more, add --ignore role-removed."
    })
}
