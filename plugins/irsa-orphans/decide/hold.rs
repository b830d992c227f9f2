//! Why an orphan is left alone.

use std::collections::BTreeSet;

use common::service_account::ServiceAccountName;
use jiff::Timestamp;
use serde::Serialize;

use super::case::Case;
use super::{Details, Evidence, Subject};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hold {
    KeepTag,
    System,
    RecentlyUsed,
    TooNew,
    ForeignStack,
    /// Something that was to be read, though the role does not point to it, could not be.
    Incomplete,
    NoOwner,
    Unconfirmed,
}

impl Hold {
    pub fn is_lifted_by_naming(self) -> bool {
        matches!(self, Self::NoOwner | Self::Unconfirmed)
    }
}

impl Case<'_> {
    pub(super) fn hold(&self, details: &Details, evidence: &BTreeSet<Evidence>, now: Timestamp) -> Option<Hold> {
        let since = now.checked_sub(self.request.unused_for).unwrap_or(Timestamp::MIN);
        let holder = self.observation.holders.get(&self.role.arn.key());
        let holds = [
            (Hold::KeepTag, details.is_kept()),
            (Hold::System, self.is_for_aws_node()),
            (Hold::RecentlyUsed, details.last_used.is_some_and(|used| used > since)),
            (Hold::TooNew, self.role.created > since),
            (Hold::ForeignStack, self.stack.is_none() && matches!(holder, Some(Ok(Some(_))))),
            (Hold::Incomplete, self.observation.blind_spots().next().is_some()),
            (Hold::NoOwner, self.stack.is_none() && details.kops().is_none()),
            (Hold::Unconfirmed, evidence.iter().any(|it| self.is_unconfirmed(it)) || self.is_awaited()),
        ];
        let named = self.request.names(self.role.arn.name());
        holds
            .into_iter()
            .find(|(hold, applies)| *applies && !(named && hold.is_lifted_by_naming()))
            .map(|(hold, _)| hold)
    }

    /// The ServiceAccount that its stack is for, and the index of the live cluster of that name.
    fn live_stacked_account(&self) -> Option<(usize, ServiceAccountName)> {
        let stack = self.stack?;
        self.observation
            .clusters
            .iter()
            .position(|cluster| cluster.identity.has_stack(stack))
            .zip(self.stacked_account())
    }

    fn is_for_aws_node(&self) -> bool {
        let is_aws_node =
            |account: &ServiceAccountName| account.namespace == "kube-system" && account.name == "aws-node";
        let mut live = self
            .grants
            .iter()
            .filter(|grant| self.observation.clusters.iter().any(|it| it.identity.issuer.same_cluster(&grant.issuer)));
        live.any(|grant| grant.named.iter().any(is_aws_node))
            || self.live_stacked_account().is_some_and(|(_, account)| is_aws_node(&account))
    }

    fn is_unconfirmed(&self, evidence: &Evidence) -> bool {
        match evidence {
            Evidence::AddonGone { .. } | Evidence::Superseded { exists: false, .. } => true,
            Evidence::AccountGone { subject, namespace_exists: true } | Evidence::Superseded { subject, .. } => {
                !self.is_described(subject)
            }
            _ => false,
        }
    }

    /// Whether a file speaks for the subject. A kOps manifest never lists what is in `kube-system`.
    fn is_described(&self, subject: &Subject) -> bool {
        let cluster = self.observation.clusters.iter().find(|cluster| cluster.identity.context == subject.context);
        let mut files =
            self.request.files.iter().filter(|file| !file.kops || subject.account.namespace != "kube-system");
        cluster.is_some_and(|cluster| files.any(|file| self.describes(file, cluster)))
    }

    /// After a rebuild the role trusts a dead issuer, while its ServiceAccount waits in the new cluster.
    fn is_awaited(&self) -> bool {
        let fate = self.live_stacked_account().and_then(|(cluster, account)| self.fate_of(cluster, &account));
        matches!(fate, Some(Evidence::Wanted { .. } | Evidence::Unannotated { .. } | Evidence::IndirectVariable { .. }))
    }
}
