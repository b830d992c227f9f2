//! The reads that fill the [inventory](crate::inventory). The SDK's and Kubernetes' own types end here.
//!
//! A method that is not `async` starts its listing at once, on another thread.

mod cluster;
mod custom;
mod definition;
mod eks;
mod iam;
mod node_classes;
mod nodes;
mod one_stack;
mod proofs;
#[cfg(feature = "unstable")]
mod regions;
mod rights;
#[cfg(feature = "unstable")]
mod running;
mod search;
mod selection;
mod setup;
#[cfg(feature = "unstable")]
mod sign_ins;
mod stacks;
#[cfg(feature = "unstable")]
mod token_users;
#[cfg(feature = "unstable")]
mod trial;
#[cfg(feature = "unstable")]
pub mod wanted;
#[cfg(feature = "unstable")]
mod webhook;
mod wiring;
pub(crate) mod workload;

use futures::FutureExt;
use futures::future::BoxFuture;

pub use self::cluster::ClusterReader;
#[cfg(feature = "unstable")]
pub use self::running::LogSource;

use crate::arn::Account;
use crate::aws::Aws;
use crate::inventory::Listing;
use crate::observed::Read;

/// A listing that has been started, to be awaited later.
pub struct Pending<T>(BoxFuture<'static, Listing<T>>);

impl<T: Send + 'static> Pending<T> {
    pub fn new(listing: impl Future<Output = Listing<T>> + Send + 'static) -> Self {
        Self(listing.boxed())
    }

    /// `None` gives [`Listing::NotRead`].
    pub fn maybe(listing: Option<impl Future<Output = Listing<T>> + Send + 'static>) -> Self {
        listing.map_or_else(|| Self::new(async { Listing::NotRead }), Self::new)
    }
}

impl<T> IntoFuture for Pending<T> {
    type Output = Listing<T>;
    type IntoFuture = BoxFuture<'static, Listing<T>>;

    fn into_future(self) -> Self::IntoFuture {
        self.0
    }
}

/// Reads the AWS account of one set of credentials.
#[derive(Clone)]
pub struct AccountReader(pub(crate) Aws);

impl AccountReader {
    /// The run's own region.
    pub fn region(&self) -> &str {
        self.0.region()
    }

    pub async fn account(&self) -> Read<Account> {
        self.0.account().await
    }
}
