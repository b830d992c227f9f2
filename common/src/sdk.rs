//! The AWS SDKs, and from which version on each knows IRSA and Pod Identity.

use crate::chain::Mechanism;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sdk {
    /// Spark's and Hadoop's S3A, which has a list of providers of its own.
    Hadoop,
    JavaV1,
    JavaV2,
    GoV1,
    GoV2,
    /// Under boto3 and the AWS CLI.
    Botocore,
    JavaScriptV2,
    JavaScriptV3,
    Ruby,
    Php,
    DotNet,
    Cpp,
    Rust,
}

impl Sdk {
    /// As the EKS user guide lists them.
    pub fn least_version(self, mechanism: Mechanism) -> Option<&'static str> {
        let [irsa, pod_identity] = match self {
            Self::JavaV1 => ["1.11.704", "1.12.746"],
            Self::JavaV2 => ["2.10.11", "2.21.30"],
            Self::GoV1 => ["1.23.13", "1.47.11"],
            Self::GoV2 => return (mechanism == Mechanism::PodIdentity).then_some("the release of 2023-11-14"),
            Self::Botocore => ["1.12.200", "1.34.41"],
            Self::JavaScriptV2 => ["2.525.0", "2.1550.0"],
            Self::JavaScriptV3 => ["3.27.0", "3.458.0"],
            Self::Ruby => ["3.58.0", "3.188.0"],
            Self::Php => ["3.110.7", "3.287.1"],
            Self::DotNet => ["3.3.659.1", "3.7.734.0"],
            Self::Cpp => ["1.7.174", "1.11.263"],
            Self::Hadoop | Self::Rust => return None,
        };
        Some(if mechanism == Mechanism::Irsa {
            irsa
        } else {
            pod_identity
        })
    }

    /// When the pod's own role fails, these go on to the node's without a word.
    pub fn falls_through(self) -> bool {
        matches!(self, Self::Hadoop | Self::JavaV1 | Self::JavaV2 | Self::JavaScriptV2)
    }
}

impl std::fmt::Display for Sdk {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Hadoop => "S3A of Hadoop",
            Self::JavaV1 => "the Java SDK v1",
            Self::JavaV2 => "the Java SDK v2",
            Self::GoV1 => "the Go SDK v1",
            Self::GoV2 => "the Go SDK v2",
            Self::Botocore => "botocore",
            Self::JavaScriptV2 => "the JavaScript SDK v2",
            Self::JavaScriptV3 => "the JavaScript SDK v3",
            Self::Ruby => "the Ruby SDK",
            Self::Php => "the PHP SDK",
            Self::DotNet => "the .NET SDK",
            Self::Cpp => "the C++ SDK",
            Self::Rust => "the Rust SDK",
        })
    }
}

/// An SDK and its version, as a user agent names them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SdkRelease {
    pub name: &'static str,
    /// Digits and dots.
    pub version: String,
    sdk: Sdk,
}

/// How user agents begin their names. The first that is there counts, since a tool also names the SDK under it.
const USER_AGENTS: [(&str, Sdk); 13] = [
    ("aws-cli", Sdk::Botocore),
    ("Boto3", Sdk::Botocore),
    ("Botocore", Sdk::Botocore),
    ("aws-sdk-go-v2", Sdk::GoV2),
    ("aws-sdk-go", Sdk::GoV1),
    ("aws-sdk-java", Sdk::JavaV2),
    ("aws-sdk-nodejs", Sdk::JavaScriptV2),
    ("aws-sdk-js", Sdk::JavaScriptV3),
    ("aws-sdk-ruby", Sdk::Ruby),
    ("aws-sdk-php", Sdk::Php),
    ("aws-sdk-dotnet", Sdk::DotNet),
    ("aws-sdk-cpp", Sdk::Cpp),
    ("aws-sdk-rust", Sdk::Rust),
];

