//! What the rules are given: the request, and everything that was read.

use std::collections::BTreeMap;

use common::arn::{RoleArn, RoleKey};
use common::filter::Filter;
use common::inventory::{
    AccessEntry, AccessPolicy, EksGroup, EksName, Failures, Gaps, Incidental, Listing, Node, Optional, Platform, Role,
};
use common::observed::{Failure, Observed};
use common::{with_gaps, without_gaps};

use super::rows::RowReadings;
use super::rules::Role as RoleInCluster;
use super::stacks::{FailedStack, StackTemplate};
use crate::aws_auth::{AwsAuth, Row};
use crate::declared::DeclaredGroup;
use crate::nodes::{Kind, Mode, STANDARD_ENTRY, Sort};

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub named: Vec<String>,
    pub filter: Filter,
}

impl Request {
    pub fn selects(&self, name: &str) -> bool {
        (self.named.is_empty() || self.named.iter().any(|named| named == name)) && self.filter.admits(name)
    }
}

with_gaps! {
    /// Of one cluster, or offline of one file.
    #[derive(Clone, Debug)]
    pub struct Observation {
        /// The one that it is judged for.
        pub mode: Mode,
        /// The cluster's own. Only `--mode` makes the two differ.
        pub live_mode: Mode,
        pub is_mode_chosen: bool,
        /// `None` offline.
        pub cluster: Option<EksName>,
        /// Of the cluster's Kubernetes.
        pub version: Option<String>,
        pub declared: Vec<DeclaredGroup>,
        pub managed: Listing<Vec<LiveGroup>>,
        /// From eksctl's stacks.
        pub self_managed: Listing<Vec<LiveGroup>>,
        pub fargate: Listing<Vec<LiveGroup>>,
        /// The refusal that a region without Fargate gives.
        pub no_fargate: Incidental<Option<Failure>>,
        pub auto_mode: Option<LiveGroup>,
        pub in_cluster: InCluster,
        pub failed_stacks: Vec<FailedStack>,
        /// Of the managed groups that eksctl made, by group name.
        pub templates: BTreeMap<String, Observed<StackTemplate>>,
        /// Each of these two is empty if neither mode uses it.
        pub entries: Listing<Vec<Entry>>,
        pub aws_auth: Listing<AwsAuth>,
        pub of_rows: Incidental<RowReadings>,
        /// Of the entries that need one, or that a remedy would make again.
        pub access_policies: Optional<BTreeMap<RoleKey, Listing<Vec<AccessPolicy>>>>,
        /// Only those of the caller's account, and none offline.
        pub roles: BTreeMap<RoleKey, Observed<Role>>,
    }
}

/// What only the API server knows, apart from `aws-auth`.
#[derive(Clone, Debug, Default)]
pub struct InCluster {
    /// In `API` mode the rest of the check does not need that server, so no failure of it is a gap.
    pub is_server_needed: bool,
    pub classes: Vec<Listing<Vec<LiveGroup>>>,
    pub has_custom_image: bool,
    /// Read only for a group on a custom AMI, and where their names matter.
    pub nodes: Option<Listing<BTreeMap<String, Node>>>,
}

impl Gaps for InCluster {
    fn collect_failures<'a>(&'a self, failures: &mut Failures<'a>) {
        if self.is_server_needed {
            failures.add_optional(&self.classes);
        } else {
            failures.add_incidental(&self.classes);
        }
        if self.is_server_needed && self.has_custom_image {
            failures.add_optional(&self.nodes);
        } else {
            failures.add_incidental(&self.nodes);
        }
    }
}

