//! What the findings of every command have in common.

use std::fmt;

use serde::Serialize;

use crate::flags::FailOn;
use crate::output::text::count;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It never changes the exit status.
    Note,
    Warning,
    Error,
}

impl Severity {
    pub fn fails(self, fail_on: FailOn) -> bool {
        self == Self::Error || (self == Self::Warning && fail_on == FailOn::Warning)
    }

    /// `1 error, 2 notes`. `None` if there is none.
    pub fn tally(all: impl IntoIterator<Item = Self>) -> Option<String> {
        let all: Vec<_> = all.into_iter().collect();
        let nouns = [(Self::Error, "error"), (Self::Warning, "warning"), (Self::Note, "note")];
        let counts = nouns.map(|(severity, noun)| (all.iter().filter(|it| **it == severity).count(), noun));
        let parts = counts
            .iter()
            .filter(|(number, _)| *number > 0)
            .map(|(number, noun)| count(*number, noun));
        (!all.is_empty()).then(|| parts.collect::<Vec<_>>().join(", "))
    }
}

/// A line of one of the user's files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// As the user typed it.
    pub file: String,
    pub line: usize,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

impl Serialize for Location {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
