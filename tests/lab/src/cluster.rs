//! A real etcd and kube-apiserver, and a plain-HTTP front that taps the calls to it.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::daemon::{Daemon, free_port};
use crate::faults::Tap;
use crate::http::{self, Client, Reply};
use crate::live::Webhook;
use crate::logs::Logs;
use crate::tools;

/// An administrator's token, and that of a user with no rights of their own.
pub const ADMIN: &str = "admin";
pub const NOBODY: &str = "nobody";
/// That of the lab itself and its controllers.
pub(crate) const LAB: &str = "lab";

/// Each write of a command under test is logged before it is carried out.
const AUDIT_POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules:
- {level: None, users: [lab, 'system:apiserver']}
- {level: Metadata, verbs: [create, update, patch, delete, deletecollection]}
";

const WIPED: &[&str] = &[
    "controllerrevisions",
    "serviceaccounts",
    "pods",
    "deployments",
    "replicasets",
    "daemonsets",
    "statefulsets",
    "jobs",
    "cronjobs",
    "controllers",
    "secrets",
    "resourcequotas",
    "minions",
    "events",
    "roles/app",
    "rolebindings/app",
];

/// What makes a cluster's pods.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Pods {
    /// The test does, and they are admitted without a ServiceAccount.
    ByHand,
    ByControllers,
}

pub struct Cluster {
    /// The API server itself, over TLS.
    pub url: String,
    pub certificate: PathBuf,
    pub tap: Arc<Tap>,
    pub(crate) webhook: OnceLock<Webhook>,
    pub(crate) logs: OnceLock<Logs>,
    front: OnceLock<String>,
    etcd_url: String,
    client: Client,
    daemons: [Daemon; 2],
}

impl Cluster {
    pub(crate) fn start(issuer: &str, pods: Pods) -> Self {
        let [etcd, apiserver, _] = tools::kubernetes();
        let (etcd_url, port) = (format!("http://127.0.0.1:{}", free_port()), free_port());
        let words = |text: String| text.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
        let etcd_flags = format!(
            "--listen-client-urls={etcd_url} --advertise-client-urls={etcd_url} --listen-peer-urls=http://127.0.0.1:{}
             --unsafe-no-fsync",
            free_port()
        );
        let admission = if pods == Pods::ByHand {
            "--disable-admission-plugins=ServiceAccount"
        } else {
            ""
        };
        // The key that the server makes for TLS signs its tokens too. Its cache and its queues would only cost CPU here.
        let flags = format!(
            "--etcd-servers={etcd_url} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} --cert-dir=.
             --endpoint-reconciler-type=none --service-cluster-ip-range=10.100.0.0/16 {admission}
             --watch-cache=false --enable-priority-and-fairness=false
             --authorization-mode=RBAC --token-auth-file=tokens.csv --service-account-issuer=https://{issuer}
             --audit-policy-file=audit.yaml --audit-log-path=audit.log
             --service-account-key-file=apiserver.key --service-account-signing-key-file=apiserver.key"
        );
        let tokens = format!("{ADMIN},{ADMIN},1,system:masters\n{NOBODY},{NOBODY},2\n{LAB},{LAB},3,system:masters\n");
        let daemons = [
            Daemon::start(&etcd, &words(etcd_flags), &[]),
            Daemon::start(
                &apiserver,
                &words(flags),
                &[("tokens.csv", &tokens), ("audit.yaml", AUDIT_POLICY)],
            ),
        ];
        let (url, certificate) = (
            format!("https://127.0.0.1:{port}"),
            daemons[1].folder.join("apiserver.crt"),
        );
        let cluster = Self {
            url,
            certificate,
            tap: Arc::default(),
            webhook: OnceLock::new(),
            logs: OnceLock::new(),
            front: OnceLock::new(),
            etcd_url,
            client: Client::new(),
            daemons,
        };
        cluster.daemons[1].await_ready(|| {
            [
                "/readyz",
                "/api/v1/namespaces/default",
                "/api/v1/namespaces/kube-system",
            ]
            .iter()
            .all(|path| cluster.send("GET", path, &Value::Null).0 == 200)
        });
        cluster
    }

    /// The URL at which calls go through [`Cluster::tap`].
    pub fn front(&self) -> &str {
        self.front.get_or_init(|| http::serve(self.tapped()))
    }

    /// Another such URL, over TLS with the server's certificate. kubectl sends a token no other way.
    pub fn front_over_tls(&self) -> String {
        http::serve_tls(
            &self.certificate,
            &self.certificate.with_extension("key"),
            self.tapped(),
        )
    }

