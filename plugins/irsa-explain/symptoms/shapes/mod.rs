//! Holds an entry against the [table].

mod table;

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use self::table::SHAPES;
use super::denial::{LoggedDenial, SENTENCE};
use super::entries::Entry;
use super::pattern::{Pattern, compile};
use super::{Cause, MOST_ERRORS};

/// How far apart a row's two patterns may be, in bytes.
const NEAR: usize = 300;
/// What stands between them is printed only if it is this short. More could be anything.
const SHORT_GAP: usize = 30;

/// Most entries have none of the table's words, and one search shows that.
static ANY_WORDS: LazyLock<Regex> = LazyLock::new(|| {
    let mut sources: Vec<_> = SHAPES
        .iter()
        .map(|shape| format!("(?:{})", shape.words.source))
        .collect();
    sources.sort();
    sources.dedup();
    compile(&sources.join("|"))
});
/// Java lists the failure of each provider in one sentence. The words of one say nothing of another.
static NEXT_PROVIDER: Pattern = Pattern::new(r"[,\[] ?[\w.]+Provider(?:Wrapper|Chain)?(?:\([^()]*\)|@\w+)?: ");

struct Shape {
    meaning: Meaning,
    words: Pattern,
    beside: Option<&'static Pattern>,
}

enum Meaning {
    Is(Cause),
    /// The sentence has more to tell.
    Denial,
}

/// The causes in an entry, each with its words. Only denials come several at a time.
pub(super) fn recognise(entry: &Entry) -> Vec<(Cause, String)> {
    let is_one_line = !entry.text.contains('\n');
    if is_one_line && !ANY_WORDS.is_match(entry.text.as_bytes()) {
        return Vec::new();
    }
    let prose = entry.prose();
    if !ANY_WORDS.is_match(prose.as_bytes()) {
        return Vec::new();
    }
    let parts = by_provider(prose.as_bytes());
    let Some((shape, words)) = SHAPES
        .iter()
        .find_map(|shape| Some((shape, parts.iter().find_map(|part| shape.find(part))?)))
    else {
        return Vec::new();
    };
    match &shape.meaning {
        Meaning::Denial => denials(prose.as_bytes()),
        Meaning::Is(cause) if entry.is_debug() && may_pass(cause) => Vec::new(),
        Meaning::Is(cause) => vec![(cause.clone(), words)],
    }
}

/// An SDK logs these for debugging while it still has a provider or a retry left.
fn may_pass(cause: &Cause) -> bool {
    !matches!(
        cause,
        Cause::StsRefused(_) | Cause::AgentRefused(_) | Cause::StsModuleMissing | Cause::SdkTooOld
    )
}

fn by_provider(prose: &[u8]) -> Vec<&[u8]> {
    let starts = NEXT_PROVIDER.regex().find_iter(prose).map(|found| found.start());
    let cuts: Vec<_> = [0].into_iter().chain(starts).chain([prose.len()]).collect();
    cuts.windows(2).map(|pair| &prose[pair[0]..pair[1]]).collect()
}

/// An SDK may repeat the sentence in each of its wrappings.
fn denials(prose: &[u8]) -> Vec<(Cause, String)> {
    let mut found: Vec<(LoggedDenial, String)> = Vec::new();
    for sentence in SENTENCE.regex().captures_iter(prose).take(MOST_ERRORS) {
        let (denial, words) = (
            LoggedDenial::from_sentence(&sentence),
            String::from_utf8_lossy(&sentence[0]),
        );
        // PHP first gives a copy that is cut short.
        found.retain(|(known, earlier)| !known.is_like(&denial) && !words.starts_with(earlier.as_str()));
        if !found.iter().any(|(_, earlier)| earlier.starts_with(&*words)) {
            found.push((denial, words.into_owned()));
        }
    }
    found
        .into_iter()
        .map(|(denial, words)| (Cause::Denied(denial.into()), words))
        .collect()
}

impl Shape {
    /// The words that fit.
    fn find(&self, text: &[u8]) -> Option<String> {
        let quote = |range: Range<usize>| String::from_utf8_lossy(&text[range]).into_owned();
        let Some(place) = self.beside else {
            return self.words.regex().find(text).map(|found| quote(found.range()));
        };
        let places: Vec<_> = place.regex().find_iter(text).map(|found| found.range()).collect();
        if places.is_empty() {
            return None;
        }
        let pairs = self.words.regex().find_iter(text).flat_map(|words| {
            let next = places.partition_point(|place| place.start < words.start());
            let before = next.checked_sub(1).map(|index| (places[index].clone(), words.range()));
            before
                .into_iter()
                .chain(places.get(next).map(|after| (words.range(), after.clone())))
        });
        let gap = |(first, second): &(Range<usize>, Range<usize>)| second.start.saturating_sub(first.end);
        let pair = pairs.min_by_key(gap).filter(|pair| gap(pair) <= NEAR)?;
        let is_whole = gap(&pair) <= SHORT_GAP;
        let (first, second) = pair;
        Some(if is_whole {
            quote(first.start..second.end.max(first.end))
        } else {
            format!("{} … {}", quote(first), quote(second))
        })
    }
}

#[test]
fn every_pattern_compiles() {
    for shape in &SHAPES {
        assert!(!shape.words.is_in("") && !shape.beside.is_some_and(|place| place.is_in("")));
    }
}
