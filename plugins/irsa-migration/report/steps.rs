//! The commands of each step, and of the way back.

use common::arn::RoleArn;
use common::diagnosis::{Renewal, Restart};
use common::inventory::Owner;
use common::report::{Command, Remedy, associations, remedies, restarts, some_names};
use common::service_account::ROLE_ANNOTATION;
use serde_json::{Value, json};

use super::Wording;
use crate::decide::{AddonSetup, Doubt, Item, PolicyChange, Rollback, Step, TrustRemoval};

impl Wording<'_> {
    pub(super) fn step(&self, item: &Item) -> Remedy {
        let Some(step) = &item.step else { return Remedy::new() };
        let remedy = match step {
            Step::Trust(Some(change)) => self.let_role_trust(item, change),
            Step::Trust(None) => {
                let prose = "No statement can be added safely, for a Deny, an exclusion or a deleted principal. Let the role trust pods.eks.amazonaws.com by hand:";
                item.role
                    .iter()
                    .map(|role| remedies::show_trust(self.destination, role))
                    .fold(Remedy::saying(prose), Remedy::offer)
            }
            Step::Associate { installs_agent } => self.associate(item, *installs_agent),
            Step::Restart(all) => {
                let lead = Remedy::saying("Only new pods use the association.");
                restarts::after_steps(
                    self.destination,
                    &item.name.namespace,
                    lead,
                    Vec::new(),
                    &Vec::from_iter(all),
                )
            }
            Step::RemoveIrsa { has_annotation, trust } => self.remove_irsa(item, *has_annotation, trust),
            Step::AfterAnother => Remedy::saying(
                "The step of another ServiceAccount writes the same trust policy. Take that, and run this again.",
            ),
        };
        match &item.doubt {
            Some(doubt) => Remedy::saying(why_not_yet(doubt)).and(remedy.offered()),
            None => remedy,
        }
    }

    pub(super) fn rollback(&self, item: &Item) -> Remedy {
        let remedy = match &item.rollback {
            None => Remedy::new(),
            Some(Rollback::OnlyForTarget) => Remedy::saying("For the way back, name it alone as a target."),
            Some(Rollback::Untrust(change)) => {
                Remedy::saying("Remove its statement for Pod Identity:").run(self.write(change))
            }
            Some(Rollback::Dissociate { id, restarts }) => self.dissociate(item, id, restarts),
        };
        if item.doubt == Some(Doubt::Gaps) {
            remedy.offered()
        } else {
            remedy
        }
    }

    fn write(&self, PolicyChange { role, policy }: &PolicyChange) -> Command {
        remedies::set_trust_policy(self.destination, role, policy)
    }

    fn let_role_trust(&self, item: &Item, change: &PolicyChange) -> Remedy {
        remedies::about_the_quota(&change.policy)
            .comment(format!(
                "This adds one statement, which allows pods.eks.amazonaws.com sts:AssumeRole and sts:TagSession for exactly {} on {}. No pod changes.",
                item.name, self.eks.name
            ))
            .comment(who_keeps_the_role(item))
            .run(self.write(change))
    }

    fn associate(&self, item: &Item, installs_agent: bool) -> Remedy {
        let Some(role) = &item.role else { return Remedy::new() };
        let install = associations::install_agent(self.destination, self.eks)
            .into_iter()
            .filter(|_| installs_agent);
        let lead = Remedy::saying(match installs_agent {
            true => "Install the agent, and create the association. From then on, each new pod uses Pod Identity.",
            false => "Create the association. From then on, each new pod uses Pod Identity.",
        });
        let Some(addon) = &item.owners.addon else {
            let create = remedies::create_association(self.destination, self.eks, &item.name, role);
            return lead
                .comment("If Terraform or the like manages the cluster, create it there.")
                .run_all(install.chain([create, associations::pause()]));
        };
        let lead = lead.comment(format!(
            "It belongs to the add-on {}, whose pods EKS may replace at once.",
            addon.name
        ));
        self.with_addon(
            addon,
            lead.run_all(install.chain(self.update_addon(item, addon, Some(role), addon.irsa_role.as_ref()))),
        )
    }

    fn dissociate(&self, item: &Item, id: &str, all: &[Restart]) -> Remedy {
        let delete = match &item.owners.addon {
            Some(addon) => self.update_addon(item, addon, None, addon.irsa_role.as_ref()).into(),
            None => vec![associations::delete(self.destination, self.eks, id)],
        };
        let lead = Remedy::saying("Delete the association. New pods use IRSA again.");
        let remedy = restarts::after_association(
            self.destination,
            &item.name.namespace,
            lead,
            delete,
            &Vec::from_iter(all),
        );
        let is_replaced = |it: &Restart| match &it.renewal {
            Renewal::Roll | Renewal::UnderWay => it.hazard.is_none(),
            Renewal::OneByOne(_, replacement) => it.hazard.is_none() && !replacement.waits_for_other_pod,
            Renewal::Paused | Renewal::ByHand => false,
        };
        if !all.iter().all(is_replaced) {
            return Remedy::saying("Pods that have switched lose their credentials with the association, and not all can be replaced from here.").and(remedy.offered());
        }
        item.owners
            .addon
            .iter()
            .fold(remedy, |remedy, addon| self.with_addon(addon, remedy))
    }

    fn remove_irsa(&self, item: &Item, has_annotation: bool, trust: &TrustRemoval) -> Remedy {
        let (mut lead, mut commands) = (
            Remedy::saying("Check that the app works. After this step there is no way back but a new grant."),
            Vec::new(),
        );
        let addon = item.owners.addon.as_ref().filter(|it| it.irsa_role.is_some());
        if let Some(addon) = addon {
            lead = lead.comment(format!(
                "Take the IRSA role from the add-on {}, or EKS puts the annotation back.",
                addon.name
            ));
            commands.extend(self.update_addon(item, addon, item.role.as_ref(), None));
        }
        if has_annotation {
            lead = lead.comment(format!("Remove the annotation.{}", who_keeps_the_annotation(item)));
            let remove = self
                .destination
                .kubectl("annotate serviceaccount")
                .arg(&item.name.name)
                .arg(format!("{ROLE_ANNOTATION}-"));
            commands.push(remove.option("-n", &item.name.namespace));
        }
        match trust {
            TrustRemoval::NotNeeded => {}
            TrustRemoval::ByHand(role) => {
                lead = lead.comment(format!("The trust policy of {role} cannot be changed from here. Take this subject out by hand, or delete the role if nothing else needs it."));
            }
            TrustRemoval::Write(change) => {
                lead = lead
                    .comment(format!(
                        "Take {} of this cluster out of the trust policy, and keep all others.",
                        item.name.subject()
                    ))
                    .comment(who_keeps_the_role(item));
                commands.push(self.write(change));
            }
        }
        addon
            .iter()
            .fold(lead.run_all(commands), |remedy, addon| self.with_addon(addon, remedy))
    }

    /// The list replaces all of the add-on's associations. `own` is this ServiceAccount's role in it.
    fn update_addon(
        &self,
        item: &Item,
        addon: &AddonSetup,
        own: Option<&RoleArn>,
        irsa_role: Option<&RoleArn>,
    ) -> [Command; 2] {
        let others = addon
            .other_associations
            .iter()
            .flatten()
            .map(|(name, role)| (name, role));
        let list: Value = others
            .chain(own.map(|role| (&item.name.name, role)))
            .map(|(name, role)| json!({"serviceAccount": name, "roleArn": role}))
            .collect();
        let on_addon = |verbs| {
            self.destination
                .aws(verbs)
                .option("--cluster-name", &self.eks.name)
                .option("--addon-name", &addon.name)
        };
        let update = on_addon("eks update-addon")
            .option_json("--pod-identity-associations", &list)
            .options("--service-account-role-arn", irsa_role);
        [
            update.flag("--resolve-conflicts PRESERVE"),
            on_addon("eks wait addon-active"),
        ]
    }

    fn with_addon(&self, addon: &AddonSetup, remedy: Remedy) -> Remedy {
        match addon.other_associations {
            Some(_) => remedy,
            None => Remedy::saying(
                "The associations of the add-on are not known, and this list would replace them. Add them to it.",
            )
            .and(remedy.offered()),
        }
    }
}

