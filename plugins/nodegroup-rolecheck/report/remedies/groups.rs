//! Remedies that create or delete a group.

use common::arn::RoleArn;
use common::inventory::EksGroup;
use common::observed::Observed;
use common::report::{Remedy, remedies};

use super::Adviser;
use crate::decide::replacement::{new_name, other_image};
use crate::decide::stacks::FailedStack;
use crate::nodes::{Kind, Mode};

impl Adviser<'_> {
    pub(super) fn create_by_hand(&self, role: &RoleArn) -> Remedy {
        Remedy::saying("Give the group a role whose path is /. Or take it out of the file, and create it with").comment(
            format!("aws eks create-nodegroup, which keeps the path of {}", self.full(role)),
        )
    }

    pub(super) fn clear_stack(&self, stack: &FailedStack) -> Remedy {
        let delete = Remedy::new().run_all(remedies::delete_stack_by_id(&self.place.destination, &stack.id, true));
        if stack.status.is_in_progress() {
            Remedy::saying("Wait until the stack has rolled back, and run this check again.")
        } else if stack.status.is_rolled_back() {
            Remedy::saying("The stack holds nothing. Delete it, fix the cause, and run eksctl create nodegroup again:")
                .and(delete)
        } else {
            Remedy::saying("The stack may still hold nodes. Drain any, delete it, fix the cause, and run eksctl create nodegroup again:").and(delete.offered())
        }
    }

    pub(super) fn replace(&self, iam: &RoleArn) -> Remedy {
        match self.item.kind {
            Kind::Managed => {
                let version = self.observation.version.as_deref();
                match self.live_group().and_then(|group| other_image(group, version)) {
        Some(image) => Remedy::saying(format!(
            "EKS has no Amazon Linux 2 for this version, so the new group gets {image}. Make sure that its user data and its pods work there before you run these."
        )).and(self.replace_managed(iam).offered()),
        None => self.replace_managed(iam),
    }
            }
            Kind::Fargate => Remedy::saying(format!(
                "Create a copy of this profile with {iam}, then delete this one."
            ))
            .and(self.name_sharers())
            .offer(self.describe()),
            Kind::AutoMode => Remedy::saying(format!(
                "Move the nodes to a NodeClass with {iam}, and give that an EC2 entry."
            )),
            _ => Remedy::saying(format!(
                "Create a new group with {iam}, then drain and delete this one."
            ))
            .and(self.name_sharers()),
        }
    }

    fn live_group(&self) -> Option<&EksGroup> {
        self.observation
            .managed
            .find(|group| group.name == self.item.name)
            .present()?
            .details
            .whole()
    }

    fn may_have_stack(&self) -> bool {
        !self.observation.self_managed.is_whole() || self.observation.templates.contains_key(&self.item.name)
    }

    /// eksctl would strip the path again, and an entry for the stripped ARN is reported to be refused.
    /// Each step needs the one before, so that a group is never drained unless its successor came up.
    fn replace_managed(&self, iam: &RoleArn) -> Remedy {
        let (destination, name) = (&self.place.destination, &self.item.name);
        let new = new_name(
            name,
            &self
                .observation
                .managed
                .seen()
                .map(|group| group.name.clone())
                .collect::<Vec<_>>(),
        );
        let input = format!("{new}.json");
        let (launch_template_dies, dies_too) = match self.observation.templates.get(name) {
            Some(Observed::Present(template)) => (template.owns_launch_template, template.owns_too.join(" and ")),
            _ => (
                self.may_have_stack() && self.live_group().is_some_and(|group| group.launch_template.is_some()),
                String::new(),
            ),
        };

        let mut remedy = Remedy::saying(
            "The role of a group cannot be changed, and eksctl would drop the path again. Replace the group.",
        )
        .and(self.name_sharers());
        let mut create = destination
            .aws("eks create-nodegroup")
            .option("--cli-input-json", format!("file://{input}"));
        if launch_template_dies {
            let copy = format!("{}-{new}", self.place.cluster.name);
            let caution = match dies_too.as_str() {
                "" => "If the launch template names a security group or placement group of the old stack, the copy needs its own.".to_owned(),
                what => format!("The old stack also holds the {what} that the launch template names. The copy names the same, so that stack cannot be deleted whole until the copy has its own."),
            };
            remedy = remedy.comment(caution).and(self.copy_launch_template(&copy));
            create = create.option("--launch-template", format!("name={copy},version=1"));
        }
        let files = self
            .settings
            .files
            .iter()
            .map(|file| &file.name)
            .filter(|name| *name != "-");
        let print = destination
            .plugin("nodegroup rolecheck")
            .options("-f", files)
            .option("--print-replacement", name);
        remedy = remedy
            .comment("The commands create the new group.")
            .then(print.output_to(input))
            .then(create);
        if self.place.has_context {
            remedy.and(self.retire(&new, iam, !dies_too.is_empty()))
        } else {
            remedy.comment(format!("Once it is up, drain and delete {name}. With a --context that leads to this cluster, this check gives those commands too."))
        }
    }

    fn retire(&self, new: &str, iam: &RoleArn, is_stack_still_needed: bool) -> Remedy {
        let name = &self.item.name;
        let on_nodes_of = |verbs, group| {
            self.place
                .destination
                .kubectl(verbs)
                .option("-l", format!("eks.amazonaws.com/nodegroup={group}"))
        };
        let of_group = |verbs, group| self.eks(verbs).option("--nodegroup-name", group);
        let mut remedy = Remedy::saying("Once it is up, they drain and delete the old one.")
            .then(of_group("eks wait nodegroup-active", new));
        if self.live_group().is_none_or(|group| !group.is_scaled_to_zero) {
            remedy = remedy.then(on_nodes_of("wait node", new).flag("--for condition=Ready --timeout 10m"));
        }
        remedy = remedy.then(on_nodes_of("drain", name).flag("--ignore-daemonsets --delete-emptydir-data"));
        remedy = if self.may_have_stack() && !is_stack_still_needed {
            remedy.then(
                self.eksctl("delete nodegroup")
                    .option("--name", name)
                    .flag("--drain=false --wait"),
            )
        } else {
            remedy.then(of_group("eks delete-nodegroup", name))
        };
        if is_stack_still_needed {
            remedy = remedy.comment("That leaves the old stack in place, since the new group uses what it holds.");
        }
        if self.observation.live_mode != Mode::Api && self.item.seen.access_entry.is_none() {
            remedy = remedy
                .comment("EKS can take the row of the role out of aws-auth as it deletes the group. So they then put the row without the path back.")
                .then(of_group("eks wait nodegroup-deleted", name))
                .then(self.item.row.as_ref().map_or_else(|| self.add_node_row(iam), |row| self.add_row(row)));
            remedy = self.if_eksctl_can_read(remedy);
        }
        remedy
    }

    fn copy_launch_template(&self, copy: &str) -> Remedy {
        let destination = &self.place.destination;
        let field = |name| {
            self.describe()
                .option("--query", format!("nodegroup.launchTemplate.{name}"))
                .flag("--output text")
        };
        let data = destination
            .aws("ec2 describe-launch-template-versions")
            .option_from("--launch-template-id", "id")
            .option_from("--versions", "version")
            .option("--query", "LaunchTemplateVersions[0].LaunchTemplateData")
            .flag("--output json");
        let create = destination
            .aws("ec2 create-launch-template")
            .option("--launch-template-name", copy);
        Remedy::saying("The launch template is copied first, since it is deleted with the old stack.")
            .capture("id", field("id"))
            .capture("version", field("version"))
            .capture("data", data)
            .then(create.option_from("--launch-template-data", "data"))
    }
}
