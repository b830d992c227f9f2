//! Gaps are derived from the data that was read, so no list of them is kept by hand.

use std::collections::BTreeMap;

use super::Listing;
use crate::observed::{self, Failure, Kind, Observed};

#[derive(Default)]
pub struct Failures<'a> {
    gaps: Vec<&'a Failure>,
    unchecked: Vec<&'a Failure>,
}

/// Reads that a released command did not need. People run with the released rights, so a denial here is no gap.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Optional<T>(pub T);

/// Data that may hold failed reads. Declare a struct with [`with_gaps!`](crate::with_gaps), and none can be overlooked.
pub trait Gaps {
    fn collect_failures<'a>(&'a self, _failures: &mut Failures<'a>) {}

    /// Every failed read in it, in a stable order, each once.
    fn gaps(&self) -> Vec<Failure> {
        let mut failures = Failures::default();
        self.collect_failures(&mut failures);
        observed::gaps(failures.gaps)
    }

    /// The [`Optional`] reads that were denied.
    fn unchecked(&self) -> Vec<Failure> {
        let mut failures = Failures::default();
        self.collect_failures(&mut failures);
        observed::gaps(failures.unchecked)
    }
}

/// Declares a struct whose [`Gaps`] are those of all its fields.
#[macro_export]
macro_rules! with_gaps {
    ($(#[$meta:meta])* pub struct $name:ident { $($(#[$field_meta:meta])* pub $field:ident: $type:ty,)* }) => {
        $(#[$meta])*
        pub struct $name {
            $($(#[$field_meta])* pub $field: $type,)*
        }

        impl $crate::inventory::Gaps for $name {
            fn collect_failures<'a>(&'a self, failures: &mut $crate::inventory::Failures<'a>) {
                $($crate::inventory::Gaps::collect_failures(&self.$field, failures);)*
            }
        }
    };
}

/// Says of these types that no read can fail inside them.
#[macro_export]
macro_rules! without_gaps {
    ($($type:ty),* $(,)?) => {
        $(impl $crate::inventory::Gaps for $type {})*
    };
}

impl Gaps for Failure {
    fn collect_failures<'a>(&'a self, failures: &mut Failures<'a>) {
        failures.gaps.push(self);
    }
}

impl<T: Gaps> Gaps for Listing<T> {
    fn collect_failures<'a>(&'a self, failures: &mut Failures<'a>) {
        match self {
            Self::Whole(value) => value.collect_failures(failures),
            Self::Unreadable(failure) => failures.gaps.push(failure),
            Self::NotRead => {}
        }
    }
}

impl<T: Gaps> Gaps for Observed<T> {
    fn collect_failures<'a>(&'a self, failures: &mut Failures<'a>) {
        match self {
            Self::Present(value) => value.collect_failures(failures),
            Self::Unreadable(failure) => failures.gaps.push(failure),
            Self::Absent => {}
        }
    }
}

impl<T: Gaps> Gaps for Option<T> {
    fn collect_failures<'a>(&'a self, failures: &mut Failures<'a>) {
        self.iter().for_each(|value| value.collect_failures(failures));
    }
}

impl<T: Gaps> Gaps for Vec<T> {
    fn collect_failures<'a>(&'a self, failures: &mut Failures<'a>) {
        self.iter().for_each(|item| item.collect_failures(failures));
    }
}

impl<K, V: Gaps> Gaps for BTreeMap<K, V> {
    fn collect_failures<'a>(&'a self, failures: &mut Failures<'a>) {
        self.values().for_each(|value| value.collect_failures(failures));
    }
}

impl<T: Gaps> Gaps for Optional<T> {
    fn collect_failures<'a>(&'a self, failures: &mut Failures<'a>) {
        let mut inner = Failures::default();
        self.0.collect_failures(&mut inner);
        let (denied, others): (Vec<_>, Vec<_>) = inner.gaps.into_iter().partition(|it| it.kind == Kind::Denied);
        failures.gaps.extend(others);
        failures.unchecked.extend(denied.into_iter().chain(inner.unchecked));
    }
}

/// A read that never changes the exit status, however it fails: the answer does not rest on its server.
#[derive(Clone, Debug, Default)]
pub struct Incidental<T>(pub T);

impl<T: Gaps> Gaps for Incidental<T> {
    fn collect_failures<'a>(&'a self, failures: &mut Failures<'a>) {
        let mut inner = Failures::default();
        self.0.collect_failures(&mut inner);
        failures.unchecked.extend(inner.gaps.into_iter().chain(inner.unchecked));
    }
}
