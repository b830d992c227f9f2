//! Each write and each undo, with a stale answer at each of its reads from IAM.

use lab::{DEAD, PROD, Run, World, trusts};
use serde_json::{Value, json};

use crate::deletion::{self, by_eksctl, by_hand};
use crate::mishaps::{Step, steps};
use crate::{providers, retrust, without_kubectl, world};

fn run(w: &World, command: &str) -> Run {
    crate::run(w, &without_kubectl(command))
}

fn reads(clean: &Run) -> Vec<Step> {
    let mut all = steps(clean, &[&clean.aws_calls[0]]);
    all.retain(|(action, _)| action.starts_with("iam:") && lab::aws::is_read(action));
    assert!(!all.is_empty(), "{clean}");
    all
}

/// A write's reads may show what was before it. Its undo's may show that too, or what the write left.
fn no_stale_read_misleads(w: &World, role: &str, [write, undo]: [&str; 2], state: impl Fn() -> Value) {
    let start_afresh = || assert_eq!(w.run("rm -rf backups .local").status, 0);
    let whole = state();
    let reads_of_write = reads(&run(w, write));
    let written = state();
    let reads_of_undo = reads(&run(w, undo));
    assert!(written != whole && state() == whole);
    let with_stale = |command: &str, past, (action, alike): &Step| {
        w.aws.answer_from(&past, action, *alike);
        let report = run(w, command);
        w.aws.tap().heal();
        let context = format!("{action} {alike} was stale:\n{report}");
        (report.status, context)
    };
    for read in &reads_of_write {
        start_afresh();
        let (status, context) = with_stale(write, w.aws.remember(role, DEAD), read);
        assert_eq!((status, state()), (0, written.clone()), "{context}");
        assert_eq!((run(w, undo).status, state()), (0, whole.clone()), "{context}");
    }
    for read in &reads_of_undo {
        for shows_the_write in [false, true] {
            start_afresh();
            let before = w.aws.remember(role, DEAD);
            assert_eq!(run(w, write).status, 0);
            let past = if shows_the_write {
                w.aws.remember(role, DEAD)
            } else {
                before
            };
            let (status, context) = with_stale(undo, past, read);
            assert!(status != 0 || state() == whole, "{context}");
            if state() != whole {
                assert_eq!((run(w, undo).status, state()), (0, whole.clone()), "{context}");
            }
        }
    }
}

#[test]
fn the_deletion_of_a_bare_role() {
    let w = world();
    by_hand(&w);
    no_stale_read_misleads(&w, "gone-web", [deletion::DELETE, deletion::UNDO], || {
        json!(deletion::state(&w))
    });
}

#[test]
fn the_deletion_of_a_stack() {
    let w = world();
    by_eksctl(&w);
    no_stale_read_misleads(&w, "gone-web", [deletion::DELETE, deletion::UNDO], || {
        json!(deletion::state(&w))
    });
}

#[test]
fn the_deletion_of_a_provider() {
    let w = retrust::rebuilt(world());
    no_stale_read_misleads(&w, "none", [providers::DELETE, providers::UNDO], || {
        json!(providers::provider(&w, DEAD))
    });
}

#[test]
fn a_change_of_trust() {
    let w = retrust::rebuilt(world());
    retrust::wanted(&w, "web", &[]);
    no_stale_read_misleads(&w, "web", [retrust::CARRY, retrust::UNDO], || w.trust("web"));
}

#[test]
fn a_drop_never_writes_over_the_grant_of_the_run_before_it() {
    let w = retrust::rebuilt(world());
    w.role("web", &[trusts("app/web", DEAD), lab::trusts_ec2()], &[]);
    let past = w.aws.remember("web", DEAD);
    assert_eq!(run(&w, &format!("{} --all-roles", retrust::CARRY)).status, 0);
    for action in ["iam:ListRoles", "iam:GetRole"] {
        w.aws.answer_from(&past, action, 0);
        let dropped = run(&w, "kubectl irsa retrust --drop blue --approve --backup-dir backups");
        assert!(lab::iam::admits(&w.trust("web"), PROD, "app/web"), "{dropped}");
    }
}
