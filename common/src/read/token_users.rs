//! The objects of External Secrets and KEDA that make an operator sign in as some ServiceAccount.

use serde_json::Value;

use super::ClusterReader;
use super::custom::CustomKind;
use crate::inventory::{Listing, TokenUser};

const KINDS: [CustomKind; 7] = [
    ["external-secrets.io", "secretstores", "SecretStore"],
    ["external-secrets.io", "clustersecretstores", "ClusterSecretStore"],
    [
        "generators.external-secrets.io",
        "ecrauthorizationtokens",
        "ECRAuthorizationToken",
    ],
    ["generators.external-secrets.io", "stssessiontokens", "STSSessionToken"],
    [
        "generators.external-secrets.io",
        "clustergenerators",
        "ClusterGenerator",
    ],
    ["keda.sh", "triggerauthentications", "TriggerAuthentication"],
    [
        "keda.sh",
        "clustertriggerauthentications",
        "ClusterTriggerAuthentication",
    ],
];

impl ClusterReader {
    pub async fn token_users(&self) -> Vec<Listing<Vec<TokenUser>>> {
        let listings = self
            .custom_objects(&KINDS, |object, [.., kind]| Some(users_in(object, kind)))
            .await;
        listings
            .into_iter()
            .map(|listing| listing.map(|all| all.concat()))
            .collect()
    }
}

fn users_in(object: &Value, kind: &str) -> Vec<TokenUser> {
    let text = |value: &Value| value.as_str().filter(|it| !it.is_empty()).map(str::to_owned);
    let own_namespace = text(&object["metadata"]["namespace"]);
    let reference = format!(
        "{}/{}",
        kind.to_ascii_lowercase(),
        text(&object["metadata"]["name"]).unwrap_or_default()
    );
    let named = under_key(&object["spec"], "serviceAccountRef")
        .into_iter()
        .map(|it| TokenUser {
            reference: reference.clone(),
            namespace: own_namespace.clone().or(text(&it["namespace"])),
            name: text(&it["name"]),
        });
    // KEDA takes the ServiceAccount of whichever workload it scales.
    let may_be_the_workloads = |identity: &&Value| match identity["provider"].as_str() {
        Some("aws") => own_namespace.is_some() || identity["identityOwner"] == "workload",
        provider => provider == Some("aws-eks"),
    };
    let of_workloads = under_key(&object["spec"], "podIdentity")
        .into_iter()
        .filter(may_be_the_workloads)
        .map(|_| TokenUser {
            reference: reference.clone(),
            namespace: own_namespace.clone(),
            name: None,
        });
    named.chain(of_workloads).collect()
}

/// At any depth, since each provider and version has its own place for it.
fn under_key<'a>(value: &'a Value, key: &str) -> Vec<&'a Value> {
    let fields = value.as_object().into_iter().flatten();
    fields
        .flat_map(|(name, field)| {
            if name == key {
                vec![field]
            } else {
                under_key(field, key)
            }
        })
        .collect()
}
