//! What a call to AWS or the cluster came to. "Could not read" is never "does not exist".

use std::fmt;

use serde::Serialize;

/// One thing that was looked up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Observed<T> {
    Present(T),
    Absent,
    Unreadable(Failure),
}

/// Something read whole, or not at all.
pub type Read<T> = Result<T, Failure>;

impl<T> Observed<T> {
    pub fn present(&self) -> Option<&T> {
        match self {
            Self::Present(value) => Some(value),
            _ => None,
        }
    }

    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Unreadable(failure) => Some(failure),
            _ => None,
        }
    }

    /// For `?`: only absence becomes `None`.
    pub fn read(self) -> Read<Option<T>> {
        match self {
            Self::Present(value) => Ok(Some(value)),
            Self::Absent => Ok(None),
            Self::Unreadable(failure) => Err(failure),
        }
    }

    pub fn and_then<U>(self, convert: impl FnOnce(T) -> Read<U>) -> Observed<U> {
        match self.read().and_then(|value| value.map(convert).transpose()) {
            Ok(Some(value)) => Observed::Present(value),
            Ok(None) => Observed::Absent,
            Err(failure) => Observed::Unreadable(failure),
        }
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Observed<U> {
        self.and_then(|value| Ok(convert(value)))
    }
}

impl<T> From<Read<T>> for Observed<T> {
    fn from(read: Read<T>) -> Self {
        match read {
            Ok(value) => Self::Present(value),
            Err(failure) if failure.kind == Kind::NotFound => Self::Absent,
            Err(failure) => Self::Unreadable(failure),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// The service itself said that the thing does not exist. A bare 404 is not this.
    NotFound,
    /// The thing changed, or is in a state that forbids the call.
    Conflict,
    /// A Kubernetes `continue` token is too old.
    Expired,
    Denied,
    Credentials,
    Throttled,
    /// A 5xx reply or a broken connection.
    Unavailable,
    Timeout,
    Other,
}

/// [`Kind`] is released and cannot grow, so these causes are known by their words. The first are those of rustls.
pub(crate) const BAD_CERTIFICATE: &str = "invalid peer certificate";
pub(crate) const NOT_INSTALLED: &str = "is not installed, or not on the PATH";
const OVER_QUOTA: &str = "(LimitExceeded)";
pub(crate) const NOT_MAPPED: &str = "is not mapped to a user of the cluster";

/// A call that failed. For a read, this is a gap.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Failure {
    /// The IAM action (`iam:GetRole`), or the Kubernetes verb and resource (`list pods`).
    pub action: String,
    pub message: String,
    #[serde(skip)]
    pub kind: Kind,
}

impl Failure {
    pub fn new(action: impl Into<String>, kind: Kind, message: impl Into<String>) -> Self {
        Self {
            action: action.into(),
            kind,
            message: message.into(),
        }
    }

    #[cfg(feature = "unstable")]
    pub fn is_over_quota(&self) -> bool {
        self.message.ends_with(OVER_QUOTA)
    }

    /// A denial by IAM names the action. Another is the service's own, such as that of a region which lacks it.
    #[cfg(feature = "unstable")]
    pub fn is_denied_by_the_service(&self) -> bool {
        let operation = self.action.rsplit(':').next().unwrap_or_default();
        self.kind == Kind::Denied && !self.message.contains(operation)
    }

    /// Only IAM's actions are one word with a colon.
    pub(crate) fn is_of_kubernetes(&self) -> bool {
        self.action.contains(' ') || !self.action.contains(':')
    }

    pub fn hint(&self) -> Option<String> {
        let hint = match (self.kind, self.is_of_kubernetes()) {
            (_, false) if self.message.contains(BAD_CERTIFICATE) => {
                "behind a company proxy, set AWS_CA_BUNDLE or the profile's ca_bundle to the file with its CA certificate"
            }
            (_, true) if self.message.contains(BAD_CERTIFICATE) => {
                "check the kubeconfig's certificate-authority and tls-server-name; aws eks update-kubeconfig writes the first"
            }
            (Kind::Credentials, true) if self.message.contains(NOT_MAPPED) => {
                "signing in again will not help. On EKS, an administrator must give that identity an access entry, or a row in aws-auth"
            }
            (Kind::Credentials, _) if self.message.contains(NOT_INSTALLED) => "install it, or add its folder to PATH",
            (Kind::Denied, false) => {
                return Some(format!(
                    "allow {} for this identity, or choose another with --profile",
                    self.action
                ));
            }
            (Kind::Denied, true) => {
                return Some(format!(
                    "ask for the right to {}, or choose another identity with --context",
                    self.action
                ));
            }
            (Kind::Credentials, false) => {
                "sign in (aws sso login, or aws configure), or choose a profile with --profile"
            }
            (Kind::Credentials, true) => "renew the kubeconfig's credentials; aws eks update-kubeconfig writes them",
            (Kind::Throttled, _) => "the rate limit is shared with the account's other users; try again shortly",
            (Kind::Unavailable, false) => "check the network, any proxy and the region, then try again",
            (Kind::Unavailable, true) => "check the network, VPN or tunnel; kubectl cluster-info tests the same route",
            (Kind::Timeout, _) => "check the network, VPN or tunnel, or raise --request-timeout",
            _ => return None,
        };
        Some(hint.to_owned())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} failed: {}", self.action, self.message)
    }
}

/// The failures in a stable order, each once.
pub fn gaps<'a>(failures: impl IntoIterator<Item = &'a Failure>) -> Vec<Failure> {
    let distinct: std::collections::BTreeSet<_> = failures.into_iter().collect();
    distinct.into_iter().cloned().collect()
}
