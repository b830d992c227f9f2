//! A result that is more than a table: paragraphs, checklists and notes, all on stdout.

use super::{Note, Table};
use crate::output::terminal;
use crate::output::text::wrap;

pub struct Page {
    width: Option<usize>,
    blocks: Vec<String>,
}

impl Default for Page {
    fn default() -> Self {
        Self {
            width: terminal::stdout_width(),
            blocks: Vec::new(),
        }
    }
}

impl Page {
    pub fn paragraph(&mut self, prose: &str) {
        self.add(wrap(prose, self.width, "", ""));
    }

    pub fn table(&mut self, table: &Table, has_header: bool) {
        self.blocks.push(table.text(has_header, self.width));
    }

    /// Each line is a mark, a name and prose. The prose wraps under itself.
    pub fn checklist(&mut self, lines: &[(&str, &str, String)]) {
        let mark_width = lines.iter().map(|(mark, ..)| mark.len()).max().unwrap_or_default();
        let name_width = lines.iter().map(|(_, name, _)| name.len()).max().unwrap_or_default();
        let wrapped = lines.iter().flat_map(|(mark, name, prose)| {
            let start = format!("  {mark:mark_width$}  {name:name_width$}  ");
            let mut lines = wrap(prose, self.width, &start, &" ".repeat(start.len()));
            // A long ARN does not fit anywhere, and belongs on the line of its name.
            if lines.len() > 1 && lines[0].trim_end() == start.trim_end() {
                lines.remove(0);
                lines[0].replace_range(..start.len(), &start);
            }
            lines
        });
        self.add(wrapped.collect());
    }

    pub fn note(&mut self, note: &Note) {
        self.add(note.lines("", self.width));
    }

    pub fn text(mut self) -> String {
        self.blocks.retain(|block| !block.is_empty());
        self.blocks.join("\n")
    }

    fn add(&mut self, lines: Vec<String>) {
        self.blocks.push(lines.iter().map(|line| format!("{line}\n")).collect());
    }
}
