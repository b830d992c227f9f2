//! Budgets in calls, which hold on any machine. Time and memory are `cargo benchmark`'s.

use std::collections::HashSet;
use std::iter::successors;

use lab::Fleet;
use lab::aws::xml;

use crate::{run, world};

#[test]
fn a_large_account_is_read_in_bulk() {
    let w = world();
    w.fleet(Fleet {
        stacks: 500,
        roles: 5000,
        pods: 0,
    });
    w.aws.behaviour().cache_reads = true;
    let page = |marker: &[(&str, &str)]| {
        w.aws
            .call_as_client("iam:ListRoles", &[marker, &[("MaxItems", "1000")]].concat())
    };
    let pages = successors(Some(page(&[])), |last| {
        Some(page(&[("Marker", xml(last, "Marker").first()?)]))
    });
    let listed: String = pages.collect();
    assert_eq!(xml(&listed, "Arn").into_iter().collect::<HashSet<_>>().len(), 5000);
    for (command, field, lost, aws_budget, kube_budget) in [
        ("restore", "status", "missing", 22, 12),
        ("orphans", "verdict", "orphaned", 45, 15),
    ] {
        let report = run(&w, &format!("kubectl irsa {command} -o json"));
        let items = report.items(&[field]);
        assert_eq!(
            (items.len(), items.iter().filter(|item| *item == lost).count()),
            (500, Fleet::LOST)
        );
        assert_eq!(
            report.aws_calls.iter().filter(|call| *call == "iam:ListRoles").count(),
            5
        );
        assert!(
            report.aws_calls.len() <= aws_budget && report.kube_calls.len() <= kube_budget,
            "{:?} {:?}",
            report.aws_calls,
            report.kube_calls
        );
    }

    let sweep = run(&w, "kubectl irsa explain -o json");
    assert_eq!((sweep.status, sweep.items(&["status"]).len()), (0, 500 - Fleet::LOST));
    assert!(sweep.aws_calls.len() <= 25, "{:?}", sweep.aws_calls);
    for command in ["migration", "access"] {
        let calls = run(&w, &format!("kubectl irsa {command} -o json")).aws_calls;
        assert!(calls.len() <= sweep.aws_calls.len() + 1, "{command}: {calls:?}");
    }
}

#[test]
fn a_target_costs_the_same_in_any_account() {
    let w = world();
    w.aws.overlay(|it| it.bystanders = 5000);
    w.addon("eks-pod-identity-agent", None);
    let role = w.role(
        "web",
        &[lab::trusts("app/web", lab::PROD), lab::trusts_pod_identity()],
        &[],
    );
    w.prod.service_account("app/web", Some(&role));
    w.prod.deployment("web", "app/web", Some(&role));
    w.prod.service_account("app/api", None);
    for name in ["app/api", "app/a", "app/b", "app/c"] {
        w.association(name, &role);
    }
    for target in ["deploy/web", "sa/api"] {
        let report = run(&w, &format!("kubectl irsa explain {target} -n app -o json"));
        assert_eq!(report.items(&["status"]), ["ok"]);
        assert!(
            report.aws_calls.len() <= 9 && !report.aws_calls.contains(&"iam:ListRoles".to_owned()),
            "{:?}",
            report.aws_calls
        );
    }
}

#[test]
fn each_node_role_is_read_once() {
    let w = world();
    w.node_fleet(30);
    let check = run(&w, "kubectl nodegroup rolecheck -o json");
    assert_eq!((check.status, check.items(&["name"]).len()), (0, 30));
    assert!(check.aws_calls.len() <= 75, "{:?}", check.aws_calls);
}

#[test]
fn one_service_account_is_restored_in_few_calls() {
    let w = world();
    w.aws.overlay(|it| it.bystanders = 5000);
    for account in ["shop/checkout", "shop/a", "shop/b"] {
        w.stack(account);
    }
    w.prod.deployment("checkout", "shop/checkout", None);
    let report = run(&w, "kubectl irsa restore shop/checkout -o json");
    assert_eq!(report.items(&["status"]), ["missing"]);
    assert!(report.aws_calls.len() <= 8, "{:?}", report.aws_calls);
}

#[test]
fn orphans_does_not_look_closely_at_roles_that_stay_unknown() {
    let w = world();
    w.eks_cluster("staging", lab::STAGING, "https://staging.invalid");
    let mut pattern = lab::trusts("app/*", lab::PROD);
    pattern["Condition"] = serde_json::json!({"StringLike": pattern["Condition"]["StringEquals"]});
    w.role("pattern", &[pattern], &[]);
    w.role("shared", &[lab::trusts("app/gone", lab::PROD), lab::trusts_ec2()], &[]);
    w.role("unread", &[lab::trusts("app/web", lab::STAGING)], &[]);
    w.role("foreign", &[lab::trusts("app/web", lab::KOPS)], &[]);
    let report = run(&w, "kubectl irsa orphans --all-clusters -o json");
    assert_eq!(
        report.items(&["reason"]),
        ["foreign-issuer", "wildcard-trust", "other-principal", "unread-cluster"]
    );
    assert!(
        !report.aws_calls.contains(&"iam:GetRole".to_owned()),
        "{:?}",
        report.aws_calls
    );
}

#[test]
fn orphans_counts_the_evidence_that_it_leaves_out() {
    let w = world();
    let role = w.role("web", &[lab::trusts("app/other", lab::PROD)], &[]);
    (0..8).for_each(|index| w.prod.service_account(&format!("app/web-{index}"), Some(&role)));
    let evidence = run(&w, "kubectl irsa orphans -o json").items(&["evidence"]).remove(0);
    assert!(
        evidence.contains("3 more ServiceAccounts cannot assume it") && evidence.contains("3 more uses"),
        "{evidence}"
    );
}

#[test]
fn orphans_keeps_one_of_alike_pods_and_loses_no_role() {
    let w = world();
    let [usual, rare] = ["usual", "rare"].map(|name| w.role(name, &[lab::trusts("app/web", lab::PROD)], &[]));
    for index in 0..9 {
        let role = if index == 8 { &rare } else { &usual };
        w.prod.create(
            "pods",
            &format!("app/web-{index}"),
            lab::cluster::Cluster::injected_pod("app/web", Some(role)),
        );
    }
    let report = run(&w, "kubectl irsa orphans -o json");
    assert_eq!(report.items(&["verdict"]), ["in-use"; 2]);
    assert_eq!(
        report.json()["items"][1]["evidence"].as_array().unwrap().len(),
        1,
        "{report}"
    );
}
