//! The writes to EKS that remedies make, with EKS's refusals.

use serde_json::{Value, json};

use super::eks::{ASSOCIATIONS, EksCluster, error};
use crate::http::Reply;

impl EksCluster {
    /// `path` is what follows the cluster's name.
    pub(super) fn write(&mut self, method: &str, path: &[&str], body: Value) -> Reply {
        match (method, path) {
            ("POST", [ASSOCIATIONS]) => {
                self.add(ASSOCIATIONS, &format!("a-{}", self.members.len()), "association", body)
            }
            ("POST", [ASSOCIATIONS, id]) => self.change(ASSOCIATIONS, id, |association| {
                association["roleArn"] = body["roleArn"].clone()
            }),
            ("POST", ["addons"]) => self.add("addons", &text(&body["addonName"]), "addon", body),
            _ => error(400, "InvalidRequestException", "The lab does not have this call."),
        }
    }

    fn add(&mut self, segment: &'static str, name: &str, key: &str, member: Value) -> Reply {
        if self.members.contains_key(&(segment, name.to_owned())) {
            return error(409, "ResourceInUseException", &format!("{name} already exists."));
        }
        self.members.insert((segment, name.to_owned()), member.clone());
        Reply::new(200, json!({key: member}).to_string())
    }

    fn change(&mut self, segment: &'static str, name: &str, change: impl FnOnce(&mut Value)) -> Reply {
        match self.members.get_mut(&(segment, name.to_owned())) {
            Some(member) => {
                change(member);
                Reply::new(200, "{}")
            }
            None => missing(name),
        }
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub(super) fn missing(name: &str) -> Reply {
    error(
        404,
        "ResourceNotFoundException",
        &format!("No resource found for name: {name}."),
    )
}
