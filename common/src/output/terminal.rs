//! Everything on stderr: notes, hints, errors, the request log and progress.

use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::text::{clean, count};
use crate::error::Error;
use crate::observed::Failure;

static VERBOSE: AtomicBool = AtomicBool::new(false);
static REQUESTS: AtomicUsize = AtomicUsize::new(0);
/// The label of the progress line, while there is one. Its lock also keeps lines whole.
static PROGRESS: Mutex<Option<String>> = Mutex::new(None);

const RED: &str = "\x1b[1;31m";
const YELLOW: &str = "\x1b[1;33m";
const CYAN: &str = "\x1b[36m";
const PLAIN: &str = "\x1b[0m";
const ERASE_LINE: &str = "\r\x1b[K";

/// Something to say about one item. It has an error's shape: a message, and what to do next.
pub type Note = Error;

pub(crate) fn set_verbose(verbose: bool) {
    VERBOSE.store(verbose, Relaxed);
}

pub fn say(line: &str) {
    write(&clean(line));
}

pub fn hint(hint: &str) {
    write(&format!("  {CYAN}hint:{PLAIN} {}", clean(hint)));
}

pub(crate) fn error(error: &Error) {
    write(&format!("{RED}error:{PLAIN} {}", clean(&error.message)));
    error.hints.iter().for_each(|text| hint(text));
}

/// One paragraph for each action that failed, however often it did.
pub fn gaps(gaps: &[Failure]) {
    for alike in gaps.chunk_by(|a, b| a.action == b.action) {
        let more = if alike.len() > 1 { format!(" (and {} more)", alike.len() - 1) } else { String::new() };
        write(&format!("\n{YELLOW}gap:{PLAIN} {}{more}", clean(&alike[0].to_string())));
        alike[0].hint().iter().for_each(|text| hint(text));
    }
}

/// The last line of a run.
pub fn summary(line: &str, gaps: &[Failure]) {
    self::gaps(gaps);
    let caveat = format!(" The answer is incomplete: {} failed.", count(gaps.len(), "read"));
    write(&format!("\n{}{}", clean(line), if gaps.is_empty() { "" } else { &caveat }));
}

pub(crate) fn request(action: &str, place: &str, took: Duration, failure: Option<&Failure>) {
    REQUESTS.fetch_add(1, Relaxed);
    if VERBOSE.load(Relaxed) {
        let result = failure.map_or("ok", |failure| &failure.message);
        say(&format!("{action} at {place}: {result} ({} ms)", took.as_millis()));
    } else {
        draw(&progress());
    }
}

/// A line that counts requests, on a terminal only, until this is dropped.
pub struct Progress(());

impl Progress {
    pub fn start(label: &str) -> Self {
        let shown = Self(());
        shown.set(label);
        shown
    }

    pub fn set(&self, label: &str) {
        let dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        if std::io::stderr().is_terminal() && !dumb {
            let mut progress = progress();
            *progress = Some(clean(label));
            draw(&progress);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if progress().take().is_some() {
            raw(ERASE_LINE);
        }
    }
}

fn progress() -> MutexGuard<'static, Option<String>> {
    PROGRESS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn draw(progress: &Option<String>) {
    if let Some(label) = progress {
        raw(&format!("{ERASE_LINE}{label} ({})", count(REQUESTS.load(Relaxed), "request")));
    }
}

// With stderr gone there is nobody left to tell, so failed writes are ignored here.
fn raw(text: &str) {
    let _ = anstream::AutoStream::always(std::io::stderr()).write_all(text.as_bytes());
}

fn write(line: &str) {
    let progress = progress();
    if progress.is_some() {
        raw(ERASE_LINE);
    }
    // anstream drops the colours in a pipe and under NO_COLOR.
    let _ = anstream::stderr().write_all(format!("{line}\n").as_bytes());
    draw(&progress);
}
