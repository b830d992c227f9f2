//! What to do about an item that is blocked, in conflict or failed. `restore` never writes to AWS: it prints the commands.

use common::chain::TrustCure;
use common::diagnosis::RoleFault;
use common::inventory::StackState;
use common::report::{Command, Remedy, by_cause, remedies};
use common::service_account::ROLE_ANNOTATION;
use serde_json::{Value, json};

use super::{Wording, drift};
use crate::decide::{Cure, Item, Reason, Source, Status, Written};

pub(super) const ON_PURPOSE: &str = "Somebody may have made this change on purpose, and CloudTrail shows who.";
/// Commands that differ for each item are printed for so many.
const MOST_CURES: usize = 2;

impl Wording<'_> {
    /// For items that share a problem.
    pub(super) fn cure(&self, items: &[&Item]) -> Remedy {
        let Some(first) = items.first() else {
            return Remedy::new();
        };
        let judgement = &first.judgement;
        match (&first.written, &judgement.reason) {
            (Written::Failed(failure), _) => failure.hint().map(Remedy::saying).unwrap_or_default(),
            (_, Some(reason)) if judgement.status == Status::Blocked => self.unblock(reason, first, items),
            _ if judgement.status == Status::Conflict && judgement.write.is_none() => {
                self.offer_again("To replace it:", items, "--override-existing-serviceaccounts --approve")
            }
            _ => Remedy::new(),
        }
    }

    fn unblock(&self, reason: &Reason, first: &Item, items: &[&Item]) -> Remedy {
        let destination = &self.connection.destination;
        match reason {
            Reason::ExistingOnly | Reason::PodIdentity => Remedy::new(),
            Reason::RoleOnly => self.for_each(items, Self::for_role_only),
            Reason::NoStack(None) => self.for_each(items, Self::for_no_stack),
            Reason::NoStack(Some(_)) => {
                Remedy::saying("Give it another name. Or make its role by other means, and set attachRoleARN.")
            }
            Reason::StackUnusable(status) if status.is_in_progress() => {
                Remedy::saying("Wait, and run this again. To follow the stack:").offer(self.events(first))
            }
            Reason::StackUnusable(_) | Reason::BadTag => self.for_each(items, Self::for_stack),
            Reason::Elsewhere(_) => self.for_each(items, Self::for_fault_elsewhere),
            Reason::Role(RoleFault::ProviderMissing(issuer)) => {
                remedies::create_provider(destination, self.connection.eks.as_ref(), issuer)
            }
            Reason::Role(RoleFault::ProviderAudience { issuer, audience }) => {
                let role = first.judgement.role.as_ref();
                role.map(|role| remedies::add_audience(destination, &role.account(), issuer, audience))
                    .unwrap_or_default()
            }
            Reason::Role(RoleFault::Missing) => self.for_each(items, Self::for_missing_role),
            Reason::Role(RoleFault::Untrusted(_)) => self.for_all_trust(items),
            Reason::AssociationMissing => self.for_each(items, Self::for_association),
            Reason::Ambiguous(_) => {
                Remedy::saying("Choose one with attachRoleARN in a config file, or annotate it by hand.")
            }
            Reason::NamespaceMissing => {
                let flags = "--create-namespace --approve";
                // The command selects the items, which confirms those that only a trust policy names.
                let would_confirm = !self.settings.request.has_selection()
                    && items.iter().any(|it| it.wanted.source == Source::TrustPolicy);
                let create = if would_confirm {
                    self.offer_again(
                        "A forgotten role may be a powerful one. If the app is coming back:",
                        items,
                        flags,
                    )
                } else {
                    self.run_again("If the app is coming back:", items, flags)
                };
                create
                    .comment("If it is gone for good, this finds its role:")
                    .offer(destination.plugin("irsa orphans"))
            }
            Reason::NamespaceTerminating => {
                let describe = destination
                    .kubectl("describe namespace")
                    .arg(&first.wanted.name.namespace);
                Remedy::saying("Run this again once it is gone. To see what holds it:").offer(describe)
            }
            Reason::Unconfirmed => self.offer_again("If it should have that role:", items, "--approve"),
            Reason::RoleOfAnother(other) => {
                Remedy::saying("The policy probably has a typing mistake. To see its cure:")
                    .offer(remedies::explain(destination, other))
            }
            Reason::AssociationWaits => self.run_again(
                "Unless a chart is about to create it, create it without an annotation:",
                items,
                "--approve",
            ),
            Reason::MappingUnread => self.offer_again(
                "To annotate it anyway:",
                items,
                "--override-existing-serviceaccounts --approve",
            ),
        }
    }

    /// Grants are never merged into one command, and forty of them would bury the cause.
    fn for_each(&self, items: &[&Item], cure: fn(&Self, &Item) -> Remedy) -> Remedy {
        let shown = if items.len() > MOST_CURES { 1 } else { items.len() };
        let mut remedy = Remedy::new();
        for item in items.iter().take(shown) {
            if items.len() > 1 {
                remedy = remedy.comment(format!("For {}:", item.wanted.name));
            }
            remedy = remedy.and(cure(self, item));
        }
        match items.len() - shown {
            0 => remedy,
            more => remedy.comment(format!(
                "For the other {more}, name one as namespace/name, or see remedy in -o json."
            )),
        }
    }

    fn for_fault_elsewhere(&self, item: &Item) -> Remedy {
        Remedy::saying("To see its cure:").offer(remedies::explain(&self.connection.destination, &item.wanted.name))
    }

    fn for_role_only(&self, item: &Item) -> Remedy {
        let (destination, name) = (&self.connection.destination, &item.wanted.name);
        let Some(role) = &item.judgement.role else {
            return Remedy::saying("Let its chart create it.");
        };
        let lasting = Remedy::saying(format!(
            "For a lasting fix, let its chart create it, with {ROLE_ANNOTATION}: {role} under serviceAccount.annotations."
        ));
        if item.judgement.stack.is_some() {
            let restore = destination.plugin("irsa restore").arg(name);
            let restore = restore
                .flag_if(
                    item.judgement.current_role.is_some(),
                    "--override-existing-serviceaccounts",
                )
                .flag("--approve");
            return lasting.comment("For now, without the file:").run(restore);
        }
        let annotations = remedies::role_annotations(role, None);
        let commands = if item.judgement.exists {
            vec![remedies::annotate(destination, name, &annotations)]
        } else {
            remedies::create_unowned_service_account(
                destination,
                name,
                &annotations,
                &item.judgement.inherited_pull_secrets,
            )
        };
        lasting.comment("For now:").run_all(commands)
    }

    fn for_no_stack(&self, Item { wanted, judgement, .. }: &Item) -> Remedy {
        let Ok(Some(file)) = self.reusable_file() else {
            return Remedy::saying(
                "Create its role with eksctl create iamserviceaccount, or give it an attachRoleARN.",
            );
        };
        // eksctl checks the pattern before it fills in the namespace of an entry that has none.
        let name = &wanted.name;
        let include = if name.namespace == "default" {
            format!("{name},/{}", name.name)
        } else {
            name.to_string()
        };
        let create = self
            .connection
            .destination
            .eksctl_with_file("create iamserviceaccount", file)
            .option("--include", include);
        if judgement.owner.is_some() && !wanted.role_only {
            return Remedy::saying(
                "Another tool manages it, and eksctl would take it over. Add roleOnly: true to its entry, then:",
            )
            .offer(create.flag("--approve"))
            .comment(format!("Then set {ROLE_ANNOTATION} where that tool defines it."));
        }
        let create = create.flag_if(
            judgement.exists && !wanted.role_only,
            "--override-existing-serviceaccounts",
        );
        Remedy::saying("Create its role:").run(create.flag("--approve"))
    }

    fn for_missing_role(&self, item: &Item) -> Remedy {
        let by_hand = "Create the role again under the same name, as the template describes it.";
        match &item.cure {
            Some(Cure::CreateRole(role)) => Remedy::saying(ON_PURPOSE)
                .comment("To create it again under the same ARN, as its stack has it:")
                .run_all(remedies::create_role(&self.connection.destination, role))
                .comment("Its unique ID is then new. Save again any bucket, key or trust policy that named it."),
            Some(Cure::Unresolved(what)) => Remedy::saying(drift::unresolved(what)).comment(by_hand),
            _ if item.judgement.stack.is_some() => {
                Remedy::saying("The template of its stack could not be read.").comment(by_hand)
            }
            _ => Remedy::saying("Correct attachRoleARN in the file, or create the role."),
        }
    }

    /// One run of `retrust` mends all the roles of an old cluster.
    fn for_all_trust(&self, items: &[&Item]) -> Remedy {
        let source = |item: &Item| match &item.cure {
            Some(Cure::Trust(TrustCure::Retrust { source, .. })) => Some(source.clone()),
            _ => None,
        };
        by_cause(items.iter().map(|item| (source(item), *item))).iter().fold(
            Remedy::new(),
            |remedy, (source, items)| {
                remedy.and(match source {
                    Some(source) => remedies::retrust(&self.connection.destination, source),
                    None => self.for_each(items, Self::for_trust),
                })
            },
        )
    }

    pub(super) fn for_trust(&self, item: &Item) -> Remedy {
        let (Some(Cure::Trust(cure)), Some(role)) = (&item.cure, &item.judgement.role) else {
            return Remedy::new();
        };
        let lead = Remedy::saying(ON_PURPOSE)
            .comment("To let exactly this ServiceAccount in, and keep all others as they are:");
        let doubt = "Nothing in AWS ties this role to it. Correct attachRoleARN, or if the role is right:";
        remedies::mend_trust(&self.connection.destination, role, cure, lead, doubt)
    }

    fn for_association(&self, item: &Item) -> Remedy {
        let (Some(eks), Some(role)) = (&self.connection.eks, &item.judgement.role) else {
            return Remedy::new();
        };
        let create = remedies::create_association(&self.connection.destination, eks, &item.wanted.name, role);
        if item.cure == Some(Cure::Association { is_vouched_for: true }) {
            Remedy::saying(ON_PURPOSE)
                .comment("To create the association again:")
                .run(create)
        } else {
            Remedy::saying("Its stack does not prove that this role is its own. If it is:").offer(create)
        }
    }

    fn for_stack(&self, item: &Item) -> Remedy {
        match &item.cure {
            Some(Cure::CreateStackAgain(stack)) => Remedy::saying("Fix that cause first, or the new stack fails too.")
                .comment("This saves the template, deletes only the stack, and creates it again:")
                .run_all(self.create_again(stack))
                .comment("Then run this again."),
            _ => Remedy::saying("Fix the stack in CloudFormation. To see all that happened to it:")
                .offer(self.events(item)),
        }
    }

    fn create_again(&self, stack: &StackState) -> Vec<Command> {
        let destination = &self.connection.destination;
        let file = format!("{}.template.json", stack.name);
        let get = destination
            .aws("cloudformation get-template")
            .option("--stack-name", &stack.id);
        let save = get
            .option("--query", "TemplateBody")
            .option("--output", "json")
            .output_to(&file);
        let mut create = destination
            .aws("cloudformation create-stack")
            .option("--stack-name", &stack.name)
            .option("--template-body", format!("file://{file}"))
            .option("--capabilities", "CAPABILITY_NAMED_IAM")
            .options("--role-arn", &stack.service_role);
        if let Some(tags) = remedies::tags(&stack.tags) {
            create = create.option_json("--tags", &tags);
        }
        if !stack.parameters.is_empty() {
            let parameters = stack
                .parameters
                .iter()
                .map(|it| json!({"ParameterKey": it.key, "ParameterValue": it.value}));
            create = create.option_json("--parameters", &Value::from_iter(parameters));
        }
        let on_new = |verbs| destination.aws(verbs).option("--stack-name", &stack.name);
        let mut steps = vec![save];
        steps.extend(remedies::delete_stack(destination, stack));
        steps.extend([create, on_new("cloudformation wait stack-create-complete")]);
        let protect = on_new("cloudformation update-termination-protection").flag("--enable-termination-protection");
        steps.extend(stack.is_protected.then_some(protect));
        steps
    }

    fn events(&self, item: &Item) -> Command {
        let events = self.connection.destination.aws("cloudformation describe-stack-events");
        events.options("--stack-name", item.judgement.stack.iter().map(|stack| &stack.name))
    }

    pub(super) fn run_again(&self, prose: &str, items: &[&Item], flags: &'static str) -> Remedy {
        self.again(items).map_or_else(
            || by_words(prose, flags),
            |again| Remedy::saying(prose).run(again.flag(flags)),
        )
    }

    fn offer_again(&self, prose: &str, items: &[&Item], flags: &'static str) -> Remedy {
        self.again(items).map_or_else(
            || by_words(prose, flags),
            |again| Remedy::saying(prose).offer(again.flag(flags)),
        )
    }
}

fn by_words(prose: &str, flags: &str) -> Remedy {
    Remedy::saying(format!("{prose} run this again with its namespace/name and {flags}"))
}
