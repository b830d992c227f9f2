//! Gaps are derived from the data that was read, so no list of them is kept by hand.

use std::collections::BTreeMap;

use super::Listing;
use crate::observed::{self, Failure, Kind, Observed};

#[derive(Default)]
pub struct Failures<'a> {
    gaps: Vec<&'a Failure>,
    unchecked: Vec<&'a Failure>,
}

impl<'a> Failures<'a> {
    /// As for [`Optional`].
    pub fn add_optional(&mut self, data: &'a impl Gaps) {
        self.add_excusing(data, |failure| failure.kind == Kind::Denied);
    }

    /// As for [`Incidental`].
    pub fn add_incidental(&mut self, data: &'a impl Gaps) {
        self.add_excusing(data, |_| true);
    }

    fn add_excusing(&mut self, data: &'a impl Gaps, is_excused: fn(&&Failure) -> bool) {
        let mut inner = Self::default();
        data.collect_failures(&mut inner);
        let (excused, others): (Vec<_>, Vec<_>) = inner.gaps.into_iter().partition(is_excused);
        self.gaps.extend(others);
        self.unchecked.extend(excused.into_iter().chain(inner.unchecked));
    }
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
        failures.add_optional(&self.0);
    }
}

/// A read that never changes the exit status, however it fails: the answer does not rest on its server.
#[derive(Clone, Debug, Default)]
pub struct Incidental<T>(pub T);

impl<T: Gaps> Gaps for Incidental<T> {
    fn collect_failures<'a>(&'a self, failures: &mut Failures<'a>) {
        failures.add_incidental(&self.0);
    }
}
