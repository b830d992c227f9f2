//! Arranging a cluster, as its controllers and the webhook would leave it.

use serde_json::{Value, json};

use crate::cluster::Cluster;

pub const ROLE_ANNOTATION: &str = "eks.amazonaws.com/role-arn";

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

fn collection(resource: &str, namespace: &str) -> String {
    let group = match resource {
        "jobs" | "cronjobs" => "apis/batch/v1",
        "deployments" | "replicasets" | "statefulsets" | "daemonsets" | "controllerrevisions" => "apis/apps/v1",
        _ => "api/v1",
    };
    format!("/{group}/namespaces/{namespace}/{resource}")
}

/// Objects are named `namespace/name` throughout.
impl Cluster {
    pub fn namespace(&self, name: &str) {
        self.send("POST", "/api/v1/namespaces", &json!({"metadata": {"name": name}}));
    }

    /// Creates its namespace too, if need be.
    pub fn create(&self, resource: &str, object: &str, mut body: Value) -> Value {
        let (namespace, name) = object.split_once('/').unwrap();
        body["metadata"]["name"] = json!(name);
        if self
            .send("GET", &format!("/api/v1/namespaces/{namespace}"), &Value::Null)
            .0
            == 404
        {
            self.namespace(namespace);
        }
        self.must("POST", &collection(resource, namespace), &body)
    }

    pub fn path(resource: &str, object: &str) -> String {
        let (namespace, name) = object.split_once('/').unwrap();
        format!("{}/{name}", collection(resource, namespace))
    }

    /// Null if there is none.
    pub fn get(&self, resource: &str, object: &str) -> Value {
        Some(self.send("GET", &Self::path(resource, object), &Value::Null))
            .filter(|reply| reply.0 == 200)
            .unwrap_or_default()
            .1
    }

    pub fn patch(&self, resource: &str, object: &str, patch: &Value) {
        self.must("PATCH", &Self::path(resource, object), patch);
    }

    pub fn delete(&self, resource: &str, object: &str) {
        self.must("DELETE", &Self::path(resource, object), &Value::Null);
    }

    pub fn service_account(&self, account: &str, role: Option<&str>) {
        self.create(
            "serviceaccounts",
            account,
            json!({"metadata": {"annotations": role.map(|role| json!({ROLE_ANNOTATION: role}))}}),
        );
    }

    pub fn role_of(&self, account: &str) -> Option<String> {
        self.get("serviceaccounts", account)["metadata"]["annotations"][ROLE_ANNOTATION]
            .as_str()
            .map(str::to_owned)
    }

    /// A pod, or a template for pods, that runs as `account` with `role` in `AWS_ROLE_ARN`.
    pub fn pod_template(account: &str, role: Option<&str>) -> Value {
        let env: Vec<_> = role
            .iter()
            .map(|role| json!({"name": "AWS_ROLE_ARN", "value": role}))
            .collect();
        let spec = json!({"serviceAccountName": account.split_once('/').unwrap().1, "containers": [{"name": "app", "image": "app", "env": env}]});
        json!({"metadata": {"labels": {"app": "app"}}, "spec": spec})
    }

    /// A pod as the webhook leaves it: with the role, and its token's variable and volume.
    pub fn injected_pod(account: &str, role: Option<&str>) -> Value {
        let template = Self::pod_template(account, None);
        match role {
            Some(role) => crate::webhook::with_role(template, role),
            None => template,
        }
    }

    /// A Deployment, its ReplicaSet and one pod, into which `injected` was injected.
    pub fn deployment(&self, name: &str, account: &str, injected: Option<&str>) {
        let namespace = account.split_once('/').unwrap().0;
        let owned = |mut object: Value, owner: &Value| {
            let Value::Object(metadata) = &owner["metadata"] else {
                panic!("{owner}")
            };
            let reference = json!({"apiVersion": "apps/v1", "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"], "controller": true});
            object["metadata"]["ownerReferences"] = json!([reference]);
            object
        };
        let controller = json!({"spec": {"selector": {"matchLabels": {"app": "app"}}, "template": Self::pod_template(account, None)}});
        let deployment = self.create("deployments", &format!("{namespace}/{name}"), controller.clone());
        let replica_set = self.create(
            "replicasets",
            &format!("{namespace}/{name}-1"),
            owned(controller, &deployment),
        );
        self.create(
            "pods",
            &format!("{namespace}/{name}-1-a"),
            owned(Self::injected_pod(account, injected), &replica_set),
        );
    }

    /// An object of a kind that is defined for the occasion. `resource` is `plural.group`. Without a namespace, the
    /// kind has none.
    pub fn custom(&self, resource: &str, kind: &str, object: &str, spec: Value) {
        let (plural, group) = resource.split_once('.').unwrap();
        let (namespace, name) = object
            .split_once('/')
            .map_or((None, object), |(namespace, name)| (Some(namespace), name));
        let scope = if namespace.is_some() { "Namespaced" } else { "Cluster" };
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": schema});
        let definition =
            json!({"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [version]});
        self.send(
            "POST",
            DEFINITIONS,
            &json!({"metadata": {"name": resource}, "spec": definition}),
        );
        let within = namespace
            .inspect(|it| self.namespace(it))
            .map(|it| format!("namespaces/{it}/"))
            .unwrap_or_default();
        let path = format!("/apis/{group}/v1/{within}{plural}");
        let body = json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": {"name": name}, "spec": spec});
        crate::until!(self.send("POST", &path, &body).0 == 201);
        crate::until!({
            self.must("GET", "/apis", &Value::Null)
                .to_string()
                .contains(&format!("\"{group}\""))
        });
    }

    /// Through the API, so that the server stops serving them. Returns their groups, whose objects stay in etcd.
    pub(crate) fn remove_definitions(&self) -> Vec<String> {
        let removed = self.must("DELETE", DEFINITIONS, &Value::Null);
        crate::until!(self.must("GET", DEFINITIONS, &Value::Null)["items"] == json!([]));
        let group = |definition: &Value| definition["spec"]["group"].as_str().unwrap().to_owned();
        removed["items"].as_array().into_iter().flatten().map(group).collect()
    }

    pub fn aws_auth(&self, map_roles: &str) {
        self.create(
            "configmaps",
            "kube-system/aws-auth",
            json!({"data": {"mapRoles": map_roles}}),
        );
    }
}
