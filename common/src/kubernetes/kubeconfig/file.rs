//! One kubeconfig file. As in kubectl, an entry is checked only when it is used.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::input::Source;
use crate::input::fields::Field;
use crate::input::yaml::{self, Node};

/// Of several entries of one name, the first counts.
#[derive(Clone, Default)]
pub(super) struct Entries {
    pub current_context: Option<String>,
    pub contexts: Vec<Entry>,
    pub clusters: Vec<Entry>,
    pub users: Vec<Entry>,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub name: String,
    body: Value,
    file: PathBuf,
    line: usize,
}

impl Entries {
    pub(super) fn add_file(&mut self, path: &Path) -> Result<()> {
        // Our reader has limits, and its errors give the line without quoting it: it may hold a token.
        for document in Field::documents(&Source::read(path)?)?
            .iter()
            .map(Field::node)
            .filter(|it| !it.is_null())
        {
            document
                .map()
                .ok_or_else(|| misshapen(path, "its top", document.line))?;
            let current = document
                .get_ignoring_case("current-context")
                .and_then(Node::text)
                .filter(|name| !name.trim().is_empty());
            self.current_context = self.current_context.take().or(current.map(str::to_owned));
            for (list, key, entries) in [
                ("contexts", "context", &mut self.contexts),
                ("clusters", "cluster", &mut self.clusters),
                ("users", "user", &mut self.users),
            ] {
                let Some(node) = document.get_ignoring_case(list).filter(|it| !it.is_null()) else {
                    continue;
                };
                for item in node.list().ok_or_else(|| misshapen(path, list, node.line))? {
                    let name = item.get_ignoring_case("name").and_then(Node::text).unwrap_or_default();
                    if !name.is_empty() && entries.iter().all(|entry| entry.name != name) {
                        let body = item
                            .get_ignoring_case(key)
                            .map(|node| to_json(node, key))
                            .unwrap_or_default();
                        entries.push(Entry {
                            name: name.to_owned(),
                            body,
                            file: path.to_owned(),
                            line: item.line,
                        });
                    }
                }
            }
        }
        Ok(())
    }
}

impl Entry {
    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.body[key].as_str()
    }

    /// serde's own message would quote the value, which may be a secret.
    pub(super) fn parse<T: DeserializeOwned + Default>(&self) -> Result<T> {
        let parsed: serde_json::Result<Option<T>> = serde_json::from_value(self.body.clone());
        parsed
            .map(Option::unwrap_or_default)
            .map_err(|_| misshapen(&self.file, &format!("the entry {}", self.name), self.line))
    }

    /// A path in a kubeconfig starts from that file's folder.
    pub(super) fn locate(&self, path: &mut String) {
        *path = self.file.with_file_name("").join(&*path).display().to_string();
    }
}

/// A kubeconfig's values are text, except under these keys and in its extensions, which are passed on as JSON.
const BOOLEAN_KEYS: [&str; 3] = ["disable-compression", "insecure-skip-tls-verify", "provideClusterInfo"];
const EXTENSION_KEY: &str = "extension";

/// `key` is the one that the node stands under, or the extension's if it is inside one.
fn to_json(node: &Node, key: &str) -> Value {
    match &*node.value {
        _ if node.is_null() => Value::Null,
        // Base64 may be wrapped.
        yaml::Value::Scalar { text, .. } if key.ends_with("-data") => {
            text.split_whitespace().collect::<String>().into()
        }
        yaml::Value::Scalar { text, plain } => {
            let typed = if BOOLEAN_KEYS.contains(&key) {
                yaml::boolean(text).map(Value::Bool)
            } else {
                (*plain && key == EXTENSION_KEY)
                    .then(|| serde_json::from_str(text).ok())
                    .flatten()
            };
            typed.unwrap_or_else(|| Value::String(text.clone()))
        }
        yaml::Value::List(items) => items.iter().map(|item| to_json(item, key)).collect(),
        yaml::Value::Map(entries) => {
            let entry = |(name, value): &(Node, Node)| {
                let name = name.text().unwrap_or_default();
                (
                    name.to_owned(),
                    to_json(value, if key == EXTENSION_KEY { key } else { name }),
                )
            };
            let mut map: serde_json::Map<_, _> = entries.iter().map(entry).collect();
            // To kubectl, a null or an empty string is not set.
            map.retain(|name, value| {
                key == EXTENSION_KEY || name == EXTENSION_KEY || !(value.is_null() || value == "")
            });
            map.into()
        }
    }
}

fn misshapen(path: &Path, part: &str, line: usize) -> Error {
    Error::new(format!(
        "{} is not a valid kubeconfig: {part} (line {line}) is not as kubectl writes it",
        path.display()
    ))
    .hint("fix it, or choose another with --kubeconfig")
}
