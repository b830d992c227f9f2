//! Each remedy of `restore` that holds a command is run as printed, and the fault is then gone.

use lab::{
    ACCOUNT, DEAD, POLICY, PROD, World, assert_snapshot, irsa_template, irsa_template_with_functions, policy, role_arn,
    stack_name, trusts, trusts_ec2, trusts_pod_identity,
};
use serde_json::{Value, json};

use crate::{live_world, paste, run, transcript, world};

pub const LOOK: &str = "kubectl irsa restore -o json";

/// Sees the fault, pastes its remedy, and gives the status and reason that follow.
#[track_caller]
pub fn cure(w: &World, command: &str, reason: &str) -> String {
    let report = run(w, command);
    assert_eq!(
        (report.status, report.items(&["reason"]).first().map(String::as_str)),
        (1, Some(reason)),
        "{report}"
    );
    paste(w, &report);
    run(w, command).items(&["status", "reason"]).join(", ")
}

/// With a boundary, a path, odd text, and the functions that eksctl writes.
fn rich_template() -> Value {
    let mut template = irsa_template_with_functions("shop/web", PROD);
    let role = &mut template["Resources"]["Role1"]["Properties"];
    (role["PermissionsBoundary"], role["Path"]) = (json!(POLICY), json!("/team/"));
    template["Resources"]["Policy1"]["Properties"]["PolicyDocument"]["Statement"][0]["Condition"] =
        json!({"StringEquals": {"s3:prefix": "$(reboot) `x` \"\u{202e}é\n"}});
    template
}

fn rich_stack(w: &World) {
    w.stack_from("shop/web", &rich_template());
    w.prod.service_account("shop/web", Some(&role_arn("team/shop-web")));
}

fn on_role(w: &World, action: &str, more: &[(&str, &str)]) {
    w.aws.call(action, &[&[("RoleName", "shop-web")], more].concat());
}

fn strip(w: &World) {
    w.detach("shop-web", POLICY);
    on_role(
        w,
        "iam:DeleteRolePolicy",
        &[("PolicyName", &format!("{}-Policy1", stack_name("shop/web")))],
    );
}

/// Its ARN, boundary and policies. moto leaves out the tags that a stack passes on.
fn essentials(w: &World) -> [Value; 5] {
    let role = w.role_facts("shop-web").unwrap();
    [
        &role["fields"][0],
        &role["fields"][3],
        &role["trust"],
        &role["inline"],
        &role["attached"],
    ]
    .map(Value::clone)
}

#[test]
fn a_deleted_role_comes_back_from_its_template() {
    let w = world();
    rich_stack(&w);
    let before = essentials(&w);
    strip(&w);
    on_role(&w, "iam:DeleteRole", &[]);
    assert_snapshot!(run(&w, "kubectl irsa restore"));
    assert_eq!(
        (cure(&w, LOOK, "role-missing"), essentials(&w)),
        ("ok -".to_owned(), before)
    );
    assert!(
        w.role_facts("shop-web").unwrap()["fields"]
            .to_string()
            .contains("alpha.eksctl.io/cluster-name")
    );
}

#[test]
fn a_template_that_cannot_be_worked_out_or_read_gives_no_commands() {
    let w = world();
    let mut template = irsa_template("shop/web", PROD);
    template["Resources"]["Role1"]["Properties"]["Description"] = json!({"Fn::Select": [0, ["text"]]});
    w.stack_from("shop/web", &template);
    w.detach("shop-web", POLICY);
    on_role(&w, "iam:DeleteRolePolicy", &[("PolicyName", "inline")]);
    on_role(&w, "iam:DeleteRole", &[]);
    for (denied, words) in [
        (&[][..], "Fn::Select"),
        (&["cloudformation:GetTemplate"], "could not be read"),
    ] {
        w.aws.tap().deny(denied);
        let report = run(&w, LOOK);
        let remedy = report.items(&["remedy"]).concat();
        assert!(
            report.status == 1 && remedy.contains(words) && remedy.lines().all(|line| line.starts_with('#')),
            "{report}"
        );
    }
}

