//! Results, on stdout. Everything else goes through [`terminal`] to stderr.

pub mod table;
pub mod terminal;
pub mod text;

use std::io::{ErrorKind, Write};

use serde::Serialize;

use crate::error::{Error, Result};
use crate::observed::Failure;

/// What `-o json` and `-o yaml` print. `extra` holds a command's further fields.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Envelope<'a, Item, Extra = ()> {
    schema_version: u32,
    items: &'a [Item],
    gaps: &'a [Failure],
    #[serde(flatten)]
    extra: Extra,
}

impl<'a, Item, Extra> Envelope<'a, Item, Extra> {
    pub fn new(items: &'a [Item], gaps: &'a [Failure], extra: Extra) -> Self {
        Self {
            schema_version: 1,
            items,
            gaps,
            extra,
        }
    }
}

pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(escaped(&serde_json::to_string_pretty(value).map_err(unprintable)?) + "\n")
}

/// serde_json escapes only the ASCII control characters. The others can stand only inside its strings.
pub(crate) fn escaped(json: &str) -> String {
    let mut text = String::with_capacity(json.len());
    let mut copied = 0;
    for (start, found) in json.match_indices(|c| c > '~' && text::acts_on_a_terminal(c)) {
        text += &json[copied..start];
        text.extend(found.chars().map(|c| format!("\\u{:04x}", u32::from(c))));
        copied = start + found.len();
    }
    text + &json[copied..]
}

pub fn yaml(value: &impl Serialize) -> Result<String> {
    // By way of JSON, so that both formats hold the same data.
    let text = serde_saphyr::to_string(&serde_json::to_value(value).map_err(unprintable)?).map_err(unprintable)?;
    // The YAML writer leaves the marks that reorder text as they are. JSON escapes them, and is YAML too.
    if text.chars().any(|c| c != '\n' && text::acts_on_a_terminal(c)) {
        json(value)
    } else {
        Ok(text)
    }
}

/// A name a line, for `-o name`.
pub fn lines(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    names
        .into_iter()
        .map(|name| text::clean(name.as_ref()) + "\n")
        .collect()
}

/// Writes to stdout. A closed pipe is the reader's way to say "enough", and no error.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    unless_pipe_is_closed(stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()))
}

/// What [`json`] gives, without holding all of it in memory.
pub(crate) fn print_json(value: &impl Serialize) -> Result<()> {
    /// serde_json writes whole characters, and a `BufWriter` does not split what it is given.
    struct Escaping;
    impl Write for Escaping {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            std::io::stdout().write_all(escaped(&String::from_utf8_lossy(bytes)).as_bytes())?;
            Ok(bytes.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            std::io::stdout().flush()
        }
    }
    let mut stdout = std::io::BufWriter::with_capacity(1 << 16, Escaping);
    let written = serde_json::to_writer_pretty(&mut stdout, value).map_err(std::io::Error::from);
    unless_pipe_is_closed(
        written
            .and_then(|()| stdout.write_all(b"\n"))
            .and_then(|()| stdout.flush()),
    )
}

fn unless_pipe_is_closed(written: std::io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(unprintable(error)),
        _ => Ok(()),
    }
}

fn unprintable(error: impl std::fmt::Display) -> Error {
    Error::new(format!("cannot write the output: {error}"))
}
