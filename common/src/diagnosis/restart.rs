//! How a workload gets new pods, and whether replacing its pods could do harm.

use std::borrow::Cow;
use std::collections::BTreeSet;

use jiff::Timestamp;

use super::container::Credentials;
use super::pods::is_about_a_missing_service_account;
use super::routes::audience_of;
use super::workload::Forecast;
use super::{Diagnoser, Diagnosis, TrialPod, TrialRequest, Via, Want, WorkloadPods};
use crate::arn::RoleArn;
use crate::inventory::{Lookup, State, Workload};
use crate::observed::Failure;
use crate::pods::{Obstacle, Pod, ROLLABLE, Replacement, StalePods};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Renewal {
    /// A rollout is replacing the pods already.
    UnderWay,
    Roll,
    Paused,
    OneByOne(Obstacle, Replacement),
    /// A bare pod, a Job or a custom resource. Deleting its pods can lose work.
    ByHand,
}

/// A restart that a remedy would make.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Restart {
    /// `deployment/web`.
    pub reference: String,
    pub renewal: Renewal,
    /// Why its command must be commented out.
    pub hazard: Option<Trial>,
}

/// All that is needed to judge a trial pod of one workload.
#[derive(Clone, Debug)]
pub struct RestartStakes {
    pub request: TrialRequest,
    /// A pod has credentials that are not known to fail.
    pub has_role_to_lose: bool,
    /// No old pod goes until a new one is ready.
    pub keeps_old_pods: bool,
    /// A controller has acted on the workload, and so would on a restart.
    pub has_controller: bool,
    /// `None` where the trial can show only whether pods are admitted.
    expected: Option<(Option<super::webhook::Injection>, Option<super::Route>)>,
    pull_secrets: BTreeSet<String>,
    /// Those that a new pod is expected to have.
    next_pull_secrets: Vec<String>,
}

/// What would come of a restart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trial {
    Passed,
    /// The webhook did not act on the trial pod.
    GetsNoCredentials,
    /// With the server's words.
    Refused(String),
    LosesPullSecrets(Vec<String>),
    /// Pods would move from a role that works to this one, which is not known to have a policy.
    LosesRights(RoleArn),
    /// With the cause, unless the trial is still to be made, or the ServiceAccount is missing.
    NotPossible(Option<Failure>),
    NoAnswer(Failure),
}

/// What comes before a restart, in the same remedy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepBefore<'a> {
    None,
    /// It changes the ServiceAccount or the template's variables.
    GivesTheRole,
    /// It makes the workload run as this ServiceAccount.
    Switches(&'a str),
}

impl WorkloadPods<'_> {
    pub fn renewal_of(&self, pods: &[&Pod<'_>], now: Timestamp) -> Renewal {
        let stale = StalePods::new(self.group, pods.to_vec());
        let controller = self
            .group
            .controller
            .filter(|_| self.group.kind.is_some_and(|kind| ROLLABLE.contains(&kind)));
        match (controller, stale.obstacle()) {
            (None, _) => Renewal::ByHand,
            (Some(controller), _) if controller.state == State::Paused => Renewal::Paused,
            _ if self.has_moved_on() || (!pods.is_empty() && stale.are_being_replaced(now)) => Renewal::UnderWay,
            (_, Some(obstacle)) => Renewal::OneByOne(obstacle, stale.replacement()),
            (_, None) => Renewal::Roll,
        }
    }
}

