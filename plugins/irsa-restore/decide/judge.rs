//! The status of one ServiceAccount, and the smallest write that fixes it.

use std::collections::BTreeMap;

use common::arn::RoleArn;
use common::chain::{self, Chain, Fault, Link, Question};
use common::inventory::{Lookup, Namespace, ServiceAccount};
use common::service_account::{AUDIENCE_ANNOTATION, ROLE_ANNOTATION, ServiceAccountName};

use super::wanted::Candidate;
use super::{Judgement, MANAGED_BY, Metadata, Observation, Owner, Reason, Request, Source, Status, Wanted, Write};

/// `live` is given apart from the observation, so that `apply` can judge again after a conflict.
pub fn judge(
    request: &Request,
    observation: &Observation,
    wanted: &Wanted,
    live: Option<&ServiceAccount>,
) -> Judgement {
    let current_role = current_role(observation, wanted, live);
    // Among several roles, the one in use is the one that was meant.
    let candidate = match wanted.roles.as_slice() {
        [only] => Some(only),
        several => several
            .iter()
            .find(|it| current_role.is_some_and(|current| names(current, &it.arn))),
    };
    let role = candidate.map(|candidate| exact_arn(observation, candidate, current_role));
    let chain = role.as_ref().map(|role| {
        let declared = wanted.metadata.annotations.get(AUDIENCE_ANNOTATION).map(String::as_str);
        let question = Question::about(&wanted.name)
            .with_role(role)
            .with_audience(declared.or_else(|| live?.audience()));
        chain::follow(&observation.inventory, &observation.cluster, question)
    });
    let case = Case {
        request,
        observation,
        wanted,
        live,
        current_role,
        candidate,
        chain: chain.as_ref(),
    };
    let (status, reason, write) = case.status(role.as_ref());
    let dead_stack = wanted.dead_stack.as_ref().map(|stack| stack.name.clone());
    Judgement {
        status,
        reason,
        role,
        stack: candidate.and_then(|candidate| candidate.stack.clone()).or(dead_stack),
        current_role: current_role.map(str::to_owned),
        owner: live.and_then(Owner::of),
        unchecked: chain.as_ref().is_some_and(Chain::role_is_unreadable),
        write,
    }
}

fn current_role<'a>(
    observation: &'a Observation,
    wanted: &Wanted,
    live: Option<&'a ServiceAccount>,
) -> Option<&'a str> {
    let mapped = match wanted.source {
        Source::TrustPolicy => observation
            .cluster
            .webhook
            .whole()
            .and_then(|map| map.role_of(&wanted.name)),
        Source::Stack | Source::File => None,
    };
    live.and_then(ServiceAccount::role).or(mapped)
}

/// IAM's spelling, where IAM was asked.
fn exact_arn(observation: &Observation, candidate: &Candidate, current_role: Option<&str>) -> RoleArn {
    if let Some(role) = observation.inventory.role(&candidate.arn).present() {
        return role.arn.clone();
    }
    // People write attachRoleARN without its path. Only IAM's word takes a path off a live annotation.
    let may_lack_its_path = candidate.stack.is_none() && !candidate.arn.has_path();
    match current_role.and_then(RoleArn::parse) {
        Some(live) if may_lack_its_path && live.has_path() && live.same_role(&candidate.arn) => live,
        _ => candidate.arn.clone(),
    }
}

fn names(annotation: &str, role: &RoleArn) -> bool {
    role.account()
        .role_meant_by(annotation)
        .is_some_and(|meant| meant.same_role(role))
}

struct Case<'a> {
    request: &'a Request,
    observation: &'a Observation,
    wanted: &'a Wanted,
    live: Option<&'a ServiceAccount>,
    current_role: Option<&'a str>,
    candidate: Option<&'a Candidate>,
    /// To the candidate's role.
    chain: Option<&'a Chain>,
}

