//! The fixed policy admits the ServiceAccount, and nobody new.

use kubectl_eks_common::chain::{self, Question};
use kubectl_eks_common::issuer::Issuer;
use kubectl_eks_common::service_account::ServiceAccountName;
use kubectl_eks_common::trust::{Answer, Token, TrustPolicy};
use lab::{DEAD, PROD, iam, policy, role_arn, trusts, trusts_ec2};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::chain::{inventory, web};

const NAMES: [&str; 6] = [
    "app/web",
    "app/wbe",
    "app/web-1",
    "app/api",
    "other/web",
    "kube-system/default",
];
const AUDIENCES: [&str; 2] = ["sts.amazonaws.com", "other"];

fn fixed(statements: &[Value]) -> Option<Value> {
    let inventory = inventory(&role_arn("web"), statements);
    chain::fixed_policy(&inventory, &inventory.clusters[0], Question::about(&web()))
}

fn with_conditions(conditions: Value) -> Value {
    let mut statement = trusts("app/web", PROD);
    statement["Condition"] = conditions;
    statement
}

fn statement() -> impl Strategy<Value = Value> {
    let pick = |options: &'static [&'static str]| prop::sample::select(options);
    let operator = pick(&[
        "StringEquals",
        "StringLike",
        "StringNotEquals",
        "StringNotLike",
        "StringEqualsIgnoreCase",
        "StringEqualsIfExists",
        "ForAllValues:StringLike",
        "ForAnyValue:StringEquals",
    ]);
    let value = pick(&[
        "system:serviceaccount:app:web",
        "system:serviceaccount:app:wbe",
        "system:serviceaccount:app:*",
        "system:serviceaccount:*:we?",
        "*",
        "sts.amazonaws.com",
        "other",
    ]);
    let condition = (
        operator,
        pick(&[PROD, PROD, DEAD]),
        pick(&["sub", "sub", "SUB", "aud"]),
        prop::collection::vec(value, 1..3),
    );
    let action = pick(&[
        "sts:AssumeRoleWithWebIdentity",
        "sts:AssumeRoleWithWebIdentity",
        "sts:*",
        "sts:AssumeRole",
    ]);
    let parts = (
        pick(&["Allow", "Allow", "Allow", "Deny"]),
        pick(&[PROD, PROD, DEAD]),
        action,
        prop::collection::vec(condition, 0..4),
    );
    parts.prop_map(|(effect, issuer, action, conditions)| {
        let mut statement = trusts("app/web", issuer);
        (statement["Effect"], statement["Action"], statement["Condition"]) = (json!(effect), json!(action), json!({}));
        for (operator, issuer, claim, values) in conditions {
            statement["Condition"][operator][format!("{issuer}:{claim}")] = json!(values);
        }
        statement
    })
}

proptest! {
    #![proptest_config(lab::seeded(2000))]

    #[test]
    fn it_admits_this_service_account_and_changes_nothing_for_any_other(statements in prop::collection::vec(statement(), 1..4)) {
        let before = policy(&statements);
        let Some(after) = fixed(&statements) else {
            prop_assert!(statements.iter().any(|it| it["Effect"] == "Deny" || it["Condition"].to_string().contains("StringNot")));
            return Ok(());
        };
        let parsed = TrustPolicy::parse(&before.to_string());
        for issuer in [PROD, DEAD].map(|issuer| Issuer::parse(issuer).unwrap()) {
            for (name, audience) in NAMES.iter().flat_map(|name| AUDIENCES.map(|audience| (name, audience))) {
                let account = &ServiceAccountName::parse(name).unwrap();
                let token = Token { issuer: &issuer, account, audience: Some(audience) };
                let is_the_one = issuer.as_str() == PROD && *account == web() && audience == AUDIENCES[0];
                let request = iam::Request::web_identity(lab::ACCOUNT, issuer.as_str(), &account.subject(), audience);
                let was_admitted = iam::allows(&before, &request);
                prop_assert_eq!(parsed.admits(token) == Answer::Allow, was_admitted, "{:?}", token);
                prop_assert_eq!(iam::allows(&after, &request), is_the_one || was_admitted, "{:?}", token);
            }
        }
    }
}

#[test]
fn the_other_conditions_of_the_nearest_statement_are_kept() {
    let mut near = trusts("app/wbe", PROD);
    near["Condition"]["StringEquals"]["aws:SourceVpc"] = json!("vpc-1");
    near["Condition"]["IpAddress"] = json!({"aws:SourceIp": ["10.0.0.0/8"]});
    let statements = fixed(&[trusts_ec2(), near.clone()]).unwrap()["Statement"].take();
    let expected: Value = serde_json::from_str(&near["Condition"].to_string().replace("wbe", "web")).unwrap();
    assert_eq!(
        [&statements[0], &statements[1], &statements[2]["Condition"]],
        [&trusts_ec2(), &near, &expected]
    );
}

#[test]
fn a_star_that_matches_nothing_is_dropped_and_never_becomes_a_pattern() {
    let literal = with_conditions(json!({"StringEquals": {format!("{PROD}:sub"): "system:serviceaccount:app:*"}}));
    let statements = fixed(&[literal]).unwrap()["Statement"].take();
    assert_eq!(
        (&statements[0]["Condition"], statements.get(1)),
        (&trusts("app/web", PROD)["Condition"], None)
    );
}

#[test]
fn there_is_none_where_a_deny_or_something_unknown_decides() {
    let mut deny = with_conditions(json!({"StringNotEquals": {"aws:SourceVpc": "vpc-1"}}));
    deny["Effect"] = json!("Deny");
    let mut other_claim = trusts("app/web", DEAD);
    other_claim["Condition"]["StringEquals"][format!("{DEAD}:groups")] = json!("a");
    let ruled_out = json!({"StringLike": {format!("{PROD}:sub"): "system:serviceaccount:app:*"}, "StringNotEquals": {format!("{PROD}:sub"): "system:serviceaccount:app:web"}});
    for statements in [
        vec![with_conditions(ruled_out)],
        vec![trusts("app/wbe", PROD), deny],
        vec![other_claim],
        vec![json!("junk")],
    ] {
        assert_eq!(fixed(&statements), None, "{statements:?}");
    }
}

#[test]
fn for_pod_identity_it_names_the_cluster_the_namespace_and_the_name() {
    let other = json!({
        "Effect": "Allow", "Principal": {"Service": "pods.eks.amazonaws.com"}, "Action": ["sts:AssumeRole", "sts:TagSession"],
        "Condition": {"StringEquals": {"aws:RequestTag/kubernetes-namespace": "other", "aws:SourceOrgId": "o-1"}},
    });
    let inventory = inventory("", &[other]);
    let (name, role) = (
        web(),
        kubectl_eks_common::arn::RoleArn::parse(&role_arn("web")).unwrap(),
    );
    let fixed = chain::fixed_policy(
        &inventory,
        &inventory.clusters[0],
        Question::about(&name).with_pod_identity(&role),
    );
    let conditions = json!({
        "aws:RequestTag/eks-cluster-arn": lab::cluster_arn("prod"),
        "aws:RequestTag/kubernetes-namespace": "app",
        "aws:RequestTag/kubernetes-service-account": "web",
        "aws:SourceOrgId": "o-1",
    });
    assert_eq!(
        fixed.unwrap()["Statement"][1]["Condition"],
        json!({"StringEquals": conditions})
    );
}
