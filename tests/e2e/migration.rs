//! `kubectl irsa migration`. Each step and each way back is pasted in the live lab, and a real SDK signs in after it.

use lab::aws::Account;
use lab::iam::{admits, admits_association};
use lab::{AGENT, PROD, REGION, ROLE_ANNOTATION, Run, World, trusts, until};
use serde_json::json;

use crate::explain_cures::live;
use crate::{paste_remedy, run, transcript, world};

const BY_IRSA: &str = "signed in by assume-role-with-web-identity\n";
const BY_AGENT: &str = "signed in by container-role\n";

fn look(w: &World, account: &str) -> Run {
    run(w, &format!("kubectl irsa migration {account} -o json"))
}

fn deploy(w: &World, account: &str) {
    w.prod.workload(
        "deployments",
        account.split_once('/').unwrap().1,
        account,
        json!({"replicas": 1}),
    );
    until!(w.prod.running_pods(account).len() == 1);
}

/// Pastes the item's `remedy` or `rollback`, and waits for the stage.
#[track_caller]
fn take(w: &World, account: &str, field: &str, stage: &str, how: &str) {
    let report = look(w, account);
    // The lab's webhook knows an association at once.
    let commands = report.json()["items"][0][field]
        .as_str()
        .unwrap_or_default()
        .replace("sleep 10", "true");
    paste_remedy(w, &commands, &report);
    if w.aws.eks().addon(AGENT).is_some() {
        w.prod.await_agent();
    }
    until!(
        w.prod.running_pods(account).len() == 1
            && look(w, account).items(&["stage", "findings"]) == [format!("{stage} []")]
    );
    assert_eq!(w.run_app(account), how, "{report}");
}

#[track_caller]
fn move_whole(w: &World, account: &str) {
    for (stage, how) in [
        ("trusted", BY_IRSA),
        ("associated", BY_IRSA),
        ("switched", BY_AGENT),
        ("done", BY_AGENT),
    ] {
        take(w, account, "remedy", stage, how);
    }
    assert_eq!((look(w, account).status, w.prod.role_of(account)), (0, None));
}

#[test]
fn a_stacks_role_goes_forth_and_back_at_each_stage() {
    let w = live();
    w.prod.service_account("shop/web", Some(&w.stack("shop/web")));
    deploy(&w, "shop/web");
    let before = w.trust("shop-web");
    let step = |field, stage, how| take(&w, "shop/web", field, stage, how);
    step("remedy", "trusted", BY_IRSA);
    step("rollback", "irsa", BY_IRSA);
    assert_eq!(w.trust("shop-web"), before);
    step("remedy", "trusted", BY_IRSA);
    step("remedy", "associated", BY_IRSA);
    step("rollback", "trusted", BY_IRSA);
    step("remedy", "associated", BY_IRSA);
    step("remedy", "switched", BY_AGENT);
    step("rollback", "trusted", BY_IRSA);
    step("remedy", "associated", BY_IRSA);
    step("remedy", "switched", BY_AGENT);
    step("remedy", "done", BY_AGENT);
    for command in ["explain", "restore", "orphans --pod-identity", "access", "migration"] {
        let calm = run(&w, &format!("kubectl irsa {command}"));
        assert_eq!(calm.status, 0, "{calm}");
    }
}

#[test]
fn a_chart_moves_and_its_neighbour_on_the_same_role_stays() {
    let w = live();
    w.link(&lab::tools::helm());
    let role = w.role("shared", &[trusts("shop/web", PROD), trusts("shop/api", PROD)], &[]);
    w.file("chart/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");
    let template = "apiVersion: v1\nkind: ServiceAccount\nmetadata:\n  name: web\n  annotations: {{ toJson .Values.annotations }}\n";
    w.file("chart/templates/sa.yaml", template);
    let helm = |annotations| {
        w.file("chart/values.yaml", json!({"annotations": annotations}).to_string());
        assert_eq!(
            w.run("helm upgrade --install shop ./chart -n shop --create-namespace")
                .status,
            0
        );
    };
    helm(json!({ROLE_ANNOTATION: role}));
    w.prod.service_account("shop/api", Some(&role));
    ["shop/web", "shop/api"].iter().for_each(|account| deploy(&w, account));

    move_whole(&w, "shop/web");
    helm(json!({}));
    let trust = w.trust("shared");
    assert!(!admits(&trust, PROD, "shop/web") && !admits_association(&trust, "shop/api"));
    assert_eq!([w.run_app("shop/web"), w.run_app("shop/api")], [BY_AGENT, BY_IRSA]);
}

