//! The node groups of an eksctl ClusterConfig.

use common::arn::RoleArn;
use common::error::Result;
use common::finding::Location;
use common::input::cluster_config::ClusterConfig;
use common::input::fields::Field;

use crate::nodes::{AUTO_MODE, Kind, Mode};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeclaredGroup {
    pub kind: Kind,
    pub name: String,
    pub is_windows: bool,
    /// `None` where eksctl is to make the role, which it does at path `/`.
    pub role: Option<(RoleArn, Location)>,
}

pub fn groups(config: &ClusterConfig) -> Result<Vec<DeclaredGroup>> {
    let role = |entry: &Field, keys: &[&str]| {
        let located = |(arn, field): (RoleArn, Field)| {
            (
                arn,
                Location {
                    file: field.file().to_owned(),
                    line: field.line(),
                },
            )
        };
        entry.role_at(keys).map(|role| role.map(located))
    };
    let lists: [(_, _, &[_]); 3] = [
        ("managedNodeGroups", Kind::Managed, &["iam", "instanceRoleARN"]),
        ("nodeGroups", Kind::SelfManaged, &["iam", "instanceRoleARN"]),
        ("fargateProfiles", Kind::Fargate, &["podExecutionRoleARN"]),
    ];
    let mut groups = Vec::new();
    for (list, kind, keys) in lists {
        for entry in config.root.list_at(&[list])? {
            groups.push(DeclaredGroup {
                kind,
                name: entry.required_text(&["name"])?,
                is_windows: entry
                    .text_at(&["amiFamily"])?
                    .is_some_and(|family| family.to_ascii_lowercase().starts_with("windows")),
                role: role(&entry, keys)?,
            });
        }
    }
    if let Some(role) = role(&config.root, &["autoModeConfig", "nodeRoleARN"])? {
        groups.push(DeclaredGroup {
            kind: Kind::AutoMode,
            name: AUTO_MODE.to_owned(),
            is_windows: false,
            role: Some(role),
        });
    }
    Ok(groups)
}

/// The mode that the cluster would be created with.
pub fn mode(config: &ClusterConfig) -> Result<Mode> {
    const KEYS: [&str; 2] = ["accessConfig", "authenticationMode"];
    let (Some(text), Some(field)) = (config.root.text_at(&KEYS)?, config.root.at(&KEYS)?) else {
        let has = |key| config.root.text_at(&["outpost", key]).map(|text| text.is_some());
        let is_local_outpost = has("controlPlaneOutpostARN")? && !has("etcdInstanceType")?;
        return Ok(if is_local_outpost {
            Mode::ConfigMap
        } else {
            Mode::ApiAndConfigMap
        });
    };
    Mode::parse(&text).ok_or_else(|| {
        field
            .error(format_args!("{text:?} is not an authentication mode"))
            .hint("write API, API_AND_CONFIG_MAP or CONFIG_MAP")
    })
}
