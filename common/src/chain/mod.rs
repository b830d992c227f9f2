//! From a ServiceAccount to its role, link by link. The plugins reach it through `diagnosis`, which adds the pods.

mod binding;
mod cure;

use serde_json::Value;

pub use self::binding::{NamedRole, role_in};
pub use self::cure::{Source, TrustCure, TrustCures};

use crate::arn::{Account, RoleArn};
use crate::inventory::{Cluster, Inventory, Lookup, Role, ServiceAccount};
use crate::issuer::Issuer;
use crate::service_account::ServiceAccountName;
use crate::trust::{Answer, Session, Token, TrustPolicy};
pub use crate::trust::{Refusal, SessionRefusal};

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Chain {
    /// How its pods get a role, and which. `None` if they get none, or that is not known.
    pub bound_to: Option<Binding>,
    pub service_account: Link,
    pub binding: Link,
    pub role: Link,
    pub provider: Link,
    pub trust: Link,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Binding {
    pub mechanism: Mechanism,
    pub role: RoleArn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mechanism {
    Irsa,
    PodIdentity,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Link {
    Holds,
    Broken(Fault),
    /// A read that it rests on failed.
    Unreadable,
    /// It was not read, or cannot be judged.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Fault {
    ServiceAccountMissing,
    NoRole,
    /// This text stands where a role's ARN should.
    Malformed(String),
    RoleMissing,
    ProviderMissing(Issuer),
    /// The provider does not list the token's audience.
    ProviderAudience {
        issuer: Issuer,
        audience: String,
    },
    Untrusted(Refusal),
}

/// A clause about "the role" or "it", the ServiceAccount.
impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::ServiceAccountMissing => write!(f, "it does not exist"),
            Self::NoRole => write!(f, "it has no role"),
            Self::Malformed(text) => write!(f, "{text:?} is not a role's ARN"),
            Self::RoleMissing => write!(f, "the role does not exist"),
            Self::ProviderMissing(issuer) => write!(f, "IAM has no OIDC provider for the cluster ({issuer})"),
            Self::ProviderAudience { audience, .. } => {
                write!(
                    f,
                    "the cluster's OIDC provider in IAM does not list the audience {audience:?}"
                )
            }
            Self::Untrusted(refusal) => refusal.fmt(f),
        }
    }
}

impl Fault {
    /// See [`Refusal::in_general`].
    pub fn in_general(&self) -> String {
        match self {
            Self::Untrusted(refusal) => refusal.in_general(),
            other => other.to_string(),
        }
    }
}

/// Whose chain to follow.
#[derive(Clone, Copy, Debug)]
pub struct Question<'a> {
    service_account: &'a ServiceAccountName,
    role: Option<(Mechanism, &'a RoleArn)>,
    audience: Option<&'a str>,
}

impl<'a> Question<'a> {
    /// As it stands today.
    pub fn about(service_account: &'a ServiceAccountName) -> Self {
        Self {
            service_account,
            role: None,
            audience: None,
        }
    }

    /// As if it had this role by IRSA, whatever it has now.
    #[must_use]
    pub fn with_role(self, role: &'a RoleArn) -> Self {
        Self {
            role: Some((Mechanism::Irsa, role)),
            ..self
        }
    }

    /// As if it had an association with this role.
    #[must_use]
    pub fn with_pod_identity(self, role: &'a RoleArn) -> Self {
        Self {
            role: Some((Mechanism::PodIdentity, role)),
            ..self
        }
    }

    /// As if it were annotated with this audience. `None` leaves its own.
    #[must_use]
    pub fn with_audience(self, audience: Option<&'a str>) -> Self {
        Self { audience, ..self }
    }
}

impl Chain {
    fn links_to_role(&self) -> [&Link; 3] {
        [&self.role, &self.provider, &self.trust]
    }

    /// The first thing in AWS that keeps the ServiceAccount from its role.
    #[deprecated(note = "the plugins no longer use it")]
    pub fn role_fault(&self) -> Option<&Fault> {
        self.links_to_role().into_iter().find_map(|link| match link {
            Link::Broken(fault) => Some(fault),
            _ => None,
        })
    }

    /// True only if each link in AWS was checked, and holds.
    #[deprecated(note = "the plugins no longer use it")]
    pub fn role_works(&self) -> bool {
        self.links_to_role().into_iter().all(|link| *link == Link::Holds)
    }

    /// Whether a read of the role or its provider failed.
    #[deprecated(note = "the plugins no longer use it")]
    pub fn role_is_unreadable(&self) -> bool {
        self.role != Link::Unknown && self.links_to_role().contains(&&Link::Unreadable)
    }
}

