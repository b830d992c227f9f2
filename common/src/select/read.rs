//! The first reads for a selection: the ServiceAccounts, what runs as them, and their associations.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::{OptionFuture, join_all};
use futures::join;

use super::{BadSelection, Selected, Selection, Target, targets};
use crate::arn::{Account, RoleKey};
use crate::connect::{Confirmed, Connection};
use crate::diagnosis::Readings;
use crate::error::{Error, Result};
use crate::inventory::{AwsAccount, CONTROLLERS, Cluster, Inventory, Listing, PODS, Role, SERVICE_ACCOUNTS, State};
use crate::observed::{Failure, Kind};
use crate::pods::Workloads;
use crate::read::{ClusterReader, Pending};
use crate::report::announce;
use crate::run::background;

pub struct FirstReads {
    pub readings: Readings,
    pub selected: Selected,
    /// The account's roles, unless there are targets. Their pages are the longest chain, so they are still coming.
    pub roles: Option<Pending<BTreeMap<RoleKey, Role>>>,
}

impl FirstReads {
    /// For a command that has nothing to say without the account, the cluster's issuer and the roles of a sweep.
    pub async fn with_aws(self) -> Result<(Readings, Selected)> {
        let Self {
            mut readings,
            selected,
            roles,
        } = self;
        let further = &readings.further;
        if let Some(failure) = readings.cluster.associations.failure().filter(|_| further.lacks_aws) {
            return Err(failure.clone().into());
        }
        if let Some(failure) = further
            .failures
            .last()
            .filter(|_| readings.cluster.identity.issuer.is_none())
        {
            return Err(failure.clone().into());
        }
        if let Some(roles) = roles {
            readings.inventory.home.roles = roles.await;
        }
        Ok((readings, selected))
    }
}

impl Selection {
    /// It reads what it can without AWS. `unnamed` is why EKS could not tell the cluster's name.
    pub async fn read(&self, connection: &Connection, unnamed: Option<&Failure>) -> Result<FirstReads> {
        let (aws, reads_all) = (&connection.aws, self.targets.is_empty());
        let roles = reads_all.then(|| Pending::new(aws.roles()));
        let associations = connection.eks.clone().map(|eks| {
            let (aws, namespace) = (aws.clone(), self.namespace.clone().filter(|_| !reads_all));
            background(async move {
                match namespace {
                    Some(namespace) => aws.few_associations_in(&eks, &namespace).await,
                    None => aws.associations_with_roles(&eks).await,
                }
            })
        });
        let (confirmed, in_cluster) = join!(connection.confirm_what_can_be(), self.read_cluster(connection));
        let (confirmed, (mut readings, selected)) = (confirmed?, in_cluster?);
        readings.further.failures.extend(unnamed.cloned());
        readings.further.region = Some(aws.region().to_owned());
        identify(&mut readings, confirmed, connection.reader()?).await;
        if readings.further.lacks_aws {
            return Ok(FirstReads {
                readings,
                selected,
                roles: None,
            });
        }
        let cluster = &mut readings.cluster;
        cluster.associations = OptionFuture::from(associations).await.unwrap_or_default();
        readings.further.has_all_associations = reads_all || self.namespace.is_none();
        if let (Some(eks), Listing::NotRead) = (&connection.eks, &cluster.associations) {
            let names = targets::service_accounts_of(&selected.targets, &Workloads::new(&cluster.workloads, None));
            cluster.associations = aws.associations_of(eks, &names).await;
        }
        Ok(FirstReads {
            readings,
            selected,
            roles,
        })
    }

    async fn read_cluster(&self, connection: &Connection) -> Result<(Readings, Selected)> {
        let reader = connection.reader()?;
        let (mut readings, mut selected) = self.read_in(connection, self.namespace.as_deref()).await?;
        let denied = readings
            .cluster
            .service_accounts
            .failure()
            .filter(|it| it.kind == Kind::Denied)
            .cloned();
        if let Some(denied) = denied.filter(|_| self.namespace.is_none() && self.targets.is_empty()) {
            (readings, selected) = self.read_in(connection, Some(reader.context().namespace())).await?;
            readings.further.failures.push(denied);
        }
        let cluster = &mut readings.cluster;
        if let Some(failure) = cluster.service_accounts.failure()
            && !cluster.workloads.values().any(Listing::is_whole)
        {
            return Err(failure.clone().into());
        }
        if let Some(namespace) = &self.namespace
            && self.planned.is_none()
            && cluster.service_accounts.whole().is_some_and(|all| all.is_empty())
            && let Listing::Whole(all) = reader.namespaces(None).await
            && !all.contains_key(namespace)
        {
            return Err(BadSelection::NoNamespace {
                name: namespace.clone(),
                others: all.into_keys().collect(),
            }
            .into());
        }
        for target in &self.targets {
            match target.find(cluster) {
                Ok(found) => selected.targets.push(found),
                Err(problem) => return Err(with_other_namespaces(problem, target, reader).await),
            }
        }
        // A finished pod or Job is what failed, so as a target it counts like any other.
        for listing in cluster.workloads.values_mut() {
            let Listing::Whole(workloads) = listing else { continue };
            for workload in workloads.iter_mut().filter(|it| it.state != State::Paused) {
                if selected.targets.iter().any(|target| target.is(workload)) {
                    (workload.state, workload.is_suspended) = (State::Active, false);
                }
            }
        }
        Ok((readings, selected))
    }

