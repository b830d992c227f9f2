//! One request to the API server, and what its reply means.

use std::collections::BTreeSet;
use std::time::Duration;

use http::Request;
use http_body_util::BodyExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ListMeta, Status};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::error::root_cause;
use crate::observed::{BAD_CERTIFICATE, Failure, Kind, Read};
use crate::output::terminal;
use crate::retry::Gate;

pub(super) struct Call<'a> {
    pub action: &'a str,
    pub request: Request<Vec<u8>>,
    /// The `kind` that the reply must have. Without one, any will do but `Status`.
    pub kind: Option<&'a str>,
    /// For the reply. A listing keeps one for all its pages: a page of pods is megabytes, and
    /// allocating that afresh leaves holes in the heap of every thread.
    pub buffer: &'a Mutex<Vec<u8>>,
}

/// The body of a reply, which says what kind it is.
pub(super) trait Body: DeserializeOwned {
    fn kind(&self) -> Option<&str>;
}

impl Body for Value {
    fn kind(&self) -> Option<&str> {
        self["kind"].as_str()
    }
}

#[derive(Deserialize)]
#[serde(bound = "Raw: DeserializeOwned")]
pub(super) struct Page<Raw> {
    kind: String,
    pub metadata: ListMeta,
    /// It may be null, but it must be there.
    #[serde(deserialize_with = "Option::deserialize")]
    pub items: Option<Vec<Raw>>,
}

impl<Raw: DeserializeOwned> Body for Page<Raw> {
    fn kind(&self) -> Option<&str> {
        Some(&self.kind)
    }
}

impl Call<'_> {
    pub(super) async fn exchange<T: Body>(&self, client: &kube::Client, server: &str, gate: &Gate) -> Read<T> {
        let fail = |(kind, message)| Failure::new(self.action, kind, message);
        let unreachable = |error| match root_cause(&error) {
            cause if cause.contains(BAD_CERTIFICATE) => fail((
                Kind::Other,
                format!("the certificate of {server} is not trusted: {cause}"),
            )),
            cause => fail((Kind::Unavailable, format!("cannot reach {server}: {cause}"))),
        };
        let response = client
            .send(self.request.clone().map(Into::into))
            .await
            .map_err(unreachable)?;
        let (head, mut frames) = response.into_parts();
        let is_write = self.request.method() != http::Method::GET;
        if is_write {
            head.headers
                .get_all(http::header::WARNING)
                .iter()
                .for_each(pass_on_warning);
        }
        let mut reply = self.buffer.lock().await;
        reply.clear();
        while let Some(frame) = frames.frame().await {
            reply.extend_from_slice(&frame.map_err(unreachable)?.into_data().unwrap_or_default());
        }
        if !head.status.is_success() {
            let (mut kind, message) = refusal(server, is_write, head.status.as_u16(), &reply);
            let seconds = head
                .headers
                .get(http::header::RETRY_AFTER)
                .and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
            if let (Kind::Throttled | Kind::Unavailable, Some(seconds)) = (kind, seconds) {
                gate.hold(Duration::from_secs(seconds.into()));
                // After a 5xx, a write may have landed.
                kind = if is_write { kind } else { Kind::Throttled };
            }
            return Err(fail((kind, message)));
        }
        self.whole(server, &reply).map_err(fail)
    }

    /// The one check that a reply is whole, and is what was asked for. Status 200 proves neither.
    fn whole<T: Body>(&self, server: &str, reply: &[u8]) -> Result<T, (Kind, String)> {
        let body: T = match serde_json::from_slice(reply) {
            Ok(body) => body,
            // As with a broken connection, another attempt may bring all of it.
            Err(error) if error.is_eof() => {
                return Err((Kind::Unavailable, format!("the reply from {server} is cut short")));
            }
            Err(error) => {
                return Err((
                    Kind::Other,
                    format!("the reply from {server} is not understood: {error}"),
                ));
            }
        };
        let is_as_asked = match self.kind {
            Some(kind) => body.kind() == Some(kind),
            None => body.kind() != Some("Status"),
        };
        if !is_as_asked {
            let kind = body.kind().unwrap_or("none");
            return Err((
                Kind::Other,
                format!("the reply from {server} is not the kind that was asked for: {kind}"),
            ));
        }
        Ok(body)
    }
}

/// Each is said once, though a hundred writes may bring it.
fn pass_on_warning(header: &http::HeaderValue) {
    static SAID: std::sync::Mutex<BTreeSet<String>> = std::sync::Mutex::new(BTreeSet::new());
    // The form is `299 - "text"`.
    let header = String::from_utf8_lossy(header.as_bytes());
    let quoted = header.splitn(3, ' ').last().unwrap_or_default();
    let text: String = serde_json::from_str(quoted).unwrap_or_else(|_| quoted.to_owned());
    if SAID.lock().is_ok_and(|mut said| said.insert(text.clone())) {
        terminal::warn(&format!("the API server says: {text}"));
    }
}

/// A quota, Pod Security and admission policies answer 403 too, but no right would help.
fn is_by_admission(message: &str) -> bool {
    let reason = message.split_once(" is forbidden: ").map(|(_, reason)| reason);
    message.starts_with("admission webhook ") || reason.is_some_and(|reason| !reason.starts_with("User \""))
}

impl Failure {
    /// A 404 without a `Status`, which a proxy may have sent too.
    pub(crate) fn is_bare_404(&self) -> bool {
        self.message.ends_with("answered HTTP 404")
    }
}

pub(super) fn refusal(server: &str, is_write: bool, code: u16, reply: &[u8]) -> (Kind, String) {
    let status: Status = serde_json::from_slice(reply).unwrap_or_default();
    let kind = match code {
        401 => {
            return (
                Kind::Credentials,
                format!("{server} does not accept the credentials (Unauthorized)"),
            );
        }
        403 if is_write && status.message.as_deref().is_some_and(is_by_admission) => Kind::Other,
        403 => Kind::Denied,
        404 if status.reason.as_deref() == Some("NotFound") => Kind::NotFound,
        409 => Kind::Conflict,
        410 => Kind::Expired,
        429 => Kind::Throttled,
        500.. => Kind::Unavailable,
        _ => Kind::Other,
    };
    (
        kind,
        status
            .message
            .unwrap_or_else(|| format!("{server} answered HTTP {code}")),
    )
}
