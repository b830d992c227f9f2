//! Whom each `Allow` lets in from one cluster. It is a question about patterns, not about the names that exist.

use std::collections::BTreeSet;

use super::condition::{Condition, Test, glob};
use super::pod_identity::ASSUME;
use super::sample_names::{self, Samples};
use super::{Answer, Statement, Token, TrustPolicy};
use crate::issuer::Issuer;
use crate::service_account::{SUBJECT_PREFIX, ServiceAccountName, is_namespace};

/// An account that no policy has a reason to name.
const STRANGERS_ACCOUNT: &str = "000000000000";

/// One `Allow` that admits somebody, with the policy's `Deny` statements counted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Opening {
    pub(super) statement: usize,
    pub breadth: Breadth,
    /// The exact names among those that it admits.
    pub named: BTreeSet<ServiceAccountName>,
    /// As in `team-*/vault`. A lone `*` is every subject.
    pub patterns: Vec<String>,
    /// Otherwise it rests on a condition that only AWS can judge.
    pub is_certain: bool,
}

/// The narrowest comes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Breadth {
    Named,
    /// New names in these namespaces.
    Namespaces(BTreeSet<String>),
    /// Names in namespaces that it does not spell out.
    AnyNamespace,
    /// Every ServiceAccount, but for any that the policy rules out.
    Cluster,
    /// Any AWS account.
    World,
}

/// What a policy says of one issuer's subjects.
struct Subjects {
    patterns: Vec<String>,
    exact: BTreeSet<ServiceAccountName>,
    /// The words that stand between colons, and so may be a namespace.
    namespaces: BTreeSet<String>,
}

impl TrustPolicy {
    pub(crate) fn openings(&self, issuer: &Issuer) -> Vec<Opening> {
        let subjects = self.subjects_on(issuer);
        let samples = self.samples(issuer, &subjects, None);
        let allowing = self.statements.iter().enumerate().filter(|(_, it)| it.allows);
        allowing
            .filter_map(|(index, _)| self.opening(index, issuer, &subjects, &samples))
            .collect()
    }

    /// Whether somebody who may create ServiceAccounts in that namespace could make one that it admits.
    pub(crate) fn may_admit_namespace(&self, issuer: &Issuer, namespace: &str) -> bool {
        let samples = self.samples(issuer, &self.subjects_on(issuer), Some(namespace));
        let mut names = samples.names.iter().filter(|it| it.namespace == namespace);
        !samples.is_complete
            || names.any(|name| self.allowing().any(|it| self.lets_in(it, issuer, name) != Answer::Deny))
    }

    /// With whichever audience it asks for, since a pod can choose its own.
    pub(crate) fn is_let_in_by(&self, opening: &Opening, issuer: &Issuer, name: &ServiceAccountName) -> bool {
        self.statements
            .get(opening.statement)
            .is_some_and(|it| self.lets_in(it, issuer, name) != Answer::Deny)
    }

    fn lets_in(&self, statement: &Statement, issuer: &Issuer, account: &ServiceAccountName) -> Answer {
        let with = |audience| {
            self.answer_by(
                statement,
                Token {
                    issuer,
                    account,
                    audience,
                },
            )
        };
        if self.statements.iter().all(|it| it.allows) {
            return with(None);
        }
        // One token must pass both, and a Deny may be for the very audience that the Allow asks for.
        let conditions = self
            .statements
            .iter()
            .flat_map(|it| &it.conditions)
            .filter(|it| it.is_on(issuer, "aud"));
        let named = conditions
            .flat_map(|it| &it.values)
            .map(|it| it.replace(['*', '?'], "_"));
        let audiences: Vec<_> = named.chain(["_".to_owned()]).collect();
        let answers = audiences.iter().map(|it| {
            self.answer_by(
                statement,
                Token {
                    issuer,
                    account,
                    audience: Some(it),
                },
            )
        });
        answers.max().unwrap_or(Answer::Deny)
    }

    fn answer_by(&self, statement: &Statement, token: Token<'_>) -> Answer {
        let (issuer, subject) = (token.issuer, token.account.subject());
        // The evaluator can tell nothing of a value with a variable, but the text before that must still fit.
        let could_fit = |it: &Condition| it.patterns().any(|pattern| glob(&pattern, &subject));
        let by_statement = match statement.limits(issuer).all(could_fit) {
            true => statement.matches(token),
            false => Answer::Deny,
        };
        if by_statement == Answer::Deny {
            by_statement
        } else {
            by_statement.min(self.admits(token))
        }
    }

    fn subjects_on(&self, issuer: &Issuer) -> Subjects {
        let conditions = self
            .statements
            .iter()
            .flat_map(|it| &it.conditions)
            .filter(|it| it.is_on(issuer, "sub"));
        let mut patterns: Vec<_> = conditions.flat_map(Condition::patterns).collect();
        let words = patterns
            .iter()
            .flat_map(|it| it.strip_prefix(SUBJECT_PREFIX).unwrap_or(it).rsplit(':').skip(1));
        let namespaces: BTreeSet<_> = words.filter(|it| is_namespace(it)).map(str::to_owned).collect();
        let exact = patterns
            .iter()
            .filter_map(|it| ServiceAccountName::from_subject(it))
            .collect();
        patterns.extend(namespaces.iter().map(|it| format!("{SUBJECT_PREFIX}{it}:*")));
        Subjects {
            patterns,
            exact,
            namespaces,
        }
    }

