//! One request to the API server, and what its reply means.

use http::{Method, Request, header};
use http_body_util::BodyExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;

use crate::error::root_cause;
use crate::observed::{Failure, Kind, Read};

pub(super) struct Call<'a> {
    pub action: &'a str,
    pub method: Method,
    pub path: &'a str,
    pub body: Option<&'a serde_json::Value>,
    /// For the reply. A listing keeps one for all its pages: a page of pods is megabytes, and
    /// allocating that afresh leaves holes in the heap of every thread.
    pub buffer: &'a Mutex<Vec<u8>>,
}

impl Call<'_> {
    pub(super) async fn exchange<T: DeserializeOwned>(&self, client: &kube::Client, server: &str) -> Read<T> {
        let fail = |kind, message: String| Failure::new(self.action, kind, message);
        let unreachable = |error| fail(Kind::Unavailable, format!("cannot reach {server}: {}", root_cause(&error)));
        let media_type = if self.method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = Request::builder().method(&self.method).uri(self.path).header(header::CONTENT_TYPE, media_type);
        let request = request.body(self.body.map(ToString::to_string).unwrap_or_default().into_bytes().into());
        let request = request.map_err(|error| fail(Kind::Other, error.to_string()))?;
        let (head, mut frames) = client.send(request).await.map_err(unreachable)?.into_parts();
        let mut reply = self.buffer.lock().await;
        reply.clear();
        while let Some(frame) = frames.frame().await {
            reply.extend_from_slice(&frame.map_err(unreachable)?.into_data().unwrap_or_default());
        }
        if !head.status.is_success() {
            let (kind, message) = refusal(server, head.status.as_u16(), &reply);
            return Err(fail(kind, message));
        }
        let garbled = |error| fail(Kind::Other, format!("the reply from {server} is not understood: {error}"));
        serde_json::from_slice(&reply).map_err(garbled)
    }
}

fn refusal(server: &str, code: u16, reply: &[u8]) -> (Kind, String) {
    let status: Status = serde_json::from_slice(reply).unwrap_or_default();
    let kind = match code {
        401 => return (Kind::Credentials, format!("{server} does not accept the credentials (Unauthorized)")),
        403 => Kind::Denied,
        404 if status.reason.as_deref() == Some("NotFound") => Kind::NotFound,
        409 => Kind::Conflict,
        410 => Kind::Expired,
        429 => Kind::Throttled,
        500.. => Kind::Unavailable,
        _ => Kind::Other,
    };
    (kind, status.message.unwrap_or_else(|| format!("{server} answered HTTP {code}")))
}
