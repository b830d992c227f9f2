//! A few ServiceAccounts that stand for all that could be created, as far as some patterns can tell them apart.
//!
//! It spells out names letter by letter, the shortest first, and follows all patterns at once. Two beginnings that leave
//! each pattern at the same places have the same future, so only one of them is taken further.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};

use crate::service_account::{SUBJECT_PREFIX, ServiceAccountName};

const LETTERS: &[u8] = b"abcdefghijklmnopqrstuvwxyz0123456789-.:";
/// Only a pattern such as `*a????????????` needs more.
const MOST_BEGINNINGS: usize = 5000;

pub(super) struct Samples {
    pub names: Vec<ServiceAccountName>,
    /// Otherwise some sorts of name may be missing.
    pub is_complete: bool,
}

/// All that the rest of a subject depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Progress {
    /// The patterns that still fit, by index, each with how much of it is used up.
    places: BTreeSet<(usize, usize)>,
    is_in_name: bool,
    /// A letter or a digit, which alone may end a part of a name.
    may_end: bool,
    may_have_dash: bool,
}

/// For each set of the patterns that some valid name matches, one such name. With `namespace`, only names in that one.
pub(super) fn matching(patterns: &[String], namespace: Option<&str>) -> Samples {
    let patterns: Vec<_> = patterns.iter().map(String::as_bytes).collect();
    let start = namespace.map_or(SUBJECT_PREFIX.to_owned(), |it| format!("{SUBJECT_PREFIX}{it}:"));
    let unused = past_stars(&patterns, (0..patterns.len()).map(|index| (index, 0)));
    let first = Progress {
        places: start
            .bytes()
            .fold(unused, |places, letter| places_after(&patterns, &places, letter)),
        is_in_name: namespace.is_some(),
        may_end: false,
        may_have_dash: false,
    };
    let (mut seen, mut waiting) = (HashSet::from([first.clone()]), VecDeque::from([(first, start)]));
    let mut by_matches = BTreeMap::new();
    while let Some((progress, subject)) = waiting.pop_front().filter(|_| seen.len() < MOST_BEGINNINGS) {
        if let Some(name) = ServiceAccountName::from_subject(&subject) {
            let matched = progress
                .places
                .iter()
                .filter(|(index, used)| *used == patterns[*index].len());
            by_matches.entry(matched.copied().collect::<Vec<_>>()).or_insert(name);
        }
        for &letter in LETTERS {
            if let Some(next) = progress
                .after(&patterns, letter)
                .filter(|next| seen.insert(next.clone()))
            {
                waiting.push_back((next, format!("{subject}{}", char::from(letter))));
            }
        }
    }
    Samples {
        names: by_matches.into_values().collect(),
        is_complete: seen.len() < MOST_BEGINNINGS,
    }
}

impl Progress {
    /// `None` where no name has that letter next.
    fn after(&self, patterns: &[&[u8]], letter: u8) -> Option<Self> {
        let is_valid = match letter {
            b':' => self.may_end && !self.is_in_name,
            b'.' => self.may_end && self.is_in_name,
            b'-' => self.may_have_dash,
            _ => true,
        };
        is_valid.then(|| Self {
            places: places_after(patterns, &self.places, letter),
            is_in_name: self.is_in_name || letter == b':',
            may_end: letter.is_ascii_alphanumeric(),
            may_have_dash: letter != b':' && letter != b'.',
        })
    }
}

fn places_after(patterns: &[&[u8]], places: &BTreeSet<(usize, usize)>, letter: u8) -> BTreeSet<(usize, usize)> {
    let moved = places
        .iter()
        .filter_map(|&(index, used)| match *patterns[index].get(used)? {
            b'*' => Some((index, used)),
            wanted => (wanted == b'?' || wanted == letter).then_some((index, used + 1)),
        });
    past_stars(patterns, moved)
}

/// A `*` may also stand for nothing.
fn past_stars(patterns: &[&[u8]], places: impl Iterator<Item = (usize, usize)>) -> BTreeSet<(usize, usize)> {
    let with_skips = |(index, used): (usize, usize)| {
        let stars = patterns[index][used..].iter().take_while(|it| **it == b'*').count();
        (used..=used + stars).map(move |used| (index, used))
    };
    places.flat_map(with_skips).collect()
}
