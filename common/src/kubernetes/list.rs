//! Listings, page by page.
//!
//! Paging is written here because kube's own keeps whole objects, and goes round our retries.

use std::collections::HashSet;

use kube::api::ListParams;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;

use super::call::{Call, Page};
use super::{Collection, Kube, unbuildable};
use crate::observed::{Failure, Kind, Read};
use crate::run::background;

const PAGE_SIZE: u32 = 500;
const LISTING_ATTEMPTS: usize = 3;

/// What to list. Unlike a [`Collection`], it can stand for a custom resource.
pub(crate) struct Query {
    /// `list pods`.
    pub action: String,
    pub path: String,
    /// `PodList`.
    pub list_kind: String,
    pub parameters: ListParams,
}

impl Query {
    pub(crate) fn new(of: Collection, namespace: Option<&str>, field_selector: Option<&str>) -> Self {
        let mut parameters = ListParams::default().limit(PAGE_SIZE);
        parameters.field_selector = field_selector.map(str::to_owned);
        Self {
            action: format!("list {}", of.plural),
            path: of.path(namespace),
            list_kind: format!("{}List", of.kind),
            parameters,
        }
    }
}

impl Kube {
    /// What `keep` makes of each object, to the last page. The listing starts at once.
    pub fn list<Raw: DeserializeOwned + Send + 'static, T: Send + 'static>(
        &self,
        of: Collection,
        namespace: Option<&str>,
        field_selector: Option<&str>,
        keep: fn(Collection, Raw) -> Option<T>,
    ) -> impl Future<Output = Read<Vec<T>>> + use<Raw, T> {
        let (kube, query) = (self.clone(), Query::new(of, namespace, field_selector));
        background(async move { kube.list_pages(query, |raw| Ok(keep(of, raw))).await })
    }

    /// The same for any query. An object that `keep` cannot read fails the listing.
    pub(crate) async fn list_pages<Raw: DeserializeOwned, T>(
        &self,
        query: Query,
        keep: impl Fn(Raw) -> serde_json::Result<Option<T>>,
    ) -> Read<Vec<T>> {
        self.list_thinned(query, keep, |_| ()).await
    }

    /// After each page, `thin` may drop some of all that has been kept so far.
    pub(crate) async fn list_thinned<Raw: DeserializeOwned, T>(
        &self,
        query: Query,
        keep: impl Fn(Raw) -> serde_json::Result<Option<T>>,
        thin: fn(&mut Vec<T>),
    ) -> Read<Vec<T>> {
        let mut attempts = 1;
        loop {
            match self.list_one_snapshot(&query, &keep, thin).await {
                // Going on from a newer snapshot could miss an object, so start again.
                Err(failure) if failure.kind == Kind::Expired && attempts < LISTING_ATTEMPTS => attempts += 1,
                result => return result,
            }
        }
    }

    async fn list_one_snapshot<Raw: DeserializeOwned, T>(
        &self,
        query: &Query,
        keep: &impl Fn(Raw) -> serde_json::Result<Option<T>>,
        thin: fn(&mut Vec<T>),
    ) -> Read<Vec<T>> {
        let action = &query.action;
        let buffer = &Mutex::default();
        let mut parameters = query.parameters.clone();
        let mut tokens_seen = HashSet::new();
        let mut kept = Vec::new();
        loop {
            let request = kube::core::Request::new(&query.path).list(&parameters);
            let request = request.map_err(|error| unbuildable(action, &error))?;
            let page: Page<Raw> = self
                .send(&Call {
                    action,
                    request,
                    kind: Some(&query.list_kind),
                    buffer,
                })
                .await?;
            for object in page.items.unwrap_or_default() {
                kept.extend(keep(object).map_err(|error| super::not_understood(action, &error))?);
            }
            thin(&mut kept);
            let Some(token) = page.metadata.continue_.filter(|token| !token.is_empty()) else {
                return Ok(kept);
            };
            if !tokens_seen.insert(token.clone()) {
                return Err(Failure::new(action, Kind::Other, "the listing goes round in a circle"));
            }
            parameters.continue_token = Some(token);
        }
    }
}
