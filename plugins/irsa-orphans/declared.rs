//! What an eksctl ClusterConfig or a kOps Cluster says should exist.

use std::path::Path;

use common::arn::RoleArn;
use common::error::{Error, Result};
use common::input::Source;
use common::input::cluster_config::ClusterConfig;
use common::input::fields::Field;
use common::input::placement::Layout;
use common::service_account::ServiceAccountName;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Declared {
    pub file: String,
    pub kops: bool,
    pub cluster: String,
    pub region: Option<String>,
    /// ServiceAccounts whose role the tool is to make. In kOps the namespace may be a pattern.
    pub service_accounts: Vec<ServiceAccountName>,
    /// Those whose role for Pod Identity eksctl is to make.
    pub associated: Vec<ServiceAccountName>,
    /// Roles that the file names by ARN.
    pub roles: Vec<RoleArn>,
    pub role_names: Vec<String>,
    pub addons: Vec<String>,
}

impl Declared {
    /// eksctl makes its role from the `karpenter` section, without an entry in the list.
    pub fn karpenter() -> ServiceAccountName {
        ServiceAccountName {
            namespace: "karpenter".to_owned(),
            name: "karpenter".to_owned(),
        }
    }
}

/// With the file's ClusterConfigs, which also say where their clusters are.
pub fn read(path: &Path) -> Result<(Vec<Declared>, Vec<ClusterConfig>)> {
    let source = Source::read(path)?;
    let documents = Field::documents(&source)?;
    Layout::EKSCTL.check(&documents)?;
    Layout::KOPS.check(&documents)?;
    let configs = ClusterConfig::among(&documents)?;
    let manifests = documents.iter().filter(|root| root.is_kind("kops", "Cluster"));
    let declared: Vec<_> = configs
        .iter()
        .map(eksctl)
        .chain(manifests.map(kops))
        .collect::<Result<_>>()?;
    if declared.is_empty() {
        return Err(Error::new(format!(
            "{} holds neither an eksctl ClusterConfig nor a kOps Cluster",
            source.name
        ))
        .hint("check its apiVersion and kind; kops get cluster -o yaml prints a manifest"));
    }
    Ok((declared, configs))
}

fn eksctl(config: &ClusterConfig) -> Result<Declared> {
    let root = &config.root;
    let mut declared = Declared {
        file: root.file().to_owned(),
        cluster: config.name.clone(),
        region: config.region.clone(),
        ..Declared::default()
    };
    for entry in config.service_accounts()? {
        match entry.attach_role {
            Some(role) => declared.roles.push(role),
            None => declared.service_accounts.push(entry.name),
        }
    }
    for entry in root.list_at(&["iam", "serviceAccounts"])? {
        declared.role_names.extend(entry.text_at(&["roleName"])?);
    }
    if root.get("karpenter")?.is_some() {
        declared.service_accounts.push(Declared::karpenter());
    }
    let mut associations = root.list_at(&["iam", "podIdentityAssociations"])?;
    for addon in root.list_at(&["addons"])? {
        declared.addons.push(addon.required_text(&["name"])?);
        declared
            .roles
            .extend(addon.role_at(&["serviceAccountRoleARN"])?.map(|(arn, _)| arn));
        associations.extend(addon.list_at(&["podIdentityAssociations"])?);
    }
    for association in associations {
        let names = association
            .text_at(&["namespace"])?
            .zip(association.text_at(&["serviceAccountName"])?);
        if association.get("roleARN")?.is_none() {
            declared
                .associated
                .extend(names.map(|(namespace, name)| ServiceAccountName { namespace, name }));
            declared.role_names.extend(association.text_at(&["roleName"])?);
        }
        declared
            .roles
            .extend(association.role_at(&["roleARN"])?.map(|(arn, _)| arn));
    }
    Ok(declared)
}

fn kops(root: &Field) -> Result<Declared> {
    let entries = root.list_at(&["spec", "iam", "serviceAccountExternalPermissions"])?;
    let service_account = |entry: &Field| {
        Ok(ServiceAccountName {
            namespace: entry.required_text(&["namespace"])?,
            name: entry.required_text(&["name"])?,
        })
    };
    Ok(Declared {
        file: root.file().to_owned(),
        kops: true,
        cluster: root.required_text(&["metadata", "name"])?,
        service_accounts: entries.iter().map(service_account).collect::<Result<_>>()?,
        ..Declared::default()
    })
}
