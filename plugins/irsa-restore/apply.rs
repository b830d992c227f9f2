//! Every write. There is no delete here, and no call to AWS.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use common::kubernetes::accounts::{NAMESPACES, SERVICE_ACCOUNTS};
use common::kubernetes::{Collection, Kube};
use common::observed::{Kind, Read};
use common::output::terminal::Progress;
use common::service_account::ServiceAccountName;
use futures::future::join_all;
use futures::{StreamExt, stream};
use http::Method;
use serde_json::{Value, json};

use crate::decide::{Item, Observation, Write, judge};
use crate::settings::Settings;

/// Flux reverts the fields of managers whose name starts with `kubectl`.
const FIELD_MANAGER: &str = "irsa-restore";
const ATTEMPTS: usize = 5;
const ITEMS_IN_HAND: usize = 64;
/// The webhook reads ServiceAccounts from a cache, and can miss a pod that follows a repair too closely.
const WEBHOOK_CACHE_LAG: Duration = Duration::from_secs(2);

pub async fn apply(settings: &Settings, observation: &Observation, items: &mut [Item]) {
    let _progress = Progress::start("Repairing");
    let namespaces = &create_namespaces(&settings.kube, items).await;
    let work = stream::iter(items).for_each_concurrent(ITEMS_IN_HAND, |item| async move {
        item.written = match namespaces.get(&item.wanted.name.namespace) {
            Some(Err(failure)) if item.judgement.write.is_some() => Some(Err(failure.clone())),
            _ => repair(settings, observation, item).await,
        };
        if item.has_its_role() {
            roll(&settings.kube, item).await;
        }
    });
    work.await;
}

async fn create_namespaces(kube: &Kube, items: &[Item]) -> BTreeMap<String, Read<()>> {
    let needing =
        items.iter().filter(|item| matches!(item.judgement.write, Some(Write::Create { with_namespace: true, .. })));
    let names: BTreeSet<_> = needing.map(|item| item.wanted.name.namespace.clone()).collect();
    let created = join_all(names.iter().map(|name| create_namespace(kube, name))).await;
    names.into_iter().zip(created).collect()
}

async fn create_namespace(kube: &Kube, name: &str) -> Read<()> {
    match write(kube, NAMESPACES, None, None, &json!({"metadata": {"name": name}})).await {
        Err(failure) if failure.kind == Kind::Conflict => Ok(()),
        result => result,
    }
}

/// `None` if nothing needed writing, or no longer does.
async fn repair(settings: &Settings, observation: &Observation, item: &mut Item) -> Option<Read<()>> {
    let mut attempts = 0;
    loop {
        attempts += 1;
        let write = item.judgement.write.as_ref()?;
        let patching = matches!(write, Write::Patch { .. });
        match send(&settings.kube, &item.wanted.name, write).await {
            // Somebody else got there first. What they did may change what is right.
            Err(failure)
                if attempts < ATTEMPTS
                    && (failure.kind == Kind::Conflict || (patching && failure.kind == Kind::NotFound)) =>
            {
                match settings.kube.service_account(&item.wanted.name).await.read() {
                    Ok(live) => item.judgement = judge(&settings.request, observation, &item.wanted, live.as_ref()),
                    Err(failure) => return Some(Err(failure)),
                }
                if item.judgement.write.is_none() && !item.has_its_role() {
                    item.restart.clear();
                }
            }
            // Namespaces could not be listed, and now this one turns out to be missing.
            Err(failure)
                if attempts < ATTEMPTS
                    && failure.kind == Kind::NotFound
                    && settings.request.may_create_namespace(&item.wanted.name) =>
            {
                if let Err(failure) = create_namespace(&settings.kube, &item.wanted.name.namespace).await {
                    return Some(Err(failure));
                }
            }
            result => return Some(result),
        }
    }
}

async fn send(kube: &Kube, account: &ServiceAccountName, change: &Write) -> Read<()> {
    // A merge patch, because server-side apply would drop these fields on a later run with fewer.
    let (name, metadata, key, value) = match change {
        Write::Create { metadata, .. } => (None, metadata, "name", &account.name),
        Write::Patch { metadata, resource_version } => {
            (Some(account.name.as_str()), metadata, "resourceVersion", resource_version)
        }
    };
    let mut body = json!({"metadata": metadata});
    body["metadata"][key] = json!(value);
    write(kube, SERVICE_ACCOUNTS, Some(&account.namespace), name, &body).await
}

/// As `kubectl rollout restart` does it.
async fn roll(kube: &Kube, item: &mut Item) {
    if item.written.is_some() && item.restart.iter().any(|restart| restart.roll.is_ok()) {
        tokio::time::sleep(WEBHOOK_CACHE_LAG).await;
    }
    let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    let body = json!({"spec": {"template": {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": now}}}}});
    for restart in &mut item.restart {
        if let Ok(collection) = restart.roll {
            let namespace = Some(item.wanted.name.namespace.as_str());
            restart.rolled = Some(write(kube, collection, namespace, Some(&restart.name), &body).await);
        }
    }
}

/// A patch of the named object, or without a name, a create.
async fn write(kube: &Kube, of: Collection, namespace: Option<&str>, name: Option<&str>, body: &Value) -> Read<()> {
    let (verb, method, path) = match name {
        Some(name) => ("patch", Method::PATCH, format!("{}/{name}", of.path(namespace))),
        None => ("create", Method::POST, of.path(namespace)),
    };
    let (action, path) = (format!("{verb} {}", of.plural), format!("{path}?fieldManager={FIELD_MANAGER}"));
    kube.request::<serde::de::IgnoredAny>(&action, method, &path, Some(body)).await.map(drop)
}
