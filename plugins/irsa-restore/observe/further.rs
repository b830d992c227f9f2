//! The reads that only some faults call for. A healthy cluster needs none of them.

use std::collections::BTreeMap;

use common::arn::RoleKey;
use common::connect::Connection;
use common::error::Result;
use common::inventory::{Association, Listing, Role, Stack};
use common::observed::{Observed, Read};
use common::read::AccountReader;
use futures::future::join_all;
use futures::join;
use jiff::Timestamp;

use crate::decide::{FailedStack, Observation, PolicyCheck, Rules, Wanted};
use crate::settings::Settings;

pub async fn read(
    settings: &Settings,
    connection: &Connection,
    listed_roles: &Listing<BTreeMap<RoleKey, Role>>,
    wanted: &[Wanted],
    observation: &mut Observation,
) -> Result<()> {
    let (aws, reader, request) = (&connection.aws, connection.reader()?, &settings.request);
    let rules = Rules::new(request, observation, Timestamp::now());
    let list = |kind| reader.workloads(kind, request.namespace.as_deref());
    let mut started: BTreeMap<_, _> = rules
        .likely_controllers(wanted)
        .map(|kind| (kind, list(kind)))
        .collect();
    let wants = rules.further_reads(wanted);
    let mut workloads = |&kind| {
        let listing = started.remove(&kind).unwrap_or_else(|| list(kind));
        async move { (kind, listing.await) }
    };
    let associations = connection.eks.iter().flat_map(|eks| {
        let describe = move |listed| async move { (listed, aws.association(eks, listed).await) };
        wants.associations.iter().map(describe)
    });
    let template = async |stack: &Stack| aws.template(&stack.region, &stack.id).await;
    let policy_checks = wants.policy_checks.iter().map(|(stack, role)| async {
        let (template, role) = join!(template(stack), aws.role_definition(role.name()));
        (stack.name.clone(), PolicyCheck { template, role })
    });
    let (controllers, more_controllers, associations, templates, failed_stacks, policy_checks, current_roles, clusters) = join!(
        join_all(wants.controllers.iter().map(&mut workloads)),
        join_all(wants.more_controllers.iter().map(&mut workloads)),
        join_all(associations),
        join_all(
            wants
                .templates
                .iter()
                .map(|stack| async { (stack.name.clone(), template(stack).await) })
        ),
        join_all(wants.failed_stacks.iter().map(|stack| failed_stack(aws, stack))),
        join_all(policy_checks),
        aws.roles_named(
            wants.current_roles.iter().filter(|_| settings.role_checks),
            listed_roles
        ),
        join_all(wants.regions.iter().map(|region| aws.eks_clusters(region))),
    );
    observation.cluster.workloads.extend(controllers);
    observation.more_controllers.0.extend(more_controllers);
    for (listed, described) in associations {
        add_association(observation, listed, described);
    }
    observation.templates.0.extend(templates);
    observation.failed_stacks.0.extend(failed_stacks);
    observation.policy_checks.extend(policy_checks);
    for (region, listing) in wants.regions.into_iter().zip(clusters) {
        match listing {
            Listing::Unreadable(failure) => observation.optional_failures.0.push(failure),
            whole => _ = observation.inventory.home.eks_clusters.insert(region, whole),
        }
    }
    for (key, role) in current_roles {
        match role {
            Observed::Unreadable(failure) => observation.optional_failures.0.push(failure),
            role => _ = observation.inventory.home.named_roles.insert(key, role),
        }
    }
    Ok(())
}

/// Its roles are kept apart, since a failure to read them is no gap.
fn add_association(observation: &mut Observation, listed: &Association, described: Read<Option<Association>>) {
    if let (Ok(Some(described)), Listing::Whole(all)) = (&described, &mut observation.cluster.associations)
        && let Some(known) = all.iter_mut().find(|it| it.id == listed.id)
    {
        known.has_session_tags = described.has_session_tags;
    }
    let roles = described.map_or_else(Listing::Unreadable, |it| it.map_or(Listing::NotRead, |it| it.roles));
    observation
        .association_roles
        .0
        .insert(listed.service_account.clone(), roles);
}

async fn failed_stack(aws: &AccountReader, Stack { name, region, id, .. }: &Stack) -> (String, FailedStack) {
    let (state, reasons) = join!(aws.stack_state(region, id), aws.failure_events(region, id));
    (
        name.clone(),
        FailedStack {
            state,
            reasons: reasons.into(),
        },
    )
}