impl Diagnoser<'_> {
    /// Asks for the trial, where the remedy would have a command that replaces pods.
    pub fn restart(
        &self,
        diagnosis: &Diagnosis<'_>,
        workload: &WorkloadPods<'_>,
        renewal: Renewal,
        before: StepBefore<'_>,
    ) -> Restart {
        let has_command = !matches!(renewal, Renewal::Paused | Renewal::ByHand) && !self.further.is_planned;
        let stakes = self.stakes(diagnosis, workload, before).filter(|_| has_command);
        let hazard = stakes.and_then(|stakes| {
            let trial = self.trial(&stakes);
            if !stakes.is_safe(&trial, matches!(renewal, Renewal::OneByOne(..))) {
                return Some(trial);
            }
            let is_at_stake = stakes.has_role_to_lose && before == StepBefore::None;
            is_at_stake
                .then(|| self.next_role_without_policies(diagnosis, workload))?
                .map(Trial::LosesRights)
        });
        Restart {
            reference: workload.group.reference.clone(),
            renewal,
            hazard,
        }
    }

    fn next_role_without_policies(&self, diagnosis: &Diagnosis<'_>, workload: &WorkloadPods<'_>) -> Option<RoleArn> {
        let next = diagnosis.binding.route()?.final_role()?;
        let has_another = |pod: &Workload| {
            let mut roles = pod
                .setup
                .containers
                .iter()
                .filter_map(|it| RoleArn::parse(it.role.text()?));
            roles.any(|held| !held.same_role(next))
        };
        let is_a_move = workload.pods.iter().any(|it| has_another(it.pod)) && self.inventory.account_of(next).is_some();
        (is_a_move && self.has_policies(next) != Some(true)).then(|| next.clone())
    }

    /// `None` while that is not known.
    pub fn has_policies(&self, role: &RoleArn) -> Option<bool> {
        self.want(Want::Policies(role.clone()));
        Lookup::from(self.further.has_policies.0.get(&role.key()))
            .present()
            .copied()
    }

    /// `None` for a workload that has no rollout.
    pub fn stakes(
        &self,
        diagnosis: &Diagnosis<'_>,
        workload: &WorkloadPods<'_>,
        before: StepBefore<'_>,
    ) -> Option<RestartStakes> {
        let (group, name) = (workload.group, diagnosis.name);
        let (kind, controller, rollout) = (group.kind?, group.controller?, group.rollout()?);
        let run_as = match before {
            StepBefore::Switches(other) => Some(other),
            // Admission refuses every pod of a missing ServiceAccount, and would say nothing else.
            StepBefore::GivesTheRole if diagnosis.live.is_absent() => Some("default"),
            StepBefore::GivesTheRole | StepBefore::None => None,
        };
        let next_account = match before {
            StepBefore::Switches(other) => self.live(&crate::service_account::ServiceAccountName {
                name: other.to_owned(),
                ..name.clone()
            }),
            StepBefore::GivesTheRole | StepBefore::None => diagnosis.live,
        };
        // Admission copies a ServiceAccount's pull secrets into a pod that has none.
        let next_pull_secrets = match next_account.present() {
            _ if !controller.pull_secrets.is_empty() => controller.pull_secrets.to_vec(),
            Some(account) => account.pull_secrets.to_vec(),
            None => self.workloads.inherited_pull_secrets(name),
        };
        // What only an earlier template had was taken away by whoever changed that.
        let current = group.pods.iter().filter(|pod| {
            !group.is_outdated(pod)
                || (controller.pull_secrets.is_empty() && pod.maker.is_some_and(|it| it.pull_secrets.is_empty()))
        });
        Some(RestartStakes {
            request: TrialRequest {
                kind,
                namespace: name.namespace.clone(),
                name: group.name.to_owned(),
                run_as: run_as.map(str::to_owned),
            },
            has_role_to_lose: !diagnosis.live.is_absent()
                && group.pods.iter().any(|it| self.may_work(diagnosis, it.pod)),
            has_controller: rollout.is_observed,
            keeps_old_pods: rollout.keeps_old_pods || group.pods.is_empty(),
            expected: (before == StepBefore::None)
                .then(|| (diagnosis.injection.clone(), diagnosis.binding.route().cloned())),
            pull_secrets: current.flat_map(|it| it.pod.pull_secrets.iter().cloned()).collect(),
            next_pull_secrets,
        })
    }

    /// Asks for the trial, and gives what is known of it so far.
    pub fn trial(&self, stakes: &RestartStakes) -> Trial {
        self.want(Want::Trial(stakes.request.clone()));
        stakes.judge(self.further.trials.0.get(&stakes.request))
    }

    fn may_work(&self, diagnosis: &Diagnosis<'_>, pod: &Workload) -> bool {
        pod.setup
            .containers
            .iter()
            .any(|container| match pod.setup.credentials_of(container) {
                Credentials::Role { role, token } => {
                    let held = self.route(Via::Pods, role, audience_of(token));
                    !held.is_malformed && !self.role_links(diagnosis.name, &held).fails()
                }
                Credentials::Agent => diagnosis.binding.is_pod_identity(),
                Credentials::HiddenRole => true,
                Credentials::None | Credentials::OwnEndpoint | Credentials::Broken(_) => false,
            })
    }
}

