//! A workload's next pod, as a server-side dry run.

use super::ClusterReader;
use crate::diagnosis::{TrialPod, TrialRequest};
use crate::inventory::Workload;
use crate::observed::{Failure, Kind, Observed};
use crate::write::ClusterWriter;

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
