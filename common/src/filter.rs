//! `--include` and `--exclude`, with eksctl's globs.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::error::{Error, Result};

#[derive(Clone, Debug, Default)]
pub struct Filter {
    include: GlobSet,
    exclude: GlobSet,
    include_text: String,
}

impl Filter {
    pub fn new(include: &[String], exclude: &[String]) -> Result<Self> {
        Ok(Self {
            include: compile("--include", include)?,
            exclude: compile("--exclude", exclude)?,
            include_text: include.join(","),
        })
    }

    pub fn has_include(&self) -> bool {
        !self.include.is_empty()
    }

    pub fn admits(&self, name: &str) -> bool {
        (!self.has_include() || self.include.is_match(name)) && !self.exclude.is_match(name)
    }

    /// An `--include` that matches nothing is a slip, and must not pass for a clean result.
    pub fn require_match(&self, what: &str, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        if !self.has_include() || names.into_iter().any(|name| self.include.is_match(name.as_ref())) {
            return Ok(());
        }
        Err(Error::new(format!("--include {} matches no {what}", self.include_text))
            .hint(format!("a pattern must match the whole {what}; run without --include to see them all")))
    }
}

fn compile(flag: &str, values: &[String]) -> Result<GlobSet> {
    let invalid = |pattern: &str, why: &dyn std::fmt::Display| {
        Error::new(format!("{flag} {pattern:?} is not a glob: {why}")).hint("globs have *, ?, [a-z], [!a] and {a,b}")
    };
    let mut set = GlobSetBuilder::new();
    for mut pattern in values.iter().flat_map(|value| split(value)) {
        if pattern.is_empty() {
            return Err(invalid(&pattern, &"it is empty"));
        }
        // In eksctl `*` already crosses `/`, so `**` means nothing more.
        while pattern.contains("**") {
            pattern = pattern.replace("**", "*");
        }
        let glob = GlobBuilder::new(&pattern).backslash_escape(true).empty_alternates(true).build();
        set.add(glob.map_err(|error| invalid(&pattern, error.kind()))?);
    }
    set.build().map_err(|error| invalid(&values.join(","), error.kind()))
}

/// Splits at commas, except inside braces or eksctl's CSV quotes.
fn split(value: &str) -> Vec<String> {
    let (mut patterns, mut current) = (Vec::new(), String::new());
    let (mut depth, mut quoted) = (0_usize, false);
    for c in value.chars() {
        match c {
            '"' => quoted = !quoted,
            ',' if depth == 0 && !quoted => patterns.push(std::mem::take(&mut current)),
            _ => {
                depth = (depth + usize::from(c == '{')).saturating_sub(usize::from(c == '}'));
                current.push(c);
            }
        }
    }
    patterns.push(current);
    patterns.iter().map(|pattern| pattern.trim().to_owned()).collect()
}