#[test]
fn what_was_taken_from_a_role_is_put_back_and_what_was_added_is_kept() {
    let w = world();
    rich_stack(&w);
    w.attach("shop-web", "added-later");
    let before = essentials(&w);
    strip(&w);
    on_role(&w, "iam:DeleteRolePermissionsBoundary", &[]);
    assert_snapshot!(transcript(
        &w,
        &["kubectl irsa restore", "kubectl irsa restore --check-policies"]
    ));
    let check = format!("{LOOK} --check-policies");
    assert_eq!(
        (cure(&w, &check, "-"), essentials(&w), run(&w, &check).status),
        ("ok -".to_owned(), before, 0)
    );

    w.detach("shop-web", POLICY);
    w.prod.delete("serviceaccounts", "shop/web");
    let repair = run(&w, &format!("{check} --approve"));
    assert_eq!(
        (repair.status, repair.items(&["result"])),
        (1, vec!["applied".to_owned()])
    );
    assert_eq!(
        repair.json()["items"][0]["roleDrift"],
        json!([{"kind": "attached-policy", "name": POLICY}])
    );
    w.aws.tap().deny(&["iam:ListRolePolicies"]);
    assert_eq!(run(&w, &check).status, 3);
}

#[test]
fn a_trust_policy_gains_one_statement_and_loses_nothing() {
    for broken in [trusts("shop/wbe", PROD), trusts("shop/wbe", DEAD), trusts_ec2()] {
        let w = world();
        w.prod.service_account("shop/web", Some(&w.stack("shop/web")));
        w.set_trust("shop-web", &[broken.clone(), trusts_pod_identity()]);
        assert_eq!(cure(&w, LOOK, "untrusted"), "ok -");
        let statements = w.role_facts("shop-web").unwrap()["trust"]["Statement"]
            .as_array()
            .cloned()
            .unwrap();
        assert_eq!(
            (&statements[..2], statements.len()),
            (&[broken, trusts_pod_identity()][..], 3)
        );
    }
}

#[test]
fn only_one_command_for_a_role_is_live_and_none_without_a_tie_to_it() {
    let w = world();
    let (shared, admin) = (
        w.role("shared", &[trusts("shop/old", PROD)], &[]),
        w.role("admin", &[trusts("ops/admin", PROD)], &[]),
    );
    let entry = |name, role| format!("  - {{metadata: {{namespace: shop, name: {name}}}, attachRoleARN: '{role}'}}\n");
    w.config(&format!(
        "iam:\n  serviceAccounts:\n{}{}{}",
        entry("a", &shared),
        entry("b", &shared),
        entry("c", &admin)
    ));
    let remedies = run(&w, &format!("{LOOK} -f cluster.yaml")).items(&["remedy"]);
    let has_command = |remedy: &String| {
        remedy
            .lines()
            .any(|line| line.starts_with("aws iam update-assume-role-policy"))
    };
    assert_eq!(
        remedies.iter().map(has_command).collect::<Vec<_>>(),
        [true, false, false],
        "{remedies:#?}"
    );
}

#[test]
fn a_stack_that_was_never_created_is_created_again() {
    let w = world();
    w.aws
        .overlay(|it| it.creation_failure = Some("Policy arn:aws:iam::aws:policy/Typo does not exist."));
    w.stack_from("shop/web", &irsa_template_with_functions("shop/web", PROD));
    w.prod.service_account("shop/web", None);
    let live = w.prod.get("serviceaccounts", "shop/web");
    let message = run(&w, LOOK).items(&["message"]).concat();
    assert!(
        message.ends_with("says: Role1: Policy arn:aws:iam::aws:policy/Typo does not exist."),
        "{message}"
    );
    w.aws.overlay(|it| it.creation_failure = None);
    assert_eq!(cure(&w, LOOK, "stack-unusable"), "unannotated -");
    assert_eq!(
        (
            w.prod.get("serviceaccounts", "shop/web"),
            w.stack_protection("shop/web")
        ),
        (live, Some(true))
    );
}

#[test]
fn a_provider_or_its_audience_is_added() {
    for audience in [None, Some("other")] {
        let w = world();
        w.prod.service_account("shop/web", Some(&w.stack("shop/web")));
        let provider = format!("arn:aws:iam::{ACCOUNT}:oidc-provider/{PROD}");
        w.aws.call(
            "iam:DeleteOpenIDConnectProvider",
            &[("OpenIDConnectProviderArn", &provider)],
        );
        if let Some(audience) = audience {
            w.aws.call(
                "iam:CreateOpenIDConnectProvider",
                &[("Url", &format!("https://{PROD}")), ("ClientIDList.member.1", audience)],
            );
        }
        assert_eq!(cure(&w, LOOK, "provider-missing"), "ok -");
    }
}

#[test]
fn a_missing_namespace_is_created_by_the_remedy_or_by_the_manifest() {
    let mut w = world();
    w.bypass_tap();
    w.stack("gone/web");
    assert_eq!(cure(&w, LOOK, "namespace-missing"), "ok -");
    let role = w.stack("lost/web");
    w.run("kubectl irsa restore -o manifest | kubectl apply -f -");
    assert_eq!(w.prod.role_of("lost/web"), Some(role));
}

