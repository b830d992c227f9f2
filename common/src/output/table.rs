//! Tables in kubectl's manner.

use comfy_table::presets;

use super::text;

/// The header's line (if wanted), then one line for each row. An empty cell is shown as `-`.
pub fn lines(header: Option<&[&str]>, rows: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
    spaced(header, rows, 3)
}

/// The same, with the columns closer together if they would not fit in `width`.
pub(crate) fn lines_within(width: Option<usize>, header: Option<&[&str]>, rows: Vec<Vec<String>>) -> Vec<String> {
    let roomy = lines(header, rows.clone());
    let fits = |width| roomy.iter().all(|line| line.trim_end().chars().count() <= width);
    if width.is_none_or(fits) {
        roomy
    } else {
        spaced(header, rows, 2)
    }
}

fn spaced(header: Option<&[&str]>, rows: impl IntoIterator<Item = Vec<String>>, gap: u16) -> Vec<String> {
    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING);
    if let Some(header) = header {
        table.set_header(header);
    }
    for row in rows {
        table.add_row(row.iter().map(|cell| {
            if cell.is_empty() {
                "-".to_owned()
            } else {
                text::clean(cell)
            }
        }));
    }
    if table.is_empty() {
        return Vec::new();
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, gap));
    }
    table.lines().map(|line| format!("{}\n", line.trim_end())).collect()
}
