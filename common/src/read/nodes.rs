//! Managed node groups, Fargate profiles and access entries.

use aws_sdk_eks::types::{AccessScopeType, AssociatedAccessPolicy, NodeRepairConfig, Nodegroup};
use serde_json::{Value, json};

use super::AccountReader;
use crate::arn::RoleArn;
use crate::aws::{Action, pages, timestamp};
use crate::inventory::{AccessEntry, AccessPolicy, EksGroup, EksName, HealthIssue, Listing};
use crate::observed::{Observed, Read};

impl AccountReader {
    pub async fn node_group_names(&self, cluster: &EksName) -> Listing<Vec<String>> {
        let names = pages(Action::ListNodegroups.as_str(), |token| async move {
            let page = self.0.call_eks(&cluster.region, Action::ListNodegroups, |eks| {
                eks.list_nodegroups()
                    .cluster_name(&cluster.name)
                    .set_next_token(token.clone())
                    .send()
            });
            let page = page.await?;
            Ok((page.nodegroups.unwrap_or_default(), page.next_token))
        });
        names.await.into()
    }

    pub async fn node_group(&self, cluster: &EksName, name: &str) -> Observed<EksGroup> {
        const ACTION: Action = Action::DescribeNodegroup;
        let reply = self.0.call_eks(&cluster.region, ACTION, |eks| {
            eks.describe_nodegroup()
                .cluster_name(&cluster.name)
                .nodegroup_name(name)
                .send()
        });
        Observed::from(reply.await).and_then(|reply| {
            let group = reply.nodegroup.ok_or_else(|| ACTION.incomplete())?;
            let issues = group.health().map(|health| health.issues()).unwrap_or_default();
            Ok(EksGroup {
                role: role(ACTION, group.node_role())?,
                is_degraded: group.status().is_some_and(|status| status.as_str() == "DEGRADED"),
                is_windows: group.ami_type().is_some_and(|ami| ami.as_str().starts_with("WINDOWS")),
                is_scaled_to_zero: group.scaling_config().is_some_and(|it| it.desired_size == Some(0)),
                launch_template: group.launch_template().and_then(|it| it.id.clone().or(it.name.clone())),
                issues: issues
                    .iter()
                    .map(|it| issue(it.code().map(|code| code.as_str()), it.message()))
                    .collect(),
                settings: settings(&group),
            })
        })
    }

    pub async fn fargate_profile_names(&self, cluster: &EksName) -> Listing<Vec<String>> {
        let names = pages(Action::ListFargateProfiles.as_str(), |token| async move {
            let page = self.0.call_eks(&cluster.region, Action::ListFargateProfiles, |eks| {
                eks.list_fargate_profiles()
                    .cluster_name(&cluster.name)
                    .set_next_token(token.clone())
                    .send()
            });
            let page = page.await?;
            Ok((page.fargate_profile_names.unwrap_or_default(), page.next_token))
        });
        names.await.into()
    }

    pub async fn fargate_profile(&self, cluster: &EksName, name: &str) -> Observed<EksGroup> {
        const ACTION: Action = Action::DescribeFargateProfile;
        let reply = self.0.call_eks(&cluster.region, ACTION, |eks| {
            eks.describe_fargate_profile()
                .cluster_name(&cluster.name)
                .fargate_profile_name(name)
                .send()
        });
        Observed::from(reply.await).and_then(|reply| {
            let profile = reply.fargate_profile.ok_or_else(|| ACTION.incomplete())?;
            let issues = profile.health().map(|health| health.issues()).unwrap_or_default();
            Ok(EksGroup {
                issues: issues
                    .iter()
                    .map(|it| issue(it.code().map(|code| code.as_str()), it.message()))
                    .collect(),
                ..EksGroup::new(role(ACTION, profile.pod_execution_role_arn())?)
            })
        })
    }

    /// The roles that have an access entry. Users have them too, and are left out.
    #[deprecated(note = "the plugins no longer use it")]
    pub async fn access_entry_roles(&self, cluster: &EksName) -> Listing<Vec<RoleArn>> {
        let principals = self.list_access_entries(cluster).await;
        principals.map(|all| all.iter().filter_map(|arn| RoleArn::parse(arn)).collect())
    }

    /// The ARNs of the roles and the users that have one.
    #[cfg(feature = "unstable")]
    pub async fn access_entry_principals(&self, cluster: &EksName) -> Listing<Vec<String>> {
        self.list_access_entries(cluster).await
    }

    /// For a role or a user.
    #[cfg(feature = "unstable")]
    pub async fn access_entry_of(&self, cluster: &EksName, principal: &str) -> Observed<AccessEntry> {
        self.describe_access_entry(cluster, principal).await
    }

    /// For a role or a user.
    #[cfg(feature = "unstable")]
    pub async fn access_policies_of(&self, cluster: &EksName, principal: &str) -> Listing<Vec<AccessPolicy>> {
        self.list_access_policies(cluster, principal).await
    }

    pub async fn access_entry(&self, cluster: &EksName, role: &RoleArn) -> Observed<AccessEntry> {
        self.describe_access_entry(cluster, &role.to_string()).await
    }

