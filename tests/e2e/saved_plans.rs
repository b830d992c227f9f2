//! `--save-plan` and `--plan`: only what was reviewed, and still holds, is deleted.

use jiff::Timestamp;
use lab::{DEAD, PROD, World, assert_snapshot, policy, role_arn, trusts};
use serde_json::{Value, json};

use crate::{ROOT, run, transcript, world};

const SAVE: &str = "kubectl irsa orphans --delete --save-plan plan.json";
const CARRY_OUT: &str = "kubectl irsa orphans --plan plan.json --approve";

fn edit_plan(w: &World, edit: impl FnOnce(&mut Value)) {
    let mut plan = serde_json::from_slice(&std::fs::read(w.folder().join("plan.json")).unwrap()).unwrap();
    edit(&mut plan);
    // As Notepad saves it.
    w.file("plan.json", format!("\u{feff}{plan:#}").replace('\n', "\r\n"));
}

/// Without the time of saving.
fn timeless(transcript: &str) -> String {
    let lines = transcript.lines().map(|line| match line.split_once(" UTC for ") {
        Some((_, rest)) => format!("plan of TIME for {rest}\n"),
        None => format!("{line}\n"),
    });
    lines.collect()
}

#[test]
fn each_change_since_the_review_spares_its_role() {
    let w = world();
    let names = ["deleted", "edited", "reviewed", "spared", "tagged", "used"];
    names.iter().for_each(|name| _ = w.stack(&format!("gone/{name}")));
    w.stack("back/namespace");
    w.stack("back2/wanted");
    let mut text = transcript(&w, &[SAVE]);

    edit_plan(&w, |plan| {
        plan["items"]
            .as_array_mut()
            .unwrap()
            .retain(|item| item["roleName"] != "gone-spared")
    });
    w.stack("gone/later");
    run(&w, "kubectl irsa orphans gone-deleted --delete --approve");
    let edited = policy(&[trusts("gone/other", PROD)]).to_string();
    w.aws.call(
        "iam:UpdateAssumeRolePolicy",
        &[("RoleName", "gone-edited"), ("PolicyDocument", &edited)],
    );
    let keep = [
        ("RoleName", "gone-tagged"),
        ("Tags.member.1.Key", "irsa-orphans/keep"),
        ("Tags.member.1.Value", ""),
    ];
    w.aws.call("iam:TagRole", &keep);
    let yesterday = Timestamp::now() - jiff::SignedDuration::from_hours(24);
    w.aws
        .overlay(|it| _ = it.last_used.insert("gone-used".to_owned(), yesterday));
    w.prod.namespace("back");
    w.prod.service_account("back2/wanted", Some(&role_arn("back2-wanted")));

    let shown = run(&w, "kubectl irsa orphans --plan plan.json -o name");
    assert_eq!((shown.status, shown.stdout.as_str()), (1, "gone-reviewed\n"));
    text += &format!("\n{}", run(&w, CARRY_OUT));
    assert_snapshot!(timeless(&text).replace(&yesterday.strftime("%F").to_string(), "YESTER-DAY"));
    let left = names
        .into_iter()
        .chain(["later"])
        .filter(|name| w.role_facts(&format!("gone-{name}")).is_some());
    assert_eq!(
        left.collect::<Vec<_>>(),
        ["edited", "spared", "tagged", "used", "later"]
    );
}

