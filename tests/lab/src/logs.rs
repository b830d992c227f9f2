//! The kubelet's log endpoint, which the real API server forwards to.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::http::{self, Reply, Request};
use crate::lock;

const NODE: &str = "node-a";

/// By the path that the API server asks for, and whether it is of the previous run.
type Lines = BTreeMap<(String, bool), Vec<(Timestamp, String)>>;

pub(crate) struct Logs {
    port: u16,
    lines: Arc<Mutex<Lines>>,
}

impl Logs {
    fn serve(cluster: &Cluster) -> Self {
        let lines = Arc::<Mutex<Lines>>::default();
        let (served, key) = (lines.clone(), cluster.certificate.with_extension("key"));
        let url = http::serve_tls(&cluster.certificate, &key, move |request| {
            answer(&lock(&served), request)
        });
        Self {
            port: url.rsplit(':').next().unwrap().parse().unwrap(),
            lines,
        }
    }

    pub(crate) fn wipe(&self) {
        lock(&self.lines).clear();
    }
}

fn answer(all: &Lines, request: &Request) -> Reply {
    let query = request.query();
    let is_set = |key: &str| query.get(key).is_some_and(|value| value == "true");
    let number = |key: &str| {
        query
            .get(key)
            .map_or(i64::from(i32::MAX), |value| value.parse().unwrap())
    };
    let lines = match all.get(&(request.path().to_owned(), is_set("previous"))) {
        None if is_set("previous") => return Reply::new(400, "previous terminated container not found"),
        lines => lines.map_or(&[][..], Vec::as_slice),
    };
    let since = Timestamp::now() - SignedDuration::from_secs(number("sinceSeconds"));
    let newest = &lines[lines.len().saturating_sub(number("tailLines") as usize)..];
    let text = newest
        .iter()
        .filter(|(time, _)| *time >= since)
        .map(|(time, line)| match is_set("timestamps") {
            true => format!("{time:.9} {line}\n"),
            false => format!("{line}\n"),
        });
    Reply::new(200, text.collect::<String>())
}

/// Pods are named `namespace/name`, and their container is `app`.
impl Cluster {
    fn logs(&self) -> &Logs {
        self.logs.get_or_init(|| Logs::serve(self))
    }

    /// A Node whose logs the lab serves. It does nothing if there is one of that name.
    pub fn node(&self, name: &str, labels: Value) {
        let status = json!({
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.logs().port}},
        });
        let spec = json!({"providerID": "aws:///us-west-2a/i-0123456789abcdef0"});
        let node = json!({"metadata": {"name": name, "labels": labels}, "spec": spec, "status": status});
        self.send("POST", "/api/v1/nodes", &node);
    }

    /// For a pod that the test has made. It then runs on `node-a`, and is ready.
    pub fn start_pod(&self, pod: &str) {
        self.node(NODE, json!({}));
        let path = Self::path("pods", pod);
        let binding = json!({"metadata": {"name": pod.split_once('/').unwrap().1}, "target": {"name": NODE}});
        self.send("POST", &format!("{path}/binding"), &binding);
        self.must(
            "PATCH",
            &format!("{path}/status"),
            &json!({"status": running(&self.get("pods", pod), true)}),
        );
    }

    /// The pod's container has ended with these lines, and waits for its next start.
    pub fn crash_pod(&self, pod: &str, text: &str, minutes_ago: i64) {
        self.start_pod(pod);
        let mut status = running(&self.get("pods", pod), false);
        let container = &mut status["containerStatuses"][0];
        container["state"] = json!({"waiting": {"reason": "CrashLoopBackOff"}});
        container["lastState"] = json!({"terminated": {"exitCode": 1}});
        container["restartCount"] = json!(5);
        self.must(
            "PATCH",
            &format!("{}/status", Self::path("pods", pod)),
            &json!({"status": status}),
        );
        self.add_lines(pod, true, text, minutes_ago);
    }

    pub fn log(&self, pod: &str, text: &str, minutes_ago: i64) {
        self.add_lines(pod, false, text, minutes_ago);
    }

    pub fn clear_logs(&self) {
        self.logs().wipe();
    }

    fn add_lines(&self, pod: &str, is_previous: bool, text: &str, minutes_ago: i64) {
        let time = Timestamp::now() - SignedDuration::from_mins(minutes_ago);
        let mut lines = lock(&self.logs().lines);
        let log = lines
            .entry((format!("/containerLogs/{pod}/app"), is_previous))
            .or_default();
        log.extend(text.lines().map(|line| (time, line.to_owned())));
    }
}

/// The status of a pod whose containers all run.
pub(crate) fn running(pod: &Value, is_ready: bool) -> Value {
    let now = Timestamp::now().strftime("%FT%TZ").to_string();
    let status = |container: &Value| {
        json!({
            "name": container["name"], "image": "app", "imageID": "", "ready": is_ready, "restartCount": 0,
            "state": {"running": {"startedAt": now}},
        })
    };
    let containers: Value = pod["spec"]["containers"]
        .as_array()
        .unwrap()
        .iter()
        .map(status)
        .collect();
    let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }, "lastTransitionTime": now});
    json!({"phase": "Running", "conditions": [ready], "containerStatuses": containers})
}
