//! Nodes that are named by instance ID. They need another mapping than those named by DNS name, and only their Nodes
//! tell the two apart.

use common::arn::RoleArn;
use common::inventory::{Listing, Node, Platform};

use super::rules::Role;
use super::{LiveGroup, Observation};
use crate::nodes::{Kind, Sort};

/// A DNS name may begin with the instance's ID too, but goes on with a domain.
fn is_instance_id(name: &str) -> bool {
    name.starts_with("i-") && !name.contains('.')
}

impl Observation {
    fn linux_nodes(&self) -> impl Iterator<Item = (&String, &Node)> {
        let nodes = self.in_cluster.nodes.iter().flat_map(Listing::seen);
        nodes.filter(|(_, node)| node.platform == Platform::Linux)
    }

    /// Only a managed group's Nodes are marked as its own. Any unmarked one may be of another group, or of none.
    fn node_names(&self, group: Option<&LiveGroup>) -> impl Iterator<Item = &str> {
        let managed = group.filter(|it| it.kind == Kind::Managed).map(|it| &it.name);
        let own = self
            .linux_nodes()
            .filter(move |(_, node)| node.group.as_ref() == managed);
        own.map(|(name, _)| name.as_str())
    }

    pub(super) fn groups_with<'a>(&'a self, role: &RoleArn) -> impl Iterator<Item = &'a LiveGroup> {
        self.groups_seen()
            .filter(|group| group.role().is_some_and(|its| its.same_role(role)))
    }

    /// Whether Nodes are needed to judge a mapping, or to make one.
    pub fn wants_node_names(&self) -> bool {
        let of_groups = self.groups_seen().filter_map(LiveGroup::role);
        let mut roles = of_groups.chain(self.entries.seen().filter(|it| it.is_for_nodes()).map(|it| &it.arn));
        self.mappings_are_known() && roles.any(|arn| Role::find(self, arn).may_serve_nodes_named_by_id())
    }

    /// Whether it has Nodes, and no Node of the cluster is named by instance ID.
    pub(super) fn shows_dns_names(&self, group: Option<&LiveGroup>) -> bool {
        self.node_names(group).next().is_some() && !self.linux_nodes().any(|(name, _)| is_instance_id(name))
    }

    pub(super) fn has_only_dns_names(&self, group: &LiveGroup) -> bool {
        let names: Vec<_> = self.node_names(Some(group)).collect();
        group.kind == Kind::Managed && !names.is_empty() && !names.into_iter().any(is_instance_id)
    }
}

impl Role<'_> {
    /// `None` for a role without a mapping.
    pub(super) fn is_mapped_by_session_name(&self) -> Option<bool> {
        match (self.entry, self.rows.last()) {
            (Some(entry), _) => Some(entry.details.whole()?.kind == Sort::NamedById.entry_type()),
            (None, Some(last)) => {
                let row = self.working_row().unwrap_or(last);
                Some(row.username.as_deref() == Some(Sort::NamedById.username()))
            }
            (None, None) => None,
        }
    }

    fn may_serve_nodes_named_by_id(&self) -> bool {
        let groups: Vec<_> = self.observation.groups_with(self.arn).collect();
        let may_be_on_ec2 = groups.is_empty() || groups.iter().any(|it| Sort::of_group(it.kind, false) == Sort::Linux);
        may_be_on_ec2 && self.is_mapped_by_session_name() != Some(false)
    }

    pub(super) fn has_nodes_named_by_id(&self) -> bool {
        let shows_it = |group: Option<&LiveGroup>| {
            let is_marked = group.is_some_and(|it| it.kind == Kind::Managed);
            // An unmarked Node can have joined by this role only if the role has such a mapping.
            (is_marked || self.is_mapped_by_session_name().is_some())
                && self.observation.node_names(group).any(is_instance_id)
        };
        let groups: Vec<_> = self.observation.groups_with(self.arn).collect();
        self.may_serve_nodes_named_by_id()
            && ((groups.is_empty() && shows_it(None)) || groups.into_iter().map(Some).any(shows_it))
    }
}
