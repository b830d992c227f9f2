//! The cure for each finding. It is live only where it is sure to be right, and takes nothing away.

use common::arn::RoleArn;
use common::inventory::{Denial, Owner};
use common::report::{Command, Destination, Remedy, remedies};
use common::service_account::{ROLE_ANNOTATION, TOKEN_FILE};
use serde_json::json;

use super::Wording;
use crate::decide::{AGENT, Candidate, Finding, Item, Problem, Sign, StackOf, VariableCure, Via};

const ROLE_VARIABLE: &str = "AWS_ROLE_ARN";
const TOKEN_VARIABLE: &str = "AWS_WEB_IDENTITY_TOKEN_FILE";

impl Wording<'_> {
    pub(super) fn remedy(&self, item: &Item, finding: &Finding) -> Remedy {
        let (connection, workloads) = (&self.sources.connection, &finding.workloads);
        let role = finding.route.as_ref().and_then(|route| route.role.as_ref());
        let in_its_account = role.map_or(&connection.destination, |role| self.destination_of(role));
        match &finding.problem {
            Problem::ServiceAccountMissing { is_needed: false, .. } => Remedy::saying("If the app is gone for good, delete the association."),
            Problem::ServiceAccountMissing { candidates, pull_secrets, .. } => self.create_service_account(item, finding, candidates, pull_secrets),
            Problem::WrongServiceAccount { unused, has_its_name } => {
                let set = |it: &crate::decide::Affected| connection.destination.kubectl("set serviceaccount").arg(&it.reference).args(unused.first());
                let remedy = self.edit_templates("If it is meant to run as that one, whose Kubernetes rights it then has too:", item, workloads, set);
                if *has_its_name { remedy } else { remedy.offered() }
            }
            Problem::AnnotationMissing { sign: Sign::OwnToken, .. } => Remedy::saying("Nothing to do if the pods name the role themselves, as in an AWS config file."),
            Problem::AnnotationMissing { candidates, .. } | Problem::AnnotationMisspelt { candidates, .. } | Problem::AnnotationMalformed { candidates } => {
                self.give_role(item, finding, candidates, true)
            }
            Problem::NoRole { spare, .. } => self.for_no_role(item, spare),
            Problem::AddonWithoutRole { addon, policies } => {
                let policies = if policies.is_empty() { "its rights".to_owned() } else { policies.join(" and ") };
                Remedy::saying(format!("Nothing to do if the role of the nodes has {policies}."))
                    .comment(format!("Otherwise make a role with that, and give it to {addon} with aws eks update-addon --pod-identity-associations."))
            }
            Problem::BothMechanisms { .. } => Remedy::saying("Once every pod uses the association, remove the annotation. If the annotation is right, change the association."),
            Problem::RoleMissing { stack: Some(stack), .. } => self.restore_from_stack(stack, "the role", false),
            Problem::RoleMissing { candidates, .. } => self.give_role(item, finding, candidates, candidates.iter().all(|it| it.names_it)),
            Problem::RoleInexact { exact, is_of_other_account } => {
                self.give_role(item, finding, std::slice::from_ref(exact), !is_of_other_account)
            }
            Problem::ProviderMissing(issuer) => remedies::create_provider(in_its_account, connection.eks.as_ref().filter(|_| std::ptr::eq(in_its_account, &connection.destination)), issuer),
            Problem::ProviderAudience { issuer, audience } => role.map(|role| remedies::add_audience(in_its_account, &role.account(), issuer, audience)).unwrap_or_default(),
            Problem::Untrusted { .. } => role.map(|role| self.for_trust(item, &finding.problem, role)).unwrap_or_default(),
            Problem::TargetUntrusted(target) => Remedy::saying("Let the first role assume the target role, with sts:AssumeRole and sts:TagSession. To see the policy:")
                .offer(remedies::show_trust(self.destination_of(target), target)),
            Problem::TrustTooWide => Remedy::saying("Add a condition on the subject to its trust policy, with each ServiceAccount that uses the role."),
            Problem::AgentMissing => {
                let create = connection.destination.aws("eks create-addon").options("--cluster-name", connection.eks.iter().map(|eks| &eks.name));
                Remedy::saying("Install it. Pods need no restart for that:").run(create.option("--addon-name", AGENT))
            }
            Problem::AgentUnsupported(_) => Remedy::saying("Run it on Linux EC2 nodes. Or give it a role by IRSA, and delete the association, which would win."),
            Problem::NotInjected | Problem::StaleRole { .. } => self.for_stale_pods(item, finding),
            Problem::HalfSet { container, cure: Some(cure), .. } => {
                let (prose, changes) = match cure {
                    VariableCure::LeaveToWebhook => ("Leave both variables to the webhook:", vec![format!("{ROLE_VARIABLE}-"), format!("{TOKEN_VARIABLE}-")]),
                    VariableCure::AddTokenFile => ("Point it to the token that the webhook mounts:", vec![format!("{TOKEN_VARIABLE}={TOKEN_FILE}")]),
                };
                self.edit_templates(prose, item, workloads, |it| self.set_variables(it, container, &changes))
            }
            Problem::HalfSet { .. } => Remedy::saying(format!("Remove {ROLE_VARIABLE} and {TOKEN_VARIABLE} from the template, and put the role in the annotation {ROLE_ANNOTATION} of the ServiceAccount.")),
            Problem::StaticKeys { is_optional: true, .. } => Remedy::saying("Nothing to do unless that Secret exists."),
            Problem::StaticKeys { container, .. } => {
                let changes = ["AWS_ACCESS_KEY_ID-", "AWS_SECRET_ACCESS_KEY-", "AWS_SESSION_TOKEN-"].map(str::to_owned);
                self.edit_templates("If the role can do all that the keys do, remove them:", item, workloads, |it| self.set_variables(it, container, &changes)).offered()
            }
            Problem::NeverUsed => Remedy::saying("If the app does call AWS, its SDK may be too old for this mechanism, or its code may set other credentials."),
            Problem::NoPermissions { stack: Some(stack), .. } => self.restore_from_stack(stack, "any policy that was taken from the role", true),
            Problem::NoPermissions { .. } => Remedy::saying("Attach the policies that the app needs."),
            Problem::ActionDenied { role, denial, stack } => self.for_denial(role, denial, stack.as_ref()),
            Problem::StsRefused(_) if item.findings.iter().any(|it| it.route == finding.route && it.problem.code().link() < crate::decide::Link::Agent && it.severity > crate::decide::Severity::Note) => {
                Remedy::saying("Fix the earlier link, then run this again.")
            }
            Problem::StsRefused(_) => Remedy::saying("STS gives the same answer for a role that is missing and for one that does not trust the token.")
                .comment("Check the conditions of the trust policy, and that STS can reach the issuer. A change takes some seconds to count."),
        }
    }

    fn destination_of(&self, role: &RoleArn) -> &Destination {
        self.sources.destination(&role.account().id)
    }

    fn create_service_account(
        &self,
        item: &Item,
        finding: &Finding,
        candidates: &[Candidate],
        pull_secrets: &[String],
    ) -> Remedy {
        let create = |candidate: Option<&Candidate>| {
            let annotations = candidate.map(annotations).unwrap_or_default();
            remedies::create_service_account(
                &self.sources.connection.destination,
                &item.name,
                &annotations,
                pull_secrets,
            )
        };
        let lead = Remedy::saying("Create it again. A chart that wants to create it needs it deleted first:");
        match candidates {
            [] => self.with_restarts(lead, vec![create(None)], item, &finding.workloads),
            [only] if only.fault.is_none() => {
                self.with_restarts(lead, vec![create(Some(only))], item, &finding.workloads)
            }
            [only] => lead
                .run(create(Some(only)))
                .comment("Its role does not work yet. Run this again before you restart anything."),
            several => several.iter().fold(
                Remedy::saying("Create it again with one of these roles, then run this again:"),
                |remedy, it| remedy.offer(create(Some(it))),
            ),
        }
    }

    /// `is_meant` says that the one candidate is more than a guess.
    fn give_role(&self, item: &Item, finding: &Finding, candidates: &[Candidate], is_meant: bool) -> Remedy {
        let via = finding.route.as_ref().map_or(&Via::Annotation, |route| &route.via);
        let give = |candidate: &Candidate| self.commands_to_give(item, finding, via, candidate);
        let remedy = match candidates {
            [] if matches!(finding.problem, Problem::RoleMissing { .. }) => {
                Remedy::saying("Create the role again under that name, or correct the ARN.")
            }
            [] => Remedy::saying(format!(
                "No role is known to trust it. Set the annotation {ROLE_ANNOTATION} of the ServiceAccount to the ARN of its role."
            )),
            // Another spelling of the same role takes nothing away, whatever else is wrong with it.
            [only] if is_meant && (only.fault.is_none() || matches!(finding.problem, Problem::RoleInexact { .. })) => {
                give(only)
            }
            [only] => Remedy::saying("If that role is the right one, do this and run again:").and(give(only).offered()),
            several => several
                .iter()
                .fold(Remedy::saying("Choose one of these roles."), |remedy, it| {
                    remedy.and(give(it).offered())
                }),
        };
        let only = candidates.first().filter(|_| candidates.len() == 1).map(|it| &it.role);
        match item.owner.as_ref().filter(|_| *via == Via::Annotation) {
            Some(owner) => remedy.comment(format!(
                "It is managed by {owner}. For a lasting fix, {}.",
                remedies::lasting_annotation(owner, only)
            )),
            None => remedy,
        }
    }

    fn commands_to_give(&self, item: &Item, finding: &Finding, via: &Via, candidate: &Candidate) -> Remedy {
        let (connection, role) = (&self.sources.connection, &candidate.role);
        let restarts = if candidate.fault.is_none() {
            finding.workloads.as_slice()
        } else {
            &[]
        };
        match via {
            Via::Association { id, .. } => {
                let update = connection.destination.aws("eks update-pod-identity-association");
                let update = update.options("--cluster-name", connection.eks.iter().map(|eks| &eks.name));
                Remedy::saying("Give the association that role:")
                    .run(update.option("--association-id", id).option("--role-arn", role))
            }
            Via::Template => Remedy::saying(format!("Set {ROLE_VARIABLE} to {role} in the template.")),
            Via::WebhookMap => Remedy::saying(format!(
                "Set its RoleARN to {role} in the ConfigMap pod-identity-webhook, or in the kOps cluster spec. Then restart its pods."
            )),
            // `restore` hands the field back to its manager, so that the next upgrade has no conflict.
            _ if item.is_applied
                && candidate.names_it
                && candidate.audience.is_none()
                && candidate.fault.is_none()
                && item.owner != Some(Owner::EksAddon) =>
            {
                let restore = connection.destination.plugin("irsa restore").arg(&item.name);
                let restore =
                    restore.flag("--from-trust-policies --override-existing-serviceaccounts --restart --approve");
                Remedy::saying(format!(
                    "Annotate it with {} and restart its pods, in a way that its manager accepts:",
                    role.name()
                ))
                .run(restore)
            }
            _ => {
                let annotate = remedies::annotate(&connection.destination, &item.name, &annotations(candidate));
                let remedy = self.with_restarts(
                    Remedy::saying("Annotate it. Only new pods get the role:"),
                    vec![annotate],
                    item,
                    restarts,
                );
                if item.is_applied {
                    Remedy::saying("After this, the next upgrade may need --force-conflicts.").and(remedy.offered())
                } else {
                    remedy
                }
            }
        }
    }

    fn for_no_role(&self, item: &Item, spare: &[RoleArn]) -> Remedy {
        let connection = &self.sources.connection;
        let remedy = Remedy::saying(format!(
            "If it needs AWS rights, give it a role: by the annotation {ROLE_ANNOTATION}, or by a Pod Identity association."
        ));
        match connection.eks.as_ref().zip(spare.first()) {
            Some((eks, role)) => remedy
                .comment(format!(
                    "If {} is meant for it, do this and restart its pods:",
                    role.name()
                ))
                .offer(remedies::create_association(
                    &connection.destination,
                    eks,
                    &item.name,
                    role,
                )),
            None => remedy,
        }
    }

    fn for_trust(&self, item: &Item, problem: &Problem, role: &RoleArn) -> Remedy {
        let Problem::Untrusted {
            cure, excuse, stack, ..
        } = problem
        else {
            return Remedy::new();
        };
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
            item.name
        ));
        let doubt = "An annotation proves no right to a role, and the policy does not name this namespace on this cluster. Check with the owner of the role, or remove the annotation. To grant it:";
        let remedy = remedies::mend_trust(self.destination_of(role), role, cure, lead, doubt);
        if excuse.is_some() {
            Remedy::saying("Nothing to do, unless its pods need the role themselves.").and(remedy.offered())
        } else {
            remedy
        }
    }

    fn restore_from_stack(&self, stack: &StackOf, what: &str, checks_policies: bool) -> Remedy {
        let Some(name) = &stack.service_account else {
            return Remedy::saying(format!(
                "Create {what} as the template of the stack {} has it.",
                stack.name
            ));
        };
        let restore: Command = self.sources.connection.destination.plugin("irsa restore").arg(name);
        Remedy::saying(format!(
            "This prints the commands that bring back {what}, from its stack:"
        ))
        .offer(restore.flag_if(checks_policies, "--check-policies"))
    }

    fn for_denial(&self, role: &RoleArn, denial: &Denial, stack: Option<&StackOf>) -> Remedy {
        let from_stack = stack
            .map(|stack| self.restore_from_stack(stack, "any policy that was taken from the role", true))
            .unwrap_or_default();
        from_stack.and(match &denial.resource {
            _ if denial.is_by_organization => Remedy::saying("Ask whoever manages the organization. No change to the role helps."),
            _ if denial.is_by_boundary => Remedy::saying("The boundary must allow it too. Ask whoever set it."),
            _ if denial.is_explicit => Remedy::saying("Find the Deny among the policies of the role. No Allow outranks it."),
            None => Remedy::saying("A policy may allow it on some resources only. Run this again with --resource."),
            Some(resource) => {
                let policy = json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": denial.action, "Resource": resource}]});
                // A policy of the same name would be replaced, so the name is made from what it grants.
                let words = format!("{}-{}", denial.action, resource.rsplit(':').next().unwrap_or_default());
                let name: String = words.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(120).collect();
                let put = self.destination_of(role).aws("iam put-role-policy").option("--role-name", role.name());
                Remedy::saying("If the role should have this right:").offer(put.option("--policy-name", name).option_json("--policy-document", &policy))
            }
        })
    }
}

fn annotations(candidate: &Candidate) -> Vec<(&'static str, String)> {
    remedies::role_annotations(&candidate.role, candidate.audience.as_deref())
}
