//! Trust policies: who may assume a role with a Kubernetes token.

mod condition;
mod explain;
mod fix;
mod meaning;
#[cfg(feature = "unstable")]
mod narrow;
#[cfg(feature = "unstable")]
mod openings;
mod parse;
mod pod_identity;
#[cfg(feature = "unstable")]
mod sample_names;
mod second_role;
mod service;
#[cfg(feature = "unstable")]
pub(crate) mod session_policy;
mod transfer;
mod written;

use std::borrow::Cow;
use std::collections::BTreeSet;

use self::condition::{Condition, glob};
use crate::arn::{Account, RoleArn};
use crate::issuer::Issuer;
use crate::service_account::{SUBJECT_PREFIX, ServiceAccountName};

pub use self::explain::{Refusal, SessionRefusal};
pub(crate) use self::fix::is_over_usual_quota;
#[cfg(feature = "unstable")]
pub use self::fix::{USUAL_QUOTA, size_for_quota};
pub use self::meaning::is_same_policy;
#[cfg(feature = "unstable")]
pub use self::openings::{Breadth, Opening};
pub use self::parse::decode_document;
pub(crate) use self::pod_identity::Session;
#[cfg(feature = "unstable")]
pub(crate) use self::second_role::Hop;
#[cfg(feature = "unstable")]
pub use self::second_role::HopAnswer;
pub use self::service::ServiceCall;
pub use self::transfer::{Transferred, Unsupported};
pub use self::written::{DiffLine, diff};

/// Ordered so that `min` is "and" and `max` is "or".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Answer {
    Deny,
    CannotTell,
    Allow,
}

impl Answer {
    fn of(holds: bool) -> Self {
        if holds { Self::Allow } else { Self::Deny }
    }

    fn not(self) -> Self {
        match self {
            Self::Deny => Self::Allow,
            Self::CannotTell => Self::CannotTell,
            Self::Allow => Self::Deny,
        }
    }
}

/// The token that a pod would present.
#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub issuer: &'a Issuer,
    pub account: &'a ServiceAccountName,
    /// `None` stands for whichever audience the policy asks for.
    pub audience: Option<&'a str>,
}

impl<'a> Token<'a> {
    /// The webhook's token. Outside EKS its default audience is a setting that cannot be read.
    pub fn injected(issuer: &'a Issuer, account: &'a ServiceAccountName, annotated: Option<&'a str>) -> Self {
        Self {
            issuer,
            account,
            audience: annotated.or(issuer.eks_region().map(|_| "sts.amazonaws.com")),
        }
    }
}

#[derive(Clone, Debug, Eq)]
pub struct TrustPolicy {
    statements: Vec<Statement>,
    /// Part of the document was not understood, so nothing certain follows from the rest.
    malformed: bool,
    document: std::sync::Arc<str>,
}

