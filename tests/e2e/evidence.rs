//! `orphans` deletes only on evidence that is known to be whole.

use jiff::Timestamp;
use lab::cluster::{Cluster, NOBODY};
use lab::faults::Fault;
use lab::{DEAD, KOPS, PROD, REGION, World, assert_snapshot, cluster_arn, irsa_template, role_arn, trusts};
use serde_json::{Value, json};

use crate::{run, transcript, world};

const DELETE: &str = "kubectl irsa orphans --delete --approve -o json";

/// The exit status, then each role's hold and result.
fn outcome(w: &World, flags: &str) -> String {
    let report = run(w, &format!("{DELETE} {flags}"));
    format!("{}: {}", report.status, report.items(&["hold", "result"]).join(", "))
}

#[test]
fn a_role_that_is_mentioned_anywhere_is_held() {
    let w = world();
    let mut pod = Cluster::pod_template("app/default", None);
    pod["spec"]["containers"][0]["args"] = json!([format!("--assume={}", w.stack("gone/argument"))]);
    w.prod.create("pods", "app/exporter", pod);
    let annotations = json!({"example.com/role-arn": w.stack("gone/annotation")});
    w.prod.create(
        "serviceaccounts",
        "app/x",
        json!({"metadata": {"annotations": annotations}}),
    );
    let config = format!("[profile far]\nrole_arn = {}\n", w.stack("gone/config"));
    w.prod
        .create("configmaps", "app/aws", json!({"data": {"config": config}}));
    w.prod.create(
        "controllerrevisions",
        "app/db-1",
        json!({"revision": 1, "data": {"role": w.stack("gone/revision")}}),
    );
    let spec = json!({"podIdentity": {"roleArn": w.stack("gone/custom")}});
    w.prod.custom(
        "triggerauthentications.keda.sh",
        "TriggerAuthentication",
        "app/queue",
        spec,
    );
    let history = json!({"kubectl.kubernetes.io/last-applied-configuration": w.stack("gone/unused")});
    w.prod
        .create("configmaps", "app/old", json!({"metadata": {"annotations": history}}));
    assert_snapshot!(run(&w, "kubectl irsa orphans"));

    assert_eq!(outcome(&w, ""), format!("0: {}- deleted", "mentioned -, ".repeat(5)));
    assert_eq!(outcome(&w, "gone-config"), "0: mentioned -");
    let unsearched = run(&w, &format!("{DELETE} --ignore-mentions"));
    assert_eq!(unsearched.items(&["result"]), ["deleted"; 5]);
    assert!(!unsearched.kube_calls.contains(&"list controllerrevisions".to_owned()));
}

#[test]
fn a_search_that_fails_holds_and_one_that_is_forbidden_warns() {
    let w = world();
    w.stack("gone/web");
    w.prod
        .custom("scaledobjects.keda.sh", "ScaledObject", "app/web", json!({}));
    let broken = || Fault::Refuse(400, "BadRequest", "the conversion webhook is down".to_owned());
    w.prod
        .tap
        .before(move |call| (call.action == "list keda.sh").then(broken));
    let held = run(&w, "kubectl irsa orphans --delete --approve");
    w.prod.tap.deny(&["list keda.sh"]);
    assert_snapshot!(format!("{held}\n{}", run(&w, "kubectl irsa orphans --delete")));
    let report = run(&w, "kubectl irsa orphans -o json").json();
    assert_eq!(
        (&report["gaps"], &report["unchecked"][0]["action"]),
        (&json!([]), &json!("list scaledobjects.keda.sh"))
    );
}

#[test]
fn a_tenants_view_is_not_the_cluster() {
    let w = world();
    w.prod.service_account("payments/api", Some(&w.stack("payments/api")));
    w.prod.tap.before(|call| {
        call.action.starts_with("list ").then_some(Fault::Edit(Box::new(|body| {
            let mut page: Value = serde_json::from_str(body).unwrap();
            page["items"] = json!([]);
            page.to_string()
        })))
    });
    assert_eq!(outcome(&w, ""), "3: - -");
}

#[test]
fn contexts_are_one_cluster_only_by_the_uid_of_kube_system() {
    let mut w = world();
    w.stack("gone/web");
    w.prod.service_account("app/dangling", Some(&role_arn("deleted")));
    w.context("twin", &cluster_arn("prod"), w.prod.front());
    let twins = run(&w, "kubectl irsa orphans --all-contexts -o json");
    assert_eq!(
        (
            twins.items(&["hold"]),
            twins.json()["dangling"].as_array().unwrap().len()
        ),
        (vec!["-".to_owned()], 1)
    );
    w.kubeconfig["users"][1]["user"]["token"] = json!(NOBODY);
    assert_eq!(outcome(&w, "--all-contexts"), "3: - -");

    // A gateway: one address and one issuer, but the user chooses the cluster.
    let (first, second) = (w.server(KOPS), w.server(lab::STAGING));
    second.service_account("app/web", Some(&w.role("web", &[trusts("app/web", KOPS)], &[])));
    first.tap.before(move |call| {
        let is_for_second = call.parameters["authorization"].ends_with("second") && call.action.starts_with("list ");
        let reply = || second.send("GET", &call.parameters["path"], &Value::Null).1.to_string();
        let issuer = call
            .action
            .contains("openid")
            .then(|| json!({"issuer": KOPS}).to_string());
        issuer
            .or_else(|| is_for_second.then(reply))
            .map(|body| Fault::Reply(200, body))
    });
    w.context("first", "gateway", first.front());
    w.context("second", "gateway", first.front());
    w.kubeconfig["users"][3]["user"]["token"] = json!("second");
    let report = run(
        &w,
        "kubectl irsa orphans -r us-west-2 --context first --context second -o json web",
    );
    assert_eq!(report.items(&["verdict"]), ["in-use"]);
}

