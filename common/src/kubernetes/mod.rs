//! The API server. Replies are cut down to the needed fields page by page, which keeps memory flat.

pub mod accounts;
mod call;
mod client;
mod exec;
pub mod kubeconfig;
pub(crate) mod list;
mod proxy;
#[cfg(feature = "unstable")]
mod tail;
pub mod workloads;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::future::OptionFuture;
use http::{Method, Request, header};
use k8s_openapi::Resource;
use kube::api::GetParams;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{Mutex, OnceCell};

use self::call::{Body, Call};
use self::kubeconfig::Context;

use crate::aws::Aws;
use crate::issuer::Issuer;
use crate::observed::{Failure, Kind, NOT_MAPPED, Observed, Read};
use crate::retry::{Effect, Gate};
const CONCURRENCY: usize = 32;
/// A server that has taken the credentials may refuse them for a moment, while its authenticator restarts.
const PAUSES_AFTER_401: [Duration; 4] = [
    Duration::from_millis(250),
    Duration::from_millis(750),
    Duration::from_secs(1),
    Duration::from_secs(2),
];

/// A kind of object, and where it is served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Collection {
    pub kind: &'static str,
    api_version: &'static str,
    pub plural: &'static str,
}

impl Collection {
    pub const fn of<K: Resource>() -> Self {
        Self {
            kind: K::KIND,
            api_version: K::API_VERSION,
            plural: K::URL_PATH_SEGMENT,
        }
    }

    pub fn path(self, namespace: Option<&str>) -> String {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        let scope = namespace
            .map(|namespace| format!("/namespaces/{namespace}"))
            .unwrap_or_default();
        format!("/{root}/{}{scope}/{}", self.api_version, self.plural)
    }
}

#[derive(Clone)]
pub struct Kube(Arc<Shared>);

struct Shared {
    context: Context,
    gate: Gate,
    time_limit: Duration,
    issuer: OnceCell<Read<Issuer>>,
    /// Made on first use, and again after a 401. The number counts the sign-ins.
    session: Mutex<Option<(u32, Result<kube::Client, String>)>>,
    /// The run's own way into AWS. It is only asked who it is, for the message of a refusal.
    aws: OnceLock<Aws>,
    /// It has answered a request, and has not refused the credentials for long since.
    is_accepted: AtomicBool,
}

impl Kube {
    /// Makes no call, and runs no credential plugin, until something is asked for.
    pub fn new(context: Context, time_limit: Duration) -> Self {
        Self(Arc::new(Shared {
            context,
            gate: Gate::new(CONCURRENCY, time_limit),
            time_limit,
            issuer: OnceCell::new(),
            session: Mutex::default(),
            aws: OnceLock::new(),
            is_accepted: AtomicBool::new(false),
        }))
    }

    pub(crate) fn learn_identity_from(&self, aws: &Aws) {
        self.0.aws.get_or_init(|| aws.clone());
    }

    /// A credential plugin takes most of a second, which the reads from AWS can share.
    pub(crate) fn start_login(&self) {
        let kube = self.clone();
        tokio::spawn(async move { drop(kube.session(None).await) });
    }

    pub fn context(&self) -> &Context {
        &self.0.context
    }

    pub async fn issuer(&self) -> Read<Issuer> {
        self.0.issuer.get_or_init(|| self.discover_issuer()).await.clone()
    }

    async fn discover_issuer(&self) -> Read<Issuer> {
        const PATH: &str = "/.well-known/openid-configuration";
        let action = format!("get {PATH}");
        let discovery: Value = self.request(&action, Method::GET, PATH, None).await?;
        let issuer = discovery["issuer"].as_str().and_then(Issuer::parse);
        issuer.ok_or_else(|| {
            Failure::new(
                action,
                Kind::Other,
                format!("{} names no issuer", self.0.context.server),
            )
        })
    }

    pub async fn get<T: DeserializeOwned>(&self, of: Collection, namespace: Option<&str>, name: &str) -> Observed<T> {
        let request = kube::core::Request::new(of.path(namespace)).get(name, &GetParams::default());
        self.exchange(&format!("get {}", of.plural), request, Some(of.kind))
            .await
            .into()
    }

