//! The writes to EKS that remedies make, with EKS's refusals.

use serde_json::{Value, json};

use super::eks::{ASSOCIATIONS, EksCluster, error};
use crate::http::Reply;

const ADDONS: &str = "addons";
const ENTRIES: &str = "access-entries";
const GROUPS: &str = "node-groups";

impl EksCluster {
    /// `path` is what follows the cluster's name.
    pub(super) fn write(&mut self, method: &str, path: &[&str], body: Value) -> Reply {
        match (method, path) {
            ("POST", [ASSOCIATIONS]) => self.add_association(body),
            ("POST", [ASSOCIATIONS, id]) => self.change(ASSOCIATIONS, id, |association| {
                association["roleArn"] = body["roleArn"].clone()
            }),
            ("POST", [ENTRIES]) => self.add_entry(body),
            ("POST", [ENTRIES, role, "access-policies"]) => self.associate(role, &body),
            ("POST", [GROUPS]) => self.add_group(body),
            ("DELETE", [ENTRIES, role]) => self.remove(ENTRIES, role),
            ("DELETE", [ASSOCIATIONS, id]) => self.remove(ASSOCIATIONS, id),
            ("DELETE", [GROUPS, name]) => self.change(GROUPS, name, |group| group["status"] = json!("DELETING")),
            ("POST", [ADDONS]) => {
                let addon = json!({"addonName": body["addonName"], "addonVersion": "v1.0.0", "status": "ACTIVE"});
                self.add(ADDONS, &text(&body["addonName"]), "addon", addon)
            }
            ("POST", [ADDONS, name, "update"]) => self.update_addon(name, &body),
            _ => error(400, "InvalidRequestException", "The lab does not have this call."),
        }
    }

    /// Its ID follows from the ServiceAccount, which can have only one.
    fn add_association(&mut self, association: Value) -> Reply {
        let id = format!(
            "a-{}-{}",
            text(&association["namespace"]),
            text(&association["serviceAccount"])
        );
        self.add(ASSOCIATIONS, &id, "association", association)
    }

    /// The list replaces all of the add-on's associations.
    fn update_addon(&mut self, name: &str, body: &Value) -> Reply {
        let owner = format!(
            "arn:aws:eks:{}:{}:addon/{}/{name}/1",
            crate::REGION,
            crate::ACCOUNT,
            text(&self.description["name"])
        );
        let listed = body["podIdentityAssociations"].as_array().cloned().unwrap_or_default();
        self.members.retain(|_, member| member["ownerArn"] != owner);
        for mut association in listed.clone() {
            (association["namespace"], association["ownerArn"]) = (json!("kube-system"), json!(owner));
            self.add_association(association);
        }
        self.change(ADDONS, name, |addon| {
            addon["serviceAccountRoleArn"] = body["serviceAccountRoleArn"].clone();
            addon["podIdentityAssociations"] = listed.iter().map(|it| it["serviceAccount"].clone()).collect();
        })
    }

    fn remove(&mut self, segment: &'static str, name: &str) -> Reply {
        let removed = self.members.remove(&(segment, name.to_owned()));
        removed.map_or_else(|| missing(name), |_| Reply::new(200, "{}"))
    }

    fn add_entry(&mut self, mut entry: Value) -> Reply {
        let is_for_people = entry["type"].is_null() || entry["type"] == "STANDARD";
        let has_identity = !entry["kubernetesGroups"].is_null() || !entry["username"].is_null();
        if has_identity && !is_for_people {
            return invalid("An entry for nodes takes no groups or username.");
        }
        let groups = entry["kubernetesGroups"].as_array().into_iter().flatten();
        if groups
            .chain([&entry["username"]])
            .any(|name| text(name).starts_with("system:"))
        {
            return invalid("No username or group may start with system:.");
        }
        entry["createdAt"] = json!(jiff::Timestamp::now().as_second() + 1);
        self.add(ENTRIES, &text(&entry["principalArn"]), "accessEntry", entry)
    }

    fn associate(&mut self, role: &str, body: &Value) -> Reply {
        if self
            .members
            .get(&(ENTRIES, role.to_owned()))
            .is_some_and(|entry| entry["type"] != "STANDARD" && entry["type"] != "EC2")
        {
            return invalid("This type of entry takes no policies.");
        }
        self.change(ENTRIES, role, |entry| {
            let others = entry["policies"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|it| it["policyArn"] != body["policyArn"]);
            entry["policies"] = others.chain([body]).cloned().collect();
        })
    }

    fn add_group(&mut self, mut group: Value) -> Reply {
        let has = |key: &str| !group[key].is_null();
        if has("version") && group["version"] != self.description["version"] {
            return invalid("A node group must have the cluster's version.");
        }
        if group["amiType"] == "CUSTOM" || (has("launchTemplate") && (has("diskSize") || has("remoteAccess"))) {
            return invalid("That setting belongs in the launch template.");
        }
        group["status"] = json!("ACTIVE");
        self.add(GROUPS, &text(&group["nodegroupName"]), "nodegroup", group)
    }

    /// A deletion takes time: here, until somebody asks for the group again.
    pub(super) fn finish_deleting(&mut self, group: &str) {
        self.members.retain(|(segment, name), member| {
            (*segment, name.as_str()) != (GROUPS, group) || member["status"] != "DELETING"
        });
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

fn invalid(message: &str) -> Reply {
    error(400, "InvalidParameterException", message)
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
