//! AWS. SDK types stay in this module, and in the upper layer's modules that make calls.

mod action;
mod ahead;
mod ca_bundle;
mod classify;
pub mod eks;
pub mod iam;
mod mfa;
mod profile;
mod reply;
mod sign_in;
pub mod stacks;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::{Region, SdkConfig};
use aws_sdk_iam::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_iam::primitives::DateTime;
use jiff::Timestamp;

pub use self::action::Action;
use self::classify::Attempt;
pub(crate) use self::profile::Profile;
pub(crate) use self::reply::RawReply;
use self::reply::{Protocol, WholeReplies};
pub(crate) use self::sign_in::SESSION_NAME;
use self::sign_in::{Caller, Origin};
use crate::observed::{Failure, Kind, Read};
use crate::retry::{Effect, Gate};

/// Calls in flight to one service in one region.
const CONCURRENCY: usize = 16;

/// The error of any SDK operation.
pub trait ServiceError: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static {}
impl<E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static> ServiceError for E {}

type Reply<T, E> = std::result::Result<T, SdkError<E>>;

#[derive(Clone)]
pub struct Aws(Arc<Shared>);

struct Shared {
    config: SdkConfig,
    region: String,
    origin: Origin,
    caller: tokio::sync::OnceCell<Caller>,
    time_limit: Duration,
    iam: Clients<aws_sdk_iam::Client>,
    sts: Clients<aws_sdk_sts::Client>,
    eks: Clients<aws_sdk_eks::Client>,
    cloudformation: Clients<aws_sdk_cloudformation::Client>,
    /// These two are set where they are called, so that only the plugins that call them link their SDKs.
    #[cfg(feature = "unstable")]
    account: std::sync::OnceLock<Clients<aws_sdk_account::Client>>,
    #[cfg(feature = "unstable")]
    cloudtrail: std::sync::OnceLock<Clients<aws_sdk_cloudtrail::Client>>,
    /// Held during a call to CloudTrail. It has the earliest time of the next.
    #[cfg(feature = "unstable")]
    cloudtrail_turn: tokio::sync::Mutex<Option<tokio::time::Instant>>,
}

/// A service's clients by region, made when first needed.
struct Clients<C> {
    prefix: &'static str,
    make: fn(&SdkConfig) -> C,
    made: Mutex<HashMap<String, Arc<(C, Gate)>>>,
}

/// The clients of one SDK crate, each with the check of its replies.
macro_rules! clients {
    ($prefix:literal, $sdk:ident, $protocol:expr) => {
        Clients {
            prefix: $prefix,
            make: |config| {
                let check = WholeReplies {
                    service: $prefix,
                    protocol: $protocol,
                };
                $sdk::Client::from_conf($sdk::config::Builder::from(config).interceptor(check).build())
            },
            made: Mutex::default(),
        }
    };
}

impl Aws {
    fn new(config: SdkConfig, region: String, origin: Origin, time_limit: Duration) -> Self {
        Self(Arc::new(Shared {
            config,
            region,
            origin,
            caller: Default::default(),
            time_limit,
            iam: clients!("iam", aws_sdk_iam, Protocol::Xml),
            sts: clients!("sts", aws_sdk_sts, Protocol::Xml),
            eks: clients!("eks", aws_sdk_eks, Protocol::Json),
            cloudformation: clients!("cloudformation", aws_sdk_cloudformation, Protocol::Xml),
            #[cfg(feature = "unstable")]
            account: Default::default(),
            #[cfg(feature = "unstable")]
            cloudtrail: Default::default(),
            #[cfg(feature = "unstable")]
            cloudtrail_turn: Default::default(),
        }))
    }

    pub fn region(&self) -> &str {
        &self.0.region
    }

    pub async fn iam<T, E: ServiceError, F: Future<Output = Reply<T, E>>>(
        &self,
        operation: &str,
        send: impl Fn(&aws_sdk_iam::Client) -> F,
    ) -> Read<T> {
        self.call(&self.0.iam, self.region(), operation, None, send).await
    }

    pub async fn eks<T, E: ServiceError, F: Future<Output = Reply<T, E>>>(
        &self,
        region: &str,
        operation: &str,
        send: impl Fn(&aws_sdk_eks::Client) -> F,
    ) -> Read<T> {
        self.call(&self.0.eks, region, operation, None, send).await
    }

    pub async fn cloudformation<T, E: ServiceError, F: Future<Output = Reply<T, E>>>(
        &self,
        region: &str,
        operation: &str,
        send: impl Fn(&aws_sdk_cloudformation::Client) -> F,
    ) -> Read<T> {
        self.call(&self.0.cloudformation, region, operation, None, send).await
    }

    pub(crate) async fn call_iam<T, E: ServiceError, F: Future<Output = Reply<T, E>>>(
        &self,
        action: Action,
        send: impl Fn(&aws_sdk_iam::Client) -> F,
    ) -> Read<T> {
        self.iam(action.operation(), send).await
    }

