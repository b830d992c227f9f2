//! Errors about what was asked for.

use common::error::Error;

use crate::decide::BadSelection;
use crate::decide::replacement::Irreplaceable;

impl From<BadSelection> for Error {
    fn from(selection: BadSelection) -> Self {
        match selection {
            BadSelection::NoSuchGroup(name, Some(failure)) => Self::new(format!(
                "there is no node group {name}, and a node class of that name cannot be looked for: {failure}"
            ))
            .hint("run without names to see the groups"),
            BadSelection::NoSuchGroup(name, None) => {
                Self::new(format!("there is no node group {name}")).hint("run without names to see the groups")
            }
            BadSelection::NothingIncluded(filter) => filter.nothing_included("group name"),
        }
    }
}

impl From<Irreplaceable> for Error {
    fn from(why: Irreplaceable) -> Self {
        match why {
            Irreplaceable::NoGroup(name) => Self::new(format!("there is no managed node group {name}"))
                .hint("run without --print-replacement to see the groups"),
            Irreplaceable::NoRole(name) => Self::new(format!("IAM has no role {name}")).hint("create the role first"),
        }
    }
}
