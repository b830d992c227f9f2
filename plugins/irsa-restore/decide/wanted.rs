//! Which ServiceAccounts should exist, and which roles could be theirs.

use std::collections::BTreeMap;
use std::sync::Arc;

use common::arn::RoleArn;
use common::diagnosis::Diagnoser;
use common::input::cluster_config::DeclaredAccount;
use common::inventory::{Phase, Purpose, Stack, StackStatus};
use common::service_account::{ROLE_ANNOTATION, ServiceAccountName};

use super::{MANAGED_BY, Metadata, Rules};

type ByName = BTreeMap<ServiceAccountName, Wanted>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wanted {
    pub name: ServiceAccountName,
    pub source: Source,
    /// From the config file.
    pub metadata: Metadata,
    pub role_only: bool,
    pub roles: Vec<Candidate>,
    /// A stack of its own that yields no role.
    pub dead_stack: Option<Arc<Stack>>,
    /// It has a stack for Pod Identity, and none for IRSA.
    pub is_for_pod_identity: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Stack,
    File,
    TrustPolicy,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    pub arn: RoleArn,
    pub stack: Option<Arc<Stack>>,
}

impl Candidate {
    /// The stack's status, if that leaves its output in doubt until IAM confirms the role.
    pub(super) fn doubt(&self) -> Option<&StackStatus> {
        Some(&self.stack.as_ref()?.status).filter(|status| status.phase() != Phase::Complete)
    }
}

impl Rules<'_> {
    /// In order of namespace and name, narrowed as asked.
    pub fn wanted(&self) -> Vec<Wanted> {
        let request = self.request;
        let mut stacked = from_stacks(&self.diagnoser);
        let mut trusted = if request.from_trust_policies {
            from_trust_policies(&self.diagnoser)
        } else {
            ByName::new()
        };
        trusted.retain(|name, _| stacked.get(name).is_none_or(|it| it.is_for_pod_identity));
        stacked.retain(|name, _| !trusted.contains_key(name));
        let mut all = match &request.declared {
            None => stacked,
            Some(entries) => {
                let declared = entries
                    .iter()
                    .map(|entry| from_entry(entry, &mut stacked, &mut trusted));
                declared.map(|wanted| (wanted.name.clone(), wanted)).collect()
            }
        };
        for (name, wanted) in trusted {
            all.entry(name).or_insert(wanted);
        }
        all.into_values()
            .filter(|wanted| request.covers(&wanted.name))
            .collect()
    }
}

fn from_stacks(diagnoser: &Diagnoser<'_>) -> ByName {
    let (mut irsa, mut pod_identity) = (ByName::new(), ByName::new());
    for stack in diagnoser.inventory.home.stacks_seen() {
        if !diagnoser.cluster.identity.has_stack(stack) {
            continue;
        }
        let (found, name) = if let Purpose::ServiceAccount(tag) = &stack.purpose {
            // A tag that is no `namespace/name` is reported, not dropped.
            let (namespace, name) = tag.split_once('/').unwrap_or(("", tag));
            (
                &mut irsa,
                ServiceAccountName {
                    namespace: namespace.to_owned(),
                    name: name.to_owned(),
                },
            )
        } else if let Some(subject) = diagnoser.subject_of(stack) {
            (&mut pod_identity, subject.name)
        } else {
            continue;
        };
        found
            .entry(name.clone())
            .or_insert_with(|| Wanted::new(name, Source::Stack))
            .add(stack);
    }
    for (name, wanted) in pod_identity {
        irsa.entry(name).or_insert(Wanted {
            is_for_pod_identity: true,
            ..wanted
        });
    }
    irsa
}

fn from_entry(entry: &DeclaredAccount, stacked: &mut ByName, trusted: &mut ByName) -> Wanted {
    let mut wanted = Wanted::new(entry.name.clone(), Source::File);
    if let Some(arn) = entry.attach_role.clone() {
        wanted.roles.push(Candidate { arn, stack: None });
    } else if let Some(stacked) = stacked.remove(&entry.name) {
        wanted = Wanted {
            source: Source::File,
            ..stacked
        };
    } else if let Some(trusted) = trusted.remove(&entry.name) {
        wanted = trusted;
    }
    let metadata = Metadata {
        labels: entry.labels.clone(),
        annotations: entry.annotations.clone(),
    };
    Wanted {
        metadata,
        role_only: entry.role_only,
        ..wanted
    }
}

fn from_trust_policies(diagnoser: &Diagnoser<'_>) -> ByName {
    let mut found = ByName::new();
    for (_, role) in diagnoser.inventory.home.roles.seen() {
        let grants = role.trust.grants().into_iter();
        let ours = grants.filter(|grant| diagnoser.cluster.identity.has_issuer(&grant.issuer));
        for name in ours.flat_map(|grant| grant.named) {
            let wanted = found
                .entry(name.clone())
                .or_insert_with(|| Wanted::new(name, Source::TrustPolicy));
            if wanted.roles.iter().all(|known| known.arn != role.arn) {
                wanted.roles.push(Candidate {
                    arn: role.arn.clone(),
                    stack: None,
                });
            }
        }
    }
    for wanted in found.values_mut() {
        wanted.roles.sort_by(|a, b| a.arn.cmp(&b.arn));
    }
    found
}

impl Wanted {
    fn new(name: ServiceAccountName, source: Source) -> Self {
        Self {
            name,
            source,
            metadata: Metadata::default(),
            role_only: false,
            roles: Vec::new(),
            dead_stack: None,
            is_for_pod_identity: false,
        }
    }

    fn add(&mut self, stack: &Stack) {
        let is_in_service = matches!(stack.status.phase(), Phase::Complete | Phase::Changing);
        match stack.role().filter(|_| is_in_service) {
            Some(arn) if self.roles.iter().any(|known| known.arn.same_role(&arn)) => {}
            Some(arn) => self.roles.push(Candidate {
                arn,
                stack: Some(stack.clone().into()),
            }),
            None => self.dead_stack = Some(stack.clone().into()),
        }
    }

    /// Without `managed-by`: setting that label on an existing object would take it over.
    pub fn metadata_with(&self, role: Option<&RoleArn>) -> Metadata {
        let mut metadata = self.metadata.clone();
        metadata.labels.remove(MANAGED_BY);
        match role {
            Some(role) => metadata
                .annotations
                .insert(ROLE_ANNOTATION.to_owned(), role.to_string()),
            None => metadata.annotations.remove(ROLE_ANNOTATION),
        };
        metadata
    }
}
