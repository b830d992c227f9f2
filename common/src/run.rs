//! A plugin's life: parse the arguments, run the pipeline, and turn the outcome into an exit status.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::parser::ValueSource;
use tokio::task::{JoinError, JoinSet};

use crate::error::{Error, Result};
use crate::flags::Flags;
use crate::output::terminal;
use crate::{complete, login};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    pub write_failed: bool,
    pub has_gaps: bool,
    pub work_left: bool,
}

const COULD_NOT_RUN: u8 = 2;

impl Outcome {
    pub fn status(self) -> u8 {
        match self {
            Self { write_failed: true, .. } => COULD_NOT_RUN,
            Self { has_gaps: true, .. } => 3,
            Self { work_left, .. } => work_left.into(),
        }
    }
}

pub fn main<A: clap::Parser + AsRef<Flags>>(pipeline: impl AsyncFnOnce(A) -> Result<Outcome>) -> ExitCode {
    end_panics_as_errors();
    let words = join_verbosity(std::env::args_os());
    let result = if words.get(1).is_some_and(|word| word == "__complete") {
        complete::print(A::command(), &words[2..]).map(|()| Outcome::default())
    } else {
        without_empty_flags(words).and_then(|words| {
            let matches = A::command().get_matches_from(words);
            let args = A::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
            login::set_limit_is_chosen(matches.value_source("request_timeout") == Some(ValueSource::CommandLine));
            terminal::set_verbosity(args.as_ref().verbose.unwrap_or_default());
            block_on(pipeline(args))
        })
    };
    ExitCode::from(result.map_or_else(
        |error| {
            terminal::error(&error);
            COULD_NOT_RUN
        },
        Outcome::status,
    ))
}

/// A panic, in any thread and any library, ends the run as other errors do: one line, and status 2.
fn end_panics_as_errors() {
    std::panic::set_hook(Box::new(|panic| {
        let cause = panic.payload_as_str().unwrap_or("no cause was given");
        // Written directly, since the panic may have come with the terminal's lock held.
        let line = format!(
            "error: internal error, please report it: {}\n",
            crate::output::text::clean(cause)
        );
        let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
        std::process::exit(COULD_NOT_RUN.into());
    }));
}

fn block_on(pipeline: impl Future<Output = Result<Outcome>>) -> Result<Outcome> {
    // Enough that parsing a long page delays no other listing. Each further thread brings its own heap.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(4)
        .enable_all()
        .build();
    let runtime = runtime.map_err(|error| Error::new(format!("cannot start threads: {error}")))?;
    let result = runtime.block_on(Box::pin(pipeline));
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}

/// Turns kubectl's `-v 6`, `-v6` and `--v=6` into `-v=6`, so that a bare `-v` never takes a name for its level.
fn join_verbosity(words: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let is_level = |text: &str| text.parse::<u8>().is_ok();
    let mut joined: Vec<OsString> = Vec::new();
    for word in words {
        let text = word.to_str().unwrap_or_default();
        if is_level(text) && joined.pop_if(|last| last == "-v").is_some() {
            joined.push(format!("-v={text}").into());
        } else if let Some(level) = text
            .strip_prefix("--v=")
            .or(text.strip_prefix("-v"))
            .filter(|rest| is_level(rest))
        {
            joined.push(format!("-v={level}").into());
        } else {
            joined.push(word);
        }
    }
    joined
}

/// As in kubectl, these flags are unset when they are empty. That is often a variable which was not set, so nothing is
/// written on such a guess.
fn without_empty_flags(words: Vec<OsString>) -> Result<Vec<OsString>> {
    const FLAGS: [&str; 6] = ["--context", "--kubeconfig", "--namespace", "-n", "--user", "--as"];
    let is_flag = |word: &str| FLAGS.contains(&word);
    let writes = words.iter().any(|word| word == "--approve");
    let mut kept: Vec<OsString> = Vec::new();
    for word in words {
        let empty = match word.to_str() {
            Some("") => kept.pop_if(|last| last.to_str().is_some_and(is_flag)),
            text => text
                .and_then(|text| text.strip_suffix('='))
                .filter(|flag| is_flag(flag))
                .map(Into::into),
        };
        match empty {
            None => kept.push(word),
            Some(flag) if writes => {
                return Err(Error::new(format!(
                    "{} is empty, so --approve could write to the wrong place",
                    flag.display()
                ))
                .hint("set the variable that it comes from, or leave the flag out"));
            }
            Some(_) => {}
        }
    }
    Ok(kept)
}

/// For what is as large as an account. Freeing it piece by piece takes longer than printing the report.
pub fn leave_to_the_exit<T>(value: T) {
    std::mem::forget(value);
}

/// Starts `work` now, on another thread, so that parsing one listing never delays the next page of another.
pub fn background<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> impl Future<Output = T> {
    let task = tokio::spawn(work);
    async move { value_of(Some(task.await)).await }
}

/// The same, for a read that may turn out not to be needed. Dropping it stops it.
pub(crate) fn while_wanted<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> impl Future<Output = T> {
    let mut task = JoinSet::new();
    task.spawn(work);
    async move { value_of(task.join_next().await).await }
}

async fn value_of<T>(ended: Option<std::result::Result<T, JoinError>>) -> T {
    match ended {
        Some(Ok(value)) => value,
        Some(Err(error)) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // Cancelled: the process is ending.
        _ => std::future::pending().await,
    }
}

#[cfg(test)]
mod tests {
    /// The hook ends the process, so the test runs itself again to be that process.
    #[test]
    fn a_panic_is_one_line_and_status_2() {
        const IS_CHILD: &str = "PANIC_NOW";
        if std::env::var_os(IS_CHILD).is_some() {
            super::end_panics_as_errors();
            let _ = std::thread::spawn(|| panic!("one\ntwo")).join();
        }
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        let output = child
            .arg("a_panic_is_one_line")
            .env_clear()
            .env(IS_CHILD, "1")
            .output()
            .unwrap();
        assert_eq!(
            String::from_utf8_lossy(&output.stderr),
            "error: internal error, please report it: one two\n"
        );
        assert_eq!(output.status.code(), Some(2));
    }
}