fn who_keeps_the_role(item: &Item) -> String {
    match (&item.owners.stack, item.owners.of_role) {
        (Some(stack), _) => format!(
            "The stack {stack} made the role. Make the same change in its template, or an update may undo it. Keep the stack: deleting it deletes the role."
        ),
        (None, Some(tool)) => {
            format!("Its tags say that {tool} manages the role. Make the same change there, or its next run undoes it.")
        }
        (None, None) => "If Terraform or a stack manages the role, make the same change there.".to_owned(),
    }
}

fn who_keeps_the_annotation(item: &Item) -> String {
    match &item.owners.of_service_account {
        None | Some(Owner::EksAddon) => String::new(),
        Some(owner @ (Owner::Helm(_) | Owner::FluxHelmRelease(_))) => format!(
            " Remove it from serviceAccount.annotations in the values of {owner} too, or the next upgrade brings it back."
        ),
        Some(owner) => format!(" Remove it in the source of {owner} too, or it comes back."),
    }
}

fn why_not_yet(doubt: &Doubt) -> String {
    match doubt {
        Doubt::Gaps => "Not yet: a read failed, so something may stand in the way.".to_owned(),
        Doubt::Unverified => "Not yet: it could not be shown that its role admits it. kubectl irsa explain shows the link. If you are sure, go on.".to_owned(),
        Doubt::AgentUnknown => "Not yet: it is not known whether the Pod Identity agent is installed.".to_owned(),
        Doubt::NodesWithoutAgent(nodes) => format!("Not yet: no Pod Identity agent is ready on {}, where its pods run.", some_names(nodes)),
        Doubt::NoPod => "Not yet: no pod runs that would show that Pod Identity works for it.".to_owned(),
        Doubt::PodsNotReady => "Not yet: some of its pods are not ready.".to_owned(),
        Doubt::TokenUsers(users) => format!("Not yet: {} may sign in as it by IRSA, and would lose the role.", some_names(users)),
    }
}
