//! One statement, as it was written.

use serde_json::{Map, Value, json};

use super::condition::{Operator, Test, glob};
use super::meaning::is_same_statement;
use super::parse::list;
use super::transfer::Unsupported;
use crate::arn::Account;
use crate::issuer::Issuer;
use crate::service_account::SUBJECT_PREFIX;

pub(super) struct Written<'a>(pub &'a Value);

fn texts(value: &Value) -> impl Iterator<Item = &str> {
    list(value).iter().filter_map(Value::as_str)
}

/// The issuer in a key such as `ISSUER:sub`. Only an issuer has a dot in that place.
fn issuer_of_key(key: &str) -> Option<&str> {
    key.rsplit_once(':')
        .map(|(issuer, _)| issuer)
        .filter(|issuer| issuer.contains('.'))
}

pub(super) fn is_key_of(key: &str, issuer: &Issuer) -> bool {
    issuer_of_key(key).is_some_and(|own| own.eq_ignore_ascii_case(issuer.as_str()))
}

/// Also with something in front of the issuer, and under an EKS issuer's other host.
fn names(text: &str, issuer: &Issuer) -> bool {
    let bare = text.rsplit_once("oidc-provider/").map_or(text, |(_, rest)| rest);
    Issuer::parse(bare).is_some_and(|it| it.same_cluster(issuer))
}

impl<'a> Written<'a> {
    pub fn allows(&self) -> bool {
        self.0["Effect"] == "Allow"
    }

    pub fn covers_web_identity(&self) -> bool {
        let has_it =
            |key: &str| texts(&self.0[key]).any(|it| glob(&it.to_ascii_lowercase(), "sts:assumerolewithwebidentity"));
        if self.0["NotAction"].is_null() {
            has_it("Action")
        } else {
            !has_it("NotAction")
        }
    }

    fn principals(&self) -> impl Iterator<Item = &'a str> {
        let kinds = self.0["Principal"].as_object().into_iter().flat_map(Map::values);
        kinds.flat_map(texts).chain(self.0["Principal"].as_str())
    }

    /// Each is an operator, a key and its values.
    fn conditions(&self) -> impl Iterator<Item = (&'a String, &'a String, &'a Value)> {
        let operators = self.0["Condition"].as_object().into_iter().flatten();
        operators.flat_map(|(operator, keys)| {
            keys.as_object()
                .into_iter()
                .flatten()
                .map(move |(key, values)| (operator, key, values))
        })
    }

    pub fn has_any_principal(&self) -> bool {
        !self.0["NotPrincipal"].is_null() || self.principals().any(|name| name == "*")
    }

    pub fn has_issuer_keys(&self) -> bool {
        self.conditions().any(|(_, key, _)| issuer_of_key(key).is_some())
    }

    pub fn has_variables(&self) -> bool {
        self.conditions()
            .any(|(_, _, values)| texts(values).any(|it| it.contains("${")))
    }

    pub fn trusts_provider(&self, account: &Account, issuer: &Issuer) -> bool {
        texts(&self.0["Principal"]["Federated"]).any(|name| name == issuer.provider_arn(account))
    }

    pub fn is_addressed_to(&self, issuer: &Issuer) -> bool {
        self.has_any_principal() || self.principals().any(|name| names(name, issuer))
    }

    pub fn is_about(&self, issuer: &Issuer) -> bool {
        let mut excluded = self.0["NotPrincipal"]
            .as_object()
            .into_iter()
            .flat_map(Map::values)
            .flat_map(texts);
        self.principals().any(|name| names(name, issuer))
            || excluded.any(|name| names(name, issuer))
            || self
                .conditions()
                .any(|(_, key, _)| issuer_of_key(key).is_some_and(|own| names(own, issuer)))
    }

    /// Anywhere in its text.
    pub fn mentions(&self, issuer: &Issuer) -> bool {
        has_text(self.0, issuer)
    }

    /// The same statement for `new` alone. Every key is renamed: a token has no keys of another issuer, so a negated
    /// or `IfExists` condition that was left on one would pass for everyone.
    pub fn twin(&self, account: &Account, old: &Issuer, new: &Issuer) -> Result<Value, Unsupported> {
        if self.has_any_principal() {
            return Err(Unsupported::AnyPrincipal);
        }
        if !self.trusts_provider(account, old) {
            return Err(Unsupported::OtherPrincipal);
        }

        let mut twin = self.0.clone();
        twin["Principal"] = json!({"Federated": new.provider_arn(account)});
        let mut conditions = json!({});
        for (operator, key, values) in self.conditions() {
            if has_text(values, old) || has_text(values, new) {
                return Err(Unsupported::IssuerInValue);
            }
            let key = match key.rsplit_once(':') {
                Some((_, claim)) if is_key_of(key, old) => format!("{new}:{claim}"),
                // No token of `old` has that key, so it has passed them all.
                _ if issuer_of_key(key).is_some()
                    && self.is_limited_by_subject(old)
                    && Operator::parse(operator).is_some_and(Operator::is_an_optional_list) =>
                {
                    continue;
                }
                _ if issuer_of_key(key).is_some() => return Err(Unsupported::MixedKeys),
                _ => key.clone(),
            };
            // Two spellings of one key would become one, and lose a condition.
            if !std::mem::replace(&mut conditions[operator][key], values.clone()).is_null() {
                return Err(Unsupported::MixedKeys);
            }
        }
        if self.conditions().next().is_some() {
            twin["Condition"] = conditions;
        }
        Ok(twin)
    }

    /// `None` if it is for nobody else.
    pub fn without(&self, issuer: &Issuer) -> Option<Value> {
        if self.has_any_principal() {
            let needs_its_key = |(operator, key, _): (&String, &String, _)| {
                is_key_of(key, issuer) && Operator::parse(operator).is_some_and(Operator::needs_the_key)
            };
            return (!self.conditions().any(needs_its_key)).then(|| self.0.clone());
        }
        if !self.principals().any(|name| names(name, issuer)) {
            return Some(self.0.clone());
        }

        let mut kinds = self.0["Principal"].as_object().cloned().unwrap_or_default();
        kinds.retain(|_, listed| {
            let others: Vec<_> = list(listed)
                .iter()
                .filter(|it| !it.as_str().is_some_and(|name| names(name, issuer)))
                .cloned()
                .collect();
            if others.len() < list(listed).len() {
                *listed = others.clone().into();
            }
            !others.is_empty()
        });
        let mut rest = self.0.clone();
        rest["Principal"] = kinds.clone().into();
        (!kinds.is_empty()).then_some(rest)
    }

    /// For each condition that only its values pass, those values as patterns. A subject must pass them all.
    fn limits(&self, issuer: &Issuer) -> impl Iterator<Item = Vec<String>> {
        self.conditions().filter_map(move |(operator, key, values)| {
            let is_on_subject = is_key_of(key, issuer) && key.to_ascii_lowercase().ends_with(":sub");
            let test = Operator::parse(operator)
                .filter(|it| is_on_subject && it.is_a_list_of_what_passes())?
                .test;
            let pattern = |value: &str| match test {
                _ if value.contains("${") => "*".to_owned(),
                Test::Like => value.to_owned(),
                Test::EqualsIgnoreCase => value.to_ascii_lowercase().replace(['*', '?'], LITERAL),
                _ => value.replace(['*', '?'], LITERAL),
            };
            Some(texts(values).map(pattern).collect())
        })
    }

    fn is_limited_by_subject(&self, issuer: &Issuer) -> bool {
        self.limits(issuer).next().is_some()
    }

    /// `None` where nothing limits the subject.
    pub fn subjects(&self, issuer: &Issuer) -> Option<Vec<String>> {
        self.limits(issuer)
            .min_by_key(|patterns| patterns.iter().any(|it| it.contains(['*', '?'])))
    }

    /// False only where that is certain.
    pub fn may_share_a_subject(&self, other: &Self, issuer: &Issuer) -> bool {
        self.limits(issuer).all(|ours| {
            other
                .limits(issuer)
                .all(|theirs| ours.iter().any(|a| theirs.iter().any(|b| may_overlap(a, b))))
        })
    }

    pub fn is_open_to_every_namespace(&self, issuer: &Issuer) -> bool {
        !self
            .limits(issuer)
            .any(|patterns| patterns.iter().all(|it| limits_namespace(it)))
    }

    /// `shop/api`, `Deny shop/guest`, `everyone`.
    fn gist(&self) -> String {
        let issuer = self.principals().find_map(Issuer::from_provider_arn);
        let whom = match issuer.map(|issuer| self.subjects(&issuer)) {
            Some(Some(subjects)) => subjects
                .iter()
                .map(|it| super::Refusal::plain_subject(&it.replace(LITERAL, "*")))
                .collect::<Vec<_>>()
                .join(","),
            Some(None) => "everyone".to_owned(),
            None => self.principals().collect::<Vec<_>>().join(","),
        };
        if self.allows() { whom } else { format!("Deny {whom}") }
    }
}