    pub(crate) async fn call_eks<T, E: ServiceError, F: Future<Output = Reply<T, E>>>(
        &self,
        region: &str,
        action: Action,
        send: impl Fn(&aws_sdk_eks::Client) -> F,
    ) -> Read<T> {
        self.eks(region, action.operation(), send).await
    }

    pub(crate) async fn call_cloudformation<T, E: ServiceError, F: Future<Output = Reply<T, E>>>(
        &self,
        region: &str,
        action: Action,
        send: impl Fn(&aws_sdk_cloudformation::Client) -> F,
    ) -> Read<T> {
        self.cloudformation(region, action.operation(), send).await
    }

    #[cfg(feature = "unstable")]
    pub(crate) async fn call_account<T, E: ServiceError, F: Future<Output = Reply<T, E>>>(
        &self,
        action: Action,
        send: impl Fn(&aws_sdk_account::Client) -> F,
    ) -> Read<T> {
        let clients = self
            .0
            .account
            .get_or_init(|| clients!("account", aws_sdk_account, Protocol::Json));
        self.call(clients, self.region(), action.operation(), None, send).await
    }

    /// CloudTrail allows the whole account two lookups a second, so they go one at a time.
    #[cfg(feature = "unstable")]
    pub(crate) async fn call_cloudtrail<T, E: ServiceError, F: Future<Output = Reply<T, E>>>(
        &self,
        region: &str,
        action: Action,
        send: impl Fn(&aws_sdk_cloudtrail::Client) -> F,
    ) -> Read<T> {
        const BETWEEN_CALLS: Duration = Duration::from_millis(550);
        let clients = self
            .0
            .cloudtrail
            .get_or_init(|| clients!("cloudtrail", aws_sdk_cloudtrail, Protocol::Json));
        let mut turn = self.0.cloudtrail_turn.lock().await;
        if let Some(earliest) = *turn {
            tokio::time::sleep_until(earliest).await;
        }
        *turn = Some(tokio::time::Instant::now() + BETWEEN_CALLS);
        self.call(clients, region, action.operation(), None, send).await
    }

    pub(crate) async fn call_sts_with_secret<T, E: ServiceError, F: Future<Output = Reply<T, E>>>(
        &self,
        action: Action,
        secret: &str,
        send: impl Fn(&aws_sdk_sts::Client) -> F,
    ) -> Read<T> {
        self.call(&self.0.sts, self.region(), action.operation(), Some(secret), send)
            .await
    }

    async fn call<C, T, E: ServiceError, F: Future<Output = Reply<T, E>>>(
        &self,
        clients: &Clients<C>,
        region: &str,
        operation: &str,
        secret: Option<&str>,
        send: impl Fn(&C) -> F,
    ) -> Read<T> {
        let (client, gate) = &*self.client(clients, region);
        let action = &format!("{}:{operation}", clients.prefix);
        // A call that is not in the list may write, for all that is known.
        let effect = Action::parse(action).map_or(Effect::Writes, Action::effect);
        let circumstances = &Attempt {
            action,
            other_region: (region != self.region()).then_some(region),
            named_profile: self.profile().filter(|_| self.0.origin.profile_is_named),
            secret,
        };
        let attempt = || {
            let reply = Box::pin(send(client));
            async move { reply.await.map_err(|error| classify::failure(circumstances, &error)) }
        };
        gate.call(action, effect, &format!("AWS ({region})"), attempt).await
    }

    fn client<C>(&self, clients: &Clients<C>, region: &str) -> Arc<(C, Gate)> {
        let mut made = clients.made.lock().unwrap_or_else(PoisonError::into_inner);
        let client = made.entry(region.to_owned()).or_insert_with(|| {
            let config = self
                .0
                .config
                .to_builder()
                .region(Region::new(region.to_owned()))
                .retry_config(RetryConfig::disabled());
            Arc::new((
                (clients.make)(&config.build()),
                Gate::new(CONCURRENCY, self.0.time_limit),
            ))
        });
        client.clone()
    }
}

/// Follows a listing to its last page. `page` takes a token, and gives items and the next token.
///
/// The SDK's paginators would go round our retries, and end without a word where a token repeats.
pub async fn pages<T, F: Future<Output = Read<(Vec<T>, Option<String>)>>>(
    action: &str,
    page: impl Fn(Option<String>) -> F,
) -> Read<Vec<T>> {
    let (mut all, mut token, mut seen) = (Vec::new(), None, HashSet::new());
    loop {
        let (items, next) = page(token).await?;
        all.extend(items);
        match next.filter(|next| !next.is_empty()) {
            None => return Ok(all),
            Some(next) if seen.insert(next.clone()) => token = Some(next),
            Some(_) => return Err(Failure::new(action, Kind::Other, "the listing goes round in a circle")),
        }
    }
}

/// For a reply that lacks a part which AWS always sends.
pub fn incomplete(action: &str) -> Failure {
    Failure::new(action, Kind::Other, "the reply is incomplete")
}

pub fn timestamp(time: &DateTime) -> Timestamp {
    // Out of range counts as the far future, so that it can only make a role look new.
    Timestamp::from_second(time.secs()).unwrap_or(Timestamp::MAX)
}
