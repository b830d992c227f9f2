//! `restore` where things react: a repair ends with working pods, and leaves no workload or owner worse off.

use lab::faults::Fault;
use lab::{ROLE_ANNOTATION, Run, World, assert_snapshot, until};
use serde_json::{Value, json};

use crate::{live_world, paste, run, transcript};

const REPAIR: &str = "kubectl irsa restore --restart --approve -o json";

/// `shop/web` has lost its annotation, and these run as it. Gives its role.
fn unannotated(w: &World, workloads: &[(&str, &str, Value)]) -> String {
    w.prod.service_account("shop/web", None);
    for (resource, name, more) in workloads {
        w.prod.workload(resource, name, "shop/web", more.clone());
    }
    for (_, name, _) in workloads {
        until!(!w.prod.pod_roles(&format!("shop/{name}")).is_empty());
    }
    w.stack("shop/web")
}

fn needs_role() -> Value {
    json!({"template": {"metadata": {"labels": {"needs": "role"}}}})
}

fn rolled(run: &Run) -> usize {
    run.kube_calls
        .iter()
        .filter(|call| call.starts_with("patch ") && *call != "patch serviceaccounts")
        .count()
}

/// Creation times count in seconds.
fn let_a_second_pass() {
    std::thread::sleep(std::time::Duration::from_millis(1100));
}

#[test]
fn a_repair_ends_with_working_pods_of_every_kind() {
    let w = live_world();
    let claims = json!({
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}],
        "template": {"spec": {"containers": [{"name": "app", "image": "app", "volumeMounts": [{"name": "data", "mountPath": "/data"}]}]}},
    });
    let opts_out =
        json!({"template": {"metadata": {"annotations": {"eks.amazonaws.com/skip-containers": "\"app\"\n"}}}});
    let workloads = [
        ("deployments", "web", needs_role()),
        ("statefulsets", "db", claims),
        ("daemonsets", "agent", json!({})),
        ("deployments", "plain", opts_out),
    ];
    let role = unannotated(&w, &workloads);
    w.prod.await_pod_roles("shop/db", &["", ""]);
    assert_snapshot!(transcript(
        &w,
        &[
            "kubectl irsa restore",
            "kubectl irsa restore shop/web --restart --wait --approve"
        ]
    ));
    for name in ["web", "db", "agent"] {
        assert_eq!(w.prod.pod_roles(&format!("shop/{name}")), [&*role; 2], "{name}");
    }
    assert_eq!(run(&w, REPAIR).kube_writes(), [""; 0]);
}

#[test]
fn a_deleted_service_account_comes_back_with_its_pull_secrets_and_its_pods() {
    let w = live_world();
    let role = w.stack("shop/web");
    let deleted = json!({
        "metadata": {"annotations": {ROLE_ANNOTATION: role}},
        "imagePullSecrets": [{"name": "registry"}],
        "automountServiceAccountToken": false,
    });
    w.prod.create("serviceaccounts", "shop/web", deleted);
    w.prod.workload("deployments", "web", "shop/web", json!({}));
    w.prod.workload(
        "deployments",
        "own",
        "shop/web",
        json!({"template": {"spec": {"imagePullSecrets": [{"name": "own"}]}}}),
    );
    w.prod.await_pod_roles("shop/web", &[&role, &role]);
    w.prod.await_pod_roles("shop/own", &[&role, &role]);
    w.prod.delete("serviceaccounts", "shop/web");
    w.prod.workload("deployments", "refused", "shop/web", json!({}));
    w.prod.workload("statefulsets", "db", "shop/web", json!({}));
    until!({
        w.prod.get("deployments", "shop/refused")["status"]
            .to_string()
            .contains("ReplicaFailure")
    });
    let_a_second_pass();

    assert_snapshot!(transcript(
        &w,
        &[
            "kubectl irsa restore",
            "kubectl irsa restore --restart --wait --approve"
        ]
    ));
    assert_eq!(
        w.prod.get("serviceaccounts", "shop/web")["imagePullSecrets"],
        json!([{"name": "registry"}])
    );
    for name in ["web", "refused", "db"] {
        let pods = w.prod.running_pods(&format!("shop/{name}"));
        let secrets: Vec<_> = pods
            .iter()
            .map(|pod| pod["spec"]["imagePullSecrets"][0]["name"].as_str())
            .collect();
        assert_eq!(secrets, [Some("registry"); 2], "{name}");
    }
}

