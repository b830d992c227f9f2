//! Pods get a node and become ready at once. One that is labelled `needs: role` is ready only if it has credentials.

use serde_json::{Value, json};

use super::variable;
use crate::cluster::Cluster;

pub(super) const NODES: [&str; 2] = ["node-a", "node-b"];

pub(super) fn add_nodes(cluster: &Cluster) {
    for name in NODES {
        cluster.node(name, json!({}));
        // Admission taints a new node as not ready.
        cluster.must(
            "PATCH",
            &format!("/api/v1/nodes/{name}"),
            &json!({"spec": {"taints": null}}),
        );
    }
}

/// A call that fails, because the pod has changed meanwhile, is made again in the next round.
pub(super) fn tend_pods(cluster: &Cluster) {
    let (_, list) = cluster.send("GET", "/api/v1/pods", &Value::Null);
    for pod in list["items"].as_array().into_iter().flatten() {
        let metadata = &pod["metadata"];
        let text = |key: &str| metadata[key].as_str().unwrap();
        let path = Cluster::path("pods", &format!("{}/{}", text("namespace"), text("name")));
        if !metadata["deletionTimestamp"].is_null() {
            cluster.send(
                "DELETE",
                &path,
                &json!({"gracePeriodSeconds": 0, "preconditions": {"uid": text("uid")}}),
            );
        } else if pod["status"]["phase"] == "Pending" {
            let binding =
                json!({"metadata": {"name": text("name"), "uid": text("uid")}, "target": {"name": node_for(pod)}});
            cluster.send("POST", &format!("{path}/binding"), &binding);
            cluster.send(
                "PATCH",
                &format!("{path}/status"),
                &json!({"metadata": {"uid": text("uid")}, "status": status(pod)}),
            );
        }
    }
}

/// A DaemonSet's controller names the node in each pod's affinity.
fn node_for(pod: &Value) -> &str {
    let required = &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]
        .as_str()
        .unwrap_or(NODES[0])
}

fn status(pod: &Value) -> Value {
    let has = |name| variable(&pod["spec"]["containers"][0], name).is_some();
    let has_credentials = has("AWS_ROLE_ARN") || has("AWS_CONTAINER_CREDENTIALS_FULL_URI");
    crate::logs::running(pod, has_credentials || pod["metadata"]["labels"]["needs"] != "role")
}
