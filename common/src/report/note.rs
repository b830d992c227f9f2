//! What is said under a table: one cause, and what to do about it.

use super::Remedy;
use crate::output::text::wrap;

/// So many names are spelled out in a sentence. The table has them all.
const MOST_NAMES: usize = 3;
const QUOTE: &str = "> ";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Note {
    pub message: String,
    pub details: Vec<String>,
    pub remedy: Remedy,
}

impl Note {
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            ..Self::default()
        }
    }

    pub fn details(mut self, details: impl IntoIterator<Item = String>) -> Self {
        self.details.extend(details);
        self
    }

    /// Outside text, under a line that says where it is from.
    #[cfg(feature = "unstable")]
    pub fn quotation(self, source: String, words: &str) -> Self {
        self.details([source, format!("{QUOTE}{words}")])
    }

    /// A line for each item that shares the cause, as far as that stays short.
    pub fn examples(self, lines: impl IntoIterator<Item = String>) -> Self {
        let mut lines: Vec<_> = lines.into_iter().collect();
        if lines.len() > MOST_NAMES + 1 {
            let more = lines.len() - MOST_NAMES;
            lines.truncate(MOST_NAMES);
            lines.push(format!("and {more} more; -o json has them all"));
        }
        self.details(lines)
    }

    pub fn remedy(self, remedy: Remedy) -> Self {
        Self {
            remedy: self.remedy.and(remedy),
            ..self
        }
    }

    pub(super) fn lines(&self, indent: &str, width: Option<usize>) -> Vec<String> {
        let inner = format!("{indent}  ");
        let mut lines = wrap(&self.message, width, indent, &inner);
        for detail in &self.details {
            // Each line of a quotation is marked, so that none can pass for a command.
            let quoted = format!("{inner}{QUOTE}");
            lines.extend(match detail.strip_prefix(QUOTE) {
                Some(words) => wrap(words, width, &quoted, &quoted),
                None => wrap(detail, width, &inner, &format!("{inner}  ")),
            });
        }
        let remedy = self.remedy.lines(width.map(|width| width.saturating_sub(inner.len())));
        lines.extend(remedy.iter().map(|line| format!("{inner}{line}")));
        lines
    }
}

/// Gathers the items that share a cause, so that it is said once. Groups come in the order of their first item.
pub fn by_cause<T, Cause: PartialEq>(items: impl IntoIterator<Item = (Cause, T)>) -> Vec<(Cause, Vec<T>)> {
    let mut groups: Vec<(Cause, Vec<T>)> = Vec::new();
    for (cause, item) in items {
        match groups.iter_mut().find(|(known, _)| *known == cause) {
            Some((_, group)) => group.push(item),
            None => groups.push((cause, vec![item])),
        }
    }
    groups
}

/// `a`, `a and b`, or `a, b, c and 37 more`.
pub fn some_names(names: impl IntoIterator<Item = impl ToString>) -> String {
    let mut names: Vec<_> = names.into_iter().map(|name| name.to_string()).collect();
    if names.len() > MOST_NAMES + 1 {
        let more = names.len() - MOST_NAMES;
        names.truncate(MOST_NAMES);
        names.push(format!("{more} more"));
    }
    match names.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => names.concat(),
    }
}
