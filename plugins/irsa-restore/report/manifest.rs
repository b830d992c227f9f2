//! `-o manifest`: the ServiceAccounts as YAML for a GitOps repository, without eksctl's label.

use std::collections::BTreeSet;

use common::error::Result;
use common::report::yaml;
use serde_json::{Value, json};

use super::pull_secrets;
use crate::decide::{Item, Reason, Request, Source, Status};

pub(super) fn documents(request: &Request, items: &[Item]) -> Result<String> {
    let lacks_namespace = |item: &Item| item.judgement.reason == Some(Reason::NamespaceMissing);
    let is_confirmed = |item: &Item| item.wanted.source != Source::TrustPolicy || request.has_selection();
    let is_included = |item: &&Item| match item.judgement.status {
        Status::Blocked => lacks_namespace(item) && is_confirmed(item),
        Status::Conflict => is_confirmed(item),
        status => status != Status::Skipped,
    };
    let items: Vec<_> = items.iter().filter(is_included).collect();
    let homeless = items
        .iter()
        .filter(|item| lacks_namespace(item) || item.judgement.creates_namespace());
    let namespaces: BTreeSet<_> = homeless.map(|item| &item.wanted.name.namespace).collect();
    let namespaces = namespaces
        .iter()
        .map(|name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    let documents = namespaces.chain(items.iter().map(|item| service_account(item)));
    Ok(documents
        .map(|document| yaml(&document))
        .collect::<Result<Vec<_>>>()?
        .join("---\n"))
}

fn service_account(item: &Item) -> Value {
    let Item { wanted, judgement, .. } = item;
    let has_association = judgement.has_association && judgement.current_role.is_none();
    let keys = wanted.metadata_with(judgement.role.as_ref().filter(|_| !has_association));
    let metadata = json!({"name": wanted.name.name, "namespace": wanted.name.namespace});
    let mut document = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
    for (field, values) in [("labels", keys.labels), ("annotations", keys.annotations)] {
        if !values.is_empty() {
            document["metadata"][field] = json!(values);
        }
    }
    if !pull_secrets(item).is_empty() {
        document["imagePullSecrets"] = pull_secrets(item).iter().map(|name| json!({"name": name})).collect();
    }
    document
}
