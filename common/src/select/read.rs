//! The ServiceAccounts, what runs as them, and the targets among those.

use std::collections::BTreeSet;

use common::connect::Connection;
use common::error::{Error, Result};
use common::inventory::{CONTROLLERS, Cluster, Collection, Listing, PODS, SERVICE_ACCOUNTS, State};
use common::observed::Kind;
use common::read::ClusterReader;
use futures::future::join_all;
use futures::join;

use crate::decide::{self, BadRequest, Observation, Request, Target};

pub(super) async fn read(request: &Request, connection: &Connection) -> Result<Observation> {
    let reader = connection.reader()?;
    let mut observation = read_in(request, connection, request.namespace.as_deref()).await?;
    if let Some(denied) = observation
        .cluster
        .service_accounts
        .failure()
        .filter(|it| it.kind == Kind::Denied)
        .cloned()
        && request.namespace.is_none()
    {
        observation = read_in(request, connection, Some(reader.context().namespace())).await?;
        observation.failures.push(denied);
    }

    let cluster = &mut observation.cluster;
    if let Some(failure) = cluster.service_accounts.failure()
        && !cluster.workloads.values().any(Listing::is_whole)
    {
        return Err(failure.clone().into());
    }
    if let Some(namespace) = &request.namespace
        && cluster.service_accounts.whole().is_some_and(|all| all.is_empty())
        && let Listing::Whole(all) = reader.namespaces(None).await
        && !all.contains_key(namespace)
    {
        return Err(BadRequest::NoNamespace {
            name: namespace.clone(),
            others: all.into_keys().collect(),
        }
        .into());
    }

    for target in &request.targets {
        match decide::find_target(target, request.namespace.as_deref().unwrap_or_default(), cluster) {
            Ok(found) => observation.targets.push(found),
            Err(problem) => return Err(with_other_namespaces(problem, target, reader).await),
        }
    }
    // A finished pod or Job is what failed, so as a target it counts like any other.
    for (kind, listing) in &mut cluster.workloads {
        let Listing::Whole(workloads) = listing else { continue };
        let is_target = |name: &str| observation.targets.iter().any(|it| it.kind == *kind && it.name == name);
        for workload in workloads
            .iter_mut()
            .filter(|it| is_target(&it.name) && it.state != State::Paused)
        {
            (workload.state, workload.is_suspended) = (State::Active, false);
        }
    }

    if let Some(eks) = connection.eks.as_ref().filter(|_| !request.is_sweep()) {
        let names = decide::service_accounts_of(&observation.targets, cluster);
        cluster.associations = connection.aws.associations_of(eks, &names).await;
    }
    Ok(observation)
}

async fn read_in(request: &Request, connection: &Connection, namespace: Option<&str>) -> Result<Observation> {
    let reader = connection.reader()?;
    let kinds = || CONTROLLERS.into_iter().chain([PODS]);
    let may_be_pods: BTreeSet<_> = request
        .targets
        .iter()
        .filter(|it| it.kind.is_none_or(|kind| kind == PODS))
        .map(|it| &it.name)
        .collect();
    let selections = request.selector.iter().flat_map(|selector| {
        kinds()
            .chain([SERVICE_ACCOUNTS])
            .map(move |kind| reader.selected(kind, namespace, selector))
    });
    let (service_accounts, workloads, named_pods, selected) = join!(
        reader.service_accounts(namespace),
        join_all(kinds().map(|kind| reader.workloads(kind, namespace))),
        join_all(
            may_be_pods
                .iter()
                .map(|name| reader.workloads_named(PODS, namespace, name))
        ),
        join_all(selections),
    );
    // The API server is the judge of a selector's form.
    if let Some(failure) = selected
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
        for named in &named_pods {
            let finished: Vec<_> = named
                .seen()
                .filter(|pod| pods.iter().all(|it| it.name != pod.name))
                .cloned()
                .collect();
            pods.extend(finished);
        }
        if let Some(failure) = named_pods.iter().find_map(Listing::failure) {
            return Err(failure.clone().into());
        }
    }
    Ok(Observation {
        namespace: namespace.map(str::to_owned),
        selected,
        ..Observation::new(super::unknown_account(), cluster)
    })
}

/// A forgotten `-n` is the usual cause. This only adds a hint, so a read that fails changes nothing.
async fn with_other_namespaces(mut problem: BadRequest, target: &Target, reader: &ClusterReader) -> Error {
    let kinds: Vec<Collection> = target
        .kind
        .map_or_else(|| decide::KINDS_OF_A_BARE_NAME.to_vec(), |kind| vec![kind]);
    let namespaces_of = async |kind| -> Vec<String> {
        if kind == SERVICE_ACCOUNTS {
            reader
                .service_accounts_named(&target.name)
                .await
                .seen()
                .map(|(name, _)| name.namespace.clone())
                .collect()
        } else {
            reader
                .workloads_named(kind, None, &target.name)
                .await
                .seen()
                .map(|it| it.namespace().to_owned())
                .collect()
        }
    };
    if let BadRequest::NoTarget { elsewhere, .. } = &mut problem {
        elsewhere.extend(
            join_all(kinds.into_iter().map(namespaces_of))
                .await
                .into_iter()
                .flatten(),
        );
    }
    problem.into()
}
