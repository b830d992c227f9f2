//! The names of ServiceAccounts, and the annotations that give them a role.

use std::fmt;

use serde::Serialize;

pub const ROLE_ANNOTATION: &str = "eks.amazonaws.com/role-arn";
pub const AUDIENCE_ANNOTATION: &str = "eks.amazonaws.com/audience";
pub const STS_AUDIENCE: &str = "sts.amazonaws.com";
/// Where the webhook puts the token for STS.
pub const TOKEN_FILE: &str = "/var/run/secrets/eks.amazonaws.com/serviceaccount/token";
pub(crate) const SUBJECT_PREFIX: &str = "system:serviceaccount:";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct ServiceAccountName {
    pub namespace: String,
    pub name: String,
}

impl ServiceAccountName {
    /// `None` unless Kubernetes would accept both names, which also makes them safe in a URL.
    pub fn new(namespace: &str, name: &str) -> Option<Self> {
        let valid = is_namespace(namespace) && name.len() <= 253 && name.split('.').all(is_label);
        valid.then(|| Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        })
    }

    /// From `namespace/name`.
    pub fn parse(text: &str) -> Option<Self> {
        let (namespace, name) = text.split_once('/')?;
        Self::new(namespace, name)
    }

    pub fn from_subject(subject: &str) -> Option<Self> {
        let (namespace, name) = subject.strip_prefix(SUBJECT_PREFIX)?.split_once(':')?;
        Self::new(namespace, name)
    }

    /// The `sub` claim of its tokens.
    pub fn subject(&self) -> String {
        format!("{SUBJECT_PREFIX}{}:{}", self.namespace, self.name)
    }
}

impl fmt::Display for ServiceAccountName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Whether a key is the role's annotation, or was probably meant to be. kube2iam's own key is neither.
pub fn resembles_role_annotation(key: &str) -> bool {
    const MOST_EDITS: usize = 4;
    let key = key.to_ascii_lowercase();
    if !key.contains("role") && !key.contains("arn") {
        return false;
    }
    let (prefix, name) = key.rsplit_once('/').unwrap_or(("", &key));
    let has_the_name =
        name.replace(['-', '_', '.'], "") == "rolearn" && (prefix.is_empty() || prefix.starts_with("eks"));
    has_the_name || key == ROLE_ANNOTATION || strsim::osa_distance(&key, ROLE_ANNOTATION) <= MOST_EDITS
}

pub fn is_namespace(text: &str) -> bool {
    text.len() <= 63 && is_label(text)
}

fn is_label(text: &str) -> bool {
    let allowed = text
        .chars()
        .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    allowed && !text.is_empty() && !text.starts_with('-') && !text.ends_with('-')
}