#[test]
fn what_was_vouched_for_needs_no_flag_and_the_files_are_read_again() {
    let mut w = world();
    w.provider(DEAD, &[]);
    w.role("dead", &[trusts("app/web", DEAD)], &[]);
    w.role("again", &[trusts("gone/again", PROD)], &[]);
    w.stack("default/listed-later");
    w.config("");
    let flags = format!("--all-clusters -f cluster.yaml --issuer-gone {DEAD} dead again default-listed-later");
    assert_eq!(run(&w, &format!("{SAVE} {flags}")).status, 1);

    // A file that is given later never displaces those of the plan.
    run(&w, "cp cluster.yaml more.yaml");
    w.config("iam: {serviceAccounts: [{metadata: {name: listed-later}}]}");
    run(&w, "kubectl irsa orphans again --delete --approve");
    w.role("again", &[trusts("gone/again", PROD)], &[]);
    // A colleague, in another folder, with another name for the context, which is not their current one.
    w.kubeconfig["contexts"][0]["name"] = json!("production");
    w.context("elsewhere", "elsewhere", "http://127.0.0.1:1");
    w.kubeconfig["current-context"] = json!("elsewhere");
    let done = run(
        &w,
        "mkdir a && cd a && kubectl irsa orphans --plan ../plan.json -f ../more.yaml --approve -o json",
    );
    let results = ["again skipped", "dead deleted", "default-listed-later skipped"];
    assert_eq!(
        (done.status, done.items(&["roleName", "result"])),
        (1, results.map(String::from).into()),
        "{done}"
    );
    assert!(done.stderr.contains(&format!("--issuer-gone https://{DEAD}")), "{done}");
}

#[test]
fn a_cluster_of_the_plan_that_is_not_read_skips_everything() {
    type Change = fn(&mut World);
    let changes: [(Change, i32); 3] = [
        (|w| w.prod.tap.deny(&["list pods"]), 3),
        (|w| w.kubeconfig = json!({"apiVersion": "v1", "kind": "Config"}), 1),
        (
            |w| edit_plan(w, |plan| plan["scope"]["clusters"][0]["issuer"] = json!(lab::STAGING)),
            1,
        ),
    ];
    for (change, status) in changes {
        let mut w = world();
        w.role("dead", &[trusts("app/web", DEAD)], &[]);
        run(&w, &format!("{SAVE} --all-clusters dead"));
        change(&mut w);
        let skipped = run(&w, &format!("{CARRY_OUT} -o json"));
        assert_eq!(
            (skipped.status, skipped.items(&["result"])),
            (status, vec!["skipped".to_owned()]),
            "{skipped}"
        );
        assert!(skipped.aws_writes().is_empty());
    }
}

#[test]
fn an_empty_plan_does_nothing_and_a_bad_one_is_refused() {
    let w = world();
    assert_eq!(run(&w, SAVE).status, 0);
    w.stack("gone/web");
    w.config("");
    let commands = [
        CARRY_OUT.to_owned(),
        format!(": >plan.json; {CARRY_OUT}"),
        format!("{SAVE} &>/dev/null; sed -i s/123456789012/999999999999/g plan.json; {CARRY_OUT}"),
        format!("{SAVE} &>/dev/null; sed -i 's/\"gone-web\"/\"harmless\"/' plan.json; {CARRY_OUT}"),
        format!("rm plan.json; {SAVE} -f - <cluster.yaml &>/dev/null; {CARRY_OUT}"),
        format!("cp {ROOT}/tests/fixtures/backup-v2.json plan.json; {CARRY_OUT}"),
        SAVE.to_owned(),
    ];
    let text = transcript(&w, &commands.each_ref().map(String::as_str));
    assert_snapshot!(timeless(&text).replace(ROOT, "."));
    assert!(w.role_facts("gone-web").is_some());
}

#[test]
fn a_role_whose_policies_cannot_be_read_is_a_gap_and_stays_out_of_the_plan() {
    let w = world();
    w.stack("gone/web");
    w.aws.tap().deny(&["iam:GetRolePolicy"]);
    assert_eq!(run(&w, SAVE).status, 3);
    edit_plan(&w, |plan| assert_eq!(plan["items"], json!([])));
}

#[test]
fn a_plan_of_format_1_is_carried_out() {
    let w = world();
    w.stack("gone/web");
    w.file(
        "plan.json",
        std::fs::read(format!("{ROOT}/tests/fixtures/plan-v1-orphans.json")).unwrap(),
    );
    let id = lab::aws::xml(&w.aws.call("iam:GetRole", &[("RoleName", "gone-web")]), "RoleId").concat();
    edit_plan(&w, |plan| plan["items"][0]["roleId"] = json!(id));
    assert_eq!((run(&w, CARRY_OUT).status, w.role_facts("gone-web")), (0, None));
}