#[test]
fn nothing_is_restarted_where_new_pods_would_be_refused() {
    let recreate = [("deployments", "web", json!({"strategy": {"type": "Recreate"}}))];
    type Change = fn(&World);
    let changes: [(Change, &str); 2] = [
        (
            |w| {
                let label = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
                w.prod.send("PATCH", "/api/v1/namespaces/shop", &label);
            },
            "a new pod would be refused: pods \"web-",
        ),
        // A GitOps tool prunes it again, just after the repair.
        (
            |w| {
                let prod = w.prod;
                prod.tap.before(move |call| {
                    (call.action == "get serviceaccounts")
                        .then(|| prod.delete("serviceaccounts", "shop/web"))
                        .and(None)
                });
            },
            "something has just undone the repair",
        ),
    ];
    for (change, words) in changes {
        let w = live_world();
        unannotated(&w, &recreate);
        w.prod.await_pod_roles("shop/web", &["", ""]);
        change(&w);
        let repair = run(&w, REPAIR);
        assert_eq!(
            (repair.status, rolled(&repair), w.prod.running_pods("shop/web").len()),
            (1, 0, 2),
            "{repair}"
        );
        assert!(
            repair.items(&["message"])[0].contains(words) && repair.json()["unchecked"] == json!([]),
            "{repair}"
        );
    }
}

#[test]
fn with_the_webhook_down_only_pods_that_have_nothing_to_lose_are_restarted() {
    let w = live_world();
    let role = w.stack("shop/web");
    w.prod.service_account("shop/web", Some(&role));
    w.prod.workload("deployments", "working", "shop/web", json!({}));
    w.prod.await_pod_roles("shop/working", &[&role, &role]);
    w.prod.set_webhook_up(false);
    w.prod.workload("deployments", "broken", "shop/web", json!({}));
    w.prod.await_pod_roles("shop/broken", &["", ""]);
    w.prod.delete("serviceaccounts", "shop/web");
    assert_snapshot!(run(&w, "kubectl irsa restore --restart --wait=1s --approve"));
    assert_eq!(w.prod.pod_roles("shop/working"), [&*role; 2]);
}

