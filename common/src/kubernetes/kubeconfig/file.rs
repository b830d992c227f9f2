//! One kubeconfig file.

use std::path::Path;

use kube::config as raw;
use serde_json::Value;

use crate::error::{Error, Result, root_cause};
use crate::input::Source;
use crate::input::fields::Field;
use crate::input::yaml::{self, Node};

const FIX_IT: &str = "fix it, or choose another with --kubeconfig";

pub(super) fn read(path: &Path) -> Result<raw::Kubeconfig> {
    let mut config = raw::Kubeconfig::default();
    // Our reader has limits, and its errors give the line without quoting it: it may hold a token.
    for document in Field::documents(&Source::read(path)?)?
        .iter()
        .filter(|it| !it.node().is_null())
    {
        let part = serde_json::from_value(to_json(document.node(), "")).map_err(|_| misshapen(document))?;
        config = config.merge(part).map_err(|error| invalid(path, &error))?;
    }
    config.current_context.take_if(|name| name.trim().is_empty());
    (config.kind, config.api_version) = (None, None);
    let clusters = config.clusters.iter_mut().filter_map(|named| named.cluster.as_mut());
    let mut files: Vec<_> = clusters
        .filter_map(|cluster| {
            cluster.server = cluster.server.as_deref().map(server_url);
            cluster.certificate_authority.as_mut()
        })
        .collect();
    for user in config
        .auth_infos
        .iter_mut()
        .filter_map(|named| named.auth_info.as_mut())
    {
        let program = user
            .exec
            .as_mut()
            .and_then(|exec| exec.command.as_mut())
            .filter(|it| it.contains(std::path::is_separator));
        files.extend(
            [
                user.client_certificate.as_mut(),
                user.client_key.as_mut(),
                user.token_file.as_mut(),
                program,
            ]
            .into_iter()
            .flatten(),
        );
    }
    for file in files.into_iter().filter(|file| !file.is_empty()) {
        *file = path.with_file_name("").join(&*file).display().to_string();
    }
    Ok(config)
}

/// A kubeconfig's values are text, except under these keys and in its extensions, which are passed on as JSON.
const BOOLEAN_KEYS: [&str; 4] = [
    "colors",
    "disable-compression",
    "insecure-skip-tls-verify",
    "provideClusterInfo",
];
const EXTENSION_KEY: &str = "extension";

/// `key` is the one that the node stands under, or the extension's if it is inside one.
fn to_json(node: &Node, key: &str) -> Value {
    match &*node.value {
        _ if node.is_null() => Value::Null,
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
            entries.iter().map(entry).collect()
        }
    }
}

/// serde's own message would quote the value, which may be a secret. So find the section at fault instead.
fn misshapen(document: &Field) -> Error {
    let is_bad = |(name, value): &&(Node, Node)| {
        let name = name.text().unwrap_or_default();
        serde_json::from_value::<raw::Kubeconfig>(serde_json::json!({name: to_json(value, name)})).is_err()
    };
    let message = match document.node().map().unwrap_or_default().iter().find(is_bad) {
        Some((name, _)) => {
            format!(
                "{} (line {}) is not as kubectl writes it",
                name.text().unwrap_or("a key"),
                name.line
            )
        }
        None => "it is not a map".to_owned(),
    };
    Error::new(format!("{} is not a valid kubeconfig: {message}", document.file())).hint(FIX_IT)
}

/// kubectl takes a bare `host:port` too.
fn server_url(server: &str) -> String {
    let server = server.trim();
    if server.contains("://") {
        server.to_owned()
    } else {
        format!("https://{server}")
    }
}

pub(super) fn invalid(path: &Path, error: &raw::KubeconfigError) -> Error {
    Error::new(format!(
        "{} is not a valid kubeconfig: {}",
        path.display(),
        root_cause(error)
    ))
    .hint(FIX_IT)
}
