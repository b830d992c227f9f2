//! Roles that an unfinished deletion has left without some of their parts.

use std::collections::BTreeSet;
use std::path::PathBuf;

use common::arn::RoleArn;
use common::inventory::{Failures, Gaps, Phase, PolicyId, StackState};
use common::observed::Observed;

use crate::backup::Parts;

/// A role that still stands, though its deletion was begun.
#[derive(Clone, Debug)]
pub struct Unfinished {
    pub role: RoleArn,
    pub backup: PathBuf,
    pub may_lack: Parts,
    /// Whether a note lists `may_lack`. Otherwise it is all of the backup.
    pub is_noted: bool,
    pub present: Observed<Parts>,
}

impl Gaps for Unfinished {
    fn collect_failures<'a>(&'a self, failures: &mut Failures<'a>) {
        self.present.collect_failures(failures);
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stripped {
    pub role: RoleArn,
    pub backup: PathBuf,
    pub lacks: Parts,
    /// It takes both a note and a reading of the role to be sure.
    pub is_certain: bool,
}

/// A stack that is gone or going can take no protection, so it lacks none.
pub fn parts_present(policies: BTreeSet<PolicyId>, stack: Option<&StackState>) -> Parts {
    let is_going = |stack: &StackState| matches!(stack.status.phase(), Phase::Deleting | Phase::DeleteFailed);
    Parts {
        policies,
        termination_protection: stack.is_none_or(|stack| stack.is_protected || is_going(stack)),
    }
}

pub(super) fn judge(unfinished: &Unfinished) -> Option<Stripped> {
    let (lacks, is_certain) = match &unfinished.present {
        Observed::Present(present) => (unfinished.may_lack.without(present), unfinished.is_noted),
        Observed::Unreadable(_) if unfinished.is_noted => (unfinished.may_lack.clone(), false),
        Observed::Unreadable(_) | Observed::Absent => return None,
    };
    (!lacks.is_empty()).then(|| Stripped {
        role: unfinished.role.clone(),
        backup: unfinished.backup.clone(),
        lacks,
        is_certain,
    })
}
