//! Why a trust policy turns a token away.

use std::fmt;

use super::condition::{Condition, Test};
use super::{Answer, Principal, Statement, Token, TrustPolicy};
use crate::issuer::Issuer;
use crate::service_account::SUBJECT_PREFIX;

/// The nearest miss. Its `Display` is a clause about "the role".
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Refusal {
    Denied,
    /// No statement names an OIDC provider.
    NoProvider,
    OtherIssuer {
        trusted: Issuer,
        actual: Issuer,
    },
    DualStack {
        trusted: Issuer,
        actual: Issuer,
    },
    /// The policy names this cluster's provider in another account, as one copied from there does.
    ProviderOfOtherAccount {
        account: String,
    },
    WrongAction,
    /// These hold the values of the condition that failed.
    OtherSubject(Vec<String>),
    ExcludedSubject(Vec<String>),
    LiteralWildcard(Vec<String>),
    SubjectUnderAudience(Vec<String>),
    OtherAudience {
        wanted: Vec<String>,
        actual: Option<String>,
    },
    TwoIssuers,
    KeyOfOtherIssuer(String),
    /// The policy does not let EKS assume the role for this ServiceAccount.
    NotForPodIdentity,
}

impl TrustPolicy {
    /// A clause about "the role", for a token to which [`TrustPolicy::admits`] says `Deny`.
    pub fn refusal(&self, token: Token<'_>) -> String {
        self.why_refused(token).to_string()
    }

    pub(crate) fn why_refused(&self, token: Token<'_>) -> Refusal {
        if self
            .statements
            .iter()
            .any(|statement| !statement.allows && statement.matches(token) == Answer::Allow)
        {
            return Refusal::Denied;
        }
        let ours: Vec<_> = self
            .allowing()
            .filter(|statement| statement.issuers().any(|at| at == token.issuer))
            .collect();
        let subject = token.account.subject();
        // The statement that was meant for this ServiceAccount has the mistake worth naming.
        let meant = ours
            .iter()
            .find(|statement| statement.conditions.iter().any(|it| it.values.contains(&subject)));
        match meant.or(ours.first()) {
            Some(statement) => statement.refusal(token),
            None => self.principal_refusal(token.issuer),
        }
    }

    fn principal_refusal(&self, actual: &Issuer) -> Refusal {
        for principal in self.allowing().flat_map(|statement| &statement.principals) {
            if let Principal::UnusableProvider { issuer, account } = principal
                && issuer.same_cluster(actual)
            {
                return Refusal::ProviderOfOtherAccount {
                    account: account.clone(),
                };
            }
        }
        let issuers: Vec<_> = self.allowing().flat_map(Statement::issuers).collect();
        if let Some(&twin) = issuers.iter().find(|issuer| issuer.same_cluster(actual)) {
            return Refusal::DualStack {
                trusted: twin.clone(),
                actual: actual.clone(),
            };
        }
        match issuers.first() {
            Some(&other) => Refusal::OtherIssuer {
                trusted: other.clone(),
                actual: actual.clone(),
            },
            None => Refusal::NoProvider,
        }
    }
}

impl Statement {
    fn refusal(&self, token: Token<'_>) -> Refusal {
        let failed: Vec<_> = self
            .conditions
            .iter()
            .filter(|it| it.holds(token, true) == Answer::Deny)
            .collect();
        match failed
            .iter()
            .find(|condition| condition.is_on(token.issuer, "sub"))
            .or(failed.first())
        {
            Some(condition) => condition.refusal(token, self),
            None => Refusal::WrongAction,
        }
    }
}

impl Condition {
    fn refusal(&self, token: Token<'_>, statement: &Statement) -> Refusal {
        let values = self.values.clone();
        if self.is_on(token.issuer, "sub") {
            if !self.limits_subject(token.issuer) {
                Refusal::ExcludedSubject(values)
            } else if !self.uses(Test::Like) && values.iter().any(|value| value.contains(['*', '?'])) {
                Refusal::LiteralWildcard(values)
            } else {
                Refusal::OtherSubject(values)
            }
        } else if self.is_on(token.issuer, "aud") {
            if self.has_subject_for_audience() {
                Refusal::SubjectUnderAudience(values)
            } else {
                Refusal::OtherAudience {
                    wanted: values,
                    actual: token.audience.map(str::to_owned),
                }
            }
        } else if statement
            .conditions
            .iter()
            .any(|condition| condition.is_on(token.issuer, "sub"))
        {
            Refusal::TwoIssuers
        } else {
            Refusal::KeyOfOtherIssuer(self.key.clone())
        }
    }
}

impl Refusal {
    /// The same without what differs from one ServiceAccount to the next, so that many can share it.
    pub fn in_general(&self) -> String {
        match self {
            Self::OtherSubject(_) => "the role trusts another namespace or name".to_owned(),
            Self::LiteralWildcard(_) => "the role's trust policy has a * where it is no wildcard".to_owned(),
            Self::SubjectUnderAudience(_) => "the role's trust policy has the subject under :aud".to_owned(),
            other => other.to_string(),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Denied => write!(f, "a Deny statement in the role's trust policy turns it away"),
            Self::NoProvider => write!(f, "the role trusts no OIDC provider"),
            Self::OtherIssuer { trusted, actual } => write!(
                f,
                "the role trusts another issuer ({trusted}), not this cluster's ({actual}); a rebuilt cluster has a new one"
            ),
            Self::DualStack { trusted, actual } => {
                write!(
                    f,
                    "the role trusts the dual-stack host ({trusted}), but tokens carry the issuer {actual}"
                )
            }
            Self::ProviderOfOtherAccount { account } => write!(
                f,
                "the role trusts an OIDC provider of account {account}, and only one of the role's own account works"
            ),
            Self::WrongAction => write!(
                f,
                "the role's trust policy does not allow sts:AssumeRoleWithWebIdentity"
            ),
            Self::OtherSubject(values) => {
                let plain = |value: &String| value.trim_start_matches(SUBJECT_PREFIX).replacen(':', "/", 1);
                let names: Vec<_> = values.iter().map(plain).collect();
                write!(f, "the role trusts another namespace or name: {}", names.join(", "))
            }
            Self::ExcludedSubject(values) => {
                write!(
                    f,
                    "the role's trust policy rules out this subject ({})",
                    values.join(", ")
                )
            }
            Self::LiteralWildcard(values) => write!(
                f,
                "the role's trust policy has a * under StringEquals ({}), where it is no wildcard; use StringLike",
                values.join(", ")
            ),
            Self::SubjectUnderAudience(values) => write!(
                f,
                "the role's trust policy has the subject ({}) under :aud; it belongs under :sub",
                values.join(", ")
            ),
            Self::OtherAudience { wanted, actual } => write!(
                f,
                "the role's condition on the audience ({}) fails for {}",
                wanted.join(", "),
                actual.as_deref().unwrap_or("its token")
            ),
            Self::TwoIssuers => write!(
                f,
                "the role's trust policy has two issuers in one statement, and no token has both; give each its own"
            ),
            Self::KeyOfOtherIssuer(key) => write!(f, "the role's condition is keyed on another issuer ({key})"),
            Self::NotForPodIdentity => {
                write!(
                    f,
                    "the role's trust policy does not let pods.eks.amazonaws.com assume it for this ServiceAccount"
                )
            }
        }
    }
}
