//! Tab completion in kubectl's protocol: a candidate a line, then a directive.

use std::ffi::OsString;
use std::path::Path;

use clap::{Arg, Command};

use crate::error::Result;
use crate::kubernetes::kubeconfig::Kubeconfig;
use crate::output;

const FILES: &str = ":0\n";
const NO_FILES: &str = ":4\n";

/// `words` are those typed so far, ending with the one (perhaps empty) under the cursor.
pub(crate) fn print(mut command: Command, words: &[OsString]) -> Result<()> {
    command.build();
    let words: Vec<_> = words.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let (last, before) = words
        .split_last()
        .map_or(("", &[][..]), |(last, before)| (last, before));
    let taking_value = |word: &str| {
        command
            .get_arguments()
            .find(|arg| spellings(arg).any(|flag| flag == word) && arg.get_action().takes_values())
    };
    let attached = last
        .split_once('=')
        .and_then(|(flag, typed)| Some((taking_value(flag)?, typed)));
    let pending = before
        .last()
        .and_then(|word| taking_value(word))
        .filter(|arg| !arg.is_require_equals_set());
    let (candidates, typed) = match attached.or(pending.map(|arg| (arg, last))) {
        Some((arg, _)) if arg.get_value_hint() == clap::ValueHint::AnyPath => return output::print(FILES),
        Some((arg, typed)) => (values(arg, before), typed),
        None if last.starts_with('-') => (command.get_arguments().flat_map(described).collect(), last),
        None => (Vec::new(), last),
    };
    let lines: String = candidates
        .iter()
        .filter(|line| line.starts_with(typed))
        .map(|line| format!("{line}\n"))
        .collect();
    output::print(&(lines + NO_FILES))
}

fn spellings(arg: &Arg) -> impl Iterator<Item = String> {
    arg.get_long()
        .map(|long| format!("--{long}"))
        .into_iter()
        .chain(arg.get_short().map(|short| format!("-{short}")))
}

fn described(arg: &Arg) -> impl Iterator<Item = String> {
    let help = arg.get_help().map(ToString::to_string).unwrap_or_default();
    spellings(arg).map(move |flag| format!("{flag}\t{help}"))
}

fn values(arg: &Arg, before: &[String]) -> Vec<String> {
    if arg.get_long() != Some("context") {
        return arg
            .get_possible_values()
            .iter()
            .map(|value| value.get_name().to_owned())
            .collect();
    }
    let separate = before
        .windows(2)
        .find(|pair| pair[0] == "--kubeconfig")
        .map(|pair| pair[1].as_str());
    let path = separate.or(before.iter().find_map(|word| word.strip_prefix("--kubeconfig=")));
    let contexts = Kubeconfig::load(path.map(Path::new)).map(|kubeconfig| kubeconfig.context_names());
    // The middle of a command line is no place for an error.
    contexts
        .unwrap_or_default()
        .iter()
        .map(|name| output::text::clean(name))
        .collect()
}
