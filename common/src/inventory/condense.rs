//! Cuts a cluster down to who names which role, for a command that holds dozens of large ones.

use super::{Cluster, Listing, Mention, PODS, RoleVariable, ServiceAccount, Workload};
use crate::service_account::{AUDIENCE_ANNOTATION, ROLE_ANNOTATION};

impl Cluster {
    /// A ServiceAccount keeps its role and audience alone. A pod that only repeats that role is kept as a name:
    /// [`ServiceAccount::plain_pod`].
    pub fn condense(&mut self) {
        let Listing::Whole(accounts) = &mut self.service_accounts else {
            return;
        };
        accounts.values_mut().for_each(ServiceAccount::condense);
        // Off EKS, only pods show the webhook's audience.
        let is_eks = self
            .identity
            .issuer
            .as_ref()
            .is_some_and(|it| it.eks_region().is_some());
        let Some(Listing::Whole(pods)) = self.workloads.get_mut(&PODS).filter(|_| is_eks) else {
            return;
        };
        pods.retain(|pod| match accounts.get_mut(&pod.service_account) {
            Some(account)
                if account.brief.pod.is_none() && account.role().is_some_and(|role| only_repeats(pod, role)) =>
            {
                account.brief.pod = Some(pod.name.as_str().into());
                false
            }
            _ => true,
        });
        pods.shrink_to_fit();
    }
}

impl ServiceAccount {
    /// The name of a pod that runs as it and has its role. The cluster's listing of pods lacks that one.
    pub fn plain_pod(&self) -> Option<&str> {
        self.brief.pod.as_deref()
    }

    fn condense(&mut self) {
        let mut condensed = Self {
            created: self.created,
            ..Self::default()
        };
        condensed.brief.role = self.annotations.remove(ROLE_ANNOTATION).map(Into::into);
        condensed
            .annotations
            .extend(self.annotations.remove_entry(AUDIENCE_ANNOTATION));
        let is_news = |it: &Mention| !condensed.role().is_some_and(|role| it.is_just(role));
        condensed.mentions = std::mem::take(&mut self.mentions).into_iter().filter(is_news).collect();
        *self = condensed;
    }
}

fn only_repeats(pod: &Workload, role: &str) -> bool {
    let has_it = |variable: &RoleVariable| matches!(variable, RoleVariable::Value(text) if text == role);
    let variables = || pod.containers.iter().map(|it| &it.role);
    pod.state == super::State::Active
        && !pod.has_pod_identity
        && variables().any(has_it)
        && variables().all(|it| has_it(it) || *it == RoleVariable::Unset)
        && pod.mentions.iter().all(|it| it.is_just(role))
}