impl Case<'_> {
    fn status(&self, role: Option<&RoleArn>) -> (Status, Option<Reason>, Option<Write>) {
        if let Some(reason) = self.skipped() {
            return (Status::Skipped, Some(reason), None);
        }
        let (status, write) = match self.usable(role) {
            Ok(role) => self.repair(role),
            Err(reason) => return (Status::Blocked, Some(reason), None),
        };
        match self.unconfirmed() {
            Some(reason) if write.is_some() => (Status::Blocked, Some(reason), None),
            _ => (status, None, write),
        }
    }

    fn skipped(&self) -> Option<Reason> {
        let association = self
            .observation
            .cluster
            .associations
            .find(|it| it.service_account == self.wanted.name);
        let associated = association.present().is_some();
        if self.wanted.role_only {
            Some(Reason::RoleOnly)
        } else if associated && self.live.and_then(ServiceAccount::role).is_none() {
            Some(Reason::PodIdentity)
        } else {
            (self.request.existing_only && self.live.is_none()).then_some(Reason::ExistingOnly)
        }
    }

    fn usable<'a>(&self, role: Option<&'a RoleArn>) -> Result<&'a RoleArn, Reason> {
        let Wanted {
            name,
            roles,
            dead_stack,
            ..
        } = self.wanted;
        if ServiceAccountName::new(&name.namespace, &name.name).is_none() {
            return Err(Reason::BadTag);
        }
        let role = role.ok_or_else(|| match dead_stack {
            _ if roles.len() > 1 => Reason::Ambiguous(roles.iter().map(|it| it.arn.clone()).collect()),
            Some(stack) => Reason::StackUnusable(stack.status.clone()),
            None => Reason::NoStack,
        })?;
        self.check_role()?;
        match self.namespace() {
            Lookup::Absent if self.live.is_none() && !self.request.may_create_namespace(name) => {
                Err(Reason::NamespaceMissing)
            }
            Lookup::Present(namespace) if namespace.is_terminating => Err(Reason::NamespaceTerminating),
            _ => Ok(role),
        }
    }

    /// What cannot be read or judged does not block.
    fn check_role(&self) -> Result<(), Reason> {
        let Some(chain) = self.chain else { return Ok(()) };
        let is_confirmed = chain.role == Link::Holds;
        if let Some(status) = self
            .candidate
            .and_then(|it| it.doubtful.clone())
            .filter(|_| !is_confirmed)
        {
            return Err(Reason::StackUnusable(status));
        }
        match chain.role_fault() {
            Some(Fault::RoleMissing) => Err(Reason::RoleMissing),
            Some(Fault::ProviderMissing(issuer)) if is_confirmed => Err(Reason::ProviderMissing(issuer.clone())),
            Some(Fault::Untrusted(refusal)) => Err(Reason::Untrusted(refusal.clone())),
            _ => Ok(()),
        }
    }

    fn namespace(&self) -> Lookup<'_, Namespace> {
        self.observation.cluster.namespaces.get(&self.wanted.name.namespace)
    }

    fn repair(&self, role: &RoleArn) -> (Status, Option<Write>) {
        let mut metadata = self.wanted.metadata_with(role);
        let conflict = self.current_role.is_some_and(|current| !names(current, role));
        if conflict && !self.request.override_existing {
            return (Status::Conflict, None);
        }
        let Some(live) = self.live else {
            // eksctl deletes only ServiceAccounts with this label.
            if self.wanted.source != Source::TrustPolicy {
                metadata.labels.insert(MANAGED_BY.to_owned(), "eksctl".to_owned());
            }
            let status = if conflict { Status::Conflict } else { Status::Missing };
            return (
                status,
                Some(Write::Create {
                    metadata,
                    with_namespace: self.namespace().is_absent(),
                }),
            );
        };
        let keep_differing = |wanted: &mut BTreeMap<String, String>, live: &BTreeMap<String, String>| {
            wanted.retain(|key, value| live.get(key) != Some(value));
        };
        keep_differing(&mut metadata.labels, &live.labels);
        keep_differing(&mut metadata.annotations, &live.annotations);
        if self.current_role == Some(&role.to_string()) {
            metadata.annotations.remove(ROLE_ANNOTATION);
        }
        let status = match self.current_role {
            None => Status::Unannotated,
            Some(_) if conflict => Status::Conflict,
            Some(_) if metadata == Metadata::default() => return (Status::Ok, None),
            Some(_) => Status::Drifted,
        };
        (
            status,
            Some(Write::Patch {
                metadata,
                resource_version: live.resource_version.clone(),
            }),
        )
    }

    /// A forgotten role may be a powerful one, so a trust policy alone is no reason to write.
    fn unconfirmed(&self) -> Option<Reason> {
        if self.wanted.source != Source::TrustPolicy {
            None
        } else if self.request.name.is_none() && !self.request.filter.has_include() {
            Some(Reason::Unconfirmed)
        } else {
            let may_be_mapped = !self.observation.cluster.webhook.is_whole() && self.current_role.is_none();
            (may_be_mapped && !self.request.override_existing).then_some(Reason::MappingUnread)
        }
    }
}

impl Wanted {
    /// Without `managed-by`: setting that label on an existing object would take it over.
    pub fn metadata_with(&self, role: &RoleArn) -> Metadata {
        let mut metadata = self.metadata.clone();
        metadata.labels.remove(MANAGED_BY);
        metadata
            .annotations
            .insert(ROLE_ANNOTATION.to_owned(), role.to_string());
        metadata
    }
}
