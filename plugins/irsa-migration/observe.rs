//! The first reads. `decide` then says what else it needs, until it needs nothing.

use std::cell::Cell;
use std::collections::BTreeSet;

use common::connect::Connection;
use common::error::Result;
use common::read::wanted::{Readers, Update, in_rounds};
use common::report::Progress;
use jiff::Timestamp;

use crate::decide::{self, Item, Observation, Request, Want};

pub async fn observe(request: &Request, connection: &Connection) -> Result<(Observation, Vec<Item>)> {
    let progress = Progress::start("Reading roles, associations and pods");
    let (readings, selected) = request.selection.read(connection, None).await?.with_aws().await?;
    // Without these, no stage can be told.
    let cluster = &readings.cluster;
    if let Some(failure) = cluster.associations.failure().or(cluster.service_accounts.failure()) {
        return Err(failure.clone().into());
    }
    let readers = Readers {
        cluster: connection.reader()?,
        eks: connection.eks.as_ref(),
        account: &|_| &connection.aws,
    };
    let (asked, answered) = (Cell::new(0), Cell::new(0));
    let read = async |want: Want, known: &Observation| -> Option<Update<Observation>> {
        match want {
            Want::Diagnosis(want) => readers.read_into(want, &known.readings).await,
            Want::TokenUsers => {
                let users = readers.cluster.token_users().await;
                Some(Box::new(|it: &mut Observation| it.token_users = users) as Update<_>)
            }
            Want::SignIns(name) => {
                asked.set(asked.get() + 1);
                let sign_ins = connection
                    .aws
                    .sign_ins(&name, known.readings.cluster.identity.issuer.as_ref()?)
                    .await;
                answered.set(answered.get() + 1);
                progress.set(&format!(
                    "Asking CloudTrail: {} of {} done",
                    answered.get(),
                    asked.get()
                ));
                Some(Box::new(|it: &mut Observation| _ = it.sign_ins.insert(name, sign_ins)) as Update<_>)
            }
        }
    };
    let mut observation = Observation::new(readings, selected);
    let judge = |known: &Observation| decide::judge(request, known, Timestamp::now());
    let items = in_rounds(&mut observation, &mut BTreeSet::new(), judge, read).await;
    Ok((observation, items))
}
