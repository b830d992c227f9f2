//! Asking for the next page of a long listing while the SDK still parses this one.
//!
//! The token is only a guess, taken from the raw reply. A page that was asked for early counts only if the parsed and
//! checked reply before it names the same token.

use std::sync::{Mutex, PoisonError};

use aws_sdk_iam::config::ConfigBag;
use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::BeforeDeserializationInterceptorContextMut;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::body::SdkBody;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::sync::mpsc;

use super::{Action, pages};
use crate::observed::Read;
use crate::run::while_wanted;

/// Goes with the request for one page, and tells the token that it sees in the reply.
#[derive(Clone, Debug)]
pub(super) struct Lookout {
    element: &'static str,
    seen: mpsc::UnboundedSender<String>,
}

/// As [`pages`], for a listing whose token is in this XML element. `page` must give its request the [`Lookout`].
pub(super) async fn pages_ahead<T, F>(
    action: Action,
    element: &'static str,
    page: impl Fn(Option<String>, Lookout) -> F,
) -> Read<Vec<T>>
where
    T: Send + 'static,
    F: Future<Output = Read<(Vec<T>, Option<String>)>> + Send + 'static,
{
    let ask = &|token| {
        let (seen, guesses) = mpsc::unbounded_channel();
        (Box::pin(while_wanted(page(token, Lookout { element, seen }))), guesses)
    };
    let asked_early = Mutex::new(None);
    let asked_early = &|| asked_early.lock().unwrap_or_else(PoisonError::into_inner);
    pages(action.as_str(), |token| async move {
        let early = asked_early().take().filter(|(guess, _)| *guess == token);
        let (mut reply, mut guesses) = early.map_or_else(|| ask(token), |(_, asked)| asked);
        tokio::select! {
            biased;
            Some(guess) = guesses.recv() => *asked_early() = Some((Some(guess.clone()), ask(Some(guess)))),
            page = &mut reply => return page,
        }
        reply.await
    })
    .await
}

impl Lookout {
    fn guess(&self, reply: &[u8]) -> Option<String> {
        let (_, rest) = std::str::from_utf8(reply)
            .ok()?
            .split_once(&format!("<{}>", self.element))?;
        let (token, _) = rest.split_once('<')?;
        // One with an escape in it is left to the SDK.
        (!token.is_empty() && !token.contains('&')).then(|| token.to_owned())
    }
}

impl Intercept for Lookout {
    fn name(&self) -> &'static str {
        "Lookout"
    }

    fn modify_before_deserialization(
        &self,
        context: &mut BeforeDeserializationInterceptorContextMut<'_>,
        _components: &RuntimeComponents,
        _config: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let (lookout, response) = (self.clone(), context.response_mut());
        let body = response.take_body();
        let watched = async move {
            let reply = body.collect().await?.to_bytes();
            if let Some(token) = lookout.guess(&reply) {
                _ = lookout.seen.send(token);
                // Otherwise the task that was just woken waits for this thread, until the page is parsed.
                tokio::task::yield_now().await;
            }
            Ok::<_, BoxError>(Frame::data(reply))
        };
        *response.body_mut() = SdkBody::from_body_1_x(StreamBody::new(futures::stream::once(watched)));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Three pages, whose raw replies show these tokens. Gives the items, and the tokens that were asked for.
    async fn list(shown: [&'static str; 3]) -> (Vec<usize>, Vec<String>) {
        let asked = Mutex::new(Vec::new());
        let listed = pages_ahead(Action::ListRoles, "Marker", |token, lookout| {
            asked.lock().unwrap().extend(token.clone());
            async move {
                let Ok(index) = token.map_or(Ok(0), |token| token.parse::<usize>()) else {
                    return Err(Action::ListRoles.incomplete());
                };
                if let Some(guess) = lookout.guess(format!("<Marker>{}</Marker>", shown[index]).as_bytes()) {
                    lookout.seen.send(guess).unwrap();
                }
                Ok((vec![index], (index < 2).then(|| (index + 1).to_string())))
            }
        });
        (listed.await.unwrap(), asked.into_inner().unwrap())
    }

    #[tokio::test]
    async fn a_guess_costs_no_call_when_right_and_changes_nothing_when_wrong() {
        for (shown, asked) in [
            (["1", "2", ""], &["1", "2"][..]),
            (["", "", ""], &["1", "2"]),
            (["&#49;", "2", ""], &["1", "2"]),
            (["2", "junk", "1"], &["2", "1", "junk", "2", "1"]),
        ] {
            let (items, tokens) = list(shown).await;
            assert_eq!(items, [0, 1, 2]);
            assert_eq!(tokens, asked);
        }
    }
}
