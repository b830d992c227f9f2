//! `kubectl irsa restore`.

use lab::assert_snapshot;
use lab::cluster::Cluster;
use lab::faults::Fault;
use lab::{DEAD, KOPS, PROD, REGION, ROLE_ANNOTATION, irsa_template, role_arn, stack_name, trusts};
use serde_json::{Value, json};

use crate::{run, transcript, world};

#[test]
fn plans_repairs_and_then_has_nothing_to_do() {
    let w = world();
    let (checkout, mailer) = (w.stack("shop/checkout"), w.stack("shop/mailer"));
    w.prod.service_account("shop/catalog", Some(&w.stack("shop/catalog")));
    let helm = json!({"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": {"meta.helm.sh/release-name": "shop"}});
    let before = w.prod.create(
        "serviceaccounts",
        "shop/checkout",
        json!({"metadata": helm, "imagePullSecrets": [{"name": "registry"}]}),
    );
    assert_snapshot!(transcript(
        &w,
        &[
            "kubectl irsa restore",
            "kubectl irsa restore --approve",
            "kubectl irsa restore -o wide"
        ]
    ));

    assert_eq!(w.prod.role_of("shop/mailer"), Some(mailer));
    let mut after = w.prod.get("serviceaccounts", "shop/checkout");
    assert!(after["metadata"]["managedFields"].to_string().contains("irsa-restore"));
    assert_eq!(
        after["metadata"]["annotations"]
            .as_object_mut()
            .unwrap()
            .remove(ROLE_ANNOTATION),
        Some(json!(checkout))
    );
    for field in ["managedFields", "resourceVersion"] {
        after["metadata"][field] = before["metadata"][field].clone();
    }
    assert_eq!(after, before);
    assert_eq!(run(&w, "kubectl irsa restore --approve").kube_writes(), [""; 0]);
}

#[test]
fn says_why_each_item_is_left() {
    let w = world();
    w.prod.service_account("app/conflict", Some(&role_arn("other")));
    w.stack("app/conflict");
    w.stack("gone/web");
    w.stack_from("app/rebuilt", &irsa_template("app/rebuilt", DEAD));
    w.stack_from("app/rolled-back", &json!({"Resources": {}}));
    w.aws
        .overlay(|it| _ = it.status.insert(stack_name("app/rolled-back"), "ROLLBACK_COMPLETE"));
    w.stack_from(
        "app/no-role",
        &json!({"Resources": {}, "Outputs": {"Role1": {"Value": role_arn("deleted")}}}),
    );
    w.association("app/moved", &w.stack("app/moved"));
    w.stack("closing/web");
    w.prod.namespace("closing");
    w.prod.send("DELETE", "/api/v1/namespaces/closing", &Value::Null);
    let other_cluster = [
        ("alpha.eksctl.io/cluster-name", "prod-eu"),
        ("alpha.eksctl.io/iamserviceaccount-name", "app/theirs"),
    ];
    w.any_stack(
        REGION,
        &stack_name("app/theirs"),
        &irsa_template("app/theirs", PROD),
        &other_cluster,
    );
    let left = run(&w, "kubectl irsa restore --approve");
    assert_snapshot!(left);
    assert_eq!(left.kube_writes(), [""; 0]);
}

#[test]
fn follows_a_config_file() {
    let w = world();
    w.stack("shop/web");
    w.stack("shop/chart");
    w.stack("shop/unlisted");
    w.role("apps/batch", &[trusts("default/batch", PROD)], &[]);
    w.config(&format!(
        "iam:
  serviceAccounts:
  - metadata: {{name: web, namespace: shop, labels: {{canary: no, version: 1.10}}}}
  - {{metadata: {{name: chart, namespace: shop}}, roleOnly: yes}}
  - {{metadata: {{name: batch}}, attachRoleARN: '{}'}}
  - metadata: {{name: new, namespace: shop}}
",
        role_arn("batch")
    ));
    let commands = [
        "kubectl irsa restore -f cluster.yaml -o manifest 2>/dev/null",
        "kubectl irsa restore -f - --approve <cluster.yaml",
        "kubectl irsa restore -f cluster.yaml --name web -o json",
        "kubectl irsa restore -f cluster.yaml --name web -o yaml",
        "kubectl irsa restore -f cluster.yaml --exclude '*/new' -o name",
        "kubectl irsa restore -f cluster.yaml --cluster staging",
        "kubectl irsa restore --name wbe",
        "kubectl irsa restore --include web",
        "sed s/roleOnly/roleonly/ cluster.yaml | kubectl irsa restore -f -",
    ];
    assert_snapshot!(transcript(&w, &commands));
    assert_eq!(w.prod.role_of("default/batch"), Some(role_arn("apps/batch")));
    assert_eq!(
        w.prod.get("serviceaccounts", "shop/web")["metadata"]["labels"]["version"],
        "1.10"
    );
}

#[test]
fn takes_roles_from_trust_policies_on_kops() {
    let mut w = world();
    let kops = w.server(KOPS);
    w.context("kops", "k8s.example.com", kops.front());
    w.env.insert("AWS_REGION".to_owned(), REGION.to_owned());
    w.provider(KOPS, &[]);
    let role = w.role("web", &[trusts("default/web", KOPS)], &[]);
    let mapped = w.role("mapped", &[trusts("default/mapped", KOPS)], &[]);
    kops.service_account("default/mapped", None);
    let config = json!({"default/mapped": {"RoleARN": mapped}}).to_string();
    kops.create(
        "configmaps",
        "kube-system/pod-identity-webhook",
        json!({"data": {"config": config}}),
    );
    let commands = [
        "kubectl irsa restore --context kops",
        "kubectl irsa restore --context kops --from-trust-policies --approve",
        "kubectl irsa restore --context kops --from-trust-policies -n default --name web --approve",
    ];
    assert_snapshot!(transcript(&w, &commands));
    assert_eq!(kops.role_of("default/web"), Some(role));
}

