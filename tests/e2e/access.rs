//! `kubectl irsa access`.

use lab::iam::admits;
use lab::{PROD, World, trusts, trusts_pod_identity};
use serde_json::{Value, json};

use crate::associations::uncommented;
use crate::{paste_remedy, run, transcript, world};

fn like(pattern: &str) -> Value {
    let mut statement = trusts(pattern, PROD);
    statement["Condition"] = json!({"StringLike": statement["Condition"]["StringEquals"]});
    statement
}

/// Each of these ServiceAccounts in `shop` has the role of its name.
const USERS: [&str; 5] = ["ebs", "tidy", "typo", "vault", "world"];

fn untidy() -> World {
    let w = world();
    let anyone = json!({"Effect": "Allow", "Principal": {"AWS": "*"}, "Action": "sts:AssumeRole"});
    let policies = [
        vec![like("*")],
        vec![trusts("shop/tidy", PROD)],
        vec![trusts("shopp/typo", PROD), trusts("shop/typo", PROD)],
        vec![like("*/vault")],
        vec![trusts("shop/world", PROD), anyone],
    ];
    for (name, statements) in USERS.iter().zip(policies) {
        w.prod
            .service_account(&format!("shop/{name}"), Some(&w.role(name, &statements, &[])));
    }
    w.addon("aws-ebs-csi-driver", Some(&lab::role_arn("ebs")));
    w.association("gone/job", &w.role("job", &[trusts_pod_identity()], &[]));
    w.prod.service_account("sandbox/vault", None);
    w
}

#[test]
fn a_review_of_an_untidy_cluster() {
    let w = untidy();
    w.aws
        .call("iam:DeleteRolePolicy", &[("RoleName", "ebs"), ("PolicyName", "inline")]);
    lab::assert_snapshot!(transcript(
        &w,
        &[
            "kubectl irsa access",
            "kubectl irsa access tidy",
            "kubectl irsa access -n sandbox -o name",
            "kubectl irsa access -n sandbox --action s3:GetObject --resource 'arn:aws:s3:::a+b%20c/1' -o name",
            "kubectl irsa access --action s3:GetObject",
            "kubectl irsa access valut",
        ]
    ));
}

#[test]
fn each_narrowed_policy_ends_its_finding_and_keeps_those_who_have_the_role() {
    let w = untidy();
    let report = run(&w, "kubectl irsa access -o json");
    assert_eq!(report.findings().len(), 5);
    for finding in report.findings() {
        assert!(
            finding["remedy"]
                .as_str()
                .unwrap()
                .lines()
                .all(|line| line.starts_with('#'))
        );
        paste_remedy(&w, &uncommented(&finding["remedy"]), &report);
    }
    assert_eq!(run(&w, "kubectl irsa access -o json").findings(), [] as [Value; 0]);
    for name in USERS {
        assert!(
            admits(&w.trust(name), PROD, &format!("shop/{name}")) && !admits(&w.trust(name), PROD, "sandbox/vault")
        );
    }
}

#[test]
fn a_failed_read_is_a_gap_and_frees_no_name() {
    let w = untidy();
    w.prod.tap.deny(&["list namespaces"]);
    let report = run(&w, "kubectl irsa access typo -o json");
    assert!(
        report.status == 3 && !report.stdout.contains("whose namespace does not exist"),
        "{report}"
    );
    w.aws.tap().deny(&["iam:ListRoles"]);
    assert_eq!(run(&w, "kubectl irsa access").status, 2);
}
