//! What two or more of the plugins need. `docs/architecture.md` is the map.

pub mod arn;
pub mod aws;
pub mod complete;
pub mod duration;
pub mod error;
pub mod filter;
pub mod flags;
pub mod input;
pub mod issuer;
pub mod kubernetes;
pub mod observed;
pub mod output;
mod retry;
pub mod run;
pub mod service_account;
pub mod target;
pub mod trust;
