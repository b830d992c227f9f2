//! Creating and patching objects. Nothing here deletes.

use kube::api::{Patch, PatchParams, PostParams};
use serde_json::{Value, json};

use super::{Sent, send};
use crate::inventory::{Collection, PODS, Workload};
use crate::observed::{Kind, Read};
use crate::read::ClusterReader;

const HAND_BACK_ATTEMPTS: usize = 5;

pub struct ClusterWriter {
    reader: ClusterReader,
    field_manager: &'static str,
}

impl ClusterWriter {
    pub fn new(reader: &ClusterReader, field_manager: &'static str) -> Self {
        Self {
            reader: reader.clone(),
            field_manager,
        }
    }

    /// Gives the object as it now stands.
    pub async fn create(&self, of: Collection, namespace: Option<&str>, object: &Value) -> Sent<Value> {
        send(self.post(of, namespace, object, false)).await
    }

    /// The pod that a controller would get now, after admission and the webhooks. It is a dry run: nothing is stored.
    pub async fn trial_pod(&self, kind: Collection, controller: &Value) -> Read<Workload> {
        let namespace = controller["metadata"]["namespace"].as_str();
        Workload::from_json(
            PODS,
            &self.post(PODS, namespace, &pod_of(kind, controller), true).await?,
        )
    }

    async fn post(&self, of: Collection, namespace: Option<&str>, object: &Value, dry_run: bool) -> Read<Value> {
        let parameters = PostParams {
            dry_run,
            field_manager: Some(self.field_manager.to_owned()),
        };
        let request = kube::core::Request::new(of.path(namespace)).create(&parameters, object.to_string().into_bytes());
        self.reader
            .kube
            .exchange(&format!("create {}", of.plural), request, Some(of.kind))
            .await
    }

    /// A merge patch, because server-side apply would drop our fields on a later run that has fewer.
    pub async fn patch(&self, of: Collection, namespace: &str, name: &str, patch: &Value) -> Sent<Value> {
        let parameters = PatchParams {
            field_manager: Some(self.field_manager.to_owned()),
            ..PatchParams::default()
        };
        let request = kube::core::Request::new(of.path(Some(namespace))).patch(name, &parameters, &Patch::Merge(patch));
        let action = format!("patch {}", of.plural);
        send(self.reader.kube.exchange(&action, request, Some(of.kind))).await
    }

    /// After a patch of an object that somebody manages by server-side apply, puts its `managedFields` back.
    ///
    /// A patch makes us the owner of its fields, and the next `helm upgrade` or `helm rollback` would fail on that.
    /// `patched` is the object as the patch left it.
    pub async fn hand_back_fields(&self, of: Collection, before: &Value, patched: &Value) -> Read<()> {
        if !managers(before).iter().any(|entry| entry["operation"] == "Apply") {
            return Ok(());
        }
        self.set_managers(of, managers(before), patched).await
    }

    /// Creating an object makes us the owner of all its fields, and a chart that has it could then not apply its own.
    #[cfg(feature = "unstable")]
    pub async fn disown_fields(&self, of: Collection, created: &Value) -> Read<()> {
        self.set_managers(of, &[owning_nothing(self.field_manager)], created)
            .await
    }

    async fn set_managers(&self, of: Collection, before: &[Value], patched: &Value) -> Read<()> {
        let text = |key: &str| patched["metadata"][key].as_str().unwrap_or_default();
        let (namespace, name) = (text("namespace"), text("name"));
        let (mut current, mut attempts) = (patched.clone(), 1);
        loop {
            let entries = managers_without_patch(before, managers(patched), managers(&current));
            let metadata = json!({"resourceVersion": current["metadata"]["resourceVersion"], "managedFields": entries});
            let Err(failed) = self.patch(of, namespace, name, &json!({"metadata": metadata})).await else {
                return Ok(());
            };
            let is_worth_a_look = failed.failure.kind == Kind::Conflict || failed.may_have_landed;
            if !is_worth_a_look || attempts == HAND_BACK_ATTEMPTS {
                return Err(failed.failure);
            }
            attempts += 1;
            // A controller writes a workload's status at once, so a conflict is the usual case there.
            let now = self.reader.object(of, namespace, name).await.read()?;
            let is_unsettled =
                |it: &Value| managers(it) != managers_without_patch(before, managers(patched), managers(it));
            match now.filter(|it| it["metadata"]["uid"] == patched["metadata"]["uid"] && is_unsettled(it)) {
                Some(now) => current = now,
                None => return Ok(()),
            }
        }
    }
}

/// An entry of `managedFields` that holds no value. Without any entry, the next apply would conflict with
/// `before-first-apply`.
pub(crate) fn owning_nothing(manager: &str) -> Value {
    let fields = json!({"f:metadata": {"f:annotations": {".": {}}}});
    json!({"manager": manager, "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": fields})
}

fn managers(object: &Value) -> &[Value] {
    object["metadata"]["managedFields"]
        .as_array()
        .map_or(&[], Vec::as_slice)
}

/// An entry that has changed since the patch is somebody's later work, and stays.
fn managers_without_patch(before: &[Value], patched: &[Value], current: &[Value]) -> Vec<Value> {
    let counterpart = |entries: &'_ [Value], entry: &Value| {
        let is_same = |other: &&Value| {
            ["manager", "operation", "subresource"]
                .iter()
                .all(|key| other[key] == entry[key])
        };
        entries.iter().find(is_same).cloned()
    };
    let kept = current.iter().filter_map(|entry| {
        if patched.contains(entry) {
            counterpart(before, entry)
        } else {
            Some(entry.clone())
        }
    });
    // A manager whose only field we took has lost its whole entry.
    let lost = before
        .iter()
        .filter(|entry| counterpart(patched, entry).is_none() && counterpart(current, entry).is_none());
    kept.chain(lost.cloned()).collect()
}

fn pod_of(kind: Collection, controller: &Value) -> Value {
    let (metadata, template) = (&controller["metadata"], &controller["spec"]["template"]);
    let name = metadata["name"].as_str().unwrap_or_default();
    // Some policies refuse a pod that has no owner.
    let owner =
        json!({"apiVersion": "apps/v1", "kind": kind.kind, "name": name, "uid": metadata["uid"], "controller": true});
    // A StatefulSet's controller adds a volume for each of its claims.
    let mut volumes = Vec::new();
    for claim in controller["spec"]["volumeClaimTemplates"]
        .as_array()
        .into_iter()
        .flatten()
    {
        let claim = claim["metadata"]["name"].as_str().unwrap_or_default();
        volumes.push(json!({"name": claim, "persistentVolumeClaim": {"claimName": format!("{claim}-{name}-0")}}));
    }
    for volume in template["spec"]["volumes"].as_array().into_iter().flatten() {
        if volumes.iter().all(|claimed| claimed["name"] != volume["name"]) {
            volumes.push(volume.clone());
        }
    }
    let mut spec = template["spec"].as_object().cloned().unwrap_or_default();
    spec.insert("volumes".to_owned(), json!(volumes));
    json!({
        "metadata": {
            "generateName": format!("{name}-"),
            "labels": template["metadata"]["labels"],
            "annotations": template["metadata"]["annotations"],
            "ownerReferences": [owner],
        },
        "spec": spec,
    })
}
