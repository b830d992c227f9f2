//! IAM's reads trail its writes: any read may show the state before a write, and the next may be fresh again.

use std::collections::BTreeMap;

use super::Aws;
use crate::faults::Fault;
use crate::{ACCOUNT, REGION};

const READS: [&str; 8] = [
    "iam:GetRole",
    "iam:ListRoles",
    "iam:ListRolePolicies",
    "iam:GetRolePolicy",
    "iam:ListAttachedRolePolicies",
    "iam:ListInstanceProfilesForRole",
    "iam:ListOpenIDConnectProviders",
    "iam:GetOpenIDConnectProvider",
];

/// What IAM answered about one role and one provider, at one moment.
#[derive(Clone)]
pub struct Past {
    replies: BTreeMap<&'static str, Result<String, String>>,
    /// Those of `GetRolePolicy`, by the policy's name.
    policies: BTreeMap<String, String>,
}

impl Aws {
    pub fn remember(&self, role: &str, issuer: &str) -> Past {
        let provider = format!("arn:aws:iam::{ACCOUNT}:oidc-provider/{issuer}");
        let ask = |action, policy: &str| {
            self.try_call(
                REGION,
                action,
                &[
                    ("RoleName", role),
                    ("PolicyName", policy),
                    ("OpenIDConnectProviderArn", &provider),
                ],
            )
        };
        let listed = ask("iam:ListRolePolicies", "").unwrap_or_default();
        let policy = |name: &str| (name.to_owned(), ask("iam:GetRolePolicy", name).unwrap());
        Past {
            replies: READS.map(|action| (action, ask(action, "one-that-it-lacks"))).into(),
            policies: super::xml(&listed, "member").into_iter().map(policy).collect(),
        }
    }

    /// In each later run, the call of this action with so many like it before it gets the old answer.
    pub fn answer_from(&self, past: &Past, action: &str, earlier_alike: usize) {
        let (action, past) = (action.to_owned(), past.clone());
        self.tap().before(move |call| {
            let policy = call
                .parameters
                .get("PolicyName")
                .and_then(|name| past.policies.get(name));
            let old = || {
                policy
                    .cloned()
                    .map_or_else(|| past.replies[action.as_str()].clone(), Ok)
            };
            (call.action == action && call.earlier_alike == earlier_alike).then(|| match old() {
                Ok(body) => Fault::Reply(200, body),
                Err(body) => Fault::Reply(404, body),
            })
        });
    }
}
