//! The last look at a role before it is deleted, which is also what its backup holds.

use common::inventory::{Stack, StackDefinition, StackStatus};
use common::read::AccountReader;
use common::write::trust_backup::TrustBackup;
use common::write::{Backup as _, Stop, Store};
use futures::join;
use jiff::Timestamp;

use super::Before;
use super::dismantle::Progress;
use crate::backup::{Backup, History};
use crate::decide::{Change, Deletable, Skip, stack_obstacle};

const ALREADY_GONE: Stop<Skip> = Stop::Skip(Skip::AlreadyGone);
const STACK_GONE: Stop<Skip> = Stop::Skip(Skip::StackGone);

pub(super) async fn read_again(
    aws: &AccountReader,
    store: &Store,
    deletable: &Deletable,
) -> Result<Before, Stop<Skip>> {
    let name = deletable.role().arn.name();
    let (stack, stack_status) = match deletable.stack() {
        Some(stack) => Some(read_stack(aws, stack, name).await?).unzip(),
        None => (None, None),
    };
    // An instance profile would make the deletion fail at its very end.
    let profiles = aws.instance_profiles(name).await.read()?.ok_or(ALREADY_GONE)?;
    if let Some(profile) = profiles.into_iter().next() {
        return Err(Stop::Skip(Skip::InInstanceProfile(profile)));
    }
    let role = aws.role_definition(name).await.read()?.ok_or(ALREADY_GONE)?;
    // This comes last, so that what is compared is as fresh as can be.
    let details = aws.role_details(name).await.read()?.ok_or(ALREADY_GONE)?;
    if let Some(change) = deletable.voided_by(&details) {
        return Err(Stop::Skip(Skip::Changed(change)));
    }

    if TrustBackup::outdating(store, &details.role).is_some() {
        return Err(Stop::Skip(Skip::Changed(Change::Trust)));
    }
    let region = deletable.stack().map_or(aws.region(), |stack| &stack.region).to_owned();
    let mut backup = Backup {
        saved_at: Timestamp::now(),
        region,
        role,
        stack,
    };
    let present = backup.parts();
    let mut progress = Progress::default();
    if let Some(earlier) = History::list(store).earlier(&backup.stem())
        && let Some(its_backup) = &earlier.backup
    {
        backup.inherit(&earlier.may_lack, its_backup);
        progress.may_lack = backup.parts().without(&present);
    }
    Ok(Before {
        backup,
        present,
        stack_status,
        progress,
    })
}

async fn read_stack(
    aws: &AccountReader,
    stack: &Stack,
    role: &str,
) -> Result<(StackDefinition, StackStatus), Stop<Skip>> {
    let Stack { region, id, .. } = stack;
    let state = aws.stack_state(region, id).await.read()?.ok_or(STACK_GONE)?;
    let (template, resources) = join!(aws.template(region, id), aws.stack_resources(region, id));
    let (template, resources) = template.read()?.zip(resources.read()?).ok_or(STACK_GONE)?;
    match stack_obstacle(&state.status, &template, &resources, role) {
        Some(obstacle) => Err(Stop::Skip(obstacle)),
        None => Ok((state.with_template(template), state.status)),
    }
}
