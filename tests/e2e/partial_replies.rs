//! A reply that is cut short, or is not the kind asked for, is never taken for a fact.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;
use lab::cluster::Cluster;
use lab::faults::{Call, Fault};
use lab::{DEAD, PROD, Run, STAGING, World, irsa_template, role_arn, trusts, trusts_ec2};
use serde_json::json;

use crate::{run, without_kubectl, world};

const SEED: u64 = 0x1125A;

/// Each role hangs on another kind of reply, so that a cut in any of them would change a verdict.
fn delicate_world() -> World {
    let w = world();
    w.aws.eks().full_pages = true;
    w.prod.service_account("app/web", Some(&w.stack("app/web")));
    w.prod.create(
        "pods",
        "app/x",
        Cluster::pod_template("app/default", Some(&w.stack("gone/pod"))),
    );
    w.association("app/a", &w.stack("gone/associated"));
    w.member(
        "addons",
        "ebs",
        json!({"addonName": "ebs", "serviceAccountRoleArn": w.stack("gone/addon")}),
    );
    w.prod.create(
        "configmaps",
        "app/x",
        json!({"data": {"role": w.stack("gone/mentioned")}}),
    );
    w.role("kept", &[trusts("gone/kept", PROD)], &[("irsa-orphans/keep", "")]);
    w.stack("gone/busy");
    w.aws
        .overlay(|it| _ = it.last_used.insert("gone-busy".to_owned(), Timestamp::now()));
    w.eks_cluster("staging", STAGING, "https://staging.invalid");
    w.role("elsewhere", &[trusts("app/web", STAGING)], &[]);
    w.provider(DEAD, &[]);
    w.stack_from("app/old", &irsa_template("app/old", DEAD));
    w.access_entry(&w.role("eks/node", &[trusts_ec2()], &[]), "EC2_LINUX");
    w.node_group("web", &role_arn("node"), json!({}));
    w.member(
        "fargate-profiles",
        "pods",
        json!({"podExecutionRoleArn": role_arn("eks/node")}),
    );
    w.prod.aws_auth(&format!("- rolearn: {}", role_arn("node")));
    w
}

fn spoil(w: &World, action: &str, edit: impl Fn(&Call, &str) -> String + Clone + Send + Sync + 'static) {
    let action = action.to_owned();
    let hook = move |call: &Call| {
        let (call, edit) = (call.clone(), edit.clone());
        (call.action == action).then(|| Fault::Edit(Box::new(move |body| edit(&call, body))))
    };
    w.aws.tap().before(hook.clone());
    w.prod.tap.before(hook);
}

/// The body up to an offset that the seed and the call choose.
fn cut(round: u64, call: &Call, body: &str) -> String {
    let mut hasher = DefaultHasher::new();
    (SEED, round, &call.action, call.earlier_alike).hash(&mut hasher);
    let offset = hasher.finish() as usize % body.trim_end().len();
    // A cut between two elements is the one that the SDK's reader accepts.
    let between = body[..body.floor_char_boundary(offset)]
        .rfind(['<', '{', ','])
        .unwrap_or(0);
    body[..if call.earlier_alike % 3 == 2 {
        body.floor_char_boundary(offset)
    } else {
        between
    }]
        .to_owned()
}

fn is_honest(spoilt: &Run, clean: &Run) -> bool {
    match spoilt.status {
        2 => spoilt.stdout.is_empty(),
        3 => spoilt.json()["gaps"] != json!([]),
        _ => spoilt.json()["items"] == clean.json()["items"],
    }
}

/// A cut reply is asked for again, so each run tries several offsets of each reply of that kind.
fn no_cut_passes_unseen(w: World, command: &str) {
    let command = &without_kubectl(command);
    w.aws.behaviour().cache_reads = true;
    let clean = run(&w, command);
    assert!(clean.status < 2, "{clean}");
    let actions: BTreeSet<_> = clean.aws_calls.iter().chain(&clean.kube_calls).collect();
    assert!(actions.len() >= 8, "{actions:?}");
    for (round, action) in (0..).zip(actions) {
        spoil(&w, action, move |call, body| cut(round, call, body));
        let spoilt = run(&w, command);
        assert!(is_honest(&spoilt, &clean), "{action} was cut:\n{spoilt}");
    }
}

#[test]
fn no_cut_changes_a_verdict_of_orphans_without_a_gap() {
    no_cut_passes_unseen(delicate_world(), "kubectl irsa orphans --all-clusters -o json");
}

#[test]
fn no_cut_makes_a_role_of_pod_identity_an_orphan() {
    no_cut_passes_unseen(
        crate::associations::with_uses_everywhere(),
        "kubectl irsa orphans --pod-identity -o json",
    );
}

#[test]
fn no_cut_changes_a_status_of_restore_without_a_gap() {
    no_cut_passes_unseen(delicate_world(), "kubectl irsa restore -o json");
}

#[test]
fn no_cut_changes_a_finding_of_rolecheck_without_a_gap() {
    no_cut_passes_unseen(delicate_world(), "kubectl nodegroup rolecheck -o json");
}

#[test]
fn a_cut_policy_list_gives_no_backup_and_no_deletion() {
    let w = world();
    w.role("old", &[trusts("gone/old", PROD)], &[]);
    for action in [
        "iam:ListRolePolicies",
        "iam:ListAttachedRolePolicies",
        "iam:GetRolePolicy",
    ] {
        spoil(&w, action, |call, body| cut(0, call, body));
        let refused = run(&w, "kubectl irsa orphans old --delete --approve -o json");
        assert_eq!(
            (refused.items(&["result", "backup"]), refused.aws_writes()),
            (vec!["failed -".to_owned()], vec![])
        );
    }
}

#[test]
fn a_whole_reply_of_the_wrong_kind_is_a_gap() {
    let w = world();
    w.stack("gone/web");
    let status = r#"{"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success"}"#;
    let other_list = r#"{"kind": "SecretList", "metadata": {}, "items": []}"#;
    let no_items = r#"{"kind": "PodList", "metadata": {}}"#;
    for (action, body) in [
        ("list pods", status),
        ("list pods", other_list),
        ("list pods", no_items),
        ("eks:ListAddons", "{}"),
    ] {
        spoil(&w, action, |_, _| body.to_owned());
        let report = run(&w, "kubectl irsa orphans -o json");
        assert_eq!(
            (report.status, report.items(&["reason"])),
            (3, vec!["incomplete".to_owned()]),
            "{body}"
        );
    }
}

#[test]
fn continue_tokens_that_go_round_end_the_listing() {
    let w = world();
    w.stack("gone/web");
    w.prod.tap.before(|call| {
        let page =
            json!({"kind": "PodList", "metadata": {"continue": (call.earlier_alike % 2).to_string()}, "items": []});
        (call.action == "list pods").then(|| Fault::Reply(200, page.to_string()))
    });
    let report = run(&w, "kubectl irsa orphans");
    assert!(
        report.status == 3 && report.stderr.contains("goes round in a circle"),
        "{report}"
    );
}
