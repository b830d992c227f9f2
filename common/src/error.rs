//! The error that ends a run.

use std::fmt;

use crate::observed::Failure;

/// Sets a command apart from the prose among an error's hints.
pub(crate) const COMMAND_MARK: &str = "$ ";

pub type Result<T> = std::result::Result<T, Error>;

/// What went wrong, and apart from it, what to do next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub message: String,
    pub hints: Vec<String>,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            hints: Vec::new(),
        }
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }

    /// A command for the hint before it. It gets a line of its own, and is never wrapped.
    #[must_use]
    pub fn command(self, command: impl fmt::Display) -> Self {
        self.hint(format!("{COMMAND_MARK}{command}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self {
            message: failure.to_string(),
            hints: failure.hint().into_iter().collect(),
        }
    }
}

/// An error and its sources, outermost first.
pub(crate) fn chain<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}

/// The innermost cause. The layers around it name libraries, which helps nobody on call.
pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let cause = chain(error).last().unwrap_or(error).to_string();
    cause.lines().next().unwrap_or_default().to_owned()
}
