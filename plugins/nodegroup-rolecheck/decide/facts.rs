//! What the rules are given: the request, and everything that was read.

use std::collections::BTreeMap;

use common::arn::{RoleArn, RoleKey};
use common::filter::Filter;
use common::inventory::{AccessEntry, EksGroup, Listing, Role};
use common::observed::Observed;
use common::{with_gaps, without_gaps};

use super::stacks::StackTemplate;
use crate::aws_auth::Row;
use crate::declared::DeclaredGroup;
use crate::nodes::{Kind, Mode};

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

with_gaps! {
    #[derive(Clone, Debug)]
    pub struct Observation {
        pub mode: Mode,
        pub managed: Listing<Vec<LiveGroup>>,
        /// From eksctl's stacks.
        pub self_managed: Listing<Vec<LiveGroup>>,
        pub fargate: Listing<Vec<LiveGroup>>,
        pub auto_mode: Option<LiveGroup>,
        /// Of the managed groups that eksctl made, by group name.
        pub templates: BTreeMap<String, Observed<StackTemplate>>,
        /// Of these two, one that the mode does not use is empty.
        pub entries: Listing<Vec<Entry>>,
        pub aws_auth: Listing<AwsAuth>,
        /// Only those of the caller's account, and none offline.
        pub roles: BTreeMap<RoleKey, Observed<Role>>,
    }
}

impl Observation {
    pub fn without_cluster(mode: Mode) -> Self {
        Self {
            mode,
            managed: Listing::Whole(Vec::new()),
            self_managed: Listing::Whole(Vec::new()),
            fargate: Listing::Whole(Vec::new()),
            auto_mode: None,
            templates: BTreeMap::new(),
            entries: Listing::Whole(Vec::new()),
            aws_auth: Listing::Whole(AwsAuth::Rows(Vec::new())),
            roles: BTreeMap::new(),
        }
    }

    pub fn groups_seen(&self) -> impl Iterator<Item = &LiveGroup> {
        self.managed
            .seen()
            .chain(self.self_managed.seen())
            .chain(self.fargate.seen())
            .chain(&self.auto_mode)
    }

    pub(super) fn rows_seen(&self) -> &[Row] {
        match self.aws_auth.whole() {
            Some(AwsAuth::Rows(rows)) => rows,
            _ => &[],
        }
    }

    pub fn roles_to_read<'a>(&'a self, request: &'a Request) -> impl Iterator<Item = &'a RoleArn> {
        let live = self
            .groups_seen()
            .filter(|group| request.selects(&group.name))
            .filter_map(LiveGroup::role);
        let declared = request.declared.iter().filter(|group| request.selects(&group.name));
        let filed = declared.filter_map(|group| group.role.as_ref()).map(|(arn, _)| arn);
        let entries = self
            .entries
            .seen()
            .filter(|entry| entry.is_for_nodes())
            .map(|entry| &entry.arn);
        let others = entries.chain(self.rows_seen().iter().map(|row| &row.arn));
        live.chain(filed)
            .chain(others.filter(|arn| request.selects(arn.name())))
    }

    /// Whether a listing failed that an item could have come from.
    pub(super) fn may_hide_items(&self) -> bool {
        !(self.self_managed.is_whole()
            && self.fargate.is_whole()
            && self.entries.is_whole()
            && self.aws_auth.is_whole())
    }

    pub(super) fn mappings_are_known(&self) -> bool {
        self.entries.is_whole() && matches!(self.aws_auth.whole(), Some(AwsAuth::Rows(_)))
    }

    /// Without the groups that were not asked about, whose failed reads are no gap in the answer.
    pub(super) fn narrowed(&self, request: &Request) -> Self {
        let selected = |groups: &Listing<Vec<LiveGroup>>| {
            groups
                .clone()
                .map(|all| all.into_iter().filter(|group| request.selects(&group.name)).collect())
        };
        Self {
            managed: selected(&self.managed),
            self_managed: selected(&self.self_managed),
            fargate: selected(&self.fargate),
            ..self.clone()
        }
    }
}

with_gaps! {
    #[derive(Clone, Debug)]
    pub struct LiveGroup {
        pub kind: Kind,
        pub name: String,
        pub details: Listing<EksGroup>,
    }
}

impl LiveGroup {
    pub fn new(kind: Kind, name: &str, details: Listing<EksGroup>) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            details,
        }
    }

    pub fn role(&self) -> Option<&RoleArn> {
        self.details.whole().map(|details| &details.role)
    }
}

with_gaps! {
    #[derive(Clone, Debug)]
    pub struct Entry {
        pub arn: RoleArn,
        pub details: Listing<AccessEntry>,
    }
}

/// The type of an entry for people. Every other type is for nodes.
pub const STANDARD_ENTRY: &str = "STANDARD";
pub const NODE_ENTRY_TYPES: [&str; 6] = [
    "EC2_LINUX",
    "EC2_WINDOWS",
    "FARGATE_LINUX",
    "EC2",
    "HYBRID_LINUX",
    "HYPERPOD_LINUX",
];

impl Entry {
    pub(super) fn is_for_nodes(&self) -> bool {
        self.details
            .whole()
            .is_some_and(|details| details.kind != STANDARD_ENTRY)
    }
}

/// EKS makes an entry for its own service-linked role, which no node can have.
pub fn may_be_for_nodes(role: &RoleArn) -> bool {
    !role.path().starts_with("/aws-service-role/")
}

#[derive(Clone, Debug)]
pub enum AwsAuth {
    Rows(Vec<Row>),
    Invalid(String),
}

without_gaps!(AwsAuth, Kind, Mode);
