//! The commands that fix each finding, to paste into a shell.

use common::arn::RoleArn;
use common::observed::Observed;
use common::report::{Command, Remedy, some_names};

use crate::aws_auth::Row;
use crate::decide::replacement::new_name;
use crate::decide::{Fault, Item, Observation};
use crate::nodes::{Kind, Mode};
use crate::settings::{Place, Settings};

pub(super) struct Adviser<'a> {
    pub settings: &'a Settings,
    pub place: &'a Place,
    pub observation: &'a Observation,
    pub item: &'a Item,
}

fn say(prose: impl AsRef<str>) -> Remedy {
    Remedy::saying(prose)
}

impl Adviser<'_> {
    pub(super) fn remedy(&self, fault: &Fault) -> Remedy {
        let Item { kind, seen, .. } = self.item;
        let is_new_managed = *kind == Kind::Managed && seen.node_group.is_none();
        let is_live = |arn: &RoleArn| seen.node_group.as_ref() == Some(arn);
        match fault {
            Fault::WillBeStripped { written } => self.create_by_hand(written),
            Fault::PathMismatch { iam, .. } if is_new_managed && iam.has_path() => self.create_by_hand(iam),
            Fault::PathMismatch { written, iam } if !is_live(written) => say(format!("In the file, write {iam}")),
            Fault::PathStripped { iam } | Fault::PathMismatch { iam, .. } => self.replace(iam),
            Fault::RoleMissing { .. } if *kind == Kind::AwsAuth => {
                say("If no node needs it, take its row out:").offer(self.edit_aws_auth())
            }
            Fault::RoleMissing { role } => {
                let query = format!("Roles[?contains(RoleName, `\"{}\"`)].Arn", role.name());
                say("Correct the ARN, or create the role and run this check again. To look for a similar name:")
                    .offer(self.place.destination.aws("iam list-roles").option("--query", query))
            }
            Fault::NotMapped { role } if self.observation.mode == Mode::ConfigMap => {
                Remedy::new().run(self.add_node_row(role))
            }
            Fault::NotMapped { role } => Remedy::new().run(self.create_entry(role)),
            Fault::AwsAuthHasPath(row) => {
                say("Add the same row without the path. The old one may stay:").run(self.add_row(row))
            }
            Fault::AwsAuthWouldHavePath { written } if self.place.destination.has_region() => {
                say("Once the cluster exists, add the row that works:").offer(self.add_node_row(written))
            }
            Fault::AwsAuthWouldHavePath { written } => say(format!(
                "Once the cluster exists, add a row for {}",
                written.without_path()
            )),
            Fault::AwsAuthInvalid(_) => {
                say("Lines are counted from the start of mapRoles:").offer(self.edit_aws_auth())
            }
            Fault::EntryStale { entry, iam } => {
                Remedy::new().run(self.delete_entry(entry)).then(self.create_entry(iam))
            }
            Fault::EntryType { entry, .. } => {
                say("A role has one entry, and its type is fixed. Whatever else uses the role loses this one.")
                    .and(self.name_sharers())
                    .run(self.delete_entry(entry))
                    .then(self.create_entry(entry))
            }
            Fault::EntryOrphaned { entry } => Remedy::new().run(self.delete_entry(entry)),
            Fault::Health(_) => {
                say("Fix any other finding first. To see the resources affected:").offer(self.describe())
            }
        }
    }

    fn create_by_hand(&self, role: &RoleArn) -> Remedy {
        say("Give the group a role whose path is /. Or take it out of the file, and create it with").comment(format!(
            "aws eks create-nodegroup, which keeps the path of {}",
            self.full(role)
        ))
    }

    fn replace(&self, iam: &RoleArn) -> Remedy {
        match self.item.kind {
            Kind::Managed => self.replace_managed(iam),
            Kind::Fargate => say(format!(
                "Create a copy of this profile with {iam}, then delete this one."
            ))
            .and(self.name_sharers())
            .offer(self.describe()),
            Kind::AutoMode => say(format!(
                "Move the nodes to a NodeClass with {iam}, and give that an EC2 entry."
            )),
            _ => say(format!(
                "Create a new group with {iam}, then drain and delete this one."
            ))
            .and(self.name_sharers()),
        }
    }

    /// eksctl would strip the path again, and an entry for the stripped ARN is reported to be refused.
    /// Each step needs the one before, so that a group is never drained unless its successor came up.
    fn replace_managed(&self, iam: &RoleArn) -> Remedy {
        let (observation, destination, name) = (self.observation, &self.place.destination, &self.item.name);
        let live = observation
            .managed
            .find(|group| group.name == *name)
            .present()
            .and_then(|it| it.details.whole());
        let new = new_name(
            name,
            &observation
                .managed
                .seen()
                .map(|group| group.name.clone())
                .collect::<Vec<_>>(),
        );
        let input = format!("{new}.json");
        let template = observation.templates.get(name);
        let may_have_stack = !observation.self_managed.is_whole() || template.is_some();
        let launch_template_dies = match template {
            Some(Observed::Present(template)) => template.owns_launch_template,
            _ => may_have_stack && live.is_some_and(|group| group.launch_template.is_some()),
        };

        let mut remedy =
            say("The role of a group cannot be changed, and eksctl would drop the path again. Replace the group.")
                .and(self.name_sharers());
        let mut create = destination
            .aws("eks create-nodegroup")
            .option("--cli-input-json", format!("file://{input}"));
        if launch_template_dies {
            let copy = format!("{}-{new}", self.place.cluster);
            remedy = remedy.and(self.copy_launch_template(&copy));
            create = create.option("--launch-template", format!("name={copy},version=1"));
        }
        let file = self
            .settings
            .file
            .as_ref()
            .map(|file| &file.name)
            .filter(|name| *name != "-");
        let print = destination
            .plugin("nodegroup rolecheck")
            .options("-f", file)
            .option("--print-replacement", name);
        remedy = remedy
            .comment("Create the new group:")
            .then(print.output_to(input))
            .then(create);

        if !self.place.has_context {
            return remedy.comment(format!(
                "Once it is up, drain and delete {name}. With a --context that leads to this cluster, this check gives \
                 those commands too."
            ));
        }

        let on_nodes_of = |verbs, group| {
            destination
                .kubectl(verbs)
                .option("-l", format!("eks.amazonaws.com/nodegroup={group}"))
        };
        remedy = remedy
            .comment("Once it is up, drain and delete the old one:")
            .then(self.eks("eks wait nodegroup-active").option("--nodegroup-name", &new));
        if live.is_none_or(|group| !group.is_scaled_to_zero) {
            remedy = remedy.then(on_nodes_of("wait node", &new).flag("--for condition=Ready --timeout 10m"));
        }
        remedy = remedy.then(on_nodes_of("drain", name).flag("--ignore-daemonsets --delete-emptydir-data"));
        remedy = remedy.then(if may_have_stack {
            self.eksctl("delete nodegroup")
                .option("--name", name)
                .flag("--drain=false --wait")
        } else {
            self.eks("eks delete-nodegroup").option("--nodegroup-name", name)
        });
        if observation.mode == Mode::ConfigMap {
            remedy = remedy
                .comment(
                    "Deleting a group can take the row of its role out of aws-auth. Put the row without the path back:",
                )
                .then(self.add_node_row(iam));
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
        say("Copy its launch template, which is deleted with the old stack:")
            .capture("id", field("id"))
            .capture("version", field("version"))
            .capture("data", data)
            .then(create.option_from("--launch-template-data", "data"))
    }

    fn name_sharers(&self) -> Remedy {
        match self.item.shared_with.as_slice() {
            [] => Remedy::new(),
            others => say(format!("The role is shared with {}.", some_names(others))),
        }
    }

    fn describe(&self) -> Command {
        match self.item.kind {
            Kind::Fargate => self
                .eks("eks describe-fargate-profile")
                .option("--fargate-profile-name", &self.item.name),
            _ => self
                .eks("eks describe-nodegroup")
                .option("--nodegroup-name", &self.item.name),
        }
    }

    fn create_entry(&self, role: &RoleArn) -> Command {
        let create = self.eks("eks create-access-entry");
        create
            .option("--principal-arn", self.full(role))
            .option("--type", &self.item.entry_type)
    }

    fn delete_entry(&self, role: &RoleArn) -> Command {
        self.eks("eks delete-access-entry").option("--principal-arn", role)
    }

    fn add_node_row(&self, role: &RoleArn) -> Command {
        let (user, extra) = match self.item.entry_type.as_str() {
            "FARGATE_LINUX" => ("{{SessionName}}", Some("system:node-proxier")),
            "EC2_WINDOWS" => ("{{EC2PrivateDNSName}}", Some("eks:kube-proxy-windows")),
            _ => ("{{EC2PrivateDNSName}}", None),
        };
        let groups = ["system:bootstrappers", "system:nodes"]
            .into_iter()
            .chain(extra)
            .map(str::to_owned)
            .collect();
        self.add_row(&Row {
            arn: role.clone(),
            username: Some(format!("system:node:{user}")),
            groups,
        })
    }

    fn add_row(&self, row: &Row) -> Command {
        let create = self
            .eksctl("create iamidentitymapping")
            .option("--arn", row.arn.without_path());
        create
            .options("--username", &row.username)
            .options("--group", &row.groups)
    }

    fn edit_aws_auth(&self) -> Command {
        self.place.destination.kubectl("edit configmap aws-auth -n kube-system")
    }

    /// IAM's ARN. Without IAM's word, the file's is the likeliest to have the path.
    fn full(&self, role: &RoleArn) -> RoleArn {
        let seen = &self.item.seen;
        let filed = seen
            .file
            .as_ref()
            .filter(|filed| filed.has_path() && filed.same_role(role));
        seen.iam.as_ref().or(filed).unwrap_or(role).clone()
    }

    fn eks(&self, verbs: &'static str) -> Command {
        self.place
            .destination
            .aws(verbs)
            .option("--cluster-name", &self.place.cluster)
    }

    fn eksctl(&self, verbs: &'static str) -> Command {
        self.place
            .destination
            .eksctl(verbs)
            .option("--cluster", &self.place.cluster)
    }
}
