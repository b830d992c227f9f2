//! `--delete`: what it removes, what it spares, and what it says when it stops.

use std::os::unix::fs::PermissionsExt;

use jiff::Timestamp;
use lab::faults::Fault;
use lab::{
    POLICY, PROD, World, assert_snapshot, irsa_template, irsa_template_with_functions, policy, role_arn, stack_name,
    trusts,
};
use serde_json::json;

use crate::{run, transcript, world};

pub const DELETE: &str = "kubectl irsa orphans gone-web --delete --approve --backup-dir backups";
pub const UNDO: &str = "kubectl irsa orphans --undo backups/*.json --approve";

pub fn by_hand(w: &World) {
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

/// With a policy of each kind that was added outside the stack.
pub fn by_eksctl(w: &World) {
    w.stack_from("gone/web", &irsa_template_with_functions("gone/web", PROD));
    w.attach("gone-web", "outside");
    put_inline(w, "outside");
}

pub fn put_inline(w: &World, name: &str) {
    w.aws.call(
        "iam:PutRolePolicy",
        &[
            ("RoleName", "gone-web"),
            ("PolicyName", name),
            ("PolicyDocument", lab::GRANT),
        ],
    );
}

pub fn state(w: &World) -> (Option<serde_json::Value>, Option<bool>) {
    (w.role_facts("gone-web"), w.stack_protection("gone/web"))
}

#[test]
fn a_role_goes_and_comes_back_whole() {
    let w = world();
    by_hand(&w);
    let before = state(&w);
    let deletion = transcript(&w, &["kubectl irsa orphans gone-web --delete", DELETE, DELETE]);
    assert_eq!(state(&w), (None, None));
    let files: Vec<_> = std::fs::read_dir(w.folder().join("backups"))
        .unwrap()
        .flatten()
        .collect();
    let [backup] = files.as_slice() else {
        panic!("{files:?}")
    };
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

#[test]
fn says_why_it_stopped() {
    let w = world();
    let mut template = irsa_template("gone/more", PROD);
    template["Resources"]["Queue"] = json!({"Type": "AWS::SQS::Queue", "Properties": {"QueueName": "orders"}});
    w.stack_from("gone/more", &template);
    w.stack("gone/stuck");
    w.stack("gone/busy");
    w.aws
        .overlay(|it| _ = it.status.insert(stack_name("gone/busy"), "UPDATE_IN_PROGRESS"));
    w.file("a-file", "");
    // Somebody attaches a policy at the last moment, so that CloudFormation strips the role and then fails.
    let (aws, late) = (w.aws, w.attach("gone-stuck", "late"));
    let whole = w.role_facts("gone-stuck");
    w.detach("gone-stuck", &late);
    aws.tap().before(move |call| {
        if call.action == "cloudformation:DeleteStack" {
            aws.call(
                "iam:AttachRolePolicy",
                &[("RoleName", "gone-stuck"), ("PolicyArn", &late)],
            );
        }
        None
    });
    let commands = [
        "kubectl irsa orphans --delete --approve --max-deletions 2 -o name 2>&1 | tail -n 4",
        "kubectl irsa orphans --delete --approve --backup-dir a-file gone-stuck",
        "kubectl irsa orphans --delete --approve",
    ];
    assert_snapshot!(transcript(&w, &commands));
    assert_eq!(w.role_facts("gone-stuck"), whole);

    aws.tap().heal();
    let again = run(&w, "kubectl irsa orphans --delete --approve gone-stuck");
    assert_eq!((again.status, w.role_facts("gone-stuck")), (0, None), "{again}");
}

#[test]
fn a_stripped_role_is_reported_by_every_later_run_until_it_is_whole() {
    let w = world();
    by_hand(&w);
    w.stack("gone/other");
    let whole = state(&w);
    w.aws.tap().deny(&["iam:DeleteRole", "iam:AttachRolePolicy"]);
    let mut text = run(&w, DELETE).to_string();
    w.prod.service_account("gone/web", Some(&role_arn("team/gone-web")));
    w.prod.service_account("gone/other", Some(&role_arn("gone-other")));

    // With the rights of an earlier release, the note alone speaks.
    w.aws
        .tap()
        .before(|call| call.action.ends_with("RolePolicies").then_some(Fault::Deny));
    text += &format!("\n{}", run(&w, "kubectl irsa orphans"));
    w.aws.tap().heal();
    assert_snapshot!(text + "\n" + &transcript(&w, &["kubectl irsa orphans"]));

    let of_another_role = run(&w, "kubectl irsa orphans gone-other -o json");
    assert_eq!(of_another_role.status, 1);
    let remedy = of_another_role.json()["stripped"][0]["remedy"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!((run(&w, &remedy).status, state(&w)), (0, whole));

    w.detach("gone-web", POLICY);
    assert_eq!(
        run(&w, "kubectl irsa orphans --backup-dir backups").status,
        0,
        "this one was revoked on purpose"
    );
}
