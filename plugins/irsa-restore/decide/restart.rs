//! Which workloads need a restart, and which of those a rollout would really replace.

use common::diagnosis::{Diagnosis, FaultyPods, PodFault, Renewal, RestartStakes, StepBefore, Trial, WorkloadPods};
use common::inventory::{Collection, Lookup, SYSTEM_NAMESPACE, ServiceAccount};
use common::pods::{Obstacle, Replacement, StalePods};
use common::report::by_cause;
use common::service_account::ServiceAccountName;

use super::{Judgement, Rolled, Rules};

#[derive(Clone, Debug)]
pub struct Restart {
    /// `deployment/web`.
    pub reference: String,
    pub need: Need,
    /// Where `--restart` rolls it, or why it does not.
    pub roll: Result<Collection, NotRolled>,
    /// `None` for a workload that has no rollout.
    pub stakes: Option<RestartStakes>,
    /// For a remedy that deletes the pods that lack credentials.
    pub replacement: Replacement,
    /// Why that remedy must be commented out.
    pub hazard: Option<Trial>,
    /// If `apply` came to it.
    pub rolled: Option<Rolled>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Credentials,
    /// They were refused while the ServiceAccount was missing.
    Pods,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotRolled {
    /// A bare pod, a Job or a custom resource.
    Kind,
    TemplateUnread,
    Paused,
    RoleUnchecked,
    Obstacle(Obstacle),
    KubeSystem,
    NotAsked,
}

/// Why the look just before a restart held it back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Withheld {
    /// The ServiceAccount has lost its role again.
    RepairUndone,
    /// It is gone, paused, or runs as another ServiceAccount.
    WorkloadChanged,
    Trial(Trial),
}

impl Withheld {
    /// The user has asked for the restart, so it is held back only where harm is likely, or a read has failed.
    pub fn by(trial: &Trial, stakes: &RestartStakes) -> Option<Self> {
        let goes_ahead = match trial {
            Trial::Passed | Trial::NotPossible(_) => true,
            Trial::GetsNoCredentials => !stakes.has_role_to_lose,
            Trial::Refused(_) | Trial::LosesPullSecrets(_) | Trial::LosesRights(_) | Trial::NoAnswer(_) => false,
        };
        (!goes_ahead).then(|| Self::Trial(trial.clone()))
    }
}

type Faulty<'a> = (&'a WorkloadPods<'a>, &'a FaultyPods<'a>);

/// The pods that a restart would help. A template that names another ServiceAccount by now is that one's business.
pub(super) fn helped_by_a_restart<'a>(diagnosis: &'a Diagnosis<'a>) -> impl Iterator<Item = Faulty<'a>> {
    diagnosis.faulty_pods().filter(|(workload, faulty)| {
        !matches!(faulty.fault, PodFault::StillOnIrsa(_))
            && !workload.has_moved_on()
            && diagnosis.would_new_pods_work(workload)
    })
}

impl Rules<'_> {
    /// Also gives the workloads that need none, because a rollout is at work on them.
    pub(super) fn restarts(
        &self,
        name: &ServiceAccountName,
        judgement: &Judgement,
        live: Option<&ServiceAccount>,
    ) -> (Vec<Restart>, Vec<String>) {
        let (mut restarts, mut rolling_out) = (Vec::new(), Vec::new());
        let written = judgement.write.as_ref().map(|write| write.applied_to(live));
        let Some(repaired) = written.as_ref().or(live).filter(|_| judgement.ends_well()) else {
            return (restarts, rolling_out);
        };
        let diagnosis = self.diagnoser.diagnose(name, Lookup::Present(repaired), &[]);
        for (reference, faults) in by_cause(helped_by_a_restart(&diagnosis).map(|it| (&it.0.group.reference, it))) {
            if judgement.is_well() && faults.iter().all(|(_, faulty)| faulty.renewal == Renewal::UnderWay) {
                rolling_out.push(reference.clone());
            } else {
                restarts.push(self.restart(&diagnosis, judgement, &faults));
            }
        }
        restarts.sort_by(|a, b| a.reference.cmp(&b.reference));
        rolling_out.sort();
        (restarts, rolling_out)
    }

    /// `faults` are all of one workload, and there is at least one.
    fn restart(&self, diagnosis: &Diagnosis<'_>, judgement: &Judgement, faults: &[Faulty<'_>]) -> Restart {
        let workload = faults[0].0;
        let stale = StalePods::new(
            workload.group,
            faults.iter().flat_map(|(_, it)| it.pods.clone()).collect(),
        );
        let roll = self.roll(diagnosis, judgement, workload, &stale);
        let stakes = self.diagnoser.stakes(diagnosis, workload, StepBefore::None);
        let is_deleted_by_remedy = matches!(roll, Err(NotRolled::Obstacle(_))) && !stale.pods.is_empty();
        let hazard = stakes.clone().filter(|_| is_deleted_by_remedy).and_then(|stakes| {
            let stakes = if judgement.is_well() {
                stakes
            } else {
                stakes.before_repair(!judgement.exists)
            };
            Some(self.diagnoser.trial(&stakes)).filter(|trial| !stakes.is_safe(trial, true))
        });
        Restart {
            reference: workload.group.reference.clone(),
            need: if stale.pods.is_empty() {
                Need::Pods
            } else {
                Need::Credentials
            },
            replacement: stale.replacement(),
            rolled: None,
            roll,
            stakes,
            hazard,
        }
    }

    fn roll(
        &self,
        diagnosis: &Diagnosis<'_>,
        judgement: &Judgement,
        workload: &WorkloadPods<'_>,
        stale: &StalePods<'_>,
    ) -> Result<Collection, NotRolled> {
        let group = workload.group;
        if group.kind.is_some() && group.controller.is_none() && self.diagnoser.workloads.is_partly_unread {
            return Err(NotRolled::TemplateUnread);
        }
        let is_unchecked = judgement.unchecked || diagnosis.routes_of(workload).any(|it| it.links.is_unreadable());
        match (workload.renewal_of(&stale.pods, self.diagnoser.now), stale.obstacle()) {
            (Renewal::ByHand, _) => Err(NotRolled::Kind),
            (Renewal::Paused, _) => Err(NotRolled::Paused),
            _ if is_unchecked => Err(NotRolled::RoleUnchecked),
            (_, Some(obstacle)) => Err(NotRolled::Obstacle(obstacle)),
            _ if diagnosis.name.namespace == SYSTEM_NAMESPACE && self.request.namespace.is_none() => {
                Err(NotRolled::KubeSystem)
            }
            _ if !self.request.restart => Err(NotRolled::NotAsked),
            _ => group.kind.ok_or(NotRolled::Kind),
        }
    }
}
