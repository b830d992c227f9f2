//! The look just before a restart. `Recreate` and StatefulSets delete before they create, so it must be known that
//! new pods will come, and with the role.

use common::inventory::{State, Workload};
use common::observed::{Failure, Kind, Read};
use common::pods::changeable;
use common::service_account::ServiceAccountName;

use super::Restart;
use super::credentials::Credentials;

/// Why a restart was not made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Withheld {
    /// The ServiceAccount has lost its role again.
    RepairUndone,
    /// It is gone, paused, or runs as another ServiceAccount.
    WorkloadChanged,
    /// With the server's words.
    PodRefused(String),
    WouldLoseRole,
    Unreadable(Failure),
}

/// What a dry run of a new pod showed, where the restart may go ahead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trial {
    Passed,
    /// No pod has the role, so nothing is lost.
    WebhookDidNotAct,
    NotMade(Failure),
}

pub fn check_workload(workload: &Workload, name: &ServiceAccountName) -> Result<(), Withheld> {
    let is_unchanged = workload.state == State::Active && workload.service_account == *name;
    if is_unchanged {
        Ok(())
    } else {
        Err(Withheld::WorkloadChanged)
    }
}

pub fn check_trial(
    restart: &Restart,
    credentials: &Credentials,
    template: &Workload,
    pod: Read<Workload>,
) -> Result<Trial, Withheld> {
    let cannot_be_tried = |it: &Failure| it.kind == Kind::Denied || it.message.contains("does not support dry run");
    match pod {
        Err(failure) if cannot_be_tried(&failure) => Ok(Trial::NotMade(failure)),
        Err(failure) if !is_an_answer(&failure) => Err(Withheld::Unreadable(failure)),
        Err(failure) => Err(Withheld::PodRefused(failure.message)),
        Ok(pod) if changeable(&pod, Some(template)).is_empty() || credentials.are_held_by(&pod, Some(template)) => {
            Ok(Trial::Passed)
        }
        Ok(_) if restart.has_role_now => Err(Withheld::WouldLoseRole),
        Ok(_) => Ok(Trial::WebhookDidNotAct),
    }
}

/// A webhook that must be asked, and is down, gives a 500. That stops real pods too.
fn is_an_answer(failure: &Failure) -> bool {
    match failure.kind {
        Kind::Throttled | Kind::Credentials | Kind::Timeout => false,
        Kind::Unavailable => failure.message.contains("webhook"),
        _ => true,
    }
}