/// Stands for a `*` or `?` that is no wildcard. No subject has it.
const LITERAL: &str = "∗";

fn has_text(value: &Value, issuer: &Issuer) -> bool {
    value
        .to_string()
        .to_ascii_lowercase()
        .contains(&issuer.as_str().to_ascii_lowercase())
}

fn may_overlap(first: &str, second: &str) -> bool {
    let fixed_start = |pattern: &'_ str| pattern.find(['*', '?']).map(|end| pattern[..end].to_owned());
    match (fixed_start(first), fixed_start(second)) {
        (Some(first), Some(second)) => first.starts_with(&second) || second.starts_with(&first),
        (Some(_), None) => glob(first, second),
        (None, _) => glob(second, first),
    }
}

/// A `*` also matches the colon after the namespace.
fn limits_namespace(pattern: &str) -> bool {
    let is_wild = |c: char| c == '*' || c == '?';
    let Some(rest) = pattern.strip_prefix(SUBJECT_PREFIX) else {
        return !pattern.contains(is_wild);
    };
    !rest.starts_with(is_wild)
        || rest
            .split_once(':')
            .is_some_and(|(namespace, _)| !namespace.chars().all(is_wild))
}

/// One statement that a change adds or removes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DiffLine {
    pub is_added: bool,
    pub statement: Value,
    /// Whom it is about, in a few words.
    pub gist: String,
}

/// The removed statements, then the added ones.
pub fn diff(before: &Value, after: &Value) -> Vec<DiffLine> {
    let only_in = |one: &Value, other: &Value, is_added| {
        let lacking = list(&one["Statement"]).iter().filter(|it| {
            !list(&other["Statement"])
                .iter()
                .any(|other| is_same_statement(it, other))
        });
        lacking
            .map(|it| DiffLine {
                is_added,
                statement: it.clone(),
                gist: Written(it).gist(),
            })
            .collect::<Vec<_>>()
    };
    [only_in(before, after, false), only_in(after, before, true)].concat()
}