#[test]
fn a_role_only_entry_is_blocked_while_its_pods_get_no_role() {
    let mut w = live_world();
    w.bypass_tap();
    w.stack("shop/web");
    let attached = format!(
        ", attachRoleARN: '{}'",
        w.role("attached", &[trusts("shop/api", PROD)], &[])
    );
    for (name, more) in [("web", ""), ("api", &*attached)] {
        w.config(&format!(
            "iam: {{serviceAccounts: [{{metadata: {{namespace: shop, name: {name}}}, roleOnly: true{more}}}]}}"
        ));
        let look = format!("{LOOK} -f cluster.yaml");
        assert_eq!(run(&w, &look).items(&["status"]), ["skipped"]);
        w.prod.workload("deployments", name, &format!("shop/{name}"), json!({}));
        assert_eq!(cure(&w, &look, "role-only"), "skipped role-only");
        lab::until!({
            w.prod
                .pod_roles(&format!("shop/{name}"))
                .iter()
                .filter(|role| !role.is_empty())
                .count()
                == 2
        });
    }
}

#[test]
fn a_manifest_does_not_swap_a_role_for_one_that_a_trust_policy_suggests() {
    let w = world();
    let forgotten = w.role("forgotten", &[trusts("shop/web", PROD)], &[]);
    w.prod
        .service_account("shop/web", Some(&w.role("in-use", &[trusts_ec2()], &[])));
    let has_it = |selection: &str| {
        let command = format!("kubectl irsa restore --from-trust-policies -o manifest {selection}");
        run(&w, &command).stdout.contains(&forgotten)
    };
    assert!(!has_it("") && has_it("shop/web"));
}

#[test]
fn eksctl_is_suggested_only_where_it_would_work_and_take_nothing_over() {
    let w = world();
    w.stack("a-b/c");
    w.prod.create(
        "serviceaccounts",
        "shop/chart",
        json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "Helm"}}}),
    );
    let entries = [
        "namespace: shop, name: chart",
        "name: plain",
        "namespace: a, name: b-c",
        "name: with.dot",
    ];
    w.config(&format!(
        "iam:\n  serviceAccounts:\n{}",
        entries.map(|it| format!("  - metadata: {{{it}}}\n")).concat()
    ));
    assert_snapshot!(run(&w, "kubectl irsa restore -f cluster.yaml"));
}

#[test]
fn one_service_account_lists_no_stacks_unless_the_name_is_anothers() {
    let w = world();
    let role = w.stack("default/a-b");
    w.prod
        .service_account("default/terraform", Some(&role_arn("terraform")));
    let repair = run(&w, "kubectl irsa restore default/a-b --approve");
    let stack_calls = repair
        .aws_calls
        .iter()
        .filter(|call| call.starts_with("cloudformation:"))
        .count();
    assert!(
        stack_calls == 1 && repair.aws_calls.len() <= 8,
        "{:?}",
        repair.aws_calls
    );
    assert_eq!(w.prod.role_of("default/a-b"), Some(role));
    let commands = [
        "default-a/b --approve",
        "a-b",
        "--wait 60s --approve",
        "default/a-b -n shop",
        "",
    ]
    .map(|it| format!("kubectl irsa restore {it}"));
    assert_snapshot!(transcript(&w, &commands.each_ref().map(String::as_str)));
}

#[test]
fn a_subject_pattern_that_leaves_out_its_own_name_is_restored_as_eksctl_made_it() {
    let w = world();
    let mut statement = trusts("default/runner", PROD);
    statement["Condition"] = json!({"StringLike": {format!("{PROD}:sub"): "system:serviceaccount:default:runner-*"}});
    let mut template = irsa_template("default/runner", PROD);
    template["Resources"]["Role1"]["Properties"]["AssumeRolePolicyDocument"] = policy(&[statement.clone()]);
    let role = w.stack_from("default/runner", &template);
    w.prod.deployment("runner", "default/runner", None);
    // The same policy on this role is an edit by hand.
    w.stack("default/web");
    w.set_trust("default-web", &[statement]);
    let repair = run(&w, &format!("{LOOK} --restart --approve"));
    assert_eq!(
        repair.items(&["name", "status", "reason", "restart"]),
        ["runner missing - []", "web blocked untrusted []"]
    );
    assert_eq!(w.prod.role_of("default/runner"), Some(role));
}
