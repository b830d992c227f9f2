//! Carrying grants over and taking them away, judged by the lab's own evaluator.

use kubectl_eks_common::arn::Account;
use kubectl_eks_common::issuer::Issuer;
use kubectl_eks_common::trust::{Transferred, TrustPolicy, Unsupported};
use lab::{ACCOUNT, DEAD, PROD, STAGING, iam, policy, role_arn, trusts, trusts_ec2};
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::chain::inventory;

const SUBJECTS: [&str; 6] = [
    "app:web",
    "app:api",
    "app:web-1",
    "other:web",
    "other:api",
    "kube-system:default",
];

fn account() -> Account {
    inventory(&role_arn("web"), &[]).home.id
}

fn issuer(text: &str) -> Issuer {
    Issuer::parse(text).unwrap()
}

fn carry(before: &Value) -> Result<Transferred, Unsupported> {
    TrustPolicy::parse(&before.to_string()).carried_over(&account(), &issuer(DEAD), &issuer(PROD))
}

fn drop_dead(before: &Value) -> Result<Transferred, Unsupported> {
    TrustPolicy::parse(&before.to_string()).without_issuer(&issuer(DEAD))
}

/// The answer to each token of an issuer.
fn answers(policy: &Value, issuer: &str) -> Vec<bool> {
    let tokens = SUBJECTS
        .iter()
        .flat_map(|subject| ["sts.amazonaws.com", "other"].map(|audience| (subject, audience)));
    let request = |(subject, audience)| {
        iam::Request::web_identity(ACCOUNT, issuer, &format!("system:serviceaccount:{subject}"), audience)
    };
    tokens.map(|token| iam::allows(policy, &request(token))).collect()
}

fn answers_to_bystanders(policy: &Value) -> Vec<bool> {
    let others = [("Service", "ec2.amazonaws.com".to_owned()), ("AWS", role_arn("admin"))];
    let request = |principal| iam::Request {
        principal: Some(principal),
        action: "sts:AssumeRole".to_owned(),
        ..iam::Request::default()
    };
    let others = others.map(|principal| iam::allows(policy, &request(principal)));
    [answers(policy, STAGING), others.to_vec()].concat()
}

fn statement() -> impl Strategy<Value = Value> {
    let pick = |options: &'static [&'static str]| prop::sample::select(options);
    let operator = pick(&[
        "StringEquals",
        "StringEquals",
        "StringLike",
        "StringLike",
        "StringNotEquals",
        "StringNotLike",
        "StringEqualsIgnoreCase",
        "StringNotEqualsIgnoreCase",
        "StringEqualsIfExists",
        "StringNotLikeIfExists",
        "ForAllValues:StringLike",
        "ForAnyValue:StringEquals",
        "ForAnyValue:StringNotEquals",
        "Null",
    ]);
    let value = pick(&[
        "system:serviceaccount:app:web",
        "system:serviceaccount:app:api",
        "system:serviceaccount:APP:web",
        "system:serviceaccount:other:web",
        "system:serviceaccount:app:*",
        "system:serviceaccount:*:we?",
        "*",
        "sts.amazonaws.com",
        "true",
        "false",
    ]);
    let key = (
        prop::option::weighted(0.1, pick(&[PROD, DEAD, STAGING])),
        pick(&["sub", "sub", "sub", "SUB", "aud"]),
        prop::bool::weighted(0.2),
    );
    let conditions = prop::collection::vec((operator, key, prop::collection::vec(value, 1..3)), 0..3);
    let action = pick(&[
        "sts:AssumeRoleWithWebIdentity",
        "sts:AssumeRoleWithWebIdentity",
        "sts:*",
        "sts:AssumeRole",
    ]);
    let issuers = prop::collection::vec(pick(&[DEAD, DEAD, PROD, STAGING]), 1..3);
    (
        pick(&["Allow", "Allow", "Allow", "Deny"]),
        issuers,
        action,
        conditions,
        0..30,
    )
        .prop_map(|(effect, issuers, action, conditions, oddity)| {
            let providers: Vec<_> = issuers.iter().map(|it| issuer(it).provider_arn(&account())).collect();
            let mut statement = json!({"Effect": effect, "Action": action, "Principal": {"Federated": providers}});
            for (operator, (other, claim, is_upper), values) in conditions {
                let key = format!("{}:{claim}", other.unwrap_or(issuers[0]));
                statement["Condition"][operator][if is_upper { key.to_uppercase() } else { key }] = json!(values);
            }
            match oddity {
                0 => statement["Principal"] = json!("*"),
                1 => statement["NotPrincipal"] = statement.as_object_mut().unwrap().remove("Principal").unwrap(),
                2 => statement["NotAction"] = statement.as_object_mut().unwrap().remove("Action").unwrap(),
                3 | 4 => statement["Principal"]["Service"] = json!("ec2.amazonaws.com"),
                5 => statement = trusts_ec2(),
                _ => {}
            }
            statement
        })
}

/// `check` says whether the policy was changed. Enough must be, or blocking every role would pass.
fn for_generated_policies(check: impl Fn(&Value) -> Result<bool, TestCaseError>) {
    let changed = std::cell::Cell::new(0);
    let case = |statements: Vec<Value>| {
        changed.set(changed.get() + usize::from(check(&policy(&statements))?));
        Ok(())
    };
    TestRunner::new(lab::seeded(3000))
        .run(&prop::collection::vec(statement(), 1..5), case)
        .unwrap();
    assert!(changed.get() > 900, "{changed:?}");
}

#[test]
fn afterwards_this_cluster_admits_whom_either_did_and_no_other_principal_changes() {
    for_generated_policies(|before| {
        let Ok(Transferred {
            policy: after,
            is_changed,
            ..
        }) = carry(before)
        else {
            return Ok(false);
        };
        let either: Vec<_> = answers(before, PROD)
            .iter()
            .zip(answers(before, DEAD))
            .map(|(here, old)| *here || old)
            .collect();
        prop_assert_eq!(answers(&after, PROD), either);
        prop_assert_eq!(answers(&after, DEAD), answers(before, DEAD));
        prop_assert_eq!(answers_to_bystanders(&after), answers_to_bystanders(before));
        prop_assert_eq!(carry(&after).map(|again| again.is_changed), Ok(false));
        Ok(is_changed)
    });
}

#[test]
fn a_dropped_issuer_admits_nobody_and_no_other_principal_changes() {
    for_generated_policies(|before| {
        let Ok(Transferred {
            policy: after,
            is_changed,
            ..
        }) = drop_dead(before)
        else {
            return Ok(false);
        };
        prop_assert!(!is_changed || !answers(&after, DEAD).contains(&true));
        prop_assert_eq!(answers(&after, PROD), answers(before, PROD));
        prop_assert_eq!(answers_to_bystanders(&after), answers_to_bystanders(before));
        Ok(is_changed)
    });
}

#[test]
fn what_is_not_understood_is_kept() {
    let mut old = trusts("app/web", DEAD);
    old["Condition"]["FutureOperator"] = json!({"aws:Future": [1, true]});
    let strange =
        json!({"Effect": "Allow", "Principal": {"CanonicalUser": "79a5"}, "Action": "sts:SetContext", "Future": {}});
    let before = json!({"Id": "kept", "Version": "2012-10-17", "Statement": [old, strange]});

    let after = drop_dead(&carry(&before).unwrap().policy).unwrap().policy;
    assert_eq!((&after["Id"], &after["Statement"][0]), (&before["Id"], &strange));
    assert_eq!(
        after["Statement"][1]["Condition"]["FutureOperator"],
        old["Condition"]["FutureOperator"]
    );
}