impl Observation {
    pub fn without_cluster(mode: Mode) -> Self {
        Self {
            mode,
            live_mode: mode,
            is_mode_chosen: false,
            of_rows: Incidental::default(),
            cluster: None,
            version: None,
            declared: Vec::new(),
            managed: Listing::Whole(Vec::new()),
            self_managed: Listing::Whole(Vec::new()),
            fargate: Listing::Whole(Vec::new()),
            no_fargate: Incidental(None),
            auto_mode: None,
            in_cluster: InCluster::default(),
            failed_stacks: Vec::new(),
            templates: BTreeMap::new(),
            entries: Listing::Whole(Vec::new()),
            aws_auth: Listing::Whole(AwsAuth::default()),
            access_policies: Optional::default(),
            roles: BTreeMap::new(),
        }
    }

    pub fn groups_seen(&self) -> impl Iterator<Item = &LiveGroup> {
        let listings = [&self.managed, &self.self_managed, &self.fargate]
            .into_iter()
            .chain(&self.in_cluster.classes);
        listings.flat_map(Listing::seen).chain(&self.auto_mode)
    }

    pub(super) fn sort_of(&self, group: &LiveGroup) -> Sort {
        let mut nodes = self.in_cluster.nodes.iter().flat_map(Listing::seen);
        let has_windows_node = group.kind == Kind::Managed
            && nodes.any(|(_, node)| node.platform == Platform::Windows && node.group.as_ref() == Some(&group.name));
        let is_windows = has_windows_node || group.details.whole().is_some_and(|it| it.is_windows);
        let is_named_by_id = |role| RoleInCluster::find(self, role).has_nodes_named_by_id();
        match Sort::of_group(group.kind, is_windows) {
            Sort::Linux if group.role().is_some_and(is_named_by_id) && !self.has_only_dns_names(group) => {
                Sort::NamedById
            }
            other => other,
        }
    }

    pub(super) fn rows_seen(&self) -> &[Row] {
        self.aws_auth.whole().map_or(&[], |parsed| &parsed.rows)
    }

    /// `None` if they were not read.
    pub fn policies_of(&self, role: &RoleArn) -> Option<&[AccessPolicy]> {
        Some(self.access_policies.0.get(&role.key())?.whole()?)
    }

    pub fn roles_to_read<'a>(&'a self, request: &'a Request) -> impl Iterator<Item = &'a RoleArn> {
        let live = self
            .groups_seen()
            .filter(|group| request.selects(&group.name))
            .filter_map(LiveGroup::role);
        let declared = self.declared.iter().filter(|group| request.selects(&group.name));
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
        let are_rows_known = self.aws_auth.whole().is_some_and(|parsed| parsed.invalid.is_none());
        self.entries.is_whole() && (are_rows_known || self.mode == Mode::Api)
    }

    /// Without the groups that were not asked about, whose failed reads are no gap in the answer.
    pub(super) fn narrowed(&self, request: &Request) -> Self {
        let mut narrowed = self.clone();
        let listings = [&mut narrowed.managed, &mut narrowed.self_managed, &mut narrowed.fargate];
        for listing in listings.into_iter().chain(&mut narrowed.in_cluster.classes) {
            if let Listing::Whole(groups) = listing {
                groups.retain(|group| request.selects(&group.name));
            }
        }
        narrowed
    }
}

with_gaps! {
    #[derive(Clone, Debug)]
    pub struct LiveGroup {
        pub kind: Kind,
        pub name: String,
        pub details: Listing<EksGroup>,
        /// Why it has no role, and so no details.
        pub roleless: Option<Roleless>,
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Roleless {
    /// This instance profile does not exist, or holds no role.
    Profile(String),
    /// Karpenter hands this to EC2 as the name of an instance profile.
    ProfileArn(String),
    /// No role can have this name.
    Name(String),
}

impl LiveGroup {
    pub fn new(kind: Kind, name: &str, details: Listing<EksGroup>) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            details,
            roleless: None,
        }
    }

    pub fn without_role(kind: Kind, name: &str, why: Roleless) -> Self {
        Self {
            roleless: Some(why),
            ..Self::new(kind, name, Listing::NotRead)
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

without_gaps!(AwsAuth, DeclaredGroup, FailedStack, Kind, Mode, Roleless);
