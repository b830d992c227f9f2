//! The lab: real etcd, kube-apiserver and kubectl, and moto behind a front, all on loopback.
//!
//! A [`World`] is one AWS account with the EKS cluster `prod`. It borrows a set of servers, which start
//! on first use and are wiped for each world. In a [live](World::live) one, controllers and a webhook react to writes.
//! Nothing here reads the user's kubeconfig or credentials.

pub mod aws;
pub mod cluster;
mod daemon;
pub mod faults;
pub mod http;
pub mod iam;
mod live;
mod logs;
pub mod policies;
mod run;
mod sandbox;
pub mod tools;
pub mod webhook;
mod world;

pub use insta::assert_snapshot;

pub use self::run::{Run, Running};
pub use self::sandbox::Sandbox;
pub use self::world::*;

/// Property tests take the same cases on every run, and leave no files.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(0x1125A);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        // In a debug build, the default generator takes longer than the code under test.
        rng_algorithm: proptest::test_runner::RngAlgorithm::XorShift,
        failure_persistence: None,
        ..Default::default()
    }
}

/// Ends the process with one message, past the test harness's capture, where a panic would repeat it for each test.
fn give_up(message: &str) -> ! {
    let _ = std::io::Write::write_all(
        &mut std::io::stderr(),
        format!("\nThe lab cannot start: {message}\n").as_bytes(),
    );
    std::process::exit(2)
}

/// A failed test must not take the lab from the others.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Waits for something that a server does in its own time.
#[macro_export]
macro_rules! until {
    ($holds:expr) => {
        $crate::wait_for(stringify!($holds), || $holds)
    };
}

#[track_caller]
pub fn wait_for(what: &str, holds: impl Fn() -> bool) {
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(90);
    while !holds() {
        assert!(std::time::Instant::now() < deadline, "waited in vain for: {what}");
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
}
