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
    Karpenter,
    NodeClass,
    AccessEntry,
    AwsAuth,
}

impl Kind {
    /// These name their role without its ARN, so no path can be lost.
    pub fn is_class(self) -> bool {
        matches!(self, Self::Karpenter | Self::NodeClass)
    }

    /// eksctl keeps one stack for a name, whether the group is managed or self-managed.
    pub fn shares_names_with(self, other: Self) -> bool {
        self == other
            || [self, other]
                .iter()
                .all(|kind| matches!(kind, Self::Managed | Self::SelfManaged))
    }
}

/// The type of an access entry for people. Every other type is for nodes.
pub const STANDARD_ENTRY: &str = "STANDARD";
const NODES: &str = "system:nodes";
const NODE_USER: &str = "system:node:";
const WINDOWS_GROUP: &str = "eks:kube-proxy-windows";
const FARGATE_GROUP: &str = "system:node-proxier";

/// Each sort of node needs a mapping and a trust policy of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sort {
    Linux,
    Windows,
    Fargate,
    /// EC2 nodes that take their instance's ID for their name, and not its DNS name.
    NamedById,
    AutoMode,
    Hybrid,
    HyperPod,
}

impl Sort {
    /// Each has a type of entry to itself, but for Auto Mode, which shares that of `NamedById`.
    const ALL: [Self; 6] = [
        Self::Linux,
        Self::Windows,
        Self::Fargate,
        Self::AutoMode,
        Self::Hybrid,
        Self::HyperPod,
    ];

    pub fn of_group(kind: Kind, is_windows: bool) -> Self {
        match kind {
            Kind::Fargate => Self::Fargate,
            Kind::AutoMode | Kind::NodeClass => Self::AutoMode,
            _ if is_windows => Self::Windows,
            _ => Self::Linux,
        }
    }

    /// `None` for people, and for a type that is not known here.
    pub fn of_entry(entry_type: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|sort| sort.entry_type() == entry_type)
    }

    /// `None` for a row that is not for nodes.
    pub fn of_row(username: Option<&str>, groups: &[String]) -> Option<Self> {
        let has = |wanted: &str| groups.iter().any(|group| group == wanted);
        match username {
            _ if !has(NODES) && !username.is_some_and(is_node_user) => None,
            _ if has(WINDOWS_GROUP) => Some(Self::Windows),
            _ if has(FARGATE_GROUP) => Some(Self::Fargate),
            Some(name) if name == Self::Hybrid.username() => Some(Self::Hybrid),
            _ => Some(Self::Linux),
        }
    }

    pub fn entry_type(self) -> &'static str {
        match self {
            Self::Linux => "EC2_LINUX",
            Self::Windows => "EC2_WINDOWS",
            Self::Fargate => "FARGATE_LINUX",
            Self::NamedById | Self::AutoMode => "EC2",
            Self::Hybrid => "HYBRID_LINUX",
            Self::HyperPod => "HYPERPOD_LINUX",
        }
    }

    /// Whether a mapping for this sort admits the other. A role has one, so Linux nodes may use that of Windows nodes.
    pub fn serves(self, other: Self) -> bool {
        self == other
            || matches!(
                (self, other),
                (Self::Windows, Self::Linux) | (Self::AutoMode, Self::NamedById)
            )
    }

    pub fn username(self) -> &'static str {
        match self {
            Self::Linux | Self::Windows => "system:node:{{EC2PrivateDNSName}}",
            _ => "system:node:{{SessionName}}",
        }
    }

    pub fn groups(self) -> impl Iterator<Item = &'static str> {
        let own = match self {
            Self::Windows => Some(WINDOWS_GROUP),
            Self::Fargate => Some(FARGATE_GROUP),
            _ => None,
        };
        ["system:bootstrappers", NODES].into_iter().chain(own)
    }

    /// What starts such nodes, and so must be able to assume their role. Empty where that is not known here.
    pub fn services(self, partition: &str) -> &'static [&'static str] {
        match self {
            Self::Fargate => &["eks-fargate-pods.amazonaws.com"],
            Self::Hybrid => &["ssm.amazonaws.com", "rolesanywhere.amazonaws.com"],
            Self::HyperPod => &[],
            _ if partition == "aws-cn" => &["ec2.amazonaws.com.cn", "ec2.amazonaws.com"],
            _ if partition.starts_with("aws-iso") => &[],
            _ => &["ec2.amazonaws.com"],
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Linux => "Linux",
            Self::Windows => "Windows",
            Self::Fargate => "Fargate",
            Self::NamedById => "instance-named",
            Self::AutoMode => "Auto Mode",
            Self::Hybrid => "hybrid",
            Self::HyperPod => "HyperPod",
        }
    }
}

pub fn is_node_user(username: &str) -> bool {
    username.starts_with(NODE_USER)
}

pub fn is_node_group(group: &str) -> bool {
    Sort::ALL.iter().flat_map(|sort| sort.groups()).any(|it| it == group)
}

/// A cluster's authentication mode, in the only order in which EKS lets it change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
#[value(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Mode {
    ConfigMap,
    ApiAndConfigMap,
    Api,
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
