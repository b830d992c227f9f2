//! The whole cluster and every role, since any of them may be a way in. `decide` then says what else it needs.

use std::collections::{BTreeMap, BTreeSet};

use common::connect::Connection;
use common::error::Result;
use common::read::wanted::{Readers, Update, in_rounds};
use common::report::Progress;
use common::select::Selection;
use jiff::Timestamp;

use crate::decide::{self, Item, Observation, Request, Want};

pub async fn observe(request: &Request, connection: &Connection) -> Result<(Observation, Vec<Item>)> {
    let _progress = Progress::start("Reading roles, associations and ServiceAccounts");
    let readers = Readers {
        cluster: connection.reader()?,
        eks: connection.eks.as_ref(),
        account: &|_| &connection.aws,
    };
    let namespaces = readers.cluster.namespaces(None);
    let (mut readings, _) = Selection::default().read(connection, None).await?.with_aws().await?;
    if let Some(failure) = readings.inventory.home.roles.failure() {
        return Err(failure.clone().into());
    }
    readings.cluster.namespaces = namespaces.await;
    let read = async |want: Want, known: &Observation| -> Option<Update<Observation>> {
        match want {
            Want::Diagnosis(want) => readers.read_into(want, &known.readings).await,
            Want::Simulation(question) => {
                let denials = connection
                    .aws
                    .simulate_action(&question.role, &question.action, &request.resources, &question.context)
                    .await;
                let update: Update<Observation> = Box::new(|it| _ = it.denials.insert(question, denials.into()));
                Some(update)
            }
        }
    };
    let mut observation = Observation {
        readings,
        denials: BTreeMap::new(),
    };
    let judge = |known: &Observation| decide::judge(request, known, Timestamp::now());
    let items = in_rounds(&mut observation, &mut BTreeSet::new(), judge, read).await;
    Ok((observation, items))
}
