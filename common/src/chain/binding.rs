//! Which role the webhook gives a ServiceAccount by IRSA.

use crate::arn::{Account, RoleArn};
use crate::inventory::{Cluster, ClusterIdentity};
use crate::service_account::ServiceAccountName;

/// As it was written. An annotation outranks the webhook's own ConfigMap, and there is no third place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NamedRole<'a> {
    Annotation(&'a str),
    WebhookMap(&'a str),
}

impl<'a> NamedRole<'a> {
    pub fn of(cluster: &'a Cluster, name: &ServiceAccountName) -> Option<Self> {
        let live = cluster.service_accounts.get(name).present();
        let annotated = live
            .and_then(|live| live.role_annotation())
            .filter(|text| !text.is_empty());
        annotated
            .map(Self::Annotation)
            .or_else(|| cluster.webhook.whole()?.role_of(name).map(Self::WebhookMap))
    }

    pub fn text(self) -> &'a str {
        let (Self::Annotation(text) | Self::WebhookMap(text)) = self;
        text
    }
}

/// The role that STS would be asked for. The webhook copies the text as it stands, so even a space spoils it.
///
/// Only a webhook that the cluster's owner runs can be set to complete a bare name.
pub fn role_in(text: &str, home: &Account, cluster: &ClusterIdentity) -> Option<RoleArn> {
    let is_eks = cluster.eks.is_some()
        || cluster
            .issuer
            .as_ref()
            .is_some_and(|issuer| issuer.eks_region().is_some());
    if !is_eks && !text.contains(':') && text == text.trim() {
        return home.role_meant_by(text);
    }
    let role = RoleArn::parse(text)?;
    let Account { partition, id } = role.account();
    let is_real = partition.starts_with("aws") && id.len() == 12 && id.bytes().all(|c| c.is_ascii_digit());
    (is_real && !role.path().contains(['{', '<'])).then_some(role)
}
