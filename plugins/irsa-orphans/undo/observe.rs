//! What stands where the backup's role and stack stood.

use std::path::Path;

use common::observed::Read;
use common::read::AccountReader;
use common::template::Template;
use common::write::{Backup as _, stored};

use super::decide::{Found, LiveStack};
use super::settings::Case;
use crate::backup::{Backup, DeletionNote, Stage};

pub(super) async fn observe(aws: &AccountReader, case: &Case) -> Read<Found> {
    let backup = &case.backup;
    let mut stages = case.note.read();
    stages.extend(case.vouched_id.clone().map(Stage::Created));
    let deletion = DeletionNote::find(&case.store, &backup.stem(), Some(&case.path));
    let noted = deletion
        .as_ref()
        .map(|note| Path::new(&note.backup))
        .filter(|path| path.is_file());
    let noted = noted.and_then(|path| stored::load::<Backup>(path).ok());
    Ok(Found {
        is_superseded: noted.is_some_and(|noted| noted.saved_at > backup.saved_at && !noted.is_like(backup)),
        stack: stack(aws, case).await?,
        role: aws.role_definition(backup.role.arn.name()).await.read()?,
        stages,
        deletion,
    })
}

async fn stack(aws: &AccountReader, Case { backup, .. }: &Case) -> Read<Option<LiveStack>> {
    let Some(saved) = &backup.stack else { return Ok(None) };
    let Some(state) = aws.stack_state(&backup.region, &saved.name).await.read()? else {
        return Ok(None);
    };
    let template = aws.template(&backup.region, &state.id).await.read()?;
    Ok(Some(LiveStack {
        template: template.and_then(|text| Template::parse(&text)),
        state,
    }))
}
