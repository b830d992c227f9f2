//! Everything on stderr: notes, hints, errors, the request log and progress.

use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use super::text::{clean, count, wrap};
use crate::error::{COMMAND_MARK, Error};
use crate::observed::{Failure, Kind};

static VERBOSE: AtomicBool = AtomicBool::new(false);
/// The progress line, while there is one. Its lock also keeps other lines whole.
static PROGRESS: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// How many programs are using the terminal. Changed only under the lock of `PROGRESS`.
static PAUSES: AtomicUsize = AtomicUsize::new(0);

/// The level at which kubectl starts to log requests.
const LEVEL_FOR_CREDENTIALS: u8 = 6;

const RED: &str = "\x1b[1;31m";
const YELLOW: &str = "\x1b[1;33m";
const CYAN: &str = "\x1b[36m";
const PLAIN: &str = "\x1b[0m";

/// Something to say about one item. It has an error's shape: a message, and what to do next.
pub type Note = Error;

pub(crate) fn set_verbosity(level: u8) {
    VERBOSE.store(level > 0, Relaxed);
    if level >= LEVEL_FOR_CREDENTIALS {
        // Only the chain's verdict on each source. The SDK's other logs can hold requests and keys.
        let chain = Targets::new().with_target("aws_config::meta::credentials::chain", LevelFilter::DEBUG);
        let format = tracing_subscriber::fmt::layer()
            .without_time()
            .with_target(false)
            .with_level(false);
        let _ = tracing_subscriber::registry()
            .with(format.with_writer(|| Log))
            .with(chain)
            .try_init();
    }
}

/// Takes the subscriber's lines, which come one to a write.
struct Log;

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        write(&format!(
            "AWS credentials: {}",
            clean(String::from_utf8_lossy(line).trim())
        ));
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// `None` unless it is a terminal.
pub(crate) fn stderr_width() -> Option<usize> {
    width_of(&console::Term::stderr())
}

pub(crate) fn stdout_width() -> Option<usize> {
    width_of(&console::Term::stdout())
}

fn width_of(stream: &console::Term) -> Option<usize> {
    stream.size_checked().map(|(_rows, columns)| columns.into())
}

pub fn say(line: &str) {
    write(&wrap(line, stderr_width(), "", "").join("\n"));
}

/// Lines that are clean and wrapped already, after an empty one.
pub(crate) fn paragraph(lines: &[String]) {
    write(&format!("\n{}", lines.join("\n")));
}

pub fn hint(hint: &str) {
    match hint.strip_prefix(COMMAND_MARK) {
        Some(command) => write(&format!("    {}", clean(command))),
        None => labelled(CYAN, "  hint:", hint),
    }
}

pub(crate) fn warn(warning: &str) {
    labelled(YELLOW, "warning:", warning);
}

pub(crate) fn error(error: &Error) {
    labelled(RED, "error:", &error.message);
    error.hints.iter().for_each(|text| hint(text));
}

fn labelled(colour: &str, label: &str, prose: &str) {
    let text = wrap(prose, stderr_width(), &format!("{label} "), "    ").join("\n");
    write(&text.replacen(label, &format!("{colour}{label}{PLAIN}"), 1));
}

/// One paragraph for each cause. It names every action that failed, and has the words of the first.
pub fn gaps(gaps: &[Failure]) {
    let of_each_action = gaps.chunk_by(|a, b| a.action == b.action).map(|alike| {
        let first = &alike[0];
        // Denials differ only in the action that they name.
        let words = (first.kind != Kind::Denied).then_some(&first.message);
        ((first.kind, first.is_of_kubernetes(), words), alike)
    });
    for (_, group) in crate::report::by_cause(of_each_action) {
        let first = &group[0][0];
        let actions = group
            .iter()
            .map(|alike| alike[0].action.as_str())
            .collect::<Vec<_>>()
            .join(", ");
        let more = group.iter().map(|alike| alike.len() - 1).sum::<usize>();
        let more = if more > 0 {
            format!(" (and {more} more)")
        } else {
            String::new()
        };
        write("");
        labelled(YELLOW, "gap:", &format!("{actions} failed: {}{more}", first.message));
        first
            .hint()
            .iter()
            .for_each(|text| hint(&text.replacen(&first.action, &actions, 1)));
    }
}

/// The last line of a run.
pub fn summary(line: &str, gaps: &[Failure]) {
    self::gaps(gaps);
    write("");
    if gaps.is_empty() {
        say(line);
    } else {
        say(&format!(
            "{line} The answer is incomplete: {} failed.",
            count(gaps.len(), "read")
        ));
    }
}

pub(crate) fn request(action: &str, place: &str, took: Duration, failure: Option<&Failure>) {
    if let Some(bar) = &*progress() {
        bar.inc(1);
    }
    if VERBOSE.load(Relaxed) {
        let result = failure.map_or("ok", |failure| &failure.message);
        write(&clean(&format!(
            "{action} at {place}: {result} ({} ms)",
            took.as_millis()
        )));
    }
}

/// A line that counts requests, on a terminal only, until this is dropped.
pub struct Progress(());

impl Progress {
    pub fn start(label: &str) -> Self {
        let mut line = progress();
        *line = Some(progress_line());
        drop(line);
        let shown = Self(());
        shown.set(label);
        shown
    }

    pub fn set(&self, label: &str) {
        if let Some(bar) = &*progress() {
            bar.set_message(clean(label));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(bar) = progress().take() {
            bar.finish_and_clear();
        }
    }
}

/// Keeps the progress line off the terminal until it is dropped. The line would erase another program's prompt.
pub(crate) struct ProgressPause(());

impl ProgressPause {
    pub(crate) fn start() -> Self {
        renew_progress(|| _ = PAUSES.fetch_add(1, Relaxed));
        Self(())
    }
}

impl Drop for ProgressPause {
    fn drop(&mut self) {
        renew_progress(|| _ = PAUSES.fetch_sub(1, Relaxed));
    }
}

fn renew_progress(change_pauses: impl FnOnce()) {
    let mut line = progress();
    change_pauses();
    *line = line.take().map(|old| {
        let new = progress_line()
            .with_message(old.message())
            .with_position(old.position());
        old.finish_and_clear();
        new
    });
}

fn progress_line() -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} (requests: {pos})").unwrap_or(ProgressStyle::default_spinner());
    if PAUSES.load(Relaxed) > 0 {
        ProgressBar::hidden()
    } else {
        ProgressBar::no_length().with_style(style)
    }
}

fn progress() -> MutexGuard<'static, Option<ProgressBar>> {
    PROGRESS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn write(text: &str) {
    // anstream drops the colours in a pipe and under NO_COLOR. With stderr gone there is nobody left to tell.
    let print = || drop(anstream::stderr().write_all(format!("{text}\n").as_bytes()));
    match &*progress() {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}
