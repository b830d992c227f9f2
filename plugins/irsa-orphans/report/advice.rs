//! What would fix a role, settle a doubt about it, or lift its hold. Each remedy serves roles that share a cause.

use common::diagnosis::RoleFault;
use common::inventory::EksName;
use common::report::{Command, Remedy, remedies};
use common::service_account::ROLE_ANNOTATION;

use super::Wording;
use crate::decide::{Dangling, Doubt, Evidence, Hold, Item, KEEP_TAG, Subject, pod_identity};

/// The piece of evidence that decided the verdict.
fn decisive(item: &Item) -> Option<&Evidence> {
    let mut deciding = item.evidence.iter().filter(|it| it.reason() == item.reason);
    deciding
        .clone()
        .find(|it| matches!(it, Evidence::Annotated { misspelt: Some(_), .. }))
        .or(deciding.next())
}

/// The ServiceAccount that `restore` could give the role to.
fn restorable_subject(item: &Item) -> Option<&Subject> {
    if let Some(Hold::Unconfirmed(Doubt::SuccessorFails(subject, _))) = &item.hold {
        return Some(subject);
    }
    match decisive(item)? {
        Evidence::Annotated {
            subject,
            misspelt: Some(_),
            ..
        }
        | Evidence::Wanted { subject, .. }
        | Evidence::Unannotated { subject } => Some(subject),
        Evidence::Declared { subject, .. } => subject.as_ref(),
        _ => None,
    }
}

/// Whether `restore` finds the role by its stack. Roles share a command only if they agree in this.
pub(super) fn is_restored_from_stack(item: &Item) -> bool {
    restorable_subject(item).is_some_and(|it| item.stacked_service_account.as_ref() == Some(&it.service_account))
}

pub(super) fn why_held(hold: &Hold) -> String {
    let why = match hold {
        Hold::KeepTag => &format!("it is tagged {KEEP_TAG}"),
        Hold::System => "it is for aws-node, without which pods get no addresses",
        Hold::RecentlyUsed => "it was used within the time of --unused-for",
        Hold::TooNew => "it was created within the time of --unused-for, so its app may not be deployed yet",
        Hold::ForeignStack(stack) => &format!("stack {stack} owns it"),
        Hold::Mentioned(_) => "whatever mentions it may assume it",
        Hold::ContextUnread | Hold::SearchPending => "a cluster that could not be read may need it",
        Hold::SearchFailed(kinds) => &format!("the search for its ARN failed in {}", kinds.join(", ")),
        Hold::NoOwner(None) => "eksctl and kOps did not make it, so another tool, such as Terraform, may manage it",
        Hold::NoOwner(Some(stack)) => {
            &format!("it is younger than stack {stack}, so somebody else made it again under the same name")
        }
        Hold::Unconfirmed(Doubt::SuccessorFails(..)) => "it is the only role that works for that ServiceAccount",
        Hold::Unconfirmed(Doubt::SuccessorUnchecked) => "the new role could not be checked, and may not work",
        Hold::Unconfirmed(Doubt::ClusterRebuilt(cluster)) => {
            &format!("cluster {cluster} was rebuilt, and the role may be waiting to be moved to the new one")
        }
        Hold::Unconfirmed(Doubt::AssociationMayBeLost) => {
            "its stack's ServiceAccount may still need it, and have only lost its association"
        }
        Hold::Unconfirmed(Doubt::AddonMayReturn) => "the add-on may be installed again",
        Hold::Unconfirmed(Doubt::AppMayReturn) => "its namespace still exists, so the app may come back",
        Hold::Unconfirmed(Doubt::ChangeMayBeAMistake) => "the change of role may have been a mistake",
    };
    format!("held: {why}")
}

