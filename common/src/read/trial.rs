//! A workload's next pod, as a server-side dry run, and the events that say why real ones are refused.

use k8s_openapi::api::core::v1::Event;

use super::ClusterReader;
use crate::diagnosis::{TrialPod, TrialRequest};
use crate::inventory::{Collection, Listing, Workload};
use crate::kubernetes::list::Query;
use crate::observed::{Failure, Kind, Observed};
use crate::write::ClusterWriter;

const EVENTS: Collection = Collection::of::<Event>();

/// A controller's report that a pod was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodRefusal {
    /// The event's version, which changes each time that it is reported again.
    pub version: String,
    pub words: String,
}

impl ClusterReader {
    /// Nothing is stored. `None` if the workload is gone.
    pub async fn try_pod(&self, request: &TrialRequest) -> Option<TrialPod> {
        match self.object(request.kind, &request.namespace, &request.name).await {
            Observed::Present(controller) => Some(self.try_pod_of(request, controller).await),
            Observed::Absent => None,
            Observed::Unreadable(failure) => Some(TrialPod::NoAnswer(failure)),
        }
    }

    /// The same for a workload that has just been read.
    pub async fn try_pod_of(&self, request: &TrialRequest, mut controller: serde_json::Value) -> TrialPod {
        if let (Some(name), Some(spec)) = (
            &request.run_as,
            controller
                .pointer_mut("/spec/template/spec")
                .and_then(|it| it.as_object_mut()),
        ) {
            spec.insert("serviceAccountName".to_owned(), name.as_str().into());
            spec.remove("serviceAccount");
        }
        let template = match Workload::from_json(request.kind, &controller) {
            Ok(template) => template.into(),
            Err(failure) => return TrialPod::NoAnswer(failure),
        };
        match ClusterWriter::new(self, "irsa-trial")
            .trial_pod(request.kind, &controller)
            .await
        {
            Ok(pod) => TrialPod::Admitted {
                template,
                pod: pod.into(),
            },
            Err(failure) => failed_trial(failure),
        }
    }

    /// A StatefulSet and a DaemonSet have no condition for this.
    pub async fn pod_refusals(&self, workload: &TrialRequest) -> Listing<Vec<PodRefusal>> {
        let TrialRequest {
            kind, namespace, name, ..
        } = workload;
        let selector = format!(
            "reason=FailedCreate,involvedObject.kind={},involvedObject.name={name}",
            kind.kind
        );
        let refusal = |event: Event, _| PodRefusal {
            version: event.metadata.resource_version.unwrap_or_default(),
            words: event.message.unwrap_or_default(),
        };
        self.list(Query::new(EVENTS, Some(namespace), Some(&selector)), refusal)
            .await
    }
}

/// The API server has only words for the two cases that are about a webhook.
fn failed_trial(failure: Failure) -> TrialPod {
    match failure.kind {
        Kind::Denied => TrialPod::NotPossible(failure),
        _ if failure.message.contains("does not support dry run") => TrialPod::NotPossible(failure),
        // A webhook that must be asked, and is down, gives a 500. That stops real pods too.
        Kind::Unavailable if failure.message.contains("webhook") => TrialPod::Refused(failure.message),
        Kind::Unavailable | Kind::Throttled | Kind::Credentials | Kind::Timeout => TrialPod::NoAnswer(failure),
        Kind::NotFound | Kind::Conflict | Kind::Expired | Kind::Other => TrialPod::Refused(failure.message),
    }
}
