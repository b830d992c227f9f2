//! The API server. Replies are cut down to the needed fields page by page, which keeps memory flat.

pub mod accounts;
mod call;
mod exec;
pub mod kubeconfig;
pub mod workloads;

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use k8s_openapi::Resource;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{Mutex, OnceCell};

use self::call::Call;
use self::kubeconfig::Context;

use crate::issuer::Issuer;
use crate::observed::{Failure, Kind, Observed, Read};
use crate::retry::{Effect, Gate};
use crate::run::background;

const CONCURRENCY: usize = 32;
const PAGE_SIZE: usize = 500;
const LISTING_ATTEMPTS: usize = 3;

/// A kind of object, and where it is served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Collection {
    pub kind: &'static str,
    api_version: &'static str,
    pub plural: &'static str,
}

impl Collection {
    pub const fn of<K: Resource>() -> Self {
        Self { kind: K::KIND, api_version: K::API_VERSION, plural: K::URL_PATH_SEGMENT }
    }

    pub fn path(self, namespace: Option<&str>) -> String {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        let scope = namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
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
        }))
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
        issuer.ok_or_else(|| Failure::new(action, Kind::Other, format!("{} names no issuer", self.0.context.server)))
    }

    pub async fn get<T: DeserializeOwned>(&self, of: Collection, namespace: Option<&str>, name: &str) -> Observed<T> {
        let path = format!("{}/{name}", of.path(namespace));
        self.request(&format!("get {}", of.plural), Method::GET, &path, None).await.into()
    }

    /// What `keep` makes of each object, to the last page. The listing starts at once.
    pub fn list<Raw: DeserializeOwned + Send + 'static, T: Send + 'static>(
        &self,
        of: Collection,
        namespace: Option<&str>,
        field_selector: Option<&str>,
        keep: fn(Collection, Raw) -> Option<T>,
    ) -> impl Future<Output = Read<Vec<T>>> + use<Raw, T> {
        #[derive(Deserialize)]
        struct Page<Raw> {
            metadata: ListMeta,
            items: Option<Vec<Raw>>,
        }
        let (kube, action) = (self.clone(), format!("list {}", of.plural));
        let first = format!("{}?limit={PAGE_SIZE}{}", of.path(namespace), parameter("fieldSelector", field_selector));
        background(async move {
            let buffer = &Mutex::default();
            let (mut all, mut token, mut attempts) = (Vec::new(), None::<String>, 1);
            loop {
                let path = format!("{first}{}", parameter("continue", token.as_deref()));
                match kube
                    .send::<Page<Raw>>(&Call { action: &action, method: Method::GET, path: &path, body: None, buffer })
                    .await
                {
                    Ok(page) => {
                        all.extend(page.items.into_iter().flatten().filter_map(|raw| keep(of, raw)));
                        match page.metadata.continue_.filter(|next| !next.is_empty()) {
                            None => return Ok(all),
                            next if next != token => token = next,
                            _ => return Err(Failure::new(action, Kind::Other, "the listing goes round in a circle")),
                        }
                    }
                    // Going on from a newer snapshot could miss an object, so start again.
                    Err(failure) if failure.kind == Kind::Expired && attempts < LISTING_ATTEMPTS => {
                        (all, token, attempts) = (Vec::new(), None, attempts + 1);
                    }
                    Err(failure) => return Err(failure),
                }
            }
        })
    }

    /// A PATCH is a merge patch.
    pub async fn request<T: DeserializeOwned>(
        &self,
        action: &str,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Read<T> {
        self.send(&Call { action, method, path, body, buffer: &Mutex::default() }).await
    }

    async fn send<T: DeserializeOwned>(&self, call: &Call<'_>) -> Read<T> {
        let effect = if call.method == Method::GET { Effect::Reads } else { Effect::Writes };
        let context = &self.0.context;
        let mut refused_session = None;
        loop {
            let (session, client) = self.session(refused_session).await;
            let client = client.map_err(|why| Failure::new(call.action, Kind::Credentials, why))?;
            match self
                .0
                .gate
                .call(call.action, effect, &context.server, || call.exchange(&client, &context.server))
                .await
            {
                Err(failure)
                    if failure.kind == Kind::Credentials && refused_session.is_none() && context.has_exec() =>
                {
                    refused_session = Some(session);
                }
                result => return result,
            }
        }
    }

    async fn session(&self, refused: Option<u32>) -> (u32, Result<kube::Client, String>) {
        let mut slot = self.0.session.lock().await;
        if let Some(session) = slot.as_ref().filter(|(number, _)| Some(*number) != refused) {
            return session.clone();
        }
        let client = self.0.context.sign_in(self.0.time_limit).await;
        slot.insert((refused.map_or(0, |number| number + 1), client)).clone()
    }
}

fn parameter(name: &str, value: Option<&str>) -> String {
    value.map(|value| format!("&{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC))).unwrap_or_default()
}
