//! `--undo`: it brings back what the deletion took, and touches nothing else.

use lab::faults::Fault;
use lab::{GRANT, POLICY, PROD, World, assert_snapshot, irsa_template, policy, stack_name, trusts, trusts_ec2};
use serde_json::json;

use crate::deletion::{DELETE, UNDO, by_eksctl, by_hand, put_inline, state};
use crate::mishaps::{Mishap, run_with};
use crate::{ROOT, run, transcript, world};

fn attached(w: &World) -> serde_json::Value {
    w.role_facts("gone-web").unwrap()["attached"].clone()
}

#[test]
fn a_second_undo_keeps_what_was_done_by_hand() {
    for arrange in [by_hand, by_eksctl] {
        let w = world();
        arrange(&w);
        let tidied = w.attach("gone-web", "tidied-away");
        run(&w, DELETE);
        w.aws.call("iam:DeletePolicy", &[("PolicyArn", &tidied)]);
        let first = run(&w, UNDO);
        assert!(
            first.status == 2 && first.stderr.contains(&format!("still lacks policy {tidied}")),
            "{first}"
        );

        put_inline(&w, "hotfix");
        w.attach("gone-web", "hotfix");
        let edited = policy(&[trusts("gone/renamed", PROD)]).to_string();
        w.aws.call(
            "iam:UpdateAssumeRolePolicy",
            &[("RoleName", "gone-web"), ("PolicyDocument", &edited)],
        );
        w.detach("gone-web", POLICY);
        w.attach("gone-web", "tidied-away");
        let wanted = state(&w);
        w.detach("gone-web", &tidied);
        assert_eq!((run(&w, UNDO).status, state(&w)), (0, wanted));
    }
}

#[test]
fn a_policy_that_was_revoked_between_two_attempts_stays_revoked() {
    let rolled_back: &[&str] = &["iam:DeleteRole"];
    // The inline policy is taken for good, and `admin` is never reached.
    let half_deleted: &[&str] = &["iam:DetachRolePolicy", "iam:PutRolePolicy"];
    for denied in [rolled_back, half_deleted] {
        for is_deleted_again in [false, true] {
            let w = world();
            by_hand(&w);
            let wanted = state(&w);
            let admin = w.attach("gone-web", "admin");
            w.aws.tap().deny(denied);
            assert_eq!(run(&w, DELETE).status, 2);
            w.aws.tap().heal();
            w.detach("gone-web", &admin);
            if is_deleted_again {
                assert_eq!(run(&w, DELETE).status, 0);
            }
            assert_eq!((run(&w, UNDO).status, state(&w)), (0, wanted), "{denied:?}");
        }
    }
}

#[test]
fn the_new_stack_never_gives_what_was_revoked_or_narrowed() {
    let w = world();
    by_eksctl(&w);
    w.detach("gone-web", POLICY);
    let own = format!("{}-Policy1", stack_name("gone/web"));
    let narrowed = GRANT.replace("/*", "/one");
    w.aws.call(
        "iam:PutRolePolicy",
        &[
            ("RoleName", "gone-web"),
            ("PolicyName", &own),
            ("PolicyDocument", &narrowed),
        ],
    );
    let trust = policy(&[trusts("gone/narrowed", PROD)]).to_string();
    w.aws.call(
        "iam:UpdateAssumeRolePolicy",
        &[("RoleName", "gone-web"), ("PolicyDocument", &trust)],
    );
    let wanted = state(&w);
    run(&w, DELETE);
    let undo = run(&w, UNDO);
    assert_eq!((undo.status, state(&w)), (0, wanted));
    let writes = [
        "cloudformation:CreateStack",
        "iam:PutRolePolicy",
        "iam:AttachRolePolicy",
        "cloudformation:UpdateTerminationProtection",
    ];
    assert_eq!(undo.aws_writes(), writes);
}

#[test]
fn an_undo_from_a_pipe_can_be_finished_and_so_can_one_whose_note_is_lost() {
    let w = world();
    by_hand(&w);
    let whole = state(&w);
    let from_pipe = "cat backups/*.json | kubectl irsa orphans --undo - --approve";
    let begin = |command| {
        assert_eq!(run(&w, &format!("rm -rf backups && {DELETE}")).status, 0);
        assert_eq!(
            run_with(&w, command, ("iam:AttachRolePolicy".to_owned(), 0), Mishap::Refused).status,
            2
        );
    };
    begin(from_pipe);
    assert_eq!((run(&w, from_pipe).status, state(&w)), (0, whole.clone()));

    let without_a_home = format!("export HOME=/dev/null; {from_pipe}");
    begin(&without_a_home);
    let refused = run(&w, &without_a_home);
    let (_, id) = refused.stderr.split_once("add --finish ").unwrap();
    let finished = run(&w, &format!("{without_a_home} --finish {}", id.lines().next().unwrap()));
    assert_eq!((refused.status, finished.status, state(&w)), (2, 0, whole));
}