#[test]
fn an_add_on_moves_through_its_own_update() {
    let (w, account) = (live(), "kube-system/ebs-csi-controller-sa");
    let role = w.role("ebs", &[trusts(account, PROD)], &[]);
    w.addon("aws-ebs-csi-driver", Some(&role));
    w.prod.service_account(account, Some(&role));
    deploy(&w, account);
    take(&w, account, "remedy", "trusted", BY_IRSA);
    take(&w, account, "remedy", "associated", BY_IRSA);
    take(&w, account, "rollback", "trusted", BY_IRSA);
    take(&w, account, "rollback", "irsa", BY_IRSA);
    move_whole(&w, account);
    let addon = w.aws.eks().addon("aws-ebs-csi-driver").unwrap();
    assert!(
        addon["serviceAccountRoleArn"].is_null() && addon["podIdentityAssociations"][0].is_string(),
        "{addon}"
    );
}

#[test]
fn cloudtrail_shows_an_old_sdk_and_nothing_else_of_an_event() {
    let w = world();
    for account in ["shop/old", "shop/new", "shop/quiet"] {
        let role = w.stack(account);
        w.prod.service_account(account, Some(&role));
        w.prod.deployment(&account[5..], account, Some(&role));
    }
    let mut account = w.aws.account();
    account.sign_in(REGION, PROD, "shop/old", "Boto3/1.35.0 Python/3.12");
    account.sign_in("us-east-1", PROD, "shop/old", "aws-sdk-go/1.44.0 (go1.19; linux)");
    account.sign_in(REGION, lab::STAGING, "shop/new", "aws-sdk-go/1.30.0");
    account.sign_in(REGION, PROD, "shop/new", "aws-sdk-java/2.25.0 Linux/6.1");
    drop(account);
    let text = transcript(
        &w,
        &[
            "kubectl irsa migration",
            "kubectl irsa migration --cloudtrail",
            "kubectl irsa migration shop/old --cloudtrail",
            "kubectl irsa migration deploy/new -n shop --cloudtrail",
            "kubectl irsa explain shop/old --cloudtrail --no-logs",
        ],
    );
    let report = run(&w, "kubectl irsa migration shop/old --cloudtrail -o json -v");
    assert!(report.stdout.contains("sdk-too-old") && !format!("{text}{report}").contains(Account::SECRET));
    lab::assert_snapshot!(text);
    w.aws.tap().deny(&["cloudtrail:LookupEvents"]);
    assert_eq!(run(&w, "kubectl irsa migration --cloudtrail").status, 3);
}

#[test]
fn the_annotation_stays_while_an_operator_may_use_it() {
    let w = live();
    w.addon(AGENT, None);
    let role = w.role("web", &[trusts("shop/web", PROD), lab::trusts_pod_identity()], &[]);
    w.prod.service_account("shop/web", Some(&role));
    w.association("shop/web", &role);
    deploy(&w, "shop/web");
    w.prod.await_agent();
    let store = json!({"provider": {"aws": {"auth": {"jwt": {"serviceAccountRef": {"name": "web"}}}}}});
    w.prod
        .custom("secretstores.external-secrets.io", "SecretStore", "shop/vault", store);
    let remedy = look(&w, "shop/web").items(&["remedy"]).remove(0);
    assert!(
        remedy.contains("secretstore/vault") && remedy.lines().all(|line| line.starts_with('#')),
        "{remedy}"
    );
}
