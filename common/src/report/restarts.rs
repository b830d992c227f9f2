//! The remedy that replaces pods. A command is live only where its [`Restart`] has no hazard.

use super::{Command, Destination, Remedy, by_cause, remedies, some_names};
use crate::diagnosis::{Renewal, Restart, Trial};

/// `first` are the steps that must succeed before any pod is replaced. They stay live whatever the restarts risk.
pub fn after_steps(
    destination: &Destination,
    namespace: &str,
    lead: Remedy,
    first: Vec<Command>,
    restarts: &[&Restart],
) -> Remedy {
    after_pause(destination, namespace, lead, (first, remedies::pause()), restarts)
}

/// The same, where the steps make or delete an association.
pub fn after_association(
    destination: &Destination,
    namespace: &str,
    lead: Remedy,
    first: Vec<Command>,
    restarts: &[&Restart],
) -> Remedy {
    after_pause(
        destination,
        namespace,
        lead,
        (first, super::associations::pause()),
        restarts,
    )
}

fn after_pause(
    destination: &Destination,
    namespace: &str,
    lead: Remedy,
    (first, pause): (Vec<Command>, Command),
    restarts: &[&Restart],
) -> Remedy {
    let replacer = Replacer {
        destination,
        namespace,
        follows_a_step: !first.is_empty(),
    };
    let groups = by_cause(restarts.iter().map(|it| (it.hazard.as_ref(), *it)));
    let safe = groups.iter().filter(|(hazard, _)| hazard.is_none());
    let steps: Vec<_> = safe.flat_map(|(_, group)| replacer.commands(group)).collect();
    let pause = (!first.is_empty() && !steps.is_empty()).then_some(pause);
    let mut remedy = lead.run_all(first.into_iter().chain(pause).chain(steps));
    for (hazard, group) in &groups {
        if let Some(hazard) = hazard {
            let workloads = some_names(group.iter().map(|it| &it.reference));
            remedy = remedy
                .and(held_back(hazard, &workloads))
                .and(Remedy::new().run_all(replacer.commands(group)).offered());
        }
    }
    remedy.and(replacer.advice(restarts))
}

/// The comment before a command that is commented out for this hazard.
pub fn held_back(hazard: &Trial, workloads: &str) -> Remedy {
    let next_step = match hazard {
        Trial::GetsNoCredentials => "Check that the pod identity webhook is running. Then",
        Trial::NotPossible(_) | Trial::NoAnswer(_) => "If you are sure that they would",
        Trial::LosesPullSecrets(_) => "Give those to the ServiceAccount again. Then",
        Trial::LosesRights(_) => "Give it the policies that the app needs. Then",
        Trial::Passed | Trial::Refused(_) => "Fix that first. Then",
    };
    Remedy::saying(format!(
        "Do not replace the pods of {workloads} yet: {hazard}. {next_step}:"
    ))
}

struct Replacer<'a> {
    destination: &'a Destination,
    namespace: &'a str,
    follows_a_step: bool,
}

impl Replacer<'_> {
    fn commands(&self, restarts: &[&Restart]) -> Vec<Command> {
        // A rollout that began before the repair makes pods without the role too.
        let is_rolled =
            |it: &&&Restart| it.renewal == Renewal::Roll || (it.renewal == Renewal::UnderWay && self.follows_a_step);
        let rolled: Vec<_> = restarts.iter().filter(is_rolled).map(|it| &it.reference).collect();
        let roll = self
            .destination
            .kubectl("rollout restart")
            .args(&rolled)
            .option("-n", self.namespace);
        let mut commands = Vec::from_iter((!rolled.is_empty()).then_some(roll));
        for restart in restarts {
            if let Renewal::OneByOne(_, replacement) = &restart.renewal
                && !replacement.waits_for_other_pod
            {
                commands.extend(remedies::replace_pods(self.destination, self.namespace, replacement));
            }
        }
        commands
    }

    fn advice(&self, restarts: &[&Restart]) -> Remedy {
        let mut advice = Remedy::new();
        let mut by_hand = Vec::new();
        for Restart {
            reference,
            renewal,
            hazard,
        } in restarts
        {
            match renewal {
                Renewal::OneByOne(_, replacement) if replacement.waits_for_other_pod => {
                    advice = advice.and(stuck_on_another_pod(reference));
                }
                Renewal::OneByOne(obstacle, _) => {
                    advice = advice.comment(format!("The pods of {reference} are deleted one at a time. {obstacle}"));
                }
                Renewal::UnderWay if !self.follows_a_step && hazard.is_none() => {
                    advice = advice.comment(format!("A rollout is replacing the pods of {reference}. Wait for it."));
                }
                Renewal::Paused => {
                    advice = advice.comment(format!(
                        "The rollout of {reference} is paused. Resume it, then restart it."
                    ));
                }
                Renewal::ByHand => by_hand.push(reference),
                Renewal::Roll | Renewal::UnderWay => {}
            }
        }
        if by_hand.is_empty() {
            return advice;
        }
        let workloads = some_names(by_hand);
        advice.comment(format!(
            "Create the pods of {workloads} again in your own way. Deleting them can lose work."
        ))
    }
}

pub fn stuck_on_another_pod(reference: &str) -> Remedy {
    Remedy::saying(format!(
        "Delete no pod of {reference} yet. One is not ready for another cause, and no pod comes back until it is."
    ))
}
