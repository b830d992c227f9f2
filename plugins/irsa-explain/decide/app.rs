//! The last link: whether the pods run, and the AWS errors in their logs, in their events, or in a pasted text.

use common::diagnosis::WorkloadPods;
use common::inventory::{ContainerState, Listing, PodState, Workload};
use common::read::LogSource;
use common::report::by_cause;
use jiff::Timestamp;

use super::case::Case;
use super::{Logs, Want};
use crate::symptoms::LoggedError;

/// Of one target.
const MOST_PODS: usize = 3;

/// What is known of the running app, apart from its errors.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AppState {
    /// The kubelet's words for the pods that are not well, each with their number.
    pub troubles: Vec<(String, usize)>,
    /// A container has started, and is not ready.
    pub is_failing: bool,
    /// Of how many pods a log was read.
    pub pods_read: usize,
    pub are_logs_skipped: bool,
    pub has_unread_log: bool,
    /// A log had more lines than were read.
    pub lacks_oldest: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Log { pod: String, container: String },
    Event(String),
    Pasted,
}

/// Alike errors, in the words of the one that weighs most.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symptom {
    pub source: Source,
    pub text: String,
    pub last_seen: Option<Timestamp>,
    pub count: usize,
}

/// An error, and where it was seen.
#[derive(Clone)]
pub(super) struct Sighting<'a> {
    pub error: LoggedError,
    pub source: Source,
    /// It was pasted, or its container is not ready.
    pub is_pressing: bool,
    /// A pasted error is of them all.
    pub workloads: Vec<&'a WorkloadPods<'a>>,
    pub pod: Option<&'a Workload>,
}

impl Sighting<'_> {
    pub fn container(&self) -> Option<&str> {
        match &self.source {
            Source::Log { container, .. } => Some(container),
            Source::Event(_) | Source::Pasted => None,
        }
    }

    /// The kubelet, a storage driver or a sidecar without the role may sign in as the node, and rightly so.
    pub fn is_of_bystander(&self) -> bool {
        match &self.source {
            Source::Log { container, .. } => self.pod.is_some_and(|pod| !pod.gives_a_role_to(container)),
            Source::Event(_) => true,
            Source::Pasted => false,
        }
    }

    pub fn symptom(&self) -> Symptom {
        Symptom {
            source: self.source.clone(),
            text: self.error.text.clone(),
            last_seen: self.error.last_seen,
            count: self.error.count,
        }
    }

    fn is_like(&self, other: &Self) -> bool {
        let sort = |it: &Self| (it.source == Source::Pasted, it.is_of_bystander());
        sort(self) == sort(other) && self.error.cause.is_like(&other.error.cause)
    }

    fn merge(&mut self, mut other: Self) {
        if (other.is_pressing, other.error.last_seen) > (self.is_pressing, self.error.last_seen) {
            std::mem::swap(self, &mut other);
        }
        self.error.count += other.error.count;
        self.error.last_seen = self.error.last_seen.max(other.error.last_seen);
        self.error.sdk = self.error.sdk.or(other.error.sdk);
        self.workloads.extend(other.workloads);
    }
}

impl<'a> Case<'a> {
    pub(super) fn check_app(&mut self) {
        let request = self.rules.request;
        let is_looked_at = self.is_target() || (request.logs == Logs::AskedFor && !self.diagnosis.routes.is_empty());
        if !is_looked_at {
            return;
        }
        let mut state = self.state_of_pods();
        let mut sightings = self.pasted_errors();
        state.are_logs_skipped = request.logs == Logs::Skipped;
        if !state.are_logs_skipped {
            for (workload, pod) in self.pods_to_look_at() {
                sightings.extend(self.logged_errors(workload, pod, &mut state));
                sightings.extend(self.errors_in_events(workload, pod));
            }
        }
        self.app = Some(state);

        let mut distinct: Vec<Sighting<'a>> = Vec::new();
        for sighting in sightings {
            match distinct.iter_mut().find(|known| known.is_like(&sighting)) {
                Some(known) => known.merge(sighting),
                None => distinct.push(sighting),
            }
        }
        self.report_errors(distinct);
    }

    /// A few of a target's pods, or in a sweep one of each workload that has a role. Those that fail come first.
    pub(super) fn pods_to_look_at(&self) -> Vec<(&'a WorkloadPods<'a>, &'a Workload)> {
        let diagnosis = self.diagnosis;
        let mut pods = Vec::new();
        for workload in diagnosis
            .workloads
            .iter()
            .filter(|it| self.is_target() || diagnosis.routes_of(it).next().is_some())
        {
            let mut its_pods: Vec<_> = workload.pods.iter().map(|it| it.pod).collect();
            its_pods.sort_by_key(|pod| urgency(pod));
            its_pods.truncate(if self.is_target() { MOST_PODS } else { 1 });
            pods.extend(
                its_pods
                    .into_iter()
                    .enumerate()
                    .map(|(place, pod)| (place, workload, pod)),
            );
        }
        // Where all are well, each workload gets its turn.
        pods.sort_by_key(|(place, _, pod)| (urgency(pod), *place));
        let most = if self.is_target() { MOST_PODS } else { usize::MAX };
        pods.into_iter()
            .take(most)
            .map(|(_, workload, pod)| (workload, pod))
            .collect()
    }

