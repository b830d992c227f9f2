//! A report's table. A row is always one line, since people copy from it.

use super::Note;
use crate::output::table;
use crate::output::text::clean;

const INDENT: &str = "    ";

#[derive(Clone, Debug, Default)]
pub struct Table {
    header: Vec<&'static str>,
    rows: Vec<Row>,
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Row {
    pub cells: Vec<String>,
    /// A small table, then notes, indented under the row. Without headers they are left out, for scripts.
    pub inset: Vec<Vec<String>>,
    pub notes: Vec<Note>,
}

impl Table {
    pub fn new(header: &[&'static str]) -> Self {
        Self {
            header: header.to_vec(),
            rows: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn add(&mut self, cells: Vec<String>) -> &mut Row {
        self.rows.push_mut(Row {
            cells,
            ..Row::default()
        })
    }

    pub(super) fn text(&self, has_header: bool, width: Option<usize>) -> String {
        let header = has_header.then_some(&self.header[..]);
        let cells = self.rows.iter().map(|row| row.cells.clone()).collect();
        let mut lines = table::lines_within(width, header, cells).into_iter();
        let mut text = if has_header {
            lines.next().unwrap_or_default()
        } else {
            String::new()
        };
        for (line, row) in lines.zip(&self.rows) {
            text += &line;
            if has_header && !(row.inset.is_empty() && row.notes.is_empty()) {
                text += &row.text_below(width);
            }
        }
        if text.ends_with("\n\n") {
            text.pop();
        }
        text
    }
}

impl Row {
    fn text_below(&self, width: Option<usize>) -> String {
        let inset = table::lines(None, self.inset.clone());
        let mut paragraphs = vec![
            inset
                .iter()
                .map(|line| format!("{INDENT}{}\n", clean(line).trim_end()))
                .collect(),
        ];
        paragraphs.extend(
            self.notes
                .iter()
                .map(|note| note.lines(INDENT, width).join("\n") + "\n"),
        );
        paragraphs.retain(|paragraph: &String| !paragraph.is_empty());
        paragraphs.join("\n") + "\n"
    }
}
