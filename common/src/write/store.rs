//! The folder of backups. A backup is named `<role name>.<role ID>[.<number>].<extension>`, and is never replaced.

use std::fs::{self, DirBuilder};
use std::io;
use std::path::{Path, PathBuf};

use super::stored::{self, Stored};
use crate::error::{Error, Result};

pub trait Backup: Stored {
    /// Kinds of backup share the folder, and differ in this.
    const EXTENSION: &'static str;

    /// From [`file_stem`].
    fn stem(&self) -> String;

    /// Whether an undo of either would do the same.
    fn is_like(&self, other: &Self) -> bool;
}

pub fn file_stem(role_name: &str, role_id: &str) -> String {
    let id: String = role_id.chars().filter(char::is_ascii_alphanumeric).collect();
    format!("{role_name}.{id}")
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct BackupFile {
    pub stem: String,
    /// Later backups of one role have higher numbers.
    pub number: u32,
    pub path: PathBuf,
}

#[derive(Clone, Debug)]
pub struct Store {
    /// `None` if the user named none, and has no home to put one in.
    chosen: Option<PathBuf>,
    usual: Option<PathBuf>,
}

impl Store {
    /// `named` is `--backup-dir`.
    pub fn new(named: Option<&Path>) -> Self {
        let variable = |name| {
            std::env::var_os(name)
                .map(PathBuf::from)
                .filter(|path| path.is_absolute())
        };
        let in_home = || Some(std::env::home_dir()?.join(".local/state"));
        let state = variable("XDG_STATE_HOME")
            .or_else(|| variable("LOCALAPPDATA"))
            .or_else(in_home);
        Self::at(named, state.map(|state| state.join("kubectl-irsa").join("backups")))
    }

    /// `usual` is the folder that a run without `--backup-dir` has.
    pub fn at(named: Option<&Path>, usual: Option<PathBuf>) -> Self {
        let named = named.map(|folder| std::path::absolute(folder).unwrap_or(folder.to_owned()));
        Self {
            chosen: named.or(usual.clone()),
            usual,
        }
    }

    pub fn folder(&self) -> Option<&Path> {
        self.chosen.as_deref()
    }

    /// This run's folder, and the usual one. A note in both is found with or without `--backup-dir`.
    pub fn folders(&self) -> Vec<&Path> {
        let mut folders: Vec<_> = self.chosen.iter().chain(&self.usual).map(PathBuf::as_path).collect();
        folders.dedup();
        folders
    }

    /// The files with this extension in [`Store::folders`], in order. It opens none of them.
    pub fn files(&self, extension: &str) -> Vec<BackupFile> {
        let entries = self
            .folders()
            .into_iter()
            .filter_map(|folder| fs::read_dir(folder).ok())
            .flatten();
        let mut files: Vec<_> = entries
            .filter_map(|entry| parse_name(entry.ok()?.path(), extension))
            .collect();
        files.sort();
        files
    }

    /// If the role's newest backup in this run's folder is like this one, and was made just now, it stands for it.
    pub fn save<B: Backup>(&self, backup: &B) -> Result<PathBuf> {
        let fail = |message: String| Error::new(message).hint("choose a writable directory with --backup-dir");
        let folder = self
            .folder()
            .ok_or_else(|| fail("there is no home directory for backups".to_owned()))?;
        self.save_in(folder, backup)
            .map_err(|error| fail(format!("cannot write a backup in {}: {error}", folder.display())))
    }

    fn save_in<B: Backup>(&self, folder: &Path, backup: &B) -> io::Result<PathBuf> {
        Self::make_folder(folder)?;
        let stem = backup.stem();
        loop {
            let mut files = self.files(B::EXTENSION).into_iter();
            let newest = files.rfind(|file| file.stem == stem && file.path.parent() == Some(folder));
            let name = match newest {
                None => format!("{stem}.{}", B::EXTENSION),
                Some(file)
                    if is_fresh(&file.path)
                        && stored::load(&file.path).is_ok_and(|earlier| backup.is_like(&earlier)) =>
                {
                    return Ok(file.path);
                }
                Some(file) => format!("{stem}.{}.{}", file.number.saturating_add(1), B::EXTENSION),
            };
            let path = folder.join(name);
            match stored::create(&path, backup) {
                // What an undo could not open is no backup.
                Ok(()) => return stored::load::<B>(&path).map(|_| path).map_err(io::Error::other),
                // Another run was quicker. Its file may do for this one too.
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists && self.lists(&path, B::EXTENSION) => {}
                Err(error) => return Err(error),
            }
        }
    }

    fn lists(&self, path: &Path, extension: &str) -> bool {
        self.files(extension)
            .iter()
            .any(|file| file.path == path && file.number < u32::MAX)
    }

    /// With mode 0700.
    pub fn make_folder(folder: &Path) -> io::Result<()> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(folder)
    }
}

/// An undo goes by a backup's time to tell whether IAM's reads may still trail the write.
fn is_fresh(path: &Path) -> bool {
    let age = fs::metadata(path)
        .and_then(|file| file.modified())
        .map(|time| time.elapsed().unwrap_or_default());
    age.is_ok_and(|age| age < std::time::Duration::from_secs(60))
}

/// A role's ID is never all digits, so a last part that is must be the number.
fn parse_name(path: PathBuf, extension: &str) -> Option<BackupFile> {
    let name = path.file_name()?.to_str()?.strip_suffix(extension)?.strip_suffix('.')?;
    let (head, last) = name.rsplit_once('.')?;
    let (stem, number) = last.parse().map_or((name, 1), |number| (head, number));
    Some(BackupFile {
        stem: stem.to_owned(),
        number,
        path,
    })
}
