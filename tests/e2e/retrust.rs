//! `kubectl irsa retrust`. What a policy admits is judged by the lab's own evaluator.

use lab::faults::Fault;
use lab::iam::admits;
use lab::{DEAD, PROD, STAGING, World, irsa_template, policy, role_arn, trusts, trusts_ec2};
use serde_json::{Value, json};

use crate::mishaps::{Mishap, run_with, steps};
use crate::{ROOT, live_world, paste, run, transcript, world};

pub const CARRY: &str = "kubectl irsa retrust --from blue --approve --backup-dir backups";
pub const UNDO: &str = "kubectl irsa retrust --undo backups/*.trust --approve";

/// The cluster `blue` is deleted, and has left its provider.
pub fn rebuilt(w: World) -> World {
    w.provider(DEAD, &[("alpha.eksctl.io/cluster-name", "blue")]);
    w
}

/// A role that `blue` trusted, and that its ServiceAccount here names.
pub fn wanted(w: &World, name: &str, more: &[Value]) {
    let account = format!("app/{name}");
    let role = w.role(name, &[&[trusts(&account, DEAD)], more].concat(), &[]);
    w.prod.service_account(&account, Some(&role));
}

fn verdicts(w: &World, command: &str) -> (Vec<String>, i32) {
    let report = run(w, &format!("{command} -o json"));
    (report.items(&["roleName", "status", "reason", "result"]), report.status)
}

#[track_caller]
fn assert_verdicts(w: &World, command: &str, items: &[&str], status: i32) {
    assert_eq!(
        verdicts(w, command),
        (items.iter().map(ToString::to_string).collect(), status)
    );
}

#[test]
fn a_rebuilt_cluster_comes_back_with_two_commands() {
    let mut w = rebuilt(live_world());
    w.bypass_tap();
    for account in ["app/web", "app/api"] {
        w.stack_from(account, &irsa_template(account, DEAD));
    }
    w.prod.workload("deployments", "web", "app/web", json!({}));
    lab::assert_snapshot!(transcript(
        &w,
        &[
            "kubectl irsa restore",
            "kubectl irsa retrust",
            "kubectl irsa retrust --from blue",
            "kubectl irsa retrust --from blue --approve",
        ]
    ));
    assert_eq!(run(&w, "kubectl irsa restore --restart --wait --approve").status, 0);
    assert_eq!(run(&w, "kubectl irsa retrust --drop blue --approve").status, 0);
    let verified = run(&w, "kubectl irsa explain deploy/web -n app --verify");
    assert_eq!(verified.status, 0, "{verified}");
    assert!(!admits(&w.trust("app-web"), DEAD, "app/web") && !admits(&w.trust("app-web"), PROD, "app/api"));
}

#[test]
fn every_command_points_to_a_retrust_that_works_as_pasted() {
    let w = rebuilt(world());
    let role = w.stack_from("app/web", &irsa_template("app/web", DEAD));
    w.prod.service_account("app/web", Some(&role));
    w.prod.deployment("web", "app/web", Some(&role));
    let remedies = [
        run(&w, "kubectl irsa explain -o json").findings()[0]["remedy"].clone(),
        run(&w, "kubectl irsa restore -o json").json()["items"][0]["remedy"].clone(),
        run(&w, "kubectl irsa retrust -o json").json()["items"][0]["remedy"].clone(),
        run(&w, "kubectl irsa orphans --all-clusters -o json").json()["items"][0]["remedy"].clone(),
    ];
    for remedy in remedies {
        let remedy = remedy.as_str().unwrap();
        let command = remedy
            .lines()
            .find(|line| line.starts_with("kubectl irsa retrust"))
            .expect(remedy);
        w.set_trust("app-web", &[trusts("app/web", DEAD)]);
        assert_eq!(run(&w, command).status, 1, "{remedy}");
        assert_eq!(run(&w, &format!("{command} --approve")).status, 0, "{remedy}");
        assert!(admits(&w.trust("app-web"), PROD, "app/web"));
    }
}

#[test]
fn an_annotation_proves_no_right_and_a_wide_grant_must_be_named() {
    let w = rebuilt(world());
    w.prod.service_account(
        "tenant/thief",
        Some(&w.role("admin", &[trusts("ops/admin", DEAD)], &[])),
    );
    let mut everyone = trusts("app/wide", DEAD);
    everyone["Condition"] = json!({"StringLike": {format!("{DEAD}:sub"): "system:serviceaccount:*"}});
    wanted(&w, "wide", &[everyone]);

    assert_verdicts(&w, CARRY, &["wide blocked wide-trust -"], 1);
    assert_verdicts(&w, &format!("{CARRY} wide"), &["wide add - applied"], 0);
    assert!(!admits(&w.trust("admin"), PROD, "ops/admin"));
    assert_verdicts(
        &w,
        &format!("{CARRY} --all-roles"),
        &["admin add - applied", "wide trusted - -"],
        0,
    );
    assert!(admits(&w.trust("admin"), PROD, "ops/admin") && !admits(&w.trust("admin"), PROD, "tenant/thief"));
}

