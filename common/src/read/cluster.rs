//! The API server's objects.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::inventory::{
    ClusterIdentity, Collection, EksName, Listing, Mention, Namespace, ServiceAccount, WebhookMap, Workload,
};
use crate::issuer::Issuer;
use crate::kubernetes::accounts::{CONFIG_MAPS, NAMESPACES, SERVICE_ACCOUNTS, require_whole_view};
use crate::kubernetes::kubeconfig::Context;
use crate::kubernetes::list::Query;
use crate::kubernetes::{Kube, workloads};
use crate::observed::{Observed, Read};
use crate::run::{background, while_wanted};
use crate::service_account::ServiceAccountName;

/// Reads the cluster behind one context. Where a namespace is given, only that one is read.
#[derive(Clone)]
pub struct ClusterReader {
    pub(crate) kube: Kube,
    finds_mentions: bool,
}

impl ClusterReader {
    pub(crate) fn new(kube: Kube) -> Self {
        Self {
            kube,
            finds_mentions: false,
        }
    }

    /// Also notes each role ARN that stands anywhere in a ServiceAccount or workload, which takes longer.
    #[must_use]
    pub fn finding_mentions(self) -> Self {
        Self {
            finds_mentions: true,
            ..self
        }
    }

    /// Lets the message of a refused sign-in name the AWS identity.
    pub fn learn_identity_from(&self, aws: &super::AccountReader) {
        self.kube.learn_identity_from(&aws.0);
    }

    /// For a command that asks AWS first, and the cluster only later.
    #[cfg(feature = "unstable")]
    pub fn start_login(&self) {
        self.kube.start_login();
    }

    pub fn context(&self) -> &Context {
        self.kube.context()
    }

    pub fn identity(&self, issuer: Option<Issuer>, eks: Option<EksName>) -> ClusterIdentity {
        let context = self.context();
        ClusterIdentity {
            server: context.server.clone(),
            ..ClusterIdentity::new(&context.name, &context.cluster_entry, issuer, eks)
        }
    }

    pub async fn issuer(&self) -> Read<Issuer> {
        self.kube.issuer().await
    }

    pub fn service_accounts(
        &self,
        namespace: Option<&str>,
    ) -> impl Future<Output = Listing<BTreeMap<ServiceAccountName, ServiceAccount>>> + use<> {
        let listed = self.list(Query::new(SERVICE_ACCOUNTS, namespace, None), service_account);
        async { listed.await.map(BTreeMap::from_iter) }
    }

    pub async fn service_account(&self, name: &ServiceAccountName) -> Observed<ServiceAccount> {
        let object = self.kube.get(SERVICE_ACCOUNTS, Some(&name.namespace), &name.name).await;
        object.map(|object| service_account(object, Box::default()).1)
    }

    /// One namespace is asked for by name, which a role bound to that namespace may do.
    pub fn namespaces(&self, only: Option<&str>) -> impl Future<Output = Listing<BTreeMap<String, Namespace>>> + use<> {
        let (kube, only) = (self.kube.clone(), only.map(str::to_owned));
        background(async move { namespaces(&kube, only).await.into() })
    }

    pub fn workloads(
        &self,
        kind: Collection,
        namespace: Option<&str>,
    ) -> impl Future<Output = Listing<Vec<Workload>>> + use<> {
        self.list_workloads(kind, namespace, |_| ())
    }

    /// Of the workloads that are alike in their ServiceAccount, state, roles and mentions, only the first few. That
    /// shows which roles are in use, in memory that does not grow with the number of replicas.
    pub fn example_workloads(&self, kind: Collection) -> impl Future<Output = Listing<Vec<Workload>>> + use<> {
        self.list_workloads(kind, None, super::workload::keep_examples)
    }

    fn list_workloads(
        &self,
        kind: Collection,
        namespace: Option<&str>,
        thin: fn(&mut Vec<Workload>),
    ) -> impl Future<Output = Listing<Vec<Workload>>> + use<> {
        let query = Query::new(kind, namespace, workloads::unfinished(kind));
        self.list_thinned(
            query,
            move |object, mentions| Workload {
                mentions,
                ..super::workload::convert(kind, &object)
            },
            thin,
        )
    }

