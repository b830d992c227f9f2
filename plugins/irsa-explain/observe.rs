//! The first reads. `decide` then says what else it needs, until it needs nothing.

use std::collections::BTreeSet;

use common::diagnosis::Readings;
use common::error::Result;
use common::inventory::{AwsAccount, Cluster, ClusterIdentity, EksName};
use common::read::wanted::{Readers, Update, in_rounds};
use common::report::Progress;
use common::select::{FirstReads, Selected};
use futures::future::join_all;
use futures::join;
use jiff::Timestamp;

use crate::connect::Sources;
use crate::decide::{self, Item, Observation, Request, Simulation, StsQuestion, Want};
use crate::logs::LogReader;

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
        logs: LogReader::new(readers.cluster, request),
        readers,
    };
    let (mut observation, mut asked) = (
        Observation::new(readings, selected).with_files(request),
        BTreeSet::new(),
    );
    if let Some(roles) = roles {
        // All that does not rest on the roles is read while their pages come.
        let is_due = |want: &Want| {
            matches!(want, Want::Diagnosis(want) if !want.rests_on_roles())
                || matches!(want, Want::Log(_) | Want::Events(_))
        };
        reader.read_all(&mut observation, &mut asked, is_due).await;
        observation.readings.inventory.home.roles = roles.await;
    }
    let items = reader.read_all(&mut observation, &mut asked, |_| true).await;
    Ok((observation, items))
}

/// The files are judged by the rules of EKS, where any ServiceAccount may have an association.
pub fn offline(request: &Request) -> (Observation, Vec<Item>) {
    let identity = ClusterIdentity::new("", "", None, Some(EksName::new("", "")));
    let mut readings = Readings::without_account(Cluster::new(identity));
    readings.further.lacks_aws = true;
    let observation = Observation::new(readings, Selected::default()).with_files(request);
    let (items, _unmade_reads) = decide::judge(request, &observation, Timestamp::now());
    (observation, items)
}

struct Reader<'a> {
    request: &'a Request,
    sources: &'a Sources,
    readers: Readers<'a>,
    logs: LogReader<'a>,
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
        let aws = &self.sources.connection.aws;
        match want {
            Want::Diagnosis(want) => self.readers.read_into(want, known).await,
            Want::Simulation(question) => {
                let Simulation {
                    role,
                    action,
                    resource,
                    context,
                    ..
                } = &question;
                let account = self.sources.reader(&role.account().id);
                let denials = account
                    .simulate_action(role, action, resource.as_slice(), context)
                    .await;
                update(move |it| {
                    let answers = if question.is_needed {
                        &mut it.denials
                    } else {
                        &mut it.further_denials.0
                    };
                    answers.insert(question, denials.into());
                })
            }
            Want::SecondRole(arn) => {
                let details = self.sources.reader(&arn.account().id).role_with_tags(arn.name()).await;
                update(move |it| _ = it.second_roles.0.insert(arn.key(), details.map(|it| it.role)))
            }
            Want::Log(source) => {
                let errors = self.logs.log(&source).await;
                update(|it| _ = it.app.0.logs.insert(source, errors))
            }
            Want::Events(pod) => {
                let errors = self.logs.events(&pod).await;
                update(|it| _ = it.app.0.events.insert(pod, errors))
            }
            Want::Machine(node) => {
                let machine = self.readers.cluster.machine(&node).await;
                update(|it| _ = it.nodes.0.machines.insert(node, machine))
            }
            Want::NodeClasses => {
                let classes = self.readers.cluster.node_classes().await;
                update(|it| it.nodes.0.classes = classes)
            }
            Want::NodeGroup(name) => {
                let group = aws.node_group(self.readers.eks?, &name).await;
                update(|it| _ = it.nodes.0.groups.insert(name, group))
            }
            Want::InstanceProfile(name) => {
                let role = aws.instance_profile_role(&name).await;
                update(|it| _ = it.nodes.0.instance_profiles.insert(name, role))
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
            Want::SignIns(name, account) => {
                let sign_ins = self
                    .sources
                    .reader(&account)
                    .sign_ins(&name, known.cluster.identity.issuer.as_ref()?)
                    .await;
                update(|it| _ = it.sign_ins.insert(name, sign_ins))
            }
        }
    }
}
