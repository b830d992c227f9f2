//! Whether an AWS service, such as EC2, may assume a role.

use serde_json::{Map, Value, json};

use super::condition::{Condition, glob};
use super::parse::list;
use super::{Answer, Principal, Statement, TrustPolicy};

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServiceCall {
    /// Any of them will do. The first is the one to add.
    pub services: &'static [&'static str],
    /// For Fargate: the ARN of a profile of this cluster, up to and including the slash before the profile's name.
    pub source_arn_start: Option<String>,
}

impl ServiceCall {
    pub fn new(services: &'static [&'static str], source_arn_start: Option<String>) -> Self {
        Self {
            services,
            source_arn_start,
        }
    }

    fn meets(&self, condition: &Condition) -> Answer {
        let is_a_limit = condition.key == "aws:sourcearn" && !condition.is_negated() && !condition.values.is_empty();
        let Some(start) = self
            .source_arn_start
            .as_ref()
            .filter(|_| is_a_limit && !condition.values.iter().any(|it| it.contains("${")))
        else {
            return Answer::CannotTell;
        };
        // The rest of the ARN is not known, so it is enough that a pattern can begin as ours does.
        let may_match = |pattern: &String| {
            pattern
                .char_indices()
                .any(|(at, c)| glob(&pattern[..at + c.len_utf8()], start))
        };
        if condition.values.iter().any(may_match) {
            Answer::CannotTell
        } else {
            Answer::Deny
        }
    }

    fn matches(&self, statement: &Statement) -> Answer {
        let is_addressed = statement.principals.iter().any(|principal| match principal {
            Principal::Anyone | Principal::AnyOfAKind => true,
            Principal::Other(name) => self.services.iter().any(|service| name.eq_ignore_ascii_case(service)),
            Principal::Provider { .. } | Principal::UnusableProvider { .. } => false,
        });
        let applies = Answer::of(is_addressed && statement.actions.cover("sts:assumerole"));
        statement
            .conditions
            .iter()
            .map(|it| self.meets(it))
            .fold(applies, Answer::min)
    }
}

impl TrustPolicy {
    pub fn admits_service(&self, call: &ServiceCall) -> Answer {
        self.decide(|statement| call.matches(statement))
    }

    /// The whole policy with one more statement. `None` where that would not help, or IAM would refuse it.
    pub fn fixed_for_service(&self, call: &ServiceCall) -> Option<Value> {
        if self.may_deny(|statement| call.matches(statement)) || self.deleted_principal().is_some() {
            return None;
        }
        let mut statement =
            json!({"Effect": "Allow", "Principal": {"Service": call.services.first()?}, "Action": "sts:AssumeRole"});
        if let Some(start) = &call.source_arn_start {
            statement["Condition"] = json!({"ArnLike": {"aws:SourceArn": format!("{start}*")}});
        }
        let mut document: Map<String, Value> = serde_json::from_str(&self.document).ok()?;
        let statements = [list(document.get("Statement")?), &[statement]].concat();
        document.insert("Statement".to_owned(), statements.into());
        Some(document.into())
    }
}
