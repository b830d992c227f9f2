//! What the check says about one group or mapping.

use common::arn::RoleArn;
use common::finding::{Location, Severity};
use common::flags::FailOn;
use common::inventory::HealthIssue;
use common::trust::ServiceCall;
use serde::Serialize;

use super::Roleless;
use super::rows::NewEntry;
use super::stacks::FailedStack;
use crate::aws_auth::Row;
use crate::nodes::{Kind, Sort};

#[derive(Clone, Debug)]
pub struct Item {
    /// The index of the observation that it is from.
    pub source: usize,
    pub kind: Kind,
    pub name: String,
    /// The ARN in a user's row. Every other item is about a role.
    pub user: Option<String>,
    pub seen: Seen,
    pub findings: Vec<Finding>,
    /// The other groups that have its role.
    pub shared_with: Vec<String>,
    /// The sort of node that a new mapping of its role must be for.
    pub sort: Sort,
    /// The row of `aws-auth` that decides for a group's role.
    pub row: Option<Row>,
    /// It is degraded, and nothing maps its role with the path.
    pub has_only_that_row: bool,
    /// Its mapping is one for nodes that are named by instance ID, and no Node shows whether these are.
    pub may_be_named_by_id: bool,
}

impl Item {
    pub(super) fn new(kind: Kind, name: &str, findings: Vec<Finding>) -> Self {
        Self {
            source: 0,
            kind,
            name: name.to_owned(),
            user: None,
            seen: Seen::default(),
            findings,
            shared_with: Vec::new(),
            sort: Sort::Linux,
            row: None,
            has_only_that_row: false,
            may_be_named_by_id: false,
        }
    }

    pub fn fails(&self, fail_on: FailOn) -> bool {
        self.findings.iter().any(|finding| finding.severity.fails(fail_on))
    }

    pub fn has(&self, is_it: impl Fn(&Fault) -> bool) -> bool {
        self.findings.iter().any(|finding| is_it(&finding.fault))
    }

    /// As the live group has it, or else the file.
    pub(super) fn group_role(&self) -> Option<&RoleArn> {
        self.seen.node_group.as_ref().or(self.seen.file.as_ref())
    }
}

/// The ARN at each layer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Seen {
    pub iam: Option<RoleArn>,
    pub file: Option<RoleArn>,
    pub template: Option<RoleArn>,
    pub node_group: Option<RoleArn>,
    pub access_entry: Option<RoleArn>,
    pub aws_auth: Option<RoleArn>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub fault: Fault,
    pub severity: Severity,
    /// Where the file is the cause.
    pub location: Option<Location>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    PathStripped {
        iam: RoleArn,
    },
    WillBeStripped {
        written: RoleArn,
    },
    PathMismatch {
        written: RoleArn,
        iam: RoleArn,
    },
    RoleMissing {
        role: RoleArn,
    },
    Roleless(Roleless),
    /// The groups of other sorts that have the role.
    RoleShared(Vec<(String, Sort)>),
    RoleUntrusted {
        iam: RoleArn,
        call: ServiceCall,
        sort: Sort,
        /// It trusts a cluster's tokens, or Pod Identity.
        is_for_pods: bool,
    },
    NotMapped {
        role: RoleArn,
    },
    AwsAuthHasPath(Row),
    AwsAuthWouldHavePath {
        written: RoleArn,
    },
    AwsAuthGroups {
        row: Row,
        lacking: Vec<&'static str>,
        is_username_wrong: bool,
        overrides_another: bool,
    },
    AwsAuthBadRow(String),
    AwsAuthInvalid(String),
    EntryStale {
        entry: RoleArn,
        iam: RoleArn,
    },
    EntryType {
        entry: RoleArn,
        found: String,
    },
    EntryOrphaned {
        entry: RoleArn,
    },
    AccessPolicyMissing {
        entry: RoleArn,
    },
    NeedsEntry(NewEntry),
    /// What admits identities without naming them, as no entry can.
    WholesaleAccess(Vec<&'static str>),
    EntryHidesRow {
        arn: String,
        lacking: Vec<String>,
    },
    RowRoleMissing {
        arn: String,
    },
    RowIgnored {
        arn: String,
    },
    StackUnusable(FailedStack),
    Health(HealthIssue),
}

impl Fault {
    pub fn code(&self) -> &'static str {
        match self {
            Self::PathStripped { .. } => "path-stripped",
            Self::WillBeStripped { .. } => "will-be-stripped",
            Self::PathMismatch { .. } => "path-mismatch",
            Self::RoleMissing { .. } | Self::Roleless(_) => "role-missing",
            Self::RoleShared(_) => "role-shared",
            Self::RoleUntrusted { .. } => "role-untrusted",
            Self::NotMapped { .. } => "not-mapped",
            Self::AwsAuthHasPath(_) | Self::AwsAuthWouldHavePath { .. } => "aws-auth-has-path",
            Self::AwsAuthGroups { .. } => "aws-auth-groups",
            Self::AwsAuthBadRow(_) => "aws-auth-bad-row",
            Self::AwsAuthInvalid(_) => "aws-auth-invalid",
            Self::EntryStale { .. } => "access-entry-stale",
            Self::EntryType { .. } => "access-entry-type",
            Self::EntryOrphaned { .. } => "access-entry-orphaned",
            Self::AccessPolicyMissing { .. } => "access-policy-missing",
            Self::NeedsEntry(_) | Self::WholesaleAccess(_) => "needs-entry",
            Self::EntryHidesRow { .. } => "entry-hides-row",
            Self::RowRoleMissing { .. } => "row-role-missing",
            Self::RowIgnored { .. } => "row-ignored",
            Self::StackUnusable(_) => "stack-unusable",
            Self::Health(_) => "health-issue",
        }
    }

    pub(super) fn is(self, severity: Severity) -> Finding {
        Finding {
            fault: self,
            severity,
            location: None,
        }
    }
}
