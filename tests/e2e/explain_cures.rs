//! Each remedy of `explain` that holds a command is run as printed in the live lab, and the finding is then gone.

use lab::{ACCOUNT, DEAD, OTHER_ACCOUNT, PROD, Run, World, role_arn, trusts, trusts_ec2, trusts_pod_identity, until};
use serde_json::{Value, json};

use crate::{live_world, paste_remedy, run, world};

pub fn live() -> World {
    let mut w = live_world();
    w.bypass_tap();
    w
}

pub fn explain(w: &World, args: &str) -> Run {
    run(w, &format!("kubectl irsa explain {args} -n shop -o json"))
}

/// `code`, or `code:reason`, of all but the notes.
pub fn problems(report: &Run) -> String {
    let word = |it: &Value| {
        [&it["code"], &it["reason"]]
            .iter()
            .filter_map(|it| it.as_str())
            .collect::<Vec<_>>()
            .join(":")
    };
    report
        .findings()
        .iter()
        .filter(|it| it["severity"] != "note")
        .map(word)
        .collect::<Vec<_>>()
        .join(" ")
}

/// Sees the problems, pastes the first one's remedy, and waits until there are none.
#[track_caller]
pub fn cure(w: &World, args: &str, expected: &str) {
    let report = explain(w, args);
    assert_eq!((report.status, problems(&report).as_str()), (1, expected), "{report}");
    paste_remedy(w, report.findings()[0]["remedy"].as_str().unwrap(), &report);
    until!(explain(w, args).status == 0);
}

/// A Deployment of the ServiceAccount's name, whose pods are running.
pub fn start(w: &World, name: &str, spec: Value) {
    w.prod.workload("deployments", name, &format!("shop/{name}"), spec);
    until!(w.prod.running_pods(&format!("shop/{name}")).len() == 2);
}

pub fn role_for(w: &World, name: &str) -> String {
    w.role(name, &[trusts(&format!("shop/{name}"), PROD)], &[])
}

#[track_caller]
fn await_role(w: &World, name: &str, role: &str) {
    w.prod.await_pod_roles(&format!("shop/{name}"), &[role, role]);
}

#[test]
fn a_binding_is_mended_and_the_pods_get_the_role() {
    let w = live();
    let annotations = [
        ("lost", json!({}), "annotation-missing"),
        (
            "misspelt",
            json!({"eks.amazon.com/role-arn": role_arn("misspelt")}),
            "annotation-misspelt",
        ),
        (
            "quoted",
            json!({lab::ROLE_ANNOTATION: format!("'{}'", role_arn("quoted"))}),
            "annotation-malformed",
        ),
        (
            "checkout",
            json!({lab::ROLE_ANNOTATION: role_arn("chekout")}),
            "role-missing",
        ),
        (
            "pathless",
            json!({lab::ROLE_ANNOTATION: role_arn("team/pathless")}),
            "role-inexact",
        ),
    ];
    for (name, annotations, _) in &annotations {
        role_for(&w, name);
        w.prod.create(
            "serviceaccounts",
            &format!("shop/{name}"),
            json!({"metadata": {"annotations": annotations}}),
        );
        start(&w, name, json!({}));
    }
    for (name, _, code) in annotations {
        cure(&w, &format!("deploy/{name}"), code);
        await_role(&w, name, &role_arn(name));
    }

    w.prod.delete("serviceaccounts", "shop/lost");
    cure(&w, "sa/lost", "serviceaccount-missing");
    assert_eq!(w.prod.role_of("shop/lost"), Some(role_arn("lost")));

    w.prod.service_account("shop/default", None);
    w.prod.service_account("shop/api", Some(&role_for(&w, "api")));
    start(
        &w,
        "api",
        json!({"template": {"spec": {"serviceAccountName": "default"}}}),
    );
    cure(&w, "", "wrong-serviceaccount");
    await_role(&w, "api", &role_arn("api"));
}

