//! From one object of a file to a ServiceAccount or a workload, with the lines of its parts.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Lines;
use super::typed::Typed;
use crate::error::{Error, Result};
use crate::input::fields::{RENDER, is_unrendered};
use crate::input::yaml::{Node, Value};
use crate::inventory::{CONTROLLERS, Collection, Controller, PODS, SERVICE_ACCOUNTS, ServiceAccount, Workload};
use crate::kubernetes::workloads::Object;
use crate::service_account::{ServiceAccountName, is_namespace, resembles_role_annotation};

const RUNS_AS: &str = "serviceAccountName";
const INDENTATION: &str = "check its indentation and dashes";

pub(super) enum Found {
    ServiceAccount(ServiceAccountName, Box<ServiceAccount>, Lines),
    Workload(Collection, Box<Workload>, Lines),
    /// Of a kind that has no bearing on roles.
    Other,
    NoObject,
}

pub(super) struct ObjectReader<'a> {
    pub file: &'a str,
    /// For objects that have none.
    pub namespace: &'a str,
}

/// It would be skipped as another kind, and so pass unchecked.
fn is_mistyped(kind: &str) -> bool {
    let is_near = |known: Collection| {
        known.kind != kind && strsim::osa_distance(&known.kind.to_lowercase(), &kind.to_lowercase()) <= 1
    };
    !kind.is_ascii() || CONTROLLERS.into_iter().chain([PODS, SERVICE_ACCOUNTS]).any(is_near)
}