/// The links after a fault are still checked, as far as there is something to check.
pub fn follow(inventory: &Inventory, cluster: &Cluster, question: Question<'_>) -> Chain {
    let name = question.service_account;
    let live = cluster.service_accounts.get(name);
    let found = find_binding(inventory, cluster, question);
    let mut chain = Chain {
        bound_to: None,
        service_account: exists(live, Fault::ServiceAccountMissing),
        binding: found.as_ref().err().cloned().unwrap_or(Link::Holds),
        role: Link::Unknown,
        provider: Link::Unknown,
        trust: Link::Unknown,
    };
    let Ok(binding) = found else { return chain };
    let role = inventory.role(&binding.role);
    chain.role = exists(role, Fault::RoleMissing);
    match (binding.mechanism, &cluster.identity.issuer) {
        (Mechanism::PodIdentity, _) => {
            // EKS assumes the role itself, and needs no provider.
            chain.provider = Link::Holds;
            let judge = |role: &Role| {
                in_session(inventory, cluster, name, |session| {
                    let refusal = || Refusal::NotForPodIdentity(role.trust.why_session_refused(session));
                    judged(role.trust.admits_pod_identity(session), refusal)
                })
            };
            chain.trust = role.present().and_then(judge).unwrap_or(Link::Unknown);
        }
        (Mechanism::Irsa, Some(issuer)) => {
            let token = token(cluster, issuer, question);
            chain.provider = has_provider(inventory, &binding.role, token);
            chain.trust = role.present().map_or(Link::Unknown, |role| trusts_token(role, token));
        }
        (Mechanism::Irsa, None) => {}
    }
    chain.bound_to = Some(binding);
    chain
}

/// For a chain whose trust is broken: the role's whole trust policy, with one more statement for exactly this
/// ServiceAccount. `None` where a `Deny`, or something that is not understood, decides.
pub fn fixed_policy(inventory: &Inventory, cluster: &Cluster, question: Question<'_>) -> Option<Value> {
    let binding = find_binding(inventory, cluster, question).ok()?;
    let role = inventory.role(&binding.role).present()?;
    let account = role.arn.account();
    let policy = role.trust.in_account(&account);
    match binding.mechanism {
        Mechanism::Irsa => {
            policy.fixed_for_token(&account, token(cluster, cluster.identity.issuer.as_ref()?, question))
        }
        Mechanism::PodIdentity => in_session(inventory, cluster, question.service_account, |session| {
            policy.fixed_for_pod_identity(session)
        })?,
    }
}

/// The links from an association's first role to its target role: whether that exists, and admits the first.
pub fn follow_to_target(
    inventory: &Inventory,
    cluster: &Cluster,
    name: &ServiceAccountName,
    first: &RoleArn,
    target: &RoleArn,
) -> [Link; 2] {
    let role = inventory.role(target);
    let judge = |role: &Role| {
        let refusal = || Refusal::NotForPodIdentity(SessionRefusal::NoPrincipal);
        in_session(inventory, cluster, name, |session| {
            judged(
                role.trust
                    .admits_as_target(first, session, &external_id(cluster, session)),
                refusal,
            )
        })
    };
    [
        exists(role, Fault::RoleMissing),
        role.present().and_then(judge).unwrap_or(Link::Unknown),
    ]
}

/// Whether a template's policy admits others by a pattern, and turns the ServiceAccount away.
/// eksctl's `subjectPattern` does that.
pub fn is_outside_pattern(policy: &TrustPolicy, cluster: &Cluster, question: Question<'_>) -> bool {
    let issuer = cluster.identity.issuer.as_ref();
    issuer.is_some_and(|issuer| {
        policy.has_pattern_on(issuer) && policy.admits(token(cluster, issuer, question)) == Answer::Deny
    })
}

/// The other clusters on which the role would admit the ServiceAccount, as far as its policy shows.
pub fn admitting_issuers(role: &Role, cluster: &Cluster, question: Question<'_>) -> Vec<Issuer> {
    let policy = role.trust.in_account(&role.arn.account());
    let others = policy
        .grants()
        .into_iter()
        .filter(|grant| grant.kubernetes && !cluster.identity.has_issuer(&grant.issuer));
    let mut issuers: Vec<_> = others.map(|grant| grant.issuer).collect();
    issuers.sort();
    issuers.dedup();
    issuers.retain(|issuer| !policy.is_malformed() && policy.admits(token(cluster, issuer, question)) != Answer::Deny);
    issuers
}

/// Whether a policy, which need not be in IAM, may admit the ServiceAccount's token from this issuer.
pub fn may_admit(
    policy: &TrustPolicy,
    account: &Account,
    cluster: &Cluster,
    issuer: &Issuer,
    question: Question<'_>,
) -> bool {
    policy.in_account(account).admits(token(cluster, issuer, question)) != Answer::Deny
}

/// The audience of the token that the webhook would give its pods, where that is known.
pub fn audience<'a>(cluster: &'a Cluster, question: Question<'a>) -> Option<&'a str> {
    token(cluster, cluster.identity.issuer.as_ref()?, question).audience
}