#[test]
fn pods_are_replaced_in_the_way_that_their_kind_needs() {
    let w = live();
    let role = role_for(&w, "web");
    w.prod
        .service_account("shop/web", Some(&w.role("old", &[trusts("shop/web", PROD)], &[])));
    start(&w, "web", json!({}));
    w.prod.set_webhook_up(false);
    w.prod.workload(
        "statefulsets",
        "db",
        "shop/web",
        json!({"template": {"metadata": {"labels": {"needs": "role"}}}}),
    );
    w.prod.await_pod_roles("shop/db", &[""]);
    w.prod.set_webhook_up(true);
    w.prod.patch(
        "serviceaccounts",
        "shop/web",
        &json!({"metadata": {"annotations": {lab::ROLE_ANNOTATION: role}}}),
    );

    cure(&w, "deploy/web", "stale-role:replaced");
    cure(&w, "sts/db", "not-injected");
    await_role(&w, "web", &role);
    await_role(&w, "db", &role);

    for (name, variable, code) in [
        ("half", "AWS_ROLE_ARN", "token-missing"),
        ("other-half", "AWS_WEB_IDENTITY_TOKEN_FILE", "not-injected"),
    ] {
        let role = role_for(&w, name);
        w.prod.service_account(&format!("shop/{name}"), Some(&role));
        let container = json!({"name": "app", "image": "app", "env": [{"name": variable, "value": role}]});
        start(&w, name, json!({"template": {"spec": {"containers": [container]}}}));
        cure(&w, &format!("deploy/{name}"), code);
        until!({
            w.prod
                .running_pods(&format!("shop/{name}"))
                .iter()
                .all(|pod| pod["spec"]["containers"][0]["env"][1].is_object())
        });
    }
}

#[test]
fn a_chart_can_still_be_upgraded_after_its_annotation_is_mended() {
    let w = live();
    w.link(&lab::tools::helm());
    let role = role_for(&w, "web");
    w.file("chart/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n");
    w.file("chart/templates/sa.yaml", "apiVersion: v1\nkind: ServiceAccount\nmetadata:\n  name: web\n  annotations:\n    eks.amazonaws.com/role-arn: {{ .Values.role }}\n");
    let helm = |role: &str| {
        w.run(&format!(
            "helm upgrade --install shop chart -n shop --create-namespace --set role={role}"
        ))
    };
    assert_eq!(helm(lab::POLICY).status, 0);
    start(&w, "web", json!({}));
    cure(&w, "deploy/web", "annotation-malformed");
    await_role(&w, "web", &role);
    let upgrade = helm(&role_arn("another"));
    assert_eq!(upgrade.status, 0, "{upgrade}");
}

