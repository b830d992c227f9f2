//! Tables in kubectl's manner.

use comfy_table::presets;

use super::text;

/// The header's line (if wanted), then one line for each row. An empty cell is shown as `-`.
pub fn lines(header: Option<&[&str]>, rows: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
    spaced(header, rows, 3)
}

/// The same, with the columns closer together if they would not fit in `width`. A few long rows then stand out of line,
/// and do not push the others off the screen.
pub(crate) fn lines_within(width: Option<usize>, header: Option<&[&str]>, rows: Vec<Vec<String>>) -> Vec<String> {
    let roomy = lines(header, rows.clone());
    let fits = |line: &String| width.is_none_or(|width| line.trim_end().chars().count() <= width);
    if roomy.iter().all(fits) {
        return roomy;
    }
    let alone: Vec<_> = rows.iter().flat_map(|row| spaced(None, [row.clone()], 2)).collect();
    let is_long = |(row, line): &(&Vec<String>, &String)| {
        !fits(line) || row.iter().any(|cell| cell.len() * 2 > width.unwrap_or_default())
    };
    let (long, short): (Vec<_>, Vec<_>) = rows.iter().zip(&alone).partition(is_long);
    if long.len() > short.len() || short.is_empty() {
        return spaced(header, rows, 2);
    }
    let mut aligned = spaced(header, short.into_iter().map(|(row, _)| row.clone()), 2).into_iter();
    let head = header.and_then(|_| aligned.next());
    let in_order = rows.iter().zip(&alone).filter_map(|pair| {
        if is_long(&pair) {
            Some(pair.1.clone())
        } else {
            aligned.next()
        }
    });
    head.into_iter().chain(in_order).collect()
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
                text::without_absurd_words(&text::clean(cell))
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
