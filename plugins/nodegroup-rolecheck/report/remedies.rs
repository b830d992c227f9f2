//! The commands that mend each finding, to paste into a shell.
//!
//! The comments among them have no apostrophes, which zsh would take for quotes.

use common::arn::RoleArn;
use common::output::text::{clean, quote};

use crate::aws_auth::Row;
use crate::decide::{Fault, Item, Kind, Mode, Observation};
use crate::replacement::new_name;
use crate::settings::Settings;

const DESCRIBE_GROUP: &str = "describe-nodegroup --nodegroup-name";
const DESCRIBE_PROFILE: &str = "describe-fargate-profile --fargate-profile-name";

pub(super) struct Remedy<'a> {
    settings: &'a Settings,
    observation: &'a Observation,
    item: &'a Item,
    lines: Vec<String>,
}

impl<'a> Remedy<'a> {
    pub(super) fn text(settings: &'a Settings, observation: &'a Observation, item: &'a Item, fault: &Fault) -> String {
        let mut remedy = Self { settings, observation, item, lines: Vec::new() };
        remedy.mend(fault);
        remedy.lines.join("\n")
    }

    fn mend(&mut self, fault: &Fault) -> &mut Self {
        let Item { kind, seen, name, .. } = self.item;
        let is_new_managed = *kind == Kind::Managed && seen.node_group.is_none();
        let is_live = |arn: &RoleArn| seen.node_group.as_ref() == Some(arn);
        match fault {
            Fault::WillBeStripped { written } => self.create_by_hand(written),
            Fault::PathMismatch { iam, .. } if is_new_managed && iam.has_path() => self.create_by_hand(iam),
            Fault::PathMismatch { written, iam } if !is_live(written) => self.say(&format!("In the file, write {iam}")),
            Fault::PathStripped { iam } | Fault::PathMismatch { iam, .. } => self.replace(iam),
            Fault::RoleMissing { .. } if *kind == Kind::AwsAuth => {
                self.say("If no node needs it, take its row out:").edit_aws_auth()
            }
            Fault::RoleMissing { role } => {
                let query = quote(format!("Roles[?contains(RoleName, `\"{}\"`)].Arn", role.name()));
                self.say("Correct the ARN, or create the role and run this check again. To look for a like name:");
                self.run(self.aws(&format!("iam list-roles --query {query}")))
            }
            Fault::NotMapped { role } if self.observation.mode == Mode::ConfigMap => self.add_node_row(role),
            Fault::NotMapped { role } => self.create_entry(role),
            Fault::AwsAuthHasPath(row) => self.say("Add a twin without the path; the old row may stay:").add_row(row),
            Fault::AwsAuthWouldHavePath { written } => {
                self.say("Once the cluster exists, add the row that works:").add_node_row(written)
            }
            Fault::AwsAuthInvalid(_) => self.say("Lines are counted from the start of mapRoles:").edit_aws_auth(),
            Fault::EntryStale { entry, iam } => self.delete_entry(entry).create_entry(iam),
            Fault::EntryType { entry, .. } => {
                self.say("A role has one entry, and its type is fixed. Whatever else uses the role loses this one.");
                self.name_sharers().delete_entry(entry).create_entry(entry)
            }
            Fault::EntryOrphaned { entry } => self.delete_entry(entry),
            Fault::Health(_) => {
                let describe = if *kind == Kind::Fargate { DESCRIBE_PROFILE } else { DESCRIBE_GROUP };
                self.say("Mend any other finding first. To see the resources affected:");
                self.run(self.eks(&format!("{describe} {}", quote(name))))
            }
        }
    }

    fn create_by_hand(&mut self, role: &RoleArn) -> &mut Self {
        let (name, role) = (quote(&self.item.name), quote(self.full(role)));
        self.say("Give the group a role whose path is /, or take it out of the file and create it without eksctl:");
        self.run(self.eks(&format!("create-nodegroup --nodegroup-name {name} --node-role {role} --subnets SUBNET_IDS")))
    }

    fn replace(&mut self, iam: &RoleArn) -> &mut Self {
        match self.item.kind {
            Kind::Managed => self.replace_managed(iam),
            Kind::Fargate => {
                self.say(&format!("Create a twin of this profile with {iam}, then delete this one."));
                self.name_sharers();
                self.run(self.eks(&format!("{DESCRIBE_PROFILE} {}", quote(&self.item.name))))
            }
            Kind::AutoMode => {
                self.say(&format!("Move the nodes to a NodeClass with {iam}, and give that an EC2 entry."))
            }
            _ => self.say(&format!("Create a new group with {iam}, then drain and delete this one.")).name_sharers(),
        }
    }

