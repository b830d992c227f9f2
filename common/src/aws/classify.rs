//! From an SDK error to one short sentence and a kind.

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_iam::error::SdkError;

use super::ServiceError;
use super::reply::PartialReply;
use crate::error::{chain, root_cause};
use crate::observed::{BAD_CERTIFICATE, Failure, Kind};

/// The circumstances of a call, which decide what some errors mean.
pub(super) struct Attempt<'a> {
    pub action: &'a str,
    /// The call's region, unless it is the run's own.
    pub other_region: Option<&'a str>,
    /// The profile that `--profile` named.
    pub named_profile: Option<&'a str>,
    /// What was sent, and must not come back in a message.
    pub secret: Option<&'a str>,
}

pub(super) fn failure<E: ServiceError>(attempt: &Attempt<'_>, error: &SdkError<E>) -> Failure {
    let (kind, message) = match error {
        SdkError::ServiceError(reply) => {
            let (code, message) = (reply.err().code(), reply.err().message());
            closed_region(attempt, code).unwrap_or_else(|| refusal(reply.raw().status().as_u16(), code, message))
        }
        _ => no_reply(attempt, error, matches!(error, SdkError::ConstructionFailure(_))),
    };
    let message = match attempt.secret {
        Some(secret) => message.replace(secret, "…"),
        None => message,
    };
    Failure::new(attempt.action, kind, message)
}

const NOT_FROM_AWS: &str = "is not one of AWS's";

impl Failure {
    /// Whether AWS itself said no, and would say so again.
    pub(crate) fn is_refusal_by_aws(&self) -> bool {
        let is_passing = matches!(self.kind, Kind::Throttled | Kind::Unavailable | Kind::Timeout);
        !is_passing && !self.message.ends_with(NOT_FROM_AWS)
    }
}

/// Every run calls its own region first, and ends if the credentials are refused there.
/// So a region that does not know them is one that the account has not enabled.
fn closed_region(attempt: &Attempt<'_>, code: Option<&str>) -> Option<(Kind, String)> {
    let region = attempt.other_region?;
    let code = code.filter(|code| ["InvalidClientTokenId", "UnrecognizedClientException"].contains(code))?;
    Some((
        Kind::Other,
        format!("the region {region} is not enabled for this account ({code})"),
    ))
}

fn no_reply(attempt: &Attempt<'_>, error: &(dyn std::error::Error + 'static), never_sent: bool) -> (Kind, String) {
    // As with a broken connection, another attempt may bring all of it.
    if let Some(partial) = chain(error).find_map(|cause| cause.downcast_ref::<PartialReply>()) {
        return (Kind::Unavailable, partial.to_string());
    }
    let cause = root_cause(error);
    match chain(error).find_map(|cause| cause.downcast_ref::<CredentialsError>()) {
        Some(CredentialsError::CredentialsNotLoaded(_)) => match attempt.named_profile {
            Some(name) => (
                Kind::Credentials,
                format!("the AWS profile {name:?} has no credentials"),
            ),
            None => (Kind::Credentials, "no AWS credentials were found".to_owned()),
        },
        Some(_) => (
            Kind::Credentials,
            format!("the AWS credentials could not be loaded: {cause}"),
        ),
        None if cause.contains(BAD_CERTIFICATE) => {
            (Kind::Other, format!("the certificate of AWS is not trusted: {cause}"))
        }
        None if never_sent => (Kind::Other, cause),
        None => (Kind::Unavailable, format!("cannot reach AWS: {cause}")),
    }
}

fn refusal(status: u16, code: Option<&str>, message: Option<&str>) -> (Kind, String) {
    let said = message.unwrap_or_default();
    let kind = match (code.unwrap_or_default(), status) {
        ("NoSuchEntity" | "ResourceNotFoundException", _) => Kind::NotFound,
        // CloudFormation has one code for a missing stack and for bad input.
        ("ValidationError", _) if said.starts_with("Stack") && said.ends_with("does not exist") => Kind::NotFound,
        ("DeleteConflict" | "ConcurrentModification" | "EntityAlreadyExists" | "AlreadyExistsException", _) => {
            Kind::Conflict
        }
        ("Throttling" | "ThrottlingException" | "TooManyRequestsException" | "RequestLimitExceeded", _) | (_, 429) => {
            Kind::Throttled
        }
        (
            "ExpiredToken"
            | "ExpiredTokenException"
            | "RequestExpired"
            | "InvalidClientTokenId"
            | "UnrecognizedClientException"
            | "SignatureDoesNotMatch"
            | "InvalidSignatureException",
            _,
        ) => Kind::Credentials,
        ("AccessDenied" | "AccessDeniedException", _) | (_, 403) => Kind::Denied,
        (_, 500..) => Kind::Unavailable,
        _ => Kind::Other,
    };
    let message = match (code, message) {
        (Some(code), Some(message)) => format!("{message} ({code})"),
        (Some(code), None) => code.to_owned(),
        (None, _) => format!("the reply (HTTP {status}) {NOT_FROM_AWS}"),
    };
    (kind, message)
}
