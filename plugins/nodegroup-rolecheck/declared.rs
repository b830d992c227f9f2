//! The node groups of an eksctl ClusterConfig.

use common::arn::RoleArn;
use common::error::Result;
use common::input::cluster_config::ClusterConfig;

use crate::decide::{Kind, Mode};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeclaredGroup {
    pub kind: Kind,
    pub name: String,
    /// `None` where eksctl is to make the role, which it does at path `/`.
    pub role: Option<(RoleArn, Location)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// As the user typed it.
    pub file: String,
    pub line: usize,
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

pub fn groups(config: &ClusterConfig) -> Result<Vec<DeclaredGroup>> {
    let mut groups = Vec::new();
    for (key, kind) in [("managedNodeGroups", Kind::Managed), ("nodeGroups", Kind::SelfManaged)] {
        for entry in config.root.list_at(&[key])? {
            let role = entry.role_at(&["iam", "instanceRoleARN"])?;
            let role = role.map(|(arn, field)| (arn, Location { file: field.file().to_owned(), line: field.line() }));
            groups.push(DeclaredGroup { kind, name: entry.required_text(&["name"])?, role });
        }
    }
    Ok(groups)
}

/// The mode that the cluster would be created with.
pub fn mode(config: &ClusterConfig) -> Result<Mode> {
    const KEYS: [&str; 2] = ["accessConfig", "authenticationMode"];
    let (Some(text), Some(field)) = (config.root.text_at(&KEYS)?, config.root.at(&KEYS)?) else {
        return Ok(Mode::ApiAndConfigMap);
    };
    Mode::parse(&text).ok_or_else(|| {
        field
            .error(format_args!("{text:?} is not an authentication mode"))
            .hint("write API, API_AND_CONFIG_MAP or CONFIG_MAP")
    })
}
