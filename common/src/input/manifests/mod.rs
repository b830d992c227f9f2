//! Kubernetes manifests: the ServiceAccounts and workloads in files, folders or stdin.

mod object;
mod typed;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use self::object::{Found, ObjectReader};
use super::fields::not_yaml;
use super::{Source, unreadable, yaml};
use crate::diagnosis::Readings;
use crate::error::{Error, Result};
use crate::finding::Location;
use crate::inventory::{CONTROLLERS, Collection, Listing, PODS, ServiceAccount, Workload};
use crate::service_account::ServiceAccountName;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

#[derive(Debug, Default)]
pub struct Manifests {
    service_accounts: BTreeMap<ServiceAccountName, (ServiceAccount, Lines)>,
    /// By namespace and reference, as in `deployment/web`.
    workloads: BTreeMap<(String, String), (Collection, Workload, Lines)>,
    /// Objects that replace an earlier one of the same name, as they would when they are applied.
    pub repeated: Vec<Location>,
    pub first_file: Option<String>,
}

/// Where the parts of one object stand.
#[derive(Debug, Default)]
pub struct Lines {
    file: String,
    name: usize,
    role_key: Option<usize>,
    runs_as: Option<usize>,
    containers: BTreeMap<String, usize>,
}

/// Each gives the line of the object's name where the object lacks that part.
impl Lines {
    /// The role's annotation, or what was meant to be it.
    pub fn of_role(&self) -> Location {
        self.at(self.role_key)
    }

    pub fn of_service_account_name(&self) -> Location {
        self.at(self.runs_as)
    }

    pub fn of_container(&self, name: &str) -> Location {
        self.at(self.containers.get(name).copied())
    }

    fn at(&self, line: Option<usize>) -> Location {
        Location {
            file: self.file.clone(),
            line: line.unwrap_or(self.name),
        }
    }
}

impl Manifests {
    /// `namespace` is for the objects that have none. Each path must give an object, so that a failed render never
    /// passes for a clean one.
    pub fn read(paths: &[PathBuf], namespace: &str) -> Result<Self> {
        let mut manifests = Self::default();
        for path in paths {
            let mut has_object = false;
            for file in files_in(path)? {
                has_object |= manifests.add(&Source::read(&file)?, namespace)?;
            }
            if !has_object {
                let place = if path == Path::new("-") {
                    "stdin".into()
                } else {
                    path.to_string_lossy()
                };
                let hint = "if a program renders it, check that the program succeeded; a folder needs .yaml, .yml or .json files";
                return Err(Error::new(format!("{place} holds no Kubernetes object")).hint(hint));
            }
        }
        Ok(manifests)
    }

    /// Tells whether it has an object of any kind.
    pub fn add(&mut self, source: &Source, namespace: &str) -> Result<bool> {
        let reader = ObjectReader {
            file: &source.name,
            namespace,
        };
        let (mut has_object, mut first_error) = (false, None);
        let parsed = yaml::parse_objects(&as_yaml(&source.text), |node| match reader.read(&node) {
            Ok(found) => has_object |= self.keep(found),
            Err(error) => _ = first_error.get_or_insert(error),
        });
        first_error.map_or(parsed.map_err(|error| not_yaml(source, &error)), Err)?;
        if has_object {
            self.first_file.get_or_insert_with(|| source.name.clone());
        }
        Ok(has_object)
    }

    fn keep(&mut self, found: Found) -> bool {
        let (location, is_repeated) = match found {
            Found::ServiceAccount(name, account, lines) => (
                lines.at(None),
                self.service_accounts.insert(name, (*account, lines)).is_some(),
            ),
            Found::Workload(kind, workload, lines) => {
                let key = (workload.namespace().to_owned(), workload.reference());
                (
                    lines.at(None),
                    self.workloads.insert(key, (kind, *workload, lines)).is_some(),
                )
            }
            Found::Other => return true,
            Found::NoObject => return false,
        };
        self.repeated.extend(is_repeated.then_some(location));
        true
    }

