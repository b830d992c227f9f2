//! The reads that a diagnosis asks for, a round at a time.

use std::collections::BTreeSet;

use futures::future::join_all;

use super::{AccountReader, ClusterReader};
use crate::diagnosis::{AGENT, FromEks, Readings, Want};
use crate::inventory::{AwsAccount, DAEMON_SETS, EksName, Listing, PODS, Provider, SYSTEM_NAMESPACE};
use crate::observed::Observed;

/// What one read adds to what is known.
pub type Update<Known> = Box<dyn FnOnce(&mut Known)>;

/// Judges, reads side by side what that has asked for, and judges again. Each thing is read once, so this ends.
///
/// Gives the judgement that asked for nothing new.
pub async fn in_rounds<Known, Wanted: Ord + Clone, Judgement>(
    known: &mut Known,
    asked: &mut BTreeSet<Wanted>,
    judge: impl Fn(&Known) -> (Judgement, BTreeSet<Wanted>),
    read: impl AsyncFn(Wanted, &Known) -> Option<Update<Known>>,
) -> Judgement {
    loop {
        let (judgement, mut wants) = judge(known);
        wants.retain(|want| asked.insert(want.clone()));
        if wants.is_empty() {
            return judgement;
        }
        let updates = join_all(wants.into_iter().map(|want| read(want, known))).await;
        updates.into_iter().flatten().for_each(|update| update(known));
    }
}

/// Where the reads of one cluster's diagnosis go.
pub struct Readers<'a> {
    pub cluster: &'a ClusterReader,
    pub eks: Option<&'a EksName>,
    /// The reader of the account with this ID.
    pub account: &'a dyn Fn(&str) -> &'a AccountReader,
}

fn update(change: impl FnOnce(&mut Readings) + 'static) -> Option<Update<Readings>> {
    Some(Box::new(change))
}

fn account_mut<'a>(known: &'a mut Readings, id: &str) -> Option<&'a mut AwsAccount> {
    let mut accounts = std::iter::once(&mut known.inventory.home).chain(&mut known.inventory.other_accounts);
    accounts.find(|account| account.id.id == id)
}

