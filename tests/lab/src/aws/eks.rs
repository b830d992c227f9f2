//! The reads of the EKS API, and the one write that a remedy makes. moto lacks most of them, and gives all its clusters one issuer.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::http::{Reply, Request};

const ASSOCIATIONS: &str = "pod-identity-associations";

/// The URL's segment, then the name and key of the listing, then those of the description.
const COLLECTIONS: [[&str; 5]; 5] = [
    [
        "node-groups",
        "ListNodegroups",
        "nodegroups",
        "DescribeNodegroup",
        "nodegroup",
    ],
    [
        "fargate-profiles",
        "ListFargateProfiles",
        "fargateProfileNames",
        "DescribeFargateProfile",
        "fargateProfile",
    ],
    [
        "access-entries",
        "ListAccessEntries",
        "accessEntries",
        "DescribeAccessEntry",
        "accessEntry",
    ],
    ["addons", "ListAddons", "addons", "DescribeAddon", "addon"],
    [
        ASSOCIATIONS,
        "ListPodIdentityAssociations",
        "associations",
        "DescribePodIdentityAssociation",
        "association",
    ],
];

#[derive(Default)]
pub struct Eks {
    /// By region and name.
    pub clusters: BTreeMap<(String, String), EksCluster>,
    /// Off, a page has one item, so that every test pages.
    pub full_pages: bool,
}

pub struct EksCluster {
    pub description: Value,
    /// By URL segment and name.
    pub members: BTreeMap<(&'static str, String), Value>,
}

fn segments(request: &Request) -> Vec<String> {
    let decoded = request.path().split('/').map(|segment| {
        percent_encoding::percent_decode_str(segment)
            .decode_utf8_lossy()
            .into_owned()
    });
    decoded.skip(2).collect()
}

fn collection(segment: &str) -> Option<[&'static str; 5]> {
    COLLECTIONS.into_iter().find(|collection| collection[0] == segment)
}

pub(super) fn operation(request: &Request) -> String {
    let segments = segments(request);
    let name = match (segments.len(), segments.get(1).and_then(|segment| collection(segment))) {
        _ if request.method != "GET" => None,
        (0, _) => Some("ListClusters"),
        (1, _) => Some("DescribeCluster"),
        (length, collection) => collection.map(|names| if length == 2 { names[1] } else { names[3] }),
    };
    name.map_or_else(|| format!("{} {}", request.method, request.path()), str::to_owned)
}

pub(super) fn error(status: u16, code: &str, message: &str) -> Reply {
    Reply::Send {
        status,
        headers: format!("x-amzn-errortype: {code}\r\n"),
        body: json!({"message": message}).to_string().into(),
    }
}

impl Eks {
    /// For `namespace/name`, in any cluster.
    pub(crate) fn has_association(&self, account: &str) -> bool {
        let (namespace, name) = account.split_once('/').unwrap();
        let mut members = self.clusters.values().flat_map(|cluster| cluster.members.values());
        members.any(|member| member["namespace"] == namespace && member["serviceAccount"] == name)
    }

    pub(super) fn answer(&mut self, region: &str, request: &Request) -> Reply {
        let segments = segments(request);
        if let ("POST", [name, segment]) = (request.method.as_str(), segments.as_slice())
            && segment == ASSOCIATIONS
            && let Some(cluster) = self.clusters.get_mut(&(region.to_owned(), name.clone()))
        {
            let association: Value = serde_json::from_str(&request.body).unwrap();
            cluster.members.insert(
                (ASSOCIATIONS, format!("a-{}", cluster.members.len())),
                association.clone(),
            );
            return Reply::new(200, json!({"association": association}).to_string());
        }
        let missing = |name: &str| {
            error(
                404,
                "ResourceNotFoundException",
                &format!("No resource found for name: {name}."),
            )
        };
        let Some(name) = segments.first() else {
            return self.page(
                request,
                "clusters",
                self.clusters
                    .keys()
                    .filter(|key| key.0 == region)
                    .map(|key| json!(key.1))
                    .collect(),
            );
        };
        let Some(cluster) = self.clusters.get(&(region.to_owned(), name.clone())) else {
            return missing(name);
        };
        let Some(segment) = segments.get(1) else {
            return Reply::new(200, json!({"cluster": cluster.description}).to_string());
        };
        let Some([segment, _, list_key, _, key]) = collection(segment).filter(|_| request.method == "GET") else {
            return error(400, "InvalidRequestException", "The lab does not have this call.");
        };
        if segment == "access-entries" && cluster.description["accessConfig"]["authenticationMode"] == "CONFIG_MAP" {
            return error(
                400,
                "InvalidRequestException",
                "The authentication mode has no access entries.",
            );
        }
        if let Some(member) = segments.get(2) {
            let found = cluster.members.get(&(segment, member.clone()));
            return found.map_or_else(
                || missing(member),
                |found| Reply::new(200, json!({key: found}).to_string()),
            );
        }
        let listed = cluster.members.iter().filter(|((within, _), _)| *within == segment).map(|((_, name), member)| match key {
            "association" => json!({"associationId": name, "namespace": member["namespace"], "serviceAccount": member["serviceAccount"]}),
            _ => json!(name),
        });
        self.page(request, list_key, listed.collect())
    }

    fn page(&self, request: &Request, key: &str, items: Vec<Value>) -> Reply {
        let start = request
            .query()
            .get("nextToken")
            .and_then(|token| token.parse().ok())
            .unwrap_or(0);
        let end = items.len().min(start + if self.full_pages { 100 } else { 1 });
        Reply::new(
            200,
            json!({key: items[start..end], "nextToken": (end < items.len()).then(|| end.to_string())}).to_string(),
        )
    }
}
