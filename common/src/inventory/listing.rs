//! "Could not read" is never "does not exist": the types that see to it.

use std::borrow::Borrow;
use std::collections::BTreeMap;

use crate::observed::{Failure, Observed, Read};

/// Something that is known whole, or not at all.
///
/// Unlike a `Result` it is no iterator, so `flatten` cannot turn a failure into an empty list.
/// It has these three cases for good, and callers are meant to match all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Listing<T> {
    Whole(T),
    Unreadable(Failure),
    /// Nobody asked for it. That is no gap, and no evidence either.
    #[default]
    NotRead,
}

/// What is known about one thing in a [`Listing`].
#[derive(Debug, PartialEq, Eq)]
pub enum Lookup<'a, T> {
    Present(&'a T),
    Absent,
    Unreadable(&'a Failure),
    NotRead,
}

impl<T> Listing<T> {
    /// For something that was listed and then described: `None` if it was deleted in between.
    pub fn unless_absent(observed: Observed<T>) -> Option<Self> {
        observed.read().transpose().map(Self::from)
    }

    pub fn whole(&self) -> Option<&T> {
        match self {
            Self::Whole(value) => Some(value),
            _ => None,
        }
    }

    pub fn is_whole(&self) -> bool {
        self.whole().is_some()
    }

    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Unreadable(failure) => Some(failure),
            _ => None,
        }
    }

    /// The items that were seen, which is none unless it was read. It serves to find what is there;
    /// to learn that something is not, use [`Listing::find`] or [`Listing::get`].
    pub fn seen<'a>(&'a self) -> impl Iterator<Item = <&'a T as IntoIterator>::Item>
    where
        &'a T: IntoIterator,
    {
        self.whole().into_iter().flatten()
    }

    /// For a listing that a run cannot do without.
    pub fn required(self) -> Read<Self> {
        match self {
            Self::Unreadable(failure) => Err(failure),
            other => Ok(other),
        }
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Listing<U> {
        match self {
            Self::Whole(value) => Listing::Whole(convert(value)),
            Self::Unreadable(failure) => Listing::Unreadable(failure),
            Self::NotRead => Listing::NotRead,
        }
    }

    /// Looks into it with `search`, whose `None` means "absent".
    pub fn look_up<'a, U>(&'a self, search: impl FnOnce(&'a T) -> Option<&'a U>) -> Lookup<'a, U> {
        match self {
            Self::Whole(value) => search(value).map_or(Lookup::Absent, Lookup::Present),
            Self::Unreadable(failure) => Lookup::Unreadable(failure),
            Self::NotRead => Lookup::NotRead,
        }
    }
}

impl<T> Listing<Vec<T>> {
    pub fn find(&self, is_wanted: impl Fn(&T) -> bool) -> Lookup<'_, T> {
        self.look_up(|items| items.iter().find(|item| is_wanted(item)))
    }
}

impl<K: Ord, V> Listing<BTreeMap<K, V>> {
    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Lookup<'_, V>
    where
        K: Borrow<Q>,
    {
        self.look_up(|items| items.get(key))
    }
}

impl<T> From<Read<T>> for Listing<T> {
    fn from(read: Read<T>) -> Self {
        read.map_or_else(Self::Unreadable, Self::Whole)
    }
}

impl<'a, T> Lookup<'a, T> {
    pub fn present(self) -> Option<&'a T> {
        match self {
            Self::Present(value) => Some(value),
            _ => None,
        }
    }

    /// True only if it is known not to exist.
    pub fn is_absent(self) -> bool {
        matches!(self, Self::Absent)
    }

    pub fn failure(self) -> Option<&'a Failure> {
        match self {
            Self::Unreadable(failure) => Some(failure),
            _ => None,
        }
    }
}

impl<T> Clone for Lookup<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Lookup<'_, T> {}

/// For a map of single reads, where a missing key was not read.
impl<'a, T> From<Option<&'a Observed<T>>> for Lookup<'a, T> {
    fn from(observed: Option<&'a Observed<T>>) -> Self {
        match observed {
            Some(Observed::Present(value)) => Self::Present(value),
            Some(Observed::Absent) => Self::Absent,
            Some(Observed::Unreadable(failure)) => Self::Unreadable(failure),
            None => Self::NotRead,
        }
    }
}