    fn tapped(&self) -> impl Fn(&http::Request) -> Reply + Send + Sync + 'static {
        let (tap, url, client) = (self.tap.clone(), self.url.clone(), Client::new());
        move |request| {
            let forward = || {
                let passed = |name: &str| {
                    ["authorization", "content-type", "impersonate-user", "impersonate-group"]
                        .contains(&&*name.to_lowercase())
                };
                let headers: Vec<_> = request
                    .headers
                    .iter()
                    .map(|(name, value)| (name.as_str(), value.as_str()))
                    .filter(|it| passed(it.0))
                    .collect();
                let (status, body) = client.send(
                    &request.method,
                    &format!("{url}{}", request.target),
                    &headers,
                    &request.body,
                );
                Reply::new(status, body)
            };
            let refuse = |code, reason: &str, message: &str| {
                Reply::new(
                    code,
                    json!({"apiVersion": "v1", "kind": "Status", "code": code, "reason": reason, "message": message})
                        .to_string(),
                )
            };
            let mut parameters = request.query();
            parameters.insert("path".to_owned(), request.path().to_owned());
            for name in ["authorization", "accept-encoding"] {
                parameters.insert(name.to_owned(), request.header(name).to_owned());
            }
            tap.pass(&action(&request.method, &request.target), &parameters, forward, refuse)
        }
    }

    /// As an administrator, past the tap.
    pub fn send(&self, method: &str, path: &str, body: &Value) -> (u16, Value) {
        let media_type = if method == "PATCH" {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let headers = [
            ("authorization", &*format!("Bearer {LAB}")),
            ("content-type", media_type),
        ];
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        let (status, text) = self
            .client
            .send(method, &format!("{}{path}", self.url), &headers, &body);
        (status, serde_json::from_str(&text).unwrap_or(Value::String(text)))
    }

    pub fn must(&self, method: &str, path: &str, body: &Value) -> Value {
        let (status, reply) = self.send(method, path, body);
        assert!((200..300).contains(&status), "{method} {path}: {status} {reply}");
        reply
    }

    /// Removes objects in etcd itself, as no controller is there to finish the deletion of a namespace.
    pub(crate) fn wipe(&self) {
        self.tap.heal();
        self.logs.get().into_iter().for_each(Logs::wipe);
        let remove = |from: &str, to: &str| {
            let key = |key: &str| BASE64_STANDARD.encode(format!("/registry/{key}"));
            let range = json!({"key": key(from), "range_end": key(to)}).to_string();
            assert_eq!(
                self.client
                    .send("POST", &format!("{}/v3/kv/deleterange", self.etcd_url), &[], &range)
                    .0,
                200
            );
        };
        WIPED
            .iter()
            .for_each(|kind| remove(&format!("{kind}/"), &format!("{kind}0")));
        remove("namespaces/", "namespaces/default");
        remove("namespaces/default\0", "namespaces/kube-");
        remove("namespaces/kube.", "namespaces0");
        remove("configmaps/", "configmaps/kube-");
        remove("configmaps/kube.", "configmaps0");
        for group in self.remove_definitions() {
            remove(&format!("{group}/"), &format!("{group}0"));
        }
        for name in ["aws-auth", "pod-identity-webhook"] {
            remove(
                &format!("configmaps/kube-system/{name}"),
                &format!("configmaps/kube-system/{name}\0"),
            );
        }
    }

    /// All the writes that plugins have sent, whichever way they came, named as the tap names them.
    pub(crate) fn audited_writes(&self) -> Vec<String> {
        let log = std::fs::read_to_string(self.daemons[1].folder.join("audit.log")).unwrap_or_default();
        let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let is_of_a_tool = |event: &Value| {
            ["kubectl/", "Helm", "helm"]
                .iter()
                .any(|it| event["userAgent"].as_str().unwrap_or_default().starts_with(it))
        };
        let name = |event: Value| {
            let method = event["verb"].as_str().unwrap().replace("create", "POST");
            action(&method, event["requestURI"].as_str().unwrap())
        };
        events.filter(|event| !is_of_a_tool(event)).map(name).collect()
    }

    /// A folder that is removed with the lab.
    pub(crate) fn folder(&self) -> &std::path::Path {
        &self.daemons[0].folder
    }
}

/// The verb and resource, as RBAC sees them.
fn action(method: &str, target: &str) -> String {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let segments: Vec<_> = path.split('/').skip(1).collect();
    let rest = match segments[..] {
        ["api", _, ref rest @ ..] | ["apis", _, _, ref rest @ ..] if !rest.is_empty() => rest,
        _ => return format!("get {path}"),
    };
    let rest = if rest.len() > 2 { &rest[2..] } else { rest };
    let verb = match (method, rest.len()) {
        ("GET", 1) => "list".to_owned(),
        // No policy has this verb, so a trial that is no dry run fails its test.
        ("POST", 1) if rest[0] == "pods" && !query.contains("dryRun=All") => "really create".to_owned(),
        ("POST", _) => "create".to_owned(),
        (method, _) => method.to_ascii_lowercase(),
    };
    // Rights to custom resources are given for their whole group.
    let is_custom = segments[0] == "apis" && segments[1].contains('.') && !segments[1].ends_with(".k8s.io");
    let subresource = rest.get(2).map(|name| format!("/{name}")).unwrap_or_default();
    format!("{verb} {}{subresource}", if is_custom { segments[1] } else { rest[0] })
}
