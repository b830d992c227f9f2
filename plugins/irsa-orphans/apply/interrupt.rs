//! Ctrl-C during a deletion: the first starts no further role, the second stops waiting for stacks.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use common::output::terminal;

use super::Skip;

#[derive(Default)]
pub struct Interrupt(Arc<AtomicUsize>);

impl Interrupt {
    /// From here on, a signal no longer ends the process.
    pub fn listen() -> Self {
        let interrupt = Self::default();
        #[cfg(unix)]
        let signals = {
            use tokio::signal::unix::{SignalKind, signal};
            [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(signal)
        };
        #[cfg(windows)]
        let signals = [tokio::signal::windows::ctrl_c()];
        for mut signal in signals.into_iter().flatten() {
            let count = interrupt.0.clone();
            tokio::spawn(async move {
                while signal.recv().await.is_some() {
                    if count.fetch_add(1, Relaxed) == 0 {
                        terminal::say(
                            "Interrupted: finishing the roles in hand. Ctrl-C again stops waiting for stacks.",
                        );
                    }
                }
            });
        }
        interrupt
    }

    pub fn check(&self) -> Result<(), Skip> {
        if self.0.load(Relaxed) == 0 {
            Ok(())
        } else {
            Err(Skip::Interrupted)
        }
    }

    pub fn is_insistent(&self) -> bool {
        self.0.load(Relaxed) > 1
    }
}
