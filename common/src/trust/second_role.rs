//! Whether one role may go on to another.

use super::condition::Condition;
use super::pod_identity::{ASSUME, TAG};
use super::{Answer, Session, TrustPolicy};
use crate::arn::RoleArn;

/// A call to STS with the first role's credentials.
pub(crate) struct Hop<'a> {
    pub first: &'a RoleArn,
    /// Under Pod Identity. Its tags pass on.
    pub session: Option<&'a Session<'a>>,
    /// Set where EKS makes the call, for an association's target role. An app may send anything.
    pub external_id: Option<&'a str>,
}

/// What the second role's trust policy says to a hop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HopAnswer {
    pub may_assume: Answer,
    pub may_tag: Answer,
    /// It names the first role, and not only its account. Within one account, that role then needs no policy for it.
    pub names_first: bool,
}

impl TrustPolicy {
    pub(crate) fn answer_to(&self, hop: &Hop<'_>) -> HopAnswer {
        let account = hop.first.account();
        let root = format!("arn:{}:iam::{}:root", account.partition, account.id);
        let names = [hop.first.to_string(), root, account.id];
        let allows = |action| self.decide(|statement| statement.matches_caller(&names, action, |it| hop.meets(it)));
        HopAnswer {
            may_assume: allows(ASSUME),
            may_tag: allows(TAG),
            names_first: self.other_principals().any(|name| name == names[0]),
        }
    }

    /// Whether an association's first role may go on to this one, its target role.
    pub(crate) fn admits_as_target(&self, first: &RoleArn, session: &Session<'_>, external_id: &str) -> Answer {
        let answer = self.answer_to(&Hop {
            first,
            session: Some(session),
            external_id: Some(external_id),
        });
        answer.may_assume.min(session.given_tagging(answer.may_tag))
    }
}

impl Hop<'_> {
    fn meets(&self, condition: &Condition) -> Answer {
        match (condition.key.as_str(), self.session, self.external_id) {
            ("aws:principalarn", ..) => condition.holds_for(Some(&self.first.to_string())),
            ("aws:principalaccount", ..) => condition.holds_for(Some(&self.first.account().id)),
            // Only a service's own call has these.
            ("aws:sourcearn" | "aws:sourceaccount", ..) => condition.holds_for(None),
            ("sts:externalid", _, Some(id)) => condition.holds_for(Some(id)),
            (key, Some(session), Some(_)) if key.starts_with("aws:requesttag/") => {
                session.tags_meet("aws:requesttag/", condition)
            }
            (_, Some(session), _) if session.has_tags => session.tags_meet("aws:principaltag/", condition),
            _ => Answer::CannotTell,
        }
    }
}
