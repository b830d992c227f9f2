//! The first reads. `decide` then says what else it needs, until it needs nothing.

use std::collections::BTreeSet;

use common::diagnosis::Readings;
use common::error::Result;
use common::inventory::AwsAccount;
use common::read::wanted::{Readers, Update, in_rounds};
use common::report::Progress;
use common::select::FirstReads;
use futures::future::join_all;
use futures::join;
use jiff::Timestamp;

use crate::connect::Sources;
use crate::decide::{self, Item, Observation, Request, StsQuestion, Want};

pub async fn observe(request: &Request, sources: &Sources) -> Result<(Observation, Vec<Item>)> {
    let _progress = Progress::start("Following the chain");
    let connection = &sources.connection;
    let (first, other_accounts) = join!(
        request.selection.read(connection, sources.unnamed.as_ref()),
        join_all(sources.others.iter().map(|other| other.identify())),
    );
    let FirstReads {
        mut readings,
        selected,
        roles,
    } = first?;
    for other in other_accounts {
        match other {
            Ok(other) if other == readings.inventory.home.id => {}
            Ok(other) => readings.inventory.other_accounts.push(AwsAccount::new(other)),
            Err(failure) => readings.further.failures.push(failure),
        }
    }
    let readers = Readers {
        cluster: connection.reader()?,
        eks: connection.eks.as_ref(),
        account: &|id| sources.reader(id),
    };
    let reader = Reader {
        request,
        sources,
        readers,
    };
    let (mut observation, mut asked) = (Observation::new(readings, selected), BTreeSet::new());
    if let Some(roles) = roles {
        // All that does not rest on the roles is read while their pages come.
        let is_due =
            |want: &Want| matches!(want, Want::Diagnosis(want) if !want.rests_on_roles()) || *want == Want::Addons;
        reader.read_all(&mut observation, &mut asked, is_due).await;
        observation.readings.inventory.home.roles = roles.await;
    }
    let items = reader.read_all(&mut observation, &mut asked, |_| true).await;
    Ok((observation, items))
}

struct Reader<'a> {
    request: &'a Request,
    sources: &'a Sources,
    readers: Readers<'a>,
}

fn update(change: impl FnOnce(&mut Observation) + 'static) -> Option<Update<Observation>> {
    Some(Box::new(change))
}

impl Reader<'_> {
    /// Gives the items of the last round, which asked for nothing that is due.
    async fn read_all(
        &self,
        observation: &mut Observation,
        asked: &mut BTreeSet<Want>,
        is_due: impl Fn(&Want) -> bool,
    ) -> Vec<Item> {
        let judge = |known: &Observation| {
            let (items, mut wants) = decide::judge(self.request, known, Timestamp::now());
            wants.retain(&is_due);
            (items, wants)
        };
        in_rounds(observation, asked, judge, async |want, known| {
            self.read(want, &known.readings).await
        })
        .await
    }

    async fn read(&self, want: Want, known: &Readings) -> Option<Update<Observation>> {
        let (aws, request) = (&self.sources.connection.aws, self.request);
        match want {
            Want::Diagnosis(want) => self.readers.read_into(want, known).await,
            Want::Simulation(role) => {
                let account = self.sources.reader(&role.account().id);
                let denials = account.simulate(&role, &request.actions, &request.resources).await;
                update(move |it| _ = it.denials.insert(role.key(), denials.into()))
            }
            Want::Sts(question) => {
                let StsQuestion {
                    service_account,
                    role,
                    audience,
                } = &question;
                let answer = aws.ask_sts(self.readers.cluster, service_account, role, audience).await;
                update(|it| _ = it.sts.insert(question, answer.into()))
            }
            Want::Addons => {
                let addons = aws.addons(self.readers.eks?).await;
                update(|it| it.readings.cluster.addons = addons)
            }
            Want::AddonNeeds(name) => {
                let addon = known.cluster.addons.find(|it| it.name == name).present()?;
                let needs = aws.addon_needs(self.readers.eks?, addon).await;
                update(|it| _ = it.addon_needs.0.insert(name, needs))
            }
        }
    }
}
