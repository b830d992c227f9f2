//! A regular expression that can stand in a table, and costs nothing until it is used.

use std::sync::OnceLock;

use regex::bytes::{Regex, RegexBuilder};

/// It ignores case, and works on bytes: with Unicode's classes, the search is many times slower.
pub(super) struct Pattern {
    pub source: &'static str,
    compiled: OnceLock<Regex>,
}

impl Pattern {
    pub const fn new(source: &'static str) -> Self {
        Self {
            source,
            compiled: OnceLock::new(),
        }
    }

    pub fn regex(&self) -> &Regex {
        self.compiled.get_or_init(|| compile(self.source))
    }

    pub fn is_in(&self, text: &str) -> bool {
        self.regex().is_match(text.as_bytes())
    }

    pub fn replace(&self, text: &str, replacement: impl regex::bytes::Replacer) -> String {
        String::from_utf8_lossy(&self.regex().replace_all(text.as_bytes(), replacement)).into_owned()
    }
}

pub(super) fn compile(source: &str) -> Regex {
    let built = RegexBuilder::new(source).unicode(false).case_insensitive(true).build();
    built.expect("the patterns are constants, and the tests compile each")
}
