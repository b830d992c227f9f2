//! The reads that `decide` asks for, a round at a time.

use std::collections::BTreeSet;

use common::arn::RoleArn;
use common::error::Result;
use common::inventory::{AwsAccount, DAEMON_SETS, EksName, Listing, Provider, SYSTEM_NAMESPACE};
use common::observed::Observed;
use common::read::ClusterReader;
use futures::future::join_all;
use jiff::Timestamp;

use crate::connect::Sources;
use crate::decide::{self, AGENT, FromEks, Item, KEDA_OPERATOR, Observation, Request, Want};

/// What one read adds to the observation.
type Update = Box<dyn FnOnce(&mut Observation)>;

fn update(change: impl FnOnce(&mut Observation) + 'static) -> Update {
    Box::new(change)
}

fn update_account(id: &str, change: impl FnOnce(&mut AwsAccount) + 'static) -> Update {
    let id = id.to_owned();
    update(move |observation| {
        let inventory = &mut observation.inventory;
        let mut accounts = std::iter::once(&mut inventory.home).chain(&mut inventory.other_accounts);
        if let Some(account) = accounts.find(|account| account.id.id == id) {
            change(account);
        }
    })
}

/// Each thing is read once, so this ends. Gives the items of the last round, which asked for nothing that is due.
pub(super) async fn read(
    request: &Request,
    sources: &Sources,
    observation: &mut Observation,
    asked: &mut BTreeSet<Want>,
    is_due: impl Fn(&Want) -> bool,
) -> Result<Vec<Item>> {
    let cluster = sources.connection.reader()?;
    loop {
        let (items, mut wants) = decide::judge(request, observation, Timestamp::now());
        wants.retain(|want| is_due(want) && asked.insert(want.clone()));
        if wants.is_empty() {
            return Ok(items);
        }
        let round = Round {
            request,
            sources,
            cluster,
            observation,
        };
        for change in join_all(wants.into_iter().map(|want| round.read(want)))
            .await
            .into_iter()
            .flatten()
        {
            change(observation);
        }
    }
}

struct Round<'a> {
    request: &'a Request,
    sources: &'a Sources,
    cluster: &'a ClusterReader,
    observation: &'a Observation,
}

