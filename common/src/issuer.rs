//! OIDC issuers. A cluster's identity is its issuer, not its name.

use std::fmt;

/// A host and path, without the scheme, as IAM writes it in provider ARNs and condition keys.
///
/// A `/` at the end is part of the name. The issuers of AKS and Entra ID have one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Issuer(String);

impl Issuer {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let text = text.strip_prefix("https://").unwrap_or(text);
        let (host, path) = text.split_at(text.find('/').unwrap_or(text.len()));
        let host = host.to_ascii_lowercase();
        let (name, port) = host.split_once(':').unwrap_or((&host, "443"));
        let valid = !name.is_empty()
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
            && port.parse::<u16>().is_ok()
            && path.chars().all(|c| c.is_ascii_graphic());
        // IAM drops the default port.
        valid.then(|| Self(format!("{}{path}", if port == "443" { name } else { &host })))
    }

    pub fn from_provider_arn(arn: &str) -> Option<Self> {
        Self::parse(arn.strip_prefix("arn:")?.split_once(":oidc-provider/")?.1)
    }

    /// The ARN that its provider has in an account, or would have.
    pub fn provider_arn(&self, account: &crate::arn::Account) -> String {
        format!("arn:{}:iam::{}:oidc-provider/{self}", account.partition, account.id)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn without_final_slash(&self) -> &str {
        self.0.trim_end_matches('/')
    }

    /// The last part of its path, which for EKS is the cluster's ID.
    pub(crate) fn last_part(&self) -> &str {
        self.without_final_slash().rsplit('/').next().unwrap_or_default()
    }

    /// The region and ID of an EKS issuer, under its classic or its dual-stack host.
    fn eks(&self) -> Option<(&str, &str)> {
        let (host, id) = self.without_final_slash().split_once("/id/")?;
        let (region, domain) = host
            .strip_prefix("oidc.eks.")
            .or(host.strip_prefix("oidc-eks."))?
            .split_once('.')?;
        let domains = [
            "amazonaws.com",
            "amazonaws.com.cn",
            "amazonaws.eu",
            "c2s.ic.gov",
            "sc2s.sgov.gov",
            "cloud.adc-e.uk",
            "csp.hci.ic.gov",
            "api.aws",
            "api.aws.ic.gov",
            "api.aws.scloud",
            "api.cloud-aws.adc-e.uk",
            "api.aws.hci.ic.gov",
            "api.amazonwebservices.com.cn",
            "api.amazonwebservices.eu",
        ];
        (domains.contains(&domain) && !region.is_empty() && !id.contains('/')).then_some((region, id))
    }

    /// `None` for an issuer that is not EKS's.
    pub fn eks_region(&self) -> Option<&str> {
        self.eks().map(|(region, _)| region)
    }

    /// Whether both belong to one cluster. Only `==` says that a token from one passes for the other.
    pub fn same_cluster(&self, other: &Self) -> bool {
        match (self.eks(), other.eks()) {
            (Some(ours), Some(theirs)) => ours.0 == theirs.0 && ours.1.eq_ignore_ascii_case(theirs.1),
            _ => self
                .without_final_slash()
                .eq_ignore_ascii_case(other.without_final_slash()),
        }
    }
}

impl fmt::Display for Issuer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl serde::Serialize for Issuer {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de> serde::Deserialize<'de> for Issuer {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        Self::parse(&text).ok_or_else(|| serde::de::Error::custom(format!("{text:?} is not an issuer")))
    }
}
