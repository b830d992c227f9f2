//! The findings about one role, at each layer.

use common::arn::RoleArn;
use common::inventory::{self as iam, EksGroup, Lookup};

use super::facts::{NODE_ENTRY_TYPES, STANDARD_ENTRY};
use super::{Entry, Fault, Finding, LiveGroup, Observation, Seen, Severity};
use crate::aws_auth::Row;
use crate::declared::Location;
use crate::nodes::{Kind, Mode};

/// The access entry types that admit a group's nodes, the usual one first.
pub(super) fn entry_types(kind: Kind, windows: bool) -> &'static [&'static str] {
    match kind {
        Kind::Fargate => &["FARGATE_LINUX"],
        Kind::AutoMode => &["EC2"],
        _ if windows => &["EC2_WINDOWS"],
        // A role has one entry, so Linux nodes that share it with Windows nodes use theirs.
        _ => &["EC2_LINUX", "EC2_WINDOWS"],
    }
}

/// An ARN as one layer has it, with all that the others know of that role.
pub(super) struct Role<'a> {
    observation: &'a Observation,
    pub arn: &'a RoleArn,
    iam: Lookup<'a, iam::Role>,
    entry: Option<&'a Entry>,
    rows: Vec<&'a Row>,
}

impl<'a> Role<'a> {
    pub(super) fn find(observation: &'a Observation, arn: &'a RoleArn) -> Self {
        Self {
            observation,
            arn,
            iam: observation.roles.get(&arn.key()).into(),
            entry: observation.entries.find(|entry| entry.arn.same_role(arn)).present(),
            rows: observation
                .rows_seen()
                .iter()
                .filter(|row| row.arn.same_role(arn))
                .collect(),
        }
    }

    pub(super) fn seen(&self) -> Seen {
        Seen {
            iam: self.in_iam().map(|role| role.arn.clone()),
            access_entry: self.entry.map(|entry| entry.arn.clone()),
            aws_auth: self
                .working_row()
                .or(self.rows.last().copied())
                .map(|row| row.arn.clone()),
            ..Seen::default()
        }
    }

