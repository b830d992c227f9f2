//! What only the API server knows: node classes, and the Nodes' names and operating systems.

use std::collections::BTreeMap;

use common::inventory::{EksGroup, Listing, Node, NodeClass};
use futures::future::join_all;

use super::groups::by_profile;
use crate::connect::{ApiServer, Live};
use crate::decide::{LiveGroup, Observation, Roleless};
use crate::nodes::Kind;

pub async fn classes(live: &Live) -> Vec<Listing<Vec<LiveGroup>>> {
    let listings = match &live.api_server {
        ApiServer::None => Vec::new(),
        ApiServer::Confirmed(reader) => reader.node_classes().await,
        ApiServer::Unusable(failure) => vec![Listing::Unreadable(failure.clone())],
    };
    let with_roles = listings.into_iter().map(|listing| async {
        let groups = join_all(listing.seen().map(|class| as_group(live, class))).await;
        listing.map(|_| groups)
    });
    join_all(with_roles).await
}

async fn as_group(live: &Live, class: &NodeClass) -> LiveGroup {
    let kind = if class.is_auto_mode {
        Kind::NodeClass
    } else {
        Kind::Karpenter
    };
    let role = class.role.clone().unwrap_or_default();
    let mut group = match (live.account.role_meant_by(&role), &class.instance_profile) {
        (Some(arn), _) => LiveGroup::new(kind, &class.name, Listing::Whole(EksGroup::new(arn))),
        (None, Some(profile)) if profile.contains([':', '/']) => {
            LiveGroup::without_role(kind, &class.name, Roleless::ProfileArn(profile.clone()))
        }
        (None, Some(profile)) => by_profile(&live.link.connection.aws, kind, &class.name, profile).await,
        (None, None) => LiveGroup::without_role(kind, &class.name, Roleless::Name(role)),
    };
    if let Listing::Whole(details) = &mut group.details {
        details.is_windows = class.is_windows;
    }
    group
}

pub async fn nodes(live: &Live, observation: &Observation) -> Option<Listing<BTreeMap<String, Node>>> {
    let are_wanted = observation.in_cluster.has_custom_image || observation.wants_node_names();
    match &live.api_server {
        ApiServer::Confirmed(reader) if are_wanted => Some(reader.nodes().await),
        _ => None,
    }
}
