//! What a terminal shows, as an SVG picture.

pub const COLUMNS: usize = 100;
/// In pixels.
const CELL: (usize, usize) = (8, 18);
const MARGIN: usize = 16;
/// It ends each drawing of the progress line.
const ERASE_LINE: &str = "\x1b[2K";

pub fn of_terminal(screen: &str) -> String {
    let mut rows = Vec::new();
    for line in screen.lines().filter_map(|line| line.rsplit(ERASE_LINE).next()) {
        let letters: Vec<_> = line.chars().collect();
        let parts = letters
            .chunks(COLUMNS)
            .map(String::from_iter)
            .chain(line.is_empty().then(String::new));
        rows.extend(parts.map(|part| (colour(line), part)));
    }

    let text = |(index, (colour, row)): (usize, &(&str, String))| {
        let escaped = row.replace('&', "&amp;").replace('<', "&lt;").replace(' ', "\u{a0}");
        format!(
            "<text x=\"{MARGIN}\" y=\"{}\" fill=\"{colour}\">{escaped}</text>\n",
            MARGIN + (index + 1) * CELL.1
        )
    };
    let (width, height) = (COLUMNS * CELL.0 + 2 * MARGIN, (rows.len() + 1) * CELL.1 + 2 * MARGIN);
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {width} {height}\" width=\"{width}\" font-family=\"monospace\" font-size=\"13\">\n\
         <rect width=\"100%\" height=\"100%\" rx=\"6\" fill=\"#1c2128\"/>\n{}</svg>\n",
        rows.iter().enumerate().map(text).collect::<String>()
    )
}

fn colour(line: &str) -> &'static str {
    match line.trim_start().chars().next() {
        Some('$') => "#ffffff",
        Some('#') => "#909dab",
        _ => "#cdd9e5",
    }
}
