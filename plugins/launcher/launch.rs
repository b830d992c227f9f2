//! The entry point of a krew plugin.
//!
//! krew links one file for each plugin, so `kubectl irsa restore` reaches `kubectl-irsa`, which runs
//! the real binary beside it. Linked as `kubectl_complete-*`, it serves tab completion too.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::{Command, ExitCode};

const COULD_NOT_RUN: u8 = 2;

pub struct Plugin {
    pub name: &'static str,
    /// Each subcommand and what it does.
    pub commands: &'static [(&'static str, &'static str)],
}

impl Plugin {
    pub fn main(&self) -> ExitCode {
        let mut words: Vec<OsString> = std::env::args_os().collect();
        let called = if words.is_empty() {
            OsString::new()
        } else {
            words.remove(0)
        };
        let called = Path::new(&called).file_stem().unwrap_or_default().to_string_lossy();
        // kubectl looks for kubectl_complete-irsa under krew, and kubectl_complete-irsa-restore without it.
        if let Some(rest) = called
            .strip_prefix("kubectl_complete-")
            .and_then(|rest| rest.strip_prefix(self.name))
        {
            words.splice(..0, rest.strip_prefix('-').map(OsString::from));
            return self.complete(&words);
        }
        match words.first().map(|word| word.to_string_lossy()).as_deref() {
            None | Some("-h" | "--help" | "help") => print(&self.help()),
            Some("-V" | "--version" | "version") => {
                print(&format!("kubectl {} {}\n", self.name, env!("CARGO_PKG_VERSION")))
            }
            Some(command) if self.has(command) => self.run(command, &words[1..]),
            Some(other) => {
                let known: Vec<_> = self.commands.iter().map(|(command, _)| *command).collect();
                fail(
                    &format!("unknown command {other:?}"),
                    &format!(
                        "the command comes first, as in kubectl {} {}",
                        self.name,
                        known.join("|")
                    ),
                )
            }
        }
    }

    fn has(&self, word: &str) -> bool {
        self.commands.iter().any(|(command, _)| *command == word)
    }

    fn help(&self) -> String {
        let commands: String = self
            .commands
            .iter()
            .map(|(command, about)| format!("  {command:<11}{about}\n"))
            .collect();
        format!(
            "Usage: kubectl {0} <COMMAND> [OPTIONS]\n\nCommands:\n{commands}\nkubectl {0} <COMMAND> --help has the flags and examples.\n",
            self.name
        )
    }

    fn complete(&self, words: &[OsString]) -> ExitCode {
        let first = words.first().map(|word| word.to_string_lossy()).unwrap_or_default();
        if words.len() > 1 && self.has(&first) {
            return self.run(&first, &[&["__complete".into()], &words[1..]].concat());
        }
        let matching = self
            .commands
            .iter()
            .filter(|(command, _)| words.len() <= 1 && command.starts_with(&*first));
        print(
            &(matching
                .map(|(command, about)| format!("{command}\t{about}\n"))
                .collect::<String>()
                + ":4\n"),
        )
    }

    fn run(&self, command: &str, args: &[OsString]) -> ExitCode {
        let file = format!("kubectl-{}-{command}{}", self.name, std::env::consts::EXE_SUFFIX);
        let sibling = std::env::current_exe()
            .and_then(std::fs::canonicalize)
            .map(|own| own.with_file_name(&file));
        sibling
            .and_then(|path| hand_over(Command::new(path).args(args)))
            .unwrap_or_else(|error| {
                fail(
                    &format!(
                        "cannot run {file}, which must lie beside kubectl-{}: {error}",
                        self.name
                    ),
                    "install the plugin again",
                )
            })
    }
}

/// The plugin takes this process's place, so signals and the exit status are its own.
#[cfg(unix)]
fn hand_over(command: &mut Command) -> std::io::Result<ExitCode> {
    Err(std::os::unix::process::CommandExt::exec(command))
}

#[cfg(not(unix))]
fn hand_over(command: &mut Command) -> std::io::Result<ExitCode> {
    Ok(command
        .status()?
        .code()
        .and_then(|code| u8::try_from(code).ok())
        .unwrap_or(COULD_NOT_RUN)
        .into())
}

// A closed pipe is no error, so neither of these looks at the result of its write.
fn print(text: &str) -> ExitCode {
    let _ = std::io::stdout().write_all(text.as_bytes());
    ExitCode::SUCCESS
}

fn fail(message: &str, hint: &str) -> ExitCode {
    let _ = writeln!(std::io::stderr(), "error: {message}\n  hint: {hint}");
    COULD_NOT_RUN.into()
}
