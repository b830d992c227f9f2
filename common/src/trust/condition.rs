//! One operator and key of a statement's `Condition`.

use wildmatch::WildMatch;

use super::{Answer, Token};
use crate::arn::RoleArn;
use crate::issuer::Issuer;
use crate::service_account::ServiceAccountName;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Condition {
    /// `None` for an operator that is not known here.
    pub operator: Option<Operator>,
    /// In lower case, as keys ignore it.
    pub key: String,
    pub values: Vec<String>,
    /// `${…}` in a value is a policy variable, not text.
    pub variables: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Operator {
    pub test: Test,
    negated: bool,
    /// Whether a request passes that does not have the key.
    when_absent: Answer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Test {
    Equals,
    EqualsIgnoreCase,
    Like,
    /// Both of IAM's ARN operators take patterns.
    Arn,
    Null,
}

impl Operator {
    pub fn parse(text: &str) -> Option<Self> {
        let (set, rest) = text.split_once(':').unwrap_or(("", text));
        let base = rest.strip_suffix("IfExists").unwrap_or(rest);
        let (test, negated) = match base {
            "StringEquals" => (Test::Equals, false),
            "StringNotEquals" => (Test::Equals, true),
            "StringEqualsIgnoreCase" => (Test::EqualsIgnoreCase, false),
            "StringNotEqualsIgnoreCase" => (Test::EqualsIgnoreCase, true),
            "StringLike" => (Test::Like, false),
            "StringNotLike" => (Test::Like, true),
            "ArnEquals" | "ArnLike" => (Test::Arn, false),
            "ArnNotEquals" | "ArnNotLike" => (Test::Arn, true),
            "Null" if text == base => (Test::Null, false),
            _ => return None,
        };
        let if_exists = base != rest;
        let when_absent = match set {
            "" => Answer::of(negated || if_exists),
            // AWS has one rule for the prefix and one for the suffix, and they conflict.
            "ForAnyValue" if if_exists => Answer::CannotTell,
            "ForAnyValue" => Answer::Deny,
            "ForAllValues" => Answer::Allow,
            _ => return None,
        };
        Some(Self {
            test,
            negated,
            when_absent,
        })
    }
}

impl Operator {
    pub fn needs_the_key(self) -> bool {
        self.when_absent == Answer::Deny && self.test != Test::Null
    }

    /// A list with `IfExists`, which is how one statement serves several issuers.
    pub fn is_an_optional_list(self) -> bool {
        self.is_a_list_of_what_passes() && self.when_absent == Answer::Allow
    }

    /// For a key that the request has.
    pub fn is_a_list_of_what_passes(self) -> bool {
        !self.negated && ![Test::Null, Test::Arn].contains(&self.test)
    }
}

impl Condition {
    /// The issuer and the claim (`sub` or `aud`) that the key names.
    pub fn claim(&self) -> Option<(&str, &str)> {
        let (issuer, claim) = self.key.rsplit_once(':')?;
        (issuer.contains(['.', '/']) && matches!(claim, "sub" | "aud")).then_some((issuer, claim))
    }

    pub fn is_on(&self, issuer: &Issuer, claim: &str) -> bool {
        self.key
            .rsplit_once(':')
            .is_some_and(|key| key.1 == claim && key.0.eq_ignore_ascii_case(issuer.as_str()))
    }

    /// Rightly spelt or not.
    pub fn key_mentions(&self, issuer: &Issuer) -> bool {
        let issuer = issuer.without_final_slash().to_ascii_lowercase();
        let rest = self
            .key
            .split_once(&issuer)
            .map(|(_, rest)| rest.trim_start_matches('/'));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
    }

    /// The mistake of leaving out the claim. No request has such a key.
    pub fn is_bare_issuer(key: &str, issuer: &Issuer) -> bool {
        let issuer = issuer.without_final_slash().to_ascii_lowercase();
        key.trim_end_matches(['/', ':']).ends_with(&issuer)
    }

    pub fn is_understood(&self) -> bool {
        let is_for_text = self.operator.is_some() && !self.uses(Test::Arn);
        is_for_text && self.claim().is_some() && !self.values.iter().any(|value| self.is_variable(value))
    }

    /// Whether it lets only the listed subjects pass.
    pub fn limits_subject(&self, issuer: &Issuer) -> bool {
        self.is_on(issuer, "sub") && self.operator.is_some_and(Operator::is_a_list_of_what_passes)
    }

    pub fn is_negated(&self) -> bool {
        self.operator.is_some_and(|operator| operator.negated)
    }

    pub fn uses(&self, test: Test) -> bool {
        self.operator.is_some_and(|operator| operator.test == test)
    }

    /// Whether a value must pass this test, and not fail it.
    pub fn requires(&self, test: Test) -> bool {
        self.operator
            .is_some_and(|operator| operator.test == test && !operator.negated)
    }

    pub fn has_pattern(&self) -> bool {
        self.uses(Test::Like) && self.values.iter().any(|value| value.contains(['*', '?']))
    }

    pub fn named_accounts(&self) -> impl Iterator<Item = ServiceAccountName> {
        self.values
            .iter()
            .filter_map(|value| match self.uses(Test::EqualsIgnoreCase) {
                true => ServiceAccountName::from_subject(&value.to_ascii_lowercase()),
                false => ServiceAccountName::from_subject(value),
            })
    }

    /// `in_allow` settles an open audience in the token's favour.
    pub fn holds(&self, token: Token<'_>, in_allow: bool) -> Answer {
        let Some(operator) = self.operator.filter(|operator| operator.test != Test::Arn) else {
            return Answer::CannotTell;
        };
        let subject = token.account.subject();
        let actual = if self.is_on(token.issuer, "sub") {
            Some(subject.as_str())
        } else if self.is_on(token.issuer, "aud") {
            if token.audience.is_none() && operator.test != Test::Null {
                return Answer::of(in_allow && !self.has_subject_for_audience());
            }
            token.audience.or(Some(""))
        } else if self.claim().is_some() || Self::is_bare_issuer(&self.key, token.issuer) {
            None
        } else {
            return Answer::CannotTell;
        };
        self.holds_for(actual)
    }

    /// `actual` is the request's value for the key, if it has one.
    pub fn holds_for(&self, actual: Option<&str>) -> Answer {
        let Some(operator) = self.operator else {
            return Answer::CannotTell;
        };
        if actual.is_none() && operator.test != Test::Null {
            return operator.when_absent;
        }
        let answers = self
            .values
            .iter()
            .map(|value| self.compare(operator.test, value, actual));
        let any = answers.max().unwrap_or(Answer::CannotTell);
        if operator.negated { any.not() } else { any }
    }

    /// Whether it lets no caller pass but this role.
    pub fn admits_only(&self, role: &RoleArn) -> bool {
        let is_strict = self.operator.is_some_and(|it| !it.negated && it.needs_the_key());
        let is_the_role = |value: &String| RoleArn::parse(value).is_some_and(|arn| arn.same_role(role));
        is_strict && self.key == "aws:principalarn" && self.values.iter().all(is_the_role)
    }

    /// The mistake of writing the subject under `:aud`, which no webhook's token has.
    pub fn has_subject_for_audience(&self) -> bool {
        let positive = self.operator.is_some_and(|operator| !operator.negated);
        positive
            && self.key.ends_with(":aud")
            && self.values.iter().all(|value| value.starts_with(super::SUBJECT_PREFIX))
    }

    fn compare(&self, test: Test, value: &str, actual: Option<&str>) -> Answer {
        if self.is_variable(value) {
            return Answer::CannotTell;
        }
        let text = actual.unwrap_or_default();
        match test {
            Test::Equals => Answer::of(value == text),
            Test::EqualsIgnoreCase => Answer::of(value.eq_ignore_ascii_case(text)),
            Test::Like => Answer::of(glob(value, text)),
            Test::Arn => arn_like(value, text),
            Test::Null => value.parse().map_or(Answer::CannotTell, |absent: bool| {
                Answer::of(absent == actual.is_none())
            }),
        }
    }

    fn is_variable(&self, value: &str) -> bool {
        self.variables && value.contains("${")
    }
}

/// Each of an ARN's six parts is compared alone, so a `*` does not cross the colons between them.
fn arn_like(pattern: &str, arn: &str) -> Answer {
    let [patterns, parts] = [pattern, arn].map(|text| text.splitn(6, ':').collect::<Vec<_>>());
    let all_match = patterns.iter().zip(&parts).all(|(pattern, part)| glob(pattern, part));
    match (patterns.len(), parts.len()) {
        (6, 6) => Answer::of(all_match),
        // AWS does not say whether a last `*` stands for the parts that are left out.
        _ if all_match && pattern.ends_with('*') => Answer::CannotTell,
        _ => Answer::Deny,
    }
}

/// IAM's patterns: `*` is any run, `?` any one character, and nothing else is special.
pub(super) fn glob(pattern: &str, text: &str) -> bool {
    WildMatch::new(pattern).matches(text)
}
