//! The status of one ServiceAccount, and the smallest write that mends it.

use std::collections::BTreeMap;

use common::arn::RoleArn;
use common::aws::iam::Role;
use common::kubernetes::accounts::{Namespace, ServiceAccount};
use common::observed::Observed;
use common::service_account::{AUDIENCE_ANNOTATION, ROLE_ANNOTATION, ServiceAccountName};
use common::trust::{Answer, Token};

use super::wanted::Candidate;
use super::{Judgement, MANAGED_BY, Metadata, Observation, Owner, Reason, Request, Source, Status, Wanted, Write};

/// `live` is given apart from the observation, so that `apply` can judge again after a conflict.
pub fn judge(
    request: &Request,
    observation: &Observation,
    wanted: &Wanted,
    live: Option<&ServiceAccount>,
) -> Judgement {
    let mapped = observation.webhook.as_ref().ok().filter(|_| wanted.source == Source::TrustPolicy);
    let current_role = live.and_then(ServiceAccount::role).or_else(|| mapped?.role_of(&wanted.name));
    // Among several roles, the one in use is the one that was meant.
    let candidate = match wanted.roles.as_slice() {
        [only] => Some(only),
        several => several.iter().find(|it| current_role.is_some_and(|current| names(current, &it.arn))),
    };
    let in_iam = candidate.and_then(|candidate| observation.roles.get(&candidate.arn.key()));
    let case = Case { request, observation, wanted, live, current_role, candidate, in_iam };
    // People write attachRoleARN without its path. Only IAM's word takes a path off a live annotation.
    let pathless = candidate.filter(|it| it.stack.is_none() && !it.arn.has_path());
    let fuller = current_role
        .and_then(RoleArn::parse)
        .filter(|arn| arn.has_path() && pathless.is_some_and(|it| it.arn.same_role(arn)));
    let role =
        in_iam.and_then(Observed::present).map(|role| &role.arn).or(fuller.as_ref()).or(candidate.map(|it| &it.arn));
    let (status, reason, write) = match (case.skipped(), case.usable(role)) {
        (Some(reason), _) => (Status::Skipped, Some(reason), None),
        (None, Err(reason)) => (Status::Blocked, Some(reason), None),
        (None, Ok(role)) => match (case.repair(role), case.unconfirmed()) {
            ((_, Some(_)), Some(reason)) => (Status::Blocked, Some(reason), None),
            ((status, write), _) => (status, None, write),
        },
    };
    let providers_unread = matches!(observation.providers, Some(Err(_)));
    Judgement {
        status,
        reason,
        role: role.cloned(),
        stack: candidate.and_then(|it| it.stack.clone()).or_else(|| Some(wanted.dead_stack.clone()?.0)),
        current_role: current_role.map(str::to_owned),
        owner: live.and_then(Owner::of),
        unchecked: in_iam.is_some_and(|role| role.failure().is_some() || providers_unread),
        write,
    }
}

fn names(annotation: &str, role: &RoleArn) -> bool {
    role.account().role_meant_by(annotation).is_some_and(|meant| meant.same_role(role))
}

struct Case<'a> {
    request: &'a Request,
    observation: &'a Observation,
    wanted: &'a Wanted,
    live: Option<&'a ServiceAccount>,
    current_role: Option<&'a str>,
    candidate: Option<&'a Candidate>,
    in_iam: Option<&'a Observed<Role>>,
}

impl Case<'_> {
    fn skipped(&self) -> Option<Reason> {
        let associated = self.observation.pod_identity.as_ref().is_ok_and(|all| all.contains(&self.wanted.name));
        if self.wanted.role_only {
            Some(Reason::RoleOnly)
        } else if associated && self.live.and_then(ServiceAccount::role).is_none() {
            Some(Reason::PodIdentity)
        } else {
            (self.request.existing_only && self.live.is_none()).then_some(Reason::ExistingOnly)
        }
    }

    fn usable<'a>(&self, role: Option<&'a RoleArn>) -> Result<&'a RoleArn, Reason> {
        let Wanted { name, roles, dead_stack, .. } = self.wanted;
        if ServiceAccountName::new(&name.namespace, &name.name).is_none() {
            return Err(Reason::BadTag);
        }
        let role = role.ok_or_else(|| match dead_stack {
            _ if roles.len() > 1 => Reason::Ambiguous(roles.iter().map(|it| it.arn.clone()).collect()),
            Some((_, status)) => Reason::StackUnusable { status: status.clone() },
            None => Reason::NoStack,
        })?;
        match (self.in_iam, self.candidate.and_then(|it| it.doubtful.clone())) {
            (Some(Observed::Present(role)), _) => self.check_trust(role)?,
            (_, Some(status)) => return Err(Reason::StackUnusable { status }),
            (Some(Observed::Absent), _) => return Err(Reason::RoleMissing),
            _ => {}
        }
        match self.namespace() {
            Some(None) if self.live.is_none() && !self.request.may_create_namespace(&self.wanted.name) => {
                Err(Reason::NamespaceMissing)
            }
            Some(Some(Namespace::Terminating)) => Err(Reason::NamespaceTerminating),
            _ => Ok(role),
        }
    }

    fn check_trust(&self, role: &Role) -> Result<(), Reason> {
        let Some(issuer) = &self.observation.issuer else { return Ok(()) };
        if let Some(Ok(providers)) = &self.observation.providers
            && providers.iter().all(|provider| provider.issuer != *issuer)
        {
            return Err(Reason::ProviderMissing(issuer.clone()));
        }
        let declared = self.wanted.metadata.annotations.get(AUDIENCE_ANNOTATION).map(String::as_str);
        let token = Token::injected(issuer, &self.wanted.name, declared.or_else(|| self.live?.audience()));
        match role.trust.admits(token) {
            Answer::Deny => Err(Reason::Untrusted { why: role.trust.refusal(token) }),
            Answer::Allow | Answer::CannotTell => Ok(()),
        }
    }

    /// The outer `None` is "could not be read".
    fn namespace(&self) -> Option<Option<Namespace>> {
        Some(self.observation.namespaces.as_ref().ok()?.get(&self.wanted.name.namespace).copied())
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
            return (status, Some(Write::Create { metadata, with_namespace: self.namespace() == Some(None) }));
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
        (status, Some(Write::Patch { metadata, resource_version: live.resource_version.clone() }))
    }

    /// A forgotten role may be a powerful one, so a trust policy alone is no reason to write.
    fn unconfirmed(&self) -> Option<Reason> {
        if self.wanted.source != Source::TrustPolicy {
            None
        } else if self.request.name.is_none() && !self.request.filter.has_include() {
            Some(Reason::Unconfirmed)
        } else {
            let may_be_mapped = self.observation.webhook.is_err() && self.current_role.is_none();
            (may_be_mapped && !self.request.override_existing).then_some(Reason::MappingUnread)
        }
    }
}

impl Wanted {
    /// Without `managed-by`: setting that label on an existing object would take it over.
    pub fn metadata_with(&self, role: &RoleArn) -> Metadata {
        let mut metadata = self.metadata.clone();
        metadata.labels.remove(MANAGED_BY);
        metadata.annotations.insert(ROLE_ANNOTATION.to_owned(), role.to_string());
        metadata
    }
}
