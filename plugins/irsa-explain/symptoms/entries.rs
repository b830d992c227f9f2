//! Cuts a log into entries: a line, with the lines that go on from it.

use jiff::Timestamp;

use super::pattern::Pattern;

/// No stack trace is longer, and a log of indented lines must not become one entry.
const MOST_BYTES: usize = 64 * 1024;
/// A JSON log may hold another one.
const MOST_ESCAPES: usize = 3;
const TRACEBACK: &str = "Traceback (most recent call last)";
const NEXT_TRACEBACK: [&str; 2] = ["During handling of the above", "The above exception was"];
/// How a line begins that belongs to the one before it, besides with white space.
const CONTINUATIONS: [&str; 13] = [
    "caused by",
    "Caused by",
    "}",
    "]",
    "│",
    "--->",
    "Stack trace:",
    "#",
    "Next ",
    // Go's SDK v1 gives each provider a line.
    "SharedCredsLoad:",
    "EC2RoleRequestError:",
    "CredentialsEndpointError:",
    "EnvAccessKeyNotFound:",
];

static DEBUG_LEVEL: Pattern = Pattern::new(
    r#"^[^\n]{0,80}?(?-i:\b(?:DEBUG|TRACE|FINEST|FINER?)\b|\[(?:debug|trace)\]|\bdbug:)|level"?[=:] ?"?(?:debug|trace)\b"#,
);
static JAVA_EXCEPTION: Pattern = Pattern::new(r"^(?:com|org|java|software)\.[\w.$]+Exception\b");
static ESCAPE: Pattern = Pattern::new(r#"\\(?:u00[0-7][0-9a-f]|(?-i:[nrt])|["'/\\])|&(?:quot|apos|#39|#34);"#);
static COLOUR: Pattern = Pattern::new(r"\x1b\[[0-9;?]*[a-z]");
/// Frames and XML namespaces name STS and its errors where nothing has gone wrong with either.
static NOISE: Pattern = Pattern::new(r#"(?m)^[ \t]+(?:at |File "|from /).*$|https://sts\.amazonaws\.com/doc/"#);

pub(super) struct Entry {
    /// Without escapes and colours.
    pub text: String,
    /// Of its last line.
    pub time: Option<Timestamp>,
}

impl Entry {
    pub fn is_debug(&self) -> bool {
        DEBUG_LEVEL.is_in(self.text.lines().next().unwrap_or_default())
    }

    /// On one line, and without its stack frames.
    pub fn prose(&self) -> String {
        let text = NOISE.replace(&self.text, b"");
        let words = text.split_whitespace().filter(|word| *word != "│");
        words.collect::<Vec<_>>().join(" ")
    }
}

pub(super) fn of<'a>(lines: impl IntoIterator<Item = (Option<Timestamp>, &'a str)>) -> impl Iterator<Item = Entry> {
    let mut lines = lines.into_iter().peekable();
    std::iter::from_fn(move || {
        let (time, first) = lines.next()?;
        let mut entry = Entry {
            text: first.to_owned(),
            time,
        };
        let mut previous = first;
        let mut is_in_traceback = first.contains(TRACEBACK);
        while let Some((time, line)) = lines.next_if(|(_, line)| {
            // Python's exception is the first line after the frames that is not indented.
            entry.text.len() < MOST_BYTES && (is_in_traceback || goes_on(&entry, previous, line))
        }) {
            is_in_traceback = line.contains(TRACEBACK) || (is_in_traceback && is_indented(line));
            entry.text.extend(["\n", line]);
            entry.time = time.or(entry.time);
            if !line.trim().is_empty() {
                previous = line;
            }
        }
        entry.text = unescaped(entry.text);
        Some(entry)
    })
}

fn is_indented(line: &str) -> bool {
    line.is_empty() || line.starts_with(char::is_whitespace)
}

fn goes_on(entry: &Entry, previous: &str, line: &str) -> bool {
    let starts_with_any = |text: &str, starts: &[&str]| starts.iter().any(|start| text.starts_with(start));
    is_indented(line)
        || starts_with_any(line, &CONTINUATIONS)
        || starts_with_any(line, &NEXT_TRACEBACK)
        || starts_with_any(previous, &NEXT_TRACEBACK)
        // PHP puts the body of a reply on the next line.
        || previous.ends_with("response:")
        // Java's loggers put the exception under their own line, whose level it shares.
        || (entry.text.len() == previous.len() && JAVA_EXCEPTION.is_in(line) && entry.is_debug())
}

/// The text may be no valid JSON: cut short, or behind a prefix. So it is not parsed.
fn unescaped(mut text: String) -> String {
    for _ in 0..MOST_ESCAPES {
        if !text.contains('\\') && !text.contains('&') {
            break;
        }
        text = ESCAPE.replace(&text, |found: &regex::bytes::Captures<'_>| [meaning(&found[0])]);
    }
    if text.contains('\x1b') {
        COLOUR.replace(&text, b"")
    } else {
        text
    }
}

fn meaning(escape: &[u8]) -> u8 {
    match escape {
        b"\\n" | b"\\r" => b'\n',
        b"\\t" => b'\t',
        b"&apos;" | b"&#39;" => b'\'',
        [b'\\', itself] => *itself,
        [b'\\', _, digits @ ..] => u8::from_str_radix(&String::from_utf8_lossy(digits), 16).unwrap_or(b' '),
        _ => b'"',
    }
}
