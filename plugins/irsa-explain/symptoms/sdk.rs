//! Which SDK wrote an error.

use common::sdk::Sdk;

use super::pattern::Pattern;

/// The first that fits counts.
static MARKS: [(Sdk, Pattern); 13] = [
    (
        Sdk::Hadoop,
        Pattern::new(r"org\.apache\.hadoop\.fs\.s3a|No AWS Credentials provided by"),
    ),
    (
        Sdk::JavaV2,
        Pattern::new(
            r"software\.amazon\.awssdk|\(Service: \w+, Status Code|any of the providers in the chain|'sts' service module",
        ),
    ),
    (
        Sdk::JavaV1,
        Pattern::new(
            r"com\.amazonaws\.(?:auth|services|Sdk|Amazon)|\(Service: [\w ]+; Status Code|aws-java-sdk|any provider in the chain",
        ),
    ),
    (
        Sdk::GoV2,
        Pattern::new(r"operation error [\w ]+: |failed to refresh cached credentials|aws-sdk-go-v2"),
    ),
    (
        Sdk::GoV1,
        Pattern::new(
            r"WebIdentityErr|NoCredentialProviders|status code: \d+, request id|Ignoring, HTTP credential provider",
        ),
    ),
    (
        Sdk::Botocore,
        Pattern::new(
            r"botocore|boto3|An error occurred \(\w+\) when calling|Unable to locate credentials|on endpoint URL|Unsupported host '",
        ),
    ),
    (
        Sdk::JavaScriptV3,
        Pattern::new(
            r"@aws-sdk/|@smithy/|\$metadata|CredentialsProviderError|aws-sdk-js-session|container metadata service hostname",
        ),
    ),
    (
        Sdk::JavaScriptV2,
        Pattern::new(r"node_modules/aws-sdk/|Missing credentials in config|/token-file-web-identity"),
    ),
    (
        Sdk::Ruby,
        Pattern::new(r"Aws::(?:\w+::)?Errors::|Seahorse::|aws-sdk-core"),
    ),
    (
        Sdk::Php,
        Pattern::new(
            r#"aws-sdk-php|Aws\\\w+\\|Error executing "\w+" on|Error retrieving credentials? from (?:ECS|the instance profile)"#,
        ),
    ),
    (
        Sdk::DotNet,
        Pattern::new(r"(?-i)Amazon\.(?:Runtime|\w+\.Amazon\w+Exception)|AWSSDK\."),
    ),
    (
        Sdk::Rust,
        Pattern::new(
            r"aws_config::|aws_sdk_\w+::|aws_smithy|CredentialsNotLoaded|an error occurred while loading credentials",
        ),
    ),
    (Sdk::Cpp, Pattern::new(r"aws-sdk-cpp|curlCode: |AWS Error \w+ during")),
];

pub(super) fn behind(text: &str) -> Option<Sdk> {
    MARKS.iter().find(|(_, marks)| marks.is_in(text)).map(|(sdk, _)| *sdk)
}
