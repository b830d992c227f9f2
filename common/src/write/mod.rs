//! Every change that a plugin makes.

mod cluster;

pub use self::cluster::ClusterWriter;
