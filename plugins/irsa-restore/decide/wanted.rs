//! Which ServiceAccounts should exist, and which roles could be theirs.

use std::collections::BTreeMap;

use common::arn::RoleArn;
use common::inventory::{Phase, Purpose, Stack, StackStatus};
use common::service_account::ServiceAccountName;

use super::{Metadata, Observation, Request};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wanted {
    pub name: ServiceAccountName,
    pub source: Source,
    /// From the config file.
    pub metadata: Metadata,
    pub role_only: bool,
    pub roles: Vec<Candidate>,
    /// A stack of its own that yields no role.
    pub dead_stack: Option<Stack>,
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
    pub stack: Option<String>,
    /// The stack's status, if that leaves its output in doubt until IAM confirms the role.
    pub doubtful: Option<StackStatus>,
}

/// In order of namespace and name, narrowed as asked.
pub fn wanted(request: &Request, observation: &Observation) -> Vec<Wanted> {
    let mut stacked = BTreeMap::new();
    for stack in observation
        .inventory
        .home
        .stacks_seen()
        .filter(|stack| observation.cluster.identity.has_stack(stack))
    {
        if let Purpose::ServiceAccount(tag) = &stack.purpose {
            let (namespace, name) = tag.split_once('/').unwrap_or(("", tag));
            let name = ServiceAccountName {
                namespace: namespace.to_owned(),
                name: name.to_owned(),
            };
            stacked
                .entry(name.clone())
                .or_insert_with(|| Wanted::new(name, Source::Stack))
                .add(stack);
        }
    }
    let mut trusted = if request.from_trust_policies {
        from_trust_policies(observation)
    } else {
        BTreeMap::new()
    };
    trusted.retain(|name, _| !stacked.contains_key(name));
    let mut all = match &request.declared {
        None => stacked,
        Some(declared) => {
            let entries = declared.iter().map(|entry| {
                let mut wanted = Wanted::new(entry.name.clone(), Source::File);
                if let Some(arn) = entry.attach_role.clone() {
                    wanted.roles.push(Candidate {
                        arn,
                        stack: None,
                        doubtful: None,
                    });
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
                (
                    entry.name.clone(),
                    Wanted {
                        metadata,
                        role_only: entry.role_only,
                        ..wanted
                    },
                )
            });
            entries.collect()
        }
    };
    for (name, wanted) in trusted {
        all.entry(name).or_insert(wanted);
    }
    all.into_values()
        .filter(|wanted| request.covers(&wanted.name))
        .collect()
}

impl Request {
    pub fn may_create_namespace(&self, account: &ServiceAccountName) -> bool {
        self.create_namespace || self.declared.iter().flatten().any(|entry| entry.name == *account)
    }

    fn covers(&self, account: &ServiceAccountName) -> bool {
        self.namespace
            .as_ref()
            .is_none_or(|namespace| *namespace == account.namespace)
            && self.name.as_ref().is_none_or(|name| *name == account.name)
            && self.filter.admits(&account.to_string())
    }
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
        }
    }

    fn add(&mut self, stack: &Stack) {
        let settled = stack.status.phase() == Phase::Complete;
        let in_service = settled || stack.status.phase() == Phase::Changing;
        match stack.role().filter(|_| in_service) {
            Some(arn) if self.roles.iter().any(|known| known.arn.same_role(&arn)) => {}
            Some(arn) => self.roles.push(Candidate {
                arn,
                stack: Some(stack.name.clone()),
                doubtful: (!settled).then(|| stack.status.clone()),
            }),
            None => self.dead_stack = Some(stack.clone()),
        }
    }
}

fn from_trust_policies(observation: &Observation) -> BTreeMap<ServiceAccountName, Wanted> {
    let mut found = BTreeMap::new();
    for (_, role) in observation.inventory.home.roles.seen() {
        let grants = role.trust.grants().into_iter();
        let ours = grants.filter(|grant| observation.cluster.identity.has_issuer(&grant.issuer));
        for name in ours.flat_map(|grant| grant.named) {
            let wanted = found
                .entry(name.clone())
                .or_insert_with(|| Wanted::new(name, Source::TrustPolicy));
            if wanted.roles.iter().all(|known| known.arn != role.arn) {
                wanted.roles.push(Candidate {
                    arn: role.arn.clone(),
                    stack: None,
                    doubtful: None,
                });
            }
        }
    }
    found
        .values_mut()
        .for_each(|wanted| wanted.roles.sort_by(|a, b| a.arn.cmp(&b.arn)));
    found
}
