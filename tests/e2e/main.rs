//! Whole runs of the built plugins, through a real kubectl, in the lab.

mod access;
mod agreement;
mod associations;
mod before;
mod budgets;
mod connection;
mod deletion;
mod errors;
mod evidence;
mod explain;
mod explain_cures;
mod faults;
mod guides;
mod harm;
mod install;
mod like_kubectl;
mod manual;
mod migration;
mod mishaps;
mod node_cures;
mod orphans;
mod output;
mod partial_replies;
mod pod_identity;
mod providers;
mod remedies;
mod restarts;
mod restore;
mod retrust;
mod rights;
mod rolecheck;
mod saved_plans;
mod sign_in;
mod stale_reads;
mod undo;

use std::path::Path;

use lab::{Run, World};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn plugins() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_kubectl-irsa")).parent().unwrap()
}

fn world() -> World {
    World::new(plugins())
}

fn live_world() -> World {
    World::live(plugins())
}

/// So many values of a strategy, the same on every run. A test arranges them side by side in one world.
fn samples<S: proptest::strategy::Strategy>(strategy: S, count: usize) -> Vec<S::Value> {
    use proptest::strategy::{Strategy, ValueTree};
    let mut runner = proptest::test_runner::TestRunner::new(lab::seeded(1));
    proptest::collection::vec(strategy, count)
        .new_tree(&mut runner)
        .unwrap()
        .current()
}

/// Runs the remedy of a report's first item as printed, with the real `kubectl` and `aws`.
#[track_caller]
fn paste(world: &World, report: &Run) {
    let remedy = report.json()["items"][0]["remedy"]
        .as_str()
        .unwrap_or_default()
        .to_owned();
    paste_remedy(world, &remedy, report);
}

#[track_caller]
fn paste_remedy(world: &World, remedy: &str, report: &Run) {
    assert!(
        remedy.lines().any(|line| !line.starts_with('#')),
        "no command in:\n{report}"
    );
    if !world.folder().join("bin/aws").exists() {
        world.link(&lab::tools::aws());
    }
    let pasted = world.run(remedy);
    assert_eq!(pasted.status, 0, "{pasted}");
}

/// Runs a command, and holds it to what is true of every run.
fn run(world: &World, command: &str) -> Run {
    checked(world.run(command))
}

/// For a test of hundreds of runs. kubectl takes longer to start than a plugin does to finish.
fn without_kubectl(command: &str) -> String {
    command
        .replace("kubectl irsa ", "kubectl-irsa-")
        .replace("kubectl nodegroup ", "kubectl-nodegroup-")
}

fn checked(run: Run) -> Run {
    let output = format!("{}{}", run.stdout, run.stderr);
    for never in ["panicked", "internal error", "\x1b", "Some(", "Error {", "Error("] {
        assert!(!output.contains(never), "{never:?} in:\n{run}");
    }
    rights::check(&run);
    manual::check_codes(&run);
    run
}

/// The transcripts of commands run one after another.
fn transcript(world: &World, commands: &[&str]) -> String {
    commands
        .iter()
        .map(|command| run(world, command).to_string())
        .collect::<Vec<_>>()
        .join("\n")
}