#[test]
fn a_role_that_iam_would_refuse_fails_alone() {
    let w = rebuilt(world());
    wanted(&w, "fine", &[]);
    let neighbours: Vec<_> = (0..3)
        .map(|index| trusts(&format!("app/neighbour-{index}"), DEAD))
        .collect();
    wanted(&w, "large", &neighbours);
    let deleted = json!({"Effect": "Allow", "Principal": {"AWS": "AROADBQP57FF2AEXAMPLE"}, "Action": "sts:AssumeRole"});
    wanted(&w, "haunted", &[deleted]);
    let before = [w.trust("haunted"), w.trust("large")];

    lab::assert_snapshot!(run(&w, CARRY));
    assert!(admits(&w.trust("fine"), PROD, "app/fine"));
    assert_eq!([w.trust("haunted"), w.trust("large")], before);
    assert_verdicts(
        &w,
        &format!("{CARRY} --drop blue large"),
        &["large replace - applied"],
        0,
    );
}

#[test]
fn only_a_cluster_that_is_gone_is_dropped_and_nobody_loses_a_grant() {
    let w = rebuilt(world());
    w.eks_cluster("staging", STAGING, "https://staging.invalid");
    wanted(&w, "waiting", &[trusts_ec2()]);
    w.role("only", &[trusts("old/only", DEAD)], &[]);
    w.role(
        "shared",
        &[trusts("old/shared", DEAD), trusts("old/shared", STAGING)],
        &[],
    );

    assert_verdicts(
        &w,
        "kubectl irsa retrust --drop staging --approve",
        &["shared blocked cluster-alive -"],
        1,
    );
    let dropped = [
        "only blocked last-statement -",
        "shared drop - applied",
        "waiting blocked not-carried -",
    ];
    assert_verdicts(&w, "kubectl irsa retrust --drop blue --approve", &dropped, 1);
    assert_eq!(w.trust("shared"), policy(&[trusts("old/shared", STAGING)]));
    for refused in [
        "--drop prod",
        "--from prod",
        "--from nowhere",
        "--approve",
        "--from blue nothing",
        "--from blue --from staging",
        "--from arn:aws:eks:us-west-2:222222222222:cluster/staging",
        "--from arn:aws:eks:eu-west-1:123456789012:cluster/blue",
    ] {
        assert_eq!(
            run(&w, &format!("kubectl irsa retrust {refused}")).status,
            2,
            "{refused}"
        );
    }
}

#[test]
fn without_a_provider_here_the_remedy_creates_it() {
    let w = rebuilt(world());
    wanted(&w, "web", &[]);
    w.delete_provider(PROD);
    let blocked = run(&w, &format!("{CARRY} -o json"));
    assert_eq!(blocked.items(&["reason"]), ["provider-missing"]);
    paste(&w, &blocked);
    assert_verdicts(&w, CARRY, &["web add - applied"], 0);
}

#[test]
fn a_policy_that_somebody_changes_meanwhile_is_left_alone() {
    let w = rebuilt(world());
    wanted(&w, "web", &[]);
    let (aws, theirs) = (w.aws, policy(&[trusts_ec2()]).to_string());
    w.aws.tap().before(move |call| {
        if call.action == "iam:GetRole" {
            aws.call(
                "iam:UpdateAssumeRolePolicy",
                &[("RoleName", "web"), ("PolicyDocument", &theirs)],
            );
        }
        None
    });
    assert_verdicts(&w, CARRY, &["web add - skipped"], 1);
    assert_eq!(w.trust("web"), policy(&[trusts_ec2()]));
}

#[test]
fn an_undo_puts_back_only_what_retrust_wrote() {
    let w = rebuilt(world());
    wanted(&w, "web", &[]);
    let before = w.trust("web");
    run(&w, CARRY);
    run(&w, "kubectl irsa retrust --drop blue --approve --backup-dir backups");
    assert_eq!((run(&w, UNDO).status, w.trust("web")), (0, before));
    assert_eq!(run(&w, UNDO).aws_writes(), [""; 0]);

    w.set_trust("web", &[trusts_ec2()]);
    assert_eq!((run(&w, UNDO).status, w.trust("web")), (2, policy(&[trusts_ec2()])));
}

#[test]
fn a_saved_plan_does_only_what_was_reviewed_and_is_still_so() {
    let w = rebuilt(world());
    ["changed", "reviewed"].iter().for_each(|name| wanted(&w, name, &[]));
    assert_eq!(
        run(&w, "kubectl irsa retrust --from blue --save-plan plan.json").status,
        1
    );
    wanted(&w, "new", &[]);
    w.set_trust(
        "changed",
        &[trusts("app/changed", DEAD), trusts("kube-system/default", DEAD)],
    );

    let report = run(&w, "kubectl irsa retrust --plan plan.json --approve -o json");
    assert_eq!(
        (report.items(&["roleName", "result"]).join(","), report.status),
        ("changed skipped,reviewed applied".to_owned(), 1)
    );
    let admitted = ["changed", "new", "reviewed"].map(|name| admits(&w.trust(name), PROD, &format!("app/{name}")));
    assert_eq!(admitted, [false, false, true]);
}