    async fn read_in(&self, connection: &Connection, namespace: Option<&str>) -> Result<(Readings, Selected)> {
        let reader = connection.reader()?;
        let kinds = || CONTROLLERS.into_iter().chain(self.planned.is_none().then_some(PODS));
        let may_be_pods = self.targets.iter().filter(|it| it.kinds().contains(&PODS));
        let may_be_pods: BTreeSet<_> = may_be_pods.map(|it| (&it.namespace, &it.name)).collect();
        let by_labels = self.labels.iter().flat_map(|labels| {
            kinds()
                .chain([SERVICE_ACCOUNTS])
                .map(move |kind| reader.selected(kind, namespace, labels))
        });
        let (service_accounts, workloads, named_pods, labelled) = join!(
            reader.service_accounts(namespace),
            join_all(kinds().map(|kind| reader.workloads(kind, namespace))),
            join_all(
                may_be_pods
                    .iter()
                    .map(|(namespace, name)| reader.workloads_named(PODS, Some(namespace), name))
            ),
            join_all(by_labels),
        );
        // The API server is the judge of a selector's form.
        if let Some(failure) = labelled
            .iter()
            .filter_map(Listing::failure)
            .find(|it| it.kind == Kind::Other)
        {
            return Err(Error::from(failure.clone()).hint("-l takes a selector as kubectl does, such as app=checkout"));
        }
        let mut cluster = Cluster::new(reader.identity(None, connection.eks.clone()));
        cluster.service_accounts = service_accounts;
        cluster.workloads = kinds().zip(workloads).collect();
        if let Some(Listing::Whole(pods)) = cluster.workloads.get_mut(&PODS) {
            for named in named_pods {
                for pod in named.required()?.seen() {
                    if pods
                        .iter()
                        .all(|it| (it.namespace(), &it.name) != (pod.namespace(), &pod.name))
                    {
                        pods.push(pod.clone());
                    }
                }
            }
        }
        let mut readings = Readings::without_account(cluster);
        readings.further.namespace = namespace.map(str::to_owned);
        Ok((
            readings,
            Selected {
                targets: Vec::new(),
                labelled,
            },
        ))
    }
}

impl Readings {
    /// Its account owns no role, so nothing is looked up in it.
    pub fn without_account(cluster: Cluster) -> Self {
        let unknown = Account {
            partition: "aws".to_owned(),
            id: "unknown".to_owned(),
        };
        Self::new(Inventory::new(AwsAccount::new(unknown), Vec::new()), cluster)
    }
}

/// Puts in whose cluster it is, as far as that could be told.
async fn identify(readings: &mut Readings, confirmed: Confirmed, reader: &ClusterReader) {
    let Confirmed {
        account,
        mut identity,
        unconfirmed,
    } = confirmed;
    let further = &mut readings.further;
    if let Some(failure) = unconfirmed {
        further.is_undescribed = true;
        further.failures.push(failure);
        match reader.issuer().await {
            Ok(issuer) => identity.issuer = Some(issuer),
            Err(failure) => further.failures.push(failure),
        }
    }
    match account {
        Ok(account) => readings.inventory.home = AwsAccount::new(account),
        // Every other call would fail for the same reason, and one gap says it.
        Err(failure) => {
            announce(&format!(
                "cluster {}, context {}; AWS cannot be asked",
                identity.name(),
                identity.context
            ));
            further.lacks_aws = true;
            readings.cluster.associations = Listing::Unreadable(failure);
        }
    }
    readings.cluster.identity = identity;
}

/// A forgotten `-n` is the usual cause. This only adds a hint, so a read that fails changes nothing.
async fn with_other_namespaces(mut problem: BadSelection, target: &Target, reader: &ClusterReader) -> Error {
    let namespaces_of = async |kind: &_| -> Vec<String> {
        if *kind == SERVICE_ACCOUNTS {
            let named = reader.service_accounts_named(&target.name).await;
            named.seen().map(|(name, _)| name.namespace.clone()).collect()
        } else {
            let named = reader.workloads_named(*kind, None, &target.name).await;
            named.seen().map(|it| it.namespace().to_owned()).collect()
        }
    };
    if let BadSelection::NoTarget { elsewhere, .. } = &mut problem {
        elsewhere.extend(
            join_all(target.kinds().iter().map(namespaces_of))
                .await
                .into_iter()
                .flatten(),
        );
    }
    problem.into()
}
