//! Writes and remedies that could take a workload down, or leave something that cannot be put right.

use lab::cluster::Cluster;
use lab::{PROD, ROLE_ANNOTATION, World, role_arn, trusts, until};
use serde_json::{Value, json};

use crate::deletion::{DELETE, UNDO, by_eksctl, by_hand, state};
use crate::explain_cures::{cure, explain, live, problems, role_for, start};
use crate::{run, world};

fn recreate() -> Value {
    json!({"strategy": {"type": "Recreate"}})
}

/// `shop/web` gets its role after its pods have started.
fn annotate_late(w: &World, role: &str) {
    let patch = json!({"metadata": {"annotations": {ROLE_ANNOTATION: role}}, "imagePullSecrets": null});
    w.prod.patch("serviceaccounts", "shop/web", &patch);
}

#[track_caller]
fn assert_no_live_restart(w: &World, why: &str) {
    let report = explain(w, "deploy/web");
    let remedy = report.findings()[0]["remedy"].as_str().unwrap().to_owned();
    assert_eq!(problems(&report), "not-injected");
    assert!(
        remedy.contains(why) && remedy.lines().all(|line| line.starts_with('#')),
        "{remedy}"
    );
}

#[test]
fn explain_holds_back_a_restart_whose_new_pods_would_be_refused() {
    let w = live();
    w.prod.service_account("shop/web", None);
    start(&w, "web", recreate());
    annotate_late(&w, &role_for(&w, "web"));
    let label = |level: Value| json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": level}}});
    w.prod
        .must("PATCH", "/api/v1/namespaces/shop", &label(json!("restricted")));
    assert_no_live_restart(&w, "refused");
    w.prod.must("PATCH", "/api/v1/namespaces/shop", &label(Value::Null));
    cure(&w, "deploy/web", "not-injected");
}

#[test]
fn no_restart_takes_pull_secrets_away() {
    let w = live();
    w.prod.create(
        "serviceaccounts",
        "shop/web",
        json!({"imagePullSecrets": [{"name": "registry"}]}),
    );
    start(&w, "web", recreate());
    annotate_late(&w, &w.stack("shop/web"));
    assert_no_live_restart(&w, "imagePullSecrets");
    let repair = run(&w, "kubectl irsa restore --restart --approve -o json");
    assert_eq!(
        (repair.status, repair.items(&["restarted"])),
        (1, vec!["[]".to_owned()]),
        "{repair}"
    );
}

#[test]
fn a_restart_fails_where_admission_takes_only_the_operators_pods() {
    const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";
    const BINDINGS: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings";
    let w = live();
    w.stack("guarded/web");
    w.prod.service_account("guarded/web", None);
    w.prod.workload("deployments", "web", "guarded/web", recreate());
    w.prod.await_pod_roles("guarded/web", &["", ""]);
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let check = json!({"expression": "request.namespace != 'guarded' || request.userInfo.username == 'admin'", "message": "only by hand"});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [check]});
    let binding = json!({"policyName": "guard", "validationActions": ["Deny"]});
    for (path, spec) in [(POLICIES, policy), (BINDINGS, binding)] {
        w.prod
            .must("POST", path, &json!({"metadata": {"name": "guard"}, "spec": spec}));
    }
    let mut probe = Cluster::pod_template("guarded/web", None);
    probe["metadata"]["name"] = json!("probe");
    until!(
        w.prod
            .send("POST", "/api/v1/namespaces/guarded/pods?dryRun=All", &probe)
            .0
            == 422
    );

    let repair = run(&w, "kubectl irsa restore --restart --approve -o json");
    w.prod.must("DELETE", BINDINGS, &Value::Null);
    assert!(repair.status == 1 && repair.stdout.contains("only by hand"), "{repair}");
}

/// Writes a chart that has `shop/web`, and gives the role of its stack.
fn chart_with_service_account(w: &World) -> String {
    w.link(&lab::tools::helm());
    let role = w.stack("shop/web");
    w.file("chart/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");
    let template = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: web, annotations: {eks.amazonaws.com/role-arn: '{{ .Values.role }}'}}}";
    w.file("chart/templates/sa.yaml", format!("# The ServiceAccount\n{template}"));
    role
}

#[track_caller]
fn helm(w: &World, arguments: &str) {
    let done = w.run(&format!("helm -n shop {arguments}"));
    assert_eq!(done.status, 0, "{done}");
}

