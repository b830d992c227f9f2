//! The errors that are known. The first row that fits an entry decides, so an inner cause stands above its wrappings.
//!
//! A row should have the words of the service or the system, which every SDK passes on. Its first pattern must be
//! rare in a healthy log. What the patterns match is what is printed.

use common::chain::Mechanism;

use super::{Meaning, Shape};
use crate::symptoms::Cause::{self, *};
use crate::symptoms::pattern::Pattern;
use crate::symptoms::{AgentRefusal as Agent, FileFault, StsObstacle as Obstacle, StsRefusal as Refusal};

const fn says(cause: Cause, words: &'static str) -> Shape {
    Shape {
        meaning: Meaning::Is(cause),
        words: Pattern::new(words),
        beside: None,
    }
}

/// For words that mean this only near those of `place`.
const fn says_at(cause: Cause, place: &'static Pattern, words: &'static str) -> Shape {
    Shape {
        meaning: Meaning::Is(cause),
        words: Pattern::new(words),
        beside: Some(place),
    }
}

static STS: Pattern = Pattern::new(concat!(
    r"(?:https://)?\bsts(?:-fips)?\.(?:[a-z0-9-]+\.)?(?:vpce\.)?(?:amazonaws\.com(?:\.cn)?|api\.aws)(?::443)?",
    r"|\bAssumeRoleWithWebIdentity\b|WebIdentityErr|Service: (?:Sts|AWSSecurityTokenService)\b|Aws::STS::Errors",
    r#"|WebIdentityToken\w*Provider(?:\(\))?: Unable to execute HTTP request|provider"?[=:] ?"?WebIdentityToken"#,
    r"|AmazonSecurityTokenServiceException",
));
static GLOBAL_STS: Pattern = Pattern::new(r"(?:https://)?\bsts\.amazonaws\.com(?::443)?");
static AGENT: Pattern = Pattern::new(
    r"(?:http://)?(?:169\.254\.170\.23\b|\[?fd00:ec2::23\b\]?)(?::80)?(?:/v1/credentials)?|Error retrieving credentials? from ECS|provider\x22?[=:] ?\x22?EcsContainer",
);
static EKS_AUTH: Pattern =
    Pattern::new(r"(?:https://)?eks-auth\.[a-z0-9-]+\.api\.aws|EKS Auth: AssumeRoleForPodIdentity");
static TOKEN_FILE: Pattern = Pattern::new(concat!(
    r"(?:/var)?(?:/run/secrets/)?(?:pods\.)?eks\.amazonaws\.com[/\\]serviceaccount[/\w-]*|/var/run/secrets/amazonaws\.com/token",
    r"|WebIdentityErr: unable to read file|failed to retrieve jwt from provide source|Error reading WebIdentityTokenFile",
));
/// What only an SDK puts round a reply of AWS.
static AWS_REPLY: Pattern = Pattern::new(concat!(
    r"when calling the \w+ operation|operation error [\w ]+: \w+|status code: 40\d, request id|Service: [\w ]+[,;] Status Code: 40\d",
    r"|extendedRequestId|\$metadata|Aws::\w+::Errors|Amazon\w+Exception|\bS3Exception|Error executing \x22\w+\x22 on|aws_request_id",
    r"|\bs3a?://|\bs3[.-](?:[a-z0-9-]+\.)?amazonaws\.com|<HostId>|AWS Error",
));

const NO_ROUTE: &str = concat!(
    r"(?:connect(?:ion)?|read|i/o|handshake|operation|request) time(?:d ?)?out|timed out|Timeout was reached|execution expired",
    r"|context deadline exceeded|connection (?:refused|reset)|no route to host|network is unreachable|no such host",
    r"|could(?: not|n't) (?:connect|resolve)(?: to the endpoint URL| to server| host)?|failed to (?:connect|open TCP connection)",
    r"|name or service not known|failure in name resolution|server misbehaving|UnknownHost\w*|dns error|proxyconnect",
    r"|\bE(?:CONNREFUSED|CONNRESET|TIMEDOUT|NOTFOUND|AI_AGAIN|HOSTUNREACH|NETUNREACH)\b",
);
const BAD_CERTIFICATE: &str = concat!(
    r"x509: [a-z ]+|certificate verify failed|PKIX path \w+ failed|self.signed certificate|unable to get local issuer certificate",
    r"|unable to verify the first certificate|SSL certificate problem|invalid peer certificate|remote certificate is invalid",
    r"|SSL validation failed|SSL peer certificate",
);

