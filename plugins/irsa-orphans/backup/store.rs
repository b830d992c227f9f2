//! The directory of backups.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use common::arn::RoleArn;
use common::error::{Error, Result};

use super::Backup;

/// `None` if the user has no home to put it in.
pub struct Store(Option<PathBuf>);

impl Store {
    pub fn new(directory: Option<PathBuf>) -> Self {
        let variable = |name| {
            std::env::var_os(name)
                .map(PathBuf::from)
                .filter(|path| path.is_absolute())
        };
        let in_home = || Some(std::env::home_dir()?.join(".local/state"));
        let state = variable("XDG_STATE_HOME")
            .or_else(|| variable("LOCALAPPDATA"))
            .or_else(in_home);
        Self(directory.or(state.map(|state| state.join("kubectl-irsa").join("backups"))))
    }

    pub fn roles_named(&self, name: &str) -> Vec<RoleArn> {
        let files = self
            .0
            .iter()
            .filter_map(|directory| fs::read_dir(directory).ok())
            .flatten()
            .flatten();
        let likely = files.filter(|file| file.file_name().to_string_lossy().starts_with(name));
        let roles = likely.filter_map(|file| Some(Backup::load(&file.path()).ok()?.role.arn));
        roles.filter(|arn| arn.name() == name).collect()
    }

    /// Never replaces a file. An earlier backup stands for the role as long as it holds all of it.
    pub fn save(&self, backup: &Backup) -> Result<PathBuf> {
        let fail = |message: String| Error::new(message).hint("choose a writable directory with --backup-dir");
        let directory = self
            .0
            .as_ref()
            .ok_or_else(|| fail("there is no home directory for backups".to_owned()))?;
        save_in(directory, backup.clone())
            .map_err(|error| fail(format!("cannot write a backup in {}: {error}", directory.display())))
    }
}

fn save_in(directory: &Path, mut backup: Backup) -> io::Result<PathBuf> {
    let directory = std::path::absolute(directory)?;
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(&directory)?;
    let id: String = backup.role.id.chars().filter(char::is_ascii_alphanumeric).collect();
    let mut number = 1;
    loop {
        let suffix = if number == 1 {
            String::new()
        } else {
            format!(".{number}")
        };
        let path = directory.join(format!("{}.{id}{suffix}.json", backup.role.arn.name()));
        match write_new(&directory, &path, &backup) {
            // What `--undo` could not open is no backup.
            Ok(()) => return Backup::load(&path).map(|_| path).map_err(io::Error::other),
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            Err(_) => number += 1,
        }
        if let Ok(earlier) = Backup::load(&path) {
            inherit(&mut backup, &earlier);
            if content(&backup) == content(&earlier) {
                return Ok(path);
            }
        }
    }
}

/// The file has mode 0600, and gets its name only when it is whole.
fn write_new(directory: &Path, path: &Path, backup: &Backup) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all((serde_json::to_string_pretty(backup)? + "\n").as_bytes())?;
    file.as_file().sync_all()?;
    file.persist_noclobber(path)?;
    #[cfg(unix)]
    fs::File::open(directory)?.sync_all()?;
    Ok(())
}

/// Adds what an unfinished deletion may have taken since `earlier` was saved.
fn inherit(backup: &mut Backup, earlier: &Backup) {
    backup
        .role
        .attached_policies
        .extend(earlier.role.attached_policies.clone());
    for (name, policy) in earlier.role.inline_policies.clone() {
        backup.role.inline_policies.entry(name).or_insert(policy);
    }
    if let (Some(stack), Some(before)) = (&mut backup.stack, &earlier.stack) {
        stack.termination_protection |= before.termination_protection;
    }
}

/// Without the time and place of saving, and with tags in order, which AWS does not keep.
fn content(backup: &Backup) -> impl PartialEq {
    let Backup {
        mut role, mut stack, ..
    } = backup.clone();
    role.tags.sort();
    stack.iter_mut().for_each(|stack| stack.tags.sort());
    (role, stack)
}