#[test]
fn a_cluster_described_without_an_issuer_still_has_its_associations() {
    let w = world();
    w.association("app/web", &w.stack("gone/web"));
    w.describe("identity", Value::Null);
    assert_eq!(
        run(&w, &format!("{DELETE} --all-clusters")).items(&["verdict"]),
        ["in-use"]
    );
    let unread = run(&w, &format!("KUBECONFIG=missing {DELETE} --all-clusters -r {REGION}"));
    assert_eq!(unread.items(&["reason"]), ["unread-cluster"]);
}

#[test]
fn a_file_lifts_a_hold_only_if_it_was_understood() {
    let w = world();
    w.stack("karpenter/karpenter");
    w.prod.namespace("karpenter");
    w.config("karpenter: {version: 1.2.0}\n");
    assert_eq!(
        run(&w, &format!("{DELETE} -f cluster.yaml")).items(&["reason"]),
        ["declared"]
    );
    w.config("iam: {}\n---\nkarpenter: {version: 1.2.0}\n");
    let refused = run(&w, &format!("{DELETE} -f cluster.yaml"));
    assert!(
        refused.status == 2 && refused.stderr.contains("cluster.yaml:6: karpenter is in a document"),
        "{refused}"
    );
}

#[test]
fn the_only_role_that_works_is_given_back_and_not_deleted() {
    let w = world();
    let old = w.stack("app/web");
    w.prod
        .service_account("app/web", Some(&w.role("new", &[trusts("app/other", PROD)], &[])));
    w.config("iam: {withOIDC: true}\n");
    let held = run(&w, &format!("{DELETE} -f cluster.yaml --include app-web"));
    assert_eq!(held.items(&["hold"]), ["unconfirmed"]);
    assert_eq!(run(&w, &held.items(&["remedy"])[0]).status, 0);
    assert_eq!(w.prod.role_of("app/web"), Some(old));
}

#[test]
fn an_old_stack_does_not_own_a_new_role_of_its_name() {
    let w = world();
    w.stack("gone/web");
    w.aws
        .overlay(|it| _ = it.created.insert("gone-web".to_owned(), Timestamp::now()));
    assert_eq!(outcome(&w, "--unused-for 0"), "1: no-owner -");
    assert_eq!(
        (
            outcome(&w, "--unused-for 0 gone-web").as_str(),
            w.stack_protection("gone/web")
        ),
        ("0: - deleted", Some(true))
    );
}

#[test]
fn flags_that_protect_less_than_they_seem_get_a_warning() {
    let w = world();
    let role = w.stack("payments/api");
    w.role("--approve", &[trusts("gone/x", PROD)], &[]);
    for pattern in [&role, "Payments/*"] {
        assert_eq!(outcome(&w, &format!("--exclude '{pattern}'")), "1: no-owner -");
    }
    assert_snapshot!(transcript(
        &w,
        &["kubectl irsa orphans --exclude payments --unused-for 6m"]
    ));
}

#[test]
fn a_closed_region_holds_only_its_own_roles() {
    let w = world();
    let far = DEAD.replace(REGION, "me-south-1");
    w.provider(&far, &[]);
    w.role("partner", &[trusts("app/web", &far)], &[]);
    w.role("local", &[trusts("gone/web", PROD)], &[]);
    let closed = || Fault::Refuse(403, "InvalidClientTokenId", "The token is invalid.".to_owned());
    w.aws
        .tap()
        .before(move |call| (call.parameters["region"] == "me-south-1").then(closed));
    let report = run(&w, &format!("{DELETE} --all-clusters local partner"));
    assert_eq!(
        report.items(&["reason", "result"]),
        ["serviceaccount-gone deleted", "incomplete -"]
    );
    assert!(
        report.stderr.contains("me-south-1 is not enabled") && !report.stderr.contains("sign in"),
        "{report}"
    );
}

#[test]
fn each_template_is_read_once_however_many_issuers_want_proof() {
    let w = world();
    for digit in ["4", "5", "6"] {
        w.provider(&DEAD.replace('3', digit), &[]);
        let mut template = irsa_template(&format!("app/{digit}"), PROD);
        template["Outputs"]["Role1"]["Value"] = json!(role_arn("deleted"));
        w.stack_from(&format!("app/{digit}"), &template);
    }
    let calls = run(&w, "kubectl irsa orphans --all-clusters").aws_calls;
    assert_eq!(calls.iter().filter(|call| call.ends_with("GetTemplate")).count(), 3);
}

#[test]
fn a_failed_job_and_a_stray_config_map_hold_nothing() {
    let w = world();
    w.stack("app/batch");
    let mut job = json!({"spec": {"template": Cluster::pod_template("app/batch", None)}});
    job["spec"]["template"]["spec"]["restartPolicy"] = json!("Never");
    w.prod.create("jobs", "app/batch", job);
    w.prod.create(
        "configmaps",
        "team/pod-identity-webhook",
        json!({"data": {"config": "notes: mine"}}),
    );
    assert_eq!(run(&w, "kubectl irsa orphans -o json").items(&["reason"]), ["wanted"]);
    let conditions = ["FailureTarget", "Failed"].map(|kind| json!({"type": kind, "status": "True"}));
    w.prod.patch(
        "jobs",
        "app/batch/status",
        &json!({"status": {"conditions": conditions, "startTime": "2024-01-01T00:00:00Z"}}),
    );
    assert_eq!(
        run(&w, "kubectl irsa orphans -o json").items(&["reason"]),
        ["serviceaccount-gone"]
    );
}
