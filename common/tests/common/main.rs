//! The shared crate's rules, without any server.

mod chain;
mod config;
mod fixed_policy;
mod grants;
mod parsers;
mod placement;
mod template;
mod transfer;
mod trust;