impl RestartStakes {
    /// For a restart whose ServiceAccount is still to be repaired.
    #[must_use]
    pub fn before_repair(self, is_missing: bool) -> Self {
        let run_as = is_missing.then(|| "default".to_owned());
        Self {
            request: TrialRequest { run_as, ..self.request },
            expected: None,
            ..self
        }
    }

    pub fn judge(&self, trial: Option<&TrialPod>) -> Trial {
        let next_pull_secrets = match trial {
            Some(TrialPod::Admitted { pod, .. }) if self.request.run_as.is_none() => &pod.pull_secrets[..],
            _ => &self.next_pull_secrets,
        };
        let lost: Vec<_> = self
            .pull_secrets
            .iter()
            .filter(|it| !next_pull_secrets.contains(it))
            .cloned()
            .collect();
        match trial {
            Some(TrialPod::Refused(words))
                if self.request.run_as.is_none() || !is_about_a_missing_service_account(words) =>
            {
                Trial::Refused(words.clone())
            }
            Some(TrialPod::NoAnswer(failure)) if lost.is_empty() => Trial::NoAnswer(failure.clone()),
            _ if !lost.is_empty() => Trial::LosesPullSecrets(lost),
            Some(TrialPod::Admitted { template, pod }) if self.is_let_down_by(template, pod) => {
                Trial::GetsNoCredentials
            }
            Some(TrialPod::Admitted { .. }) => Trial::Passed,
            Some(TrialPod::NotPossible(failure)) => Trial::NotPossible(Some(failure.clone())),
            Some(TrialPod::Refused(_) | TrialPod::NoAnswer(_)) | None => Trial::NotPossible(None),
        }
    }

    fn is_let_down_by(&self, template: &Workload, pod: &Workload) -> bool {
        let Some((injection, route)) = &self.expected else {
            return false;
        };
        let forecast = Forecast::new(Cow::Borrowed(&template.setup), injection.as_ref());
        let has_any = |it: Credentials<'_>| {
            matches!(
                it,
                Credentials::Role { .. } | Credentials::HiddenRole | Credentials::Agent
            )
        };
        let has_none = !pod
            .setup
            .containers
            .iter()
            .any(|it| has_any(pod.setup.credentials_of(it)));
        forecast.difference(&pod.setup, route.as_ref()).is_some() || (self.has_role_to_lose && has_none)
    }

    /// Whether a command that replaces the pods may be printed ready to run. `deletes_pods` is for one that deletes
    /// them itself.
    pub fn is_safe(&self, trial: &Trial, deletes_pods: bool) -> bool {
        match trial {
            Trial::Passed => true,
            Trial::NotPossible(_) | Trial::NoAnswer(_) => {
                self.keeps_old_pods && !deletes_pods && !self.has_role_to_lose
            }
            Trial::GetsNoCredentials | Trial::Refused(_) | Trial::LosesPullSecrets(_) | Trial::LosesRights(_) => false,
        }
    }
}

/// Why a restart is held back, as a clause. It is empty for one that passed.
impl std::fmt::Display for Trial {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Passed => Ok(()),
            Self::GetsNoCredentials => write!(f, "the webhook gave a trial pod no role"),
            Self::Refused(words) => write!(f, "a new pod would be refused: {words}"),
            Self::LosesPullSecrets(names) => write!(
                f,
                "new pods would lack the imagePullSecrets that its pods have: {}",
                names.join(", ")
            ),
            Self::LosesRights(role) => write!(
                f,
                "its pods have a role that works, and {} has no policy that could be seen",
                role.name()
            ),
            Self::NotPossible(_) | Self::NoAnswer(_) => write!(f, "no trial pod could show that new pods would work"),
        }
    }
}
