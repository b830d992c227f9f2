//! What a run prints: a result on stdout, and on stderr only what needs saying.

#[cfg(feature = "unstable")]
pub mod associations;
mod command;
#[cfg(feature = "unstable")]
mod findings;
mod note;
mod page;
pub mod remedies;
mod remedy;
#[cfg(feature = "unstable")]
pub mod restarts;
#[cfg(feature = "unstable")]
mod sign_ins;
mod table;

use serde::Serialize;

pub use self::command::{Command, Destination};
#[cfg(feature = "unstable")]
pub use self::findings::{FindingsFormat, WordedFinding};
pub use self::note::{Note, by_cause, some_names};
pub use self::page::Page;
pub use self::remedy::Remedy;
#[cfg(feature = "unstable")]
pub use self::sign_ins::SdkRow;
pub use self::table::{Row, Table};
use crate::error::Result;
use crate::observed::{Failure, Kind};
pub use crate::output::terminal::Progress;
pub use crate::output::text::{code, count};
use crate::output::{self, Envelope, terminal, text};
pub use crate::output::{json, yaml};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum Format {
    Table,
    Wide,
    Json,
    Yaml,
    Name,
}

#[non_exhaustive]
pub struct Report<Item, Extra = ()> {
    /// For JSON and YAML, with a command's further fields of the envelope.
    pub items: Vec<Item>,
    pub extra: Extra,
    pub clusters: Vec<ClusterRef>,
    pub table: Table,
    /// Each that has rows follows the first. Without headers they are left out, for scripts.
    pub more_tables: Vec<Table>,
    /// For `-o name`.
    pub names: Vec<String>,
    /// Left out with JSON and YAML, so the items must say the same.
    pub notes: Vec<Note>,
    pub warnings: Vec<String>,
    pub gaps: Vec<Failure>,
    pub unchecked: Vec<Failure>,
    /// It must count every kind of problem. [`tally`] words the counts.
    pub summary: String,
}

/// A cluster that a report is about, so that the reports of a fleet can be told apart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ClusterRef {
    pub context: Option<String>,
    pub name: String,
    pub region: Option<String>,
    pub account: Option<String>,
}

impl ClusterRef {
    pub fn new(context: Option<&str>, name: &str, region: Option<&str>, account: Option<&str>) -> Self {
        let [context, region, account] = [context, region, account].map(|text| text.map(str::to_owned));
        Self {
            context,
            name: name.to_owned(),
            region,
            account,
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct MoreFields<'a, Extra> {
    unchecked: &'a [Failure],
    generated_at: String,
    clusters: &'a [ClusterRef],
    #[serde(flatten)]
    extra: &'a Extra,
}

impl<Item: Serialize, Extra: Serialize> Report<Item, Extra> {
    pub fn new(items: Vec<Item>, extra: Extra) -> Self {
        let (table, names, notes, warnings, gaps, unchecked, summary) = Default::default();
        Self {
            items,
            extra,
            table,
            more_tables: Vec::new(),
            clusters: Vec::new(),
            names,
            notes,
            warnings,
            gaps,
            unchecked,
            summary,
        }
    }

    pub fn print(&self, format: Format, has_header: bool) -> Result<()> {
        let more = MoreFields {
            unchecked: &self.unchecked,
            generated_at: format!("{:.0}", jiff::Timestamp::now()),
            clusters: &self.clusters,
            extra: &self.extra,
        };
        let envelope = Envelope::new(&self.items, &self.gaps, more);
        match format {
            Format::Table | Format::Wide => {
                let mut page = Page::default();
                page.table(&self.table, has_header);
                for table in self.more_tables.iter().filter(|table| has_header && !table.is_empty()) {
                    page.table(table, true);
                }
                self.print_with_notes(&page.text())
            }
            Format::Name => self.print_with_notes(&output::lines(&self.names)),
            Format::Json => {
                let printed = output::print_json(&envelope);
                self.print_ending();
                printed
            }
            Format::Yaml => self.print_without_notes(&yaml(&envelope)?),
        }
    }

    /// For a format of the command's own. The notes say what was written, so they come even if stdout fails.
    pub fn print_with_notes(&self, result: &str) -> Result<()> {
        let printed = output::print(result);
        for note in &self.notes {
            terminal::paragraph(&note.lines("", terminal::stderr_width()));
        }
        self.print_ending();
        printed
    }

    /// For a format of the command's own that holds what the notes would say.
    pub fn print_without_notes(&self, result: &str) -> Result<()> {
        let printed = output::print(result);
        self.print_ending();
        printed
    }

    fn print_ending(&self) {
        let mut warnings = self.warnings.clone();
        if let Some(first) = self.unchecked.first() {
            let actions = some_names(self.unchecked.iter().map(|failure| &failure.action));
            let reason = if self.unchecked.len() == 1 {
                format!(" ({})", first.message)
            } else {
                String::new()
            };
            let are_all_denied = self.unchecked.iter().all(|failure| failure.kind == Kind::Denied);
            let why = if are_all_denied {
                "for lack of the right to"
            } else {
                "since it was not possible to"
            };
            warnings.push(format!("some checks were skipped, {why} {actions}{reason}"));
        }
        for warning in &warnings {
            terminal::say("");
            terminal::warn(warning);
        }
        terminal::summary(&self.summary, &self.gaps);
    }
}

/// `2 to repair, 1 blocked.`, without the parts that are zero. `None` if they all are.
pub fn tally(parts: &[(usize, &str)]) -> Option<String> {
    Some(text::tally(parts))
        .filter(|counts| !counts.is_empty())
        .map(|counts| counts + ".")
}

/// False where stdout is no terminal.
#[cfg(feature = "unstable")]
pub fn is_too_wide(text: &str) -> bool {
    terminal::stdout_width().is_some_and(|width| text.len() > width)
}

/// For a run whose whole result is one JSON document.
pub fn print_document(document: &impl Serialize) -> Result<()> {
    output::print(&json(document)?)
}

/// A line on stderr while the run goes on, such as its banner.
pub fn announce(line: &str) {
    terminal::say(line);
}

/// A warning that must be seen before anything is written.
pub fn warn_now(warning: &str) {
    terminal::warn(warning);
}
