//! What each finding means, and the commands that mend it.

use common::arn::RoleArn;
use common::output::text::quote;

use crate::aws_auth::Row;
use crate::decide::{Fault, Finding, Item, Kind, Mode, Observation};
use crate::replacement::new_name;
use crate::settings::Settings;

pub(super) struct Wording<'a> {
    pub settings: &'a Settings,
    pub observation: &'a Observation,
    pub item: &'a Item,
}

impl Wording<'_> {
    pub(super) fn message(&self, finding: &Finding) -> String {
        let degrading = "Such groups have been reported to turn DEGRADED about an hour after creation.";
        match &finding.fault {
            Fault::PathStripped { iam } => format!("its role ARN lacks the path {}. {degrading}", iam.path()),
            Fault::WillBeStripped { written } => {
                format!("eksctl will drop the path {} from instanceRoleARN. {degrading}", written.path())
            }
            Fault::PathMismatch { written, iam } => format!(
                "role {} is given with the path {}, but in IAM it has {}.",
                iam.name(),
                written.path(),
                iam.path()
            ),
            Fault::RoleMissing { role } => format!("IAM has no role {}.", role.name()),
            Fault::NotMapped { role } => {
                let source = match self.observation.mode {
                    Mode::Api => "access entry",
                    Mode::ApiAndConfigMap => "access entry or aws-auth row",
                    Mode::ConfigMap => "aws-auth row",
                };
                format!("no {source} names role {}, so its nodes cannot join.", role.name())
            }
            Fault::AwsAuthHasPath(row) => {
                format!("aws-auth matches ARNs without their path, so the row with {} admits nobody.", row.arn.path())
            }
            Fault::AwsAuthWouldHavePath { written } => {
                format!("eksctl will write the path {} into aws-auth, where such a row admits nobody.", written.path())
            }
            Fault::AwsAuthInvalid(why) => format!("mapRoles does not parse ({why}), so no row of it can be relied on."),
            Fault::EntryStale { iam, .. } => {
                format!(
                    "the access entry is older than role {}, which suggests that the role was re-created. An entry stays tied to the old one.",
                    iam.name()
                )
            }
            Fault::EntryType { found, .. } => {
                format!("the access entry has the type {found}, and these nodes need {}.", self.item.entry_type)
            }
            Fault::EntryOrphaned { entry } => {
                format!("an access entry is left for role {}, which is gone.", entry.name())
            }
            Fault::Health(issue) => format!("EKS reports {}: {}", issue.code, issue.message),
        }
    }

    /// Lines for a shell. The comments have no apostrophes, which zsh would take for quotes.
    pub(super) fn remedy(&self, finding: &Finding) -> Vec<String> {
        let edit_aws_auth = format!("kubectl edit configmap aws-auth -n kube-system{}", self.settings.pointers.kubectl);
        let in_iam = |role: &RoleArn| self.item.seen.iam.clone().unwrap_or(role.clone());
        match &finding.fault {
            Fault::PathMismatch { written, iam } if self.item.seen.node_group.as_ref() != Some(written) => vec![format!("# In the file, write instanceRoleARN: {iam}")],
            Fault::PathStripped { iam } | Fault::PathMismatch { iam, .. } => self.replace(iam),
            Fault::WillBeStripped { written } => vec![
                "# Give the group a role whose path is /, or take it out of the file and create it without eksctl:".to_owned(),
                self.eks("create-nodegroup", &format!("--nodegroup-name {} --node-role {} --subnets SUBNET_IDS", quote(&self.item.name), quote(in_iam(written)))),
            ],
            Fault::RoleMissing { .. } if self.item.kind == Kind::AwsAuth => vec!["# If no node needs it, take its row out:".to_owned(), edit_aws_auth],
            Fault::RoleMissing { role } => vec![
                "# Correct the ARN, or create the role again and run this check again. To look for it under a like name:".to_owned(),
                format!("aws iam list-roles --query {} {}", quote(format!("Roles[?contains(RoleName, `\"{}\"`)].Arn", role.name())), self.settings.pointers.aws),
            ],
            Fault::NotMapped { role } if self.observation.mode == Mode::ConfigMap => vec![self.add_row(&self.node_row(role))],
            Fault::NotMapped { role } => vec![self.create_entry(&in_iam(role))],
            Fault::AwsAuthHasPath(row) => vec!["# Add a twin without the path; the old row may stay:".to_owned(), self.add_row(row)],
            Fault::AwsAuthWouldHavePath { written } => {
                vec!["# Once the cluster exists, add the row that works:".to_owned(), self.add_row(&self.node_row(written))]
            }
            Fault::AwsAuthInvalid(_) => vec!["# Lines are counted from the start of mapRoles:".to_owned(), edit_aws_auth],
            Fault::EntryStale { entry, iam } => vec![self.delete_entry(entry), self.create_entry(iam)],
            Fault::EntryType { entry, .. } => vec![
                format!("# A role has one entry, and its type is fixed. Whatever else uses the role loses this one.{}", self.sharers()),
                self.delete_entry(entry),
                self.create_entry(&in_iam(entry)),
            ],
            Fault::EntryOrphaned { entry } => vec![self.delete_entry(entry)],
            Fault::Health(_) => {
                let (operation, flag) = match self.item.kind {
                    Kind::Fargate => ("describe-fargate-profile", "--fargate-profile-name"),
                    _ => ("describe-nodegroup", "--nodegroup-name"),
                };
                vec!["# Mend any other finding first. To see the resources affected:".to_owned(), self.eks(operation, &format!("{flag} {}", quote(&self.item.name)))]
            }
        }
    }

    fn replace(&self, iam: &RoleArn) -> Vec<String> {
        match self.item.kind {
            Kind::Managed => self.replace_managed(iam),
            Kind::Fargate => vec![
                format!(
                    "# The role of a profile cannot be changed. Create a twin of this one with {iam}, then delete this one.{}",
                    self.sharers()
                ),
                self.eks("describe-fargate-profile", &format!("--fargate-profile-name {}", quote(&self.item.name))),
            ],
            Kind::AutoMode => vec![format!(
                "# The Auto Mode role cannot be changed. Move the nodes to a NodeClass with the role {iam}, and give that an entry of type EC2."
            )],
            _ => vec![format!(
                "# Create a new group with instanceRoleARN: {iam}, then drain and delete this one.{}",
                self.sharers()
            )],
        }
    }

    /// eksctl would strip the path again, and an entry for the stripped ARN is reported to be refused.
    fn replace_managed(&self, iam: &RoleArn) -> Vec<String> {
        let (settings, name) = (self.settings, &self.item.name);
        let (aws, old) = (&settings.pointers.aws, quote(name));
        let managed: Vec<_> =
            self.observation.groups.iter().filter(|it| it.kind == Kind::Managed).map(|it| it.name.clone()).collect();
        let new = new_name(name, &managed);
        let input = format!("{new}.json");
        let stack = self.observation.templates.get(name);
        let maybe_stacked = stack.is_some() || self.observation.stacks_unread.is_some();
        let mut steps = vec![format!(
            "# The role of a group cannot be changed, and eksctl would drop the path again. Replace the group.{}",
            self.sharers()
        )];
        let mut create =
            format!("aws eks create-nodegroup --cli-input-json {} {aws}", quote(format!("file://{input}")));
        if maybe_stacked && stack.and_then(|it| it.as_ref().ok()).is_none_or(|template| template.owns_launch_template) {
            let copy = quote(format!("{}-{new}", settings.cluster));
            let query = |field: &str| {
                self.eks(
                    "describe-nodegroup",
                    &format!("--nodegroup-name {old} --query nodegroup.launchTemplate.{field} --output text"),
                )
            };
            steps.extend([
                "# Copy its launch template, which dies with the old stack:".to_owned(),
                format!("id=$({})", query("id")),
                format!("version=$({})", query("version")),
                format!("data=$(aws ec2 describe-launch-template-versions --launch-template-id \"$id\" --versions \"$version\" --query 'LaunchTemplateVersions[0].LaunchTemplateData' --output json {aws})"),
                format!("aws ec2 create-launch-template --launch-template-name {copy} --launch-template-data \"$data\" {aws}"),
            ]);
            create += &format!(" --launch-template name={copy},version=1");
        }
        let file = settings
            .file
            .as_ref()
            .filter(|(file, _)| file != "-")
            .map(|(file, _)| format!(" -f {}", quote(file)))
            .unwrap_or_default();
        let nodes_of = |group: &str| {
            format!("-l {}{}", quote(format!("eks.amazonaws.com/nodegroup={group}")), settings.pointers.kubectl)
        };
        // Chained, so that pasting it whole never drains a group whose successor did not come up.
        steps.extend([
            "# Create the new group:".to_owned(),
            format!(
                "kubectl nodegroup rolecheck{}{file} --print-replacement {old} > {}",
                settings.pointers.plugin,
                quote(&input)
            ),
            create,
            "# Once it is up, drain and delete the old one:".to_owned(),
            self.eks("wait nodegroup-active", &format!("--nodegroup-name {}", quote(&new))) + " &&",
            format!("  kubectl wait node {} --for condition=Ready --timeout 10m &&", nodes_of(&new)),
            format!("  kubectl drain {} --ignore-daemonsets --delete-emptydir-data &&", nodes_of(name)),
            match maybe_stacked {
                true => format!(
                    "  eksctl delete nodegroup --cluster {} --name {old} --drain=false --wait {aws}",
                    quote(&settings.cluster)
                ),
                false => format!("  {}", self.eks("delete-nodegroup", &format!("--nodegroup-name {old}"))),
            },
        ]);
        if self.observation.mode == Mode::ConfigMap {
            steps.extend([
                "# Deleting a group can take the row of its role out of aws-auth. Put the pathless row back:"
                    .to_owned(),
                self.add_row(&self.node_row(iam)),
            ]);
        }
        steps
    }

    fn sharers(&self) -> String {
        match self.item.shared_with.as_slice() {
            [] => String::new(),
            others => format!(" The role is shared with {}.", others.join(", ")),
        }
    }

    fn eks(&self, operation: &str, flags: &str) -> String {
        format!(
            "aws eks {operation} --cluster-name {} {flags} {}",
            quote(&self.settings.cluster),
            self.settings.pointers.aws
        )
    }

    fn create_entry(&self, role: &RoleArn) -> String {
        self.eks(
            "create-access-entry",
            &format!("--principal-arn {} --type {}", quote(role), quote(&self.item.entry_type)),
        )
    }

    fn delete_entry(&self, role: &RoleArn) -> String {
        self.eks("delete-access-entry", &format!("--principal-arn {}", quote(role)))
    }

    fn node_row(&self, role: &RoleArn) -> Row {
        let (user, extra) = match self.item.entry_type.as_str() {
            "FARGATE_LINUX" => ("{{SessionName}}", Some("system:node-proxier")),
            "EC2_WINDOWS" => ("{{EC2PrivateDNSName}}", Some("eks:kube-proxy-windows")),
            _ => ("{{EC2PrivateDNSName}}", None),
        };
        let groups = ["system:bootstrappers", "system:nodes"].into_iter().chain(extra).map(str::to_owned).collect();
        Row { arn: role.clone(), username: Some(format!("system:node:{user}")), groups }
    }

    fn add_row(&self, row: &Row) -> String {
        let username = row.username.iter().map(|name| format!(" --username {}", quote(name)));
        let flags: String =
            username.chain(row.groups.iter().map(|group| format!(" --group {}", quote(group)))).collect();
        let (cluster, aws) = (quote(&self.settings.cluster), &self.settings.pointers.aws);
        format!(
            "eksctl create iamidentitymapping --cluster {cluster} --arn {}{flags} {aws}",
            quote(row.arn.without_path())
        )
    }
}