impl Round<'_> {
    async fn read(&self, want: Want) -> Option<Update> {
        let of_role = |role: &RoleArn| self.sources.reader(&role.account().id);
        Some(match want {
            Want::Role(role) => {
                let details = of_role(&role).role_details(role.name()).await;
                update_account(&role.account().id, move |account| {
                    account
                        .named_roles
                        .insert(role.key(), details.clone().map(|it| it.role));
                    account.role_details.insert(role.key(), details);
                })
            }
            Want::Roles(account) => {
                let roles = self.sources.reader(&account).roles().await;
                update_account(&account, |account| account.roles = roles)
            }
            Want::Provider(account) => return self.provider(&account).await,
            Want::Policies(role) => {
                let has_any = of_role(&role)
                    .role_policies(role.name())
                    .await
                    .map(|policies| !policies.is_empty());
                update(move |it| _ = it.has_policies.insert(role.key(), has_any))
            }
            Want::Simulation(role) => {
                let denials = of_role(&role)
                    .simulate(&role, &self.request.actions, &self.request.resources)
                    .await;
                update(move |it| _ = it.denials.insert(role.key(), denials.into()))
            }
            Want::Sts(question) => {
                let aws = &self.sources.connection.aws;
                let answer = aws
                    .ask_sts(
                        self.cluster,
                        &question.service_account,
                        &question.role,
                        &question.audience,
                    )
                    .await;
                update(|it| _ = it.sts.insert(question, answer.into()))
            }
            Want::Webhook => {
                let map = self.cluster.webhook_map().await;
                update(|it| it.cluster.webhook = map)
            }
            Want::SystemDaemonSets => {
                let daemon_sets = self.cluster.workloads(DAEMON_SETS, Some(SYSTEM_NAMESPACE)).await;
                update(|it| it.system_daemon_sets = daemon_sets)
            }
            Want::Nodes => {
                let nodes = self.cluster.nodes().await;
                update(|it| it.nodes.0 = nodes)
            }
            Want::KedaOperators => {
                let operators = self.cluster.service_accounts_named(KEDA_OPERATOR).await;
                update(|it| it.keda_operators.0 = operators)
            }
            Want::Eks(want) => {
                return self
                    .about_eks_cluster(self.sources.connection.eks.as_ref()?, want)
                    .await;
            }
        })
    }

    async fn about_eks_cluster(&self, eks: &EksName, want: FromEks) -> Option<Update> {
        let (aws, known) = (&self.sources.connection.aws, &self.observation.cluster);
        Some(match want {
            FromEks::Association(id) => {
                let described = aws
                    .association(eks, known.associations.find(|it| it.id == id).present()?)
                    .await;
                update(move |observation| {
                    let Listing::Whole(all) = &mut observation.cluster.associations else {
                        return;
                    };
                    let Some(index) = all.iter().position(|it| it.id == id) else {
                        return;
                    };
                    match described {
                        Ok(Some(association)) => all[index] = association,
                        Ok(None) => _ = all.remove(index),
                        Err(failure) => all[index].roles = Listing::Unreadable(failure),
                    }
                })
            }
            FromEks::AllAssociations => {
                let all = aws.associations_with_roles(eks).await;
                update(|observation| match all {
                    Listing::Unreadable(failure) => observation.failures.push(failure),
                    all => (observation.cluster.associations, observation.has_all_associations) = (all, true),
                })
            }
            FromEks::Clusters(region) => {
                let clusters = aws.eks_clusters(&region).await;
                update(|observation| match clusters {
                    Listing::Unreadable(failure) => observation.optional_failures.0.push(failure),
                    whole => _ = observation.inventory.home.eks_clusters.insert(region, whole),
                })
            }
            FromEks::AgentAddon => {
                let is_installed = aws.addon(eks, AGENT).await.map(|addon| addon.is_some());
                update(|it| it.has_agent_addon = is_installed.into())
            }
            FromEks::Addons => {
                let addons = aws.addons(eks).await;
                update(|it| it.cluster.addons = addons)
            }
            FromEks::AddonNeeds(name) => {
                let needs = aws
                    .addon_needs(eks, known.addons.find(|it| it.name == name).present()?)
                    .await;
                update(|it| _ = it.addon_needs.0.insert(name, needs))
            }
            FromEks::Stack(name) => {
                let stack = aws.stack_named(&eks.region, &name).await;
                update(|it| _ = it.named_stacks.0.insert(name, stack))
            }
            FromEks::Stacks => {
                let stacks = aws.stacks(&eks.region).await;
                update(|it| it.all_stacks.0 = stacks)
            }
            FromEks::Template(id) => {
                let template = aws.template(&eks.region, &id).await;
                update(|it| _ = it.templates.0.insert(id, template))
            }
        })
    }

    /// Its ARN follows from the issuer, so nothing has to be listed.
    async fn provider(&self, account_id: &str) -> Option<Update> {
        let inventory = &self.observation.inventory;
        let account = std::iter::once(&inventory.home)
            .chain(&inventory.other_accounts)
            .find(|it| it.id.id == account_id)?;
        let issuer = self.observation.cluster.identity.issuer.clone()?;
        let provider = Provider {
            arn: issuer.provider_arn(&account.id),
            issuer: issuer.clone(),
        };
        let audiences = self.sources.reader(account_id).provider_audiences(&provider).await;
        let account_id = account_id.to_owned();
        Some(update(move |observation| {
            // For `restore` this read is optional. Here it is a link of the chain.
            if let Observed::Unreadable(failure) = &audiences {
                observation.failures.push(failure.clone());
            }
            update_account(&account_id, |account| _ = account.audiences.0.insert(issuer, audiences))(observation);
        }))
    }
}