#[test]
fn a_chart_carries_on_after_its_deleted_service_account_is_put_back() {
    let w = live();
    let role = chart_with_service_account(&w);
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "web"}, "spec": {"template": {"spec": {
    "restartPolicy": "Never", "serviceAccountName": "web", "containers": [{"name": "app", "image": "app"}],
    }}}});
    w.file("chart/templates/job.yaml", job.to_string());
    helm(
        &w,
        &format!("install shop ./chart --create-namespace --set role={role}"),
    );
    for (next, expected) in [
        ("upgrade shop ./chart --set role=next", "next"),
        ("rollback shop 1", &role),
    ] {
        w.prod.delete("serviceaccounts", "shop/web");
        assert_eq!(run(&w, "kubectl irsa restore --approve").status, 0);
        helm(&w, next);
        assert_eq!(w.prod.role_of("shop/web").as_deref(), Some(expected));
    }
}

#[test]
fn the_note_tells_how_a_chart_that_left_no_trace_carries_on() {
    let w = live();
    let role = chart_with_service_account(&w);
    helm(
        &w,
        &format!("install shop ./chart --create-namespace --set role={role}"),
    );
    w.prod.delete("serviceaccounts", "shop/web");

    let restored = run(&w, "kubectl irsa restore --approve");
    assert!(restored.to_string().contains("--force-conflicts"), "{restored}");
    helm(&w, "upgrade shop ./chart --set role=next --force-conflicts");
    assert_eq!(w.prod.role_of("shop/web").as_deref(), Some("next"));
}

#[test]
fn a_role_that_trusts_itself_comes_back() {
    for (arrange, path) in [(by_hand as fn(&World), "team/gone-web"), (by_eksctl, "gone-web")] {
        let w = world();
        arrange(&w);
        let itself = json!({"Effect": "Allow", "Principal": {"AWS": role_arn(path)}, "Action": "sts:AssumeRole"});
        w.set_trust("gone-web", &[trusts("gone/web", PROD), itself]);
        let whole = state(&w);
        assert_eq!((run(&w, DELETE).status, state(&w)), (0, (None, None)));
        assert_eq!((run(&w, UNDO).status, state(&w)), (0, whole));
    }
}

/// A StatefulSet whose pods lack their role, and which no rollout replaces. Gives that role.
fn stale_stateful_set(w: &World, pods: usize) -> String {
    w.prod.service_account("shop/web", None);
    let spec = json!({"replicas": pods, "podManagementPolicy": "Parallel", "updateStrategy": {"type": "OnDelete"}});
    w.prod.workload("statefulsets", "web", "shop/web", spec);
    w.prod.await_pod_roles("shop/web", &vec![""; pods]);
    let role = role_for(w, "web");
    annotate_late(w, &role);
    role
}

#[test]
fn the_remedy_for_many_pods_is_a_loop_that_replaces_each() {
    const PODS: usize = 12;
    let w = live();
    let role = stale_stateful_set(&w, PODS);
    let remedy = explain(&w, "sts/web").findings()[0]["remedy"]
        .as_str()
        .unwrap()
        .to_owned();
    assert!(remedy.lines().count() < PODS, "{remedy}");
    cure(&w, "sts/web", "not-injected");
    w.prod.await_pod_roles("shop/web", &[&*role; PODS]);
}

/// The wait of `kubectl delete` can hang on a pod that comes back under its name, so the remedy has its own.
#[test]
fn the_remedy_itself_waits_for_a_pod_that_is_slow_to_end() {
    let w = live();
    let role = stale_stateful_set(&w, 2);
    let findings = explain(&w, "sts/web").findings();
    let remedy = findings[0]["remedy"].as_str().unwrap();
    let set_finalizers = |list: Value| {
        w.prod
            .patch("pods", "shop/web-0", &json!({"metadata": {"finalizers": list}}));
    };
    set_finalizers(json!(["example.com/slow"]));
    let second_pod = w.prod.get("pods", "shop/web-1");

    let pasted = w.start(&format!("sleep() {{ echo >>naps; command sleep \"$1\"; }}\n{remedy}"));
    until!(std::fs::read(w.folder().join("naps")).is_ok_and(|naps| naps.len() >= 3));
    assert_eq!(w.prod.get("pods", "shop/web-1"), second_pod);

    set_finalizers(Value::Null);
    let pasted = pasted.finish();
    assert_eq!(pasted.status, 0, "{pasted}");
    w.prod.await_pod_roles("shop/web", &[&role, &role]);
}
