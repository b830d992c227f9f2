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
