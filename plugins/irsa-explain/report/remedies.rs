//! The cure for each finding. It is live only where it is sure to be right, and takes nothing away.

use common::arn::RoleArn;
use common::diagnosis::{ROLE_VARIABLE, Via};
use common::inventory::Owner;
use common::report::{Destination, Remedy, remedies};
use common::service_account::ROLE_ANNOTATION;

use super::Wording;
use crate::decide::{Affected, Candidate, Evidence, Fallback, Finding, Item, Link, Problem, Severity};

/// Words the remedy of one finding.
pub(super) struct Cure<'a> {
    pub wording: &'a Wording<'a>,
    pub destination: &'a Destination,
    pub item: &'a Item,
    pub finding: &'a Finding,
}

impl Wording<'_> {
    pub(super) fn remedy(&self, item: &Item, finding: &Finding) -> Remedy {
        let cure = Cure {
            wording: self,
            destination: &self.destinations.home,
            item,
            finding,
        };
        let in_files = self.settings.request.files.as_ref().and_then(|_| cure.in_files());
        in_files.unwrap_or_else(|| cure.remedy())
    }
}

impl Cure<'_> {
    fn remedy(&self) -> Remedy {
        match &self.finding.problem {
            Problem::ServiceAccountMissing { is_needed: false, .. } => {
                Remedy::saying("If the app is gone for good, delete the association.")
            }
            Problem::ServiceAccountMissing {
                candidates,
                pull_secrets,
                ..
            } => self.create_service_account(candidates, pull_secrets),
            Problem::WrongServiceAccount { unused, has_its_name } => self.switch_service_account(unused, *has_its_name),
            Problem::AnnotationMissing {
                evidence: Evidence::OwnToken,
                ..
            } => Remedy::saying("Nothing to do if the pods name the role themselves, as in an AWS config file."),
            Problem::AnnotationMissing {
                candidates,
                works_by_association: true,
                ..
            } => {
                let prose = "The role trusts Pod Identity too. To use that in its place, do this and run again:";
                candidates.iter().fold(self.give_role(candidates, true), |remedy, it| {
                    remedy.and(self.offer_association(prose, &it.role))
                })
            }
            Problem::AssociationMissing {
                roles,
                by_irsa,
                agent,
                is_supported,
            } => self.create_association(roles, by_irsa.as_ref(), *agent, *is_supported),
            Problem::AssociationElsewhere { association, .. } => self.move_association(association),
            Problem::AgentNotReady(nodes) => self.look_at_agent(nodes),
            Problem::AgentProxied(_) => remedies::spare_the_agent(),
            Problem::AnnotationMissing { candidates, .. }
            | Problem::AnnotationMisspelt { candidates, .. }
            | Problem::AnnotationMalformed { candidates } => self.give_role(candidates, true),
            Problem::NoRole { spare, fallback } => self.for_no_role(spare).and(self.ask_instance(fallback)),
            Problem::AddonWithoutRole { addon, policies } => for_addon(addon, policies),
            Problem::BothMechanisms { .. } => {
                Remedy::saying("Once every pod uses the association, remove the annotation.")
                    .comment("If the annotation is right, change the association.")
            }
            Problem::RoleMissing { stack: Some(stack), .. } => self.restore_role(stack),
            Problem::RoleMissing { candidates, .. } => {
                self.give_role(candidates, candidates.iter().all(|it| it.names_it))
            }
            Problem::RoleInexact {
                exact,
                is_of_other_account,
            } => self.give_role(std::slice::from_ref(exact), !is_of_other_account),
            Problem::ProviderMissing(issuer) => self.create_provider(issuer),
            Problem::ProviderAudience { issuer, audience } => self.add_audience(issuer, audience),
            Problem::Untrusted {
                cure, intended, stack, ..
            } => self.mend_trust(cure, intended.is_some(), stack.as_ref()),
            Problem::TargetUntrusted(target) => self.for_target_role(target),
            Problem::TrustTooWide(_) => self.look_at_access(),
            Problem::RoleRemoved { live_role, is_empty } => super::in_files::keep_role(live_role.as_deref(), *is_empty),
            Problem::AgentMissing => self.install_agent(),
            Problem::AgentUnsupported(_) => Remedy::saying(
                "Run it on Linux EC2 nodes. Or give it a role by IRSA, and delete the association, which would win.",
            ),
            Problem::Template(fault) => self.mend_template(fault),
            Problem::Pods { fault, new_pods, .. } => self.replace_pods(fault, *new_pods),
            Problem::StaticKeys { is_optional: true, .. } => Remedy::saying("Nothing to do unless that Secret exists."),
            Problem::StaticKeys { container, .. } => self.remove_keys(container),
            Problem::NeverUsed => Remedy::saying(
                "If the app does call AWS, its SDK may be too old for this mechanism, or its code may set other credentials.",
            ),
            Problem::NoPermissions { stack: Some(stack), .. } => self.restore_policies(stack),
            Problem::NoPermissions { .. } => Remedy::saying("Attach the policies that the app needs."),
            Problem::ActionDenied(denied) => self.for_denial(denied),
            Problem::App(error) => self.for_app(error),
            Problem::StsRefused(_) => self.for_refusal_by_sts(),
        }
    }

    fn create_service_account(&self, candidates: &[Candidate], pull_secrets: &[String]) -> Remedy {
        let create = |candidate: Option<&Candidate>| {
            let annotations = candidate.map(annotations).unwrap_or_default();
            remedies::create_unowned_service_account(self.destination, &self.item.name, &annotations, pull_secrets)
        };
        let lead = Remedy::saying("Create it again. The patch lets a chart that has it upgrade as before:");
        match candidates {
            [only] if only.fault.is_some() => lead
                .run_all(create(Some(only)))
                .comment("Its role does not work yet. Run this again before you restart anything."),
            [] | [_] => self.with_restarts(lead, create(candidates.first()), &self.finding.workloads),
            several => several.iter().fold(
                Remedy::saying("Create it again with one of these roles, then run this again:"),
                |remedy, it| remedy.and(Remedy::new().run_all(create(Some(it))).offered()),
            ),
        }
    }

    fn switch_service_account(&self, unused: &[String], has_its_name: bool) -> Remedy {
        let set = |it: &Affected| {
            self.destination
                .kubectl("set serviceaccount")
                .arg(&it.reference)
                .args(unused.first())
        };
        let remedy = self.edit_templates(
            "If it is meant to run as that one, whose Kubernetes rights it then has too:",
            set,
        );
        if has_its_name { remedy } else { remedy.offered() }
    }

    /// `is_meant` says that the one candidate is more than a guess.
    fn give_role(&self, candidates: &[Candidate], is_meant: bool) -> Remedy {
        let problem = &self.finding.problem;
        let via = self.finding.route.as_ref().map_or(&Via::Annotation, |route| &route.via);
        let give = |candidate: &Candidate| self.commands_to_give(via, candidate);
        let remedy = match candidates {
            [] if matches!(problem, Problem::RoleMissing { .. }) => {
                Remedy::saying("Create the role again under that name, or correct the ARN.")
            }
            [] => Remedy::saying(format!(
                "No role is known to trust it. Set the annotation {ROLE_ANNOTATION} of the ServiceAccount to the ARN of its role."
            )),
            // Another spelling of the same role takes nothing away, whatever else is wrong with it.
            [only] if is_meant && (only.fault.is_none() || matches!(problem, Problem::RoleInexact { .. })) => {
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
        match self.item.owner.as_ref().filter(|_| *via == Via::Annotation) {
            Some(owner) => remedy.comment(format!(
                "It is managed by {owner}. For a lasting fix, {}.",
                remedies::lasting_annotation(owner, only)
            )),
            None => remedy,
        }
    }

    fn commands_to_give(&self, via: &Via, candidate: &Candidate) -> Remedy {
        let role = &candidate.role;
        match via {
            Via::Association { id, .. } => {
                let update = self.on_cluster("eks update-pod-identity-association");
                Remedy::saying("Give the association that role:")
                    .run(update.option("--association-id", id).option("--role-arn", role))
            }
            Via::Template => Remedy::saying(format!("Set {ROLE_VARIABLE} to {role} in the template.")),
            Via::WebhookMap => Remedy::saying(format!(
                "Set its RoleARN to {role} in the ConfigMap pod-identity-webhook, or in the kOps cluster spec. Then restart its pods."
            )),
            Via::Annotation | Via::Pods => self.annotate(candidate),
        }
    }

    fn annotate(&self, candidate: &Candidate) -> Remedy {
        let item = self.item;
        let restarted = if candidate.fault.is_none() {
            self.finding.workloads.as_slice()
        } else {
            &[]
        };
        let is_for_restore = candidate.names_it && candidate.audience.is_none() && candidate.fault.is_none();
        if item.is_applied && is_for_restore && item.owner != Some(Owner::EksAddon) {
            return self.annotate_by_restore(candidate, restarted);
        }
        let annotate = remedies::annotate(self.destination, &item.name, &annotations(candidate));
        let remedy = self.with_restarts(
            Remedy::saying("Annotate it. Only new pods get the role:"),
            vec![annotate],
            restarted,
        );
        if item.is_applied {
            Remedy::saying("After this, the next upgrade may need --force-conflicts.").and(remedy.offered())
        } else {
            remedy
        }
    }

    /// `restore` hands each field back to its manager, so that the next upgrade has no conflict.
    fn annotate_by_restore(&self, candidate: &Candidate, restarted: &[Affected]) -> Remedy {
        let restore = self.destination.plugin("irsa restore").arg(&self.item.name);
        let restore = restore.flag("--from-trust-policies --override-existing-serviceaccounts");
        let role = candidate.role.name();
        if restarted
            .iter()
            .filter_map(|it| it.restart.as_ref())
            .any(|it| it.hazard.is_some())
        {
            let lead = Remedy::saying(format!("Annotate it with {role}, in a way that its manager accepts:"));
            return self.with_restarts(lead, vec![restore.flag("--approve")], restarted);
        }
        Remedy::saying(format!(
            "Annotate it with {role} and restart its pods, in a way that its manager accepts:"
        ))
        .run(restore.flag("--restart --approve"))
    }

    fn for_no_role(&self, spare: &[RoleArn]) -> Remedy {
        let remedy = Remedy::saying(format!(
            "If it needs AWS rights, give it a role: by the annotation {ROLE_ANNOTATION}, or by a Pod Identity association."
        ));
        let offer = |role: &RoleArn| {
            self.offer_association(
                &format!("If {} is meant for it, do this and restart its pods:", role.name()),
                role,
            )
        };
        remedy.and(spare.first().map(offer).unwrap_or_default())
    }

    fn ask_instance(&self, fallback: &Fallback) -> Remedy {
        let Fallback::Unknown(Some(instance)) = fallback else {
            return Remedy::new();
        };
        let describe = self
            .destination
            .aws("ec2 describe-instances")
            .option("--instance-ids", instance);
        Remedy::saying("Pods get the role of their node if its hop limit is over 1, or tokens are optional:").offer(
            describe.option(
                "--query",
                "Reservations[].Instances[].[MetadataOptions,IamInstanceProfile.Arn]",
            ),
        )
    }

    fn on_cluster(&self, verbs: &'static str) -> common::report::Command {
        let eks = &self.wording.destinations.eks;
        self.destination
            .aws(verbs)
            .options("--cluster-name", eks.iter().map(|eks| &eks.name))
    }

    fn for_refusal_by_sts(&self) -> Remedy {
        let is_earlier = |it: &Finding| {
            it.route == self.finding.route && it.problem.link() < Link::Agent && it.severity > Severity::Note
        };
        if self.item.findings.iter().any(is_earlier) {
            return Remedy::saying("Fix the earlier link, then run this again.");
        }
        Remedy::saying("STS gives the same answer for a role that is missing and for one that does not trust the token.")
            .comment("Check the conditions of the trust policy, and that STS can reach the issuer. A change takes some seconds to count.")
    }
}

fn for_addon(addon: &str, policies: &[String]) -> Remedy {
    let policies = if policies.is_empty() {
        "its rights".to_owned()
    } else {
        policies.join(" and ")
    };
    Remedy::saying(format!("Nothing to do if the role of the nodes has {policies}.")).comment(format!(
        "Otherwise make a role with that, and give it to {addon} with aws eks update-addon --pod-identity-associations."
    ))
}

pub(super) fn annotations(candidate: &Candidate) -> Vec<(&'static str, String)> {
    remedies::role_annotations(&candidate.role, candidate.audience.as_deref())
}
