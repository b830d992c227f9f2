//! What is said about workloads: those that need a restart, and what came of it.

use common::diagnosis::Trial;
use common::inventory::SYSTEM_NAMESPACE;
use common::report::restarts::{held_back, stuck_on_another_pod};
use common::report::{Command, Note, Remedy, by_cause, count, remedies, some_names};

use super::Wording;
use crate::decide::{Delay, Item, Need, NotRolled, Restart, Rolled, Waiting, Withheld, Written};

/// A workload, with the item of its ServiceAccount.
type Entry<'a> = (&'a Item, &'a Restart);

fn workload(item: &Item, reference: &str) -> String {
    format!("{reference} in {}", item.wanted.name.namespace)
}

/// For an item's `message`.
pub(super) fn setbacks(item: &Item) -> Vec<String> {
    let of_restart = |restart: &Restart| Some(format!("{}: {}", restart.reference, setback(restart.rolled.as_ref()?)?));
    let of_wait = |waiting: &Waiting| format!("{}: {}.", waiting.reference, delay(&waiting.delay));
    item.restart
        .iter()
        .filter_map(of_restart)
        .chain(item.waiting.iter().map(of_wait))
        .collect()
}

fn setback(rolled: &Rolled) -> Option<String> {
    let why = match rolled {
        Rolled::Done {
            trial: Trial::GetsNoCredentials,
            ..
        } => {
            return Some("restarted, but a trial pod got no role, so the webhook did not act.".to_owned());
        }
        Rolled::Done { .. } => return None,
        Rolled::Failed(failure) | Rolled::Withheld(Withheld::Trial(Trial::NoAnswer(failure))) => &failure.to_string(),
        Rolled::Withheld(Withheld::RepairUndone) => "something has just undone the repair of its ServiceAccount",
        Rolled::Withheld(Withheld::WorkloadChanged) => "it has just been changed or deleted",
        Rolled::Withheld(Withheld::Trial(Trial::GetsNoCredentials)) => {
            "the webhook gave a trial pod no role, and its running pods have one"
        }
        Rolled::Withheld(Withheld::Trial(trial)) => &trial.to_string(),
    };
    Some(format!("not restarted, because {why}."))
}

fn delay(delay: &Delay) -> String {
    match delay {
        Delay::Unreadable(failure) => format!("it could not be read: {failure}"),
        Delay::RepairUndone => "its ServiceAccount is gone again, or has lost its role".to_owned(),
        Delay::RunsAs(other) => format!("its template names the ServiceAccount {other} by now"),
        Delay::TemplateSpoilt => "its new pods would get no credentials".to_owned(),
        Delay::NoNewPod => "it has no new pod yet".to_owned(),
        Delay::Refused(words) => format!("its new pods are refused: {words}"),
        Delay::WithoutRole(pods) => format!("it still has {} without the role", count(*pods, "pod")),
        Delay::Lacking(pods) => format!("it still lacks {}", count(*pods, "pod")),
        Delay::NotReady(pods) => format!("it has {} with the role but not ready", count(*pods, "pod")),
        Delay::RollingOut => "its rollout has not ended".to_owned(),
    }
}

