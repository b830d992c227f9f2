//! The first reads. `decide` then says what else it needs, until it needs nothing.

mod cluster;
mod further;

use std::collections::BTreeSet;

use common::arn::Account;
use common::connect::Confirmed;
use common::error::Result;
use common::inventory::{AwsAccount, Inventory, Listing};
use common::read::Pending;
use common::report::{Progress, announce};
use common::run::background;
use futures::future::join_all;
use futures::join;

use crate::connect::Sources;
use crate::decide::{Item, Observation, Request, Want};

pub async fn observe(request: &Request, sources: &Sources) -> Result<(Observation, Vec<Item>)> {
    let _progress = Progress::start("Following the chain");
    let connection = &sources.connection;
    let (aws, reader) = (&connection.aws, connection.reader()?);
    let roles = Pending::maybe(request.is_sweep().then(|| aws.roles()));
    let swept = connection.eks.clone().filter(|_| request.is_sweep());
    let all_associations = Pending::maybe(swept.map(|eks| {
        let aws = aws.clone();
        background(async move { aws.associations_with_roles(&eks).await })
    }));

    let (confirmed, other_accounts, observation) = join!(
        connection.confirm_what_can_be(),
        join_all(sources.others.iter().map(|other| other.identify())),
        cluster::read(request, connection),
    );
    let Confirmed {
        account,
        mut identity,
        unconfirmed,
        ..
    } = confirmed?;
    let mut observation = observation?;
    observation
        .failures
        .extend(sources.unnamed.iter().cloned().chain(unconfirmed.clone()));
    if unconfirmed.is_some() {
        match reader.issuer().await {
            Ok(issuer) => identity.issuer = Some(issuer),
            Err(failure) => observation.failures.push(failure),
        }
    }
    if account.is_err() {
        announce(&format!(
            "cluster {}, context {}; AWS cannot be asked",
            identity.name(),
            identity.context
        ));
    }
    observation.cluster.identity = identity;

    let mut asked = BTreeSet::new();
    for other in other_accounts {
        match other {
            Ok(other) if Ok(&other) != account.as_ref() => {
                observation.inventory.other_accounts.push(AwsAccount::new(other))
            }
            Ok(_) => {}
            Err(failure) => observation.failures.push(failure),
        }
    }
    match account {
        Ok(account) => observation.inventory.home = AwsAccount::new(account),
        // Every other call would fail for the same reason, and one gap says it.
        Err(failure) => {
            observation.has_aws = false;
            observation.cluster.associations = Listing::Unreadable(failure);
        }
    }
    if request.is_sweep() && observation.has_aws {
        observation.cluster.associations = all_associations.await;
        observation.has_all_associations = true;
        // The pages of roles are the longest chain, so all that does not rest on them is read meanwhile.
        further::read(request, sources, &mut observation, &mut asked, |want| {
            !matches!(want, Want::Role(_) | Want::Roles(_))
        })
        .await?;
        observation.inventory.home.roles = roles.await;
    }
    let items = further::read(request, sources, &mut observation, &mut asked, |_| true).await?;
    Ok((observation, items))
}

/// It owns no role, so nothing is looked up in it.
fn unknown_account() -> Inventory {
    Inventory::new(
        AwsAccount::new(Account {
            partition: "aws".to_owned(),
            id: "unknown".to_owned(),
        }),
        Vec::new(),
    )
}