impl Readers<'_> {
    /// For a command that knows more than the readings.
    pub async fn read_into<Known: AsMut<Readings>>(&self, want: Want, known: &Readings) -> Option<Update<Known>> {
        let update = self.read(want, known).await?;
        Some(Box::new(|known: &mut Known| update(known.as_mut())))
    }
    async fn read(&self, want: Want, known: &Readings) -> Option<Update<Readings>> {
        match want {
            Want::Role(role) => {
                let id = role.account().id;
                let details = (self.account)(&id).role_with_tags(role.name()).await;
                update(move |known| {
                    let Some(account) = account_mut(known, &id) else { return };
                    // A listing that has the role stands, where only its tags could not be read.
                    match details {
                        Observed::Unreadable(failure) if account.role(&role.key()).present().is_some() => {
                            known.further.incidental_failures.0.push(failure);
                        }
                        details => {
                            account
                                .named_roles
                                .insert(role.key(), details.clone().map(|it| it.role));
                            account.role_details.insert(role.key(), details);
                        }
                    }
                })
            }
            Want::Roles(id) => {
                let roles = (self.account)(&id).roles().await;
                update(move |known| _ = account_mut(known, &id).map(|account| account.roles = roles))
            }
            Want::Policies(role) => {
                let policies = (self.account)(&role.account().id).role_policies(role.name()).await;
                let has_any = policies.map(|policies| !policies.is_empty());
                update(move |known| _ = known.further.has_policies.0.insert(role.key(), has_any))
            }
            Want::SystemDaemonSets => {
                let daemon_sets = self.cluster.workloads(DAEMON_SETS, Some(SYSTEM_NAMESPACE)).await;
                update(|known| known.further.system_daemon_sets = daemon_sets)
            }
            Want::Nodes => {
                let nodes = self.cluster.nodes().await;
                update(|known| known.further.nodes.0 = nodes)
            }
            Want::Provider(id) => self.provider(id, known).await,
            Want::WebhookMap => {
                let own = self.cluster.own_webhook_map().await;
                update(|known| {
                    known.cluster.webhook = own.roles;
                    known.further.webhook_audiences = own.audiences;
                    known.further.incidental_failures.0.extend(own.unplaced);
                })
            }
            Want::ServiceAccountsNamed(name) => {
                let all = self.cluster.service_accounts_named(&name).await;
                update(|known| _ = known.further.namesakes.0.insert(name, all))
            }
            Want::SystemPods => {
                let pods = self.cluster.workloads(PODS, Some(SYSTEM_NAMESPACE)).await;
                update(|known| known.further.system_pods.0 = pods)
            }
            Want::Trial(request) => {
                let pod = self.cluster.try_pod(&request).await?;
                update(|known| _ = known.further.trials.0.insert(request, pod))
            }
            Want::Eks(want) => self.read_from_eks(self.eks?, want, known).await,
        }
    }

    async fn read_from_eks(&self, eks: &EksName, want: FromEks, known: &Readings) -> Option<Update<Readings>> {
        let aws = (self.account)(&known.inventory.home.id.id);
        match want {
            FromEks::Association(id) => {
                let listed = known.cluster.associations.find(|it| it.id == id).present()?;
                let described = aws.association(eks, listed).await;
                update(move |known| {
                    let Listing::Whole(all) = &mut known.cluster.associations else {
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
                update(|known| match all {
                    Listing::Unreadable(failure) => known.further.failures.push(failure),
                    all => (known.cluster.associations, known.further.has_all_associations) = (all, true),
                })
            }
            FromEks::AgentAddon => {
                let is_installed = aws.addon(eks, AGENT).await.map(|addon| addon.is_some());
                update(|known| known.further.has_agent_addon = is_installed.into())
            }
            FromEks::Addons => {
                let addons = aws.addons(eks).await;
                update(|known| known.cluster.addons = addons)
            }
            FromEks::AddonNeeds(name) => {
                let addon = known.cluster.addons.find(|it| it.name == name).present()?;
                let needs = aws.addon_needs(eks, addon).await;
                update(|known| _ = known.further.addon_needs.0.insert(name, needs))
            }
            FromEks::Clusters(region) => {
                let clusters = aws.eks_clusters(&region).await;
                update(|known| match clusters {
                    Listing::Unreadable(failure) => known.further.optional_failures.0.push(failure),
                    whole => _ = known.inventory.home.eks_clusters.insert(region, whole),
                })
            }
            FromEks::Stack(name) => {
                let stack = aws.stack_named(&eks.region, &name).await;
                update(|known| _ = known.further.named_stacks.0.insert(name, stack))
            }
            FromEks::Stacks => {
                let stacks = aws.stacks(&eks.region).await;
                update(|known| known.further.all_stacks.0 = stacks)
            }
            FromEks::Template(id) => {
                let template = aws.template(&eks.region, &id).await;
                update(|known| _ = known.further.templates.0.insert(id, template))
            }
        }
    }

    /// Its ARN follows from the issuer, so nothing has to be listed.
    async fn provider(&self, id: String, known: &Readings) -> Option<Update<Readings>> {
        let mut accounts = std::iter::once(&known.inventory.home).chain(&known.inventory.other_accounts);
        let issuer = known.cluster.identity.issuer.clone()?;
        let provider = Provider {
            arn: issuer.provider_arn(&accounts.find(|it| it.id.id == id)?.id),
            issuer: issuer.clone(),
        };
        let audiences = (self.account)(&id).provider_audiences(&provider).await;
        update(move |known| {
            // Without a listing of the providers, this is all that tells of that link.
            known.further.failures.extend(audiences.failure().cloned());
            if let Some(account) = account_mut(known, &id) {
                account.audiences.0.insert(issuer, audiences);
            }
        })
    }
}
