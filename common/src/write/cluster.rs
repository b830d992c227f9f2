//! Creating and patching objects. Nothing here deletes.

use kube::api::{Patch, PatchParams, PostParams};
use serde_json::Value;

use super::{Sent, send};
use crate::inventory::Collection;
use crate::kubernetes::Kube;

use crate::read::ClusterReader;

pub struct ClusterWriter {
    kube: Kube,
    field_manager: &'static str,
}

impl ClusterWriter {
    pub fn new(reader: &ClusterReader, field_manager: &'static str) -> Self {
        Self {
            kube: reader.kube.clone(),
            field_manager,
        }
    }

    /// Gives the object as it now stands.
    pub async fn create(&self, of: Collection, namespace: Option<&str>, object: &Value) -> Sent<Value> {
        let parameters = PostParams {
            field_manager: Some(self.field_manager.to_owned()),
            ..PostParams::default()
        };
        let request = kube::core::Request::new(of.path(namespace)).create(&parameters, object.to_string().into_bytes());
        let action = format!("create {}", of.plural);
        send(self.kube.exchange(&action, request, Some(of.kind))).await
    }

    /// A merge patch, because server-side apply would drop our fields on a later run that has fewer.
    pub async fn patch(&self, of: Collection, namespace: &str, name: &str, patch: &Value) -> Sent<Value> {
        let parameters = PatchParams {
            field_manager: Some(self.field_manager.to_owned()),
            ..PatchParams::default()
        };
        let request = kube::core::Request::new(of.path(Some(namespace))).patch(name, &parameters, &Patch::Merge(patch));
        let action = format!("patch {}", of.plural);
        send(self.kube.exchange(&action, request, Some(of.kind))).await
    }
}
