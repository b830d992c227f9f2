//! An admission webhook that gives pods their credentials, as EKS's pod identity webhook does.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::aws::Aws;
use crate::cluster::Cluster;
use crate::http::{self, Reply};
use crate::webhook::Injection;
use crate::{ROLE_ANNOTATION, lock, until};

#[derive(Clone, Default)]
pub(crate) struct Webhook {
    /// That of the world which has the cluster now.
    account: Arc<Mutex<Option<&'static Aws>>>,
    is_up: Arc<AtomicBool>,
    was_called: Arc<AtomicBool>,
}

impl Webhook {
    pub(super) fn install(cluster: &'static Cluster) -> Self {
        let webhook = Self::default();
        let state = webhook.clone();
        // The API server's own certificate is for this address too.
        let url = http::serve_tls(
            &cluster.certificate,
            &cluster.certificate.with_extension("key"),
            move |request| {
                state.was_called.store(true, SeqCst);
                let account = lock(&state.account).filter(|_| state.is_up.load(SeqCst));
                account.map_or(Reply::Cut, |aws| review(cluster, aws, &request.body))
            },
        );
        let hook = json!({
            "name": "iam-for-pods.amazonaws.com", "failurePolicy": "Ignore", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(std::fs::read(&cluster.certificate).unwrap())},
            "objectSelector": {"matchExpressions": [{"key": "eks.amazonaws.com/skip-pod-identity-webhook", "operator": "DoesNotExist"}]},
            "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
        });
        let hooks = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
        cluster.must(
            "POST",
            hooks,
            &json!({"metadata": {"name": "pod-identity-webhook"}, "webhooks": [hook]}),
        );

        // The API server takes a moment to see it.
        cluster.service_account("default/probe", None);
        let mut probe = Cluster::pod_template("default/probe", None);
        probe["metadata"]["name"] = json!("probe");
        until!({
            cluster.send("POST", "/api/v1/namespaces/default/pods?dryRun=All", &probe);
            webhook.was_called.load(SeqCst)
        });
        cluster.delete("serviceaccounts", "default/probe");
        webhook
    }

    pub(super) fn serve(&self, aws: &'static Aws) {
        *lock(&self.account) = Some(aws);
        self.set_up(true);
    }

    pub(super) fn set_up(&self, is_up: bool) {
        self.is_up.store(is_up, SeqCst);
    }
}

fn review(cluster: &Cluster, aws: &Aws, body: &str) -> Reply {
    let mut request = serde_json::from_str::<Value>(body).unwrap()["request"].take();
    let mut pod = request["object"].take();
    let account = format!(
        "{}/{}",
        request["namespace"].as_str().unwrap(),
        pod["spec"]["serviceAccountName"].as_str().unwrap()
    );
    if let Some(injection) = injection(cluster, aws, &account) {
        pod = injection.apply(pod);
    }
    let patch = BASE64_STANDARD.encode(json!([{"op": "replace", "path": "/spec", "value": pod["spec"]}]).to_string());
    let response = json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
    let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    Reply::Send {
        status: 200,
        headers: "content-type: application/json\r\n".to_owned(),
        body: body.to_string().into(),
    }
}

/// An association wins over the annotation.
fn injection(cluster: &Cluster, aws: &Aws, account: &str) -> Option<Injection> {
    if aws.eks().associated_role(account).is_some() {
        return Some(Injection::of_agent());
    }
    let annotations = cluster.get("serviceaccounts", account)["metadata"]["annotations"].clone();
    let role = annotations[ROLE_ANNOTATION].as_str().filter(|role| !role.is_empty())?;
    Some(Injection::of_role(
        role,
        annotations["eks.amazonaws.com/audience"]
            .as_str()
            .unwrap_or("sts.amazonaws.com"),
    ))
}