    pub(super) fn entry_type(&self) -> Option<&'a str> {
        Some(&self.entry?.details.whole()?.kind)
    }

    fn in_iam(&self) -> Option<&'a iam::Role> {
        self.iam.present()
    }

    fn is_missing(&self) -> bool {
        self.iam.is_absent()
    }

    fn working_row(&self) -> Option<&'a Row> {
        self.rows.iter().copied().rfind(|row| !row.arn.has_path())
    }

    /// IAM's ARN, if this one has another path.
    fn other_path(&self) -> Option<RoleArn> {
        self.in_iam()
            .map(|role| role.arn.clone())
            .filter(|iam| iam.path() != self.arn.path())
    }

    fn stripping_severity(&self, degraded: bool) -> Severity {
        if self.observation.mode == Mode::Api || degraded {
            Severity::Error
        } else {
            Severity::Warning
        }
    }

    pub(super) fn check_live(&self, kind: Kind, group: &EksGroup, filed: Option<&(RoleArn, Location)>) -> Vec<Finding> {
        let role = self.arn.clone();
        let path = match self.other_path() {
            _ if self.is_missing() => Some(Fault::RoleMissing { role: role.clone() }.is(Severity::Error)),
            Some(iam) if role.has_path() => Some(
                Fault::PathMismatch {
                    written: role.clone(),
                    iam,
                }
                .is(Severity::Error),
            ),
            // eksctl's output for a self-managed group is pathless by design, and nothing runs on it.
            Some(iam) if kind != Kind::SelfManaged => {
                Some(Fault::PathStripped { iam }.is(self.stripping_severity(group.is_degraded)))
            }
            _ => None,
        };
        // The file is the cause where it has this very ARN, or the one that eksctl stripped to get it.
        let path = path.map(|finding| {
            let cause = filed.filter(|(written, _)| *written == role || written.without_path() == role);
            Finding {
                location: cause.map(|(_, location)| location.clone()),
                ..finding
            }
        });
        let unmapped = self.observation.mappings_are_known() && self.entry.is_none() && self.rows.is_empty();
        path.into_iter()
            .chain(unmapped.then(|| Fault::NotMapped { role }.is(Severity::Error)))
            .collect()
    }

    /// `found` is what the live group has shown already, which is not said twice.
    pub(super) fn check_file(
        &self,
        kind: Kind,
        live: Option<&LiveGroup>,
        location: &Location,
        found: &[Finding],
    ) -> Vec<Finding> {
        let written = self.arn.clone();
        let config_map_only = self.observation.mode == Mode::ConfigMap;
        let said = found.iter().any(|finding| finding.location.is_some());
        let same_as_live = live.is_some_and(|live| live.role() == Some(&written));
        let may_be_live = live.is_some() || !self.observation.self_managed.is_whole();
        // Leaving the path out is how a self-managed group gets a row that works.
        let on_purpose = kind == Kind::SelfManaged && !written.has_path() && (config_map_only || may_be_live);
        let mut findings = Vec::new();
        match self.other_path() {
            _ if self.is_missing() && !said => {
                findings.push(Fault::RoleMissing { role: written.clone() }.is(Severity::Error))
            }
            Some(iam) if !(on_purpose || (said && same_as_live)) => findings.push(
                Fault::PathMismatch {
                    written: written.clone(),
                    iam,
                }
                .is(Severity::Error),
            ),
            _ => {}
        }
        if live.is_none() && written.has_path() {
            if kind == Kind::Managed {
                findings.push(Fault::WillBeStripped { written }.is(self.stripping_severity(false)));
            } else if kind == Kind::SelfManaged
                && config_map_only
                && !may_be_live
                && self.rows.is_empty()
                && self.observation.mappings_are_known()
            {
                findings.push(Fault::AwsAuthWouldHavePath { written }.is(Severity::Error));
            }
        }
        findings
            .into_iter()
            .map(|finding| Finding {
                location: Some(location.clone()),
                ..finding
            })
            .collect()
    }

    /// `entry_types` is given if a group uses the role.
    pub(super) fn check_mappings(&self, entry_types: Option<&[&str]>) -> Vec<Finding> {
        let mut findings = self
            .entry
            .map(|entry| self.check_entry(entry, entry_types))
            .unwrap_or_default();
        let Some(row) = self.rows.last().filter(|_| self.entry.is_none()) else {
            return findings;
        };
        let for_nodes = entry_types.is_some() || self.rows.iter().any(|row| row.is_for_nodes());
        if self.is_missing() && for_nodes && entry_types.is_none() {
            findings.push(Fault::RoleMissing { role: row.arn.clone() }.is(Severity::Error));
        }
        // An entry that could not be listed may cover it.
        if self.working_row().is_none() && self.observation.entries.is_whole() {
            findings.push(Fault::AwsAuthHasPath((*row).clone()).is(if for_nodes {
                Severity::Error
            } else {
                Severity::Warning
            }));
        }
        findings
    }

    fn check_entry(&self, entry: &Entry, entry_types: Option<&[&str]>) -> Vec<Finding> {
        let Some(details) = entry.details.whole() else {
            return Vec::new();
        };
        let mut findings = Vec::new();
        if self.is_missing() && entry.is_for_nodes() {
            findings.push(
                Fault::EntryOrphaned {
                    entry: entry.arn.clone(),
                }
                .is(Severity::Warning),
            );
        }
        if let Some(role) = self
            .in_iam()
            .filter(|role| details.created.is_some_and(|created| created < role.created))
        {
            findings.push(
                Fault::EntryStale {
                    entry: entry.arn.clone(),
                    iam: role.arn.clone(),
                }
                .is(Severity::Error),
            );
        }
        let kind = details.kind.as_str();
        let known = kind == STANDARD_ENTRY || NODE_ENTRY_TYPES.contains(&kind);
        // An entry overrides a row, so one for people shuts out the nodes that a row admits.
        let shadows_nodes = kind == STANDARD_ENTRY && self.rows.iter().any(|row| row.is_for_nodes());
        if known && entry_types.map_or(shadows_nodes, |types| !types.contains(&kind)) {
            findings.push(
                Fault::EntryType {
                    entry: entry.arn.clone(),
                    found: details.kind.clone(),
                }
                .is(Severity::Error),
            );
        }
        findings
    }
}