impl Wording<'_> {
    pub(super) fn advice(&self, items: &[&Item]) -> Remedy {
        let Some(first) = items.first() else {
            return Remedy::new();
        };
        let retrust = first
            .retrust
            .as_ref()
            .map(|(context, source)| remedies::retrust(&self.fleet.destination_in(context), source));
        match (&first.hold, decisive(first)) {
            (Some(hold @ Hold::Unconfirmed(Doubt::ClusterRebuilt(_))), _) => {
                retrust.unwrap_or_default().and(self.for_hold(hold, items))
            }
            (None, Some(Evidence::CannotAssume { fault, .. }))
                if retrust.is_some() && matches!(**fault, RoleFault::Untrusted(_)) =>
            {
                retrust.unwrap_or_default()
            }
            (Some(hold), _) => self.for_hold(hold, items),
            (None, Some(evidence)) => self.for_evidence(evidence, items),
            (None, None) => Remedy::new(),
        }
    }

    fn for_evidence(&self, evidence: &Evidence, items: &[&Item]) -> Remedy {
        let remedy = Remedy::new();
        match evidence {
            Evidence::CannotAssume { subject, fault } => {
                match &**fault {
                    RoleFault::ProviderMissing(issuer) => {
                        let member = self.fleet.member(&subject.context);
                        let eks = member.and_then(|member| member.identity.eks.as_ref());
                        return remedies::create_provider(&self.fleet.destination, eks, issuer);
                    }
                    RoleFault::Missing | RoleFault::ProviderAudience { .. } | RoleFault::Untrusted(_) => {}
                }
                let explain = remedies::explain(&self.fleet.destination_in(&subject.context), &subject.service_account);
                Remedy::saying(if items.len() == 1 {
                    "To see the cure:"
                } else {
                    "To see the cure for the first one:"
                })
                .offer(explain)
            }
            Evidence::Annotated { misspelt: Some(_), .. } | Evidence::Wanted { .. } | Evidence::Unannotated { .. } => {
                self.restore(items, |restore| restore)
            }
            Evidence::Declared { file, subject: Some(_) } if file != "-" => {
                let command = self
                    .restore_command(items)
                    .map(|restore| restore.option("-f", file).flag("--approve"));
                command.map_or(Remedy::new(), |command| {
                    remedy.comment("To put it to use:").run(command)
                })
            }
            Evidence::Declared { .. } => remedy.comment("Apply that file to use the role, or take the role out of it."),
            Evidence::Unreadable { .. } => remedy.comment("Fix the failed reads, and run this again."),
            Evidence::IndirectVariable { .. } => {
                remedy.comment("Find out which role that is, and write it into the pod template.")
            }
            Evidence::OtherPrincipal(name) if name == pod_identity::SERVICE => self.offer_again(
                remedy.comment("To look for its associations in every cluster:"),
                |again| again.flag("--pod-identity"),
            ),
            Evidence::OtherPrincipal(_) => {
                self.show_trust("If nobody uses that principal, remove it from the trust policy.", items)
            }
            Evidence::UnreadCluster(eks) => self.read_cluster_too(eks),
            Evidence::ForeignIssuer(issuer) => {
                let remedy =
                    remedy.comment("If its cluster is alive, add it with --context. If you know that it is gone:");
                self.offer_again(remedy, |again| {
                    again.option("--issuer-gone", format!("https://{issuer}"))
                })
            }
            Evidence::Wildcard { .. } | Evidence::UnsupportedTrust => self.show_trust(
                "Name each ServiceAccount exactly in the trust policy, or judge the role by hand.",
                items,
            ),
            _ => remedy,
        }
    }

    fn for_hold(&self, hold: &Hold, items: &[&Item]) -> Remedy {
        let say = |prose: &str| Remedy::saying(prose);
        match hold {
            Hold::KeepTag => match items {
                [item] => {
                    let untag = self
                        .fleet
                        .destination
                        .aws("iam untag-role")
                        .option("--role-name", item.arn.name());
                    say("To release it:").offer(untag.option("--tag-keys", KEEP_TAG))
                }
                _ => say("To release one, remove that tag."),
            },
            Hold::System => say("This command never deletes it while its cluster exists."),
            Hold::RecentlyUsed => say("CloudTrail shows who assumed it. Or wait, or shorten --unused-for."),
            Hold::TooNew => say("Wait, or shorten --unused-for."),
            Hold::ForeignStack(_) => say("Take it out of the template of that stack."),
            Hold::Mentioned(_) => say("If it is no longer needed there, remove the mention, or add --ignore-mentions."),
            Hold::ContextUnread | Hold::SearchPending => {
                say("Fix the failed reads. If the cluster of a context is gone, choose the others with --context.")
            }
            Hold::SearchFailed(kinds) => say(&format!(
                "Make {} readable and run this again, or skip the search with --ignore-mentions.",
                kinds.join(", ")
            )),
            Hold::NoOwner(_) => {
                self.name_them(say("Remove it where it is defined. To delete it here, name it:"), items)
            }
            Hold::Unconfirmed(Doubt::SuccessorFails(_, successor)) if successor.is_by_association => {
                say("Fix the role of the Pod Identity association, or delete the association.")
            }
            Hold::Unconfirmed(Doubt::SuccessorFails(..)) => {
                self.restore(items, |restore| restore.flag("--override-existing-serviceaccounts"))
            }
            Hold::Unconfirmed(Doubt::AppMayReturn | Doubt::ChangeMayBeAMistake)
                if self.settings.request.files.is_empty() =>
            {
                self.name_them(
                    say("To delete it anyway, pass the config file of the cluster with -f, or name it:"),
                    items,
                )
            }
            Hold::Unconfirmed(_) => self.name_them(say("To delete it anyway, name it:"), items),
        }
    }

    fn restore_command(&self, items: &[&Item]) -> Option<Command> {
        let subjects: Vec<_> = items.iter().filter_map(|item| restorable_subject(item)).collect();
        let names: Vec<_> = subjects.iter().map(|subject| &subject.service_account).collect();
        Some(remedies::only(
            self.fleet
                .destination_in(&subjects.first()?.context)
                .plugin("irsa restore"),
            &names,
        ))
    }

    /// A forgotten role may be a powerful one, so without a stack the user must choose to give it.
    fn restore(&self, items: &[&Item], more: impl Fn(Command) -> Command) -> Remedy {
        let Some(restore) = self.restore_command(items).map(more) else {
            return Remedy::new();
        };
        if items.iter().all(|item| is_restored_from_stack(item)) {
            Remedy::new()
                .comment("To give the ServiceAccount this role:")
                .run(restore.flag("--approve"))
        } else {
            let restore = restore.flag("--from-trust-policies").flag("--approve");
            Remedy::new()
                .comment("If the ServiceAccount should have this role:")
                .offer(restore)
        }
    }

    fn show_trust(&self, prose: &str, items: &[&Item]) -> Remedy {
        let Some(first) = items.first() else {
            return Remedy::new();
        };
        let show = self
            .fleet
            .destination
            .aws("iam get-role")
            .option("--role-name", first.arn.name());
        let which = if items.len() == 1 {
            "To see it:"
        } else {
            "To see the first one:"
        };
        Remedy::new()
            .comment(format!("{prose} {which}"))
            .offer(show.option("--query", "Role.AssumeRolePolicyDocument"))
    }

    /// Without `--approve` it only plans. A name that would pass for a flag is given as an ARN.
    fn name_them(&self, remedy: Remedy, items: &[&Item]) -> Remedy {
        let spelled = |item: &&Item| match item.arn.name() {
            name if name.starts_with('-') => item.arn.to_string(),
            name => name.to_owned(),
        };
        self.offer_again(remedy, |again| again.args(items.iter().map(spelled)).flag("--delete"))
    }

    fn offer_again(&self, remedy: Remedy, more: impl Fn(Command) -> Command) -> Remedy {
        match self.again(None) {
            Some(again) => remedy.offer(more(again)),
            None => remedy.comment("Add that to this command, and pipe the file in again."),
        }
    }

    fn read_cluster_too(&self, eks: &EksName) -> Remedy {
        let (contexts, account) = (&self.settings.contexts, &self.fleet.account);
        let known = contexts.known.iter().find(|context| {
            let clues = &context.clues;
            clues.cluster.as_ref() == Some(&eks.name)
                && clues.region.as_ref() == Some(&eks.region)
                && clues.account.as_ref().is_none_or(|id| *id == account.id)
        });
        let arn = format!(
            "arn:{}:eks:{}:{}:cluster/{}",
            account.partition, eks.region, account.id, eks.name
        );
        let Some(again) = self.again(Some(known.map_or(&arn, |context| &context.name))) else {
            return Remedy::saying("Add that cluster with --context.");
        };
        if known.is_some() {
            return Remedy::saying("To read that cluster too:").run(again);
        }
        let kubeconfig = self.settings.args.flags.kubeconfig.as_ref().map(|path| path.display());
        let update = self
            .fleet
            .destination
            .in_region(&eks.region)
            .aws("eks update-kubeconfig");
        let update = update.option("--name", &eks.name).options("--kubeconfig", &kubeconfig);
        let remedy = Remedy::saying("To make a context for that cluster, and read it too:");
        if !contexts.has_current {
            return remedy.run(update).then(again);
        }
        // update-kubeconfig also switches the current context.
        let config = |verbs| self.fleet.destination.kubectl(verbs);
        remedy
            .capture("current", config("config current-context"))
            .then(update)
            .then(config("config use-context").arg_from("current"))
            .then(again)
    }

    /// This command with the same view of the account, before any narrowing. `None` if a file came from stdin.
    pub(super) fn again(&self, extra_context: Option<&str>) -> Option<Command> {
        let args = &self.settings.args;
        if args.config_file.iter().any(|file| file.as_os_str() == "-") {
            return None;
        }
        let chosen = self
            .settings
            .contexts
            .chosen
            .iter()
            .map(|context| context.name.as_str());
        let command = match self.fleet.members.as_slice() {
            [only] if self.settings.is_about_one_cluster() && extra_context.is_none() => {
                self.fleet.destination_in(&only.identity.context).plugin("irsa orphans")
            }
            _ if args.all_contexts => self.fleet.destination.plugin("irsa orphans").flag("--all-contexts"),
            _ => self
                .fleet
                .destination
                .plugin("irsa orphans")
                .options("--context", chosen.chain(extra_context)),
        };
        let is_default = common::duration::parse(crate::args::UNUSED_FOR) == Ok(args.unused_for);
        let unused_for = (!is_default).then(|| format!("{}d", args.unused_for.as_secs_f64() / 86_400.0));
        Some(
            command
                .flag_if(args.all_clusters, "--all-clusters")
                .flag_if(args.pod_identity, "--pod-identity")
                .flag_if(args.ignore_mentions, "--ignore-mentions")
                .options("-f", args.config_file.iter().map(|file| file.display()))
                .options("--issuer-gone", &args.issuer_gone)
                .options("--unused-for", unused_for)
                .options(
                    "--backup-dir",
                    args.backup_dir.iter().map(|directory| directory.display()),
                ),
        )
    }

    pub(super) fn for_dangling(&self, dangling: &[&Dangling]) -> Remedy {
        let [only] = dangling else {
            return Remedy::saying(
                "kubectl irsa explain has the cure for each. Or remove the annotations that are no longer needed.",
            );
        };
        let name = &only.service_account;
        let annotate = self
            .fleet
            .destination_in(&only.context)
            .kubectl("annotate serviceaccount");
        let annotate = annotate
            .arg(&name.name)
            .option("-n", &name.namespace)
            .arg(format!("{ROLE_ANNOTATION}-"));
        Remedy::saying("To see the cure:")
            .offer(remedies::explain(&self.fleet.destination_in(&only.context), name))
            .comment("Or, if the role is no longer needed, remove the annotation:")
            .offer(annotate)
    }
}
