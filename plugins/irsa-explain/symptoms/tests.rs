//! One case for each way in which an error is worded, and the promises that hold for any text.

use proptest::prelude::*;

use super::*;

const SESSION: &str = "arn:aws:sts::111122223333:assumed-role/web/session-1";

/// Each case is `expected => text`, where `⏎` ends a line.
fn check(cases: &str) {
    for (expected, text) in cases.lines().filter_map(|case| case.trim().split_once("=> ")) {
        let errors = errors_in_text(&text.replace('⏎', "\n").replace("SESSION", SESSION));
        let found: Vec<_> = errors.iter().map(|error| brief(&error.cause)).collect();
        assert_eq!(found.join(", "), expected.trim(), "{text}");
    }
}

fn brief(cause: &Cause) -> String {
    let Cause::Denied(denial) = cause else {
        return format!("{cause:?}");
    };
    let who = match &denial.caller {
        Caller::Node(_) => "node",
        Caller::Role(role) => &role.name,
        Caller::User => "user",
        Caller::Unknown => "?",
    };
    let policy = denial.policy.map(|kind| format!("{kind:?}"));
    let parts = [&denial.action, &denial.resource, &policy].map(|part| part.as_deref().unwrap_or("-"));
    format!("{who} {}", parts.join(" "))
}

