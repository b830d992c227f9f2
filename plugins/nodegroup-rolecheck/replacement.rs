//! `--print-replacement`: a group's role cannot be changed, so the cure is a copy of the group.

use std::collections::{BTreeMap, HashMap};

use aws_sdk_eks::types::{NodeRepairConfig, Nodegroup};
use common::arn::RoleArn;
use common::aws::incomplete;
use common::error::{Error, Result};
use common::observed::Observed;
use common::output::{self, terminal};
use common::run::Outcome;
use common::target::{announce, no_such_cluster};
use futures::{FutureExt, try_join};
use serde_json::{Value, json};

use crate::observe::groups;
use crate::settings::Live;

const MAX_NAME: usize = 63;

pub async fn print(live: &Live, name: &str) -> Result<Outcome> {
    let aws = &live.aws;
    let (account, cluster) = try_join!(aws.account(), aws.cluster(aws.region(), &live.cluster).map(Ok))?;
    announce(&live.cluster, aws.region(), &account, None);
    cluster.read()?.ok_or_else(|| no_such_cluster(&live.cluster, aws.region(), &account))?;
    let (taken, group) = try_join!(groups::managed_names(live), groups::describe(live, name).map(Observed::read))?;
    let group = group.ok_or_else(|| {
        Error::new(format!("there is no managed node group {name}"))
            .hint("run without --print-replacement to see the groups")
    })?;
    let written = group.node_role().and_then(RoleArn::parse).ok_or_else(|| incomplete("eks:DescribeNodegroup"))?;
    let roles = aws.roles_named([&written], None).await;
    let role = roles.into_values().next().map_or(Ok(None), Observed::read)?;
    let role =
        role.ok_or_else(|| Error::new(format!("IAM has no role {}", written.name())).hint("create the role first"))?;
    output::print(&output::json(&request(&live.cluster, &new_name(name, &taken), &group, &role.arn))?)?;
    if role.arn == written {
        terminal::say(&format!("{name} has its role's full ARN already."));
    }
    if let Some(template) = group.launch_template().and_then(|it| it.id().or(it.name())) {
        terminal::say(&format!(
            "The copy shares the launch template {template}. If eksctl made that, it dies with the old group's stack."
        ));
        terminal::hint("the remedy that the check prints for this group copies it first");
    }
    Ok(Outcome::default())
}

/// `web-2`, or the next number that is free.
pub fn new_name(old: &str, taken: &[String]) -> String {
    let numbered = |number: usize| {
        let suffix = format!("-{number}");
        old.chars().take(MAX_NAME - suffix.len()).chain(suffix.chars()).collect::<String>()
    };
    (2..).map(numbered).find(|name| !taken.contains(name)).unwrap_or_default()
}

fn request(cluster: &str, name: &str, group: &Nodegroup, role: &RoleArn) -> Value {
    // EKS reports settings that it refuses to be given beside a launch template, or with a custom AMI.
    let template = group.launch_template();
    let stock_ami = group.ami_type().is_none_or(|ami| ami.as_str() != "CUSTOM");
    let sorted = |map: &HashMap<String, String>| map.clone().into_iter().collect::<BTreeMap<_, _>>();
    // With eksctl's tags, eksctl would take the copy for the group whose stack it knows.
    let tags = group.tags().map(sorted).map(|mut tags| {
        tags.retain(|key, _| !key.starts_with("aws:") && !key.contains("eksctl."));
        tags
    });
    let taints = group
        .taints()
        .iter()
        .map(|it| json!({"key": it.key, "value": it.value, "effect": it.effect().map(|it| it.as_str())}));
    // eksctl picks the nodes to drain by this label.
    let labels = group.labels().map(sorted).map(|mut labels| {
        labels.entry("alpha.eksctl.io/nodegroup-name".to_owned()).and_modify(|value| *value = name.to_owned());
        labels
    });
    without_empties(json!({
        "clusterName": cluster,
        "nodegroupName": name,
        "nodeRole": role,
        "subnets": group.subnets,
        "scalingConfig": group.scaling_config().map(|it| {
            json!({"minSize": it.min_size, "maxSize": it.max_size, "desiredSize": it.desired_size})
        }),
        "instanceTypes": group.instance_types,
        "capacityType": group.capacity_type().map(|it| it.as_str()),
        "amiType": group.ami_type().filter(|_| stock_ami).map(|it| it.as_str()),
        "version": group.version().filter(|_| stock_ami),
        "releaseVersion": group.release_version().filter(|_| stock_ami),
        "diskSize": group.disk_size.filter(|_| template.is_none()),
        "remoteAccess": group.remote_access().filter(|_| template.is_none()).map(|it| {
            json!({"ec2SshKey": it.ec2_ssh_key, "sourceSecurityGroups": it.source_security_groups})
        }),
        "launchTemplate": template.map(|it| {
            json!({"id": it.id, "name": it.name().filter(|_| it.id.is_none()), "version": it.version})
        }),
        "labels": labels,
        "taints": taints.collect::<Value>(),
        "tags": tags,
        "updateConfig": group.update_config().map(|it| json!({
            "maxUnavailable": it.max_unavailable,
            "maxUnavailablePercentage": it.max_unavailable_percentage,
            "updateStrategy": it.update_strategy().map(|it| it.as_str()),
        })),
        "nodeRepairConfig": group.node_repair_config().map(repair),
        "warmPoolConfig": group.warm_pool_config().map(|it| json!({
            "enabled": it.enabled,
            "minSize": it.min_size,
            "maxGroupPreparedCapacity": it.max_group_prepared_capacity,
            "poolState": it.pool_state().map(|it| it.as_str()),
            "reuseOnScaleIn": it.reuse_on_scale_in,
        })),
    }))
}

fn repair(config: &NodeRepairConfig) -> Value {
    let overrides = config.node_repair_config_overrides().iter().map(|it| {
        json!({
            "nodeMonitoringCondition": it.node_monitoring_condition,
            "nodeUnhealthyReason": it.node_unhealthy_reason,
            "minRepairWaitTimeMins": it.min_repair_wait_time_mins,
            "repairAction": it.repair_action().map(|it| it.as_str()),
        })
    });
    json!({
        "enabled": config.enabled,
        "maxUnhealthyNodeThresholdCount": config.max_unhealthy_node_threshold_count,
        "maxUnhealthyNodeThresholdPercentage": config.max_unhealthy_node_threshold_percentage,
        "maxParallelNodesRepairedCount": config.max_parallel_nodes_repaired_count,
        "maxParallelNodesRepairedPercentage": config.max_parallel_nodes_repaired_percentage,
        "nodeRepairConfigOverrides": overrides.collect::<Value>(),
    })
}

/// The AWS CLI refuses a null, and some empty maps.
fn without_empties(value: Value) -> Value {
    let filled = |value: &Value| !(value.is_null() || *value == json!([]) || *value == json!({}));
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .map(|(key, value)| (key, without_empties(value)))
            .filter(|(_, value)| filled(value))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_empties).collect(),
        scalar => scalar,
    }
}
