//! Files as people save them.

pub mod cluster_config;
pub mod fields;
#[cfg(feature = "unstable")]
pub mod manifests;
pub mod placement;
pub mod yaml;

use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

use crate::error::{Error, Result};

pub(crate) const MAX_BYTES: u64 = 16 << 20;

/// A file's text, and its name as the user typed it.
pub struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    /// Reads a file, or stdin for `-`.
    pub fn read(path: &Path) -> Result<Self> {
        Self::decode(path.display().to_string(), read_bytes(path)?)
    }

    /// The same for a log, in which some bytes may be no text.
    #[cfg(feature = "unstable")]
    pub fn read_lossily(path: &Path) -> Result<Self> {
        let (name, bytes) = (path.display().to_string(), read_bytes(path)?);
        check_size(&name, &bytes)?;
        Ok(Self {
            name,
            text: encoding_rs::UTF_8.decode(&bytes).0.into_owned(),
        })
    }

    pub fn decode(name: String, bytes: Vec<u8>) -> Result<Self> {
        check_size(&name, &bytes)?;
        // Without a byte-order mark, the zero half of a first ASCII character gives UTF-16 away.
        let text = match bytes.as_slice() {
            [0xFF, 0xFE, 0, 0, ..] | [0, 0, ..] | [_, 0, 0, 0, ..] => Err("it is UTF-32 or binary".to_owned()),
            [0xFF, 0xFE, ..] | [_, 0, ..] => utf16(&bytes, UTF_16LE),
            [0xFE, 0xFF, ..] | [0, _, ..] => utf16(&bytes, UTF_16BE),
            _ => String::from_utf8(bytes).map_err(|error| {
                let before = &error.as_bytes()[..error.utf8_error().valid_up_to()];
                format!("line {} is not UTF-8", before.split(|&byte| byte == b'\n').count())
            }),
        };
        match text {
            Ok(mut text) => {
                // Files that were joined with `cat` have a mark at the start of each part.
                if text.contains('\u{feff}') {
                    text = text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n");
                }
                Ok(Self { name, text })
            }
            Err(why) => {
                Err(Error::new(format!("cannot read {name} as text: {why}")).hint("save it with the UTF-8 encoding"))
            }
        }
    }
}

/// It stops just past the limit.
fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = match path == Path::new("-") {
        true => std::io::stdin().take(MAX_BYTES + 1).read_to_end(&mut bytes),
        false => std::fs::File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)),
    };
    read.map_err(|error| unreadable(path, &error))?;
    Ok(bytes)
}

fn unreadable(path: &Path, error: &dyn std::error::Error) -> Error {
    Error::new(format!("cannot read {}: {error}", path.display())).hint("check the path and its permissions")
}

fn check_size(name: &str, bytes: &[u8]) -> Result<()> {
    if bytes.len() as u64 > MAX_BYTES {
        return Err(
            Error::new(format!("{name} is larger than the limit of 16 MiB")).hint("check that it is the right file")
        );
    }
    Ok(())
}

fn utf16(bytes: &[u8], encoding: &'static Encoding) -> std::result::Result<String, String> {
    let text = encoding.decode_without_bom_handling_and_without_replacement(bytes);
    text.map(String::from).ok_or_else(|| "it is damaged UTF-16".to_owned())
}
