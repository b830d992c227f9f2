//! The commands of each guide, in order, on the trouble that the guide is for.

use std::fs;

use lab::{DEAD, PROD, World, irsa_template, role_arn, trusts, trusts_ec2};
use serde_json::json;

use crate::explain_cures::live;
use crate::{ROOT, paste, paste_remedy, run, world};

fn blocks_of(page: &str) -> Vec<String> {
    page.split("```sh\n")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap().to_owned())
        .collect()
}

/// A test must name every block of its guide, so none goes unrun.
fn blocks<const N: usize>(guide: &str) -> [String; N] {
    blocks_of(&fs::read_to_string(format!("{ROOT}/docs/guides/{guide}.md")).unwrap())
        .try_into()
        .unwrap()
}

#[track_caller]
fn step(w: &World, command: &str, status: i32) {
    let done = run(w, command);
    assert_eq!(done.status, status, "{done}");
}

fn as_json(command: &str) -> String {
    format!("{} -o json", command.trim_end())
}

/// For any install: each must reach a verdict.
pub fn run_each_first_command(w: &World) {
    let role = w.stack("shop/checkout");
    w.prod.service_account("shop/checkout", Some(&role));
    w.prod.deployment("checkout", "shop/checkout", Some(&role));
    crate::before::write_sources(w);
    for guide in fs::read_dir(format!("{ROOT}/docs/guides")).unwrap() {
        let done = w.run(&blocks_of(&fs::read_to_string(guide.unwrap().path()).unwrap())[0]);
        // A move to Pod Identity is work that is left.
        assert_eq!(done.status, i32::from(done.command.contains("migration")), "{done}");
    }
}

#[test]
fn access_denied() {
    let [explain, pasted, ask_aws, sweep] = blocks("access-denied");
    let w = live();
    let role = w.role("checkout", &[trusts("shop/chekout", PROD)], &[]);
    w.prod.service_account("shop/checkout", Some(&role));
    w.prod.workload("deployments", "checkout", "shop/checkout", json!({}));
    w.prod.await_pod_roles("shop/checkout", &[&role, &role]);

    step(&w, &explain, 1);
    let report = run(&w, &as_json(&explain));
    paste_remedy(&w, report.findings()[0]["remedy"].as_str().unwrap(), &report);
    step(&w, &explain, 0);
    assert_eq!(run(&w, &as_json(&ask_aws)).findings()[0]["code"], "action-denied");
    w.file(
        "error.txt",
        "botocore.exceptions.NoCredentialsError: Unable to locate credentials",
    );
    step(&w, &pasted, 1);
    step(&w, &sweep, 0);
}

#[test]
fn service_account_gone() {
    let [look, repair, one] = blocks("serviceaccount-gone");
    let w = live();
    let role = w.stack("shop/checkout");
    w.prod.workload("deployments", "checkout", "shop/checkout", json!({}));
    step(&w, &look, 1);
    step(&w, &repair, 0);
    w.prod.await_pod_roles("shop/checkout", &[&role, &role]);
    step(&w, &one, 0);
}

#[test]
fn role_deleted() {
    let [look, undo, check] = blocks("role-deleted");
    let w = world();
    let role = w.stack("shop/checkout");
    let whole = w.role_facts("shop-checkout");
    step(&w, "kubectl irsa orphans shop-checkout --delete --approve", 0);
    step(&w, &undo, 0);
    assert_eq!(w.role_facts("shop-checkout"), whole);

    w.prod.service_account("shop/checkout", Some(&role));
    w.detach("shop-checkout", lab::POLICY);
    w.aws.call(
        "iam:DeleteRolePolicy",
        &[("RoleName", "shop-checkout"), ("PolicyName", "inline")],
    );
    w.aws.call("iam:DeleteRole", &[("RoleName", "shop-checkout")]);
    step(&w, &look, 1);
    paste(&w, &run(&w, &as_json(&look)));
    step(&w, &check, 0);
}

#[test]
fn cluster_rebuilt() {
    let [look, plan, carry, restore, check, keep, drop] = blocks("cluster-rebuilt");
    let w = live();
    w.provider(DEAD, &[("alpha.eksctl.io/cluster-name", "blue")]);
    let role = w.stack_from("shop/checkout", &irsa_template("shop/checkout", DEAD));
    w.prod.workload("deployments", "checkout", "shop/checkout", json!({}));
    let of_blue = "eksctl-blue-addon-iamserviceaccount-shop-cart";
    let tags = [
        ("alpha.eksctl.io/cluster-name", "blue"),
        ("alpha.eksctl.io/iamserviceaccount-name", "shop/cart"),
    ];
    w.any_stack(lab::REGION, of_blue, &irsa_template("shop/cart", DEAD), &tags);
    w.prod.service_account("shop/cart", Some(&role_arn("shop-cart")));
    assert!(
        run(&w, &plan)
            .stderr
            .contains("eksctl delete cluster blue would delete")
    );
    for (command, status) in [(look, 1), (plan, 1), (carry, 0), (restore, 0), (check, 0)] {
        step(&w, &command, status);
    }
    w.link(&lab::tools::aws());
    w.link(&lab::tools::jq());
    let kept = w.run(&format!("export AWS_REGION={}\n{keep}", lab::REGION));
    assert_eq!(kept.status, 0, "{kept}");
    w.aws
        .call("cloudformation:UpdateTerminationProtection", &[("StackName", of_blue)]);
    w.aws.call("cloudformation:DeleteStack", &[("StackName", of_blue)]);
    step(&w, &drop, 0);
    assert!(lab::iam::admits(&w.trust("shop-cart"), PROD, "shop/cart"));
    w.prod.await_pod_roles("shop/checkout", &[&role, &role]);
    assert_eq!(
        [PROD, DEAD].map(|issuer| lab::iam::admits(&w.trust("shop-checkout"), issuer, "shop/checkout")),
        [true, false]
    );
}

