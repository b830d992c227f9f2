//! A command run in a world, and its transcript.

use std::fmt;
use std::path::Path;
use std::process::Child;
use std::time::{Duration, Instant};

use regex_lite::Regex;
use serde_json::Value;

use crate::cluster::Cluster;
use crate::faults::Tap;

pub struct Run {
    pub command: String,
    /// -1 after a signal.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    pub took: Duration,
    pub aws_calls: Vec<String>,
    pub kube_calls: Vec<String>,
}

pub struct Running<'a> {
    pub(crate) home: &'a Path,
    pub(crate) taps: Option<[&'a Tap; 2]>,
    /// A cluster that is reached past its tap, and how many writes it had logged before.
    pub(crate) audit: Option<(&'a Cluster, usize)>,
    pub(crate) command: String,
    pub(crate) child: Child,
    pub(crate) started: Instant,
}

impl Running<'_> {
    /// The shell and kubectl both hand their process over, so this reaches the plugin.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        assert!(
            std::process::Command::new("/bin/sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn finish(self) -> Run {
        let output = self.child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).replace(&*self.home.to_string_lossy(), "~");
        let [aws_calls, mut kube_calls] = self.taps.map(|taps| taps.map(Tap::take_calls)).unwrap_or_default();
        if let Some((cluster, earlier)) = self.audit {
            kube_calls.extend(cluster.audited_writes().into_iter().skip(earlier));
        }
        Run {
            command: self.command,
            status: output.status.code().unwrap_or(-1),
            took: self.started.elapsed(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
            aws_calls,
            kube_calls,
        }
    }
}

impl Run {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in:\n{self}"))
    }

    /// These fields of each item, joined by spaces, with `-` for null.
    pub fn items(&self, fields: &[&str]) -> Vec<String> {
        let text = |value: &Value| {
            value.as_str().map_or_else(
                || {
                    if value.is_null() {
                        "-".to_owned()
                    } else {
                        value.to_string()
                    }
                },
                str::to_owned,
            )
        };
        let line = |item: &Value| {
            fields
                .iter()
                .map(|field| text(&item[field]))
                .collect::<Vec<_>>()
                .join(" ")
        };
        self.json()["items"].as_array().unwrap().iter().map(line).collect()
    }

    /// Those of all items, in order.
    pub fn findings(&self) -> Vec<Value> {
        let items = self.json()["items"].as_array().cloned().unwrap();
        items
            .iter()
            .flat_map(|item| item["findings"].as_array().cloned().unwrap())
            .collect()
    }

    pub fn aws_writes(&self) -> Vec<&str> {
        self.aws_calls
            .iter()
            .map(String::as_str)
            .filter(|call| !crate::aws::is_read(call))
            .collect()
    }

    pub fn kube_writes(&self) -> Vec<&str> {
        self.kube_calls
            .iter()
            .map(String::as_str)
            .filter(|call| !call.starts_with("get ") && !call.starts_with("list "))
            // Neither a token nor a trial pod is stored.
            .filter(|call| !call.ends_with("/token") && *call != "create pods")
            .collect()
    }
}

/// The transcript, without what differs from run to run.
impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |name: &str, text: &str| {
            if text.is_empty() {
                String::new()
            } else {
                format!("--- {name}\n{text}")
            }
        };
        let text = format!(
            "$ {}\n{}{}--- exit {}\n",
            self.command,
            part("stdout", &self.stdout),
            part("stderr", &self.stderr),
            self.status
        );
        let varying = [
            (r"127\.0\.0\.1:\d+", "127.0.0.1:PORT"),
            (r"AROA\w+", "ROLEID"),
            (r#"(generatedAt"?: )"?[0-9T:-]+Z"?"#, "${1}NOW"),
            (r"\.t\d+\.provider", ".CREATED.provider"),
            (r"/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "/STACKID"),
            // A rollout has one pod more for a moment.
            (r"still has \d+ pods without", "still has N pods without"),
            (r" \(os error \d+\)", ""),
        ];
        f.write_str(&varying.iter().fold(text, |text, (pattern, fixed)| {
            Regex::new(pattern).unwrap().replace_all(&text, *fixed).into_owned()
        }))
    }
}
