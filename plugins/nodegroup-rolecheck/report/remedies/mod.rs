//! The commands that fix each finding, to paste into a shell.

mod groups;
mod mappings;
mod rows;

use common::arn::RoleArn;
use common::report::{Command, Remedy, remedies, some_names};
use common::trust::ServiceCall;

pub(super) use self::rows::switch_mode;
use crate::decide::{Fault, Item, Observation, Roleless};
use crate::nodes::{Kind, Mode, Sort};
use crate::settings::{Place, Settings};

pub(super) struct Adviser<'a> {
    pub settings: &'a Settings,
    pub place: &'a Place,
    pub observation: &'a Observation,
    pub item: &'a Item,
}

impl Adviser<'_> {
    pub(super) fn remedy(&self, fault: &Fault) -> Remedy {
        let makes_entry = matches!(fault, Fault::NotMapped { .. } | Fault::NeedsEntry(_));
        self.once_the_mode_allows(self.cure_if_safe(fault), makes_entry)
    }

    fn cure_if_safe(&self, fault: &Fault) -> Remedy {
        let is_about_the_mapping = matches!(
            fault,
            Fault::NotMapped { .. }
                | Fault::EntryType { .. }
                | Fault::AwsAuthGroups { .. }
                | Fault::AwsAuthHasPath(_)
                | Fault::AccessPolicyMissing { .. }
        );
        let admits_nodes = is_about_the_mapping
            || matches!(
                fault,
                Fault::NeedsEntry(_)
                    | Fault::EntryStale { .. }
                    | Fault::PathStripped { .. }
                    | Fault::PathMismatch { .. }
            );
        if admits_nodes
            && self
                .item
                .has(|it| matches!(it, Fault::RoleUntrusted { is_for_pods: true, .. }))
        {
            return Remedy::saying("These nodes need a role of their own. See role-untrusted.");
        }
        if is_about_the_mapping && self.item.may_be_named_by_id {
            return Remedy::saying("The mapping is right for nodes that are named by instance ID, and no Node shows whether these are. If they are not:")
                .and(self.cure(fault).offered());
        }
        self.cure(fault)
    }

    fn cure(&self, fault: &Fault) -> Remedy {
        let Item { kind, seen, .. } = self.item;
        let is_new_managed = *kind == Kind::Managed && seen.node_group.is_none();
        let is_live = |arn: &RoleArn| seen.node_group.as_ref() == Some(arn);
        match fault {
            Fault::WillBeStripped { written } => self.create_by_hand(written),
            Fault::PathMismatch { iam, .. } if is_new_managed && iam.has_path() => self.create_by_hand(iam),
            Fault::PathMismatch { written, iam } if !is_live(written) => {
                Remedy::saying(format!("In the file, write {iam}"))
            }
            Fault::PathStripped { iam } if *kind == Kind::Fargate => Remedy::saying(format!(
                "Nothing to do while its pods start. If they do not, create a copy of the profile with {iam}"
            )),
            Fault::PathStripped { iam } | Fault::PathMismatch { iam, .. } => {
                self.put_path_row_back().and(self.replace(iam))
            }
            Fault::RoleMissing { .. } if *kind == Kind::AwsAuth => {
                Remedy::saying("If no node needs it, take its row out:").offer(self.edit_aws_auth())
            }
            Fault::RoleMissing { role } => {
                let query = format!("Roles[?contains(RoleName, `\"{}\"`)].Arn", role.name());
                Remedy::saying(
                    "Correct the ARN, or create the role and run this check again. To look for a similar name:",
                )
                .offer(self.place.destination.aws("iam list-roles").option("--query", query))
            }
            Fault::Roleless(Roleless::Profile(_)) => {
                Remedy::saying("Correct the name, or create that instance profile and add the node role to it.")
            }
            Fault::Roleless(Roleless::ProfileArn(text)) => Remedy::saying(format!(
                "In the node class, set spec.instanceProfile to {}",
                text.rsplit(['/', ':']).next().unwrap_or_default()
            )),
            Fault::Roleless(Roleless::Name(_)) => {
                Remedy::saying("In the node class, set spec.role to the name of the node role.")
            }
            Fault::RoleShared(_) => Remedy::saying(
                "Create a second role, and give it to one of these sorts of node. A node group or a Fargate profile cannot change its role, so make a new one, and then delete the old one.",
            ),
            Fault::RoleUntrusted { is_for_pods: true, .. } => Remedy::saying(
                "This role is for pods. On a node, every pod there could use its rights. Give the nodes a role of their own.",
            ),
            Fault::RoleUntrusted { iam, call, sort, .. } => self.trust(iam, call, *sort),
            Fault::NotMapped { role } => self.map(role),
            Fault::AwsAuthHasPath(_) if self.observation.mode == Mode::Api => {
                Remedy::saying("It has no access to lose. If it should have some, create an access entry for it.")
            }
            Fault::AwsAuthHasPath(row) => self.add_twin(row),
            Fault::NeedsEntry(entry) => self.replace_row(entry),
            Fault::WholesaleAccess(_) => Remedy::saying(
                "Create an entry for each of them that needs access, and take that text out of aws-auth.",
            ),
            Fault::EntryHidesRow { .. } => {
                Remedy::saying("If it needs those rights, give them to its entry. If not, take its row out:")
                    .and(self.offer_to_edit())
            }
            Fault::RowRoleMissing { .. } => Remedy::saying("Take its row out:").and(self.offer_to_edit()),
            Fault::RowIgnored { .. } => {
                Remedy::saying("If it needs access, create an access entry for it. If not, take its row out:")
                    .and(self.offer_to_edit())
            }
            Fault::AwsAuthWouldHavePath { written } if self.place.destination.has_region() => {
                Remedy::saying("Once the cluster exists, add the row that works:").offer(self.add_node_row(written))
            }
            Fault::AwsAuthWouldHavePath { written } => Remedy::saying(format!(
                "Once the cluster exists, add a row for {}",
                written.without_path()
            )),
            Fault::AwsAuthGroups { row, .. } => self.override_row(row),
            Fault::AwsAuthBadRow(_) => {
                Remedy::saying("Correct it, or take it out. Lines are counted from the start of that list:")
                    .offer(self.edit_aws_auth())
            }
            Fault::AwsAuthInvalid(_) => {
                Remedy::saying("Lines are counted from the start of mapRoles:").offer(self.edit_aws_auth())
            }
            Fault::EntryStale { entry, iam } => self.renew_entry(entry, iam),
            Fault::EntryType { entry, .. } => self.retype_entry(entry),
            Fault::EntryOrphaned { entry } => Remedy::new().run(self.delete_entry(entry)),
            Fault::AccessPolicyMissing { entry } => Remedy::new().run(self.give_auto_mode_policy(entry)),
            Fault::StackUnusable(stack) => self.clear_stack(stack),
            Fault::Health(_) if self.item.has(|it| matches!(it, Fault::PathStripped { .. })) => self.show_health(),
            Fault::Health(_) => self.put_path_row_back().and(self.show_health()),
        }
    }

    fn offer_to_edit(&self) -> Remedy {
        Remedy::new().offer(self.edit_aws_auth())
    }

    fn show_health(&self) -> Remedy {
        Remedy::saying("Fix any other finding first. To see the resources affected:").offer(self.describe())
    }

    fn trust(&self, iam: &RoleArn, call: &ServiceCall, sort: Sort) -> Remedy {
        if sort == Sort::Hybrid {
            return Remedy::saying(
                "Add a statement for the service that your hybrid nodes sign in with: SSM or Roles Anywhere.",
            );
        }
        let role = self.observation.roles.get(&iam.key()).and_then(|role| role.present());
        let Some(policy) = role.and_then(|role| role.trust.fixed_for_service(call)) else {
            return Remedy::saying(
                "Edit the trust policy by hand. It has a Deny for that service, or a principal that was deleted.",
            );
        };
        let grant = Remedy::new().run(remedies::set_trust_policy(&self.place.destination, iam, &policy));
        if matches!(self.item.kind, Kind::AccessEntry | Kind::AwsAuth) {
            // No group shows that nodes still use it.
            Remedy::saying("If no node needs this role, remove its mapping. Otherwise let such nodes assume it:")
                .and(grant.offered())
        } else if self.item.has(|it| matches!(it, Fault::RoleShared(_))) {
            Remedy::saying("These nodes need a role of their own, which trusts that service. See role-shared.")
        } else {
            Remedy::saying("This keeps every statement, and adds one. The nodes then have all the rights of the role:")
                .and(grant)
        }
    }

    fn name_sharers(&self) -> Remedy {
        match self.item.shared_with.as_slice() {
            [] => Remedy::new(),
            others => Remedy::saying(format!("The role is shared with {}.", some_names(others))),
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
            .option("--cluster-name", &self.place.cluster.name)
    }

    fn eksctl(&self, verbs: &'static str) -> Command {
        self.place
            .destination
            .eksctl(verbs)
            .option("--cluster", &self.place.cluster.name)
    }
}
