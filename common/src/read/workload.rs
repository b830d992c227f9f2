//! From a pod or a controller, as the API server has it, to the inventory's [`Workload`].

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::inventory::{
    Collection, Controller, DAEMON_SETS, DEPLOYMENTS, Owner, PODS, RoleVariable, Rollout, STATEFUL_SETS, State,
    Strategy, Workload,
};
use crate::kubernetes::workloads::{self, LabelsOrText, Object, keys};
use crate::observed::{Failure, Kind, Read};

/// Of controllers that are alike. Of pods, one is enough.
const EXAMPLES: usize = 3;
const TOKEN_VOLUME: &str = "aws-iam-token";
const API_TOKEN_VOLUME: &str = "kube-api-access-";

impl Workload {
    /// For an object that a write or a read by name has given.
    pub fn from_json(kind: Collection, object: &Value) -> Read<Self> {
        let object = serde::Deserialize::deserialize(object).map_err(|error| {
            Failure::new(
                format!("get {}", kind.plural),
                Kind::Other,
                format!("the reply is not understood: {error}"),
            )
        })?;
        Ok(convert(kind, &object))
    }
}

pub(crate) fn convert(kind: Collection, object: &Object) -> Workload {
    let released = workloads::workload(kind, object);
    let (pod, is_pod) = (&object.pod().spec, kind == PODS);
    let token_volume = pod.volumes.iter().find(|volume| volume.name == TOKEN_VOLUME);
    let token = token_volume.and_then(|it| {
        it.projected
            .sources
            .iter()
            .flatten()
            .find_map(|source| source.service_account_token.as_ref())
    });
    let has_api_token = pod
        .volumes
        .iter()
        .any(|volume| volume.name.starts_with(API_TOKEN_VOLUME));
    Workload {
        controller: object.controller().map(|owner| {
            let (group, _version) = owner.api_version.split_once('/').unwrap_or_default();
            Controller::new(group, &owner.kind, &owner.name)
        }),
        created: released.created,
        containers: released.containers,
        has_pod_identity: released.pod_identity,
        audience: token.map(|token| token.audience.clone()),
        pull_secrets: pod
            .image_pull_secrets
            .iter()
            .map(|secret| secret.name.clone())
            .collect(),
        state: released.state,
        is_ready: is_pod && object.status.condition("Ready", "True").is_some(),
        node: pod.node_name.clone(),
        lacks_api_token: is_pod && !has_api_token && pod.automount_service_account_token.is_none(),
        revision: revision(kind, object).map(str::to_owned),
        rollout: [DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS]
            .contains(&kind)
            .then(|| rollout(kind, object).into()),
        is_suspended: object.spec.suspend,
        wiring: super::wiring::wiring(object),
        setup: super::setup::setup(object.pod()),
        #[cfg(feature = "unstable")]
        run_state: is_pod.then(|| super::running::pod_state(object).into()),
        owner: (!is_pod).then(|| owner(object)).flatten().map(Box::new),
        ..Workload::new(released.kind, &released.name, released.account)
    }
}

pub(super) fn keep_examples(workloads: &mut Vec<Workload>) {
    let mut counts = BTreeMap::<_, usize>::new();
    let mut verdicts = Vec::new();
    for workload in workloads.iter() {
        let roles: BTreeSet<_> = workload
            .containers
            .iter()
            .map(|container| match &container.role {
                RoleVariable::Value(text) => (Some(text), false),
                other => (None, *other == RoleVariable::Indirect),
            })
            .collect();
        let count = counts
            .entry((
                &workload.service_account,
                workload.state == State::History,
                roles,
                &workload.mentions,
            ))
            .or_default();
        *count += 1;
        verdicts.push(*count <= if workload.kind == PODS.kind { 1 } else { EXAMPLES });
    }
    let mut verdicts = verdicts.into_iter();
    workloads.retain(|_| verdicts.next() == Some(true));
}

fn owner(object: &Object) -> Option<Owner> {
    let operator = object
        .controller()
        .filter(|it| !it.api_version.starts_with("apps/") && !it.api_version.starts_with("batch/"));
    let by_operator = operator.map(|it| Owner::Operator(format!("{}/{}", it.kind, it.name)));
    by_operator.or_else(|| Owner::by_marks(&object.metadata.labels.0, &object.metadata.annotations.0, &[]))
}

/// Each kind of controller has its own way to mark the pods of its current template.
fn revision(kind: Collection, object: &Object) -> Option<&str> {
    let (labels, annotations) = (&object.metadata.labels, &object.metadata.annotations);
    if kind == PODS {
        labels
            .get(keys::POD_TEMPLATE_GENERATION)
            .or(labels.get(keys::REVISION_HASH))
    } else if kind == STATEFUL_SETS {
        object.status.update_revision.as_deref()
    } else if kind == DAEMON_SETS {
        annotations.get(keys::DAEMON_SET_GENERATION)
    } else {
        annotations.get(keys::DEPLOYMENT_REVISION)
    }
}

/// A Deployment's share of pods that may be unavailable is rounded down. A StatefulSet always deletes first.
fn keeps_old_pods(kind: Collection, Object { spec, .. }: &Object) -> bool {
    const USUAL_PERCENTAGE: i64 = 25;
    let is_zero = |amount: &Value| amount == 0 || amount == "0%";
    if kind == DAEMON_SETS {
        return spec
            .update_strategy
            .rolling_update
            .max_surge
            .as_ref()
            .is_some_and(|it| !is_zero(it));
    }
    let share_of_pods = |percentage: i64| percentage.saturating_mul(spec.replicas.unwrap_or(1)) / 100;
    let may_be_unavailable = match &spec.strategy.rolling_update.max_unavailable {
        None => Some(share_of_pods(USUAL_PERCENTAGE)),
        Some(Value::String(text)) => text.trim_end_matches('%').parse().ok().map(share_of_pods),
        Some(number) => number.as_i64(),
    };
    kind == DEPLOYMENTS && spec.strategy.r#type != "Recreate" && may_be_unavailable == Some(0)
}

fn rollout(kind: Collection, object: &Object) -> Rollout {
    let Object { metadata, spec, status } = object;
    let wanted_pods = if kind == DAEMON_SETS {
        status.desired_number_scheduled
    } else {
        spec.replicas.unwrap_or(1)
    };
    let strategy = if spec.update_strategy.r#type == "OnDelete" {
        Strategy::OnDelete
    } else if spec.update_strategy.rolling_update.partition > 0 {
        Strategy::Partitioned
    } else {
        Strategy::ReplacesAll
    };
    let stalled = status.condition("Progressing", "False");
    Rollout {
        keeps_old_pods: keeps_old_pods(kind, object),
        is_observed: status.observed_generation.is_some(),
        wanted_pods: wanted_pods.try_into().unwrap_or_default(),
        selector: match &spec.selector.match_labels {
            LabelsOrText::Labels(labels) => labels.clone(),
            LabelsOrText::Text(_) => Default::default(),
        },
        strategy,
        is_ordered: kind == STATEFUL_SETS && spec.pod_management_policy != "Parallel",
        is_behind: status
            .observed_generation
            .is_some_and(|seen| seen < metadata.generation),
        is_past_deadline: stalled.is_some_and(|it| it.reason.as_deref() == Some("ProgressDeadlineExceeded")),
        refusal: status
            .condition("ReplicaFailure", "True")
            .and_then(|it| it.message.clone()),
        restarted_at: object
            .pod()
            .metadata
            .annotations
            .get(keys::RESTARTED_AT)
            .and_then(|time| time.parse().ok()),
    }
}
