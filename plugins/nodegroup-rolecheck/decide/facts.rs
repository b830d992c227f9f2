//! What the rules are given: the request, and everything that was read.

use std::collections::BTreeMap;

use common::arn::RoleArn;
use common::aws::iam::Roles;
use common::filter::Filter;
use common::observed::{self, Failure, Observed, Read};
use jiff::Timestamp;
use serde::Serialize;

use crate::aws_auth::Row;
use crate::declared::DeclaredGroup;

/// The name of the item for the Auto Mode role, which has none of its own.
pub const AUTO_MODE: &str = "auto-mode";

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub declared: Vec<DeclaredGroup>,
    pub named: Vec<String>,
    pub filter: Filter,
}

impl Request {
    pub fn selects(&self, name: &str) -> bool {
        (self.named.is_empty() || self.named.iter().any(|named| named == name)) && self.filter.admits(name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Api,
    ApiAndConfigMap,
    ConfigMap,
}

impl Mode {
    pub fn parse(text: &str) -> Option<Self> {
        [Self::Api, Self::ApiAndConfigMap, Self::ConfigMap].into_iter().find(|mode| mode.as_str() == text)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Api => "API",
            Self::ApiAndConfigMap => "API_AND_CONFIG_MAP",
            Self::ConfigMap => "CONFIG_MAP",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Managed,
    SelfManaged,
    Fargate,
    AutoMode,
    AccessEntry,
    AwsAuth,
}

#[derive(Clone, Debug)]
pub struct Observation {
    pub mode: Mode,
    pub groups: Vec<LiveGroup>,
    pub stacks_unread: Option<Failure>,
    pub fargate_unread: Option<Failure>,
    /// Of the managed groups that eksctl made, by group name.
    pub templates: BTreeMap<String, Read<StackTemplate>>,
    /// A source that the mode does not use is empty.
    pub entries: Read<Vec<Entry>>,
    pub rows: Rows,
    /// Only those of the caller's account, and none offline.
    pub roles: Roles,
}

impl Observation {
    pub fn without_cluster(mode: Mode) -> Self {
        let (groups, templates, roles) = Default::default();
        Self {
            mode,
            groups,
            stacks_unread: None,
            fargate_unread: None,
            templates,
            entries: Ok(Vec::new()),
            rows: Rows::Parsed(Vec::new()),
            roles,
        }
    }

    pub fn roles_to_read<'a>(&'a self, request: &'a Request) -> impl Iterator<Item = &'a RoleArn> {
        let live = self.groups.iter().filter(|group| request.selects(&group.name)).flat_map(|group| &group.role);
        let filed = request
            .declared
            .iter()
            .filter(|group| request.selects(&group.name))
            .filter_map(|group| Some(&group.role.as_ref()?.0));
        let entries = self.entries.iter().flatten().filter(|entry| entry.is_for_nodes()).map(|entry| &entry.arn);
        let others = entries.chain(self.rows.parsed().iter().map(|row| &row.arn));
        live.chain(filed).chain(others.filter(|arn| request.selects(arn.name())))
    }

    /// Whether every listing was read that an item could come from.
    pub(super) fn is_listed_whole(&self) -> bool {
        self.stacks_unread.is_none() && self.fargate_unread.is_none() && self.mappings_are_known()
    }

    pub(super) fn mappings_are_known(&self) -> bool {
        self.entries.is_ok() && matches!(self.rows, Rows::Parsed(_))
    }

    pub fn gaps(&self, request: &Request) -> Vec<Failure> {
        let groups = self
            .groups
            .iter()
            .filter(|group| request.selects(&group.name))
            .filter_map(|group| group.role.as_ref().err());
        let templates = self.templates.values().filter_map(|template| template.as_ref().err());
        let entries = self.entries.iter().flatten().filter_map(|entry| entry.details.as_ref().err());
        let rows = if let Rows::Unreadable(failure) = &self.rows { Some(failure) } else { None };
        let listings = [self.stacks_unread.as_ref(), self.fargate_unread.as_ref(), self.entries.as_ref().err(), rows];
        let roles = self.roles.values().filter_map(Observed::failure);
        observed::gaps(listings.into_iter().flatten().chain(groups).chain(templates).chain(entries).chain(roles))
    }
}

#[derive(Clone, Debug)]
pub struct LiveGroup {
    pub kind: Kind,
    pub name: String,
    pub role: Read<RoleArn>,
    pub degraded: bool,
    pub windows: bool,
    pub has_launch_template: bool,
    pub scaled_to_zero: bool,
    pub issues: Vec<HealthIssue>,
}

impl LiveGroup {
    pub fn new(kind: Kind, name: &str, role: Read<RoleArn>) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            role,
            degraded: false,
            windows: false,
            has_launch_template: false,
            scaled_to_zero: false,
            issues: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HealthIssue {
    pub code: String,
    pub message: String,
}

#[derive(Clone, Debug)]
pub struct StackTemplate {
    pub role: Option<RoleArn>,
    pub owns_launch_template: bool,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub arn: RoleArn,
    pub details: Read<EntryDetails>,
}

pub const NODE_ENTRY_TYPES: [&str; 6] =
    ["EC2_LINUX", "EC2_WINDOWS", "FARGATE_LINUX", "EC2", "HYBRID_LINUX", "HYPERPOD_LINUX"];

impl Entry {
    pub(super) fn is_for_nodes(&self) -> bool {
        self.details.as_ref().is_ok_and(|details| details.kind != "STANDARD")
    }
}

#[derive(Clone, Debug)]
pub struct EntryDetails {
    /// A free string in the API, so new types can appear.
    pub kind: String,
    pub created: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub enum Rows {
    Parsed(Vec<Row>),
    Invalid(String),
    Unreadable(Failure),
}

impl Rows {
    pub(super) fn parsed(&self) -> &[Row] {
        if let Self::Parsed(rows) = self { rows } else { &[] }
    }
}