#[test]
fn without_the_right_to_try_a_pod_the_restart_goes_ahead_and_says_so() {
    let w = live_world();
    let role = unannotated(&w, &[("deployments", "web", json!({}))]);
    w.prod
        .tap
        .before(|call| match (call.action.as_str(), call.earlier_alike) {
            ("create pods", _) | ("patch deployments", 1..) => Some(Fault::Deny),
            ("patch deployments", 0) => Some(Fault::CutAfter),
            _ => None,
        });
    let repair = run(&w, REPAIR);
    assert_eq!(
        (repair.status, repair.items(&["restarted"])),
        (0, vec![r#"["deployment/web"]"#.to_owned()]),
        "{repair}"
    );
    assert_eq!(repair.json()["unchecked"][0]["action"], "create pods");
    w.prod.await_pod_roles("shop/web", &[&role, &role]);
}

#[test]
fn a_rollout_that_is_under_way_is_left_to_finish() {
    let w = live_world();
    let role = unannotated(
        &w,
        &[("deployments", "web", json!({"replicas": 4, "minReadySeconds": 300}))],
    );
    w.prod.await_pod_roles("shop/web", &[""; 4]);
    assert_eq!(rolled(&run(&w, REPAIR)), 1);
    until!(w.prod.pod_roles("shop/web").contains(&role));
    let again = run(&w, &format!("{REPAIR} --wait=1s"));
    assert_eq!((again.status, rolled(&again)), (1, 0), "{again}");
    assert_eq!(again.items(&["restart", "waiting"]), [r#"[] ["deployment/web"]"#]);

    w.prod
        .patch("deployments", "shop/web", &json!({"spec": {"paused": true}}));
    assert_eq!(
        run(&w, REPAIR).items(&["restart", "restarted"]),
        [r#"["deployment/web"] []"#]
    );
}

#[test]
fn where_a_rollout_would_replace_nothing_the_remedy_deletes_one_pod_at_a_time() {
    let mut w = live_world();
    w.bypass_tap();
    let on_delete = json!({"updateStrategy": {"type": "OnDelete"}});
    let workloads = [
        ("daemonsets", "agent", on_delete),
        (
            "statefulsets",
            "partitioned",
            json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}}),
        ),
        ("statefulsets", "unready", needs_role()),
    ];
    let role = unannotated(&w, &workloads);
    w.prod.await_pod_roles("shop/agent", &["", ""]);
    w.prod.await_pod_roles("shop/partitioned", &["", ""]);
    let before_the_repair = run(&w, "kubectl irsa restore -o json");
    let repair = run(&w, REPAIR);
    assert_eq!(repair.items(&["restarted"]), ["[]"]);
    assert_eq!(repair.json()["items"][0]["restart"].as_array().unwrap().len(), 3);

    w.prod.patch(
        "serviceaccounts",
        "shop/web",
        &json!({"metadata": {"annotations": null}}),
    );
    paste(&w, &before_the_repair);
    for (_, name, _) in workloads {
        w.prod.await_pod_roles(&format!("shop/{name}"), &[&role, &role]);
    }
}

#[test]
fn a_wrong_audience_and_a_removed_association_need_a_restart() {
    let w = live_world();
    let roles = ["shop/audience", "shop/moved-back"].map(|account| w.stack(account));
    let annotations = json!({ROLE_ANNOTATION: roles[0], "eks.amazonaws.com/audience": "wrong"});
    w.prod.create(
        "serviceaccounts",
        "shop/audience",
        json!({"metadata": {"annotations": annotations}}),
    );
    w.prod.service_account("shop/moved-back", Some(&roles[1]));
    w.set_trust(
        "shop-moved-back",
        &[lab::trusts("shop/moved-back", lab::PROD), lab::trusts_pod_identity()],
    );
    w.association("shop/moved-back", &roles[1]);
    for name in ["audience", "moved-back"] {
        w.prod.workload("deployments", name, &format!("shop/{name}"), json!({}));
        until!(w.prod.pod_roles(&format!("shop/{name}")).len() == 2);
    }
    assert_eq!(
        run(&w, "kubectl irsa restore -o json").items(&["reason", "restart"]),
        ["provider-missing []", "- []"]
    );

    w.prod.patch(
        "serviceaccounts",
        "shop/audience",
        &json!({"metadata": {"annotations": {"eks.amazonaws.com/audience": null}}}),
    );
    w.aws
        .eks()
        .clusters
        .values_mut()
        .for_each(|cluster| cluster.members.clear());
    for name in ["audience", "moved-back"] {
        paste(&w, &run(&w, &format!("kubectl irsa restore shop/{name} -o json")));
    }
    w.prod.await_pod_roles("shop/moved-back", &[&roles[1], &roles[1]]);
    until!({
        w.prod
            .running_pods("shop/audience")
            .iter()
            .all(|pod| !pod["spec"].to_string().contains("wrong"))
    });
}

#[test]
fn helm_still_upgrades_and_rolls_back_after_a_repair() {
    let mut w = live_world();
    w.bypass_tap();
    w.link(&lab::tools::helm());
    let role = w.stack("shop/web");
    w.file("chart/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");
    w.file(
        "chart/templates/all.yaml",
        r#"apiVersion: v1
kind: ServiceAccount
metadata:
  name: web
  annotations: {eks.amazonaws.com/role-arn: "{{ .Values.role }}"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
      annotations: {kubectl.kubernetes.io/restartedAt: "{{ .Release.Revision }}"}
    spec: {serviceAccountName: web, containers: [{name: app, image: app}]}
"#,
    );
    let helm = |arguments: &str| {
        let done = w.run(&format!("helm -n shop {arguments}"));
        assert_eq!(done.status, 0, "{done}");
    };
    helm("install shop ./chart --create-namespace --set role=");
    w.prod.await_pod_roles("shop/web", &[""]);
    let managers = || w.prod.get("serviceaccounts", "shop/web")["metadata"]["managedFields"].clone();
    let before = managers();
    let warn = json!({"metadata": {"labels": {"pod-security.kubernetes.io/warn": "restricted"}}});
    w.prod.send("PATCH", "/api/v1/namespaces/shop", &warn);

    let repair = run(&w, "kubectl irsa restore --restart --wait --approve");
    assert!(
        repair.status == 0 && repair.stderr.contains("in the values of release shop"),
        "{repair}"
    );
    assert!(
        repair
            .stderr
            .contains("warning: the API server says: would violate PodSecurity \"restricted"),
        "{repair}"
    );
    assert_eq!((w.prod.pod_roles("shop/web"), managers()), (vec![role], before));

    helm("upgrade shop ./chart --set role=next");
    assert_eq!(w.prod.role_of("shop/web").as_deref(), Some("next"));
    let replaced = run(&w, "kubectl irsa restore --override-existing-serviceaccounts --approve");
    assert_eq!(replaced.status, 0, "{replaced}");
    helm("rollback shop 1");
    assert_eq!(w.prod.role_of("shop/web").as_deref(), Some(""));
}
