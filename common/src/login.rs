//! Running a program that signs the user in, and prints credentials.
//!
//! As under kubectl, its stderr is the user's, so that a prompt or a device code is seen.

use std::io::{ErrorKind, IsTerminal};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::Command;

use crate::output::terminal;

/// Credentials are a few kilobytes. A program that prints without end must not fill the memory.
const MAX_OUTPUT: u64 = 1 << 20;
static IS_LIMIT_CHOSEN: AtomicBool = AtomicBool::new(false);

/// Whether the user gave `--request-timeout`. The released [`crate::flags::Flags`] has no room to say so.
pub(crate) fn set_limit_is_chosen(is_chosen: bool) {
    IS_LIMIT_CHOSEN.store(is_chosen, Relaxed);
}

/// Each reads on from the program's name.
pub(crate) enum LoginError {
    NotInstalled,
    Failed(String),
}

/// On Windows this also finds `aws.cmd`.
pub(crate) fn command(program: &str) -> Result<Command, LoginError> {
    which::which(program)
        .map(Command::new)
        .map_err(|_| LoginError::NotInstalled)
}

/// Gives what it prints. A person at a terminal may take any time, unless they have set a limit.
pub(crate) async fn run(command: &mut Command, time_limit: Duration) -> Result<Vec<u8>, LoginError> {
    let _pause = terminal::ProgressPause::start();
    let is_attended = std::io::stdin().is_terminal() || std::io::stderr().is_terminal();
    let limit = if is_attended && !IS_LIMIT_CHOSEN.load(Relaxed) {
        Duration::MAX
    } else {
        time_limit
    };
    let result = tokio::time::timeout(limit, output_of(command)).await;
    let result = result.unwrap_or_else(|_| {
        Err(std::io::Error::new(
            ErrorKind::TimedOut,
            format!("it did not finish in {limit:?}"),
        ))
    });
    result.map_err(|error| LoginError::Failed(error.to_string()))
}

async fn output_of(command: &mut Command) -> std::io::Result<Vec<u8>> {
    let mut child = command.stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    let mut output = Vec::new();
    if let Some(pipe) = child.stdout.as_mut() {
        pipe.take(MAX_OUTPUT + 1).read_to_end(&mut output).await?;
    }
    if output.len() as u64 > MAX_OUTPUT {
        return Err(std::io::Error::other("it prints more than the limit of 1 MiB"));
    }
    match child.wait().await? {
        status if status.success() => Ok(output),
        status => Err(std::io::Error::other(format!("{status}; its own message is above"))),
    }
}

impl std::fmt::Display for LoginError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::NotInstalled => f.write_str(crate::observed::NOT_INSTALLED),
            Self::Failed(why) => write!(f, "failed: {why}"),
        }
    }
}
