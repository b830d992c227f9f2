//! `--undo`: the same pipeline in small, from a backup to a role under its old ARN.

mod apply;
mod decide;
mod marker;

use std::path::Path;

use common::aws::Aws;
use common::error::{Error, Result};
use common::kubernetes::kubeconfig::Kubeconfig;
use common::observed::Read;
use common::output::terminal::{self, Progress};
use common::run::Outcome;
use common::target::configure;
use futures::future::OptionFuture;

pub use self::decide::Step;
use self::decide::{Found, LiveStack};
use self::marker::Marker;
use crate::apply::{role, stack};
use crate::args::Args;
use crate::backup::{Backup, SavedStack};
use crate::report;
use crate::template::Template;

pub async fn run(args: &Args, path: &Path) -> Result<Outcome> {
    let backup = Backup::load(path)?;
    let aws = connect(args, &backup).await?;
    let marker = Marker::beside(path);
    let step = decide::decide(&backup, &observe(&aws, &backup, &marker).await?)?;
    let applied = OptionFuture::from(args.approve.then(|| apply::apply(&aws, &backup, &marker, &step))).await;
    report::undo::report(args, path, &backup, &step, applied)
}

/// The kubeconfig is asked only for the profile, which the deletion may have taken from it too.
async fn connect(args: &Args, backup: &Backup) -> Result<Aws> {
    let flags = &args.flags;
    let context = Kubeconfig::load(flags.kubeconfig.as_deref())
        .and_then(|it| it.context(args.context.first().map(String::as_str), flags));
    let clues = context.ok().flatten().map(|context| context.clues).unwrap_or_default();
    let aws = configure(flags, Some(backup.region.clone()), &clues).await?;
    let account = aws.account().await?;
    terminal::say(&format!("account {} ({})", account.id, backup.region));
    if !account.owns(&backup.role.arn) {
        return Err(Error::new(format!(
            "the backup is of {}, but the credentials are for account {}",
            backup.role.arn, account.id
        ))
        .hint("choose that account with --profile"));
    }
    Ok(aws)
}

async fn observe(aws: &Aws, backup: &Backup, marker: &Marker) -> Read<Found> {
    let _progress = Progress::start("Reading the role");
    let stack = match &backup.stack {
        Some(saved) => live_stack(aws, backup, saved).await?,
        None => None,
    };
    let role = role::read(aws, backup.role.arn.name())
        .await
        .read()?
        .map(|(_, role)| role);
    Ok(Found {
        role,
        stack,
        earlier: marker.read(),
    })
}

async fn live_stack(aws: &Aws, backup: &Backup, saved: &SavedStack) -> Read<Option<LiveStack>> {
    let Some(live) = stack::live(aws, &backup.region, &saved.name).await? else {
        return Ok(None);
    };
    let id = live.stack_id().unwrap_or_default().to_owned();
    let template = aws
        .template(&backup.region, &id)
        .await
        .read()?
        .and_then(|text| serde_json::from_str(&text).ok());
    Ok(Some(LiveStack {
        status: stack::status(&live).to_owned(),
        protected: live.enable_termination_protection().unwrap_or_default(),
        from_backup: id != saved.id
            && template == Template::parse(&saved.template).map(|it| it.pinned_to(&backup.role)),
        id,
    }))
}
