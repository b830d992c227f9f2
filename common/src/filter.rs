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

    /// An `--include` that matches nothing is a mistake, and must not pass for a clean result.
    pub fn require_match(&self, what: &str, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        if self.includes_any(names) {
            Ok(())
        } else {
            Err(self.nothing_included(what))
        }
    }

    /// True also without `--include`.
    pub fn includes_any(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> bool {
        !self.has_include() || names.into_iter().any(|name| self.include.is_match(name.as_ref()))
    }

    pub fn nothing_included(&self, what: &str) -> Error {
        Error::new(format!("--include {} matches no {what}", self.include_text)).hint(format!(
            "a pattern must match the whole {what}; run without --include to see them all"
        ))
    }
}

/// `--exclude` where it keeps something from being changed. To err on the safe side, it ignores case.
#[derive(Clone, Debug, Default)]
pub struct Exclusions {
    patterns: Vec<String>,
    globs: GlobSet,
}

impl Exclusions {
    pub fn new(values: &[String]) -> Result<Self> {
        let lower_case: Vec<_> = values.iter().map(|value| value.to_ascii_lowercase()).collect();
        let patterns = values.iter().flat_map(|value| split(value)).collect();
        Ok(Self {
            patterns,
            globs: compile("--exclude", &lower_case)?,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    /// Whether any name of one thing matches.
    pub fn spare(&self, names: &[String]) -> bool {
        names.iter().any(|name| self.globs.is_match(name.to_ascii_lowercase()))
    }

    /// The patterns that match none of these names.
    pub fn unused(&self, names: impl IntoIterator<Item = String>) -> Vec<String> {
        let matches = names
            .into_iter()
            .flat_map(|name| self.globs.matches(name.to_ascii_lowercase()));
        let used: std::collections::HashSet<_> = matches.collect();
        let unused = self
            .patterns
            .iter()
            .enumerate()
            .filter(|(index, _)| !used.contains(index));
        unused.map(|(_, pattern)| pattern.clone()).collect()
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
        let glob = GlobBuilder::new(&pattern)
            .backslash_escape(true)
            .empty_alternates(true)
            .build();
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
