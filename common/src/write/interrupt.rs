//! Ctrl-C during writes.
//!
//! The first signal starts no further write, and lets those in progress finish or roll back. The second stops waiting
//! for them. The third ends the process.

use std::time::Duration;

use tokio::sync::watch;

use crate::output::terminal;

/// After the first signal, no one call is waited for longer than this, whatever `--request-timeout` says.
const PATIENCE: Duration = Duration::from_secs(20);
const EXIT_STATUS: i32 = 2;

/// The default one hears no signal.
#[derive(Clone, Default)]
pub struct Interrupt(watch::Sender<u32>);

impl Interrupt {
    /// From here on, a signal no longer ends the process.
    /// A run that writes twice, such as roles and then providers, counts its signals once.
    pub fn listen() -> Self {
        static LISTENING: std::sync::OnceLock<Interrupt> = std::sync::OnceLock::new();
        LISTENING.get_or_init(Self::start_listening).clone()
    }

    fn start_listening() -> Self {
        let interrupt = Self::default();
        #[cfg(unix)]
        let signals = {
            use tokio::signal::unix::{SignalKind, signal};
            [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(signal)
        };
        #[cfg(windows)]
        let signals = [tokio::signal::windows::ctrl_c()];
        for mut signal in signals.into_iter().flatten() {
            let interrupt = interrupt.clone();
            tokio::spawn(async move {
                while signal.recv().await.is_some() {
                    interrupt.count_one();
                }
            });
        }
        interrupt
    }

    fn count_one(&self) {
        self.0.send_modify(|count| *count += 1);
        let count = *self.0.borrow();
        match count {
            1 => terminal::say("Interrupted: finishing the writes in progress. Ctrl-C again stops waiting for them."),
            2 => {}
            _ => std::process::exit(EXIT_STATUS),
        }
    }

    pub fn has_come(&self) -> bool {
        *self.0.borrow() > 0
    }

    /// For work that has changed nothing.
    pub async fn until_first<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.until(1, Duration::ZERO, work).await
    }

    /// For one call of a change that is in progress.
    pub(super) async fn until_soon_after_first<T>(&self, call: impl Future<Output = T>) -> Option<T> {
        self.until(1, PATIENCE, call).await
    }

    pub async fn until_second<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.until(2, Duration::ZERO, work).await
    }

    async fn until<T>(&self, signals: u32, delay: Duration, work: impl Future<Output = T>) -> Option<T> {
        let stop = async {
            let _ = self.0.subscribe().wait_for(|count| *count >= signals).await;
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
        };
        tokio::select! {
            biased;
            () = stop => None,
            result = Box::pin(work) => Some(result),
        }
    }
}