impl SdkRelease {
    /// An app chooses its user agent, so nothing else of it is kept.
    pub fn in_user_agent(text: &str) -> Option<Self> {
        let products: Vec<_> = text
            .split([' ', '[', ']'])
            .filter_map(|word| word.split_once('/'))
            .collect();
        USER_AGENTS.into_iter().find_map(|(name, sdk)| {
            let (_, version) = products.iter().find(|(product, _)| product.starts_with(name))?;
            let version = version
                .split(|c: char| !c.is_ascii_digit() && c != '.')
                .next()?
                .trim_matches('.');
            (version.len() <= 20 && numbers(version).is_some()).then(|| Self {
                name,
                version: version.to_owned(),
                sdk,
            })
        })
    }

    /// The least version for Pod Identity, if this one is older.
    pub fn upgrade_for_pod_identity(&self) -> Option<&'static str> {
        let own = numbers(&self.version)?;
        let least = match (self.name, self.sdk, own[0]) {
            ("aws-cli", _, ..2) => "1.30.0",
            ("aws-cli", ..) => "2.15.0",
            // These two name the version of a part of the SDK. This is that part's in the first release that will do.
            (_, Sdk::GoV2, _) => "1.22.2",
            (_, Sdk::DotNet, _) => "3.7.300",
            (_, Sdk::JavaV2, ..2) => Sdk::JavaV1.least_version(Mechanism::PodIdentity)?,
            (_, Sdk::JavaScriptV3, ..3) => Sdk::JavaScriptV2.least_version(Mechanism::PodIdentity)?,
            (_, sdk, _) => sdk.least_version(Mechanism::PodIdentity)?,
        };
        (own < numbers(least)?).then_some(least)
    }
}

fn numbers(version: &str) -> Option<Vec<u32>> {
    version.split('.').map(|part| part.parse().ok()).collect()
}

impl std::fmt::Display for SdkRelease {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.name, self.version)
    }
}

#[test]
fn a_user_agent_tells_whether_its_sdk_knows_pod_identity() {
    for (text, expected) in [
        (
            "Boto3/1.34.41 md/Botocore#1.34.41 ua/2.0 Botocore/1.34.41",
            "Boto3 1.34.41",
        ),
        ("Boto3/1.9.220 Python/3.7 Botocore/1.12.220", "Boto3 1.9.220 < 1.34.41"),
        ("aws-cli/1.32.0 Python/3.11 botocore/1.34.0", "aws-cli 1.32.0"),
        ("[aws-cli/2.13.9 Python/3.11]", "aws-cli 2.13.9 < 2.15.0"),
        ("aws-sdk-go/1.47.9 (go1.21; linux)", "aws-sdk-go 1.47.9 < 1.47.11"),
        ("aws-sdk-go-v2/1.30.3 os/linux api/sts#1.30.3", "aws-sdk-go-v2 1.30.3"),
        ("aws-sdk-go-v2/1.17.1 os/linux", "aws-sdk-go-v2 1.17.1 < 1.22.2"),
        (
            "Hadoop 3.3.4, aws-sdk-java/1.12.262 Linux/5.10",
            "aws-sdk-java 1.12.262 < 1.12.746",
        ),
        ("aws-sdk-java/2.21.30-SNAPSHOT Linux/5.10", "aws-sdk-java 2.21.30"),
        ("aws-sdk-nodejs/2.999.0 linux/v18", "aws-sdk-nodejs 2.999.0 < 2.1550.0"),
        ("aws-sdk-js/3.458.0 ua/2.0", "aws-sdk-js 3.458.0"),
        ("aws-sdk-ruby3/3.130.0 ruby/3.1", "aws-sdk-ruby 3.130.0 < 3.188.0"),
        (
            "aws-sdk-dotnet-coreclr/3.7.100.14 aws-sdk-dotnet-core/3.7.100.14",
            "aws-sdk-dotnet 3.7.100.14 < 3.7.300",
        ),
        ("aws-sdk-rust/1.3.3 os/linux", "aws-sdk-rust 1.3.3"),
        ("MinIO (linux; amd64) minio-go/v7.0.50", ""),
        ("aws-sdk-go/$(reboot)", ""),
    ] {
        let words = SdkRelease::in_user_agent(text).map(|it| match it.upgrade_for_pod_identity() {
            Some(least) => format!("{it} < {least}"),
            None => it.to_string(),
        });
        assert_eq!(words.unwrap_or_default(), expected);
    }
}
