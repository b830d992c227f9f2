//! Which backups an undo is about.

use std::path::{Path, PathBuf};

use common::arn::{Account, RoleArn};
use common::error::{Error, Result};
use common::input::Source;
use common::write::{Store, stored};

use super::providers::ProviderCase;
use crate::args::Args;
use crate::backup::{Backup, NOTE_EXTENSIONS, ProviderBackup, UndoNote};

pub(super) struct Settings {
    store: Store,
    vouched_id: Option<String>,
    /// For each argument, the backups that it may mean, the newest first. A name can be a role's in several accounts.
    choices: Vec<Vec<(PathBuf, Backup)>>,
    providers: Vec<ProviderCase>,
}

/// One role to bring back.
pub(super) struct Case {
    pub path: PathBuf,
    pub backup: Backup,
    pub note: UndoNote,
    pub store: Store,
    /// From `--finish`.
    pub vouched_id: Option<String>,
    /// A backup of the same role that is newer than this one.
    pub newer: Option<PathBuf>,
    /// Older ones that were given too.
    pub skipped: Vec<PathBuf>,
}

impl Settings {
    pub(super) fn resolve(args: &Args) -> Result<Self> {
        let store = Store::new(args.backup_dir.as_deref());
        // `--undo backups/*` also matches the notes.
        let is_note = |path: &Path| {
            path.is_file()
                && NOTE_EXTENSIONS
                    .iter()
                    .any(|it| path.extension().is_some_and(|ending| ending == *it))
        };
        let has_backups = !args.undo.iter().all(|path| is_note(path));
        let arguments = args.undo.iter().filter(|path| !(has_backups && is_note(path)));
        let (mut providers, mut choices) = (Vec::new(), Vec::new());
        for path in arguments {
            if is_role(path) {
                choices.push(backups_of_role(&store, &path.to_string_lossy())?);
                continue;
            }
            // It may be a pipe, so it is read once.
            let (source, path) = (Source::read(path)?, path.clone());
            if stored::claims_to_be::<ProviderBackup>(&source) {
                let backup = stored::parse(&source)?;
                providers.push(ProviderCase { path, backup });
            } else {
                choices.push(vec![(path, stored::parse(&source)?)]);
            }
        }
        providers.sort_by_key(|case| {
            (
                case.backup.provider.arn.clone(),
                std::cmp::Reverse(case.backup.saved_at),
            )
        });
        providers.dedup_by_key(|case| case.backup.provider.arn.clone());
        Ok(Self {
            store,
            vouched_id: args.finish.clone(),
            providers,
            choices,
        })
    }

    pub(super) fn region(&self) -> Option<&str> {
        self.choices
            .iter()
            .flatten()
            .map(|(_, backup)| backup.region.as_str())
            .chain(self.providers.iter().map(|case| case.backup.region.as_str()))
            .next()
    }

    pub(super) fn providers(&self, account: &Account) -> Result<&[ProviderCase]> {
        let is_here = |case: &&ProviderCase| {
            case.backup
                .listed()
                .is_some_and(|it| it.issuer.provider_arn(account).eq_ignore_ascii_case(&it.arn))
        };
        match self.providers.iter().find(|case| !is_here(case)) {
            Some(case) => Err(other_account(&case.backup.provider.arn, account)),
            None => Ok(&self.providers),
        }
    }

    /// One for each role, from the newest of its backups that were given.
    pub(super) fn cases(&self, account: &Account) -> Result<Vec<Case>> {
        let mut chosen = Vec::new();
        for choices in &self.choices {
            let here = choices.iter().find(|(_, backup)| account.owns(&backup.role.arn));
            if let (None, Some((_, backup))) = (here, choices.first()) {
                return Err(other_account(&backup.role.arn, account));
            }
            chosen.extend(here);
        }
        chosen.sort_by_key(|(_, backup)| (backup.role.arn.key(), std::cmp::Reverse(backup.saved_at)));
        let by_role = chosen.chunk_by(|(_, a), (_, b)| a.role.arn.same_role(&b.role.arn));
        Ok(by_role.filter_map(|backups| self.case(backups)).collect())
    }

    fn case(&self, newest_first: &[&(PathBuf, Backup)]) -> Option<Case> {
        let ((path, backup), older) = newest_first.split_first()?;
        let mut in_store = Backup::all_named(&self.store, backup.role.arn.name()).into_iter();
        let newer =
            in_store.find(|(_, other)| other.role.arn.same_role(&backup.role.arn) && other.saved_at > backup.saved_at);
        Some(Case {
            path: path.clone(),
            backup: backup.clone(),
            note: UndoNote::of(&self.store, path, backup),
            store: self.store.clone(),
            vouched_id: self.vouched_id.clone(),
            newer: newer.map(|(path, _)| path),
            skipped: older
                .iter()
                .filter(|(_, it)| it != backup)
                .map(|(path, _)| path.clone())
                .collect(),
        })
    }
}

fn other_account(arn: &impl std::fmt::Display, account: &Account) -> Error {
    Error::new(format!(
        "the backup is of {arn}, but the credentials are for account {}",
        account.id
    ))
    .hint("choose that account with --profile")
}

/// A file comes before a role of the same name.
fn is_role(argument: &Path) -> bool {
    let text = argument.to_string_lossy();
    let is_name = text.chars().all(|c| c.is_ascii_alphanumeric() || "+=,.@_-".contains(c));
    text != "-" && !argument.is_file() && (is_name || RoleArn::parse(&text).is_some())
}

fn backups_of_role(store: &Store, text: &str) -> Result<Vec<(PathBuf, Backup)>> {
    let arn = RoleArn::parse(text);
    let name = arn.as_ref().map_or(text, RoleArn::name);
    // One that does not open may be the newest, and an older one could bring back what was revoked since.
    for path in Backup::files_named(store, name) {
        stored::load::<Backup>(&path).map_err(|error| {
            error.hint("it may be the role's newest backup; to use another one, give its path in place of the name")
        })?;
    }
    let mut backups = Backup::all_named(store, name);
    backups.retain(|(_, backup)| arn.as_ref().is_none_or(|arn| arn.same_role(&backup.role.arn)));
    if backups.is_empty() {
        let place = store
            .folder()
            .map(|folder| format!(" in {}", folder.display()))
            .unwrap_or_default();
        return Err(Error::new(format!(
            "{text} is not a file, and no role of that name has a backup{place}"
        ))
        .hint("check the spelling; if the deletion had --backup-dir, give it here too"));
    }
    Ok(backups)
}
