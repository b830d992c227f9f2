//! eksctl's ClusterConfig. Each plugin reads only the parts that matter to it.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use super::Source;
use super::fields::Field;
use super::placement::Layout;
use crate::arn::RoleArn;
use crate::error::{Error, Result};
use crate::service_account::ServiceAccountName;

#[derive(Clone, Debug)]
pub struct ClusterConfig {
    pub name: String,
    pub region: Option<String>,
    pub root: Field,
}

/// One of `iam.serviceAccounts`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeclaredAccount {
    pub name: ServiceAccountName,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub attach_role: Option<RoleArn>,
    pub role_only: bool,
}

impl ClusterConfig {
    /// The file's one ClusterConfig, or among several, the one for `cluster`.
    pub fn read(path: &Path, cluster: Option<&str>) -> Result<Self> {
        Self::parse(&Source::read(path)?, cluster)
    }

    pub fn parse(source: &Source, cluster: Option<&str>) -> Result<Self> {
        Self::choose(source, &Field::documents(source)?, cluster)
    }

    /// As [`ClusterConfig::read`], for a plugin that relies on the file's list of ServiceAccounts.
    pub fn read_for_service_accounts(path: &Path, cluster: Option<&str>) -> Result<Self> {
        let source = Source::read(path)?;
        let documents = Field::documents(&source)?;
        Layout::EKSCTL_WITH_ANY_LABELS.check(&documents)?;
        Self::choose(&source, &documents, cluster)
    }

    fn choose(source: &Source, documents: &[Field], cluster: Option<&str>) -> Result<Self> {
        let mut configs = Self::among(documents)?;
        if configs.iter().any(|config| Some(config.name.as_str()) == cluster) {
            configs.retain(|config| Some(config.name.as_str()) == cluster);
        }
        if let [first, second, ..] = configs.as_slice() {
            let message = format!(
                "a second ClusterConfig ({}) follows the first ({})",
                second.name, first.name
            );
            return Err(second
                .root
                .error(message)
                .hint("keep one for each cluster, and choose with --cluster"));
        }
        configs.pop().ok_or_else(|| {
            Error::new(format!("{} holds no eksctl ClusterConfig", source.name))
                .hint("it needs apiVersion: eksctl.io/v1alpha5 and kind: ClusterConfig")
        })
    }

    pub fn among(documents: &[Field]) -> Result<Vec<Self>> {
        let configs = documents
            .iter()
            .filter(|root| root.is_kind("eksctl.io/", "ClusterConfig"))
            .map(|root| {
                let name = root.required_text(&["metadata", "name"])?;
                Ok(Self {
                    name,
                    region: root.text_at(&["metadata", "region"])?,
                    root: root.clone(),
                })
            });
        configs.collect()
    }

    pub fn service_accounts(&self) -> Result<Vec<DeclaredAccount>> {
        let mut seen = HashSet::new();
        let entries = self.root.list_at(&["iam", "serviceAccounts"])?;
        let accounts = entries.iter().map(|entry| {
            let account = declared_account(entry)?;
            match seen.insert(account.name.clone()) {
                true => Ok(account),
                false => Err(entry
                    .error(format_args!("{} is listed twice", account.name))
                    .hint("keep one of them")),
            }
        });
        accounts.collect()
    }
}

fn declared_account(entry: &Field) -> Result<DeclaredAccount> {
    let name = entry.required_text(&["metadata", "name"])?;
    let namespace = entry
        .text_at(&["metadata", "namespace"])?
        .unwrap_or_else(|| "default".to_owned());
    let invalid = || {
        entry
            .error(format_args!("{namespace}/{name} is not a valid ServiceAccount name"))
            .hint("Kubernetes takes lower-case letters, digits and dashes")
    };
    Ok(DeclaredAccount {
        name: ServiceAccountName::new(&namespace, &name).ok_or_else(invalid)?,
        labels: entry.strings_at(&["metadata", "labels"])?,
        annotations: entry.strings_at(&["metadata", "annotations"])?,
        attach_role: entry.role_at(&["attachRoleARN"])?.map(|(arn, _)| arn),
        role_only: entry.get("roleOnly")?.map_or(Ok(false), |field| field.boolean())?,
    })
}
