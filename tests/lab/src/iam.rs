//! IAM's evaluation of a policy, for one whole request. It shares no code with the plugins, so each checks the other.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::ACCOUNT;

#[derive(Clone, Debug, Default)]
pub struct Request {
    /// `Federated`, `Service` or `AWS`, and the name. `None` for a permission policy, which has no principal.
    pub principal: Option<(&'static str, String)>,
    pub action: String,
    pub resource: String,
    /// By key, in lower case. A key that is not here is absent.
    pub context: BTreeMap<String, String>,
}

impl Request {
    /// `AssumeRoleWithWebIdentity` on a role of `account`.
    pub fn web_identity(account: &str, issuer: &str, subject: &str, audience: &str) -> Self {
        let claim = |name: &str, value: &str| (format!("{issuer}:{name}").to_lowercase(), value.to_owned());
        Self {
            principal: Some(("Federated", format!("arn:aws:iam::{account}:oidc-provider/{issuer}"))),
            action: "sts:AssumeRoleWithWebIdentity".to_owned(),
            context: [claim("sub", subject), claim("aud", audience)].into(),
            ..Self::default()
        }
    }
}

/// Whether a role of the lab's account admits the usual token of `namespace/name`.
pub fn admits(policy: &Value, issuer: &str, service_account: &str) -> bool {
    let subject = format!("system:serviceaccount:{}", service_account.replace('/', ":"));
    allows(
        policy,
        &Request::web_identity(ACCOUNT, issuer, &subject, "sts.amazonaws.com"),
    )
}

/// Whether the role admits an association of `namespace/name` in `prod`, with its session tags.
pub fn admits_association(policy: &Value, service_account: &str) -> bool {
    let (namespace, name) = service_account.split_once('/').unwrap();
    let cluster = crate::cluster_arn("prod");
    let context = [
        ("aws:requesttag/kubernetes-namespace", namespace),
        ("aws:requesttag/kubernetes-service-account", name),
        ("aws:requesttag/eks-cluster-name", "prod"),
        ("aws:requesttag/eks-cluster-arn", &cluster),
        ("aws:sourcearn", &cluster),
        ("aws:sourceaccount", ACCOUNT),
    ];
    let request = |action: &str| Request {
        principal: Some(("Service", "pods.eks.amazonaws.com".to_owned())),
        action: action.to_owned(),
        context: context.map(|(key, value)| (key.to_owned(), value.to_owned())).into(),
        ..Request::default()
    };
    allows(policy, &request("sts:AssumeRole")) && allows(policy, &request("sts:TagSession"))
}

pub fn allows(policy: &Value, request: &Request) -> bool {
    let effects: Vec<_> = many(&policy["Statement"])
        .into_iter()
        .filter(|it| applies(it, request))
        .map(|it| &it["Effect"])
        .collect();
    !effects.is_empty() && effects.iter().all(|effect| *effect == "Allow")
}

fn applies(statement: &Value, request: &Request) -> bool {
    let has_action = |key: &str| {
        texts(&statement[key])
            .iter()
            .any(|it| like(&it.to_lowercase(), &request.action.to_lowercase()))
    };
    let covers_action = if statement["Action"].is_null() {
        !has_action("NotAction")
    } else {
        has_action("Action")
    };
    let is_addressed = match &request.principal {
        None => texts(&statement["Resource"])
            .iter()
            .any(|pattern| like(pattern, &request.resource)),
        Some((kind, name)) => {
            let names = |block: &Value| {
                *block == "*"
                    || (texts(&block["AWS"]).contains(&"*".to_owned())
                        && (*kind != "Federated" || statement["Effect"] == "Deny"))
                    || texts(&block[kind]).contains(name)
            };
            if statement["Principal"].is_null() {
                !names(&statement["NotPrincipal"])
            } else {
                names(&statement["Principal"])
            }
        }
    };
    let operators = statement["Condition"].as_object().into_iter().flatten();
    let mut conditions = operators.flat_map(|(operator, keys)| {
        keys.as_object()
            .unwrap()
            .iter()
            .map(move |(key, values)| (operator, key, values))
    });
    covers_action
        && is_addressed
        && conditions
            .all(|(operator, key, values)| passes(operator, request.context.get(&key.to_lowercase()), &texts(values)))
}

fn passes(operator: &str, actual: Option<&String>, values: &[String]) -> bool {
    if operator == "Null" {
        return values.contains(&actual.is_none().to_string());
    }
    let is_negated = operator.contains("Not");
    let Some(actual) = actual else {
        return operator.ends_with("IfExists")
            || operator.starts_with("ForAllValues:")
            || (is_negated && !operator.starts_with("ForAnyValue:"));
    };
    let is_match = |value: &String| {
        if operator.contains("Arn") {
            let [patterns, parts] = [value, actual].map(|arn| arn.splitn(6, ':').collect::<Vec<_>>());
            patterns.len() == parts.len() && patterns.iter().zip(parts).all(|(pattern, part)| like(pattern, part))
        } else if operator.contains("Like") {
            like(value, actual)
        } else if operator.contains("IgnoreCase") {
            value.to_lowercase() == actual.to_lowercase()
        } else {
            value == actual
        }
    };
    values.iter().any(is_match) != is_negated
}

fn like(pattern: &str, text: &str) -> bool {
    fn rest_like(pattern: &[u8], text: &[u8]) -> bool {
        match (pattern, text) {
            ([], _) => text.is_empty(),
            ([b'*', rest @ ..], _) => (0..=text.len()).any(|skipped| rest_like(rest, &text[skipped..])),
            ([wanted, rest @ ..], [first, others @ ..]) => {
                (*wanted == b'?' || wanted == first) && rest_like(rest, others)
            }
            (_, []) => false,
        }
    }
    rest_like(pattern.as_bytes(), text.as_bytes())
}

fn many(value: &Value) -> Vec<&Value> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().collect(),
        one => vec![one],
    }
}

fn texts(value: &Value) -> Vec<String> {
    many(value)
        .into_iter()
        .map(|it| it.as_str().map_or_else(|| it.to_string(), str::to_owned))
        .collect()
}