/// The token that the webhook would give its pods.
fn token<'a>(cluster: &'a Cluster, issuer: &'a Issuer, question: Question<'a>) -> Token<'a> {
    let live = cluster.service_accounts.get(question.service_account).present();
    Token::injected(
        issuer,
        question.service_account,
        question.audience.or(live.and_then(ServiceAccount::audience)),
    )
}

/// In the webhook's order: an association, then the annotation, then its own ConfigMap. The error is the link's state.
fn find_binding(inventory: &Inventory, cluster: &Cluster, question: Question<'_>) -> Result<Binding, Link> {
    if let Some((mechanism, role)) = question.role {
        return Ok(Binding {
            mechanism,
            role: role.clone(),
        });
    }
    let name = question.service_account;
    let live = cluster.service_accounts.get(name);
    let association = cluster
        .associations
        .find(|association| association.service_account == *name);
    if let Some(association) = association.present() {
        let role = association.roles.seen().next().ok_or(Link::Unknown)?;
        return Ok(Binding {
            mechanism: Mechanism::PodIdentity,
            role: role.clone(),
        });
    }
    if association.failure().or(live.failure()).is_some() {
        return Err(Link::Unreadable);
    }
    let Some(named) = NamedRole::of(cluster, name) else {
        let is_known = cluster.webhook.failure().is_none();
        return Err(if is_known {
            Link::Broken(Fault::NoRole)
        } else {
            Link::Unreadable
        });
    };
    match role_in(named.text(), &inventory.home.id, &cluster.identity) {
        Some(role) => Ok(Binding {
            mechanism: Mechanism::Irsa,
            role,
        }),
        None => Err(Link::Broken(Fault::Malformed(named.text().to_owned()))),
    }
}

fn exists<T>(lookup: Lookup<'_, T>, fault: Fault) -> Link {
    match lookup {
        Lookup::Present(_) => Link::Holds,
        Lookup::Absent => Link::Broken(fault),
        Lookup::Unreadable(_) => Link::Unreadable,
        Lookup::NotRead => Link::Unknown,
    }
}

/// The provider must be in the role's account, wherever the cluster is.
fn has_provider(inventory: &Inventory, role: &RoleArn, token: Token<'_>) -> Link {
    let Some(account) = inventory.account_of(role) else {
        return Link::Unknown;
    };
    let issuer = token.issuer;
    let audiences = Lookup::from(account.audiences.0.get(issuer));
    if let Some((listed, audience)) = audiences.present().zip(token.audience)
        && !listed.iter().any(|it| it == audience)
    {
        return Link::Broken(Fault::ProviderAudience {
            issuer: issuer.clone(),
            audience: audience.to_owned(),
        });
    }
    let missing = Fault::ProviderMissing(issuer.clone());
    match account.providers.find(|provider| provider.issuer == *issuer) {
        Lookup::NotRead => exists(audiences, missing),
        listed => exists(listed, missing),
    }
}

fn trusts_token(role: &Role, token: Token<'_>) -> Link {
    let policy = role.trust.in_account(&role.arn.account());
    judged(policy.admits(token), || policy.why_refused(token))
}

/// What EKS sends to a target role.
fn external_id(cluster: &Cluster, session: &Session<'_>) -> String {
    let association = cluster
        .associations
        .find(|it| it.service_account == *session.service_account);
    let region = cluster.identity.eks.as_ref().map_or("", |eks| &eks.region);
    let told = association.present().and_then(|it| it.settings.external_id.clone());
    told.unwrap_or_else(|| {
        format!(
            "{region}/{}/{}/{}",
            session.account, session.cluster, session.service_account
        )
    })
}

/// `None` unless the cluster is known to be one of EKS's.
pub(crate) fn in_session<T>(
    inventory: &Inventory,
    cluster: &Cluster,
    service_account: &ServiceAccountName,
    ask: impl FnOnce(&Session<'_>) -> T,
) -> Option<T> {
    let (eks, account) = (cluster.identity.eks.as_ref()?, &inventory.home.id);
    let cluster_arn = &eks.arn_in(account);
    let association = cluster.associations.find(|it| it.service_account == *service_account);
    let session = Session {
        has_tags: association.present().is_none_or(|it| it.has_session_tags),
        sets_context: association
            .present()
            .is_some_and(|it| it.settings.workload_identity_config.is_some()),
        account: &account.id,
        cluster_arn,
        cluster: &eks.name,
        service_account,
    };
    Some(ask(&session))
}

fn judged(answer: Answer, refusal: impl FnOnce() -> Refusal) -> Link {
    match answer {
        Answer::Allow => Link::Holds,
        Answer::CannotTell => Link::Unknown,
        Answer::Deny => Link::Broken(Fault::Untrusted(refusal())),
    }
}
