//! The shared crate's rules, without any server.

mod config;
mod parsers;
mod placement;
mod trust;
