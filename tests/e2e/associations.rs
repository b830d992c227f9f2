//! Pod Identity in `explain`, `retrust` and `orphans`. Each remedy is run with the real `aws`.

use lab::faults::Fault;
use lab::{AGENT, PROD, REGION, STAGING, World, cluster_arn, role_arn, trusts_pod_identity, until};
use serde_json::{Value, json};

use crate::explain_cures::{cure, explain, live, problems, start};
use crate::{ROOT, paste_remedy, run, world};

const LOOK: &str = "kubectl irsa orphans --pod-identity -o json";

fn tied_to(cluster: &str, name: &str) -> Value {
    let mut statement = trusts_pod_identity();
    statement["Condition"] = json!({"StringEquals": {
        "aws:RequestTag/eks-cluster-arn": cluster_arn(cluster),
        "aws:RequestTag/kubernetes-namespace": "shop",
        "aws:RequestTag/kubernetes-service-account": name,
    }});
    statement
}

/// The commands that are commented out, as a user would run them after reading the comment.
pub fn uncommented(remedy: &Value) -> String {
    let lines = remedy
        .as_str()
        .unwrap()
        .lines()
        .map(|line| line.trim_start_matches(['#', ' ']));
    let is_command = |line: &&str| ["aws ", "kubectl ", "sleep "].iter().any(|it| line.starts_with(it));
    lines.filter(is_command).collect::<Vec<_>>().join("\n")
}

#[test]
fn a_lost_association_is_made_again_and_the_sdk_gets_in() {
    let w = live();
    w.addon(AGENT, None);
    w.role("web", &[tied_to("prod", "web")], &[]);
    w.prod.service_account("shop/web", None);
    start(&w, "web", json!({}));
    w.prod.await_agent();
    cure(&w, "deploy/web", "association-missing");
    until!(w.run_app("shop/web") == "signed in by container-role\n");
}

#[test]
fn an_association_for_nearly_its_name_is_offered_and_works() {
    let w = live();
    w.addon(AGENT, None);
    w.association("shop/scaler", &w.role("scaler", &[trusts_pod_identity()], &[]));
    w.prod.service_account("shop/scaler-chart", None);
    start(&w, "scaler-chart", json!({}));
    w.prod.await_agent();
    let report = explain(&w, "deploy/scaler-chart");
    assert_eq!(problems(&report), "association-elsewhere");
    paste_remedy(&w, &uncommented(&report.findings()[0]["remedy"]), &report);
    cure(&w, "deploy/scaler-chart", "not-injected");
    until!(w.run_app("shop/scaler-chart") == "signed in by container-role\n");
}

#[test]
fn a_new_cluster_gets_the_associations_of_the_old() {
    let w = world();
    let roles = [("web", tied_to("blue", "web")), ("api", trusts_pod_identity())];
    let old = roles.map(|(name, statement)| (format!("shop/{name}"), w.role(name, &[statement], &[])));
    w.distant_cluster(REGION, "blue", &old);
    let mut eks = w.aws.eks();
    let blue = eks.clusters.get_mut(&(REGION.to_owned(), "blue".to_owned())).unwrap();
    blue.description["identity"]["oidc"]["issuer"] = json!(format!("https://{STAGING}"));
    drop(eks);
    w.provider(STAGING, &[]);

    lab::assert_snapshot!(run(&w, "kubectl irsa retrust --from blue"));
    let report = run(&w, "kubectl irsa retrust --from blue -o json");
    for association in report.json()["associations"].as_array().unwrap() {
        paste_remedy(&w, association["remedy"].as_str().unwrap(), &report);
    }
    for (account, role) in old {
        assert_eq!(w.aws.eks().associated_role(&account), Some(role));
        assert!(lab::iam::admits_association(&w.trust(&account[5..]), &account));
    }
    assert!(!lab::iam::admits_association(&w.trust("web"), "shop/api"));
    assert_eq!(
        run(&w, "kubectl irsa retrust --from blue -o json").json()["associations"],
        json!([])
    );
}

