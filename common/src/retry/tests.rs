//! On a paused clock, so that minutes of waiting take no time.

use std::cell::Cell;

use futures::future::join_all;

use super::*;

const LIMIT: Duration = Duration::from_secs(30);

/// How an attempt fails, by the number of attempts before it.
type Behaviour = fn(usize) -> Option<Kind>;

struct Service {
    gate: Gate,
    attempts: Cell<usize>,
    behaviour: Behaviour,
}

impl Service {
    fn new(behaviour: Behaviour) -> Self {
        Self {
            gate: Gate::new(1, LIMIT),
            attempts: Cell::new(0),
            behaviour,
        }
    }

    async fn call(&self, action: &str, effect: Effect) -> Result<(), Kind> {
        let attempt = || async {
            match (self.behaviour)(self.attempts.replace(self.attempts.get() + 1)) {
                None => Ok(()),
                Some(Kind::Timeout) => std::future::pending().await,
                Some(kind) => Err(Failure::new(action, kind, "no")),
            }
        };
        self.gate
            .call(action, effect, "there", attempt)
            .await
            .map_err(|failure| failure.kind)
    }

    async fn read(&self) -> Result<(), Kind> {
        self.call("read", Effect::Reads).await
    }

    /// How many of so many reads at once succeed.
    async fn read_many(&self, count: usize) -> usize {
        join_all((0..count).map(|_| self.read()))
            .await
            .into_iter()
            .filter(Result::is_ok)
            .count()
    }
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_failure_has_its_number_of_attempts() {
    let cases: [(Behaviour, usize); 5] = [
        (|_| Some(Kind::Denied), 1),
        (|_| Some(Kind::NotFound), 1),
        (|_| Some(Kind::Timeout), 1),
        (|_| Some(Kind::Unavailable), 5),
        (|_| Some(Kind::Throttled), 10),
    ];
    for (behaviour, attempts) in cases {
        let service = Service::new(behaviour);
        assert_eq!(
            (service.read().await.err(), service.attempts.get()),
            (behaviour(0), attempts)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_short_outage_is_ridden_out() {
    let service = Service::new(|attempt| (attempt < 4).then_some(Kind::Unavailable));
    assert_eq!(service.read().await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn reads_in_line_do_not_each_wait_for_a_dead_service() {
    let (service, started) = (Service::new(|_| Some(Kind::Timeout)), Instant::now());
    assert_eq!((service.read_many(100).await, service.attempts.get()), (0, 4));
    assert_eq!(started.elapsed(), 4 * LIMIT);
}

#[tokio::test(start_paused = true)]
async fn reads_in_line_go_on_when_the_service_is_back() {
    let service = Service::new(|attempt| (attempt < 3).then_some(Kind::Timeout));
    assert_eq!(service.read_many(100).await, 97);
}

#[tokio::test(start_paused = true)]
async fn a_later_read_finds_out_for_itself() {
    let service = Service::new(|attempt| (attempt < 4).then_some(Kind::Timeout));
    assert_eq!(service.read_many(100).await, 0);
    assert_eq!(service.read_many(100).await, 100);
}

#[tokio::test(start_paused = true)]
async fn every_write_is_tried() {
    let service = Service::new(|_| Some(Kind::Timeout));
    join_all((0..10).map(|_| service.call("write", Effect::Writes))).await;
    assert_eq!(service.attempts.get(), 10);
}

#[tokio::test(start_paused = true)]
async fn throttling_sets_a_pace_for_all_calls() {
    let (service, started) = (
        Service::new(|attempt| (attempt == 0).then_some(Kind::Throttled)),
        Instant::now(),
    );
    assert_eq!(service.read_many(21).await, 21);
    // Ten calls a second at first, and a little more after each answer.
    assert!(
        (1.8..2.2).contains(&started.elapsed().as_secs_f64()),
        "{:?}",
        started.elapsed()
    );
}

#[tokio::test(start_paused = true)]
async fn a_hold_delays_every_call_but_never_past_the_time_limit() {
    for (asked, waited) in [
        (Duration::from_secs(8), Duration::from_secs(8)),
        (Duration::from_secs(3600), LIMIT),
    ] {
        let (service, started) = (Service::new(|_| None), Instant::now());
        service.gate.hold(asked);
        assert_eq!((service.read().await, started.elapsed()), (Ok(()), waited));
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_hold_one_call_goes_first() {
    let gate = Gate::new(16, LIMIT);
    let (attempts, open_at) = (Cell::new(0), Instant::now() + Duration::from_secs(14));
    let attempt = || async {
        tokio::time::sleep(Duration::from_millis(10)).await;
        if Instant::now() > open_at {
            return Ok(());
        }
        attempts.set(attempts.get() + 1);
        gate.hold(Duration::from_secs(8));
        Err(Failure::new("read", Kind::Throttled, "busy"))
    };
    let results = join_all((0..10).map(|_| gate.call("read", Effect::Reads, "here", attempt))).await;
    assert_eq!((results.iter().flatten().count(), attempts.get()), (10, 11));
}
