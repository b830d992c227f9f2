//! IAM role ARNs.

use std::fmt;

use serde::{Deserialize, Serialize};

/// `arn:<partition>:iam::<account>:role<path><name>`. Equality is exact; see [`RoleArn::key`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct RoleArn {
    partition: String,
    account: String,
    path: String,
    name: String,
}

/// What two ARNs share when they name the same role: IAM names ignore path and case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RoleKey(String);

impl RoleArn {
    pub fn parse(text: &str) -> Option<Self> {
        let (partition, rest) = text.strip_prefix("arn:")?.split_once(":iam::")?;
        let (account, resource) = rest.split_once(":role")?;
        let (path, name) = resource.split_at(resource.rfind('/')? + 1);
        let word = |text: &str, extra: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
        };
        let valid = word(partition, "-")
            && word(account, "-_")
            && word(name, "_+=,.@-")
            && path.starts_with('/')
            && path.chars().all(|c| c.is_ascii_graphic());
        valid.then(|| Self {
            partition: partition.to_owned(),
            account: account.to_owned(),
            path: path.to_owned(),
            name: name.to_owned(),
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn has_path(&self) -> bool {
        self.path != "/"
    }

    #[must_use]
    pub fn without_path(&self) -> Self {
        Self {
            path: "/".to_owned(),
            ..self.clone()
        }
    }

    pub fn account(&self) -> Account {
        Account {
            partition: self.partition.clone(),
            id: self.account.clone(),
        }
    }

    pub fn key(&self) -> RoleKey {
        let mut key = [&*self.partition, &self.account, &self.name].join(":");
        let name = key.len() - self.name.len();
        key[name..].make_ascii_lowercase();
        RoleKey(key)
    }

    pub fn same_role(&self, other: &Self) -> bool {
        self.name.eq_ignore_ascii_case(&other.name)
            && self.account == other.account
            && self.partition == other.partition
    }
}

impl fmt::Display for RoleArn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "arn:{}:iam::{}:role{}{}",
            self.partition, self.account, self.path, self.name
        )
    }
}

impl From<RoleArn> for String {
    fn from(arn: RoleArn) -> Self {
        arn.to_string()
    }
}

impl TryFrom<String> for RoleArn {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| format!("{text:?} is not a role ARN"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Account {
    pub partition: String,
    pub id: String,
}

impl Account {
    pub fn owns(&self, role: &RoleArn) -> bool {
        role.partition == self.partition && role.account == self.id
    }

    /// The role that an annotation or variable means. The webhook can complete a bare name.
    pub fn role_meant_by(&self, text: &str) -> Option<RoleArn> {
        let text = text.trim();
        RoleArn::parse(text).or_else(|| {
            let bare = !text.contains(':');
            bare.then(|| RoleArn::parse(&format!("arn:{}:iam::{}:role/{text}", self.partition, self.id)))?
        })
    }
}

/// The parts of an EKS cluster's ARN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClusterArn<'a> {
    pub region: &'a str,
    pub account: &'a str,
    pub name: &'a str,
}

impl<'a> ClusterArn<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        match text.split(':').collect::<Vec<_>>()[..] {
            ["arn", _, "eks", region, account, resource] => Some(Self {
                region,
                account,
                name: resource.strip_prefix("cluster/")?,
            }),
            _ => None,
        }
    }
}