#[test]
fn a_stack_that_fails_gives_its_reason_and_is_not_protected() {
    let w = world();
    by_eksctl(&w);
    let (role, _) = state(&w);
    run(&w, DELETE);
    w.aws
        .overlay(|it| it.creation_failure = Some("Cannot exceed quota for RolesPerAccount: 1000"));
    let failed = run(&w, UNDO);
    let reason = "its new stack is ROLLBACK_COMPLETE: Role1: Cannot exceed quota for RolesPerAccount: 1000.\n";
    assert!(failed.status == 2 && failed.stderr.contains(reason), "{failed}");
    assert_eq!(state(&w), (None, Some(false)));
    assert_eq!((run(&w, UNDO).status, state(&w).0), (0, role));
}

#[test]
fn it_takes_names_and_several_files() {
    let w = world();
    by_hand(&w);
    w.stack("gone/api");
    w.stack("gone/taken");
    let whole = (state(&w), w.role_facts("gone-api"));
    run(
        &w,
        "kubectl irsa orphans --delete --approve gone-web gone-api gone-taken",
    );
    w.role("other/gone-taken", &[trusts_ec2()], &[]);
    let commands = [
        "kubectl irsa orphans --undo gone-wbe",
        "kubectl irsa orphans --undo GONE-API gone-web",
        "kubectl irsa orphans --undo gone-web --approve",
        "kubectl irsa orphans --undo .local/state/kubectl-irsa/backups/* --approve",
    ];
    assert_snapshot!(transcript(&w, &commands));
    assert_eq!((state(&w), w.role_facts("gone-api")), whole);
}

#[test]
fn the_length_of_sign_in_sessions_is_saved_and_set_again() {
    let w = world();
    by_hand(&w);
    let field = "<MaxSigninSessionDuration>5400</MaxSigninSessionDuration></Role>";
    w.aws.tap().before(move |call| {
        (call.action == "iam:GetRole").then(|| Fault::Edit(Box::new(|body| body.replace("</Role>", field))))
    });
    run(&w, DELETE);
    let (sent, seen) = std::sync::mpsc::channel();
    w.aws.tap().before(move |call| {
        if call.action == "iam:CreateRole" {
            sent.send(call.parameters.get("MaxSigninSessionDuration").cloned())
                .unwrap();
        }
        None
    });
    assert_eq!(
        (run(&w, UNDO).status, seen.try_recv()),
        (0, Ok(Some("5400".to_owned())))
    );
}

#[test]
fn an_undo_that_the_first_release_began_is_finished() {
    let w = world();
    let backup = std::fs::read_to_string(format!("{ROOT}/tests/fixtures/backup-v1-role.json")).unwrap();
    w.file("old.json", backup.replace("terraform-exporter", "gone-web"));
    w.role("gone-web", &[trusts("legacy/exporter", PROD)], &[]);
    w.detach("gone-web", POLICY);
    let id = lab::aws::xml(&w.aws.call("iam:GetRole", &[("RoleName", "gone-web")]), "RoleId").concat();
    for (stage, policies) in [("finished", json!([])), ("created", json!([POLICY]))] {
        w.file("old.json.undo", json!({stage: id}).to_string());
        let undo = run(&w, "kubectl irsa orphans --undo old.json --approve");
        assert_eq!((undo.status, attached(&w)), (0, policies), "{undo}");
    }
    assert_eq!(w.role_facts("gone-web").unwrap()["inline"]["inline"].to_string(), GRANT);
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
        "s/\"schemaVersion\": 2/\"schemaVersion\": 3/",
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
fn an_older_backup_does_not_refill_what_a_later_deletion_took() {
    let w = world();
    by_hand(&w);
    w.aws.tap().deny(&["iam:DeleteRole"]);
    run(&w, &format!("{DELETE}; cp backups/*.json older"));
    put_inline(&w, "later");
    w.aws.tap().deny(&["iam:DeleteRole", "iam:PutRolePolicy"]);
    run(&w, DELETE);
    w.aws.tap().heal();
    let refused = run(&w, "kubectl irsa orphans --undo older --approve");
    assert!(
        refused.status == 2 && refused.aws_writes().is_empty() && refused.stderr.contains(".2.json --approve"),
        "{refused}"
    );
}

#[test]
fn a_stack_that_the_first_release_submitted_loses_what_the_role_had_lost() {
    let w = world();
    w.stack("gone/web");
    w.aws.call(
        "iam:DeleteRolePolicy",
        &[("RoleName", "gone-web"), ("PolicyName", "inline")],
    );
    let wanted = state(&w);
    run(&w, DELETE);
    w.stack("gone/web");
    let undo = run(
        &w,
        &format!("for backup in backups/*.json; do echo '\"began\"' >$backup.undo; done; {UNDO}"),
    );
    assert_eq!((undo.status, state(&w)), (0, wanted), "{undo}");
}

#[test]
fn a_name_never_falls_back_from_a_backup_that_does_not_open() {
    let w = world();
    by_hand(&w);
    run(&w, DELETE);
    w.run("for file in backups/*.json; do head -c 50 $file > ${file%.json}.2.json; done");
    let refused = run(
        &w,
        "kubectl irsa orphans --undo gone-web --approve --backup-dir backups",
    );
    assert!(
        refused.status == 2 && refused.stderr.contains(".2.json is damaged") && refused.aws_writes().is_empty(),
        "{refused}"
    );
}
