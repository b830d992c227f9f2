//! Reads logs and events within one time limit, and keeps only their AWS errors.

use std::cell::OnceCell;
use std::time::Duration;

use common::inventory::{Listing, PODS, Warning};
use common::observed::{Failure, Kind};
use common::read::{ClusterReader, LogSource};
use jiff::Timestamp;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use crate::decide::{EventError, LogErrors, PodName, Request};
use crate::symptoms::{LoggedError, errors_in};

/// For all logs together.
const TIME_FOR_TARGETS: Duration = Duration::from_secs(10);
const TIME_FOR_A_SWEEP: Duration = Duration::from_secs(60);
/// Each may hold a few megabytes.
const LOGS_AT_ONCE: usize = 12;

pub struct LogReader<'a> {
    cluster: &'a ClusterReader,
    request: &'a Request,
    turns: Semaphore,
    /// Set by the first read, so that a slow login does not count.
    deadline: OnceCell<Instant>,
}

impl<'a> LogReader<'a> {
    pub fn new(cluster: &'a ClusterReader, request: &'a Request) -> Self {
        Self {
            cluster,
            request,
            turns: Semaphore::new(LOGS_AT_ONCE),
            deadline: OnceCell::new(),
        }
    }

    fn deadline(&self) -> Instant {
        let limit = if self.request.is_sweep() {
            TIME_FOR_A_SWEEP
        } else {
            TIME_FOR_TARGETS
        };
        *self.deadline.get_or_init(|| Instant::now() + limit)
    }

    pub async fn log(&self, source: &LogSource) -> Listing<LogErrors> {
        let deadline = self.deadline();
        let _turn = self.turns.acquire().await;
        Listing::from(self.cluster.log(source, self.request.since, deadline).await).map(|log| LogErrors {
            errors: errors_in(log.lines()),
            lacks_oldest: log.lacks_oldest,
            interruption: log.interruption,
        })
    }

    pub async fn events(&self, (namespace, pod): &PodName) -> Listing<Vec<EventError>> {
        let late = |_| Listing::Unreadable(Failure::new("list events", Kind::Other, "they did not come in time"));
        let warnings = timeout_at(self.deadline(), self.cluster.warnings(PODS, namespace, pod))
            .await
            .unwrap_or_else(late);
        let oldest = Timestamp::now()
            .checked_sub(self.request.since)
            .unwrap_or(Timestamp::MIN);
        warnings.map(|all| {
            all.iter()
                .filter(|it| it.last_seen.is_none_or(|time| time >= oldest))
                .flat_map(errors_of)
                .collect()
        })
    }
}

fn errors_of(warning: &Warning) -> impl Iterator<Item = EventError> {
    let errors = errors_in(warning.message.lines().map(|line| (warning.last_seen, line)));
    errors.into_iter().map(|error| EventError {
        event: warning.name.clone(),
        error: LoggedError {
            count: warning.count,
            ..error
        },
    })
}
