//! What a pod without a role gets in its place: its node's role, or nothing.

use common::arn::RoleArn;
use common::inventory::{Listing, Machine, MetadataReach, NodeClass, Platform, Workload};

use super::case::Case;
use super::denials::Principal;
use super::{Affected, Doubt, Link, Want};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fallback {
    /// Access keys in its environment, which SDKs try first.
    Keys,
    /// With the role, if that is known.
    NodeRole(Option<RoleArn>),
    Nothing(NoMetadata),
    /// With the instance whose settings would tell.
    Unknown(Option<String>),
}

/// Why a pod does not reach the metadata service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoMetadata {
    Fargate,
    Hybrid,
    AutoMode,
    /// The hop limit of this EC2NodeClass is 1, or it turns the service off.
    Class(String),
}

impl<'a> Case<'a> {
    /// For `--action`, where the ServiceAccount has no role.
    pub(super) fn check_actions_of_node(&mut self) {
        let fallback = if self.is_target() {
            self.fallback()
        } else {
            Fallback::Unknown(None)
        };
        let Fallback::NodeRole(Some(role)) = &fallback else {
            return self.doubt(Link::Rights, Doubt::NoRoleToAskAbout(fallback));
        };
        self.check_actions(Principal { role, route: None }, |case, problem| {
            case.report(problem, None, case.diagnosis.workloads.iter().map(Affected::of));
        });
    }

    pub(super) fn fallback(&self) -> Fallback {
        let workloads = &self.diagnosis.workloads;
        if workloads
            .iter()
            .flat_map(|it| it.static_keys())
            .any(|(_, keys, _)| !keys.is_optional)
        {
            return Fallback::Keys;
        }
        let mut pods = self.pods_to_look_at();
        pods.retain(|(_, pod)| pod.node.is_some() || pod.wiring.platform == Some(Platform::Fargate));
        let each: Vec<_> = pods.iter().map(|(_, pod)| self.fallback_of(pod)).collect();
        let unknown = each.iter().find(|it| matches!(it, Fallback::Unknown(_)));
        let common = each.first().filter(|first| each.iter().all(|it| it == *first));
        unknown.or(common).cloned().unwrap_or(Fallback::Unknown(None))
    }

    fn fallback_of(&self, pod: &Workload) -> Fallback {
        let node = pod.node.as_deref().unwrap_or_default();
        if pod.wiring.platform == Some(Platform::Fargate) || node.starts_with("fargate-") {
            return Fallback::Nothing(NoMetadata::Fargate);
        }
        self.want(Want::Machine(node.to_owned()));
        let listed = self.rules.observation.nodes.0.machines.get(node);
        let Some(machine) = listed.and_then(|it| it.seen().next()) else {
            return Fallback::Unknown(None);
        };
        let has_host_network = pod.run_state.as_ref().is_some_and(|it| it.has_host_network);
        let class = self.class_of(machine);
        let node_role = || Fallback::NodeRole(self.role_of_node(machine, class));
        match class {
            _ if machine.platform == Platform::Fargate => Fallback::Nothing(NoMetadata::Fargate),
            _ if machine.is_hybrid => Fallback::Nothing(NoMetadata::Hybrid),
            _ if machine.platform == Platform::AutoMode && !has_host_network => Fallback::Nothing(NoMetadata::AutoMode),
            Some(class) => match class.metadata_reach {
                MetadataReach::AllPods => node_role(),
                MetadataReach::HostNetwork if has_host_network => node_role(),
                MetadataReach::HostNetwork | MetadataReach::NoPod => {
                    Fallback::Nothing(NoMetadata::Class(class.name.clone()))
                }
            },
            None if has_host_network && machine.instance.is_some() => node_role(),
            None => Fallback::Unknown(machine.instance.clone()),
        }
    }

    fn class_of(&self, machine: &Machine) -> Option<&'a NodeClass> {
        let name = machine.class.as_ref()?;
        self.want(Want::NodeClasses);
        let mut classes = self.rules.observation.nodes.0.classes.iter().flat_map(Listing::seen);
        classes.find(|it| it.name == *name && it.is_auto_mode == (machine.platform == Platform::AutoMode))
    }

    fn role_of_node(&self, machine: &Machine, class: Option<&NodeClass>) -> Option<RoleArn> {
        if self.diagnoser.further.lacks_aws {
            return None;
        }
        let (known, home) = (&self.rules.observation.nodes.0, &self.diagnoser.inventory.home);
        if let Some(name) = class.and_then(|it| it.role.as_ref()) {
            let arn = home.id.role_meant_by(name)?;
            return Some(home.role(&arn.key()).present().map_or(arn, |it| it.arn.clone()));
        }
        if let Some(profile) = class.and_then(|it| it.instance_profile.as_ref()) {
            self.want(Want::InstanceProfile(profile.clone()));
            return known.instance_profiles.get(profile)?.present().cloned();
        }
        let group = machine.group.as_ref()?;
        self.want(Want::NodeGroup(group.clone()));
        Some(known.groups.get(group)?.present()?.role.clone())
    }
}
