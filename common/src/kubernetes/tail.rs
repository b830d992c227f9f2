//! The end of a reply that may be of any length, or have no end: a container's log.

use std::collections::VecDeque;
use std::time::Duration;

use http::Request;
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout_at};

use super::call::refusal;
use super::{Kube, unbuildable};
use crate::error::root_cause;
use crate::observed::{Failure, Kind, Read};
use crate::retry::Effect;

/// So much is kept. The kubelet's own `limitBytes` would cut off the newest lines.
const KEPT_BYTES: usize = 1 << 20;
const MOST_BYTES_READ: usize = 256 << 20;
const LONGEST_REFUSAL: usize = 400;

#[derive(Default)]
pub(crate) struct Tail {
    pub bytes: VecDeque<u8>,
    pub lacks_start: bool,
    /// Why the end was not reached.
    pub interruption: Option<String>,
}

impl Tail {
    fn add(&mut self, chunk: &[u8]) {
        let excess = (self.bytes.len() + chunk.len()).saturating_sub(KEPT_BYTES);
        let of_earlier = excess.min(self.bytes.len());
        self.bytes.drain(..of_earlier);
        self.bytes.extend(&chunk[excess - of_earlier..]);
        self.lacks_start |= excess > 0;
    }
}

impl Kube {
    /// Ends at `deadline`, with what has come by then.
    pub(crate) async fn tail(&self, action: &str, path: &str, deadline: Instant) -> Read<Tail> {
        let (_, client) = self.session(None).await;
        let client = client.map_err(|why| Failure::new(action, Kind::Credentials, why))?;
        let attempt = || self.try_tail(&client, action, path, deadline);
        self.0
            .gate
            .call(action, Effect::Reads, &self.0.context.server, attempt)
            .await
    }

    async fn try_tail(&self, client: &kube::Client, action: &str, path: &str, deadline: Instant) -> Read<Tail> {
        // Before the gate's own limit, which would throw away what has come.
        let deadline = deadline.min(Instant::now() + self.0.time_limit.saturating_sub(Duration::from_millis(50)));
        let server = &self.0.context.server;
        let request = Request::get(path)
            .body(Vec::new().into())
            .map_err(|error| unbuildable(action, &error))?;
        let Ok(response) = timeout_at(deadline, client.send(request)).await else {
            return Err(Failure::new(action, Kind::Other, "the kubelet did not answer in time"));
        };
        let unreachable = |error| {
            Failure::new(
                action,
                Kind::Unavailable,
                format!("cannot reach {server}: {}", root_cause(&error)),
            )
        };
        let (head, mut frames) = response.map_err(unreachable)?.into_parts();
        let (mut tail, mut read) = (Tail::default(), 0);
        tail.interruption = loop {
            if read > MOST_BYTES_READ || Instant::now() >= deadline {
                break Some("it did not end".to_owned());
            }
            match timeout_at(deadline, frames.frame()).await {
                Ok(None) => break None,
                Ok(Some(Ok(frame))) => {
                    let chunk = frame.into_data().unwrap_or_default();
                    read += chunk.len();
                    tail.add(&chunk);
                }
                Ok(Some(Err(error))) => break Some(root_cause(&error)),
                Err(_) => break Some("it did not end in time".to_owned()),
            }
        };
        if head.status.is_success() {
            return Ok(tail);
        }
        let (kind, message) = refusal(server, false, head.status.as_u16(), tail.bytes.make_contiguous());
        // The API server passes on one kubelet's failure, which says nothing of the others or of the user's sign-in.
        let kind = if matches!(kind, Kind::Unavailable | Kind::Credentials) {
            Kind::Other
        } else {
            kind
        };
        Err(Failure::new(
            action,
            kind,
            &message[..message.floor_char_boundary(LONGEST_REFUSAL)],
        ))
    }
}

#[test]
fn it_keeps_the_newest_bytes() {
    let mut tail = Tail::default();
    tail.add(b"old");
    assert!(!tail.lacks_start);
    tail.add(&vec![b'x'; KEPT_BYTES + 7]);
    tail.add(b"new");
    let kept = tail.bytes.make_contiguous();
    assert!(kept.len() == KEPT_BYTES && kept.starts_with(b"x") && kept.ends_with(b"new") && tail.lacks_start);
}
