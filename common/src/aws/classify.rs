//! From an SDK error to one short sentence and a kind.

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_iam::error::SdkError;

use super::ServiceError;
use crate::error::{chain, root_cause};
use crate::observed::{Failure, Kind};

pub(super) fn failure<E: ServiceError>(action: &str, error: &SdkError<E>) -> Failure {
    let (kind, message) = match error {
        SdkError::ServiceError(reply) => {
            refusal(reply.raw().status().as_u16(), reply.err().code(), reply.err().message())
        }
        _ => no_reply(error, matches!(error, SdkError::ConstructionFailure(_))),
    };
    Failure::new(action, kind, message)
}

fn no_reply(error: &(dyn std::error::Error + 'static), never_sent: bool) -> (Kind, String) {
    let cause = root_cause(error);
    match chain(error).find_map(|cause| cause.downcast_ref::<CredentialsError>()) {
        Some(CredentialsError::CredentialsNotLoaded(_)) => {
            (Kind::Credentials, "no AWS credentials were found".to_owned())
        }
        Some(_) => (Kind::Credentials, format!("the AWS credentials could not be loaded: {cause}")),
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
        (None, _) => format!("the reply (HTTP {status}) is not one of AWS's"),
    };
    (kind, message)
}
