//! The one way to change a role: read again, compare, back up, write, read back, and say what is really there.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::{StreamExt, stream};

use super::interrupt::Interrupt;
use super::{AccountWriter, Backup, Store};
use crate::error::Error;
use crate::observed::{Failure, Read};
use crate::read::AccountReader;
use crate::report::Progress;

const ROLES_AT_ONCE: usize = 10;
/// IAM's reads trail its writes. So a state that does not fit the write's answer is read again, after these pauses.
const READ_BACK_PAUSES: [Duration; 3] = [
    Duration::from_millis(250),
    Duration::from_millis(750),
    Duration::from_secs(2),
];

/// A change to one role. [`carry_out`] calls these steps in order.
#[expect(async_fn_in_trait, reason = "the steps run on the caller's thread")]
pub trait GuardedWrite {
    /// What was there just before the write.
    type Before;
    type Backup: Backup;
    /// Why the role is left alone.
    type Skip;
    /// Why a write failed.
    type Fault;
    /// What is wrong with a role that is neither as it was nor as it should be.
    type Damage;

    /// Reads the role again, and compares it with what was judged.
    async fn read_again(&self, aws: &AccountReader) -> Result<Self::Before, Stop<Self::Skip>>;

    fn backup(&self, before: &Self::Before) -> Self::Backup;

    /// If it fails, it puts back what it can. `backup` is on disk by now.
    async fn write(&self, aws: &AccountWriter, before: &mut Self::Before, backup: &Path) -> Result<(), Self::Fault>;

    async fn read_back(&self, aws: &AccountReader, before: &Self::Before) -> Read<Found<Self::Damage>>;

    /// Called when a role that was backed up has come to its end, whatever that is.
    fn conclude(&self, _before: Self::Before, _ending: &Ending<Self>) {}
}

/// Why nothing was written.
#[derive(Debug)]
pub enum Stop<Skip> {
    Skip(Skip),
    Unreadable(Failure),
}

impl<Skip> From<Failure> for Stop<Skip> {
    fn from(failure: Failure) -> Self {
        Self::Unreadable(failure)
    }
}

#[derive(Debug)]
pub enum Found<Damage> {
    AsItShouldBe,
    AsItWas,
    Damaged(Damage),
}

/// A report must word each of these, so the enums here are exhaustive.
pub enum Ending<W: GuardedWrite + ?Sized> {
    Done,
    Skipped(W::Skip),
    /// In these three, nothing was written.
    Interrupted,
    Unreadable(Failure),
    NoBackup(Error),
    Failed(Cause<W::Fault>, Left<W::Damage>),
}

#[derive(Debug)]
pub enum Cause<Fault> {
    Fault(Fault),
    /// The write was accepted, but its effect never showed.
    NoEffect,
    /// A second Ctrl-C.
    Abandoned,
}

/// What a failed write has left, as it was read back.
#[derive(Debug)]
pub enum Left<Damage> {
    AsItWas,
    Damaged(Damage),
    Unknown(Option<Failure>),
}

#[non_exhaustive]
pub struct Written<W: GuardedWrite> {
    pub ending: Ending<W>,
    pub backup: Option<PathBuf>,
}

/// One result for each write, in their order. `doing` heads the line of progress.
pub async fn carry_out<W: GuardedWrite>(
    aws: &AccountReader,
    store: &Store,
    doing: &str,
    writes: &[W],
) -> Vec<Written<W>> {
    let writer = || AccountWriter::new(aws, Interrupt::listen());
    let progress = Progress::start(&format!("{doing}: 0 of {} done", writes.len()));
    let mut running = stream::iter(writes.iter().enumerate())
        .map(|(index, write)| async move { (index, carry_out_one(&writer(), store, write).await) })
        .buffer_unordered(ROLES_AT_ONCE);
    let mut results = Vec::new();
    while let Some(result) = running.next().await {
        results.push(result);
        progress.set(&format!("{doing}: {} of {} done", results.len(), writes.len()));
    }
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, written)| written).collect()
}

async fn carry_out_one<W: GuardedWrite>(writer: &AccountWriter, store: &Store, write: &W) -> Written<W> {
    let untouched = |ending| Written { ending, backup: None };
    let mut before = match writer.interrupt.until_first(write.read_again(&writer.reader)).await {
        None => return untouched(Ending::Interrupted),
        Some(Err(Stop::Skip(skip))) => return untouched(Ending::Skipped(skip)),
        Some(Err(Stop::Unreadable(failure))) => return untouched(Ending::Unreadable(failure)),
        Some(Ok(before)) => before,
    };
    let backup = match store.save(&write.backup(&before)) {
        Ok(path) => path,
        Err(error) => return untouched(Ending::NoBackup(error)),
    };
    let writing = async {
        let answer = write.write(writer, &mut before, &backup).await;
        let may_have_landed = answer.is_ok() || writer.is_in_doubt();
        let found = read_back(writer, write, &before, may_have_landed).await;
        ending(answer, found, may_have_landed)
    };
    let ending = writer.interrupt.until_second(writing).await;
    let ending = ending.unwrap_or(Ending::Failed(Cause::Abandoned, Left::Unknown(None)));
    write.conclude(before, &ending);
    Written {
        ending,
        backup: Some(backup),
    }
}

async fn read_back<W: GuardedWrite>(
    writer: &AccountWriter,
    write: &W,
    before: &W::Before,
    may_have_landed: bool,
) -> Result<Found<W::Damage>, Option<Failure>> {
    let mut pauses = READ_BACK_PAUSES.into_iter();
    loop {
        let reading = writer
            .interrupt
            .until_soon_after_first(write.read_back(&writer.reader, before));
        let found = reading.await.ok_or(None)??;
        let fits = match found {
            Found::AsItShouldBe => true,
            Found::AsItWas => !may_have_landed,
            Found::Damaged(_) => false,
        };
        match pauses.next() {
            Some(pause) if !fits => tokio::time::sleep(pause).await,
            _ => return Ok(found),
        }
    }
}

fn ending<W: GuardedWrite>(
    answer: Result<(), W::Fault>,
    found: Result<Found<W::Damage>, Option<Failure>>,
    may_have_landed: bool,
) -> Ending<W> {
    let left = match found {
        Ok(Found::AsItShouldBe) => return Ending::Done,
        // A policy that is narrowed by path may deny every call about a role that is gone. AWS's yes stands.
        Err(_) if answer.is_ok() => return Ending::Done,
        Err(failure) => Left::Unknown(failure),
        // No read can show that such a write has not landed.
        Ok(Found::AsItWas) if may_have_landed => Left::Unknown(None),
        Ok(Found::AsItWas) => Left::AsItWas,
        Ok(Found::Damaged(damage)) => Left::Damaged(damage),
    };
    Ending::Failed(answer.err().map_or(Cause::NoEffect, Cause::Fault), left)
}