#[test]
fn rolls_only_what_lacks_credentials() {
    let w = world();
    let role = w.stack("app/web");
    w.prod.service_account("app/web", None);
    w.prod.deployment("stale", "app/web", None);
    w.prod.deployment("fine", "app/web", Some(&role));
    w.prod
        .create("pods", "app/debug", Cluster::pod_template("app/web", None));
    let mut skipping = Cluster::pod_template("app/web", None);
    skipping["metadata"]["annotations"] = json!({"eks.amazonaws.com/skip-containers": "other,app"});
    w.prod.create("pods", "app/skipping", skipping);
    w.prod
        .create("pods", "app/done", Cluster::pod_template("app/web", None));
    w.prod
        .patch("pods", "app/done/status", &json!({"status": {"phase": "Succeeded"}}));
    assert_snapshot!(transcript(
        &w,
        &["kubectl irsa restore", "kubectl irsa restore --restart --approve"]
    ));
    let rolled = |name| {
        w.prod.get("deployments", name)["spec"]
            .to_string()
            .contains("restartedAt")
    };
    assert_eq!((rolled("app/stale"), rolled("app/fine")), (true, false));
}

#[test]
fn a_concurrent_edit_survives_the_repair() {
    let w = world();
    let (role, prod) = (w.stack("app/web"), w.prod);
    prod.service_account("app/web", None);
    prod.tap.before(|call| {
        if call.action == "patch serviceaccounts" && call.earlier_alike == 0 {
            prod.patch(
                "serviceaccounts",
                "app/web",
                &json!({"metadata": {"labels": {"added": "meanwhile"}}}),
            );
        }
        None
    });
    let repair = run(&w, "kubectl irsa restore --approve");
    assert_snapshot!(repair);
    assert_eq!(repair.kube_writes(), ["patch serviceaccounts"; 2]);
    assert_eq!(
        (
            prod.role_of("app/web"),
            &prod.get("serviceaccounts", "app/web")["metadata"]["labels"]["added"]
        ),
        (Some(role), &json!("meanwhile"))
    );
}

#[test]
fn a_role_given_meanwhile_is_not_overwritten() {
    let w = world();
    let prod = w.prod;
    w.stack("default/web");
    prod.tap.before(|call| {
        if call.action == "create serviceaccounts" {
            prod.service_account("default/web", Some(&role_arn("theirs")));
        }
        None
    });
    let repair = run(&w, "kubectl irsa restore --approve -o json");
    assert_eq!(
        (repair.status, repair.items(&["status", "result"])),
        (1, vec!["conflict -".to_owned()])
    );
    assert_eq!(prod.role_of("default/web"), Some(role_arn("theirs")));
}

#[test]
fn a_failed_write_leaves_the_others_done() {
    let w = world();
    for account in ["a/web", "b/web", "c/web"] {
        w.stack(account);
        w.prod.service_account(account, None);
    }
    w.prod.tap.before(|call| {
        call.parameters["path"]
            .contains("/namespaces/b/")
            .then_some(Fault::Deny)
    });
    assert_snapshot!(run(&w, "kubectl irsa restore --approve"));
    assert_eq!(
        ["a/web", "b/web", "c/web"].map(|account| w.prod.role_of(account).is_some()),
        [true, false, true]
    );
}

#[test]
fn a_namespace_is_created_though_none_can_be_listed() {
    let w = world();
    let role = w.stack("new/web");
    w.prod.tap.deny(&["list namespaces"]);
    assert_eq!(
        (
            run(&w, "kubectl irsa restore --create-namespace --approve").status,
            w.prod.role_of("new/web")
        ),
        (3, Some(role))
    );
}

#[test]
fn unreadable_iam_is_a_gap_and_nothing_is_rolled() {
    let w = world();
    w.stack("app/web");
    w.prod.deployment("web", "app/web", None);
    w.aws.tap().deny(&["iam:ListRoles", "iam:GetRole"]);
    assert_snapshot!(run(&w, "kubectl irsa restore --restart --approve"));
    let unchecked = run(&w, "kubectl irsa restore --skip-role-checks");
    assert!(
        unchecked.status == 0 && !unchecked.aws_calls.iter().any(|call| call.starts_with("iam:")),
        "{unchecked}"
    );
}

#[test]
fn a_fallback_that_succeeds_is_no_gap() {
    let w = world();
    w.prod.service_account("app/web", Some(&w.stack("app/web")));
    w.any_stack(REGION, "payroll", &json!({"Resources": {}}), &[]);
    for (denied, flags) in [("iam:ListRoles", ""), ("iam:GetRole", "--name web")] {
        w.aws.tap().before(move |call| {
            let eksctl_only = call.action.ends_with("DescribeStacks")
                && !call
                    .parameters
                    .get("StackName")
                    .is_some_and(|it| it.starts_with("eksctl-"));
            (eksctl_only || call.action == denied).then_some(Fault::Deny)
        });
        let plan = run(&w, &format!("kubectl irsa restore -o json {flags}"));
        assert_eq!(
            (plan.status, plan.items(&["status"])),
            (0, vec!["ok".to_owned()]),
            "{plan}"
        );
    }
}
