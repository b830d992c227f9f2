//! What AWS itself answers about a role: IAM's simulator, and STS.

/// An action that IAM's simulator refuses.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Denial {
    pub action: String,
    /// `None` if no resource was asked about.
    pub resource: Option<String>,
    /// A `Deny` statement matches. Otherwise nothing allows it.
    pub is_explicit: bool,
    pub is_by_boundary: bool,
    /// By a service control policy.
    pub is_by_organization: bool,
    /// Condition keys for which the simulator had no value.
    pub missing_context: Vec<String>,
}

/// STS takes a token or it does not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StsAnswer {
    Accepted,
    /// With its words.
    Refused(String),
}