    /// Those that the files have, or that their workloads run as.
    pub fn service_account_names(&self) -> BTreeSet<ServiceAccountName> {
        let run_as = self
            .workloads
            .values()
            .map(|(_, workload, _)| &workload.service_account);
        self.service_accounts.keys().chain(run_as).cloned().collect()
    }

    pub fn lines_of_service_account(&self, name: &ServiceAccountName) -> Option<&Lines> {
        self.service_accounts.get(name).map(|(_, lines)| lines)
    }

    pub fn lines_of_workload(&self, namespace: &str, reference: &str) -> Option<&Lines> {
        self.workloads
            .get(&(namespace.to_owned(), reference.to_owned()))
            .map(|(_, _, lines)| lines)
    }

    /// Makes the cluster what it would be with these objects applied. Gives the live ServiceAccounts that they replace.
    pub fn lay_over(&self, readings: &mut Readings) -> BTreeMap<ServiceAccountName, ServiceAccount> {
        let Readings { cluster, further, .. } = readings;
        let names = self.service_account_names();
        let is_unread = |name: &ServiceAccountName| further.namespace.as_ref().is_some_and(|it| *it != name.namespace);
        further.knows_only_files = !cluster.service_accounts.is_whole() || names.iter().any(is_unread);
        further.is_planned = true;

        let mut accounts = take_whole(&mut cluster.service_accounts, &mut further.failures);
        // A new namespace gets this one by itself.
        for name in names
            .into_iter()
            .filter(|it| it.name == "default" && !further.knows_only_files)
        {
            accounts.entry(name).or_default();
        }
        let replace = |(name, (account, _)): (&ServiceAccountName, &(ServiceAccount, Lines))| {
            Some((name.clone(), accounts.insert(name.clone(), account.clone())?))
        };
        let replaced = self.service_accounts.iter().filter_map(replace).collect();
        cluster.service_accounts = Listing::Whole(accounts);

        for kind in CONTROLLERS.into_iter().chain([PODS]) {
            let listing = cluster.workloads.entry(kind).or_default();
            let mut all = take_whole(listing, &mut further.failures);
            all.retain(|live| kind != PODS && self.lines_of_workload(live.namespace(), &live.reference()).is_none());
            all.extend(self.workloads.values().filter(|it| it.0 == kind).map(|it| it.1.clone()));
            *listing = Listing::Whole(all);
        }
        replaced
    }
}

fn take_whole<T: Default>(listing: &mut Listing<T>, failures: &mut Vec<crate::observed::Failure>) -> T {
    failures.extend(listing.failure().cloned());
    match std::mem::take(listing) {
        Listing::Whole(all) => all,
        Listing::Unreadable(_) | Listing::NotRead => T::default(),
    }
}

/// The path itself, or a folder's manifests at any depth, without hidden ones.
fn files_in(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let is_shown =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.');
    let mut files = Vec::new();
    for entry in WalkDir::new(path)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_shown)
    {
        let entry = entry.map_err(|error| unreadable(path, &error))?;
        let extension = entry.path().extension().unwrap_or_default();
        if entry.file_type().is_file() && EXTENSIONS.iter().any(|it| extension.eq_ignore_ascii_case(it)) {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

/// JSON is YAML but for two things that kubectl takes: documents without a `---` between them, and an emoji that is
/// escaped as two halves. No name or role has such an escape, so it is turned into another.
fn as_yaml(text: &str) -> Cow<'_, str> {
    if !text.trim_start().starts_with('{') {
        return text.into();
    }
    let mut documents = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    let (mut yaml, mut start) = (String::new(), 0);
    while let Some(document) = documents.next() {
        if document.is_err() {
            return text.into();
        }
        let (space, json) =
            text[start..documents.byte_offset()].split_at(text[start..].len() - text[start..].trim_start().len());
        let line_ends = space.matches('\n').count().max(usize::from(start > 0));
        yaml.extend([
            &"\n".repeat(line_ends),
            "--- ",
            &json.replace("\\ud", "\\u0").replace("\\uD", "\\u0"),
        ]);
        start = documents.byte_offset();
    }
    yaml.into()
}
