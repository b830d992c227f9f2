//! Keeps text from the cluster or AWS from acting on a terminal or a shell.

use std::borrow::Cow;
use std::fmt::Display;

use serde::Serialize;

/// One line without control characters, or the marks that reorder text.
pub fn clean(text: &str) -> String {
    let spaced = text.chars().map(|c| {
        if matches!(c, '\n' | '\t' | '\u{2028}' | '\u{2029}') {
            ' '
        } else {
            c
        }
    });
    spaced.filter(|&c| !acts_on_a_terminal(c)).collect()
}

pub(super) fn acts_on_a_terminal(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// No name or ARN is longer, and no message of ours.
const LONGEST_WORD: usize = 2100;
const LONGEST_PROSE: usize = 8000;
const KEPT_AT_EACH_END: usize = 200;

pub(super) fn without_absurd_words(text: &str) -> String {
    text.split(' ')
        .map(|word| shortened(word, LONGEST_WORD))
        .collect::<Vec<_>>()
        .join(" ")
}

/// The middle goes, since a sentence may go on after the value.
fn shortened(text: &str, most_bytes: usize) -> Cow<'_, str> {
    if text.len() <= most_bytes {
        return text.into();
    }
    let (start, end) = (
        text.floor_char_boundary(KEPT_AT_EACH_END),
        text.floor_char_boundary(text.len() - KEPT_AT_EACH_END),
    );
    format!("{}…[{} bytes left out]…{}", &text[..start], end - start, &text[end..]).into()
}

/// Clean prose in lines of at most `width`, or in one. It breaks only at spaces, so names stay whole.
pub(crate) fn wrap(prose: &str, width: Option<usize>, first_indent: &str, later_indent: &str) -> Vec<String> {
    let prose = without_absurd_words(&clean(&shortened(prose, LONGEST_PROSE)));
    let Some(width) = width else {
        return vec![format!("{first_indent}{prose}")];
    };
    let options = textwrap::Options::new(width)
        .initial_indent(first_indent)
        .subsequent_indent(later_indent)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(&prose, options).into_iter().map(String::from).collect()
}

/// One word for a POSIX shell.
pub fn quote(word: impl Display) -> String {
    let word = clean(&word.to_string());
    let plain = !word.is_empty()
        && word
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-+=,.:/@%".contains(c));
    if plain {
        word
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// `1 role`, `2 roles`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `2 to repair, 1 blocked`, without the parts that are zero.
pub fn tally(parts: &[(usize, &str)]) -> String {
    let parts = parts
        .iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, what)| format!("{number} {what}"));
    parts.collect::<Vec<_>>().join(", ")
}

/// A code as JSON spells it, so that tables cannot differ from it. Empty for `None`.
pub fn code(value: &impl Serialize) -> String {
    serde_json::to_value(value)
        .ok()
        .and_then(|value| value.as_str().map(str::to_owned))
        .unwrap_or_default()
}

/// A config file for a suggested command. Stdin cannot be given again, so that is a placeholder too.
pub fn config_file(name: Option<&str>) -> String {
    name.filter(|name| *name != "-")
        .map_or("<config file>".to_owned(), quote)
}
