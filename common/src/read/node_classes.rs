//! The custom resources from which Karpenter and Auto Mode make nodes.

use serde_json::Value;

use super::ClusterReader;
use super::custom::CustomKind;
use crate::inventory::{Listing, NodeClass};

const AUTO_MODE: &str = "eks.amazonaws.com";
const KINDS: [CustomKind; 2] = [
    ["karpenter.k8s.aws", "ec2nodeclasses", "EC2NodeClass"],
    [AUTO_MODE, "nodeclasses", "NodeClass"],
];

impl ClusterReader {
    /// One listing for each kind that the cluster has.
    pub async fn node_classes(&self) -> Vec<Listing<Vec<NodeClass>>> {
        self.custom_objects(&KINDS, |object, [group, ..]| class(object, group == AUTO_MODE))
            .await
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