/// Spacing in the document makes no difference.
impl PartialEq for TrustPolicy {
    fn eq(&self, other: &Self) -> bool {
        self.statements == other.statements && self.malformed == other.malformed
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Statement {
    allows: bool,
    principals: Vec<Principal>,
    actions: Actions,
    /// Whether its actions cover `sts:AssumeRoleWithWebIdentity`.
    web_identity: bool,
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Actions {
    Only(Vec<String>),
    AllBut(Vec<String>),
}

impl Actions {
    /// `action` is in lower case.
    fn cover(&self, action: &str) -> bool {
        let is_among = |patterns: &[String]| patterns.iter().any(|it| glob(&it.to_ascii_lowercase(), action));
        match self {
            Self::Only(patterns) => is_among(patterns),
            Self::AllBut(patterns) => !is_among(patterns),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Principal {
    Anyone,
    /// `"AWS": "*"`.
    AnyOfAKind,
    Provider {
        issuer: Issuer,
        account: String,
    },
    /// A provider that is known to be outside the role's account. STS never matches it.
    UnusableProvider {
        issuer: Issuer,
        account: String,
    },
    Other(String),
}

/// Whom one `Allow` statement lets in from one issuer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub issuer: Issuer,
    /// ServiceAccounts that it names exactly, and that the policy does not turn away.
    pub named: BTreeSet<ServiceAccountName>,
    /// It has a pattern, or no subject at all.
    pub open: bool,
    /// The issuer is EKS's, or a subject is a ServiceAccount's.
    pub kubernetes: bool,
    /// Every condition is understood, and somebody gets in.
    pub sound: bool,
}

impl TrustPolicy {
    /// The JSON as IAM gave it, decoded.
    pub fn document(&self) -> &str {
        &self.document
    }

    pub fn admits(&self, token: Token<'_>) -> Answer {
        self.decide(|statement| statement.matches(token))
    }

    /// The policy as it works on a role of this account.
    pub(crate) fn in_account(&self, own: &Account) -> Cow<'_, Self> {
        let is_foreign = |it: &Principal| matches!(it, Principal::Provider { account, .. } if *account != own.id);
        if !self.statements.iter().flat_map(|it| &it.principals).any(is_foreign) {
            return Cow::Borrowed(self);
        }
        let mut policy = self.clone();
        for principal in policy
            .statements
            .iter_mut()
            .flat_map(|statement| &mut statement.principals)
        {
            if let Principal::Provider { issuer, account } = principal
                && *account != own.id
            {
                *principal = Principal::UnusableProvider {
                    issuer: issuer.clone(),
                    account: account.clone(),
                };
            }
        }
        Cow::Owned(policy)
    }

    /// One `Allow` that matches is enough, and one `Deny` overrides them all.
    fn decide(&self, matches: impl Fn(&Statement) -> Answer) -> Answer {
        if self.malformed {
            return Answer::CannotTell;
        }
        let matching = |allows: bool| {
            let statements = self.statements.iter().filter(|statement| statement.allows == allows);
            statements.map(&matches).max().unwrap_or(Answer::Deny)
        };
        matching(true).min(matching(false).not())
    }

    pub fn is_malformed(&self) -> bool {
        self.malformed
    }

    /// One for each OIDC provider of each `Allow` statement.
    pub fn grants(&self) -> Vec<Grant> {
        let pairs = self
            .allowing()
            .flat_map(|statement| statement.issuers().map(move |issuer| (statement, issuer)));
        pairs.map(|(statement, issuer)| self.grant(statement, issuer)).collect()
    }

    /// The issuers of its grants, at a small part of their cost.
    pub fn trusted_issuers(&self) -> impl Iterator<Item = &Issuer> {
        self.allowing().flat_map(Statement::issuers)
    }

    /// Whether it admits some of this issuer's ServiceAccounts by a pattern.
    pub fn has_pattern_on(&self, issuer: &Issuer) -> bool {
        let is_pattern = |it: &Condition| it.limits_subject(issuer) && it.has_pattern();
        let mut of_issuer = self
            .allowing()
            .filter(|statement| statement.issuers().any(|it| it == issuer));
        of_issuer.any(|statement| statement.conditions.iter().any(is_pattern))
    }

    /// Whether an `Allow` that is meant for this issuer has a subject in this namespace. It may have a mistake.
    pub(crate) fn names_namespace(&self, issuer: &Issuer, namespace: &str) -> bool {
        let start = format!("{SUBJECT_PREFIX}{namespace}:");
        self.allowing().any(|statement| {
            let mut conditions = statement.conditions.iter().filter(|it| !it.is_negated());
            conditions
                .any(|it| statement.is_meant_for(issuer, it) && it.values.iter().any(|value| value.starts_with(&start)))
        })
    }

    /// Whether a subject in it has this ServiceAccount's namespace or its name, on any issuer.
    #[deprecated(note = "a tenant chooses a ServiceAccount's name, so this proves no right to a role")]
    pub fn names_part_of(&self, service_account: &ServiceAccountName) -> bool {
        let values = self.allowing().flat_map(Statement::subjects);
        let mut subjects = values.filter_map(|value| value.strip_prefix(SUBJECT_PREFIX)?.split_once(':'));
        subjects.any(|(namespace, name)| namespace == service_account.namespace || name == service_account.name)
    }

    /// A principal that was deleted reads back as its unique ID, and IAM refuses a policy that has one.
    pub fn deleted_principal(&self) -> Option<&str> {
        let is_unique_id = |name: &&str| name.starts_with("AROA") || name.starts_with("AIDA");
        self.statements
            .iter()
            .flat_map(Statement::other_principals)
            .find(is_unique_id)
    }

    /// The allowed principals that are not OIDC providers.
    pub fn other_principals(&self) -> impl Iterator<Item = &str> {
        self.allowing().flat_map(Statement::other_principals)
    }

    /// The same for the policy of `role`, without what only lets that role assume itself.
    pub fn other_principals_of<'a>(&'a self, role: &'a RoleArn) -> impl Iterator<Item = &'a str> {
        let is_for_others = |statement: &&Statement| !statement.conditions.iter().any(|it| it.admits_only(role));
        let named = self
            .allowing()
            .filter(is_for_others)
            .flat_map(Statement::other_principals);
        named.filter(|name| !RoleArn::parse(name).is_some_and(|arn| arn.same_role(role)))
    }

    fn allowing(&self) -> impl Iterator<Item = &Statement> {
        self.statements.iter().filter(|statement| statement.allows)
    }

    fn grant(&self, statement: &Statement, issuer: &Issuer) -> Grant {
        let limits: Vec<_> = statement
            .conditions
            .iter()
            .filter(|condition| condition.limits_subject(issuer))
            .collect();
        // Conditions are ANDed, so one that only lists names closes the statement.
        let open = limits.iter().all(|condition| condition.has_pattern());
        let is_clear = |it: &Condition| {
            let is_in_token = it.is_on(issuer, "sub") || it.is_on(issuer, "aud");
            it.is_understood() && (is_in_token || it.holds_for(None) != Answer::CannotTell)
        };
        let mut sound = statement.web_identity && statement.conditions.iter().all(is_clear);
        let mut named: BTreeSet<_> = limits.iter().flat_map(|condition| condition.named_accounts()).collect();
        named.retain(|account| {
            let token = Token {
                issuer,
                account,
                audience: None,
            };
            let answer = statement.matches(token).min(self.admits(token));
            sound &= answer != Answer::CannotTell;
            answer != Answer::Deny
        });
        let mut values = statement.conditions.iter().flat_map(|condition| &condition.values);
        Grant {
            issuer: issuer.clone(),
            kubernetes: issuer.eks_region().is_some() || values.any(|value| value.starts_with(SUBJECT_PREFIX)),
            sound: sound && (open || !named.is_empty()),
            named,
            open,
        }
    }
}

impl Statement {
    fn issuers(&self) -> impl Iterator<Item = &Issuer> {
        self.principals.iter().filter_map(|principal| match principal {
            Principal::Provider { issuer, .. } => Some(issuer),
            _ => None,
        })
    }

    /// Those of other accounts too.
    fn providers(&self) -> impl Iterator<Item = &Issuer> {
        self.principals.iter().filter_map(|principal| match principal {
            Principal::Provider { issuer, .. } | Principal::UnusableProvider { issuer, .. } => Some(issuer),
            _ => None,
        })
    }

    /// Whether one of its conditions is for this issuer: by its key, or else since the statement is for no other.
    fn is_meant_for(&self, issuer: &Issuer, condition: &Condition) -> bool {
        let (ours, others): (Vec<_>, Vec<_>) = self.providers().partition(|it| it.same_cluster(issuer));
        let is_addressed = !ours.is_empty() || self.misspelt_principal(issuer).is_some();
        condition.key_mentions(issuer) || (is_addressed && others.is_empty())
    }

    /// The subjects and patterns that it asks for, under any key. Those that it rules out are not among them.
    fn subjects(&self) -> impl Iterator<Item = &str> {
        let values = self
            .conditions
            .iter()
            .filter(|it| !it.is_negated())
            .flat_map(|it| &it.values);
        values
            .map(String::as_str)
            .filter(|value| value.starts_with(SUBJECT_PREFIX))
    }

    fn other_principals(&self) -> impl Iterator<Item = &str> {
        self.principals.iter().filter_map(|principal| match principal {
            Principal::Anyone | Principal::AnyOfAKind => Some("*"),
            Principal::Other(name) => Some(name.as_str()),
            Principal::Provider { .. } | Principal::UnusableProvider { .. } => None,
        })
    }

    fn matches(&self, token: Token<'_>) -> Answer {
        let principal = self.principals.iter().map(|principal| match principal {
            Principal::Anyone => Answer::Allow,
            // STS is reported to refuse a token under such an `Allow`. AWS does not say.
            Principal::AnyOfAKind if self.allows => Answer::CannotTell,
            Principal::AnyOfAKind => Answer::Allow,
            Principal::Provider { issuer, .. } if issuer == token.issuer => Answer::Allow,
            // AWS does not say whether case matters in a provider's ARN.
            Principal::Provider { issuer, .. } if issuer.as_str().eq_ignore_ascii_case(token.issuer.as_str()) => {
                Answer::CannotTell
            }
            _ => Answer::Deny,
        });
        let addressed = principal
            .max()
            .unwrap_or(Answer::Deny)
            .min(Answer::of(self.web_identity));
        self.conditions
            .iter()
            .map(|condition| condition.holds(token, self.allows))
            .fold(addressed, Answer::min)
    }
}
