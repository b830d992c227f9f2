//! Remedies that change an access entry or `aws-auth`.

use std::fmt::Display;

use common::arn::RoleArn;
use common::inventory::{AccessEntry, AccessPolicy, Listing};
use common::report::{Command, Remedy};
use serde_json::json;

use super::Adviser;
use crate::aws_auth::Row;
use crate::decide::Fault;
use crate::nodes::{Mode, STANDARD_ENTRY, Sort, is_node_group, is_node_user};

impl Adviser<'_> {
    pub(super) fn map(&self, role: &RoleArn) -> Remedy {
        if self.item.has(|it| matches!(it, Fault::RoleShared(_))) {
            Remedy::saying(
                "Give these nodes a role of their own first, since one mapping cannot serve all that have this one.",
            )
        } else if self.item.seen.iam.is_none() && self.item.has(|it| matches!(it, Fault::RoleMissing { .. })) {
            Remedy::saying("Fix role-missing first, and run this check again.")
        } else if self.observation.mode == Mode::ConfigMap {
            self.run_eksctl(self.add_node_row(role))
        } else {
            self.in_place_of_node_row(Remedy::new().run_all(self.create_node_entry(role)))
        }
    }

    /// The same entry again, with all that it has.
    pub(super) fn renew_entry(&self, entry: &RoleArn, iam: &RoleArn) -> Remedy {
        if self.item.has(|it| matches!(it, Fault::EntryType { .. })) {
            return Remedy::saying("The remedy for access-entry-type makes a new entry, which ends this fault too.");
        }
        let Some(old) = self.entry(entry) else {
            return Remedy::new();
        };
        let is_for_auto_mode = self.item.sort == Sort::AutoMode && !self.item.may_be_named_by_id;
        let sort = Sort::of_entry(&old.kind);
        let mut policies = match (self.observation.policies_of(entry), sort) {
            (Some(policies), _) => policies.to_vec(),
            (None, Some(sort)) if sort != Sort::AutoMode => Vec::new(),
            (None, _) => return Remedy::saying("Delete the entry and create it again as it is. Its access policies go with it, and could not be read. Note them first:")
                .offer(self.eks("eks list-associated-access-policies").option("--principal-arn", entry)),
        };
        let needed = AccessPolicy::for_auto_mode(&iam.account().partition);
        if is_for_auto_mode && policies.iter().all(|it| it.arn != needed.arn) {
            policies.push(needed);
        }

        let mut create = self.create_entry(iam, &old.kind);
        let mut remedy = Remedy::new();
        if old.kind == STANDARD_ENTRY {
            remedy = remedy
                .comment("Whoever can assume the new role then has the rights that the old one had in this cluster.");
            create = create.options("--username", own_username(old));
            if !old.groups.is_empty() {
                create = create.option_json("--kubernetes-groups", &json!(old.groups));
            }
        }
        let tags: serde_json::Map<_, _> = old
            .tags
            .iter()
            .filter(|(key, _)| !key.starts_with("aws:"))
            .map(|(key, value)| (key.clone(), json!(value)))
            .collect();
        if !tags.is_empty() {
            create = create.option_json("--tags", &tags.into());
        }
        remedy.run_all(
            [self.delete_entry(entry), create]
                .into_iter()
                .chain(policies.iter().map(|policy| self.associate(iam, policy))),
        )
    }

    pub(super) fn retype_entry(&self, entry: &RoleArn) -> Remedy {
        let old = self.entry(entry).filter(|old| old.kind == STANDARD_ENTRY);
        let has_rights = |old: &AccessEntry| {
            !old.groups.is_empty()
                || own_username(old).is_some()
                || self
                    .observation
                    .policies_of(entry)
                    .is_none_or(|policies| !policies.is_empty())
        };
        let steps = Remedy::new().run_all(
            [self.delete_entry(entry)]
                .into_iter()
                .chain(self.create_node_entry(entry)),
        );
        if old.is_some_and(has_rights) {
            Remedy::saying("People or tools may sign in with this entry, and an entry for nodes would lock them out. Give the nodes a role of their own.")
                .comment("Only if nobody else uses the role:")
                .and(steps.offered())
        } else if old.is_none() && self.may_serve_unseen_nodes() {
            Remedy::saying("The entry may serve other nodes, and a role has only one. If it does, give these nodes a role of their own. If not:").and(steps.offered())
        } else {
            Remedy::saying("A role has one entry, and its type is fixed. Whatever else uses the role loses this one.")
                .and(self.name_sharers())
                .and(steps)
        }
    }

    /// A group that is only planned did not make the entry, and a node class that could not be read may have.
    fn may_serve_unseen_nodes(&self) -> bool {
        self.item.seen.node_group.is_none() || !self.observation.in_cluster.classes.iter().all(Listing::is_whole)
    }

    fn run_eksctl(&self, command: Command) -> Remedy {
        self.if_eksctl_can_read(Remedy::new().run(command))
    }

    /// For steps of which one has eksctl add a row. If that would fail, none of them is to run.
    pub(super) fn if_eksctl_can_read(&self, steps: Remedy) -> Remedy {
        if self
            .observation
            .aws_auth
            .whole()
            .is_some_and(|parsed| parsed.stops_eksctl)
        {
            Remedy::saying("eksctl cannot read aws-auth as it is. First correct its bad rows, and write an empty list as []. Then:").and(steps.offered())
        } else {
            steps
        }
    }

    pub(super) fn give_auto_mode_policy(&self, entry: &RoleArn) -> Command {
        self.associate(entry, &AccessPolicy::for_auto_mode(&entry.account().partition))
    }

    /// A later row overrides the one at fault. It keeps that row's groups, but has only one username.
    pub(super) fn override_row(&self, row: &Row) -> Remedy {
        let is_for_nodes_alone = !row.groups.is_empty() && row.groups.iter().all(|group| is_node_group(group));
        let is_somebodys = !is_for_nodes_alone
            && row
                .username
                .as_deref()
                .map_or(!row.groups.is_empty(), |name| !is_node_user(name));
        let mut new = self.node_row(&row.arn);
        let kept: Vec<_> = row
            .groups
            .iter()
            .filter(|group| !new.groups.contains(group))
            .cloned()
            .collect();
        if is_somebodys {
            return Remedy::saying("People or tools may sign in with this row, and a row for nodes would lock them out. Give the nodes a role of their own.")
                .comment("Only if nobody else uses the role:")
                .offer(self.add_row(&new));
        }
        new.groups.extend(kept);
        Remedy::saying("Add a row that has them. The last row counts, so the old one may stay:")
            .and(self.run_eksctl(self.add_row(&new)))
    }

    /// For a row with a path. Nodes get what they need, even if that row lacks it.
    pub(super) fn add_twin(&self, row: &Row) -> Remedy {
        let twin = Row {
            arn: row.arn.without_path(),
            ..row.clone()
        };
        let is_whole = twin.username.as_deref() == Some(self.item.sort.username())
            && self
                .item
                .sort
                .groups()
                .all(|needed| twin.groups.iter().any(|it| it == needed));
        if is_whole || (self.item.seen.node_group.is_none() && row.sort().is_none()) {
            Remedy::saying("Add the same row without the path. The old one may stay:")
                .and(self.run_eksctl(self.add_row(&twin)))
        } else {
            Remedy::saying("Add a row for these nodes without the path. The old one may stay:")
                .and(self.run_eksctl(self.add_node_row(&row.arn)))
        }
    }

    pub(super) fn put_path_row_back(&self) -> Remedy {
        let Some((row, iam)) = self
            .item
            .row
            .as_ref()
            .filter(|_| self.item.has_only_that_row)
            .zip(self.item.seen.iam.as_ref())
        else {
            return Remedy::new();
        };
        Remedy::saying("aws-auth has only the row without the path. Putting the row with the path back, beside it, is reported to help a degraded group:")
            .offer(self.add_row(&Row { arn: iam.clone(), ..row.clone() }))
    }

    pub(super) fn delete_entry(&self, role: &RoleArn) -> Command {
        self.eks("eks delete-access-entry").option("--principal-arn", role)
    }

    pub(super) fn add_node_row(&self, role: &RoleArn) -> Command {
        self.add_row(&self.node_row(role))
    }

    pub(super) fn edit_aws_auth(&self) -> Command {
        self.place.destination.kubectl("edit configmap aws-auth -n kube-system")
    }

    fn entry(&self, role: &RoleArn) -> Option<&AccessEntry> {
        self.observation
            .entries
            .find(|entry| entry.arn == *role)
            .present()?
            .details
            .whole()
    }

    fn create_node_entry(&self, role: &RoleArn) -> impl Iterator<Item = Command> {
        let (role, sort) = (self.full(role), self.item.sort);
        let policy = (sort == Sort::AutoMode).then(|| self.give_auto_mode_policy(&role));
        [self.create_entry(&role, sort.entry_type())].into_iter().chain(policy)
    }

    pub(super) fn create_entry(&self, principal: &impl Display, entry_type: &str) -> Command {
        self.eks("eks create-access-entry")
            .option("--principal-arn", principal)
            .option("--type", entry_type)
    }

    pub(super) fn associate(&self, principal: &impl Display, policy: &AccessPolicy) -> Command {
        let associate = self
            .eks("eks associate-access-policy")
            .option("--principal-arn", principal)
            .option("--policy-arn", &policy.arn);
        match &policy.namespaces {
            None => associate.flag("--access-scope type=cluster"),
            Some(names) => associate.option_json("--access-scope", &json!({"type": "namespace", "namespaces": names})),
        }
    }

    fn node_row(&self, role: &RoleArn) -> Row {
        let sort = self.item.sort;
        Row {
            arn: role.without_path(),
            username: Some(sort.username().to_owned()),
            groups: sort.groups().map(str::to_owned).collect(),
        }
    }

    pub(super) fn add_row(&self, row: &Row) -> Command {
        self.eksctl("create iamidentitymapping")
            .option("--arn", &row.arn)
            .options("--username", &row.username)
            .options("--group", row.groups.iter().map(|group| csv_field(group)))
    }
}

/// eksctl reads each `--group` as a line of CSV.
fn csv_field(text: &str) -> String {
    if text.contains([',', '"']) {
        format!("\"{}\"", text.replace('"', "\"\""))
    } else {
        text.to_owned()
    }
}

/// `None` for the usual one, which EKS makes itself.
fn own_username(entry: &AccessEntry) -> Option<&String> {
    entry.username.as_ref().filter(|name| !name.contains(":assumed-role/"))
}
