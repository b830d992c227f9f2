//! The ConfigMap of a pod identity webhook that the cluster's owner runs.

use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;

use super::ClusterReader;
use crate::inventory::{Collection, Listing, SYSTEM_NAMESPACE, WebhookMap};
use crate::kubernetes::list::Query;
use crate::observed::{Failure, Read};

const CONFIGURATIONS: Collection = Collection::of::<MutatingWebhookConfiguration>();

pub struct OwnWebhookMap {
    pub roles: Listing<WebhookMap>,
    /// Under the same keys.
    pub audiences: WebhookMap,
    /// Why it is not known where the webhook runs. The ConfigMap of any namespace then counts.
    pub unplaced: Option<Failure>,
}

impl ClusterReader {
    /// The webhook reads the ConfigMap of its own namespace alone, and any tenant can make one of the same name.
    pub async fn own_webhook_map(&self) -> OwnWebhookMap {
        let mut own = OwnWebhookMap {
            roles: Listing::NotRead,
            audiences: WebhookMap::default(),
            unplaced: None,
        };
        let mut entries = match self.kube.webhook_entries().await {
            Ok(entries) => entries,
            Err(failure) => {
                return OwnWebhookMap {
                    roles: Listing::Unreadable(failure),
                    ..own
                };
            }
        };
        if entries.iter().any(|it| it.namespace != SYSTEM_NAMESPACE) {
            match self.namespaces_of_webhook().await {
                Ok(found) if found.is_empty() => entries.retain(|it| it.namespace == SYSTEM_NAMESPACE),
                Ok(found) => entries.retain(|it| found.contains(&it.namespace)),
                Err(failure) => own.unplaced = Some(failure),
            }
            entries.sort_by_key(|it| it.namespace != SYSTEM_NAMESPACE);
        }
        let audiences = entries
            .iter()
            .filter_map(|it| Some((it.key.clone(), it.audience.clone()?)));
        own.audiences = WebhookMap(audiences.collect());
        own.roles = Listing::Whole(WebhookMap(entries.into_iter().map(|it| (it.key, it.role)).collect()));
        own
    }

    async fn namespaces_of_webhook(&self) -> Read<Vec<String>> {
        let namespaces = |configuration: MutatingWebhookConfiguration| {
            let hooks = configuration.webhooks.into_iter().flatten();
            let ours = hooks.filter(|it| it.name.contains("pod-identity") || it.name.contains("iam-for-pods"));
            Ok(Some(
                ours.filter_map(|it| Some(it.client_config.service?.namespace))
                    .collect::<Vec<_>>(),
            ))
        };
        Ok(self
            .kube
            .list_pages(Query::new(CONFIGURATIONS, None, None), namespaces)
            .await?
            .concat())
    }
}
