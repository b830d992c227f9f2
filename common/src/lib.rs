//! What two or more of the plugins need. `docs/architecture.md` is the map.
//!
//! The upper layer is what a plugin's stages use: [`connect`], [`read`], [`inventory`], [`template`], [`chain`],
//! [`pods`], [`standing`],
//! [`write`](mod@write) and [`report`]. The other modules are the lower layer: clients, parsers and terminal output.

// Without the feature, what only its items call is unused.
#![cfg_attr(not(feature = "unstable"), allow(dead_code))]

pub mod arn;
pub mod aws;
pub mod chain;
pub mod complete;
pub mod connect;
#[cfg(feature = "unstable")]
pub mod diagnosis;
pub mod duration;
pub mod error;
pub mod filter;
#[cfg(feature = "unstable")]
pub mod finding;
pub mod flags;
#[cfg(feature = "unstable")]
pub mod iam_action;
pub mod input;
pub mod inventory;
pub mod issuer;
pub mod kubernetes;
mod login;
pub mod nearest;
pub mod observed;
pub mod output;
pub mod pods;
pub mod read;
pub mod report;
mod retry;
pub mod run;
#[cfg(feature = "unstable")]
pub mod sdk;
#[cfg(feature = "unstable")]
pub mod select;
pub mod service_account;
pub mod standing;
pub mod target;
pub mod template;
pub mod trust;
pub mod write;
