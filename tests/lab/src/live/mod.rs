//! What reacts to a write: the real controllers, a webhook, and a stand-in for the scheduler and the kubelet.

mod app;
mod kubelet;
mod webhook;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;

use serde_json::{Value, json};

pub(crate) use self::webhook::Webhook;
use crate::aws::Aws;
use crate::cluster::{Cluster, LAB};
use crate::daemon::Daemon;
use crate::{AGENT, tools, until};

const CONTROLLERS: &str = "deployment-controller,replicaset-controller,statefulset-controller,daemonset-controller";

/// They run for one world, so that no controller's back-off outlasts it.
pub(crate) struct Reactions {
    controllers: Option<Daemon>,
    kubelet: Option<JoinHandle<()>>,
    is_over: Arc<AtomicBool>,
}

impl Reactions {
    pub(crate) fn start(cluster: &'static Cluster, aws: &'static Aws) -> Self {
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": {"server": cluster.url, "certificate-authority": cluster.certificate}}],
            "users": [{"name": "lab", "user": {"token": LAB}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        });
        let flags = format!("--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false --controllers={CONTROLLERS}");
        let flags: Vec<_> = flags.split(' ').map(str::to_owned).collect();
        let controllers = Daemon::start(
            &tools::controller_manager(),
            &flags,
            &[("kubeconfig", &kubeconfig.to_string())],
        );
        cluster.webhook.get_or_init(|| Webhook::install(cluster)).serve(aws);
        kubelet::add_nodes(cluster);
        let is_over = Arc::new(AtomicBool::new(false));
        let watched = is_over.clone();
        let kubelet = std::thread::spawn(move || {
            while !watched.load(SeqCst) {
                deploy_agent(cluster, aws);
                kubelet::tend_pods(cluster);
                std::thread::sleep(std::time::Duration::from_millis(150));
            }
        });
        Self {
            controllers: Some(controllers),
            kubelet: Some(kubelet),
            is_over,
        }
    }
}

/// As EKS does, once the add-on is installed.
fn deploy_agent(cluster: &Cluster, aws: &Aws) {
    let name = format!("kube-system/{AGENT}");
    if aws.eks().addon(AGENT).is_some() && cluster.get("daemonsets", &name).is_null() {
        cluster.service_account(&name, None);
        cluster.workload("daemonsets", AGENT, &name, json!({}));
    }
}

impl Drop for Reactions {
    fn drop(&mut self) {
        self.is_over.store(true, SeqCst);
        self.controllers.take().into_iter().for_each(Daemon::stop);
        self.kubelet.take().map(JoinHandle::join);
    }
}

/// For the cluster of a [live world](crate::World::live).
impl Cluster {
    /// While it is down, pods are admitted without credentials, as on EKS.
    pub fn set_webhook_up(&self, is_up: bool) {
        self.webhook.get().expect("this is not a live world").set_up(is_up);
    }

    pub fn await_agent(&self) {
        until!(self.running_pods(&format!("kube-system/{AGENT}")).len() == kubelet::NODES.len());
    }

    /// A Deployment, StatefulSet or DaemonSet whose pods are labelled `app: name`. `more` is merged into its spec.
    pub fn workload(&self, resource: &str, name: &str, account: &str, more: Value) {
        let mut template = Self::pod_template(account, None);
        template["metadata"]["labels"] = json!({"app": name});
        let mut spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
        if resource != "daemonsets" {
            spec["replicas"] = json!(kubelet::NODES.len());
        }
        merge(&mut spec, more);
        let (namespace, _) = account.split_once('/').unwrap();
        self.create(resource, &format!("{namespace}/{name}"), json!({"spec": spec}));
    }

    /// The pods of `namespace/name` that have started, and are not being deleted.
    pub fn running_pods(&self, workload: &str) -> Vec<Value> {
        let (namespace, name) = workload.split_once('/').unwrap();
        let path = format!("/api/v1/namespaces/{namespace}/pods?labelSelector=app%3D{name}");
        let mut pods = self.must("GET", &path, &Value::Null)["items"]
            .as_array()
            .cloned()
            .unwrap();
        pods.retain(|pod| pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null());
        pods
    }

    /// The `AWS_ROLE_ARN` of each of those, or an empty text.
    pub fn pod_roles(&self, workload: &str) -> Vec<String> {
        let role = |pod: &Value| {
            variable(&pod["spec"]["containers"][0], "AWS_ROLE_ARN")
                .unwrap_or_default()
                .to_owned()
        };
        self.running_pods(workload).iter().map(role).collect()
    }

    #[track_caller]
    pub fn await_pod_roles(&self, workload: &str, roles: &[&str]) {
        until!(self.pod_roles(workload) == roles);
    }
}

fn variable<'a>(container: &'a Value, name: &str) -> Option<&'a str> {
    let found = container["env"]
        .as_array()?
        .iter()
        .find(|variable| variable["name"] == name)?;
    Some(found["value"].as_str().unwrap_or_default())
}

fn merge(target: &mut Value, more: Value) {
    match more {
        Value::Object(fields) => fields
            .into_iter()
            .for_each(|(key, value)| merge(&mut target[key], value)),
        other => *target = other,
    }
}