    fn samples(&self, issuer: &Issuer, subjects: &Subjects, namespace: Option<&str>) -> Samples {
        // Most policies only list names, and need no search.
        if self.allowing().any(|it| it.is_open_on(issuer)) {
            return sample_names::matching(&subjects.patterns, namespace);
        }
        Samples {
            names: subjects.exact.iter().cloned().collect(),
            is_complete: true,
        }
    }

    fn opening(&self, index: usize, issuer: &Issuer, subjects: &Subjects, samples: &Samples) -> Option<Opening> {
        let statement = &self.statements[index];
        let answer_to = |name: &ServiceAccountName| self.lets_in(statement, issuer, name);
        let named: BTreeSet<_> = subjects
            .exact
            .iter()
            .filter(|it| answer_to(it) != Answer::Deny)
            .cloned()
            .collect();
        let others: Vec<_> = samples
            .names
            .iter()
            .filter(|it| !subjects.exact.contains(it) && answer_to(it) != Answer::Deny)
            .collect();
        // No pattern means this one, since Kubernetes would refuse its name.
        let stranger = ServiceAccountName {
            namespace: "_".repeat(64),
            name: "_".repeat(64),
        };
        let is_unsearched = !samples.is_complete && statement.is_open_on(issuer);
        let breadth = if self.is_open_to_world(statement) {
            Breadth::World
        } else if answer_to(&stranger) != Answer::Deny {
            Breadth::Cluster
        } else if is_unsearched || others.iter().any(|it| !subjects.namespaces.contains(&it.namespace)) {
            Breadth::AnyNamespace
        } else if !others.is_empty() {
            Breadth::Namespaces(others.iter().map(|it| it.namespace.clone()).collect())
        } else if !named.is_empty() {
            Breadth::Named
        } else {
            return None;
        };
        let listed: Vec<_> = statement.limits(issuer).flat_map(Condition::patterns).collect();
        let mut patterns: Vec<_> = listed
            .iter()
            .filter(|it| it.contains(['*', '?']))
            .map(|it| in_short(it))
            .collect();
        match breadth {
            Breadth::Named => patterns.clear(),
            Breadth::Cluster | Breadth::World => patterns = vec!["*".to_owned()],
            Breadth::Namespaces(_) | Breadth::AnyNamespace if patterns.is_empty() => patterns.push("*".to_owned()),
            Breadth::Namespaces(_) | Breadth::AnyNamespace => {}
        }
        let is_certain = breadth == Breadth::World
            || (!is_unsearched && named.iter().chain(others).all(|it| answer_to(it) == Answer::Allow));
        Some(Opening {
            statement: index,
            named: named
                .into_iter()
                .filter(|it| breadth == Breadth::Named || listed.contains(&it.subject()))
                .collect(),
            breadth,
            patterns,
            is_certain,
        })
    }

    /// Another account can give its role any name, so a pattern for the name alone keeps nobody out.
    fn is_open_to_world(&self, statement: &Statement) -> bool {
        if !statement.other_principals().any(|name| name == "*") {
            return false;
        }
        let asked_for = statement
            .conditions
            .iter()
            .filter(|it| it.key == "aws:principalarn")
            .flat_map(|it| &it.values);
        let fitting = asked_for.filter_map(|it| Some(it.split_once("::*:")?.1.replace(['*', '?'], "x")));
        fitting.chain(["role/x".to_owned()]).any(|resource| {
            let arn = format!("arn:aws:iam::{STRANGERS_ACCOUNT}:{resource}");
            let meets = |condition: &Condition| match condition.key.as_str() {
                "aws:principalarn" => condition.holds_for(Some(&arn)),
                "aws:principalaccount" => condition.holds_for(Some(STRANGERS_ACCOUNT)),
                "aws:principalorgid" => condition.holds_for(None),
                _ if condition.claim().is_some() => condition.holds_for(None),
                _ => Answer::CannotTell,
            };
            let matches = |it: &Statement| it.matches_caller(&[], ASSUME, meets);
            matches(statement) == Answer::Allow && self.decide(matches) != Answer::Deny
        })
    }
}

impl Statement {
    fn limits(&self, issuer: &Issuer) -> impl Iterator<Item = &Condition> {
        self.conditions.iter().filter(|it| it.limits_subject(issuer))
    }

    /// Whether it could admit a subject that it does not list.
    fn is_open_on(&self, issuer: &Issuer) -> bool {
        let is_addressed =
            self.issuers().any(|it| it.same_cluster(issuer)) || self.other_principals().any(|name| name == "*");
        is_addressed
            && self.web_identity
            && self
                .limits(issuer)
                .all(|it| it.patterns().any(|pattern| pattern.contains(['*', '?'])))
    }
}

impl Condition {
    /// Each matches at least all that its value does.
    fn patterns(&self) -> impl Iterator<Item = String> {
        self.values.iter().map(|value| {
            let value = if self.uses(Test::EqualsIgnoreCase) {
                value.to_ascii_lowercase()
            } else {
                value.clone()
            };
            value
                .split_once("${")
                .map_or(value.clone(), |(start, _)| format!("{start}*"))
        })
    }
}

fn in_short(pattern: &str) -> String {
    pattern
        .strip_prefix(SUBJECT_PREFIX)
        .map_or(pattern.to_owned(), |rest| rest.replacen(':', "/", 1))
}