#[test]
fn denials() {
    check(
        r#"
        web sqs:SendMessage arn:aws:sqs:us-east-1:111122223333:q Identity => Aws::SQS::Errors::AccessDenied (User: SESSION is not authorized to perform: sqs:SendMessage on resource: arn:aws:sqs:us-east-1:111122223333:q because no identity-based policy allows the sqs:SendMessage action)
        web s3:PutObject arn:aws:s3:::b/k Boundary => {"log":"{\"err\":\"User: SESSION is not authorized to perform: s3:PutObject on resource: \\\"arn:aws:s3:::b\/k\\\" with an explicit deny in a permissions boundary\"}"}
        web s3:PutObject arn:aws:s3:::b/k Endpoint => <Message>User: SESSION is not authorized to perform: s3:PutObject on resource: &quot;arn:aws:s3:::b/k&quot; because no VPC endpoint policy allows the s3:PutObject action</Message>
        web iam:GetRole - ServiceControl => │ Error: reading IAM Role: User:⏎│ SESSION is not⏎│ authorized to perform: iam:GetRole on resource: role x with an explicit⏎│ deny in a service control policy
        web kms:Decrypt - Resource => User: SESSION is not authorized to perform: kms:Decrypt on the resource associated with this ciphertext because the resource does not exist in this Region, no resource-based policies allow access, or
        web sts:AssumeRole arn:aws:iam::111122223333:role/b - => failed: User: SESSION is not authorized to perform: sts:AssumeRole on resource: arn:aws:iam::111122223333:role/b.
        web ec2:DescribeTags - Session => You are not authorized to perform this operation. User: SESSION is not authorized to perform: ec2:DescribeTags because no session policy allows the ec2:DescribeTags action
        web s3:GetObject - - => User: SESSION is not authorized to perform: s3:GetObject on resource: arn:aws:s3:::b/$(reboot)
        web - - - => User: SESSION is not authorized to perform: s3:*
        web - - - => User: arn:aws:sts::…:assumed-role/web/… is not authorized …
        web sns:Publish * Identity => response:⏎{"Message":"User: SESSION is not authorized to perform: sns:Publish (truncated...)⏎ AccessDenied (client): User: SESSION is not authorized to perform: sns:Publish on resource: * because no identity-based policy allows the sns:Publish action
        web sns:Publish * Identity => > User: SESSION is not⏎> authorized to perform: sns:Publish on resource: *⏎> because no identity-based policy allows the sns:Publish action
        node sns:Publish - - => User: arn:aws:sts::111122223333:assumed-role/n/i-0123456789abcdef0 is not authorized to perform: sns:Publish
        user sns:Publish - - => User: arn:aws:iam::111122223333:user/ci/bot is not authorized to perform: sns:Publish
        "#,
    );
}

#[test]
fn the_innermost_cause_decides() {
    check(
        r#"
        StsRefused(Trust) => Amazon.Runtime.AmazonClientException: Error calling AssumeRole for role r⏎ ---> Amazon.SecurityToken.AmazonSecurityTokenServiceException: Not authorized to perform sts:AssumeRoleWithWebIdentity
        StsRefused(Audience) => Unable to load AWS credentials from any provider in the chain: [WebIdentityTokenCredentialsProvider: Incorrect token audience (Service: AWSSecurityTokenService; Status Code: 400), a.EC2ContainerCredentialsProviderWrapper@1f: connect timed out]
        StsRefused(Provider) => Aws::STS::Errors::InvalidIdentityToken: No OpenIDConnect provider found in your account for https://a.example/id/1
        StsRefused(Issuer) => InvalidIdentityToken (client): Couldn't retrieve verification key from your identity provider,  please reference
        StsRefused(Other) => Aws::STS::Errors::InvalidIdentityToken: Missing a required claim: aud
        CredentialsExpired => WebIdentityErr: failed to retrieve credentials⏎caused by: ExpiredTokenException: Token expired: current date/time 2 must be before the expiration date/time 1
        CredentialsExpired => Amazon.S3.AmazonS3Exception: The provided token has expired.
        StsUnreachable(Network) => Seahorse::Client::NetworkingError: Failed to open TCP connection to sts.us-east-2.amazonaws.com:443 (execution expired)
        StsUnreachable(Network) => WARN aws_config::meta::credentials::chain: provider failed to provide credentials provider=WebIdentityToken error=dispatch failure: io error: dns error
        StsUnreachable(Network) => Unable to execute HTTP request⏎	at a.B.c(B.java:1)⏎Caused by: java.net.UnknownHostException: sts.us-east-2.amazonaws.com
        StsUnreachable(NetworkToGlobalEndpoint) => System.Net.Http.HttpRequestException: Connection timed out (sts.amazonaws.com:443)
        StsUnreachable(Certificate) => Error executing "AssumeRoleWithWebIdentity" on "https://sts.us-east-2.amazonaws.com"; AWS HTTP error: cURL error 60: SSL certificate problem
        StsUnreachable(Throttled) => Aws::STS::Errors::Throttling: Rate exceeded
        StsUnreachable(WrongEndpoint) => Invalid endpoint: https://sts..amazonaws.com
        AgentUnreachable => Error retrieving credential from ECS (cURL error 7: Failed to connect to 169.254.170.23 port 80)
        AgentUnreachable => operation error STS: GetCallerIdentity, get credentials: Get "http://[fd00:ec2::23]/v1/credentials": i/o timeout
        AgentRefused(NodeLacksRight) => (AccessDeniedException): User: arn:aws:sts::111122223333:assumed-role/n/i-0123456789abcdef0 is not authorized to perform: eks-auth:AssumeRoleForPodIdentity
        AgentRefused(NoRouteToEks) => Received non 200 response 500 from container metadata: Post "https://eks-auth.us-east-2.api.aws/clusters/a": i/o timeout
        AgentRefused(Other) => an error occurred while loading credentials: Non-success status from HTTP credential provider: StatusCode(400)
        SdkTooOld => Client error: `GET http://169.254.170.23/v1/credentials` resulted in a `400 Bad Request` response:⏎Service account token cannot be empty
        SdkTooOld => loading configuration: invalid endpoint host, "169.254.170.23", only loopback hosts are allowed
        SdkTooOld => ValueError: Unsupported host '169.254.170.23'.  Can only retrieve metadata from these hosts: localhost
        StsModuleMissing => System.InvalidOperationException: Assembly AWSSDK.SecurityToken could not be found or loaded.
        TokenUnreadable(Forbidden) => Errno::EACCES: Permission denied @ rb_sysopen - /var/run/secrets/eks.amazonaws.com/serviceaccount/token
        TokenUnreadable(Missing) => Aws::Errors::MissingWebIdentityTokenFile
        TokenUnreadable(Other) => [ERROR] STSAssumeRoleWithWebIdentityCredentialsProvider Can't open token file: /var/run/secrets/eks.amazonaws.com/serviceaccount/token
        NoCredentials(None) => operation error STS: AssumeRole, get credentials: no EC2 IMDS role found, operation error ec2imds: GetMetadata, context deadline exceeded
        NoCredentials(None) => Unable to load AWS credentials from any provider in the chain: [WebIdentityTokenCredentialsProvider: You must specify a value for roleArn, a.EC2ContainerCredentialsProviderWrapper@1f: Failed to connect to service endpoint]
        NoCredentials(None) => Traceback (most recent call last):⏎  File "a.py", line 1⏎    b()⏎botocore.exceptions.NoCredentialsError: Unable to locate credentials
        NoCredentials(Some(Irsa)) => Aws\Exception\CredentialsException: Error assuming role from web identity credentials
        UnknownKey => Amazon.SQS.AmazonSQSException: The security token included in the request is invalid.
        Other => java.nio.file.AccessDeniedException: s3a://b/k: getFileStatus on s3a://b/k: Forbidden
        Other => fatal error: An error occurred (403) when calling the HeadObject operation: Forbidden
        "#,
    );
}

#[test]
fn what_is_not_an_error_of_aws_identity() {
    check(
        r#"
        => dial tcp db.abc.us-east-2.rds.amazonaws.com:5432: i/o timeout
        => Access denied for user 'web'@'10.0.0.1' on db.abc.us-east-2.rds.amazonaws.com
        => secrets is forbidden: User "SESSION" cannot get resource "secrets"
        => open /var/run/secrets/kubernetes.io/serviceaccount/token: permission denied
        => io.jsonwebtoken.ExpiredTokenException: the user's session is over
        => operation error DynamoDB: Query, api error ThrottlingException: Rate exceeded
        => using https://sts.us-east-2.amazonaws.com⏎redis: connection refused
        => AWS_WEB_IDENTITY_TOKEN_FILE=/var/run/secrets/eks.amazonaws.com/serviceaccount/token
        => Connect timeout on endpoint URL: "http://169.254.169.254/latest/api/token"
        => 12:00 DEBUG AWSCredentialProviderList: No credentials from a chain⏎com.amazonaws.SdkClientException: Unable to load AWS credentials from any provider in the chain
        => {"level":"debug","msg":"retrying: Post https://sts.us-east-2.amazonaws.com: connection reset"}
        "#,
    );
}

#[test]
fn alike_errors_are_one_and_the_newest_speaks() {
    let line = |key: usize| {
        format!("User: {SESSION}{key} is not authorized to perform: s3:GetObject on resource: arn:aws:s3:::b/{key}")
    };
    let lines: Vec<_> = (0..50)
        .map(|key| (Timestamp::from_second(key as i64).ok(), line(key)))
        .collect();
    let errors = errors_in(lines.iter().map(|(time, line)| (*time, line.as_str())));
    let [error] = &errors[..] else { panic!("{errors:?}") };
    assert_eq!(
        (error.count, error.last_seen, &error.text),
        (50, lines[49].0, &lines[49].1)
    );
}

#[test]
fn a_flood_of_denials_hides_no_other_error() {
    let flood = (0..100).map(|number| format!("User: {SESSION} is not authorized to perform: s3:Get{number}\n"));
    let errors = errors_in_text(&format!("Incorrect token audience\n{}", flood.collect::<String>()));
    assert_eq!(
        (errors.len(), &errors[0].cause),
        (MOST_ERRORS, &Cause::StsRefused(StsRefusal::Audience))
    );
}

#[test]
fn only_the_error_is_quoted() {
    let errors = errors_in_text(
        r#"{"card":"4111","err":"Connect timeout on endpoint URL: \"https://sts.us-east-2.amazonaws.com/?a=b\"","user":"kim"}"#,
    );
    assert_eq!(
        errors[0].text,
        r#"Connect timeout on endpoint URL: "https://sts.us-east-2.amazonaws.com"#
    );
    assert_eq!(errors[0].sdk, Some(Sdk::Botocore));
}

#[test]
fn secrets_are_masked() {
    let key = "aB3/".repeat(10);
    for (text, shown) in [
        ("a eyJhbGciOi.eyJzdWIi.c2ln b", "a *** b"),
        ("by ASIA0000000000000000.", "by ***."),
        ("via http://kim:hunter2@proxy", "via http://***@proxy"),
        (
            "?X-Amz-Signature=abc&b password: x 'token': 'y'",
            "?X-Amz-Signature=***&b password: *** 'token': '***'",
        ),
        ("Authorization: Bearer abc", "Authorization: ***"),
        (&key, "***"),
        ("a\x1b\u{202e}b", "ab"),
    ] {
        assert_eq!(mask::printable(text).replace("Bearer ", ""), shown);
    }
    let arn = format!("arn:aws:secretsmanager:us-east-2:111122223333:secret:{key}");
    assert_eq!(mask::printable(&arn), arn);
}

/// Pieces of real errors, between which anything may stand.
fn hostile_text() -> impl Strategy<Value = String> {
    let pieces = [
        "User: arn:aws:sts::111122223333:assumed-role/web/s is not authorized to perform: ",
        "s3:GetObject",
        " on resource: ",
        " on resource: arn:aws:s3:::b/",
        "\"",
        "'",
        "$(a)",
        "`a`",
        ";",
        "\\",
        "\\u001b",
        "\\n",
        "\n",
        "\n ",
        "\x1b[2J",
        "é",
        "-",
        "*",
        "sts.amazonaws.com",
        "timed out",
        ", AProvider: ",
        "Traceback (most recent call last)",
        " eyJhbGciOi.c2VjcmV0.c2ln ",
    ];
    let piece = prop_oneof![
        6 => prop::sample::select(pieces.to_vec()).prop_map(str::to_owned),
        1 => prop::collection::vec(any::<char>(), 0..4).prop_map(String::from_iter),
        1 => (prop::sample::select(pieces.to_vec()), 0..200_usize).prop_map(|(piece, times)| piece.repeat(times)),
    ];
    prop::collection::vec(piece, 0..12).prop_map(move |rest| pieces[0].to_owned() + &rest.concat())
}

proptest! {
    #![proptest_config(lab::seeded(400))]

    #[test]
    fn no_text_breaks_the_reader_or_gets_into_a_command(text in hostile_text()) {
        let errors = errors_in_text(&text);
        prop_assert!((1..=MOST_ERRORS).contains(&errors.len()));
        for error in errors {
            prop_assert!(error.text.chars().count() <= 400 && !error.text.contains(char::is_control));
            prop_assert!(!error.text.contains("c2VjcmV0"));
            let Cause::Denied(denial) = error.cause else { continue };
            for word in denial.action.iter().chain(&denial.resource) {
                prop_assert!(!word.starts_with('-'));
                prop_assert!(word.chars().all(|c| c.is_ascii_alphanumeric() || "_+=,.@:/*%~#-".contains(c)), "{word}");
            }
        }
    }
}

/// A reader that went back over the text for each piece would not finish these.
#[test]
fn a_long_run_of_near_misses_is_read_to_its_end() {
    for piece in [
        "timed out ",
        "sts.amazonaws.com/doc ",
        "arn:aws:sts::",
        ", AProvider: ",
        "\\",
        "\n ",
        "x",
    ] {
        let text = format!("{}\nIncorrect token audience", piece.repeat(300_000 / piece.len()));
        assert_eq!(errors_in_text(&text).len(), 1, "{piece}");
    }
}