    /// eksctl would strip the path again, and an entry for the stripped ARN is reported to be refused.
    fn replace_managed(&mut self, iam: &RoleArn) -> &mut Self {
        let (Settings { cluster, pointers, .. }, observation, name) =
            (self.settings, self.observation, &self.item.name);
        let managed = || observation.groups.iter().filter(|group| group.kind == Kind::Managed);
        let live = managed().find(|group| group.name == *name);
        let new = new_name(name, &managed().map(|group| group.name.clone()).collect::<Vec<_>>());
        let (old, input) = (quote(name), format!("{new}.json"));
        let template = observation.templates.get(name);
        let may_have_stack = template.is_some() || observation.stacks_unread.is_some();
        let may_own_template = may_have_stack && live.is_some_and(|group| group.has_launch_template);

        self.say("The role of a group cannot be changed, and eksctl would drop the path again. Replace the group.");
        self.name_sharers();
        let mut create = format!("eks create-nodegroup --cli-input-json {}", quote(format!("file://{input}")));
        if template.and_then(|read| read.as_ref().ok()).map_or(may_own_template, |it| it.owns_launch_template) {
            let copy = quote(format!("{cluster}-{new}"));
            self.copy_launch_template(&copy);
            create += &format!(" --launch-template name={copy},version=1");
        }
        let file = self.settings.file.iter().filter(|(file, _)| file != "-");
        let flags: String = file.map(|(file, _)| format!(" -f {}", quote(file))).collect();
        self.say("Create the new group:");
        self.run(format!(
            "kubectl nodegroup rolecheck{}{flags} --print-replacement {old} > {}",
            pointers.plugin,
            quote(input)
        ));
        self.run(self.aws(&create));

        // Chained, so that pasting it whole never drains a group whose successor did not come up.
        let nodes_of =
            |group| format!("-l {}{}", quote(format!("eks.amazonaws.com/nodegroup={group}")), pointers.kubectl);
        self.say("Once it is up, drain and delete the old one:");
        self.run(self.eks(&format!("wait nodegroup-active --nodegroup-name {}", quote(&new))) + " &&");
        if live.is_none_or(|group| !group.scaled_to_zero) {
            self.run(format!("  kubectl wait node {} --for condition=Ready --timeout 10m &&", nodes_of(&new)));
        }
        self.run(format!("  kubectl drain {} --ignore-daemonsets --delete-emptydir-data &&", nodes_of(name)));
        let delete = match may_have_stack {
            true => self.eksctl(&format!("delete nodegroup --name {old} --drain=false --wait")),
            false => self.eks(&format!("delete-nodegroup --nodegroup-name {old}")),
        };
        self.run(format!("  {delete}"));
        if observation.mode == Mode::ConfigMap {
            self.say("Deleting a group can take the row of its role out of aws-auth. Put the pathless row back:");
            self.add_node_row(iam);
        }
        self
    }

    fn copy_launch_template(&mut self, copy: &str) -> &mut Self {
        self.say("Copy its launch template, which dies with the old stack:");
        for field in ["id", "version"] {
            let query = format!("--query nodegroup.launchTemplate.{field} --output text");
            self.run(format!(
                "{field}=$({})",
                self.eks(&format!("{DESCRIBE_GROUP} {} {query}", quote(&self.item.name)))
            ));
        }
        let describe = "ec2 describe-launch-template-versions --launch-template-id \"$id\" --versions \"$version\" \
                        --query 'LaunchTemplateVersions[0].LaunchTemplateData' --output json";
        let create =
            format!("ec2 create-launch-template --launch-template-name {copy} --launch-template-data \"$data\"");
        self.run(format!("data=$({})", self.aws(describe)));
        self.run(self.aws(&create))
    }

    fn name_sharers(&mut self) -> &mut Self {
        match self.item.shared_with.as_slice() {
            [] => self,
            others => self.say(&format!("The role is shared with {}.", others.join(", "))),
        }
    }

    fn create_entry(&mut self, role: &RoleArn) -> &mut Self {
        let (role, kind) = (quote(self.full(role)), quote(&self.item.entry_type));
        self.run(self.eks(&format!("create-access-entry --principal-arn {role} --type {kind}")))
    }

    fn delete_entry(&mut self, role: &RoleArn) -> &mut Self {
        self.run(self.eks(&format!("delete-access-entry --principal-arn {}", quote(role))))
    }

    fn add_node_row(&mut self, role: &RoleArn) -> &mut Self {
        let (user, extra) = match self.item.entry_type.as_str() {
            "FARGATE_LINUX" => ("{{SessionName}}", Some("system:node-proxier")),
            "EC2_WINDOWS" => ("{{EC2PrivateDNSName}}", Some("eks:kube-proxy-windows")),
            _ => ("{{EC2PrivateDNSName}}", None),
        };
        let groups = ["system:bootstrappers", "system:nodes"].into_iter().chain(extra).map(str::to_owned).collect();
        self.add_row(&Row { arn: role.clone(), username: Some(format!("system:node:{user}")), groups })
    }

    fn add_row(&mut self, row: &Row) -> &mut Self {
        let username = row.username.iter().map(|name| format!(" --username {}", quote(name)));
        let flags: String =
            username.chain(row.groups.iter().map(|group| format!(" --group {}", quote(group)))).collect();
        self.run(self.eksctl(&format!("create iamidentitymapping --arn {}{flags}", quote(row.arn.without_path()))))
    }

    fn edit_aws_auth(&mut self) -> &mut Self {
        self.run(format!("kubectl edit configmap aws-auth -n kube-system{}", self.settings.pointers.kubectl))
    }

    /// IAM's ARN. Without IAM's word, the file's is the likeliest to have the path.
    fn full(&self, role: &RoleArn) -> RoleArn {
        let seen = &self.item.seen;
        let filed = seen.file.as_ref().filter(|filed| filed.has_path() && filed.same_role(role));
        seen.iam.as_ref().or(filed).unwrap_or(role).clone()
    }

    fn aws(&self, command: &str) -> String {
        format!("aws {command} {}", self.settings.pointers.aws)
    }

    fn eks(&self, command: &str) -> String {
        self.aws(&format!("eks {command} --cluster-name {}", quote(&self.settings.cluster)))
    }

    fn eksctl(&self, command: &str) -> String {
        format!("eksctl {command} --cluster {} {}", quote(&self.settings.cluster), self.settings.pointers.aws)
    }

    fn say(&mut self, comment: &str) -> &mut Self {
        self.run(format!("# {comment}"))
    }

    fn run(&mut self, line: String) -> &mut Self {
        self.lines.push(clean(&line));
        self
    }
}
