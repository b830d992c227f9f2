//! From a policy's JSON to statements.

use std::borrow::Cow;

use serde_json::Value;

use super::condition::{Condition, Operator};
use super::{Actions, Principal, Statement, TrustPolicy};
use crate::issuer::Issuer;

/// IAM percent-encodes policy documents and the SDK leaves them so. Plain JSON passes unchanged.
pub fn decode_document(text: &str) -> Cow<'_, str> {
    match text.trim_start().starts_with('{') {
        true => Cow::Borrowed(text),
        false => percent_encoding::percent_decode_str(text).decode_utf8_lossy(),
    }
}

impl TrustPolicy {
    /// Never fails: what is not understood makes every answer "cannot tell".
    pub fn parse(text: &str) -> Self {
        let document: Value = serde_json::from_str(text).unwrap_or_default();
        let variables = document["Version"] == "2012-10-17";
        let listed = list(&document["Statement"]);
        let statements: Vec<_> = listed.iter().filter_map(|value| statement(value, variables)).collect();
        Self {
            malformed: statements.len() != listed.len(),
            statements,
            document: text.into(),
        }
    }
}

fn statement(value: &Value, variables: bool) -> Option<Statement> {
    let allows = match value["Effect"].as_str()? {
        "Allow" => true,
        "Deny" => false,
        _ => return None,
    };
    let actions = actions(value)?;
    let web_identity = actions.cover("sts:assumerolewithwebidentity");
    if value.get("NotPrincipal").is_some() {
        return None;
    }
    let conditions = value
        .get("Condition")
        .map_or(Some(Vec::new()), |block| conditions(block, variables))?;
    Some(Statement {
        allows,
        principals: principals(&value["Principal"])?,
        actions,
        web_identity,
        conditions,
    })
}

pub(super) fn actions(statement: &Value) -> Option<Actions> {
    match (statement.get("Action"), statement.get("NotAction")) {
        (Some(patterns), None) => Some(Actions::Only(strings(patterns)?)),
        (None, Some(patterns)) => Some(Actions::AllBut(strings(patterns)?)),
        _ => None,
    }
}

fn principals(value: &Value) -> Option<Vec<Principal>> {
    if value == "*" {
        return Some(vec![Principal::Anyone]);
    }
    let mut principals = Vec::new();
    for (kind, names) in value.as_object()? {
        principals.extend(
            strings(names)?
                .into_iter()
                .map(|name| match Issuer::from_provider_arn(&name) {
                    // `Issuer::parse` forgives a scheme, and STS does not.
                    Some(issuer) if kind == "Federated" && !name.contains("://") => Principal::Provider {
                        issuer,
                        account: name.split(':').nth(4).unwrap_or_default().to_owned(),
                    },
                    _ if name == "*" => Principal::AnyOfAKind,
                    _ => Principal::Other(name),
                }),
        );
    }
    Some(principals)
}

pub(super) fn conditions(block: &Value, variables: bool) -> Option<Vec<Condition>> {
    let mut conditions = Vec::new();
    for (operator, keys) in block.as_object()? {
        for (key, values) in keys.as_object()? {
            let (operator, key) = (Operator::parse(operator), key.to_ascii_lowercase());
            conditions.push(Condition {
                operator,
                key,
                values: strings(values)?,
                variables,
            });
        }
    }
    Some(conditions)
}

/// Every list may be a bare value.
pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

pub(super) fn strings(value: &Value) -> Option<Vec<String>> {
    let text = |value: &Value| match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    };
    list(value).iter().map(text).collect()
}
