//! The remedies that make an association, or see to the agent.

use std::collections::BTreeSet;

use common::arn::RoleArn;
use common::diagnosis::{AGENT, Agent, WaitingRole};
use common::inventory::{Association, EksName};
use common::report::{Command, Remedy, associations, remedies, restarts};

use super::remedies::{Cure, annotations};
use crate::decide::Candidate;

impl Cure<'_> {
    fn eks(&self) -> Option<&EksName> {
        self.wording.destinations.eks.as_ref()
    }

    fn association_with(&self, role: &RoleArn) -> Option<Command> {
        Some(remedies::create_association(
            self.destination,
            self.eks()?,
            &self.item.name,
            role,
        ))
    }

    /// For a role that may be the right one.
    pub(super) fn offer_association(&self, prose: &str, role: &RoleArn) -> Remedy {
        self.association_with(role)
            .map(|create| Remedy::saying(prose).offer(create))
            .unwrap_or_default()
    }

    pub(super) fn create_association(
        &self,
        roles: &[WaitingRole],
        by_irsa: Option<&Candidate>,
        agent: Agent,
        is_supported: bool,
    ) -> Remedy {
        let remedy = match roles {
            [only] if only.names_cluster && only.fault.is_none() && is_supported => {
                let install = self
                    .eks()
                    .filter(|_| agent == Agent::Missing)
                    .map(|eks| associations::install_agent(self.destination, eks));
                let first = install
                    .into_iter()
                    .flatten()
                    .chain(self.association_with(&only.role))
                    .collect();
                let restarts: Vec<_> = self
                    .finding
                    .workloads
                    .iter()
                    .filter_map(|it| it.restart.as_ref())
                    .filter(|_| self.wording.settings.request.files.is_none())
                    .collect();
                let lead =
                    Remedy::saying("Create the association. If Terraform or the like had made it, add it there too:");
                restarts::after_association(self.destination, &self.item.name.namespace, lead, first, &restarts)
            }
            _ if !is_supported => Remedy::saying(
                "Pod Identity does not work on Fargate or Windows, where its pods are. Give it its role by IRSA.",
            ),
            _ => roles.iter().fold(Remedy::new(), |remedy, it| {
                remedy.and(self.offer_association(
                    &format!(
                        "If {} is meant for it on this cluster, do this and run again:",
                        it.role.name()
                    ),
                    &it.role,
                ))
            }),
        };
        let annotate = by_irsa.map(|it| remedies::annotate(self.destination, &self.item.name, &annotations(it)));
        remedy.and(
            annotate
                .map(|it| {
                    Remedy::saying("The role trusts IRSA too. To use that in its place, do this and restart its pods:")
                        .offer(it)
                })
                .unwrap_or_default(),
        )
    }

    pub(super) fn move_association(&self, association: &Association) -> Remedy {
        let copy = self
            .eks()
            .and_then(|eks| associations::copy(self.destination, eks, &self.item.name, association));
        let remedy = Remedy::saying(format!(
            "If that role is meant for it, let the chart create {} and run as that.",
            association.service_account
        ));
        copy.into_iter().fold(remedy, |remedy, it| {
            remedy
                .comment("Or give this ServiceAccount the same association, and run this again:")
                .offer(it)
        })
    }

    pub(super) fn install_agent(&self) -> Remedy {
        let install = self.eks().map(|eks| associations::install_agent(self.destination, eks));
        Remedy::saying("Install it. Pods need no restart for that:").run_all(install.into_iter().flatten().take(1))
    }

    pub(super) fn look_at_agent(&self, nodes: &BTreeSet<String>) -> Remedy {
        let on_node = nodes.first().map(|node| format!("spec.nodeName={node}"));
        Remedy::saying(format!("The DaemonSet {AGENT} must tolerate the taints of the node. Hybrid nodes need a DaemonSet of their own, which the add-on has a setting for."))
            .comment("To see whether the node has an agent, and why it is not ready:")
            .offer(self.destination.kubectl("get pods -n kube-system -o wide").options("--field-selector", on_node))
    }
}
