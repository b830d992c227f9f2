//! Labels and annotations. Only the few that matter are kept, since others can be as large as the object.

use std::collections::BTreeMap;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};

use crate::inventory::OWNER_KEYS;
use crate::service_account::resembles_role_annotation;

pub(crate) const SKIP_CONTAINERS: &str = "eks.amazonaws.com/skip-containers";
pub(crate) const SKIP_WEBHOOK: &str = "eks.amazonaws.com/skip-pod-identity-webhook";
pub(crate) const TOKEN_EXPIRATION: &str = "eks.amazonaws.com/token-expiration";
pub(crate) const FARGATE_PROFILE: &str = "eks.amazonaws.com/fargate-profile";
pub(crate) const COMPUTE_TYPE: &str = "eks.amazonaws.com/compute-type";
pub(crate) const NODE_GROUP: &str = "eks.amazonaws.com/nodegroup";
pub(crate) const OPERATING_SYSTEM: &str = "kubernetes.io/os";
pub(crate) const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";
pub(crate) const DEPLOYMENT_REVISION: &str = "deployment.kubernetes.io/revision";
pub(crate) const DAEMON_SET_GENERATION: &str = "deprecated.daemonset.template.generation";
pub(crate) const POD_TEMPLATE_GENERATION: &str = "pod-template-generation";
pub(crate) const REVISION_HASH: &str = "controller-revision-hash";

const KEPT: &[&str] = &[
    TOKEN_EXPIRATION,
    SKIP_CONTAINERS,
    SKIP_WEBHOOK,
    FARGATE_PROFILE,
    COMPUTE_TYPE,
    NODE_GROUP,
    OPERATING_SYSTEM,
    RESTARTED_AT,
    DEPLOYMENT_REVISION,
    DAEMON_SET_GENERATION,
    POD_TEMPLATE_GENERATION,
    REVISION_HASH,
];

#[derive(Default)]
pub(crate) struct Keys(pub BTreeMap<String, String>);

impl Keys {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }
}

impl<'de> Deserialize<'de> for Keys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Keys {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("labels or annotations")
    }

    fn visit_map<Map: MapAccess<'de>>(mut self, mut map: Map) -> Result<Self, Map::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if KEPT.contains(&key.as_str()) || OWNER_KEYS.contains(&key.as_str()) || resembles_role_annotation(&key) {
                self.0.insert(key, map.next_value()?);
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(self)
    }
}