/// Each role but `leftover` hangs on another kind of reply.
pub fn with_uses_everywhere() -> World {
    let w = world();
    let role = |name| w.role(name, &[trusts_pod_identity()], &[]);
    role("leftover");
    w.association("gone/near", &role("near"));
    w.member(
        "capabilities",
        "ack",
        json!({"capabilityName": "ack", "roleArn": role("of-capability")}),
    );
    w.distant_cluster("eu-west-1", "far", &[("app/web".to_owned(), role("far"))]);
    w
}

#[test]
fn only_a_role_that_no_cluster_has_is_deleted() {
    let w = with_uses_everywhere();
    let verdicts = || run(&w, LOOK).items(&["roleName", "verdict", "reason"]);
    assert_eq!(
        verdicts(),
        [
            "far in-use -",
            "leftover orphaned no-association",
            "near in-use -",
            "of-capability in-use -"
        ]
    );
    for denied in [
        "account:ListRegions",
        "eks:ListClusters",
        "eks:ListCapabilities",
        "eks:DescribePodIdentityAssociation",
    ] {
        w.aws
            .tap()
            .before(move |call| (call.action == denied).then_some(Fault::Deny));
        let spared = run(&w, &format!("{LOOK} --delete --approve leftover"));
        assert!(spared.status >= 2 && spared.aws_writes().is_empty(), "{spared}");
    }
    w.aws.tap().heal();

    let report = run(&w, LOOK);
    paste_remedy(
        &w,
        &uncommented(&report.json()["staleAssociations"][0]["remedy"]),
        &report,
    );
    assert_eq!(verdicts()[2], "near orphaned no-association");

    let whole = w.role_facts("leftover");
    assert_eq!(
        (
            run(&w, &format!("{LOOK} --delete --approve leftover")).status,
            w.role_facts("leftover")
        ),
        (0, None)
    );
    assert_eq!(
        (
            run(&w, "kubectl irsa orphans --undo leftover --approve").status,
            w.role_facts("leftover")
        ),
        (0, whole)
    );
}

#[test]
fn only_a_plan_with_the_flag_has_format_2_and_that_still_opens() {
    let w = with_uses_everywhere();
    w.role("by-irsa", &[lab::trusts("gone/web", PROD)], &[]);
    for (arguments, version) in [("by-irsa", 1), ("leftover --pod-identity", 2)] {
        run(
            &w,
            &format!("kubectl irsa orphans --delete --save-plan plan.json {arguments}"),
        );
        let plan: Value = serde_json::from_slice(&std::fs::read(w.folder().join("plan.json")).unwrap()).unwrap();
        assert_eq!(plan["schemaVersion"], version);
    }
    let mut plan: Value =
        serde_json::from_slice(&std::fs::read(format!("{ROOT}/tests/fixtures/plan-v2-orphans.json")).unwrap()).unwrap();
    plan["items"][0]["roleId"] =
        json!(lab::aws::xml(&w.aws.call("iam:GetRole", &[("RoleName", "leftover")]), "RoleId").concat());
    w.file("plan.json", plan.to_string());

    w.distant_cluster("eu-west-1", "new", &[("app/late".to_owned(), role_arn("leftover"))]);
    assert_eq!(
        run(&w, "kubectl irsa orphans --plan plan.json --approve -o json").items(&["result"]),
        ["skipped"]
    );
    w.distant_cluster("eu-west-1", "new", &[]);
    assert_eq!(
        (
            run(&w, "kubectl irsa orphans --plan plan.json --approve").status,
            w.role_facts("leftover")
        ),
        (0, None)
    );
}

#[test]
fn associations_are_described_once_and_only_while_a_role_is_in_doubt() {
    let w = world();
    w.aws.eks().full_pages = true;
    let role = w.role("shared", &[trusts_pod_identity()], &[]);
    let many: Vec<_> = (0..200)
        .map(|index| (format!("app/web-{index}"), role.clone()))
        .collect();
    w.distant_cluster("eu-west-1", "far", &many);
    let described = || {
        run(&w, LOOK)
            .aws_calls
            .iter()
            .filter(|it| *it == "eks:DescribePodIdentityAssociation")
            .count()
    };
    assert!(described() < many.len() / 2);
    w.role("leftover", &[trusts_pod_identity()], &[]);
    assert_eq!(described(), many.len());
}
