//! Time limits, retries and pacing, the same for AWS and Kubernetes.
//!
//! The AWS SDK's own adaptive mode charges five tokens for a retry, which makes a throttled run
//! several times slower than the limit asks for. So its retries are off, and all calls pass here.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::observed::{Failure, Kind, Read};
use crate::output::terminal;

const THROTTLED_ATTEMPTS: u32 = 10;
const UNAVAILABLE_ATTEMPTS: u32 = 5;
/// Calls a second after the first throttled reply, and at the least.
const FIRST_RATE: f64 = 10.0;
const LOWEST_RATE: f64 = 2.0;
/// When this many reads of a kind have given up in a row, one more is tried on behalf of all that wait in line.
const DOUBTFUL_AFTER: u32 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    Reads,
    Writes,
}

tokio::task_local! {
    static REPLY_WAS_LOST: Cell<bool>;
static BEFORE_RETRY: Option<Check>;
}

/// Its failure ends the call.
pub(crate) type Check = Arc<dyn Fn() -> BoxFuture<'static, Read<()>> + Send + Sync>;

/// Much can change while a write waits for its next attempt.
pub(crate) async fn checking_before_retries<T>(check: Option<Check>, call: impl Future<Output = T>) -> T {
    BEFORE_RETRY.scope(check, call).await
}

/// Also tells whether any attempt within `calls` went unanswered. The last attempt's failure does not show that.
pub(crate) async fn noting_lost_replies<T>(calls: impl Future<Output = T>) -> (T, bool) {
    let noting = async { (calls.await, REPLY_WAS_LOST.with(Cell::get)) };
    REPLY_WAS_LOST.scope(Cell::new(false), noting).await
}

/// The way to one service. Throttling slows everything that goes through it.
pub(crate) struct Gate {
    permits: Semaphore,
    time_limit: Duration,
    state: Mutex<State>,
    /// Held by the read that is finding out whether the service is back.
    probing: tokio::sync::Mutex<()>,
    /// Held by the one call that goes first after a hold.
    going_first: tokio::sync::Mutex<()>,
}

struct State {
    /// Calls a second; `None` until the service has throttled.
    rate: Option<f64>,
    next_slot: Instant,
    last_slowed: Instant,
    /// The service has asked for no call before this.
    held_until: Instant,
    /// From a hold until the next answer: how many calls have gone first.
    lone_attempts: Option<u32>,
    /// By action, until one of its calls is answered.
    outages: HashMap<String, Outage>,
}

#[derive(Default)]
struct Outage {
    calls_given_up: u32,
    /// When the last probe gave up, and why.
    failed_probe: Option<(Instant, Failure)>,
}

impl Gate {
    pub(crate) fn new(concurrency: usize, time_limit: Duration) -> Self {
        let now = Instant::now();
        let state = State {
            rate: None,
            next_slot: now,
            last_slowed: now,
            held_until: now,
            lone_attempts: None,
            outages: HashMap::new(),
        };
        Self {
            permits: Semaphore::new(concurrency),
            time_limit,
            state: Mutex::new(state),
            probing: Default::default(),
            going_first: Default::default(),
        }
    }

    /// `attempt` must be safe to repeat. `place` names the other end in messages.
    pub(crate) async fn call<T, F: Future<Output = Read<T>>>(
        &self,
        action: &str,
        effect: Effect,
        place: &str,
        attempt: impl Fn() -> F,
    ) -> Read<T> {
        let arrived = Instant::now();
        let _permit = self.permits.acquire().await;
        // A write is always tried: it may be the one that rolls something back.
        if effect == Effect::Reads && self.is_doubtful(action) {
            let _turn = self.probing.lock().await;
            if let Some(failure) = self.probe_failed_since(action, arrived) {
                return Err(failure);
            }
            if self.is_doubtful(action) {
                return self.probe(action, place, attempt).await;
            }
        }
        self.persist(action, place, attempt).await
    }

    async fn probe<T, F: Future<Output = Read<T>>>(
        &self,
        action: &str,
        place: &str,
        attempt: impl Fn() -> F,
    ) -> Read<T> {
        let result = self.persist(action, place, attempt).await;
        if let (Err(failure), Some(outage)) = (&result, self.state().outages.get_mut(action)) {
            outage.failed_probe = Some((Instant::now(), failure.clone()));
        }
        result
    }