#[test]
fn clean_up() {
    let [look, save, review, delete, undo] = blocks("clean-up");
    let w = world();
    w.stack("legacy/importer");
    let whole = w.role_facts("legacy-importer");
    for (command, status) in [(look, 1), (save, 1), (review, 1), (delete, 0)] {
        step(&w, &command, status);
    }
    assert_eq!(w.role_facts("legacy-importer"), None);
    step(&w, &undo, 0);
    assert_eq!(w.role_facts("legacy-importer"), whole);
}

#[test]
fn nodes_do_not_join() {
    let [check, file] = blocks("nodes-do-not-join");
    let w = world();
    w.node_group("web", &w.role("eks/node", &[trusts_ec2()], &[]), json!({}));
    step(&w, &check, 1);
    let report = run(&w, &as_json(&check));
    paste_remedy(&w, report.findings()[0]["remedy"].as_str().unwrap(), &report);
    step(&w, &check, 0);
    w.config(&format!(
        "managedNodeGroups:\n- {{name: new, iam: {{instanceRoleARN: '{}'}}}}\n",
        role_arn("eks/node")
    ));
    step(&w, &file, 1);
}

#[test]
fn the_nightly_check_is_silent_only_while_all_is_well() {
    let [nightly] = blocks("nightly-check");
    let mut w = world();
    let role = w.stack("shop/checkout");
    w.prod.service_account("shop/checkout", Some(&role));
    let calm = run(&w, &nightly);
    assert_eq!((calm.status, &*calm.stdout, &*calm.stderr), (0, "", ""));

    let blind = run(&w, &format!("export KUBECONFIG=nowhere\n{nightly}"));
    assert_eq!((blind.status, &*blind.stdout), (1, "found no context to check\n"));

    w.prod.deployment("checkout", "shop/checkout", None);
    w.context("unreachable", "elsewhere", "http://127.0.0.1:1");
    let alarm = run(&w, &nightly);
    assert_eq!(alarm.status, 1);
    for words in [
        "prod: kubectl irsa explain found a problem",
        "not-injected",
        "unreachable: kubectl irsa restore could not finish",
    ] {
        assert!(alarm.stdout.contains(words), "{alarm}");
    }
}

#[test]
fn the_loop_over_a_fleet_gives_one_report_for_each_context() {
    let page = fs::read_to_string(format!("{ROOT}/docs/connecting.md")).unwrap();
    let [each_context] = blocks_of(&page).try_into().unwrap();
    let mut w = world();
    w.kubeconfig["contexts"] =
        json!(["one", "two"].map(|name| { json!({"name": name, "context": w.kubeconfig["contexts"][0]["context"]}) }));
    step(&w, &each_context, 0);
    let fleet = fs::read(w.folder().join("fleet.json")).unwrap();
    let reports = serde_json::Deserializer::from_slice(&fleet).into_iter::<serde_json::Value>();
    let contexts: Vec<_> = reports.map(|it| it.unwrap()["clusters"][0]["context"].take()).collect();
    assert_eq!(contexts, ["one", "two"]);
}

#[test]
fn access_entries() {
    let [check, save, create] = blocks("access-entries");
    let w = world();
    w.link(&lab::tools::jq());
    w.link(&lab::tools::aws());
    w.node_group("web", &w.role("eks/node", &[trusts_ec2()], &[]), json!({}));
    w.prod.aws_auth(&crate::rolecheck::row(&role_arn("node")));
    step(&w, &check, 1);
    step(&w, &save, 1);
    assert_eq!(w.run(&create).status, 0);
    step(&w, &check, 0);
}

#[test]
fn ci_gate() {
    let [offline, helm, kustomize, sarif] = blocks("ci-gate");
    let w = world();
    crate::before::write_sources(&w);
    w.stack("shop/checkout");
    for command in [&offline, &helm, &kustomize, &sarif] {
        step(&w, command, 0);
    }
    w.set_trust("shop-checkout", &[trusts("shop/checkout-app", PROD)]);
    for (command, status) in [(&offline, 0), (&helm, 1), (&kustomize, 1), (&sarif, 1)] {
        step(&w, command, status);
    }
    let report: serde_json::Value = serde_json::from_slice(&fs::read(w.folder().join("irsa.sarif")).unwrap()).unwrap();
    let result = &report["runs"][0]["results"][0];
    assert_eq!(
        [
            &result["ruleId"],
            &result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
        ],
        ["untrusted", "rendered.yaml"]
    );
}

#[test]
fn move_to_pod_identity() {
    let [overview, sdks, next] = blocks("pod-identity");
    let w = world();
    let role = w.stack("shop/checkout");
    w.prod.service_account("shop/checkout", Some(&role));
    w.prod.deployment("checkout", "shop/checkout", Some(&role));
    step(&w, &overview, 1);
    step(&w, &sdks, 1);
    paste(&w, &run(&w, &as_json(&next)));
    assert_eq!(run(&w, &as_json(&overview)).items(&["stage"]), ["trusted"]);
}

#[test]
fn access_review() {
    let [all, one, namespace, action] = blocks("access-review");
    let w = world();
    w.prod.service_account(
        "payments/writer",
        Some(&w.role(
            "payments-writer",
            &[trusts("payments/writer", PROD), trusts("sandbox/writer", PROD)],
            &[],
        )),
    );
    for (command, status) in [(all, 1), (one, 1), (namespace, 1), (action, 0)] {
        step(&w, &command, status);
    }
}
