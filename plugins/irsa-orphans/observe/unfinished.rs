//! Roles that still stand though they have a backup: what do they have now?

use common::inventory::{AwsAccount, Role};
use common::observed::Observed;
use common::read::AccountReader;
use common::write::{Store, file_stem};
use futures::future::join_all;

use crate::backup::{Backup, History, Parts};
use crate::decide::{Unfinished, parts_present};

/// Whatever the run's scope is. A stripped role may be what the user is being paged for.
pub async fn read(aws: &AccountReader, store: &Store, home: &AwsAccount) -> Vec<Unfinished> {
    let history = &History::list(store);
    let in_doubt = home.roles.seen().filter_map(|(_, role)| {
        let earlier = history.earlier(&file_stem(role.arn.name(), &role.id))?;
        (!earlier.may_lack.is_empty()).then_some((role, earlier))
    });
    let reads = in_doubt.map(|(role, earlier)| async move {
        Unfinished {
            role: role.arn.clone(),
            present: present(aws, role, earlier.backup.as_ref()).await,
            backup: earlier.path,
            may_lack: earlier.may_lack,
            is_noted: earlier.is_noted,
        }
    });
    join_all(reads).await
}

async fn present(aws: &AccountReader, role: &Role, backup: Option<&Backup>) -> Observed<Parts> {
    let stack = match backup {
        Some(Backup {
            stack: Some(stack),
            region,
            ..
        }) => aws.stack_state(region, &stack.id).await,
        _ => Observed::Absent,
    };
    let policies = aws.role_policies(role.arn.name()).await;
    policies.and_then(|policies| Ok(parts_present(policies, stack.read()?.as_ref())))
}
