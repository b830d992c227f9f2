//! `--delete` and `--undo`, with a failure at every step.

use std::os::unix::fs::PermissionsExt;
use std::sync::mpsc;

use jiff::Timestamp;
use lab::assert_snapshot;
use lab::faults::Fault;
use lab::{POLICY, PROD, Run, World, irsa_template, policy, role_arn, stack_name, trusts, trusts_ec2};
use serde_json::json;

use crate::{ROOT, checked, run, transcript, world};

const DELETE: &str = "kubectl irsa orphans gone-web --delete --approve --backup-dir backups";
const UNDO: &str = "kubectl irsa orphans --undo backups/*.json --approve";

fn by_hand(w: &World) {
    w.role(
        "team/gone-web",
        &[trusts("gone/web", PROD)],
        &[("cost", "a&b +%20"), ("team", "")],
    );
    w.aws.call(
        "iam:PutRolePermissionsBoundary",
        &[("RoleName", "gone-web"), ("PermissionsBoundary", POLICY)],
    );
}

fn by_eksctl(w: &World) {
    w.stack("gone/web");
}

fn state(w: &World) -> (Option<serde_json::Value>, Option<bool>) {
    (w.role_facts("gone-web"), w.stack_protection("gone/web"))
}

#[test]
fn a_role_goes_and_comes_back_whole() {
    let w = world();
    by_hand(&w);
    let before = state(&w);
    let deletion = transcript(&w, &["kubectl irsa orphans gone-web --delete", DELETE, DELETE]);
    assert_eq!(state(&w), (None, None));
    let backup = std::fs::read_dir(w.folder().join("backups"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    assert_eq!(backup.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_snapshot!(deletion + "\n" + &transcript(&w, &["kubectl irsa orphans --undo backups/*.json", UNDO, UNDO]));
    assert_eq!(state(&w), before);
}

#[test]
fn a_stack_comes_back_with_its_generated_name_and_later_edits() {
    let w = world();
    let mut template = irsa_template("gone/web", PROD);
    template["Resources"]["Role1"]["Properties"]
        .as_object_mut()
        .unwrap()
        .remove("RoleName");
    let arn = w.stack_from("gone/web", &template);
    let name = arn.rsplit('/').next().unwrap();
    let edited = policy(&[trusts("gone/renamed", PROD)]).to_string();
    w.aws.call(
        "iam:UpdateAssumeRolePolicy",
        &[("RoleName", name), ("PolicyDocument", &edited)],
    );
    w.aws
        .call("iam:DetachRolePolicy", &[("RoleName", name), ("PolicyArn", POLICY)]);
    w.aws.call(
        "iam:TagRole",
        &[
            ("RoleName", name),
            ("Tags.member.1.Key", "a"),
            ("Tags.member.1.Value", "b"),
        ],
    );
    w.aws.call(
        "iam:UpdateRole",
        &[
            ("RoleName", name),
            ("Description", "edited"),
            ("MaxSessionDuration", "7200"),
        ],
    );
    w.aws.overlay(|it| it.slow_deletions = 2);
    let before = w.role_facts(name);
    let deletion = run(&w, "kubectl irsa orphans --delete --approve --backup-dir backups");
    assert_eq!(
        deletion.aws_writes(),
        [
            "cloudformation:UpdateTerminationProtection",
            "cloudformation:DeleteStack"
        ]
    );
    assert_eq!((deletion.status, w.role_facts(name)), (0, None));
    assert_eq!(
        (run(&w, UNDO).status, w.role_facts(name), w.stack_protection("gone/web")),
        (0, before, Some(true))
    );
}

#[test]
fn backups_of_format_1_bring_their_roles_back() {
    let w = world();
    for (fixture, role) in [("role", "terraform-exporter"), ("stack", "legacy-importer")] {
        w.file(
            "old.json",
            std::fs::read(format!("{ROOT}/tests/fixtures/backup-v1-{fixture}.json")).unwrap(),
        );
        assert_eq!(run(&w, "kubectl irsa orphans --undo old.json --approve").status, 0);
        assert_eq!(w.role_facts(role).unwrap()["attached"], json!([POLICY]));
    }
}

#[test]
fn undo_refuses_what_it_cannot_trust() {
    let w = world();
    by_hand(&w);
    run(&w, DELETE);
    let mut text = String::new();
    for edit in [
        "s/\"schemaVersion\": 1/\"schemaVersion\": 2/",
        "9,$d",
        "s/Statement/\\\\\"/",
        "s/123456789012/999999999999/",
        "",
    ] {
        if edit.is_empty() {
            w.role("gone-web", &[trusts_ec2()], &[]);
        }
        let refused = run(
            &w,
            &format!("sed '{edit}' backups/*.json >edited; kubectl irsa orphans --undo edited --approve"),
        );
        assert_eq!((refused.status, refused.aws_writes()), (2, vec![]), "{refused}");
        text += &format!("{refused}\n");
    }
    assert_snapshot!(text);
}

#[test]
fn undo_leaves_a_newer_stack_of_the_same_name_alone() {
    for (their_role, status) in [("gone-web", 2), ("theirs", 0)] {
        let w = world();
        by_eksctl(&w);
        run(&w, DELETE);
        run_with(&w, UNDO, ("cloudformation:CreateStack".to_owned(), 0), Mishap::Killed);
        let mut template = irsa_template("other/app", PROD);
        template["Resources"]["Role1"]["Properties"]["RoleName"] = json!(their_role);
        w.stack_from("gone/web", &template);
        let theirs = w.role_facts(their_role);
        assert_eq!((run(&w, UNDO).status, w.role_facts(their_role)), (status, theirs));
        assert!(w.role_facts("gone-web").is_some());
    }
}

#[test]
fn says_why_it_stopped() {
    let w = world();
    let mut template = irsa_template("gone/more", PROD);
    template["Resources"]["Queue"] = json!({"Type": "AWS::SQS::Queue", "Properties": {"QueueName": "orders"}});
    w.stack_from("gone/more", &template);
    w.stack("gone/stuck");
    let extra = POLICY.replace("read-bucket", "extra");
    w.aws.call(
        "iam:CreatePolicy",
        &[("PolicyName", "extra"), ("PolicyDocument", lab::GRANT)],
    );
    w.aws.call(
        "iam:AttachRolePolicy",
        &[("RoleName", "gone-stuck"), ("PolicyArn", &extra)],
    );
    w.stack("gone/busy");
    w.aws
        .overlay(|it| _ = it.status.insert(stack_name("gone/busy"), "UPDATE_IN_PROGRESS"));
    w.file("a-file", "");
    let commands = [
        "kubectl irsa orphans --delete --approve --max-deletions 2 -o name 2>&1 | tail -n 4",
        "kubectl irsa orphans --delete --approve --backup-dir a-file gone-stuck",
        "kubectl irsa orphans --delete --approve",
    ];
    assert_snapshot!(transcript(&w, &commands));

    w.aws.call(
        "iam:DetachRolePolicy",
        &[("RoleName", "gone-stuck"), ("PolicyArn", &extra)],
    );
    assert_eq!(
        (
            run(&w, "kubectl irsa orphans --delete --approve gone-stuck").status,
            w.role_facts("gone-stuck")
        ),
        (0, None)
    );
}

#[test]
fn what_changes_during_the_run_spares_the_role() {
    type Change = fn(&lab::aws::Aws, &lab::cluster::Cluster);
    let changes: [(&str, Change); 4] = [
        ("iam:GetRole", |_, prod| {
            prod.service_account("app/new", Some(&role_arn("gone-web")))
        }),
        ("iam:ListRolePolicies", |aws, _| {
            aws.overlay(|it| _ = it.last_used.insert("gone-web".to_owned(), Timestamp::now()))
        }),
        ("iam:ListRolePolicies", |aws, _| {
            _ = aws.call(
                "iam:TagRole",
                &[
                    ("RoleName", "gone-web"),
                    ("Tags.member.1.Key", "irsa-orphans/keep"),
                    ("Tags.member.1.Value", ""),
                ],
            )
        }),
        ("iam:GetRole", |_, prod| prod.tap.deny(&["list pods"])),
    ];
    for (when, change) in changes {
        let w = world();
        by_eksctl(&w);
        let (aws, prod) = (w.aws, w.prod);
        aws.tap().before(move |call| {
            if call.action == when && call.earlier_alike == 0 {
                change(aws, prod);
            }
            None
        });
        let spared = run(&w, &format!("{DELETE} -o json"));
        assert_eq!(
            (spared.items(&["result"]), spared.aws_writes()),
            (vec!["skipped".to_owned()], vec![]),
            "{spared}"
        );
    }
}

/// Each call of a clean run from the re-check on, as an action and the number of its like before it.
fn steps(clean: &Run, first: &[&str]) -> Vec<(String, usize)> {
    let calls = clean.aws_calls.iter().enumerate();
    let all = calls.map(|(index, call)| {
        (
            call.clone(),
            clean.aws_calls[..index]
                .iter()
                .filter(|earlier| *earlier == call)
                .count(),
        )
    });
    all.skip_while(|(call, _)| !first.contains(&call.as_str())).collect()
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mishap {
    Refused,
    /// The credentials expire, so the roll-back fails too.
    AllRefusedFromHere,
    AnswerLost,
    Killed,
}

fn run_with(w: &World, command: &str, (action, alike): (String, usize), mishap: Mishap) -> Run {
    let (reached, wait) = mpsc::channel();
    let struck = std::sync::atomic::AtomicBool::new(false);
    w.aws.tap().before(move |call| {
        let here = call.action == action && call.earlier_alike == alike;
        let past = struck.fetch_or(here, std::sync::atomic::Ordering::SeqCst);
        match mishap {
            Mishap::AllRefusedFromHere if here || past => {
                Some(Fault::Refuse(403, "ExpiredToken", "expired".to_owned()))
            }
            Mishap::Refused if here => Some(Fault::Deny),
            Mishap::AnswerLost if here => Some(Fault::CutAfter),
            Mishap::Killed if here => reached.send(()).ok().map(|()| Fault::Hang),
            _ => None,
        }
    });
    let running = w.start(command);
    if mishap == Mishap::Killed {
        wait.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
        running.signal("KILL");
    }
    let run = checked(running.finish());
    w.aws.tap().heal();
    run
}

fn survives_every_mishap(arrange: fn(&World)) {
    let fresh = || {
        let w = world();
        arrange(&w);
        w
    };
    let w = fresh();
    let whole = state(&w);
    let clean = run(&w, DELETE);
    drop(w);
    let steps = steps(
        &clean,
        &["cloudformation:GetTemplate", "iam:ListInstanceProfilesForRole"],
    );
    assert!(steps.len() >= 8, "{steps:?}");
    let mut w = fresh();
    for (step, mishap) in steps.iter().flat_map(|step| {
        [
            Mishap::Refused,
            Mishap::AllRefusedFromHere,
            Mishap::AnswerLost,
            Mishap::Killed,
        ]
        .map(|it| (step, it))
    }) {
        let broken = run_with(&w, DELETE, step.clone(), mishap);
        let context = format!("{mishap:?} at {step:?}:\n{broken}");
        let left = state(&w);
        if left == whole {
            assert_ne!(broken.status, 0, "{context}");
            continue;
        }
        // One refusal is rolled back, unless it only hid the end of a deletion that went through.
        assert!(
            left.0.is_none() || matches!(mishap, Mishap::AllRefusedFromHere | Mishap::Killed),
            "{context}"
        );
        if mishap == Mishap::Killed {
            assert_eq!((run(&w, DELETE).status, state(&w)), (0, (None, None)), "{context}");
        }
        assert_eq!((run(&w, UNDO).status, state(&w)), (0, whole.clone()), "{context}");
        drop(w);
        w = fresh();
    }
}

#[test]
fn a_bare_role_survives_a_mishap_at_each_call() {
    survives_every_mishap(by_hand);
}

#[test]
fn a_stack_survives_a_mishap_at_each_call() {
    survives_every_mishap(by_eksctl);
}

#[test]
fn an_undo_that_is_cut_short_can_be_run_again() {
    for (arrange, step, mishap) in [
        (by_hand as fn(&World), ("iam:CreateRole", 0), Mishap::AnswerLost),
        (by_hand, ("iam:AttachRolePolicy", 0), Mishap::Killed),
        (by_eksctl, ("cloudformation:DescribeStacks", 1), Mishap::Killed),
    ] {
        let w = world();
        arrange(&w);
        let whole = state(&w);
        run(&w, DELETE);
        assert_ne!(run_with(&w, UNDO, (step.0.to_owned(), step.1), mishap).status, 0);
        assert_eq!((run(&w, UNDO).status, state(&w)), (0, whole), "{step:?}");
    }
}

#[test]
fn ctrl_c_finishes_the_roles_in_hand() {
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