    /// A PATCH is a merge patch.
    pub async fn request<T: DeserializeOwned>(
        &self,
        action: &str,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Read<T> {
        let media_type = if method == Method::PATCH {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let body = body.map(Value::to_string).unwrap_or_default().into_bytes();
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::CONTENT_TYPE, media_type)
            .body(body);
        self.exchange(action, request, None).await
    }

    /// Sends a request for one object, whose reply must be of this `kind`.
    pub(crate) async fn exchange<T: DeserializeOwned>(
        &self,
        action: &str,
        request: Result<Request<Vec<u8>>, impl std::error::Error>,
        kind: Option<&str>,
    ) -> Read<T> {
        let request = request.map_err(|error| unbuildable(action, &error))?;
        let object: Value = self
            .send(&Call {
                action,
                request,
                kind,
                buffer: &Mutex::default(),
            })
            .await?;
        serde_json::from_value(object).map_err(|error| not_understood(action, &error))
    }

    async fn send<T: Body>(&self, call: &Call<'_>) -> Read<T> {
        let effect = if call.request.method() == Method::GET {
            Effect::Reads
        } else {
            Effect::Writes
        };
        let context = &self.0.context;
        let (mut refused_session, mut pauses) = (None, PAUSES_AFTER_401.into_iter());
        loop {
            let (session, client) = self.session(refused_session).await;
            let client = client.map_err(|why| Failure::new(call.action, Kind::Credentials, why))?;
            let attempt = || call.exchange(&client, &context.server, &self.0.gate);
            let result = self.0.gate.call(call.action, effect, &context.server, attempt).await;
            let is_refused = result.as_ref().is_err_and(|failure| failure.kind == Kind::Credentials);
            let can_renew = refused_session.is_none() && (context.signs_in_by_plugin() || context.has_token_file());
            if is_refused && !can_renew && self.0.is_accepted.load(Relaxed) {
                match pauses.next() {
                    Some(pause) => {
                        tokio::time::sleep(pause).await;
                        continue;
                    }
                    None => self.0.is_accepted.store(false, Relaxed),
                }
            }
            self.0.is_accepted.fetch_or(result.is_ok(), Relaxed);
            match result {
                Err(failure) if failure.kind == Kind::Credentials && context.signs_in_by_plugin() => {
                    // The first refusal may be of a token that has expired. The second is of a new one.
                    if refused_session.replace(session).is_some() {
                        let why = self.why_new_token_is_refused().await;
                        *self.0.session.lock().await = Some((u32::MAX, Err(why)));
                    }
                }
                Err(failure)
                    if failure.kind == Kind::Credentials && context.has_token_file() && refused_session.is_none() =>
                {
                    refused_session = Some(session);
                }
                result => return result,
            }
        }
    }

    async fn why_new_token_is_refused(&self) -> String {
        let (context, server) = (&self.0.context, &self.0.context.server);
        if let Some(other) = context.other_cluster_of_tokens() {
            return format!("{server} refuses the token, which the kubeconfig's user makes for the cluster {other}");
        }
        let profile = context.clues.profile.as_deref();
        let alike = self
            .0
            .aws
            .get()
            .filter(|aws| context.signs_in_with_aws() && aws.is_what_a_plugin_gets(profile));
        let caller = OptionFuture::from(alike.map(Aws::caller_arn)).await;
        let identity = match (caller, context.role(), profile) {
            // A token is made without a call to AWS, so keys that have expired make one too.
            (Some(Err(failure)), ..) if failure.kind == Kind::Credentials => {
                return format!("{server} refuses the token, and {failure}");
            }
            (_, Some(role), _) => format!("the role {role}"),
            (Some(Ok(caller)), ..) => caller,
            (_, _, Some(name)) => format!("the identity of the AWS profile {name}"),
            _ => "the credential plugin's identity".to_owned(),
        };
        format!("{server} refuses a token that was made just now, so {identity} {NOT_MAPPED}")
    }

    async fn session(&self, refused: Option<u32>) -> (u32, Result<kube::Client, String>) {
        let mut slot = self.0.session.lock().await;
        if let Some(session) = slot.as_ref().filter(|(number, _)| Some(*number) != refused) {
            return session.clone();
        }
        let client = client::sign_in(&self.0.context, self.0.time_limit).await;
        slot.insert((refused.map_or(0, |number| number + 1), client)).clone()
    }
}

fn unbuildable(action: &str, error: &impl std::error::Error) -> Failure {
    Failure::new(action, Kind::Other, error.to_string())
}

fn not_understood(action: &str, error: &serde_json::Error) -> Failure {
    Failure::new(
        action,
        Kind::Other,
        format!("an object in the reply is not understood: {error}"),
    )
}
