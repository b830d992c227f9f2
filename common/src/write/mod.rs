//! Every change that a plugin makes, and the files that make a change safe: backups and reviewed plans.

mod account;
mod cluster;
mod guarded;
mod interrupt;
mod plan;
mod store;
pub mod stored;
#[cfg(feature = "unstable")]
pub mod trust_backup;

use std::fmt;

pub use self::account::{AccountWriter, Removal};
pub use self::cluster::ClusterWriter;
#[cfg(feature = "unstable")]
pub(crate) use self::cluster::owning_nothing;
pub use self::guarded::{Cause, Ending, Found, GuardedWrite, Left, Stop, Written, carry_out};
#[cfg(feature = "unstable")]
pub use self::interrupt::Interrupt;
pub use self::plan::{Departure, PlanScope, PlannedRole, RecordedCluster, SavedPlan};
pub use self::store::{Backup, BackupFile, Store, file_stem};
use crate::observed::{Failure, Read};
use crate::retry::noting_lost_replies;

/// Whether a read may still show what was there before a write at this time. AWS gives no bound, and it is seconds
/// as a rule.
#[cfg(feature = "unstable")]
pub fn is_recent(time: jiff::Timestamp) -> bool {
    jiff::Timestamp::now().duration_since(time) < jiff::SignedDuration::from_mins(5)
}

pub type Sent<T> = Result<T, WriteFailure>;

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WriteFailure {
    pub failure: Failure,
    /// An attempt went unanswered, so the write may have taken effect, even if a later attempt was refused.
    pub may_have_landed: bool,
}

impl fmt::Display for WriteFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.failure.fmt(f)
    }
}

impl From<WriteFailure> for Failure {
    fn from(failed: WriteFailure) -> Self {
        failed.failure
    }
}

async fn send<T>(write: impl Future<Output = Read<T>>) -> Sent<T> {
    let (result, may_have_landed) = noting_lost_replies(write).await;
    result.map_err(|failure| WriteFailure {
        failure,
        may_have_landed,
    })
}
