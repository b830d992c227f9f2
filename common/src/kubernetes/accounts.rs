//! ServiceAccounts, their namespaces, and the webhook's ConfigMap that can stand in for an annotation.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;

use super::{Collection, Kube};
use crate::observed::{Failure, Kind, Observed, Read};
use crate::service_account::{AUDIENCE_ANNOTATION, ROLE_ANNOTATION, ServiceAccountName};

pub const SERVICE_ACCOUNTS: Collection = Collection::of::<core::ServiceAccount>();
pub const NAMESPACES: Collection = Collection::of::<core::Namespace>();
pub const CONFIG_MAPS: Collection = Collection::of::<core::ConfigMap>();
pub const SYSTEM_NAMESPACE: &str = "kube-system";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServiceAccount {
    pub resource_version: String,
    pub created: Option<Timestamp>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    /// `Kind/name` of the object that owns it.
    pub owner: Option<String>,
    pub field_managers: Vec<String>,
}

impl ServiceAccount {
    /// The annotation as it stands. An empty one is none.
    pub fn role(&self) -> Option<&str> {
        self.annotations
            .get(ROLE_ANNOTATION)
            .map(String::as_str)
            .filter(|role| !role.trim().is_empty())
    }

    pub fn audience(&self) -> Option<&str> {
        self.annotations.get(AUDIENCE_ANNOTATION).map(String::as_str)
    }

    pub(crate) fn from_api(account: core::ServiceAccount) -> (ServiceAccountName, Self) {
        let metadata = account.metadata;
        let name = ServiceAccountName {
            namespace: metadata.namespace.unwrap_or_default(),
            name: metadata.name.unwrap_or_default(),
        };
        let account = Self {
            resource_version: metadata.resource_version.unwrap_or_default(),
            created: metadata.creation_timestamp.map(|time| time.0),
            labels: metadata.labels.unwrap_or_default(),
            annotations: metadata.annotations.unwrap_or_default(),
            owner: metadata
                .owner_references
                .iter()
                .flatten()
                .next()
                .map(|owner| format!("{}/{}", owner.kind, owner.name)),
            field_managers: metadata
                .managed_fields
                .into_iter()
                .flatten()
                .filter_map(|entry| entry.manager)
                .collect(),
        };
        (name, account)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Namespace {
    Active,
    Terminating,
}

/// The roles in `pod-identity-webhook` ConfigMaps, under `namespace/name` or `*/name`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WebhookMap(pub Vec<(String, String)>);

/// One ServiceAccount in such a ConfigMap.
pub(crate) struct WebhookEntry {
    /// The ConfigMap's own.
    pub namespace: String,
    pub key: String,
    pub role: String,
    pub audience: Option<String>,
}

impl WebhookMap {
    pub fn role_of(&self, account: &ServiceAccountName) -> Option<&str> {
        let under = |key: String| self.0.iter().find(|entry| entry.0 == key).map(|entry| entry.1.as_str());
        under(account.to_string()).or_else(|| under(format!("*/{}", account.name)))
    }
}

impl Kube {
    pub async fn service_accounts(
        &self,
        namespace: Option<&str>,
    ) -> Read<BTreeMap<ServiceAccountName, ServiceAccount>> {
        let listed = self.list(SERVICE_ACCOUNTS, namespace, None, |_, account| {
            Some(ServiceAccount::from_api(account))
        });
        Ok(listed.await?.into_iter().collect())
    }

    pub async fn service_account(&self, name: &ServiceAccountName) -> Observed<ServiceAccount> {
        self.get(SERVICE_ACCOUNTS, Some(&name.namespace), &name.name)
            .await
            .map(|account| ServiceAccount::from_api(account).1)
    }

    /// All namespaces, or the one named, which a role bound to that namespace may read.
    pub async fn namespaces(&self, only: Option<&str>) -> Read<BTreeMap<String, Namespace>> {
        let keep = |_, namespace: core::Namespace| {
            let state = if namespace.metadata.deletion_timestamp.is_some() {
                Namespace::Terminating
            } else {
                Namespace::Active
            };
            Some((namespace.metadata.name?, state))
        };
        Ok(match only {
            Some(name) => self
                .get(NAMESPACES, None, name)
                .await
                .read()?
                .and_then(|it| keep(NAMESPACES, it))
                .into_iter()
                .collect(),
            None => require_whole_view(self.list(NAMESPACES, None, None, keep).await?.into_iter().collect())?,
        })
    }

    /// Looks in every namespace, as the webhook may be installed in any.
    pub async fn webhook_map(&self) -> Read<WebhookMap> {
        let entries = self.webhook_entries().await?;
        Ok(WebhookMap(entries.into_iter().map(|it| (it.key, it.role)).collect()))
    }

    pub(crate) async fn webhook_entries(&self) -> Read<Vec<WebhookEntry>> {
        let keep = |_, map: core::ConfigMap| Some((map.metadata.namespace?, map.data?.remove("config")?));
        let configs = self
            .list(CONFIG_MAPS, None, Some("metadata.name=pod-identity-webhook"), keep)
            .await?;
        let mut roles = Vec::new();
        for (namespace, config) in configs.iter().filter(|(_, config)| !config.trim().is_empty()) {
            type Entries = Option<BTreeMap<String, Option<BTreeMap<String, serde_json::Value>>>>;
            let entries: Entries = match serde_json::from_str(config) {
                Ok(entries) => entries,
                Err(error) if namespace == SYSTEM_NAMESPACE => {
                    let why = format!("{namespace}/pod-identity-webhook does not parse: {error}");
                    return Err(Failure::new("list configmaps", Kind::Other, why));
                }
                // Any team can give a ConfigMap that name, and no webhook could take a role from this one.
                Err(_) => continue,
            };
            for (account, fields) in entries.into_iter().flatten() {
                let values_of = |wanted: &'static str| {
                    let matching = fields
                        .iter()
                        .flatten()
                        .filter(move |(key, _)| key.eq_ignore_ascii_case(wanted));
                    matching
                        .filter_map(|(_, value)| value.as_str())
                        .filter(|text| !text.is_empty())
                        .map(str::to_owned)
                };
                roles.extend(values_of("RoleARN").map(|role| WebhookEntry {
                    namespace: namespace.clone(),
                    key: account.clone(),
                    role,
                    audience: values_of("Audience").next(),
                }));
            }
        }
        Ok(roles)
    }
}

/// Every cluster has `kube-system`. A tenant's proxy hides it, along with whatever else is not the tenant's.
pub(crate) fn require_whole_view<T>(namespaces: BTreeMap<String, T>) -> Read<BTreeMap<String, T>> {
    if !namespaces.contains_key(SYSTEM_NAMESPACE) {
        let why = "kube-system is not among the namespaces, so this identity sees only part of the cluster";
        return Err(Failure::new("list namespaces", Kind::Other, why));
    }
    Ok(namespaces)
}
