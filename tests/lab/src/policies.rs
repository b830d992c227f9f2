//! Trust policies for property tests, and the names to try them with.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};

use crate::{DEAD, PROD, trusts};

pub const NAMESPACES: [&str; 5] = ["app", "ops", "team-a", "team-b", "else"];
const NAMES: [&str; 5] = ["web", "api", "vault", "web-2", "else"];
const SUBJECTS: [&str; 9] = [
    "app:web",
    "app:api",
    "ops:web",
    "team-a:vault",
    "app:*",
    "*:vault",
    "team-*:*",
    "app:web*",
    "*",
];
const OPERATORS: [&str; 7] = [
    "StringEquals",
    "StringEquals",
    "StringLike",
    "StringLike",
    "ForAnyValue:StringLike",
    "StringEqualsIfExists",
    "StringNotLike",
];

/// As `namespace/name`. Whatever a generated policy admits in one of [`NAMESPACES`], it admits one of these there.
pub fn names() -> impl Iterator<Item = String> {
    NAMESPACES
        .into_iter()
        .flat_map(|namespace| NAMES.map(|name| format!("{namespace}/{name}")))
}

/// Most are an `Allow` for `prod`.
pub fn statements() -> impl Strategy<Value = Vec<Value>> {
    let parts = (
        select(vec!["Allow", "Allow", "Allow", "Deny"]),
        select(vec![PROD, PROD, PROD, DEAD]),
        select(OPERATORS.to_vec()),
        subsequence(SUBJECTS.to_vec(), 1..=2),
    );
    let statement = parts.prop_map(|(effect, issuer, operator, subjects)| {
        let mut statement = trusts("any/one", issuer);
        statement["Effect"] = json!(effect);
        statement["Condition"] = json!({"StringEquals": {format!("{issuer}:aud"): "sts.amazonaws.com"}});
        statement["Condition"][operator][format!("{issuer}:sub")] = subjects
            .iter()
            .map(|it| format!("system:serviceaccount:{it}"))
            .collect();
        statement
    });
    proptest::collection::vec(statement, 1..=3)
}