    /// A listing by name takes no right beyond those of a plan.
    async fn controller(&self, kind: Collection, namespace: &str, name: &str) -> Observed<Value> {
        let query = Query::new(kind, Some(namespace), Some(&format!("metadata.name={name}")));
        let is_named = |object: &Value| object["metadata"]["name"] == name;
        match self
            .kube
            .list_pages(query, |object| Ok(Some(object).filter(is_named)))
            .await
        {
            Ok(found) => found.into_iter().next().map_or(Observed::Absent, Observed::Present),
            Err(failure) => Observed::Unreadable(failure),
        }
    }

    /// One object, whole.
    pub async fn object(&self, kind: Collection, namespace: &str, name: &str) -> Observed<Value> {
        if kind == SERVICE_ACCOUNTS {
            self.kube.get(kind, Some(namespace), name).await
        } else {
            self.controller(kind, namespace, name).await
        }
    }

    pub fn webhook_map(&self) -> impl Future<Output = Listing<WebhookMap>> + use<> {
        let kube = self.kube.clone();
        background(async move { kube.webhook_map().await.into() })
    }

    /// A ConfigMap's data.
    pub async fn config_map(&self, namespace: &str, name: &str) -> Observed<BTreeMap<String, String>> {
        let object = self.kube.get(CONFIG_MAPS, Some(namespace), name).await;
        object.map(|map: core::ConfigMap| map.data.unwrap_or_default())
    }

    pub(super) fn list<Raw, T, Convert>(
        &self,
        query: Query,
        convert: Convert,
    ) -> impl Future<Output = Listing<Vec<T>>> + use<Raw, T, Convert>
    where
        Raw: DeserializeOwned + Send + 'static,
        T: Send + 'static,
        Convert: Fn(Raw, Box<[Mention]>) -> T + Send + Sync + 'static,
    {
        self.list_thinned(query, convert, |_| ())
    }

    fn list_thinned<Raw, T, Convert>(
        &self,
        query: Query,
        convert: Convert,
        thin: fn(&mut Vec<T>),
    ) -> impl Future<Output = Listing<Vec<T>>> + use<Raw, T, Convert>
    where
        Raw: DeserializeOwned + Send + 'static,
        T: Send + 'static,
        Convert: Fn(Raw, Box<[Mention]>) -> T + Send + Sync + 'static,
    {
        let Self { kube, finds_mentions } = self.clone();
        while_wanted(async move {
            let listed = if finds_mentions {
                let keep = |json: Box<RawValue>| {
                    Ok(Some(convert(
                        serde_json::from_str(json.get())?,
                        Mention::in_object(json.get())?,
                    )))
                };
                kube.list_thinned(query, keep, thin).await
            } else {
                kube.list_thinned(query, |object| Ok(Some(convert(object, Box::default()))), thin)
                    .await
            };
            listed.into()
        })
    }
}

async fn namespaces(kube: &Kube, only: Option<String>) -> Read<BTreeMap<String, Namespace>> {
    if let Some(name) = only {
        let object = kube.get(NAMESPACES, None, &name).await.read()?;
        return Ok(object.map(namespace).into_iter().collect());
    }
    let listed = kube.list_pages(Query::new(NAMESPACES, None, None), |object| Ok(Some(namespace(object))));
    require_whole_view(listed.await?.into_iter().collect())
}

fn namespace(object: core::Namespace) -> (String, Namespace) {
    let metadata = object.metadata;
    let namespace = Namespace {
        uid: metadata.uid.unwrap_or_default(),
        is_terminating: metadata.deletion_timestamp.is_some(),
    };
    (metadata.name.unwrap_or_default(), namespace)
}

pub(super) fn service_account(
    object: core::ServiceAccount,
    mentions: Box<[Mention]>,
) -> (ServiceAccountName, ServiceAccount) {
    let mut managers = object.metadata.managed_fields.iter().flatten();
    let is_applied = managers.any(|entry| entry.operation.as_deref() == Some("Apply"));
    let pull_secrets = object
        .image_pull_secrets
        .iter()
        .flatten()
        .map(|it| it.name.clone())
        .collect();
    let (name, released) = crate::kubernetes::accounts::ServiceAccount::from_api(object);
    let service_account = ServiceAccount {
        resource_version: released.resource_version,
        created: released.created,
        labels: released.labels,
        annotations: released.annotations,
        owner: released.owner,
        field_managers: released.field_managers,
        is_applied,
        mentions,
        pull_secrets,
        brief: Default::default(),
    };
    (name, service_account)
}
