//! A deletion and an undo, with a mishap at every call. Each word of the report is held against what IAM has.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc;
use std::time::Duration;

use lab::aws::is_read;
use lab::faults::Fault;
use lab::{PROD, Run, World, trusts};
use serde_json::Value;

use crate::deletion::{DELETE, UNDO, by_eksctl, by_hand, state};
use crate::{checked, without_kubectl, world};

type State = (Option<Value>, Option<bool>);
/// An action, and the number of its like before it.
pub type Step = (String, usize);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    Refused,
    /// The credentials expire, so the roll-back and the reading back fail too.
    AllRefusedFromHere,
    AnswerLost,
    /// The write lands and its answer is lost. Then its retry is refused.
    LostThenRefused,
    /// The same, but so is every later write.
    LostThenNoWrites,
    Killed,
}

impl Mishap {
    pub fn all_at((action, _): &Step) -> &'static [Self] {
        use Mishap::*;
        if is_read(action) {
            &[Refused, AllRefusedFromHere, Killed]
        } else {
            &[
                Refused,
                AllRefusedFromHere,
                Killed,
                AnswerLost,
                LostThenRefused,
                LostThenNoWrites,
            ]
        }
    }
}

fn run(w: &World, command: &str) -> Run {
    crate::run(w, &without_kubectl(command))
}

/// Each call of a clean run, from the first of these on.
pub fn steps(clean: &Run, first: &[&str]) -> Vec<Step> {
    let calls = &clean.aws_calls;
    let step = |(index, call): (usize, &String)| (call.clone(), calls[..index].iter().filter(|it| *it == call).count());
    calls
        .iter()
        .enumerate()
        .map(step)
        .skip_while(|(call, _)| !first.contains(&call.as_str()))
        .collect()
}

pub fn run_with(w: &World, command: &str, (action, alike): Step, mishap: Mishap) -> Run {
    let (reached, wait) = mpsc::channel();
    let has_struck = AtomicBool::new(false);
    w.aws.tap().before(move |call| {
        let is_here = call.action == action && call.earlier_alike == alike;
        let is_retry = call.action == action && call.earlier_alike == alike + 1;
        let is_past = has_struck.fetch_or(is_here, SeqCst);
        match mishap {
            Mishap::AllRefusedFromHere if is_here || is_past => {
                Some(Fault::Refuse(403, "ExpiredToken", "expired".to_owned()))
            }
            Mishap::Refused if is_here => Some(Fault::Deny),
            Mishap::AnswerLost | Mishap::LostThenRefused | Mishap::LostThenNoWrites if is_here => Some(Fault::CutAfter),
            Mishap::LostThenRefused if is_retry => Some(Fault::Deny),
            Mishap::LostThenNoWrites if is_past && !is_read(&call.action) => Some(Fault::Deny),
            Mishap::Killed if is_here => reached.send(()).ok().map(|()| Fault::Hang),
            _ => None,
        }
    });
    let running = w.start(&without_kubectl(command));
    if mishap == Mishap::Killed {
        wait.recv_timeout(Duration::from_secs(60)).unwrap();
        running.signal("KILL");
    }
    let run = checked(running.finish());
    w.aws.tap().heal();
    run
}

/// In the report's words.
fn lacking(whole: &State, left: &State) -> Vec<String> {
    let parts = |(role, protection): &State| {
        let role = role.clone().unwrap();
        let inline = role["inline"]
            .as_object()
            .unwrap()
            .keys()
            .map(|name| format!("inline policy {name}"));
        let attached = role["attached"]
            .as_array()
            .unwrap()
            .iter()
            .map(|arn| format!("policy {}", arn.as_str().unwrap()));
        let protection = (*protection == Some(true)).then(|| "its stack's termination protection".to_owned());
        inline.chain(attached).chain(protection).collect::<Vec<_>>()
    };
    parts(whole)
        .into_iter()
        .filter(|part| !parts(left).contains(part))
        .collect()
}

fn is_report_true(report: &Run, whole: &State, left: &State) -> bool {
    let item = &report.json()["items"][0];
    let message = item["message"].as_str().unwrap_or_default();
    let (said, _why) = message.split_once(": ").unwrap_or_default();
    match (item["result"].as_str().unwrap(), report.status) {
        ("deleted", 0) => *left == (None, None),
        ("failed", 2) if said == "not deleted, and as it was" || said == "not deleted, and not touched" => {
            left == whole
        }
        ("failed", 2) if said.starts_with("it may be half deleted, and could not be read back") => {
            item["remedy"].as_str().unwrap().contains("--undo")
        }
        ("failed", 2) => said.strip_prefix("half deleted, and without ").is_some_and(|names| {
            names
                .replace(" and ", ", ")
                .split(", ")
                .eq(lacking(whole, left).iter().map(String::as_str))
        }),
        _ => false,
    }
}

