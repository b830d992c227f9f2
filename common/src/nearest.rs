//! The name that a mistyped one was probably meant to be.

/// `None` unless one is close: a third of the letters may differ, or it may start with what was typed.
pub fn nearest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_ascii_lowercase();
    let most_edits = (typed.len() / 3).clamp(1, 4);
    let rank = |name: &'a str| {
        let lower_case = name.to_ascii_lowercase();
        let edits = strsim::osa_distance(&typed, &lower_case);
        (edits <= most_edits || lower_case.starts_with(&typed)).then_some((edits, name))
    };
    names.into_iter().filter_map(rank).min().map(|(_, name)| name)
}
