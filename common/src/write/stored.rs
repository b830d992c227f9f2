//! Files that users keep: versioned JSON, written whole or not at all.
//!
//! Every later release must open what this one writes. A change to a format takes a new version, a migration from the
//! old one, and a new file in `tests/fixtures`.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tempfile::NamedTempFile;

use crate::error::{Error, Result};
use crate::input::{MAX_BYTES, Source};
use crate::output;

pub trait Stored: Serialize + DeserializeOwned {
    /// The file's `kind`. Only role backups have none.
    const KIND: Option<&'static str>;
    const VERSION: u64;
    /// For messages: `a role backup`.
    const NAME: &'static str;
    const HINT_IF_DAMAGED: &'static str;

    /// The version to write. It may be an earlier one, so that earlier releases open what they can understand.
    fn version(&self) -> u64 {
        Self::VERSION
    }

    /// Turns a document of an earlier version into one of this version.
    fn migrate(_document: &mut Value, _version: u64) {}

    /// What is wrong with it, beyond what its types rule out.
    fn damage(&self) -> Option<String> {
        None
    }
}

/// `-` is stdin.
pub fn load<T: Stored>(path: &Path) -> Result<T> {
    parse(&Source::read(path)?)
}

pub fn parse<T: Stored>(Source { name, text }: &Source) -> Result<T> {
    let damaged = |why: &dyn Display| {
        Error::new(format!("{name} is damaged, or is not {}: {why}", T::NAME)).hint(T::HINT_IF_DAMAGED)
    };
    let mut fields: Map<String, Value> = serde_json::from_str(text).map_err(|error| damaged(&error))?;
    let kind = fields.remove("kind").unwrap_or_default();
    if kind.as_str() != T::KIND {
        return Err(damaged(
            &kind
                .as_str()
                .map_or("it has no kind".to_owned(), |kind| format!("its kind is {kind}")),
        ));
    }
    let version = fields.remove("schemaVersion").and_then(|version| version.as_u64());
    let Some(version @ 1..) = version else {
        return Err(damaged(&"it has no known schemaVersion"));
    };
    if version > T::VERSION {
        let message = format!(
            "{name} has format version {version}, and this release reads up to {}",
            T::VERSION
        );
        return Err(Error::new(message).hint("upgrade the plugin to a newer release"));
    }
    let mut document = Value::Object(fields);
    T::migrate(&mut document, version);
    let value: T = serde_json::from_value(document).map_err(|error| damaged(&error))?;
    match value.damage() {
        Some(why) => Err(damaged(&why)),
        None => Ok(value),
    }
}

/// Whether a file says that it is a `T`. [`parse`] tells whether it is a sound one.
pub fn claims_to_be<T: Stored>(source: &Source) -> bool {
    serde_json::from_str::<Value>(&source.text).is_ok_and(|it| it["kind"].as_str() == T::KIND)
}

/// Fails with `AlreadyExists` in place of replacing a file.
pub fn create<T: Stored>(path: &Path, value: &T) -> io::Result<()> {
    write_beside(path, &text(value)?)?.persist_noclobber(path)?;
    sync_folder(path)
}

pub fn replace<T: Stored>(path: &Path, value: &T) -> io::Result<()> {
    replace_text(path, &text(value)?)
}

pub fn replace_text(path: &Path, text: &str) -> io::Result<()> {
    write_beside(path, text)?.persist(path)?;
    sync_folder(path)
}

fn text<T: Stored>(value: &T) -> io::Result<String> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Document<'a, T> {
        schema_version: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        kind: Option<&'static str>,
        #[serde(flatten)]
        value: &'a T,
    }
    let text = output::json(&Document {
        schema_version: value.version(),
        kind: T::KIND,
        value,
    })
    .map_err(io::Error::other)?;
    if text.len() as u64 > MAX_BYTES {
        return Err(io::Error::new(
            io::ErrorKind::FileTooLarge,
            "it would be over the limit of 16 MiB, and could not be opened",
        ));
    }
    Ok(text)
}

/// The file has mode 0600, and gets its name only when it is whole.
fn write_beside(path: &Path, text: &str) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(folder_of(path))?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file)
}

fn sync_folder(path: &Path) -> io::Result<()> {
    if cfg!(unix) {
        std::fs::File::open(folder_of(path))?.sync_all()?;
    }
    Ok(())
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}
