//! Whether EKS may assume a role on behalf of a pod.

use super::condition::Condition;
use super::{Answer, Principal, Statement, TrustPolicy};
use crate::service_account::ServiceAccountName;

pub(super) const SERVICE: &str = "pods.eks.amazonaws.com";

/// What EKS tells STS about the pod.
pub(crate) struct Session<'a> {
    /// The ID of the cluster's account.
    pub account: &'a str,
    pub cluster_arn: &'a str,
    pub cluster: &'a str,
    pub service_account: &'a ServiceAccountName,
}

impl TrustPolicy {
    pub(crate) fn admits_pod_identity(&self, session: &Session<'_>) -> Answer {
        let allows = |action| self.decide(|statement| statement.matches_session(action, session));
        allows("sts:assumerole").min(allows("sts:tagsession"))
    }
}

impl Statement {
    pub(super) fn matches_session(&self, action: &str, session: &Session<'_>) -> Answer {
        let is_addressed = self.principals.iter().any(|principal| match principal {
            Principal::Anyone => true,
            Principal::Other(name) => name == SERVICE,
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
        self.value_of(&condition.key)
            .map_or(Answer::CannotTell, |actual| condition.holds_for(Some(actual)))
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
