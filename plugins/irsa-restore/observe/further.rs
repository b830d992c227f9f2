//! The reads that only some faults call for. A healthy cluster needs none of them.

use std::collections::BTreeSet;

use common::arn::RoleArn;
use common::connect::Connection;
use common::diagnosis;
use common::error::Result;
use common::inventory::Listing;
use common::observed::Observed;
use common::read::AccountReader;
use common::read::wanted::{Readers, Update, in_rounds};
use futures::join;
use jiff::Timestamp;

use crate::decide::{FailedStack, Item, Observation, PolicyCheck, Rules, Want};
use crate::settings::Settings;

pub async fn read(settings: &Settings, connection: &Connection, observation: &mut Observation) -> Result<Vec<Item>> {
    let aws = &connection.aws;
    let readers = Readers {
        cluster: connection.reader()?,
        eks: connection.eks.as_ref(),
        account: &|_| aws,
    };
    let judge = |known: &Observation| Rules::new(&settings.request, known, Timestamp::now()).items();
    let read = async |want, known: &Observation| match want {
        Want::Diagnosis(diagnosis::Want::Role(_) | diagnosis::Want::Provider(_)) if !settings.role_checks => None,
        Want::Diagnosis(diagnosis::Want::Role(role)) if known.readings.inventory.role(&role).present().is_none() => {
            Some(another_role(aws, role).await)
        }
        Want::Diagnosis(want) => readers.read_into(want, &known.readings).await,
        Want::FailedStack(id) => Some(failed_stack(aws, id).await),
        Want::PolicyCheck { stack, role } => Some(policy_check(aws, stack, &role).await),
    };
    Ok(in_rounds(observation, &mut BTreeSet::new(), judge, read).await)
}

/// One that no stack or file names, so that a repair does not rest on it.
async fn another_role(aws: &AccountReader, role: RoleArn) -> Update<Observation> {
    let found = aws.roles_named([&role], &Listing::NotRead).await;
    Box::new(|known| {
        for (key, role) in found {
            match role {
                Observed::Unreadable(failure) => known.readings.further.incidental_failures.0.push(failure),
                role => _ = known.readings.inventory.home.named_roles.insert(key, role),
            }
        }
    })
}

async fn failed_stack(aws: &AccountReader, id: String) -> Update<Observation> {
    let (state, reasons) = join!(
        aws.stack_state(aws.region(), &id),
        aws.failure_events(aws.region(), &id)
    );
    Box::new(|known| {
        _ = known.failed_stacks.0.insert(
            id,
            FailedStack {
                state,
                reasons: reasons.into(),
            },
        )
    })
}

async fn policy_check(aws: &AccountReader, stack: String, role: &RoleArn) -> Update<Observation> {
    let (template, role) = join!(aws.template(aws.region(), &stack), aws.role_definition(role.name()));
    Box::new(|known| _ = known.policy_checks.insert(stack, PolicyCheck { template, role }))
}
