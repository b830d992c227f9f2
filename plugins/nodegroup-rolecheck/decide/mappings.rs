//! The findings about a role's access entry and its rows in `aws-auth`.

use common::inventory::AccessPolicy;

use super::rules::Role;
use super::{Entry, Fault, Finding, LiveGroup, Severity};
use crate::aws_auth::Row;
use crate::nodes::{Mode, STANDARD_ENTRY, Sort, is_node_user};

impl<'a> Role<'a> {
    /// `None` without an entry for a known sort of node.
    pub(super) fn entry_sort(&self) -> Option<Sort> {
        let is_of_auto_mode = |group: &LiveGroup| Sort::of_group(group.kind, false) == Sort::AutoMode;
        match Sort::of_entry(&self.entry?.details.whole()?.kind)? {
            Sort::AutoMode
                if self.has_nodes_named_by_id() && !self.observation.groups_with(self.arn).any(is_of_auto_mode) =>
            {
                Some(Sort::NamedById)
            }
            other => Some(other),
        }
    }

    /// By its last row for nodes, even if another row overrides that.
    pub(super) fn row_sort(&self) -> Option<Sort> {
        self.rows.iter().rev().find_map(|row| row.sort())
    }

    /// The one that decides.
    pub(super) fn working_row(&self) -> Option<&'a Row> {
        self.rows.iter().copied().rfind(|row| !row.arn.has_path())
    }

    /// Whether the role has a path, and nothing maps it with that path.
    pub(super) fn has_only_row_without_path(&self) -> bool {
        self.entry.is_none()
            && self.rows.iter().all(|row| !row.arn.has_path())
            && self.in_iam().is_some_and(|role| role.arn.has_path())
    }

    /// `sort` is given if a group uses the role.
    pub(super) fn check_mappings(&self, sort: Option<Sort>) -> Vec<Finding> {
        if let Some(entry) = self.entry {
            return self.check_entry(entry, sort);
        }
        let Some(last) = self.rows.last() else {
            return Vec::new();
        };
        let needed = sort.or(self.row_sort());
        let mut findings = Vec::new();
        if self.is_missing() && needed.is_some() && sort.is_none() {
            findings.push(Fault::RoleMissing { role: last.arn.clone() }.is(Severity::Error));
        }
        if self.observation.mode == Mode::Api {
            // No row will count. One with a path admits nobody today either, so there is nothing to carry over.
            let is_dead = sort.is_none() && self.working_row().is_none();
            findings.extend(is_dead.then(|| Fault::AwsAuthHasPath((*last).clone()).is(Severity::Note)));
        } else if self.observation.entries.is_whole() {
            // An entry that could not be listed may cover it.
            findings.extend(match self.working_row() {
                // Auto Mode does not use `aws-auth`, so no row helps.
                _ if sort == Some(Sort::AutoMode) => {
                    Some(Fault::NotMapped { role: self.arn.clone() }.is(Severity::Error))
                }
                None => Some(Fault::AwsAuthHasPath((*last).clone()).is(if needed.is_some() {
                    Severity::Error
                } else {
                    Severity::Warning
                })),
                Some(row) => needed.and_then(|needed| self.check_row(row, needed, sort.is_some())),
            });
        }
        findings
    }

    fn check_row(&self, row: &Row, sort: Sort, is_sort_certain: bool) -> Option<Finding> {
        let lacking: Vec<_> = sort
            .groups()
            .filter(|needed| row.groups.iter().all(|group| group != needed))
            .collect();
        let is_username_wrong = !row
            .username
            .as_deref()
            .is_some_and(|name| name == sort.username() || (!is_sort_certain && is_node_user(name)));
        let overrides_another = self.rows.iter().filter(|it| !it.arn.has_path()).count() > 1;
        (is_username_wrong || !lacking.is_empty()).then(|| {
            Fault::AwsAuthGroups {
                row: row.clone(),
                lacking,
                is_username_wrong,
                overrides_another,
            }
            .is(Severity::Error)
        })
    }

    fn check_entry(&self, entry: &Entry, sort: Option<Sort>) -> Vec<Finding> {
        let Some(details) = entry.details.whole() else {
            return Vec::new();
        };
        let (arn, mut findings) = (|| entry.arn.clone(), Vec::new());
        if self.is_missing() && entry.is_for_nodes() {
            findings.push(Fault::EntryOrphaned { entry: arn() }.is(Severity::Warning));
        }
        if let Some(role) = self
            .in_iam()
            .filter(|role| details.created.is_some_and(|created| created < role.created))
        {
            findings.push(
                Fault::EntryStale {
                    entry: arn(),
                    iam: role.arn.clone(),
                }
                .is(Severity::Error),
            );
        }

        let is_wrong_type = match self.entry_sort() {
            Some(found) => sort.is_some_and(|needed| !found.serves(needed)),
            // An entry overrides a row, so one for people shuts out the nodes that a row admits.
            None => details.kind == STANDARD_ENTRY && sort.or(self.row_sort()).is_some(),
        };
        let needed = AccessPolicy::for_auto_mode(&entry.arn.account().partition);
        let lacks_policy = self
            .observation
            .policies_of(&entry.arn)
            .is_some_and(|policies| !policies.contains(&needed));
        if is_wrong_type {
            findings.push(
                Fault::EntryType {
                    entry: arn(),
                    found: details.kind.clone(),
                }
                .is(Severity::Error),
            );
        } else if sort.or(self.entry_sort()) == Some(Sort::AutoMode) && lacks_policy && !self.is_missing() {
            findings.push(Fault::AccessPolicyMissing { entry: arn() }.is(Severity::Error));
        }
        findings
    }
}