    /// Tries until the service answers, or the attempts or the time are used up.
    async fn persist<T, F: Future<Output = Read<T>>>(
        &self,
        action: &str,
        place: &str,
        attempt: impl Fn() -> F,
    ) -> Read<T> {
        let (mut throttled, mut unavailable, mut spent) = (0, 0, Duration::ZERO);
        loop {
            let turn = self.turn_after_hold().await;
            while let Some(end) = self.end_of_hold() {
                sleep_until(end).await;
            }
            if let Some(slot) = self.reserve_slot() {
                sleep_until(slot).await;
            }
            let started = Instant::now();
            let result = timeout(self.time_limit, Box::pin(attempt())).await.unwrap_or_else(|_| {
                Err(Failure::new(
                    action,
                    Kind::Timeout,
                    format!("no answer from {place} in {:?}", self.time_limit),
                ))
            });
            terminal::request(action, place, started.elapsed(), result.as_ref().err());
            let failure = match result {
                Err(failure) if matches!(failure.kind, Kind::Throttled | Kind::Unavailable | Kind::Timeout) => failure,
                answer => {
                    self.note_answer(action);
                    return answer;
                }
            };
            drop(turn);
            let pause = backoff(throttled + unavailable);
            let again = if failure.kind == Kind::Throttled {
                self.slow_down(started);
                throttled += 1;
                throttled.max(self.state().lone_attempts.unwrap_or_default()) < THROTTLED_ATTEMPTS
            } else {
                let _ = REPLY_WAS_LOST.try_with(|was_lost| was_lost.set(true));
                unavailable += 1;
                spent += started.elapsed() + pause;
                unavailable < UNAVAILABLE_ATTEMPTS && spent < self.time_limit
            };
            if !again {
                self.state()
                    .outages
                    .entry(action.to_owned())
                    .or_default()
                    .calls_given_up += 1;
                return Err(failure);
            }
            sleep(pause).await;
            if let Ok(Some(check)) = BEFORE_RETRY.try_with(Clone::clone) {
                // As a task of its own, its reads are no part of this call.
                crate::run::background(check()).await?;
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_doubtful(&self, action: &str) -> bool {
        self.state()
            .outages
            .get(action)
            .is_some_and(|outage| outage.calls_given_up >= DOUBTFUL_AFTER)
    }

    /// A probe speaks only for the reads that were waiting for it. A later one finds out for itself.
    fn probe_failed_since(&self, action: &str, arrived: Instant) -> Option<Failure> {
        let (ended, failure) = self.state().outages.get(action)?.failed_probe.clone()?;
        (ended > arrived).then_some(failure)
    }

    /// For `Retry-After`. Every call waits, though for no longer than a request may take.
    pub(crate) fn hold(&self, wait: Duration) {
        let mut state = self.state();
        state.held_until = state.held_until.max(Instant::now() + wait.min(self.time_limit));
        state.lone_attempts.get_or_insert(0);
    }

    /// A service that has asked for a pause gets one call at a time, until it answers or has had its chances.
    async fn turn_after_hold(&self) -> Option<tokio::sync::MutexGuard<'_, ()>> {
        self.state().lone_attempts?;
        let turn = self.going_first.lock().await;
        *self
            .state()
            .lone_attempts
            .as_mut()
            .filter(|attempts| **attempts < THROTTLED_ATTEMPTS)? += 1;
        Some(turn)
    }

    fn end_of_hold(&self) -> Option<Instant> {
        Some(self.state().held_until).filter(|end| *end > Instant::now())
    }

    fn reserve_slot(&self) -> Option<Instant> {
        let mut state = self.state();
        let slot = state.next_slot.max(Instant::now());
        state.next_slot = slot + Duration::from_secs_f64(1.0 / state.rate?);
        Some(slot)
    }

    fn note_answer(&self, action: &str) {
        let mut state = self.state();
        state.rate = state.rate.map(|rate| rate + 0.1);
        state.outages.remove(action);
        state.lone_attempts = None;
    }

    fn slow_down(&self, started: Instant) {
        let mut state = self.state();
        // Calls that were already on their way tell nothing about the new rate.
        if started >= state.last_slowed {
            state.rate = Some(state.rate.map_or(FIRST_RATE, |rate| (rate * 0.7).max(LOWEST_RATE)));
            state.last_slowed = Instant::now();
        }
    }
}

fn backoff(failures: u32) -> Duration {
    Duration::from_millis((100 << failures).min(2000)).mul_f64(0.5 + fastrand::f64() / 2.0)
}

#[cfg(test)]
mod tests;
