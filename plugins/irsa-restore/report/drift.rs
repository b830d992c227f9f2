//! What `--check-policies` has found.

use std::fmt;

use common::inventory::PolicyId;
use common::report::{Note, Remedy, remedies};
use common::template::Unresolved;
use serde::Serialize;

use super::Wording;
use super::cures::ON_PURPOSE;
use crate::decide::{Item, Lack};

#[derive(Serialize)]
pub(super) struct DriftRow<'a> {
    kind: &'static str,
    name: &'a str,
}

impl<'a> From<&'a Lack> for DriftRow<'a> {
    fn from(lack: &'a Lack) -> Self {
        let (kind, name) = match lack {
            Lack::Policy(PolicyId::Attached(arn)) => ("attached-policy", arn),
            Lack::Policy(PolicyId::Inline(name)) => ("inline-policy", name),
            Lack::Boundary(arn) => ("permissions-boundary", arn),
        };
        Self { kind, name }
    }
}

impl fmt::Display for Lack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Policy(policy) => policy.fmt(f),
            Self::Boundary(arn) => write!(f, "permissions boundary {arn}"),
        }
    }
}

pub(super) fn unresolved(Unresolved(what): &Unresolved) -> String {
    format!("The template of its stack has {what}, which cannot be worked out here.")
}

pub(super) fn sentences(Item { drift, .. }: &Item) -> Vec<String> {
    let lacks = drift
        .lacks
        .iter()
        .map(|lack| format!("Its role lacks {lack}, which its stack has."));
    let added = drift
        .added
        .iter()
        .map(|policy| format!("Its role has {policy}, which was added by hand, and is kept."));
    let edited = drift
        .edited
        .iter()
        .map(|part| format!("Its role's {part} was changed by hand, and the change is kept."));
    let unknown = drift
        .as_declared
        .iter()
        .filter_map(|role| role.as_ref().err())
        .map(unresolved);
    lacks.chain(added).chain(edited).chain(unknown).collect()
}

impl Wording<'_> {
    pub(super) fn about_drift(&self, item: &Item) -> Option<Note> {
        let sentences = sentences(item);
        let note = Note::new(format!("{}:", item.wanted.name));
        (!sentences.is_empty()).then(|| note.details(sentences).remedy(self.put_back(item)))
    }

    fn put_back(&self, Item { drift, .. }: &Item) -> Remedy {
        if drift.lacks.is_empty() {
            return Remedy::new();
        }
        let Some(Ok(role)) = &drift.as_declared else {
            return Remedy::saying("Put it back by hand, as the template has it.");
        };
        let destination = &self.connection.destination;
        let commands = drift.lacks.iter().map(|lack| match lack {
            Lack::Policy(policy) => remedies::add_policy(destination, role, policy),
            Lack::Boundary(arn) => {
                let put = destination.aws("iam put-role-permissions-boundary");
                put.option("--role-name", role.arn.name())
                    .option("--permissions-boundary", arn)
            }
        });
        if drift.is_stacks_own {
            Remedy::saying(format!("{ON_PURPOSE} To put it back:")).run_all(commands)
        } else {
            Remedy::saying("The role is much younger than its stack and lacks its tags, so it may belong to somebody else. If it does not:").run_all(commands).offered()
        }
    }
}
