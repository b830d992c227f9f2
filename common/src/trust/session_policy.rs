//! What an association's own policy leaves of a role's rights. IAM's simulator cannot be given such a policy.

use serde_json::Value;

use super::Answer;
use super::condition::{Condition, glob};
use super::parse::{actions, conditions, list, strings};

/// One call that a pod would make.
pub(crate) struct Call<'a> {
    pub action: &'a str,
    pub resource: Option<&'a str>,
    /// The condition keys whose values are known.
    pub context: &'a [(String, String)],
}

impl Call<'_> {
    pub fn answer_of(&self, policy: &str) -> Answer {
        let document: Value = serde_json::from_str(policy).unwrap_or_default();
        let statements = list(&document["Statement"]);
        let matching = |effect: &str| {
            let of_effect = statements.iter().filter(|it| it["Effect"] == effect);
            of_effect
                .map(|it| self.matches(it).unwrap_or(Answer::CannotTell))
                .fold(Answer::Deny, Answer::max)
        };
        if document["Statement"].is_null() {
            Answer::CannotTell
        } else {
            matching("Allow").min(matching("Deny").not())
        }
    }

    /// `None` for a statement that is not understood.
    fn matches(&self, statement: &Value) -> Option<Answer> {
        let has_action = Answer::of(actions(statement)?.cover(&self.action.to_ascii_lowercase()));
        let has_resource = match statement.get("NotResource") {
            Some(patterns) => self.is_among(&strings(patterns)?).not(),
            None => self.is_among(&strings(&statement["Resource"])?),
        };
        let conditions = statement
            .get("Condition")
            .map_or(Some(Vec::new()), |block| conditions(block, true))?;
        Some(
            conditions
                .iter()
                .map(|it| self.meets(it))
                .fold(has_action.min(has_resource), Answer::min),
        )
    }

    fn is_among(&self, patterns: &[String]) -> Answer {
        let fits = |pattern: &String| match self.resource {
            _ if pattern == "*" => Answer::Allow,
            Some(resource) if !pattern.contains("${") => Answer::of(glob(pattern, resource)),
            _ => Answer::CannotTell,
        };
        patterns.iter().map(fits).fold(Answer::Deny, Answer::max)
    }

    fn meets(&self, condition: &Condition) -> Answer {
        let known = self
            .context
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(&condition.key));
        known.map_or(Answer::CannotTell, |(_, value)| condition.holds_for(Some(value)))
    }
}

#[test]
fn only_what_it_allows_is_left() {
    let policy = r#"{"Statement": [
        {"Effect": "Allow", "Action": "s3:Get*", "Resource": "arn:aws:s3:::a/*"},
        {"Effect": "Allow", "Action": "sqs:*", "Resource": "*", "Condition": {"StringEquals": {"aws:SourceVpc": "v"}}},
        {"Effect": "Deny", "NotAction": "sqs:*", "Resource": "arn:aws:s3:::a/secret"}]}"#;
    for (action, resource, expected) in [
        ("s3:GetObject", Some("arn:aws:s3:::a/1"), Answer::Allow),
        ("s3:GetObject", Some("arn:aws:s3:::b/1"), Answer::Deny),
        ("s3:GetObject", Some("arn:aws:s3:::a/secret"), Answer::Deny),
        ("s3:GetObject", None, Answer::CannotTell),
        ("s3:PutObject", None, Answer::Deny),
        ("sqs:SendMessage", None, Answer::CannotTell),
    ] {
        let call = Call {
            action,
            resource,
            context: &[],
        };
        assert_eq!(
            [call.answer_of(policy), call.answer_of("{")],
            [expected, Answer::CannotTell],
            "{action} {resource:?}"
        );
    }
}
