//! The reads of the EKS API. moto lacks most of them, and gives all its clusters one issuer.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::eks_writes::missing;
use crate::http::{Reply, Request};

pub(super) const ASSOCIATIONS: &str = "pod-identity-associations";
const ADDON_CATALOGUE: &str = "/addons/configuration-schemas";

/// The URL's segment, then the name and key of the listing, then those of the description.
const COLLECTIONS: [[&str; 5]; 6] = [
    [
        "capabilities",
        "ListCapabilities",
        "capabilities",
        "DescribeCapability",
        "capability",
    ],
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
        _ if request.path() == ADDON_CATALOGUE => Some("DescribeAddonConfiguration"),
        (4, _) => Some("ListAssociatedAccessPolicies"),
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
    /// That of `namespace/name` in `prod`.
    pub fn associated_role(&self, account: &str) -> Option<String> {
        let (namespace, name) = account.split_once('/').unwrap();
        let found = self
            .members_of_prod()
            .find(|member| member["namespace"] == namespace && member["serviceAccount"] == name)?;
        found["roleArn"].as_str().map(str::to_owned)
    }

    /// In `prod`.
    pub fn addon(&self, name: &str) -> Option<Value> {
        self.members_of_prod()
            .find(|member| member["addonName"] == name)
            .cloned()
    }

    fn members_of_prod(&self) -> impl Iterator<Item = &Value> {
        let prod = self.clusters.get(&(crate::REGION.to_owned(), "prod".to_owned()));
        prod.into_iter().flat_map(|cluster| cluster.members.values())
    }

    pub(super) fn answer(&mut self, account: &str, region: &str, request: &Request) -> Reply {
        if request.path() == ADDON_CATALOGUE {
            return addon_configuration(&request.query()["addonName"]);
        }
        let segments = segments(request);
        let is_visible =
            |cluster: &EksCluster| cluster.description["account"].as_str().unwrap_or(crate::ACCOUNT) == account;
        let Some(name) = segments.first() else {
            let here = self
                .clusters
                .iter()
                .filter(|(key, cluster)| key.0 == region && is_visible(cluster));
            return self.page(request, "clusters", here.map(|(key, _)| json!(key.1)).collect());
        };
        let Some(cluster) = self
            .clusters
            .get_mut(&(region.to_owned(), name.clone()))
            .filter(|it| is_visible(it))
        else {
            return missing(name);
        };
        if request.method != "GET" {
            let path: Vec<_> = segments[1..].iter().map(String::as_str).collect();
            return cluster.write(
                &request.method,
                &path,
                serde_json::from_str(&request.body).unwrap_or_default(),
            );
        }
        let Some(segment) = segments.get(1) else {
            return Reply::new(200, json!({"cluster": cluster.description}).to_string());
        };
        let Some([segment, _, list_key, _, key]) = collection(segment) else {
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
            cluster.finish_deleting(member);
            let found = cluster.members.get(&(segment, member.clone()));
            if let Some(entry) = found.filter(|_| segments.len() == 4) {
                let policies = entry["policies"].as_array().cloned().unwrap_or_default();
                return self.page(request, "associatedAccessPolicies", policies);
            }
            return found.map_or_else(
                || missing(member),
                |found| Reply::new(200, json!({key: found}).to_string()),
            );
        }
        let query = request.query();
        let is_asked_for = |member: &Value| {
            ["namespace", "serviceAccount"]
                .iter()
                .all(|key| query.get(*key).is_none_or(|it| member[key] == **it))
        };
        let listed = cluster.members.iter().filter(|((within, _), member)| *within == segment && is_asked_for(member)).map(|((_, name), member)| match key {
            "association" => json!({"associationId": name, "namespace": member["namespace"], "serviceAccount": member["serviceAccount"], "ownerArn": member["ownerArn"]}),
            "capability" => json!({"capabilityName": name}),
            _ => json!(name),
        });
        let listed = listed.collect();
        self.page(request, list_key, listed)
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

fn addon_configuration(addon: &str) -> Reply {
    let need = |name: &str, policy: &str| json!([{"serviceAccount": name, "recommendedManagedPolicies": [format!("arn:aws:iam::aws:policy/{policy}")]}]);
    let needs = match addon {
        "aws-ebs-csi-driver" => need("ebs-csi-controller-sa", "service-role/AmazonEBSCSIDriverPolicy"),
        "vpc-cni" => need("aws-node", "AmazonEKS_CNI_Policy"),
        _ => json!([]),
    };
    Reply::new(
        200,
        json!({"addonName": addon, "podIdentityConfiguration": needs}).to_string(),
    )
}
