//! What the `-f` files say about one role.

use common::inventory::{Cluster, Purpose, SYSTEM_NAMESPACE, Stack};
use common::service_account::ServiceAccountName;

use super::case::{Case, subject};
use super::{Evidence, Subject};
use crate::declared::Declared;

/// eksctl makes roles for these in `kube-system` without their being in its file.
const NEVER_LISTED_BY_EKSCTL: [&str; 2] = ["aws-node", "vpc-resource-controller"];

impl Case<'_> {
    pub(super) fn declarations(&self) -> impl Iterator<Item = Evidence> {
        let files = self.request.files.iter().filter(|file| self.is_declared_in(file));
        files.map(|file| Evidence::Declared {
            file: file.file.clone(),
            subject: self.declared_subject(file),
        })
    }

    fn is_declared_in(&self, file: &Declared) -> bool {
        let arn = &self.role.arn;
        self.stack.is_some_and(|stack| lists_stack(file, stack))
            || self.is_listed_by_kops_tags(file)
            || self.trusts_one_listed_in(file)
            || file.role_names.iter().any(|name| name.eq_ignore_ascii_case(arn.name()))
            || file.roles.iter().any(|role| role.same_role(arn))
    }

    fn is_listed_by_kops_tags(&self, file: &Declared) -> bool {
        let Some(owner) = self
            .kops_owner()
            .filter(|owner| file.kops && owner.cluster == file.cluster)
        else {
            return false;
        };
        let as_tagged = |name: &ServiceAccountName| name.to_string().replace('*', "wildcard");
        file.service_accounts
            .iter()
            .any(|name| as_tagged(name) == as_tagged(&owner.service_account))
    }

    fn trusts_one_listed_in(&self, file: &Declared) -> bool {
        let clusters: Vec<_> = self
            .observation
            .clusters()
            .iter()
            .filter(|it| self.describes(file, it))
            .collect();
        let grants = self
            .grants
            .iter()
            .filter(|grant| clusters.iter().any(|it| it.identity.has_issuer(&grant.issuer)));
        grants
            .flat_map(|grant| &grant.named)
            .any(|name| file.service_accounts.contains(name))
    }

    /// The ServiceAccount that `restore` could give the role to, with this file.
    fn declared_subject(&self, file: &Declared) -> Option<Subject> {
        let cluster = self
            .observation
            .clusters()
            .iter()
            .find(|cluster| !file.kops && self.describes(file, cluster))?;
        let name = match self.stack {
            Some(stack) => stack.service_account()?,
            None => self.grants.iter().flat_map(|grant| &grant.named).next()?.clone(),
        };
        let is_an_entry = file.service_accounts.contains(&name) && name != Declared::karpenter();
        (is_an_entry || self.stack.is_none()).then(|| subject(cluster, &name))
    }

    fn describes(&self, file: &Declared, cluster: &Cluster) -> bool {
        let identity = &cluster.identity;
        if !file.kops {
            return identity.is_eks(&file.cluster, file.region.as_deref());
        }
        let is_self_hosted = identity
            .issuer
            .as_ref()
            .is_some_and(|issuer| issuer.eks_region().is_none());
        let is_tagged = self.kops_owner().is_some_and(|owner| owner.cluster == file.cluster);
        is_self_hosted && (is_tagged || identity.entry == file.cluster)
    }

    /// Whether a file would list the subject, if it should exist.
    pub(super) fn a_file_speaks_for(&self, subject: &Subject) -> bool {
        let Some(cluster) = self
            .observation
            .clusters()
            .iter()
            .find(|it| it.identity.context == subject.context)
        else {
            return false;
        };
        let name = &subject.service_account;
        let would_list = |file: &Declared| {
            name.namespace != SYSTEM_NAMESPACE || !(file.kops || NEVER_LISTED_BY_EKSCTL.contains(&name.name.as_str()))
        };
        self.request
            .files
            .iter()
            .any(|file| would_list(file) && self.describes(file, cluster))
    }
}

fn lists_stack(file: &Declared, stack: &Stack) -> bool {
    let is_its_cluster =
        !file.kops && stack.cluster == file.cluster && file.region.as_ref().is_none_or(|it| *it == stack.region);
    let is_listed = match &stack.purpose {
        Purpose::ServiceAccount(tag) => file.service_accounts.iter().any(|name| name.to_string() == *tag),
        Purpose::Addon(addon) => file.addons.contains(addon),
        _ => false,
    };
    // The tag of a migrated stack may be cut at the wrong hyphen, so the stack's name counts too.
    let is_associated = |tagged: ServiceAccountName| {
        file.associated
            .iter()
            .any(|name| *name == tagged || Stack::eksctl_name(&stack.cluster, name) == stack.name)
    };
    is_its_cluster && (is_listed || stack.pod_identity_account().is_some_and(is_associated))
}
