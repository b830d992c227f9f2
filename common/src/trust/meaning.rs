//! Comparing two policies. IAM reorders what it is given, unwraps lists of one, and spells out account IDs.

use std::collections::BTreeMap;

use serde_json::{Value, json};

/// For trust and permission policies alike. Text that is not JSON equals only itself.
pub fn is_same_policy(first: &str, second: &str) -> bool {
    match (serde_json::from_str(first), serde_json::from_str(second)) {
        (Ok(first), Ok(second)) => canonical("", &first) == canonical("", &second),
        _ => first == second,
    }
}

/// Whatever its `Sid` is.
pub(super) fn is_same_statement(first: &Value, second: &Value) -> bool {
    let plain = |statement: &Value| {
        let mut fields = statement.as_object().cloned().unwrap_or_default();
        fields.remove("Sid");
        canonical("", &fields.into())
    };
    plain(first) == plain(second)
}

/// `key` is the one that `value` stands under.
fn canonical(key: &str, value: &Value) -> Value {
    match value {
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().map(|item| canonical(key, item)).collect();
            items.sort_by_cached_key(Value::to_string);
            items.dedup();
            match <[Value; 1]>::try_from(items) {
                Ok([only]) => only,
                Err(items) => Value::Array(items),
            }
        }
        Value::Object(fields) => {
            let sorted: BTreeMap<_, _> = fields.iter().map(|(key, field)| (key, canonical(key, field))).collect();
            json!(sorted)
        }
        Value::String(principal) if key == "AWS" => json!(account_of_root(principal).unwrap_or(principal)),
        Value::Bool(_) | Value::Number(_) => json!(value.to_string()),
        other => other.clone(),
    }
}

fn account_of_root(principal: &str) -> Option<&str> {
    match principal.split(':').collect::<Vec<_>>()[..] {
        ["arn", _, "iam", "", account, "root"] => Some(account),
        _ => None,
    }
}