impl ObjectReader<'_> {
    pub fn read(&self, root: &Node) -> Result<Found> {
        // To YAML, an unquoted `{{ x }}` is a map whose key is a map.
        if let Some(key) = find_key(root, &|key| key.map().is_some()) {
            return Err(self.error(key, "this is an unrendered template").hint(RENDER));
        }
        let version = text(root, &["apiVersion"]);
        let Some(kind) = text(root, &["kind"]) else {
            return match (version, get(root, &["metadata"])) {
                (Some(_), Some(_)) => Err(self
                    .error(root, "this object has no kind")
                    .hint("add it, or remove a stray ---")),
                _ => Ok(Found::NoObject),
            };
        };
        let group = version.map(|it| it.split_once('/').map_or("", |(group, _)| group));
        let is_core = group.is_none_or(str::is_empty);
        let mut groups = group.map_or(vec!["apps", "batch", ""], |it| vec![it]).into_iter();
        if is_core && kind == SERVICE_ACCOUNTS.kind {
            self.service_account(root)
        } else if is_core && kind == PODS.kind {
            self.workload(PODS, root)
        } else if let Some(kind) = groups.find_map(|group| crate::pods::built_in(&Controller::new(group, kind, ""))) {
            self.workload(kind, root)
        } else if version.is_none() || kind == "List" {
            Ok(Found::NoObject)
        } else if matches!(group, Some("" | "apps" | "batch")) && is_mistyped(kind) {
            Err(self
                .error(root, format!("Kubernetes has no kind {kind:?}"))
                .hint("check its spelling, and its upper and lower case"))
        } else {
            Ok(Found::Other)
        }
    }

    fn service_account(&self, root: &Node) -> Result<Found> {
        let (name, lines) = (self.name_of(root)?, self.lines_of(root));
        let account = ServiceAccount {
            labels: self.strings(root, "labels")?,
            annotations: self.strings(root, "annotations")?,
            ..ServiceAccount::default()
        };
        let is_read = account
            .labels
            .keys()
            .chain(account.annotations.keys())
            .any(|key| resembles_role_annotation(key));
        if let Some(key) = role_key(root).filter(|_| !is_read) {
            let hint = "check its indentation: it belongs under metadata.annotations";
            return Err(self
                .error(key, "the role's annotation is where Kubernetes does not read it")
                .hint(hint));
        }
        Ok(Found::ServiceAccount(name, account.into(), lines))
    }

    fn workload(&self, kind: Collection, root: &Node) -> Result<Found> {
        let mut object = Object::deserialize(Typed(root)).map_err(|error| {
            Error::new(format!("{}:{}: {error}", self.file, error.line.unwrap_or(root.line))).hint(INDENTATION)
        })?;
        // `kubectl get -o yaml` prints the pods that run, which are not judged.
        if kind == PODS && object.controller().is_some() {
            return Ok(Found::Other);
        }
        let own = self.name_of(root)?;
        (object.metadata.name, object.status) = (own.name, Default::default());
        let mut workload = crate::read::workload::convert(kind, &object);
        let mut lines = self.lines_of(root);

        let specs = [
            &["spec", "jobTemplate", "spec", "template", "spec"][..],
            &["spec", "template", "spec"],
            &["spec"],
        ];
        let spec = specs.into_iter().find_map(|path| get(root, path)).unwrap_or(root);
        // The API server still takes the old name of the field.
        let runs_as = [RUNS_AS, "serviceAccount"]
            .into_iter()
            .filter_map(|key| get(spec, &[key]))
            .find(|it| it.text() != Some(""));
        if let Some(key) = find_key(root, &|key| key.text() == Some(RUNS_AS))
            && runs_as.is_none()
            && spec.get_ignoring_case(RUNS_AS).is_none()
        {
            let hint = "check its indentation: it belongs beside containers";
            return Err(self
                .error(key, format_args!("{RUNS_AS} is where Kubernetes does not read it"))
                .hint(hint));
        }
        let name = runs_as.and_then(Node::text).unwrap_or("default");
        workload.service_account =
            ServiceAccountName::new(&own.namespace, name).ok_or_else(|| self.bad_name(runs_as.unwrap_or(root)))?;
        lines.runs_as = runs_as.map(|it| it.line);
        let lists = ["containers", "initContainers"]
            .into_iter()
            .filter_map(|key| get(spec, &[key])?.list());
        lines.containers = lists
            .flatten()
            .filter_map(|it| Some((text(it, &["name"])?.to_owned(), it.line)))
            .collect();
        Ok(Found::Workload(kind, workload.into(), lines))
    }

    fn lines_of(&self, root: &Node) -> Lines {
        Lines {
            file: self.file.to_owned(),
            name: get(root, &["metadata", "name"]).unwrap_or(root).line,
            role_key: role_key(root).map(|key| key.line),
            ..Lines::default()
        }
    }

    fn name_of(&self, root: &Node) -> Result<ServiceAccountName> {
        let namespace = get(root, &["metadata", "namespace"]).filter(|it| it.text() != Some(""));
        if let Some(node) = namespace.filter(|it| !it.text().is_some_and(is_namespace)) {
            return Err(self.bad_name(node));
        }
        let name = ["name", "generateName"]
            .into_iter()
            .find_map(|key| get(root, &["metadata", key]));
        let name = name.ok_or_else(|| {
            self.error(root, "metadata.name is missing")
                .hint("add it, and check its indentation")
        })?;
        let namespace = namespace.and_then(Node::text).unwrap_or(self.namespace);
        ServiceAccountName::new(namespace, name.text().unwrap_or_default().trim_end_matches(['-', '.']))
            .ok_or_else(|| self.bad_name(name))
    }

    /// Labels or annotations. The API server stores a null as an empty text.
    fn strings(&self, root: &Node, key: &str) -> Result<BTreeMap<String, String>> {
        let Some(node) = get(root, &["metadata", key]) else {
            return Ok(BTreeMap::new());
        };
        let misshapen = |node| {
            self.error(node, format_args!("{key} must be a map of strings"))
                .hint(INDENTATION)
        };
        let mut strings = BTreeMap::new();
        for (name, value) in node.map().ok_or_else(|| misshapen(node))? {
            let text = if value.is_null() { Some("") } else { value.text() };
            let (name, text) = name.text().zip(text).ok_or_else(|| misshapen(value))?;
            strings.insert(name.to_owned(), text.to_owned());
        }
        Ok(strings)
    }

    fn bad_name(&self, node: &Node) -> Error {
        if node.text().is_some_and(is_unrendered) {
            return self.error(node, "this is an unrendered template").hint(RENDER);
        }
        self.error(node, "Kubernetes would refuse this name")
            .hint("it takes lower-case letters, digits and dashes")
    }

    fn error(&self, node: &Node, message: impl std::fmt::Display) -> Error {
        Error::new(format!("{}:{}: {message}", self.file, node.line))
    }
}

/// `None` for a null too.
fn get<'a>(root: &'a Node, path: &[&str]) -> Option<&'a Node> {
    let node = path.iter().try_fold(root, |node, key| node.get_ignoring_case(key));
    node.filter(|it| !it.is_null())
}

fn text<'a>(root: &'a Node, path: &[&str]) -> Option<&'a str> {
    get(root, path)?.text()
}

fn role_key(root: &Node) -> Option<&Node> {
    find_key(root, &|key| key.text().is_some_and(resembles_role_annotation))
}

/// The first at any depth. The record of past writes does not count.
fn find_key<'a>(node: &'a Node, is_it: &impl Fn(&Node) -> bool) -> Option<&'a Node> {
    match &*node.value {
        Value::Scalar { .. } => None,
        Value::List(items) => items.iter().find_map(|item| find_key(item, is_it)),
        Value::Map(entries) => {
            let mut entries = entries.iter().filter(|(key, _)| key.text() != Some("managedFields"));
            entries.find_map(|(key, value)| if is_it(key) { Some(key) } else { find_key(value, is_it) })
        }
    }
}
