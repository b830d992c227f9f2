//! The file of `--save-plan` and `--plan`, which `docs/plans.md` describes.

use std::path::PathBuf;

use common::issuer::Issuer;
pub use common::write::RecordedCluster;
use common::write::{self, PlanScope, PlannedRole};
use serde::{Deserialize, Serialize};

use crate::decide::{Reason, Verdict};

pub type SavedPlan = write::SavedPlan<Scope>;
pub type ReviewedRole = PlannedRole<Decision>;

/// Stands for a config file that came through a pipe, and so cannot be read again.
pub const PIPE: &str = "-";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Scope {
    pub region: String,
    pub all_clusters: bool,
    pub all_contexts: bool,
    /// Only version 2 has it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pod_identity: bool,
    pub clusters: Vec<RecordedCluster>,
    /// Absolute paths.
    pub config_files: Vec<PathBuf>,
    pub vouched: Vouched,
}

/// What the user said, and no read can show.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Vouched {
    pub names: Vec<String>,
    pub issuers_gone: Vec<Issuer>,
    pub ignore_mentions: bool,
    pub unused_for_seconds: u64,
    pub max_deletions: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    pub verdict: Verdict,
    pub reason: Reason,
    pub evidence: Vec<String>,
    pub stack: Option<String>,
}

impl PlanScope for Scope {
    const KIND: &'static str = "orphans-plan";
    const VERSION: u64 = 2;
    const NAME: &'static str = "a plan of kubectl irsa orphans";
    type Decision = Decision;

    fn version(&self) -> u64 {
        if self.pod_identity { 2 } else { 1 }
    }
}