#[test]
fn a_statement_that_a_reviewer_took_out_is_not_granted() {
    let w = rebuilt(world());
    wanted(&w, "web", &[trusts("ops/admin", DEAD)]);
    w.link(&lab::tools::jq());
    run(&w, "kubectl irsa retrust --from blue --save-plan all.json");
    assert_eq!(
        w.run("jq 'del(.items[0].after.Statement[-1])' all.json >plan.json")
            .status,
        0
    );
    assert_verdicts(
        &w,
        "kubectl irsa retrust --plan plan.json --approve",
        &["web add - skipped"],
        1,
    );
    assert!(!admits(&w.trust("web"), PROD, "ops/admin"));
}

#[test]
fn a_statement_for_several_clusters_is_carried_over_and_admits_nobody_new() {
    let w = rebuilt(world());
    let mut shared = trusts("app/web", DEAD);
    let provider = |issuer| trusts("app/web", issuer)["Principal"]["Federated"].take();
    shared["Principal"]["Federated"] = json!([provider(DEAD), provider(STAGING)]);
    let subjects = json!({format!("{DEAD}:sub"): "system:serviceaccount:app:web", format!("{STAGING}:sub"): "system:serviceaccount:app:api"});
    shared["Condition"] = json!({"StringEqualsIfExists": subjects});
    w.prod.service_account("app/web", Some(&w.role("web", &[shared], &[])));
    assert_verdicts(&w, CARRY, &["web add - applied"], 0);
    let admitted = |issuer| ["app/web", "app/api"].map(|name| admits(&w.trust("web"), issuer, name));
    assert_eq!(
        [PROD, DEAD, STAGING].map(admitted),
        [[true, false], [true, false], [false, true]]
    );
}

#[test]
fn the_first_formats_of_plan_and_backup_still_open() {
    let w = rebuilt(world());
    wanted(&w, "web", &[]);
    let before = w.trust("web");
    let id = lab::aws::xml(&w.aws.call("iam:GetRole", &[("RoleName", "web")]), "RoleId").concat();
    for name in ["plan-v1-retrust.json", "trust-backup-v1.json"] {
        w.file(
            name,
            std::fs::read_to_string(format!("{ROOT}/tests/fixtures/{name}"))
                .unwrap()
                .replace("ROLEID", &id),
        );
    }
    assert_verdicts(
        &w,
        "kubectl irsa retrust --plan plan-v1-retrust.json --approve",
        &["web add - applied"],
        0,
    );
    assert_eq!(
        run(&w, "kubectl irsa retrust --undo trust-backup-v1.json --approve").status,
        0
    );
    assert_eq!(w.trust("web"), before);
}

#[test]
fn a_mishap_at_any_call_leaves_the_old_policy_or_the_new_with_a_backup() {
    let w = rebuilt(world());
    wanted(&w, "web", &[]);
    let old = w.trust("web");
    let steps = steps(&run(&w, CARRY), &["iam:GetRole"]);
    let new = w.trust("web");
    assert!(steps.len() >= 3 && admits(&new, PROD, "app/web"), "{steps:?}");
    for step in &steps {
        for mishap in Mishap::all_at(step) {
            w.set_trust("web", &[trusts("app/web", DEAD)]);
            w.run("rm -r backups");
            let report = run_with(&w, &format!("{CARRY} -o json"), step.clone(), *mishap);
            let (left, context) = (w.trust("web"), format!("{mishap:?} at {step:?}:\n{report}"));
            assert!(left == new || (left == old && report.status != 0), "{context}");
            assert_eq!((run(&w, CARRY).status, w.trust("web")), (0, new.clone()), "{context}");
            assert_eq!((run(&w, UNDO).status, w.trust("web")), (0, old.clone()), "{context}");
        }
    }
}

#[test]
fn a_listing_that_fails_writes_nothing_and_throttling_is_waited_out() {
    let w = rebuilt(world());
    wanted(&w, "web", &[]);
    for denied in [
        &["iam:ListRoles"][..],
        &["iam:ListOpenIDConnectProviders"],
        &["cloudformation:DescribeStacks", "cloudformation:ListStacks"],
    ] {
        w.aws.tap().deny(denied);
        let report = run(&w, CARRY);
        assert!(report.status == 2 && report.aws_writes().is_empty(), "{report}");
    }
    w.aws.tap().before(|call| {
        (call.earlier_alike < 2 && call.action.starts_with("iam:Update"))
            .then(|| Fault::Refuse(400, "Throttling", "Rate exceeded".to_owned()))
    });
    assert_eq!(run(&w, &format!("{CARRY} {}", role_arn("web"))).status, 0);
    assert!(admits(&w.trust("web"), PROD, "app/web"));
}

#[test]
fn a_terminal_shows_how_many_roles_are_done() {
    let w = rebuilt(world());
    ["one", "two"].iter().for_each(|name| wanted(&w, name, &[]));
    let screen = w.run_on_terminal(&format!("TERM=xterm {CARRY}"), 80);
    assert!(screen.contains("1 of 2 done"), "{screen:?}");
}
