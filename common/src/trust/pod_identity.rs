//! Whether EKS may assume a role on behalf of a pod.

use std::collections::BTreeSet;

use super::condition::Condition;
use super::{Answer, Principal, SessionRefusal, Statement, TrustPolicy};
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
    /// The association has a `workloadIdentityConfig`.
    pub sets_context: bool,
}

pub(super) const ASSUME: &str = "sts:assumerole";
pub(super) const TAG: &str = "sts:tagsession";
const SET_CONTEXT: &str = "sts:setcontext";
pub(super) const SUBJECT_KEYS: [&str; 2] = [
    "aws:requesttag/kubernetes-namespace",
    "aws:requesttag/kubernetes-service-account",
];

pub(super) const CLUSTER_KEYS: [&str; 3] = [
    "aws:requesttag/eks-cluster-name",
    "aws:requesttag/eks-cluster-arn",
    "aws:sourcearn",
];

impl TrustPolicy {
    pub(crate) fn admits_pod_identity(&self, session: &Session<'_>) -> Answer {
        let allows = |action| self.decide(|statement| statement.matches_session(action, session));
        let sets_context = if session.sets_context {
            allows(SET_CONTEXT)
        } else {
            Answer::Allow
        };
        allows(ASSUME).min(session.given_tagging(allows(TAG))).min(sets_context)
    }

    /// Whether any `Allow` is for Pod Identity.
    pub fn trusts_pod_identity(&self) -> bool {
        self.other_principals().any(|name| name == SERVICE)
    }

    /// The ServiceAccounts whose namespace and name an `Allow` for Pod Identity spells out, on whichever cluster.
    pub(crate) fn named_for_pod_identity(&self) -> BTreeSet<ServiceAccountName> {
        let mut named = BTreeSet::new();
        for statement in self.allowing().filter(|it| it.is_for_pod_identity()) {
            let [namespaces, names] = SUBJECT_KEYS.map(|key| statement.values_asked_for(key).collect::<Vec<_>>());
            for namespace in namespaces {
                named.extend(names.iter().filter_map(|name| ServiceAccountName::new(namespace, name)));
            }
        }
        named
    }

    /// Whether one `Allow` spells out the session's cluster, namespace and name.
    pub(crate) fn names_session(&self, session: &Session<'_>) -> bool {
        let is_its_cluster =
            |value: &str| value == session.cluster || value.ends_with(&format!(":cluster/{}", session.cluster));
        let subject = [&session.service_account.namespace, &session.service_account.name];
        self.allowing().filter(|it| it.is_for_pod_identity()).any(|statement| {
            let has = |(key, wanted): (&str, &String)| statement.values_asked_for(key).any(|value| value == wanted);
            statement.conditions.iter().all(|it| session.meets(it) != Answer::Deny)
                && SUBJECT_KEYS.into_iter().zip(subject).all(has)
                && CLUSTER_KEYS
                    .iter()
                    .flat_map(|key| statement.values_asked_for(key))
                    .any(is_its_cluster)
        })
    }

    pub(crate) fn why_session_refused(&self, session: &Session<'_>) -> SessionRefusal {
        let denies = |it: &Statement| {
            !it.allows
                && session
                    .actions()
                    .iter()
                    .any(|action| it.matches_session(&action.to_ascii_lowercase(), session) == Answer::Allow)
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
            None if session.sets_context && self.statements[nearest].actions.cover(TAG) => {
                SessionRefusal::LacksSetContext
            }
            None => SessionRefusal::WrongAction,
        }
    }

    pub(super) fn nearest_for_session(&self, session: &Session<'_>) -> Option<usize> {
        let count = |statement: &Statement, answer| {
            statement
                .conditions
                .iter()
                .filter(|it| session.meets(it) == answer)
                .count()
        };
        self.nearest(Statement::is_for_pod_identity, |statement| {
            (
                statement.actions.cover(ASSUME),
                count(statement, Answer::Deny) == 0,
                count(statement, Answer::Allow),
            )
        })
    }
}

impl Statement {
    pub(super) fn is_for_pod_identity(&self) -> bool {
        self.other_principals().any(|name| name == SERVICE)
    }

    fn values_asked_for(&self, key: &str) -> impl Iterator<Item = &str> {
        let conditions = self
            .conditions
            .iter()
            .filter(move |it| it.key == key && !it.is_negated());
        conditions.flat_map(|it| &it.values).map(String::as_str)
    }
    pub(super) fn matches_session(&self, action: &str, session: &Session<'_>) -> Answer {
        self.matches_caller(&[SERVICE.to_owned()], action, |condition| session.meets(condition))
    }

    /// `names` are the ways in which a principal can name the caller.
    pub(super) fn matches_caller(
        &self,
        names: &[String],
        action: &str,
        meets: impl Fn(&Condition) -> Answer,
    ) -> Answer {
        let is_addressed = self.principals.iter().any(|principal| match principal {
            Principal::Anyone | Principal::AnyOfAKind => true,
            Principal::Other(name) => names.contains(name),
            _ => false,
        });
        let applies = Answer::of(is_addressed && self.actions.cover(action));
        self.conditions.iter().map(meets).fold(applies, Answer::min)
    }
}

impl Session<'_> {
    /// What the role must let EKS do.
    pub(super) fn actions(&self) -> Vec<&'static str> {
        ["sts:AssumeRole", "sts:TagSession"]
            .into_iter()
            .chain(self.sets_context.then_some("sts:SetContext"))
            .collect()
    }

    /// Those that are the same for each pod. They are sent only with `has_tags`.
    pub fn tags(&self) -> [(&'static str, &str); 4] {
        [
            ("eks-cluster-arn", self.cluster_arn),
            ("eks-cluster-name", self.cluster),
            ("kubernetes-namespace", &self.service_account.namespace),
            ("kubernetes-service-account", &self.service_account.name),
        ]
    }

    pub(super) fn meets(&self, condition: &Condition) -> Answer {
        match condition.key.as_str() {
            "aws:sourcearn" => condition.holds_for(Some(self.cluster_arn)),
            "aws:sourceaccount" => condition.holds_for(Some(self.account)),
            _ => self.tags_meet("aws:requesttag/", condition),
        }
    }

    /// For a condition whose key is `prefix` and a tag's name. Of any other, nothing can be told.
    pub(super) fn tags_meet(&self, prefix: &str, condition: &Condition) -> Answer {
        let tag = self
            .tags()
            .into_iter()
            .find(|(name, _)| condition.key.strip_prefix(prefix) == Some(name));
        tag.map_or(Answer::CannotTell, |(_, value)| {
            condition.holds_for(self.has_tags.then_some(value))
        })
    }

    /// AWS does not say whether a session without tags needs the right to tag.
    pub(super) fn given_tagging(&self, may_tag: Answer) -> Answer {
        if self.has_tags {
            may_tag
        } else {
            may_tag.max(Answer::CannotTell)
        }
    }
}