impl Wording<'_> {
    pub(super) fn about_workloads(&self, items: &[&Item]) -> Vec<Note> {
        let entries = items
            .iter()
            .flat_map(|item| item.restart.iter().map(move |restart| (*item, restart)));
        let cause = |(_, it): Entry<'_>| {
            (
                it.rolled.as_ref().map(setback),
                it.roll.err(),
                it.rolled.is_none().then_some(it.need),
            )
        };
        let groups = by_cause(entries.map(|entry| (cause(entry), entry)));
        let mut notes: Vec<_> = groups
            .iter()
            .filter_map(|(_, group)| self.about_restart(group))
            .collect();

        let rolling: Vec<_> = items
            .iter()
            .flat_map(|item| item.rolling_out.iter().map(|it| workload(item, it)))
            .collect();
        if !rolling.is_empty() {
            notes.push(Note::new(format!(
                "{}: a rollout is replacing the pods that lack credentials.",
                some_names(rolling)
            )));
        }
        let waiting = items.iter().flat_map(|item| {
            item.waiting
                .iter()
                .map(|it| format!("{}: {}", workload(item, &it.reference), delay(&it.delay)))
        });
        let waiting: Vec<_> = waiting.collect();
        if !waiting.is_empty() {
            notes.push(Note::new("The wait is over, and these do not work yet:").details(waiting));
        }
        notes
    }

    fn about_restart(&self, group: &[Entry<'_>]) -> Option<Note> {
        let (_, first) = group.first()?;
        let workloads = some_names(group.iter().map(|(item, it)| workload(item, &it.reference)));
        let note = |text: &str| Note::new(format!("{workloads}: {text}"));
        if let Some(rolled) = &first.rolled {
            return Some(
                note(&setback(rolled).unwrap_or("restarted.".to_owned())).remedy(self.after_setback(rolled, group)),
            );
        }
        let needs = note(match first.need {
            Need::Credentials => "a restart is needed to get credentials.",
            Need::Pods => {
                "it lacks pods, since its ServiceAccount was missing. Without a restart they may take many minutes."
            }
        });
        Some(match first.roll {
            Ok(_) if !self.settings.approve => note("will be restarted."),
            Ok(_) => needs,
            Err(why) => needs.remedy(self.for_not_rolled(why, group)),
        })
    }

    fn after_setback(&self, rolled: &Rolled, group: &[Entry<'_>]) -> Remedy {
        match rolled {
            Rolled::Done {
                trial: Trial::GetsNoCredentials,
                ..
            }
            | Rolled::Withheld(Withheld::Trial(Trial::GetsNoCredentials)) => {
                Remedy::saying("Check that the pod identity webhook is running, then run this again.")
            }
            Rolled::Done { .. } => Remedy::new(),
            Rolled::Withheld(Withheld::Trial(Trial::LosesPullSecrets(_))) => {
                Remedy::saying("Give those to the ServiceAccount again, then run this again.")
            }
            Rolled::Withheld(Withheld::Trial(Trial::Refused(_))) => {
                Remedy::saying("Its pods would not come back. Fix that, then run this again.")
            }
            Rolled::Withheld(Withheld::RepairUndone) => {
                Remedy::saying("Fix the ServiceAccount where it is defined, such as in Git.")
            }
            Rolled::Withheld(_) => Remedy::saying("Run this again."),
            Rolled::Failed(failure) => {
                let advice = failure
                    .hint()
                    .map(Remedy::saying)
                    .unwrap_or_default()
                    .comment("Or restart it by hand:");
                self.rollout_restarts(group).into_iter().fold(advice, Remedy::offer)
            }
        }
    }

    fn for_not_rolled(&self, why: NotRolled, group: &[Entry<'_>]) -> Remedy {
        let mut items: Vec<_> = group.iter().map(|(item, _)| *item).collect();
        items.dedup_by_key(|item| &item.wanted.name);

        match why {
            NotRolled::NotAsked => {
                self.run_again("To restart it, if new pods would work:", &items, "--restart --approve")
            }
            NotRolled::KubeSystem => {
                let prose = format!("--restart acts on {SYSTEM_NAMESPACE} only if that is named:");
                self.run_again(&prose, &items, "-n kube-system --restart --approve")
            }
            NotRolled::Kind => Remedy::saying("It has no rollout, and deleting its pods can lose work.")
                .comment("Create them again in your own way, once the ServiceAccount has its role."),
            NotRolled::TemplateUnread => Remedy::saying("Its template could not be read, so it is left alone."),
            NotRolled::Paused => Remedy::saying("Its rollout is paused. Resume it, then run this again."),
            NotRolled::RoleUnchecked => {
                let advice = Remedy::saying("Its role could not be checked. If you are sure of it:");
                self.rollout_restarts(group).into_iter().fold(advice, Remedy::offer)
            }
            NotRolled::Obstacle(obstacle) => self.delete_one_by_one(Remedy::saying(obstacle.to_string()), group),
        }
    }

    fn rollout_restarts(&self, group: &[Entry<'_>]) -> Vec<Command> {
        let by_namespace = by_cause(
            group
                .iter()
                .map(|(item, it)| (&item.wanted.name.namespace, &it.reference)),
        );
        let restart = || self.connection.destination.kubectl("rollout restart");
        by_namespace
            .into_iter()
            .map(|(namespace, references)| restart().args(references).option("-n", namespace))
            .collect()
    }

    /// One chain for each workload, which stops at the first pod that does not come back.
    fn delete_one_by_one(&self, mut remedy: Remedy, group: &[Entry<'_>]) -> Remedy {
        for (item, restart) in group {
            let repair = (!item.is_well()).then(|| self.again(&[item]));
            if restart.replacement.pods.is_empty() {
                remedy = remedy.comment("Its controller creates the missing pods when it next tries.");
            } else if restart.replacement.waits_for_other_pod {
                remedy = remedy.and(stuck_on_another_pod(&restart.reference));
            } else if matches!(repair, Some(None)) || matches!(item.written, Written::Failed(_)) {
                remedy = remedy.comment("Repair the ServiceAccount first. The next run then prints the commands.");
            } else {
                let repair = repair
                    .flatten()
                    .into_iter()
                    .flat_map(|again| [again.flag("--approve"), remedies::pause()]);
                let steps = remedies::replace_pods(
                    &self.connection.destination,
                    &item.wanted.name.namespace,
                    &restart.replacement,
                );
                remedy = match &restart.hazard {
                    None => remedy
                        .comment(format!(
                            "This replaces the pods of {} one at a time:",
                            restart.reference
                        ))
                        .run_all(repair.chain(steps)),
                    Some(hazard) => {
                        let offered = Remedy::new().run_all(steps).offered();
                        remedy
                            .run_all(repair.take(1))
                            .and(held_back(hazard, &restart.reference))
                            .and(offered)
                    }
                };
            }
        }
        remedy
    }
}
