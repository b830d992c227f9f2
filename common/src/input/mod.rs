//! Files as people save them.

pub mod cluster_config;
pub mod fields;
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
        let name = path.display().to_string();
        let mut bytes = Vec::new();
        let read = match name == "-" {
            true => std::io::stdin().take(MAX_BYTES + 1).read_to_end(&mut bytes),
            false => std::fs::File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)),
        };
        read.map_err(|error| {
            Error::new(format!("cannot read {name}: {error}")).hint("check the path and its permissions")
        })?;
        Self::decode(name, bytes)
    }

    pub fn decode(name: String, bytes: Vec<u8>) -> Result<Self> {
        if bytes.len() as u64 > MAX_BYTES {
            return Err(Error::new(format!("{name} is larger than the limit of 16 MiB"))
                .hint("check that it is the right file"));
        }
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

fn utf16(bytes: &[u8], encoding: &'static Encoding) -> std::result::Result<String, String> {
    let text = encoding.decode_without_bom_handling_and_without_replacement(bytes);
    text.map(String::from).ok_or_else(|| "it is damaged UTF-16".to_owned())
}
