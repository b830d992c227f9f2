//! The findings about a role itself: its path at each layer, and whom it trusts.

use common::arn::RoleArn;
use common::inventory::{self as iam, EksGroup, Lookup};

use super::{Entry, Fault, Finding, LiveGroup, Observation, Seen, Severity};
use crate::aws_auth::Row;
use crate::nodes::{Kind, Mode, Sort};
use common::finding::Location;
use common::trust::{Answer, ServiceCall};

/// An ARN as one layer has it, with all that the others know of that role.
pub(super) struct Role<'a> {
    pub observation: &'a Observation,
    pub arn: &'a RoleArn,
    iam: Lookup<'a, iam::Role>,
    pub entry: Option<&'a Entry>,
    pub rows: Vec<&'a Row>,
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

    pub(super) fn in_iam(&self) -> Option<&'a iam::Role> {
        self.iam.present()
    }

    pub(super) fn is_missing(&self) -> bool {
        self.iam.is_absent()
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
            // AWS's guide says to leave it out.
            Some(iam) if kind == Kind::Fargate => Some(Fault::PathStripped { iam }.is(Severity::Note)),
            // eksctl's output for a self-managed group is pathless by design, and nothing runs on it.
            Some(iam) if kind != Kind::SelfManaged && !kind.is_class() => {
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
        let has_row = !self.rows.is_empty() && self.observation.mode != Mode::Api;
        let unmapped = self.observation.mappings_are_known() && self.entry.is_none() && !has_row;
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
            Some(iam) if kind == Kind::Fargate && !written.has_path() => {
                findings.extend((!said).then(|| Fault::PathStripped { iam }.is(Severity::Note)));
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

    pub(super) fn check_trust(&self, sort: Sort) -> Option<Finding> {
        let (role, cluster) = (self.in_iam()?, self.observation.cluster.as_ref());
        let account = role.arn.account();
        let profiles = cluster.filter(|_| sort == Sort::Fargate).map(|it| {
            format!(
                "arn:{}:eks:{}:{}:fargateprofile/{}/",
                account.partition, it.region, account.id, it.name
            )
        });
        let call = ServiceCall::new(sort.services(&account.partition), profiles);
        let is_refused = !call.services.is_empty() && role.trust.admits_service(&call) == Answer::Deny;
        is_refused.then(|| {
            Fault::RoleUntrusted {
                iam: role.arn.clone(),
                call,
                sort,
                is_for_pods: role.trust.trusts_pod_identity() || role.trust.trusted_issuers().next().is_some(),
            }
            .is(Severity::Error)
        })
    }
}