    fn state_of_pods(&self) -> AppState {
        let pods = || self.diagnosis.workloads.iter().flat_map(|it| &it.pods).map(|it| it.pod);
        let troubles = by_cause(pods().filter_map(|pod| Some((trouble_of(pod.run_state.as_ref()?)?, ()))));
        AppState {
            troubles: troubles.into_iter().map(|(words, pods)| (words, pods.len())).collect(),
            is_failing: pods().flat_map(containers).any(is_failing),
            ..AppState::default()
        }
    }

    fn pasted_errors(&self) -> Vec<Sighting<'a>> {
        let (request, diagnosis) = (self.rules.request, self.diagnosis);
        // A text that names several roles has led to several ServiceAccounts.
        let is_of_another = |error: &LoggedError| {
            let caller = error
                .cause
                .caller_role()
                .filter(|it| request.selection.roles.contains(it));
            caller.is_some_and(|caller| request.selection.roles.len() > 1 && self.route_with(caller).is_none())
        };
        let sighting = |error: &LoggedError| Sighting {
            error: error.clone(),
            source: Source::Pasted,
            is_pressing: true,
            workloads: diagnosis.workloads.iter().collect(),
            pod: diagnosis
                .workloads
                .iter()
                .flat_map(|it| &it.pods)
                .map(|it| it.pod)
                .next(),
        };
        request
            .pasted
            .iter()
            .filter(|it| !is_of_another(it))
            .map(sighting)
            .collect()
    }

    fn logged_errors(
        &self,
        workload: &'a WorkloadPods<'a>,
        pod: &'a Workload,
        state: &mut AppState,
    ) -> Vec<Sighting<'a>> {
        let (mut sightings, mut was_read) = (Vec::new(), false);
        for container in containers(pod) {
            let runs = [(true, container.has_previous_run), (false, container.has_run)];
            for (is_previous, _) in runs.into_iter().filter(|(_, exists)| *exists) {
                let source = LogSource {
                    namespace: pod.namespace().to_owned(),
                    pod: pod.name.clone(),
                    container: container.name.clone(),
                    is_previous,
                };
                let log = self.rules.observation.app.0.logs.get(&source).and_then(Listing::whole);
                self.want(Want::Log(source));
                state.has_unread_log |= log.is_none_or(|it| it.interruption.is_some());
                state.lacks_oldest |= log.is_some_and(|it| it.lacks_oldest);
                was_read |= log.is_some();
                sightings.extend(log.into_iter().flat_map(|it| &it.errors).map(|error| Sighting {
                    error: error.clone(),
                    source: Source::Log {
                        pod: pod.name.clone(),
                        container: container.name.clone(),
                    },
                    is_pressing: !container.is_well,
                    workloads: vec![workload],
                    pod: Some(pod),
                }));
            }
        }
        state.pods_read += usize::from(was_read);
        sightings
    }

    fn errors_in_events(&self, workload: &'a WorkloadPods<'a>, pod: &'a Workload) -> Vec<Sighting<'a>> {
        let name = (pod.namespace().to_owned(), pod.name.clone());
        let events = self.rules.observation.app.0.events.get(&name);
        self.want(Want::Events(name));
        let each = events.into_iter().flat_map(Listing::seen).map(|it| Sighting {
            error: it.error.clone(),
            source: Source::Event(it.event.clone()),
            is_pressing: pod.run_state.as_deref().and_then(trouble_of).is_some(),
            workloads: vec![workload],
            pod: Some(pod),
        });
        each.collect()
    }
}

fn containers(pod: &Workload) -> impl Iterator<Item = &ContainerState> {
    pod.run_state.iter().flat_map(|it| &it.containers)
}

fn is_failing(container: &ContainerState) -> bool {
    !container.is_well && (container.has_run || container.has_previous_run)
}

/// The least comes first. A pod that has no node yet has nothing to tell.
fn urgency(pod: &Workload) -> impl Ord {
    let has_restarted = containers(pod).any(|it| it.has_previous_run);
    (
        !containers(pod).any(is_failing),
        pod.node.is_none(),
        pod.is_ready,
        !has_restarted,
    )
}

/// An init container comes first, and the others wait for it.
fn trouble_of(pod: &PodState) -> Option<String> {
    let container = pod.containers.iter().find(|it| !it.is_well);
    let words = container.and_then(|it| it.reason.clone()).or(pod.reason.clone());
    words.or(container.map(|_| "NotReady".to_owned()))
}
