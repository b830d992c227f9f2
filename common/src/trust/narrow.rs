//! A trust policy that admits fewer. These work on the JSON itself, so that all else stays exactly as it is.

use serde_json::{Map, Value, json};

use super::condition::Operator;
use super::meaning::is_same_statement;
use super::parse::list;
use super::written::{Written, is_key_of};
use super::{Breadth, Opening, Session, TrustPolicy};
use crate::arn::Account;
use crate::issuer::Issuer;
use crate::service_account::ServiceAccountName;

impl TrustPolicy {
    /// Each of these openings admits only the names beside it. `None` where that could take away more.
    pub(crate) fn narrowed(
        &self,
        account: &Account,
        issuer: &Issuer,
        changes: &[(&Opening, Vec<&ServiceAccountName>)],
    ) -> Option<Value> {
        let is_for_others_too = |opening: &Opening| {
            let statement = self.statements.get(opening.statement);
            opening.breadth != Breadth::World
                && statement.is_some_and(|it| it.other_principals().any(|name| name == "*"))
        };
        if changes.iter().any(|(opening, _)| is_for_others_too(opening)) {
            return None;
        }
        self.with_each_statement(|index, statement| {
            let Some((opening, kept)) = changes.iter().find(|(opening, _)| opening.statement == index) else {
                return vec![statement.clone()];
            };
            let for_others = Written(statement)
                .without(issuer)
                .filter(|_| opening.breadth != Breadth::World);
            let mut narrow = statement.clone();
            narrow["Principal"] = json!({"Federated": issuer.provider_arn(account)});
            for keys in subject_lists(&mut narrow) {
                keys.retain(|key, _| !is_subject_key(key, issuer));
            }
            narrow["Condition"]["StringEquals"][format!("{issuer}:sub")] = kept.iter().map(|it| it.subject()).collect();
            if let Some(operators) = narrow["Condition"].as_object_mut() {
                operators.retain(|_, keys| *keys != json!({}));
            }
            if let Some(fields) = narrow.as_object_mut().filter(|_| for_others.is_some()) {
                fields.shift_remove("Sid");
            }
            for_others
                .into_iter()
                .chain((!kept.is_empty()).then_some(narrow))
                .collect()
        })
    }

    /// Whether an `Allow` for this issuer spells out the subject. A pattern does not count.
    pub(crate) fn lists_subject(&self, issuer: &Issuer, name: &ServiceAccountName) -> bool {
        let of_issuer = self.allowing().filter(|it| it.issuers().any(|own| own == issuer));
        let mut limits = of_issuer
            .flat_map(|it| &it.conditions)
            .filter(|it| it.limits_subject(issuer));
        limits.any(|it| it.named_accounts().any(|named| named == *name))
    }

    /// With the subject out of each such list. A statement for nobody else of this issuer loses the provider.
    pub(crate) fn without_subject(&self, issuer: &Issuer, name: &ServiceAccountName) -> Option<Value> {
        let subject = name.subject();
        self.with_each_statement(|index, statement| {
            let parsed = &self.statements[index];
            if !parsed.allows || parsed.issuers().all(|it| it != issuer) {
                return vec![statement.clone()];
            }
            let mut shorter = statement.clone();
            for (_, values) in subject_lists(&mut shorter)
                .flatten()
                .filter(|(key, _)| is_subject_key(key, issuer))
            {
                let is_another = |it: &&Value| !it.as_str().is_some_and(|text| text.eq_ignore_ascii_case(&subject));
                let others: Vec<_> = list(values).iter().filter(is_another).cloned().collect();
                if others.is_empty() {
                    return Vec::from_iter(Written(statement).without(issuer));
                }
                if others.len() < list(values).len() {
                    *values = others.into();
                }
            }
            vec![shorter]
        })
    }

    /// Without the statement that [`TrustPolicy::extended_to`] adds. `None` if it has none.
    pub(crate) fn without_session(&self, session: &Session<'_>) -> Option<Value> {
        let added = Self::parse(r#"{"Statement": []}"#).extended_to(session, None)?;
        self.with_each_statement(|_, statement| {
            Vec::from_iter((!is_same_statement(statement, &added["Statement"][0])).then(|| statement.clone()))
        })
    }

    /// `None` if nothing changes, or if IAM would refuse the result.
    fn with_each_statement(&self, change: impl Fn(usize, &Value) -> Vec<Value>) -> Option<Value> {
        if self.malformed || self.deleted_principal().is_some() {
            return None;
        }
        let mut document: Map<String, Value> = serde_json::from_str(&self.document).ok()?;
        let before = list(document.get("Statement")?);
        let after: Vec<_> = before
            .iter()
            .enumerate()
            .flat_map(|(index, it)| change(index, it))
            .collect();
        if after == before || !after.iter().any(|it| Written(it).allows()) {
            return None;
        }
        document.insert("Statement".to_owned(), after.into());
        Some(document.into())
    }
}

/// The keys under each operator that lists what passes.
fn subject_lists(statement: &mut Value) -> impl Iterator<Item = &mut Map<String, Value>> {
    let operators = statement
        .get_mut("Condition")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten();
    let listing = operators.filter(|(name, _)| Operator::parse(name).is_some_and(Operator::is_a_list_of_what_passes));
    listing.filter_map(|(_, keys)| keys.as_object_mut())
}

fn is_subject_key(key: &str, issuer: &Issuer) -> bool {
    is_key_of(key, issuer) && key.to_ascii_lowercase().ends_with(":sub")
}
