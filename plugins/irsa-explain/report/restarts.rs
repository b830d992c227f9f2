//! The remedies that replace pods, or change their template.

use common::report::{Command, Remedy, remedies, some_names};

use super::Wording;
use crate::decide::{Affected, Finding, Held, Item, Problem, Prospect, Renewal};

impl Wording<'_> {
    /// `first` are the steps that must succeed before any pod is replaced.
    pub(super) fn with_restarts(
        &self,
        lead: Remedy,
        first: Vec<Command>,
        item: &Item,
        workloads: &[Affected],
    ) -> Remedy {
        let (destination, namespace) = (&self.sources.connection.destination, &item.name.namespace);
        // A rollout that began before the repair makes pods without the role too.
        let is_rolled =
            |it: &&Affected| it.renewal == Renewal::Roll || (it.renewal == Renewal::UnderWay && !first.is_empty());
        let rolled: Vec<_> = workloads.iter().filter(is_rolled).map(|it| &it.reference).collect();
        let mut steps = Vec::from_iter((!rolled.is_empty()).then(|| {
            destination
                .kubectl("rollout restart")
                .args(rolled)
                .option("-n", namespace)
        }));

        let mut advice = Remedy::new();
        for workload in workloads {
            let reference = &workload.reference;
            advice = match &workload.renewal {
                Renewal::OneByOne(_, replacement) if replacement.waits_for_other_pod => {
                    advice.comment(format!("Delete no pod of {reference} yet. One is not ready for another cause, and no pod comes back until it is."))
                }
                Renewal::OneByOne(obstacle, replacement) => {
                    steps.extend(remedies::replace_pods(destination, namespace, replacement));
                    advice.comment(format!("The pods of {reference} are deleted one at a time. {obstacle}"))
                }
                Renewal::UnderWay if first.is_empty() => advice.comment(format!("A rollout is replacing the pods of {reference}. Wait for it.")),
                Renewal::Paused => advice.comment(format!("The rollout of {reference} is paused. Resume it, then restart it.")),
                Renewal::NotNeeded | Renewal::Roll | Renewal::UnderWay | Renewal::ByHand => advice,
            };
        }
        let by_hand: Vec<_> = workloads
            .iter()
            .filter(|it| it.renewal == Renewal::ByHand)
            .map(|it| &it.reference)
            .collect();
        if !by_hand.is_empty() {
            advice = advice.comment(format!(
                "Create the pods of {} again in your own way. Deleting them can lose work.",
                some_names(by_hand)
            ));
        }

        let pause = (!first.is_empty() && !steps.is_empty()).then(remedies::pause);
        lead.run_all(first.into_iter().chain(pause).chain(steps)).and(advice)
    }

    /// New pods must not get less than the old ones have.
    pub(super) fn for_stale_pods(&self, item: &Item, finding: &Finding) -> Remedy {
        if finding.route.is_none() {
            return Remedy::saying("Create the association again, and the pods work without a restart.")
                .comment("Or give the ServiceAccount a role by IRSA, and run this again.");
        }
        let has_something_to_lose =
            matches!(&finding.problem, Problem::StaleRole { held, .. } if *held != Held::PodIdentity);
        let restarts = |prose: &str| self.with_restarts(Remedy::saying(prose), Vec::new(), item, &finding.workloads);
        match item.prospect {
            Prospect::Fails => Remedy::saying(
                "Do not restart yet: new pods would not work. Fix the earlier link, then run this again.",
            ),
            Prospect::Unknown if has_something_to_lose => {
                restarts("The new role could not be checked. If you are sure of it:").offered()
            }
            _ => restarts("Only new pods get the role. If they lack it too, the webhook is down."),
        }
    }

    /// A command for each template. Where a tool manages one, a change by hand would block or be undone by its next run.
    pub(super) fn edit_templates(
        &self,
        prose: &str,
        item: &Item,
        workloads: &[Affected],
        edit: impl Fn(&Affected) -> Command,
    ) -> Remedy {
        let mut remedy = Remedy::saying(prose);
        for workload in workloads {
            let (reference, command) = (&workload.reference, edit(workload).option("-n", &item.name.namespace));
            remedy = match &workload.owner {
                _ if !workload.is_editable => remedy.comment(format!("The spec of {reference} cannot be changed here. Change it where it is defined.")),
                Some(owner) => remedy.comment(format!("Make the change in {owner} which manages {reference}. By hand, it may conflict with the next upgrade:")).offer(command),
                None => remedy.run(command),
            };
        }
        remedy
    }

    pub(super) fn set_variables(&self, workload: &Affected, container: &str, changes: &[String]) -> Command {
        let set = self
            .sources
            .connection
            .destination
            .kubectl("set env")
            .arg(&workload.reference);
        set.option("-c", container).args(changes)
    }
}
