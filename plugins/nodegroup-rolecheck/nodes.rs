//! The words that the config file and the rules share.

use serde::Serialize;

/// The name of the item for the Auto Mode role, which has none of its own.
pub const AUTO_MODE: &str = "auto-mode";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Managed,
    SelfManaged,
    Fargate,
    AutoMode,
    AccessEntry,
    AwsAuth,
}

/// A cluster's authentication mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Api,
    ApiAndConfigMap,
    ConfigMap,
}

impl Mode {
    pub fn parse(text: &str) -> Option<Self> {
        [Self::Api, Self::ApiAndConfigMap, Self::ConfigMap]
            .into_iter()
            .find(|mode| mode.as_str() == text)
    }

    /// Clusters from before access entries report no mode.
    pub fn of_cluster(reported: Option<&str>) -> Self {
        reported.map_or(Self::ConfigMap, |text| Self::parse(text).unwrap_or(Self::Api))
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Api => "API",
            Self::ApiAndConfigMap => "API_AND_CONFIG_MAP",
            Self::ConfigMap => "CONFIG_MAP",
        }
    }
}
