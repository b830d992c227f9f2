//! Why a trust policy turns a token away.

use std::cmp::Reverse;
use std::fmt;

use super::condition::{Condition, Test, glob};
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
    /// The principal has this cluster's issuer, but is not its provider's ARN.
    BadPrincipal(String),
    /// A condition's key has more before the issuer, such as `https://`.
    BadKey(String),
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
    NotForPodIdentity(SessionRefusal),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum SessionRefusal {
    Denied,
    NoPrincipal,
    WrongAction,
    /// With the namespaces or names that the condition asks for.
    OtherSubject(Vec<String>),
    /// With its key.
    Condition(String),
    /// The association has a `workloadIdentityConfig`, which takes a third action.
    LacksSetContext,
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
        match self.nearest_for(token).map(|index| &self.statements[index]) {
            Some(statement) if statement.issuers().any(|it| it == token.issuer) => statement.refusal(token),
            Some(statement) => statement.principal_refusal(token.issuer),
            None => Refusal::NoProvider,
        }
    }

    /// The statement that was meant for this ServiceAccount has the mistake worth naming.
    pub(super) fn nearest_for(&self, token: Token<'_>) -> Option<usize> {
        let subject = token.account.subject();
        let is_candidate = |it: &Statement| it.is_for_tokens() || it.misspelt_principal(token.issuer).is_some();
        self.nearest(is_candidate, |statement| {
            let subjects = || statement.subjects();
            let is_here = statement.issuers().any(|issuer| issuer == token.issuer);
            let is_nearly_here = statement.misspelt_principal(token.issuer).is_some()
                || statement.providers().any(|it| it.same_cluster(token.issuer));
            let distance = subjects().map(|value| strsim::osa_distance(value, &subject)).min();
            (
                subjects().any(|value| glob(value, &subject)),
                is_here,
                is_nearly_here,
                statement.web_identity,
                Reverse(distance.unwrap_or(usize::MAX)),
            )
        })
    }
}

impl Statement {
    pub(super) fn misspelt_principal(&self, issuer: &Issuer) -> Option<&str> {
        let issuer = issuer.as_str().to_ascii_lowercase();
        self.other_principals()
            .find(|name| name.to_ascii_lowercase().contains(&issuer))
    }

    fn principal_refusal(&self, actual: &Issuer) -> Refusal {
        if let Some(principal) = self.misspelt_principal(actual) {
            return Refusal::BadPrincipal(principal.to_owned());
        }
        for principal in &self.principals {
            if let Principal::UnusableProvider { issuer, account } = principal
                && issuer.same_cluster(actual)
            {
                return Refusal::ProviderOfOtherAccount {
                    account: account.clone(),
                };
            }
        }
        let actual = actual.clone();
        if let Some(twin) = self.issuers().find(|issuer| issuer.same_cluster(&actual)) {
            if twin.without_final_slash() == actual.without_final_slash() {
                return Refusal::BadPrincipal(format!("oidc-provider/{twin}"));
            }
            return Refusal::DualStack {
                trusted: twin.clone(),
                actual,
            };
        }
        match self.providers().next() {
            Some(other) => Refusal::OtherIssuer {
                trusted: other.clone(),
                actual,
            },
            None => Refusal::NoProvider,
        }
    }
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
        } else if self.key_mentions(token.issuer) {
            Refusal::BadKey(self.key.clone())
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
    /// `namespace/name`, or the value as it is if it is no subject.
    pub fn plain_subject(value: &str) -> String {
        value
            .strip_prefix(SUBJECT_PREFIX)
            .map_or_else(|| format!("{value:?}"), |rest| rest.replacen(':', "/", 1))
    }

    /// The `reason` of `explain`.
    pub fn code(&self) -> &'static str {
        use SessionRefusal as Session;
        match self {
            Self::Denied | Self::NotForPodIdentity(Session::Denied) => "denied",
            Self::NoProvider | Self::NotForPodIdentity(Session::NoPrincipal) => "no-principal",
            Self::WrongAction | Self::NotForPodIdentity(Session::WrongAction | Session::LacksSetContext) => {
                "wrong-action"
            }
            Self::OtherSubject(_) | Self::NotForPodIdentity(Session::OtherSubject(_)) => "other-subject",
            Self::ExcludedSubject(_) | Self::NotForPodIdentity(Session::Condition(_)) => "condition",
            Self::OtherIssuer { .. } => "other-issuer",
            Self::DualStack { .. } => "dual-stack",
            Self::ProviderOfOtherAccount { .. } | Self::BadPrincipal(_) => "bad-principal",
            Self::BadKey(_) => "bad-key",
            Self::LiteralWildcard(_) => "literal-wildcard",
            Self::SubjectUnderAudience(_) => "subject-under-audience",
            Self::OtherAudience { .. } => "other-audience",
            Self::TwoIssuers | Self::KeyOfOtherIssuer(_) => "two-issuers",
        }
    }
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
                let names: Vec<_> = values.iter().map(|value| Self::plain_subject(value)).collect();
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
            Self::BadPrincipal(principal) => write!(
                f,
                "the role's principal ({principal}) is not the ARN of the OIDC provider under Federated"
            ),
            Self::BadKey(key) => write!(
                f,
                "a condition key of the role ({key}) must be exactly the issuer, then :sub or :aud"
            ),
            Self::NotForPodIdentity(SessionRefusal::Denied) => Self::Denied.fmt(f),
            Self::NotForPodIdentity(SessionRefusal::NoPrincipal) => {
                write!(f, "the role does not trust pods.eks.amazonaws.com")
            }
            Self::NotForPodIdentity(SessionRefusal::WrongAction) => write!(
                f,
                "the role must allow pods.eks.amazonaws.com both sts:AssumeRole and sts:TagSession"
            ),
            Self::NotForPodIdentity(SessionRefusal::OtherSubject(values)) => {
                write!(f, "the role trusts another namespace or name: {}", values.join(", "))
            }
            Self::NotForPodIdentity(SessionRefusal::LacksSetContext) => write!(
                f,
                "the association has a workloadIdentityConfig, so the role must allow pods.eks.amazonaws.com sts:SetContext too"
            ),
            Self::NotForPodIdentity(SessionRefusal::Condition(key)) => {
                write!(f, "the role's condition on {key} fails for this association")
            }
        }
    }
}