pub(super) static SHAPES: [Shape; 42] = [
    // The agent passes on what EKS says, which may be a denial of the node's role.
    says(
        AgentRefused(Agent::NodeLacksRight),
        r"not authorized to perform:? eks-auth:AssumeRoleForPodIdentity",
    ),
    says(
        AgentRefused(Agent::Trust),
        r"EKS does not have permissions to assume the associated role",
    ),
    says(
        AgentRefused(Agent::NoAssociation),
        r"The token included in the request has no service account role association",
    ),
    says(
        AgentRefused(Agent::OldToken),
        r"Service account token failed basic claim validations: token is expired|\bThe token included in the request is expired",
    ),
    says_at(AgentRefused(Agent::NoRouteToEks), &EKS_AUTH, NO_ROUTE),
    says(SdkTooOld, r"Service account token cannot be empty"),
    says_at(
        SdkTooOld,
        &AGENT,
        r"only loopback hosts are allowed|unsupported host|(?:has|contains) an invalid host",
    ),
    says(
        SdkTooOld,
        r"AWS_CONTAINER_CREDENTIALS_FULL_URI must use a (?:local )?loopback",
    ),
    // What STS says of a token.
    says(
        StsRefused(Refusal::Trust),
        r"Not authorized to perform:? sts:AssumeRoleWithWebIdentity",
    ),
    says(
        StsRefused(Refusal::Provider),
        r"No OpenIDConnect provider found in your account(?: for https://[\w./-]+)?",
    ),
    says(StsRefused(Refusal::Audience), r"Incorrect token audience"),
    says(
        StsRefused(Refusal::Issuer),
        r"(?:OpenIDConnect provider's )?HTTPS certificate doesn't match configured thumbprint|Couldn't retrieve verification key from your identity provider|IDPCommunicationError",
    ),
    says_at(
        CredentialsExpired,
        &STS,
        r"Token (?:is )?expired(?:: current date/time \d+ must be before the expiration date/time ?\d+)?",
    ),
    says(
        StsRefused(Refusal::Other),
        r"(?-i)InvalidIdentityToken|IDPRejectedClaim",
    ),
    // What a service says of a call.
    Shape {
        meaning: Meaning::Denial,
        words: Pattern::new(r#"arn:aws[\w-]*:(?:sts|iam)::[^\s"]+"? is not authorized"#),
        beside: None,
    },
    says(
        CredentialsExpired,
        r"The security token included in the request is expired|The provided token has expired\.|the refreshed credentials are still expired",
    ),
    says_at(
        CredentialsExpired,
        &AWS_REPLY,
        r"(?-i)\bExpiredToken(?:Exception)?\b|\bTokenRefreshRequired\b",
    ),
    says(
        UnknownKey,
        r"The security token included in the request is invalid|The AWS Access Key Id you provided does not exist in our records",
    ),
    // What keeps an SDK from asking.
    says(
        StsModuleMissing,
        r"(?:To use [a-z ]+,? )?the (?:'sts' service|aws-java-sdk-sts) module must be on the class ?path|Assembly AWSSDK\.SecurityToken could not be found or loaded",
    ),
    says_at(
        TokenUnreadable(FileFault::Forbidden),
        &TOKEN_FILE,
        r"permission denied|\bEACCES\b|file\.AccessDeniedException|UnauthorizedAccessException|Access to the path",
    ),
    says_at(
        TokenUnreadable(FileFault::Missing),
        &TOKEN_FILE,
        r"no such file(?: or directory)?|\bENOENT\b|NoSuchFileException|(?:File|Directory)NotFoundException|Could not find (?:file|a part of the path)|does(?: not|n't) exist",
    ),
    says_at(
        TokenUnreadable(FileFault::Other),
        &TOKEN_FILE,
        r"(?:failed to|unable to|cannot|can't|could not|error) (?:read|open|locate)(?:ing)?\b|unreadable",
    ),
    says(
        TokenUnreadable(FileFault::Missing),
        r"MissingWebIdentityTokenFile|Unable to locate specified web identity token file",
    ),
    says(
        TokenUnreadable(FileFault::Other),
        r#"MountVolume\.SetUp failed for volume "(?:aws-iam-token|eks-pod-identity-token)""#,
    ),
    // What keeps its question from being answered.
    says(
        AgentRefused(Agent::Other),
        r"Received non 200 response (?:\(?\d+\)? )?from (?:container|ECS) metadata|Service account token (?:failed|cannot be parsed)|Non-success status from HTTP credential provider(?:: StatusCode\(\d+\))?",
    ),
    says_at(AgentRefused(Agent::Other), &AGENT, r"resulted in a `[45]\d\d[\w ]*`"),
    says_at(AgentUnreachable, &AGENT, NO_ROUTE),
    says_at(StsUnreachable(Obstacle::Certificate), &STS, BAD_CERTIFICATE),
    says_at(StsUnreachable(Obstacle::Throttled), &STS, r"Rate exceeded"),
    says(
        StsUnreachable(Obstacle::WrongEndpoint),
        r"(?:Invalid endpoint: )?(?:https://)?\bsts\.\.amazonaws\.com",
    ),
    says_at(
        StsUnreachable(Obstacle::WrongEndpoint),
        &STS,
        r"Status ?Code: 40[45]\b|MethodNotAllowed|UnknownOperationException|Could not find operation",
    ),
    // The SDK went on to the metadata service, so the words of a timeout are about that.
    says(
        NoCredentials(None),
        r"no EC2 IMDS role found|EC2RoleRequestError: no EC2 instance role found",
    ),
    says_at(StsUnreachable(Obstacle::NetworkToGlobalEndpoint), &GLOBAL_STS, NO_ROUTE),
    says_at(StsUnreachable(Obstacle::Network), &STS, NO_ROUTE),
    // The last words of an SDK that has tried every provider. One provider's failure has no row.
    says(
        NoCredentials(Some(Mechanism::PodIdentity)),
        r"169\.254\.170\.23 is not a valid container metadata service hostname|ContainerCredentialsProvider\(\): Failed to load credentials from metadata service|CredentialsEndpointError: failed to load credentials",
    ),
    says(
        NoCredentials(Some(Mechanism::Irsa)),
        r"Error assuming role from web identity credentials|WebIdentityErr: failed to retrieve credentials",
    ),
    says(
        NoCredentials(None),
        concat!(
            r"(?-i:Unable to locate credentials)|NoCredentialProviders(?:: no valid providers in chain)?|Missing credentials in config",
            r"|Unable to load (?:AWS )?credentials from any (?:of the )?providers? in the chain|No AWS Credentials provided by",
            r"|Could not load credentials from any providers|unable to sign request without credentials set|Aws::[\w:]+MissingCredentialsError",
            r"|Error retrieving credentials from the instance profile metadata serv\w+|no providers in chain provided credentials",
            r"|Unable to get IAM security credentials from EC2 Instance Metadata Service|Failed to resolve AWS credentials",
            r"|AmazonServiceException: Unable to find credentials|No valid credential sources (?:for [\w ]+ )?found",
        ),
    ),
    // Errors that do not tell their cause.
    says(
        Other,
        r"AccessDenied: Access Denied|You are not authorized to perform this operation\. Encoded authorization failure message|User: anonymous is not authorized to perform(?:: [\w:-]+)?",
    ),
    says(
        Other,
        r"The request signature we calculated does not match|Signature expired: \w+ is now earlier than|RequestTimeTooSkewed|STS is not activated in this region|AWS was not able to validate the provided access credentials",
    ),
    says(
        Other,
        r"An error occurred \(\w+\) when calling the AssumeRoleWithWebIdentity operation|An error occurred \((?:40[13]|AccessDenied\w*)\) when calling the \w+ operation(?: \([\w :]+\))?(?:: (?:Forbidden|Access Denied))?",
    ),
    says_at(
        Other,
        &AWS_REPLY,
        r"Access[ _]?Denied(?:Exception)?(?:: Access Denied)?|\b(?-i:Forbidden)\b|UnauthorizedOperation|AuthorizationError|InvalidClientTokenId|UnrecognizedClientException|InvalidAccessKeyId",
    ),
    says_at(Other, &AWS_REPLY, r"Status ?Code: 403"),
];