fn a_deletion_survives_every_mishap(arrange: fn(&World)) {
    let w = world();
    arrange(&w);
    let whole = state(&w);
    let steps = steps(
        &run(&w, DELETE),
        &["cloudformation:GetTemplate", "iam:ListInstanceProfilesForRole"],
    );
    assert!(steps.len() >= 10, "{steps:?}");
    // The undo is also what arranges the role for the next round.
    let undo = || {
        run(
            &w,
            "kubectl irsa orphans --undo gone-web --approve --backup-dir backups",
        )
    };
    assert_eq!((undo().status, state(&w)), (0, whole.clone()));
    for step in &steps {
        for mishap in Mishap::all_at(step) {
            let report = run_with(&w, &format!("{DELETE} -o json"), step.clone(), *mishap);
            let (left, context) = (state(&w), format!("{mishap:?} at {step:?}:\n{report}"));
            assert!(
                *mishap == Mishap::Killed || is_report_true(&report, &whole, &left),
                "{context}{left:?}"
            );
            if left == whole {
                continue;
            }
            if left.0.is_some() {
                let can_roll_back = matches!(mishap, Mishap::Refused | Mishap::AnswerLost | Mishap::LostThenRefused);
                assert!(!can_roll_back, "{context}");
                let later = run(&w, "kubectl irsa orphans -o json");
                assert_eq!(
                    later.json()["stripped"][0]["lacks"],
                    serde_json::json!(lacking(&whole, &left)),
                    "{context}{later}"
                );
            }
            if *mishap == Mishap::Killed {
                assert_eq!((run(&w, DELETE).status, state(&w)), (0, (None, None)), "{context}");
            }
            assert_eq!((undo().status, state(&w)), (0, whole.clone()), "{context}");
        }
    }
}

#[test]
fn a_bare_role_survives_a_mishap_at_each_call() {
    a_deletion_survives_every_mishap(by_hand);
}

#[test]
fn a_stack_survives_a_mishap_at_each_call() {
    a_deletion_survives_every_mishap(by_eksctl);
}

#[test]
fn an_undo_says_what_is_so_and_can_be_finished_after_a_mishap_at_each_write() {
    for arrange in [by_hand, by_eksctl] {
        let w = world();
        arrange(&w);
        let whole = state(&w);
        run(&w, DELETE);
        let mut steps = steps(&run(&w, UNDO), &["iam:CreateRole", "cloudformation:CreateStack"]);
        steps.retain(|(action, _)| !is_read(action));
        assert!(steps.len() >= 3, "{steps:?}");
        for step in &steps {
            for mishap in Mishap::all_at(step) {
                assert_eq!(run(&w, &format!("rm -r backups && {DELETE}")).status, 0);
                let first = run_with(&w, UNDO, step.clone(), *mishap);
                let context = format!("{mishap:?} at {step:?}:\n{first}");
                assert_eq!(first.status == 0, state(&w) == whole, "{context}");
                assert_eq!((run(&w, UNDO).status, state(&w)), (0, whole.clone()), "{context}");
            }
        }
    }
}

#[test]
fn a_signal_ends_a_wait_without_a_time_limit() {
    for (hangs, signals, result, status) in [
        ("iam:ListRolePolicies", &["TERM"][..], "skipped", 1),
        ("iam:ListRolePolicies", &["INT"], "skipped", 1),
        ("iam:DetachRolePolicy", &["INT", "TERM"], "failed", 2),
    ] {
        let w = world();
        by_hand(&w);
        let whole = state(&w);
        let (reached, wait) = mpsc::channel();
        w.aws.tap().before(move |call| {
            (call.action == hangs)
                .then(|| reached.send(()).ok())
                .flatten()
                .map(|()| Fault::Hang)
        });
        let running = w.start(&format!("{DELETE} --request-timeout 0 -o json"));
        wait.recv_timeout(Duration::from_secs(60)).unwrap();
        signals.iter().for_each(|signal| running.signal(signal));
        let stopped = checked(running.finish());
        assert_eq!(
            (stopped.items(&["result"]), stopped.status),
            (vec![result.to_owned()], status),
            "{stopped}"
        );
        assert!(
            result == "skipped" || stopped.stdout.contains("it may be half deleted"),
            "{stopped}"
        );
        assert_eq!(state(&w) == whole, result == "skipped");
    }
}

#[test]
fn ctrl_c_finishes_the_roles_in_progress() {
    let w = world();
    let names: Vec<_> = (10..25).map(|index| format!("role-{index}")).collect();
    let before: Vec<_> = names
        .iter()
        .map(|name| (w.role(name, &[trusts("gone/web", PROD)], &[]), w.role_facts(name)).1)
        .collect();
    let ((reached, wait), gate) = (mpsc::channel(), std::sync::Arc::new(std::sync::Mutex::new(())));
    let (closed, in_hook) = (gate.lock().unwrap(), gate.clone());
    w.aws.tap().before(move |call| {
        if call.action == "iam:DeleteRole" {
            reached.send(()).ok();
            drop(in_hook.lock());
        }
        None
    });
    let running = w.start(&format!(
        "exec kubectl irsa orphans --delete --approve -o json {} 2>log",
        names.join(" ")
    ));
    wait.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
    running.signal("INT");
    assert_eq!(
        w.shell()
            .args([
                "-c",
                "for _ in {1..600}; do grep -q Interrupted log && exit; sleep 0.1; done; false"
            ])
            .status()
            .unwrap()
            .code(),
        Some(0)
    );
    drop(closed);
    let stopped = checked(running.finish());
    let results = stopped.items(&["result"]);
    assert!(
        stopped.status == 1 && results.contains(&"deleted".to_owned()) && results[10..] == ["skipped"; 5],
        "{stopped}"
    );
    for ((name, before), result) in names.iter().zip(before).zip(results) {
        assert_eq!(w.role_facts(name), before.filter(|_| result == "skipped"));
    }
}