    pub async fn access_policies(&self, cluster: &EksName, role: &RoleArn) -> Listing<Vec<AccessPolicy>> {
        self.list_access_policies(cluster, &role.to_string()).await
    }

    async fn list_access_entries(&self, cluster: &EksName) -> Listing<Vec<String>> {
        let principals = pages(Action::ListAccessEntries.as_str(), |token| async move {
            let page = self.0.call_eks(&cluster.region, Action::ListAccessEntries, |eks| {
                eks.list_access_entries()
                    .cluster_name(&cluster.name)
                    .set_next_token(token.clone())
                    .send()
            });
            let page = page.await?;
            Ok((page.access_entries.unwrap_or_default(), page.next_token))
        });
        principals.await.into()
    }

    async fn describe_access_entry(&self, cluster: &EksName, principal: &str) -> Observed<AccessEntry> {
        const ACTION: Action = Action::DescribeAccessEntry;
        let reply = self.0.call_eks(&cluster.region, ACTION, |eks| {
            eks.describe_access_entry()
                .cluster_name(&cluster.name)
                .principal_arn(principal)
                .send()
        });
        Observed::from(reply.await).and_then(|reply| {
            let entry = reply.access_entry.ok_or_else(|| ACTION.incomplete())?;
            let bare = AccessEntry::new(entry.r#type().unwrap_or("STANDARD"), entry.created_at().map(timestamp));
            Ok(AccessEntry {
                username: entry.username,
                groups: entry.kubernetes_groups.unwrap_or_default(),
                tags: entry.tags.into_iter().flatten().collect(),
                ..bare
            })
        })
    }

    async fn list_access_policies(&self, cluster: &EksName, principal: &str) -> Listing<Vec<AccessPolicy>> {
        const ACTION: Action = Action::ListAssociatedAccessPolicies;
        let policy = |listed: AssociatedAccessPolicy| {
            let scope = listed.access_scope?;
            let is_everywhere = scope.r#type? == AccessScopeType::Cluster;
            Some(AccessPolicy {
                arn: listed.policy_arn?,
                namespaces: (!is_everywhere).then(|| scope.namespaces.unwrap_or_default()),
            })
        };
        let policies = pages(ACTION.as_str(), |token| async move {
            let page = self.0.call_eks(&cluster.region, ACTION, |eks| {
                eks.list_associated_access_policies()
                    .cluster_name(&cluster.name)
                    .principal_arn(principal)
                    .set_next_token(token.clone())
                    .send()
            });
            let page = page.await?;
            let policies: Option<Vec<_>> = page
                .associated_access_policies
                .into_iter()
                .flatten()
                .map(policy)
                .collect();
            Ok((policies.ok_or_else(|| ACTION.incomplete())?, page.next_token))
        });
        policies.await.into()
    }
}

fn role(action: Action, arn: Option<&str>) -> Read<RoleArn> {
    arn.and_then(RoleArn::parse).ok_or_else(|| action.incomplete())
}

fn issue(code: Option<&str>, message: Option<&str>) -> HealthIssue {
    HealthIssue::new(code.unwrap_or("Unknown"), message.unwrap_or_default())
}

/// The SDK's types cannot be serialised, so each setting is named here. What the group lacks is null.
fn settings(group: &Nodegroup) -> Value {
    let sorted = |map: &std::collections::HashMap<String, String>| json!(std::collections::BTreeMap::from_iter(map));
    let taints = group
        .taints()
        .iter()
        .map(|it| json!({"key": it.key, "value": it.value, "effect": it.effect().map(|it| it.as_str())}));
    json!({
        "subnets": group.subnets,
        "scalingConfig": group.scaling_config().map(|it| {
            json!({"minSize": it.min_size, "maxSize": it.max_size, "desiredSize": it.desired_size})
        }),
        "instanceTypes": group.instance_types,
        "capacityType": group.capacity_type().map(|it| it.as_str()),
        "amiType": group.ami_type().map(|it| it.as_str()),
        "version": group.version,
        "releaseVersion": group.release_version,
        "diskSize": group.disk_size,
        "remoteAccess": group.remote_access().map(|it| {
            json!({"ec2SshKey": it.ec2_ssh_key, "sourceSecurityGroups": it.source_security_groups})
        }),
        "launchTemplate": group.launch_template().map(|it| json!({"id": it.id, "name": it.name, "version": it.version})),
        "labels": group.labels().map(sorted),
        "taints": taints.collect::<Value>(),
        "tags": group.tags().map(sorted),
        "updateConfig": group.update_config().map(|it| json!({
            "maxUnavailable": it.max_unavailable,
            "maxUnavailablePercentage": it.max_unavailable_percentage,
            "updateStrategy": it.update_strategy().map(|it| it.as_str()),
        })),
        "nodeRepairConfig": group.node_repair_config().map(repair_settings),
        "warmPoolConfig": group.warm_pool_config().map(|it| json!({
            "enabled": it.enabled,
            "minSize": it.min_size,
            "maxGroupPreparedCapacity": it.max_group_prepared_capacity,
            "poolState": it.pool_state().map(|it| it.as_str()),
            "reuseOnScaleIn": it.reuse_on_scale_in,
        })),
    })
}

fn repair_settings(config: &NodeRepairConfig) -> Value {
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
