//! The custom resources from which Karpenter and Auto Mode make nodes.

use futures::future::join_all;
use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroupList;
use serde_json::Value;

use super::ClusterReader;
use crate::inventory::{Listing, NodeClass};
use crate::kubernetes::list::Query;
use crate::observed::{Observed, Read};

const AUTO_MODE: &str = "eks.amazonaws.com";
/// The API group, the plural and the kind.
const KINDS: [[&str; 3]; 2] = [
    ["karpenter.k8s.aws", "ec2nodeclasses", "EC2NodeClass"],
    [AUTO_MODE, "nodeclasses", "NodeClass"],
];

impl ClusterReader {
    /// One listing for each kind that the cluster has. Discovery comes first, since RBAC refuses even a kind that
    /// does not exist.
    pub async fn node_classes(&self) -> Vec<Listing<Vec<NodeClass>>> {
        let served: Read<APIGroupList> = self.kube.request("get /apis", Method::GET, "/apis", None).await;
        let served = match served {
            Ok(served) => served.groups,
            Err(failure) => return vec![Listing::Unreadable(failure)],
        };
        let listings = KINDS.iter().filter_map(|kind| {
            let group = served.iter().find(|group| group.name == kind[0])?;
            let version = group.preferred_version.as_ref().or(group.versions.first())?;
            Some(self.classes_of(*kind, &version.version))
        });
        join_all(listings).await
    }

    async fn classes_of(&self, [group, plural, kind]: [&str; 3], version: &str) -> Listing<Vec<NodeClass>> {
        let query = Query {
            action: format!("list {plural}.{group}"),
            path: format!("/apis/{group}/{version}/{plural}"),
            list_kind: format!("{kind}List"),
            parameters: Default::default(),
        };
        let listed = self
            .kube
            .list_pages(query, |object| Ok(class(&object, group == AUTO_MODE)))
            .await;
        // The group may hold only other kinds.
        Observed::from(listed).read().map(Option::unwrap_or_default).into()
    }
}

fn class(object: &Value, is_auto_mode: bool) -> Option<NodeClass> {
    let spec = &object["spec"];
    // Of a role, Karpenter keeps the text after the last slash, so a path or an ARN works too.
    let name = |key: &str| {
        spec[key]
            .as_str()?
            .rsplit('/')
            .next()
            .filter(|it| !it.is_empty())
            .map(str::to_owned)
    };
    let aliases = spec["amiSelectorTerms"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|term| &term["alias"]);
    let mut families = aliases.chain([&spec["amiFamily"]]).filter_map(Value::as_str);
    Some(NodeClass {
        name: object["metadata"]["name"].as_str()?.to_owned(),
        is_auto_mode,
        is_windows: families.any(|family| family.to_ascii_lowercase().starts_with("windows")),
        role: name("role"),
        instance_profile: match is_auto_mode {
            true => name("instanceProfile"),
            false => spec["instanceProfile"]
                .as_str()
                .filter(|it| !it.is_empty())
                .map(str::to_owned),
        },
        #[cfg(feature = "unstable")]
        metadata_reach: metadata_reach(&spec["metadataOptions"]),
    })
}

/// The hop limit, which is 1 unless it is set, holds back only the reply with a token.
#[cfg(feature = "unstable")]
fn metadata_reach(options: &Value) -> crate::inventory::MetadataReach {
    use crate::inventory::MetadataReach;
    if options["httpEndpoint"] == "disabled" {
        MetadataReach::NoPod
    } else if options["httpTokens"] == "optional" || options["httpPutResponseHopLimit"].as_u64() > Some(1) {
        MetadataReach::AllPods
    } else {
        MetadataReach::HostNetwork
    }
}
