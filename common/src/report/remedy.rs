//! A remedy is a shell script: prose in comments, values quoted.

use std::fmt;

use serde::Serialize;

use super::Command;
use crate::error::Error;
use crate::output::text::{clean, wrap};

/// Pasted as printed, it must end the fault and remove nothing that works. Where no command can do
/// that, it has only comments.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Remedy(Vec<Line>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Line {
    Comment(String),
    /// A shell function that later lines call.
    Prelude(String),
    /// A command that the user must choose to run. It is printed as a comment.
    Offer(String),
    Step {
        text: String,
        needs_previous: bool,
    },
}

impl Remedy {
    pub fn new() -> Self {
        Self::default()
    }

    /// One that starts with this comment.
    pub fn saying(prose: impl AsRef<str>) -> Self {
        Self::new().comment(prose)
    }

    /// The same, with every command left for the user to choose.
    pub fn offered(self) -> Self {
        let mut lines = self.0;
        let mut is_needed_by_next = false;
        for line in lines.iter_mut().rev() {
            if let Line::Step { text, needs_previous } = line {
                let joint = if std::mem::replace(&mut is_needed_by_next, *needs_previous) {
                    " &&"
                } else {
                    ""
                };
                *line = Line::Offer(format!("{text}{joint}"));
            }
        }
        Self(lines)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn comment(self, prose: impl AsRef<str>) -> Self {
        self.with(Line::Comment(harmless(prose.as_ref())))
    }

    /// A command that is right only if the user knows something that we do not.
    pub fn offer(self, command: Command) -> Self {
        self.prepared_for(&command).with(Line::Offer(command.to_string()))
    }

    pub fn run(self, command: Command) -> Self {
        self.prepared_for(&command).with(Line::Step {
            text: command.to_string(),
            needs_previous: false,
        })
    }

    /// Runs only if the command before it succeeded. A shell would otherwise go on after an error.
    pub fn then(self, command: Command) -> Self {
        self.prepared_for(&command).with(Line::Step {
            text: command.to_string(),
            needs_previous: true,
        })
    }

    /// Each runs only if the one before it succeeded. The first does not depend on what came before.
    pub fn run_all(self, commands: impl IntoIterator<Item = Command>) -> Self {
        let mut commands = commands.into_iter();
        let first = commands.next().into_iter().fold(self, Self::run);
        commands.fold(first, Self::then)
    }

    /// As [`Remedy::then`], keeping the command's output in a shell variable.
    pub fn capture(self, variable: &'static str, command: Command) -> Self {
        self.prepared_for(&command).with(Line::Step {
            text: format!("{variable}=$({command})"),
            needs_previous: true,
        })
    }

    pub fn and(self, more: Self) -> Self {
        more.0.into_iter().fold(self, Self::with)
    }

    /// For a fault that ends the run.
    pub fn as_hints_of(&self, error: Error) -> Error {
        self.lines(None)
            .iter()
            .fold(error, |error, line| match line.strip_prefix("# ") {
                Some(prose) => error.hint(prose),
                None => error.command(line),
            })
    }

    fn prepared_for(mut self, command: &Command) -> Self {
        self.0.extend(command.prelude.clone().map(Line::Prelude));
        self
    }

    fn with(mut self, line: Line) -> Self {
        if matches!(
            line,
            Line::Step {
                needs_previous: true,
                ..
            }
        ) {
            self.close_up_chain();
        }
        self.0.push(line);
        self
    }

    /// At zsh's prompt a comment is a command, which would end the chain. So what stands after its last step moves
    /// to before its first.
    fn close_up_chain(&mut self) {
        let Some(last) = self.0.iter().rposition(|line| matches!(line, Line::Step { .. })) else {
            return;
        };
        let goes_on = |line: &Line| {
            matches!(
                line,
                Line::Step {
                    needs_previous: true,
                    ..
                }
            )
        };
        let first = match self.0[..=last].iter().rposition(|line| !goes_on(line)) {
            Some(index) if matches!(self.0[index], Line::Step { .. }) => index,
            Some(index) => index + 1,
            None => 0,
        };
        self.0[first..].rotate_left(last + 1 - first);
    }

    /// Comments wrap at `width`. Commands are never broken.
    pub(super) fn lines(&self, width: Option<usize>) -> Vec<String> {
        let prelude = self.0.iter().find_map(|line| {
            if let Line::Prelude(text) = line {
                Some(text.clone())
            } else {
                None
            }
        });
        let mut lines = Vec::from_iter(prelude);
        let mut last_step = None::<usize>;
        for line in &self.0 {
            match line {
                Line::Comment(prose) => lines.extend(wrap(prose, width, "# ", "# ")),
                Line::Prelude(_) => {}
                Line::Offer(command) => lines.push(format!("#   {command}")),
                Line::Step { text, needs_previous } => {
                    if let Some(previous) = last_step.filter(|_| *needs_previous) {
                        lines[previous] += " &&";
                    }
                    last_step = Some(lines.len());
                    lines.push(text.clone());
                }
            }
        }
        lines
    }
}

/// At its prompt, zsh does not take `#` for a comment. So prose keeps nothing that a shell would act on.
fn harmless(prose: &str) -> String {
    let plain = |c| match c {
        ';' | '&' | '|' => Some(','),
        '\'' | '"' | '`' | '$' | '\\' | '<' | '>' | '(' | ')' | '!' => None,
        other => Some(other),
    };
    clean(prose).chars().filter_map(plain).collect()
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.lines(None).join("\n"))
    }
}

/// Its text, or null if there is nothing to do.
impl Serialize for Remedy {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (!self.is_empty()).then(|| self.to_string()).serialize(serializer)
    }
}
