//! The trust evaluator, against examples and against a plain reference.

use kubectl_eks_common::issuer::Issuer;
use kubectl_eks_common::service_account::ServiceAccountName;
use kubectl_eks_common::trust::{Answer, Token, TrustPolicy, decode_document};
use lab::{PROD, STAGING, policy, trusts};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};

const WEB: &str = "system:serviceaccount:app:web";
const AUDIENCE: &str = "sts.amazonaws.com";

fn ask<T>(document: &Value, account: &str, question: impl Fn(&TrustPolicy, Token<'_>) -> T) -> T {
    let (issuer, account) = (
        Issuer::parse(PROD).unwrap(),
        ServiceAccountName::parse(account).unwrap(),
    );
    question(
        &TrustPolicy::parse(&document.to_string()),
        Token::injected(&issuer, &account, None),
    )
}

fn with(key: &str, value: Value) -> Value {
    let mut statement = trusts("app/web", PROD);
    statement[key] = value;
    policy(&[statement])
}

fn sub(issuer: &str) -> String {
    format!("{issuer}:sub")
}

#[test]
fn what_is_not_understood_cannot_be_told() {
    for document in [
        json!("not a policy"),
        json!({"Statement": [trusts("app/web", PROD), {"Effect": "Maybe"}]}),
        with("NotPrincipal", json!({"AWS": "x"})),
        with("Principal", json!({"AWS": "*"})),
        with(
            "Condition",
            json!({"ForAnyValue:StringEqualsIfExists": {sub(STAGING): WEB}}),
        ),
        with("Condition", json!({"IpAddress": {"aws:SourceIp": "10.0.0.0/8"}})),
        with("Condition", json!({"StringEquals": {"aws:SourceVpc": "vpc-1"}})),
        with("Condition", json!({"StringEquals": {sub(PROD): "${aws:username}"}})),
    ] {
        assert_eq!(
            ask(&document, "app/web", TrustPolicy::admits),
            Answer::CannotTell,
            "{document}"
        );
        let policy = TrustPolicy::parse(&document.to_string());
        assert!(
            policy.is_malformed() || policy.grants().iter().all(|grant| !grant.sound),
            "{document}"
        );
    }
}

#[test]
fn a_refusal_names_the_slip() {
    let mut denial = trusts("app/web", PROD);
    denial["Effect"] = json!("Deny");
    let dual_stack = PROD.replace("oidc.eks.us-west-2.amazonaws.com", "oidc-eks.us-west-2.api.aws");
    for (document, says) in [
        (policy(&[trusts("app/web", STAGING)]), "another issuer"),
        (policy(&[trusts("app/web", &dual_stack)]), "dual-stack"),
        (policy(&[trusts("app/*", PROD)]), "* under StringEquals"),
        (
            policy(&[trusts("shop/web", PROD)]),
            "another namespace or name: shop/web",
        ),
        (policy(&[trusts("app/web", PROD), denial]), "Deny"),
        (policy(&[lab::trusts_ec2()]), "no OIDC provider"),
        (
            with("Condition", json!({"StringEquals": {format!("{PROD}:aud"): WEB}})),
            "under :aud",
        ),
        (
            with("Condition", json!({"StringEquals": {format!("{PROD}:aud"): "other"}})),
            "audience",
        ),
        (
            with(
                "Condition",
                json!({"StringEquals": {sub(PROD): WEB, sub(STAGING): WEB}}),
            ),
            "two issuers",
        ),
        (
            with("Action", json!("sts:AssumeRole")),
            "does not allow sts:AssumeRoleWithWebIdentity",
        ),
    ] {
        let (answer, why) = ask(&document, "app/web", |policy, token| {
            (policy.admits(token), policy.refusal(token))
        });
        assert!(
            answer == Answer::Deny && why.contains(says),
            "{answer:?}, {why}: {document}"
        );
    }
}

#[test]
fn a_document_is_decoded_exactly_once() {
    assert_eq!(decode_document("%7B%22a+b%2520%22%7D"), r#"{"a+b%20"}"#);
    assert_eq!(decode_document(r#"{"a+b%20"}"#), r#"{"a+b%20"}"#);
}

fn like(pattern: &[u8], text: &[u8]) -> bool {
    match (pattern, text) {
        ([], _) => text.is_empty(),
        ([b'*', rest @ ..], _) => (0..=text.len()).any(|skip| like(rest, &text[skip..])),
        ([first, rest @ ..], [next, after @ ..]) => (*first == b'?' || first == next) && like(rest, after),
        _ => false,
    }
}

fn strings(value: &Value) -> Vec<&str> {
    value.as_array().map_or_else(
        || vec![value.as_str().unwrap()],
        |all| all.iter().flat_map(strings).collect(),
    )
}

/// IAM's rules, written straight down over the JSON.
fn reference(document: &Value, subject: &str) -> bool {
    let holds = |operator: &str, key: &str, values: &Value| {
        let claims = [(sub(PROD), subject), (format!("{PROD}:aud"), AUDIENCE)];
        let Some((_, actual)) = claims.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)) else {
            let negated = operator.contains("Not") && !operator.starts_with("ForAnyValue");
            return negated || operator.ends_with("IfExists") || operator.starts_with("ForAllValues");
        };
        let equal = |value: &&str| match operator {
            _ if operator.contains("Like") => like(value.as_bytes(), actual.as_bytes()),
            _ if operator.contains("IgnoreCase") => value.eq_ignore_ascii_case(actual),
            _ => value == actual,
        };
        strings(values).iter().any(equal) != operator.contains("Not")
    };
    let applies = |statement: &&Value| {
        let mut blocks = statement["Condition"].as_object().unwrap().iter();
        strings(&statement["Principal"]["Federated"])
            .iter()
            .any(|arn| arn.ends_with(PROD))
            && !statement["Action"].as_str().unwrap().ends_with("Role")
            && blocks.all(|(operator, keys)| {
                keys.as_object()
                    .unwrap()
                    .iter()
                    .all(|(key, values)| holds(operator, key, values))
            })
    };
    let effects: Vec<_> = document["Statement"]
        .as_array()
        .unwrap()
        .iter()
        .filter(applies)
        .map(|it| &it["Effect"])
        .collect();
    !effects.is_empty() && effects.iter().all(|effect| *effect == "Allow")
}

fn statements() -> impl Strategy<Value = Value> {
    let operator = "(|ForAnyValue:|ForAllValues:)String(|||Not)(Equals|Like|EqualsIgnoreCase)(||IfExists)";
    let key = select(vec![
        sub(PROD),
        sub(PROD),
        sub(PROD).to_uppercase(),
        format!("{PROD}:aud"),
        sub(STAGING),
    ]);
    let value = r"system:serviceaccount:(app|APP|a\*|\*):(web|api|w\?b|\*b)|sts\.amazonaws\.com|\*";
    let conditions = prop::collection::vec((operator, key, prop::collection::vec(value, 1..3)), 0..3);
    let actions = select(vec![
        "sts:AssumeRoleWithWebIdentity",
        "STS:assumerole*",
        "*",
        "sts:AssumeRole",
    ]);
    (
        select(vec!["Allow", "Allow", "Allow", "Deny"]),
        subsequence(vec![PROD, STAGING], 1..=2),
        actions,
        conditions,
    )
        .prop_map(|(effect, issuers, action, conditions)| {
            let providers: Vec<_> = issuers
                .iter()
                .map(|issuer| format!("arn:aws:iam::1:oidc-provider/{issuer}"))
                .collect();
            let mut statement =
                json!({"Effect": effect, "Principal": {"Federated": providers}, "Action": action, "Condition": {}});
            for (operator, key, values) in conditions {
                statement["Condition"][operator][key] = if values.len() == 1 {
                    json!(values[0])
                } else {
                    json!(values)
                };
            }
            statement
        })
}

proptest! {
    #![proptest_config(lab::seeded(2000))]

    #[test]
    fn the_evaluator_agrees_with_the_reference(statements in prop::collection::vec(statements(), 1..4), account in "(app|ops)/(web|api)") {
        let document = policy(&statements);
        let admitted = reference(&document, &format!("system:serviceaccount:{}", account.replace('/', ":")));
        let answer = ask(&document, &account, TrustPolicy::admits);
        let has_open_rule = document["Statement"].as_array().unwrap().iter().any(|statement| {
            let mut operators = statement["Condition"].as_object().unwrap().iter();
            operators.any(|(name, keys)| name.starts_with("ForAnyValue") && name.ends_with("IfExists") && !keys[sub(STAGING)].is_null())
        });
        if !(has_open_rule && answer == Answer::CannotTell) {
            prop_assert_eq!(answer, if admitted { Answer::Allow } else { Answer::Deny });
        }
        // What `orphans` rests on: nobody gets in whom the grants do not show.
        let shown = ask(&document, &account, |policy, token| {
            policy.grants().iter().any(|grant| grant.issuer == *token.issuer && (grant.open || grant.named.contains(token.account)))
        });
        prop_assert!(shown || !admitted);
    }
}
