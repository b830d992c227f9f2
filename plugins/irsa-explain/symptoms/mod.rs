//! Finds the AWS errors in a log. It does no I/O, and knows nothing of the pod.
//!
//! A log is cut into [entries], and each is held against the table of [shapes]. To teach it another error, add a row
//! there and a case to the tests. Every pattern runs in time that is linear in the text.

mod denial;
mod entries;
mod mask;
mod pattern;
mod sdk;
mod shapes;
#[cfg(test)]
mod tests;

use common::chain::Mechanism;
use common::sdk::Sdk;
use jiff::Timestamp;

pub use self::denial::{Caller, LoggedDenial, PolicyKind, roles_in};

/// A log may name any number of actions and resources. The newest are kept.
const MOST_ERRORS: usize = 20;

/// What an error says, and no more.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    Denied(Box<LoggedDenial>),
    /// With the source that failed, if the text names that, though not why.
    NoCredentials(Option<Mechanism>),
    /// The SDK does not know Pod Identity's address or its token file.
    SdkTooOld,
    StsModuleMissing,
    StsRefused(StsRefusal),
    StsUnreachable(StsObstacle),
    AgentUnreachable,
    AgentRefused(AgentRefusal),
    TokenUnreadable(FileFault),
    CredentialsExpired,
    /// AWS does not know the access key.
    UnknownKey,
    /// It is about identity or rights, and does not tell its cause.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StsRefusal {
    Trust,
    Provider,
    Audience,
    /// Its keys or its thumbprint.
    Issuer,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StsObstacle {
    Network,
    /// The same, for `sts.amazonaws.com`, which no VPC endpoint serves.
    NetworkToGlobalEndpoint,
    Certificate,
    WrongEndpoint,
    Throttled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AgentRefusal {
    Trust,
    NoAssociation,
    OldToken,
    NodeLacksRight,
    NoRouteToEks,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileFault {
    Missing,
    Forbidden,
    Other,
}

/// Alike errors of one log, as the newest of them has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoggedError {
    pub cause: Cause,
    /// The error's own words alone: one line, masked and cut short.
    pub text: String,
    pub sdk: Option<Sdk>,
    pub count: usize,
    pub last_seen: Option<Timestamp>,
}

impl Cause {
    /// The role that a denial was for.
    pub fn caller_role(&self) -> Option<&common::select::NamedRole> {
        if let Self::Denied(denial) = self {
            denial.caller.role()
        } else {
            None
        }
    }
    pub fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Denied(first), Self::Denied(second)) => first.is_like(second),
            _ => self == other,
        }
    }
}

/// `lines` are the oldest first, each with its time if that is known. So is the result.
pub fn errors_in<'a>(lines: impl IntoIterator<Item = (Option<Timestamp>, &'a str)>) -> Vec<LoggedError> {
    let mut errors: Vec<LoggedError> = Vec::new();
    for entry in entries::of(lines) {
        let found = shapes::recognise(&entry);
        let sdk = found.first().and_then(|_| sdk::behind(&entry.text));
        for (cause, words) in found {
            let place = errors.iter().position(|known| known.cause.is_like(&cause));
            let earlier = place.map(|place| errors.remove(place));
            errors.push(LoggedError {
                cause,
                text: mask::printable(&words),
                sdk: sdk.or(earlier.as_ref().and_then(|it| it.sdk)),
                count: earlier.map_or(0, |it| it.count) + 1,
                last_seen: entry.time,
            });
            if errors.len() > MOST_ERRORS {
                let oldest_denial = errors.iter().position(|it| matches!(it.cause, Cause::Denied(_)));
                errors.remove(oldest_denial.unwrap_or_default());
            }
        }
    }
    errors
}

/// For a text that somebody has pasted. A terminal or a ticket may have broken its lines anywhere.
pub fn errors_in_text(text: &str) -> Vec<LoggedError> {
    const LONGEST_ERROR: usize = 2000;
    let by_line = errors_in(text.lines().map(|line| (None, line)));
    let lines: Vec<_> = text
        .lines()
        .map(|line| line.trim_start_matches(['>', ' ']))
        .take(LONGEST_ERROR)
        .collect();
    let is_one_error = text.len() <= LONGEST_ERROR && by_line.iter().map(|it| it.count).sum::<usize>() <= 1;
    // Only a denial has more to tell than its first words.
    let mut joined = errors_in(
        is_one_error
            .then(|| lines.join(" "))
            .as_deref()
            .map(|line| (None, line)),
    );
    joined.retain(|it| matches!(it.cause, Cause::Denied(_)));
    if joined.is_empty() { by_line } else { joined }
}
