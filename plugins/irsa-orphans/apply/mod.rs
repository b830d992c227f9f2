//! Deleting. Each role is read again, backed up, and only then touched.

mod interrupt;
pub mod role;
pub mod stack;

use std::collections::HashMap;
use std::path::PathBuf;

use common::arn::RoleKey;
use common::aws::Aws;
use common::observed::{Failure, Kind};
use common::output::terminal::Progress;
use futures::{StreamExt, stream};
use jiff::Timestamp;

use self::interrupt::Interrupt;
use crate::backup::{self, Backup};
use crate::connect::Fleet;
use crate::decide::{Change, Deletable, Fate};
use crate::settings::Settings;

const ROLES_IN_HAND: usize = 10;

pub type Deletions = HashMap<RoleKey, Deletion>;

pub struct Deletion {
    pub result: Result<(), Stop>,
    pub backup: Option<PathBuf>,
}

impl Deletion {
    pub fn fate(&self) -> Fate {
        match &self.result {
            Ok(()) => Fate::Deleted,
            Err(Stop::Skipped(Skip::AlreadyGone)) => Fate::AlreadyGone,
            Err(Stop::Skipped(_)) => Fate::Skipped,
            Err(Stop::Failed(_)) => Fate::Failed,
        }
    }
}

/// Why a role was not deleted.
#[derive(Debug)]
pub enum Stop {
    Skipped(Skip),
    Failed(Fault),
}

#[derive(Debug)]
pub enum Skip {
    Interrupted,
    AlreadyGone,
    Changed(Change),
    InInstanceProfile(String),
    StackGone,
    StackBusy(String),
    StackHolds(String),
    StackRetainsRole,
    StackNotUnderstood,
}

#[derive(Debug)]
pub enum Fault {
    /// Nothing was changed, or all was put back.
    Whole(Failure),
    NoBackup(common::error::Error),
    /// What failed, and then what failed in putting things back.
    HalfDone(Failure, Failure),
    /// The failed resources' own reasons.
    StackFailed(String),
    /// CloudFormation has the request, but its end was not seen.
    Unfinished(Option<Failure>),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(Fault::Whole(failure))
    }
}

impl From<Skip> for Stop {
    fn from(skip: Skip) -> Self {
        Self::Skipped(skip)
    }
}

pub async fn delete(settings: &Settings, fleet: &Fleet, roles: Vec<Deletable>) -> Deletions {
    let interrupt = &Interrupt::listen();
    let (total, mut deletions) = (roles.len(), Deletions::new());
    let progress = Progress::start(&format!("Deleting: 0 of {total} done"));
    let work = stream::iter(roles).map(|leave| async move {
        let mut backup = None;
        let result = delete_one(settings, fleet.aws.client(), &leave, interrupt, &mut backup).await;
        (leave.role().arn.key(), Deletion { result, backup })
    });
    let mut work = work.buffer_unordered(ROLES_IN_HAND);
    while let Some((key, deletion)) = work.next().await {
        deletions.insert(key, deletion);
        progress.set(&format!("Deleting: {} of {total} done", deletions.len()));
    }
    deletions
}

async fn delete_one(
    settings: &Settings,
    aws: &Aws,
    leave: &Deletable,
    interrupt: &Interrupt,
    saved: &mut Option<PathBuf>,
) -> Result<(), Stop> {
    interrupt.check()?;
    let backup = read_again(aws, leave).await?;
    interrupt.check()?;
    *saved = Some(
        settings
            .backups
            .save(&backup)
            .map_err(|error| Stop::Failed(Fault::NoBackup(error)))?,
    );
    match &backup.stack {
        Some(saved) => stack::delete(aws, leave, saved, interrupt).await,
        None => role::delete(aws, leave, &backup.role).await,
    }
    .map_err(Stop::Failed)
}

async fn read_again(aws: &Aws, leave: &Deletable) -> Result<Backup, Stop> {
    let name = leave.role().arn.name();
    let stack = match leave.stack() {
        Some(stack) => Some(stack::read(aws, stack, name).await?),
        None => None,
    };
    if let Some(profile) = role::instance_profile(aws, name)
        .await
        .read()?
        .ok_or(Skip::AlreadyGone)?
    {
        return Err(Skip::InInstanceProfile(profile).into());
    }
    let (details, role) = role::read(aws, name).await.read()?.ok_or(Skip::AlreadyGone)?;
    if let Some(change) = leave.voided_by(&details) {
        return Err(Skip::Changed(change).into());
    }
    let region = leave.stack().map_or(aws.region(), |stack| &stack.region).to_owned();
    Ok(Backup {
        schema_version: backup::VERSION,
        saved_at: Timestamp::now(),
        region,
        role,
        stack,
    })
}

/// Whether a write may have taken effect although it failed.
pub fn may_have_landed(failure: &Failure) -> bool {
    matches!(failure.kind, Kind::Unavailable | Kind::Timeout)
}
