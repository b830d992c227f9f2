//! Listings that are narrowed by a name or a label, and the cluster's Nodes.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use serde::Deserialize;

use super::ClusterReader;
use crate::inventory::{Collection, Listing, Node, SERVICE_ACCOUNTS, ServiceAccount, Workload};
use crate::kubernetes::list::Query;
use crate::kubernetes::workloads::object::Metadata;
use crate::kubernetes::workloads::{self, Object, keys};
use crate::service_account::ServiceAccountName;

pub(super) const NODES: Collection = Collection::of::<core::Node>();

#[derive(Deserialize)]
struct OnlyMetadata {
    metadata: Metadata,
}

pub(super) fn named(kind: Collection, namespace: Option<&str>, name: &str) -> Query {
    Query::new(kind, namespace, Some(&format!("metadata.name={name}")))
}

impl ClusterReader {
    /// Finished pods too.
    pub async fn workloads_named(
        &self,
        kind: Collection,
        namespace: Option<&str>,
        name: &str,
    ) -> Listing<Vec<Workload>> {
        self.list(named(kind, namespace, name), move |object, _| {
            super::workload::convert(kind, &object)
        })
        .await
    }

    /// In every namespace.
    pub async fn service_accounts_named(&self, name: &str) -> Listing<BTreeMap<ServiceAccountName, ServiceAccount>> {
        let listed = self.list(named(SERVICE_ACCOUNTS, None, name), super::cluster::service_account);
        listed.await.map(BTreeMap::from_iter)
    }

    /// The ServiceAccounts that a label selector matches, or that the matching objects of a kind run as.
    pub async fn selected(
        &self,
        kind: Collection,
        namespace: Option<&str>,
        selector: &str,
    ) -> Listing<Vec<ServiceAccountName>> {
        let mut query = Query::new(kind, namespace, workloads::unfinished(kind));
        query.parameters.label_selector = Some(selector.to_owned());
        let service_account = move |object: Object, _| {
            if kind == SERVICE_ACCOUNTS {
                ServiceAccountName {
                    namespace: object.metadata.namespace,
                    name: object.metadata.name,
                }
            } else {
                workloads::workload(kind, &object).account
            }
        };
        self.list(query, service_account).await
    }

    /// By name.
    pub async fn nodes(&self) -> Listing<BTreeMap<String, Node>> {
        let node = |OnlyMetadata { metadata }, _| {
            let node = Node {
                platform: super::wiring::platform(&metadata.labels).unwrap_or_default(),
                group: metadata.labels.get(keys::NODE_GROUP).map(str::to_owned),
            };
            (metadata.name, node)
        };
        self.list(Query::new(NODES, None, None), node)
            .await
            .map(BTreeMap::from_iter)
    }
}
