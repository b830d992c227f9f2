//! Whether EKS may assume a role on behalf of a pod.

use super::condition::Condition;
use super::{Answer, Principal, SessionRefusal, Statement, TrustPolicy};
use crate::arn::RoleArn;
use crate::service_account::ServiceAccountName;

pub(super) const SERVICE: &str = "pods.eks.amazonaws.com";

/// What EKS tells STS about the pod.
pub(crate) struct Session<'a> {
    /// The ID of the cluster's account.
    pub account: &'a str,
    pub cluster_arn: &'a str,
    pub cluster: &'a str,
    pub service_account: &'a ServiceAccountName,
    pub has_tags: bool,
}

const ASSUME: &str = "sts:assumerole";
const TAG: &str = "sts:tagsession";
pub(super) const SUBJECT_KEYS: [&str; 2] = [
    "aws:requesttag/kubernetes-namespace",
    "aws:requesttag/kubernetes-service-account",
];

impl TrustPolicy {
    pub(crate) fn admits_pod_identity(&self, session: &Session<'_>) -> Answer {
        let allows = |action| self.decide(|statement| statement.matches_session(action, session));
        allows(ASSUME).min(session.given_tagging(allows(TAG)))
    }

    /// Whether an association's first role may go on to this one, its target role.
    pub(crate) fn admits_chained(&self, first: &RoleArn, session: &Session<'_>) -> Answer {
        let account = first.account();
        let names = [
            first.to_string(),
            format!("arn:{}:iam::{}:root", account.partition, account.id),
            account.id,
        ];
        let allows = |action| self.decide(|statement| statement.matches_caller(&names, action, session));
        allows(ASSUME).min(session.given_tagging(allows(TAG)))
    }

    /// Whether any `Allow` is for Pod Identity.
    pub fn trusts_pod_identity(&self) -> bool {
        self.other_principals().any(|name| name == SERVICE)
    }

    pub(crate) fn why_session_refused(&self, session: &Session<'_>) -> SessionRefusal {
        let denies = |it: &Statement| {
            !it.allows
                && [ASSUME, TAG]
                    .iter()
                    .any(|action| it.matches_session(action, session) == Answer::Allow)
        };
        if self.statements.iter().any(denies) {
            return SessionRefusal::Denied;
        }
        let Some(nearest) = self.nearest_for_session(session) else {
            return SessionRefusal::NoPrincipal;
        };
        match self.statements[nearest]
            .conditions
            .iter()
            .find(|it| session.meets(it) == Answer::Deny)
        {
            Some(failed) if session.has_tags && SUBJECT_KEYS.contains(&failed.key.as_str()) => {
                SessionRefusal::OtherSubject(failed.values.clone())
            }
            Some(failed) => SessionRefusal::Condition(failed.key.clone()),
            None => SessionRefusal::WrongAction,
        }
    }

    pub(super) fn nearest_for_session(&self, session: &Session<'_>) -> Option<usize> {
        let is_for_eks = |statement: &Statement| statement.other_principals().any(|name| name == SERVICE);
        let count = |statement: &Statement, answer| {
            statement
                .conditions
                .iter()
                .filter(|it| session.meets(it) == answer)
                .count()
        };
        self.nearest(is_for_eks, |statement| {
            (
                statement.actions.cover(ASSUME),
                count(statement, Answer::Deny) == 0,
                count(statement, Answer::Allow),
            )
        })
    }
}

impl Statement {
    pub(super) fn matches_session(&self, action: &str, session: &Session<'_>) -> Answer {
        self.matches_caller(&[SERVICE.to_owned()], action, session)
    }

    /// `names` are the ways in which a principal can name the caller.
    fn matches_caller(&self, names: &[String], action: &str, session: &Session<'_>) -> Answer {
        let is_addressed = self.principals.iter().any(|principal| match principal {
            Principal::Anyone | Principal::AnyOfAKind => true,
            Principal::Other(name) => names.contains(name),
            _ => false,
        });
        let applies = Answer::of(is_addressed && self.actions.cover(action));
        self.conditions
            .iter()
            .map(|condition| session.meets(condition))
            .fold(applies, Answer::min)
    }
}

impl Session<'_> {
    pub(super) fn meets(&self, condition: &Condition) -> Answer {
        let is_sent = self.has_tags || !condition.key.starts_with("aws:requesttag/");
        self.value_of(&condition.key).map_or(Answer::CannotTell, |actual| {
            condition.holds_for(is_sent.then_some(actual))
        })
    }

    /// AWS does not say whether a session without tags needs the right to tag.
    fn given_tagging(&self, may_tag: Answer) -> Answer {
        if self.has_tags {
            may_tag
        } else {
            may_tag.max(Answer::CannotTell)
        }
    }

    /// `key` is in lower case.
    pub(super) fn value_of(&self, key: &str) -> Option<&str> {
        let value = match key {
            "aws:requesttag/kubernetes-namespace" => &self.service_account.namespace,
            "aws:requesttag/kubernetes-service-account" => &self.service_account.name,
            "aws:requesttag/eks-cluster-name" => self.cluster,
            "aws:requesttag/eks-cluster-arn" | "aws:sourcearn" => self.cluster_arn,
            "aws:sourceaccount" => self.account,
            _ => return None,
        };
        Some(value)
    }
}