/// The lab's STS judges by its own evaluator, so it and the chain check each other before and after each cure.
#[test]
fn sts_agrees_with_the_chain_about_each_trust_policy() {
    let w = world();
    w.provider(DEAD, &[]);
    let good = trusts("shop/web", PROD);
    let edited = |old: &str, new: &str| serde_json::from_str::<Value>(&good.to_string().replace(old, new)).unwrap();
    let mut two_issuers = good.clone();
    two_issuers["Condition"]["StringEquals"][format!("{DEAD}:sub")] = json!("system:serviceaccount:shop:web");
    let mut under_audience = good.clone();
    under_audience["Condition"] = json!({"StringEquals": {format!("{PROD}:aud"): "system:serviceaccount:shop:web"}});
    let cases = [
        (trusts("shop/wbe", PROD), "other-subject"),
        (trusts("shop/we*", PROD), "literal-wildcard"),
        (edited("\"sts.amazonaws.com\"", "\"other\""), "other-audience"),
        (under_audience, "subject-under-audience"),
        (two_issuers, "two-issuers"),
        (
            edited("oidc.eks.us-west-2.amazonaws.com", "oidc-eks.us-west-2.api.aws"),
            "dual-stack",
        ),
        (
            edited(&format!("arn:aws:iam::{ACCOUNT}:oidc-provider/"), ""),
            "bad-principal",
        ),
        (edited("oidc-provider/", "oidc-provider/https://"), "bad-principal"),
        (edited(ACCOUNT, OTHER_ACCOUNT), "bad-principal"),
        (
            edited(&format!("\"{PROD}:sub"), &format!("\"https://{PROD}:sub")),
            "bad-key",
        ),
        (edited("WithWebIdentity", ""), "wrong-action"),
    ];
    w.prod
        .service_account("shop/web", Some(&w.role("web", &[trusts_ec2()], &[])));
    for (statement, reason) in cases {
        w.set_trust("web", &[trusts_ec2(), statement]);
        cure(&w, "sa/web --verify", &format!("untrusted:{reason} sts-refused"));
        let policy = w.trust("web");
        assert!(
            !lab::iam::admits(&policy, PROD, "shop/wex") && policy.to_string().contains("ec2"),
            "{policy}"
        );
    }

    // Nothing may lift these by a paste.
    let mut deny = good.clone();
    deny["Effect"] = json!("Deny");
    for (statements, reason) in [
        (vec![good.clone(), deny], "denied"),
        (vec![edited("StringEquals", "StringNotEquals")], "condition"),
        (vec![trusts_ec2()], "no-principal"),
        (vec![trusts("shopp/web", PROD)], "other-subject"),
        (vec![trusts("shop/old", DEAD)], "other-issuer"),
    ] {
        w.set_trust("web", &statements);
        let report = explain(&w, "sa/web --verify");
        assert_eq!(problems(&report), format!("untrusted:{reason} sts-refused"));
        assert!(
            report.findings()[0]["remedy"]
                .as_str()
                .unwrap()
                .lines()
                .all(|line| line.starts_with('#')),
            "{report}"
        );
    }

    w.set_trust("web", &[good]);
    w.delete_provider(PROD);
    cure(&w, "sa/web --verify", "provider-missing sts-refused");
    w.delete_provider(PROD);
    w.aws.call(
        "iam:CreateOpenIDConnectProvider",
        &[("Url", &format!("https://{PROD}")), ("ClientIDList.member.1", "other")],
    );
    cure(&w, "sa/web --verify", "provider-audience sts-refused");
}

#[test]
fn a_role_in_another_account_is_mended_with_that_accounts_profile() {
    let w = world();
    w.prod
        .service_account("shop/web", Some(&w.far_role("web", &[trusts("shop/wbe", PROD)], PROD)));
    assert_eq!(explain(&w, "sa/web").items(&["status"]), ["unverified"]);
    assert_eq!(problems(&explain(&w, "sa/web --verify")), "sts-refused");
    w.profile("data", OTHER_ACCOUNT);
    cure(&w, "sa/web --role-profile data", "untrusted:other-subject");
    assert_eq!(explain(&w, "sa/web --verify").items(&["status"]), ["ok"]);
}

#[test]
fn pod_identity_is_mended_link_by_link() {
    let w = live();
    w.prod.service_account("shop/web", None);
    start(&w, "web", json!({}));
    let mut without_tags = trusts_pod_identity();
    without_tags["Action"] = json!("sts:AssumeRole");
    w.role("web-role", &[without_tags], &[]);
    w.association("shop/web", &role_arn("team/web-role"));
    for expected in [
        "role-inexact untrusted:wrong-action agent-missing not-injected",
        "untrusted:wrong-action agent-missing not-injected",
        "agent-missing not-injected",
    ] {
        let report = explain(&w, "deploy/web");
        assert_eq!(problems(&report), expected);
        let findings = report.findings();
        assert!(
            findings.last().unwrap()["remedy"]
                .as_str()
                .unwrap()
                .contains("Do not restart yet")
        );
        paste_remedy(&w, findings[0]["remedy"].as_str().unwrap(), &report);
    }
    w.prod.await_agent();
    cure(&w, "deploy/web", "not-injected");
}
