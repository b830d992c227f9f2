//! A paragraph for each cause, with one remedy for all the items that share it.

use std::collections::BTreeSet;

use common::report::{Note, Remedy, by_cause, some_names};
use common::service_account::ROLE_ANNOTATION;

use super::Wording;
use super::problems::problem;
use crate::decide::restart::{NotRolled, Restart};
use crate::decide::{Item, Owner, Source, Status, Written};

fn names(items: &[&Item]) -> String {
    some_names(items.iter().map(|item| &item.wanted.name))
}

impl Wording<'_> {
    pub(super) fn notes(&self, items: &[&Item]) -> Vec<Note> {
        let mut notes = self.about_problems(items);
        notes.extend(about_namespaces(items));
        notes.extend(about_owners(items));
        notes.extend(self.about_restarts(items));
        notes.extend(about_stacks_alone(items));
        notes
    }

    /// All that the notes would say about this item alone, but for its `message`.
    pub(super) fn remedy(&self, item: &Item) -> Remedy {
        let others = self
            .notes(&[item])
            .into_iter()
            .skip(usize::from(problem(item).is_some()));
        others.fold(self.cure(&[item]), |remedy, note| {
            remedy.comment(note.message).and(note.remedy)
        })
    }

    fn about_problems(&self, items: &[&Item]) -> Vec<Note> {
        let problems = items.iter().filter_map(|item| Some((problem(item)?, *item)));
        let groups = by_cause(problems.map(|(problem, item)| (problem.in_general, (item, problem.in_full))));
        let mut notes = Vec::new();
        for (in_general, group) in groups {
            let items: Vec<_> = group.iter().map(|(item, _)| *item).collect();
            let note = match &group[..] {
                [(_, first), rest @ ..] if rest.iter().all(|(_, in_full)| in_full == first) => {
                    Note::new(format!("{}: {first}", names(&items)))
                }
                _ => Note::new(format!("{}: {in_general}", names(&items))).examples(
                    group
                        .iter()
                        .map(|(item, in_full)| format!("{}: {in_full}", item.wanted.name)),
                ),
            };
            notes.push(note.remedy(self.cure(&items)));
        }
        notes
    }

    fn about_restarts(&self, items: &[&Item]) -> Vec<Note> {
        let restarts = items
            .iter()
            .flat_map(|item| item.restart.iter().map(move |restart| (*item, restart)));
        let groups = by_cause(restarts.map(|(item, restart)| {
            (
                (restart.rolled.clone(), restart.roll.err(), item.has_its_role()),
                (item, restart),
            )
        }));
        groups
            .into_iter()
            .map(|(_, group)| self.about_restart(&group))
            .collect()
    }

    fn about_restart(&self, group: &[(&Item, &Restart)]) -> Note {
        let (item, restart) = group[0];
        let workloads = some_names(
            group
                .iter()
                .map(|(item, it)| format!("{} in {}", it.reference, item.wanted.name.namespace)),
        );
        let needs = Note::new(format!("{workloads}: a restart is needed to get credentials."));
        let say = |prose: &str| Remedy::new().comment(prose);
        let by_namespace = by_cause(
            group
                .iter()
                .map(|(item, it)| (&item.wanted.name.namespace, &it.reference)),
        );
        let by_hand = by_namespace.into_iter().map(|(namespace, references)| {
            self.connection
                .destination
                .kubectl("rollout restart")
                .args(references)
                .option("-n", namespace)
        });
        match (&restart.rolled, restart.roll) {
            (Some(Ok(())), _) => Note::new(format!("{workloads}: restarted.")),
            (Some(Err(failure)), _) => Note::new(format!("{workloads}: not restarted: {failure}"))
                .remedy(by_hand.fold(Remedy::new(), Remedy::run)),
            (None, Ok(_)) if !self.settings.approve => Note::new(format!("{workloads}: will be restarted.")),
            (None, Ok(_)) => needs,
            (None, Err(NotRolled::NotAsked)) if item.has_its_role() => {
                needs.remedy(by_hand.fold(Remedy::new(), Remedy::run))
            }
            (None, Err(NotRolled::NotAsked)) => needs.remedy(say("Add --restart to the repair.")),
            (None, Err(NotRolled::Kind)) => needs.remedy(say(
                "It has no rollout. Create its pods again once the ServiceAccount has its role.",
            )),
            (None, Err(NotRolled::TemplateUnread)) => {
                needs.remedy(say("Its template could not be read, so it is left alone."))
            }
            (None, Err(NotRolled::Paused)) => needs.remedy(say("Its rollout is paused. Resume it, then restart it.")),
            (None, Err(NotRolled::RoleUnchecked)) => needs.remedy(by_hand.fold(
                say("Its role could not be checked. If you are sure of it:"),
                Remedy::offer,
            )),
            (None, Err(NotRolled::KubeSystem)) => {
                needs.remedy(say("--restart acts on kube-system only with -n kube-system."))
            }
        }
    }
}

fn about_namespaces(items: &[&Item]) -> Option<Note> {
    let creating = items
        .iter()
        .filter(|it| it.judgement.creates_namespace() && !matches!(it.written, Written::Failed(_)));
    let tense = if creating.clone().next()?.has_its_role() {
        "created too"
    } else {
        "will be created too"
    };
    let namespaces: BTreeSet<_> = creating.map(|item| &item.wanted.name.namespace).collect();
    Some(Note::new(format!("Namespace {}: {tense}.", some_names(namespaces))))
}

fn about_owners(items: &[&Item]) -> Vec<Note> {
    let at_stake = items
        .iter()
        .filter(|item| item.judgement.write.is_some() || item.judgement.status == Status::Conflict);
    let groups = by_cause(at_stake.filter_map(|item| Some((item.judgement.owner.as_ref()?, *item))));
    groups
        .into_iter()
        .map(|(owner, items)| about_owner(owner, &items))
        .collect()
}

fn about_owner(owner: &Owner, items: &[&Item]) -> Note {
    let in_git = "add the annotation in Git. -o manifest prints it".to_owned();
    let in_values = format!("set {ROLE_ANNOTATION} under serviceAccount.annotations in the values of the chart");
    let (who, fix) = match owner {
        Owner::FluxHelmRelease(name) => (format!("the Flux HelmRelease {name}"), in_values),
        Owner::FluxKustomization(name) => (format!("the Flux Kustomization {name}"), in_git),
        Owner::ArgoCd(name) => (format!("the Argo CD application {name}"), in_git),
        Owner::Helm(Some(name)) => (format!("the Helm release {name}"), in_values),
        Owner::Helm(None) => ("Helm".to_owned(), in_values),
        Owner::EksAddon => (
            "an EKS add-on".to_owned(),
            "give the add-on the role, with aws eks update-addon --service-account-role-arn".to_owned(),
        ),
        Owner::Operator(object) => (
            format!("an operator, through {object},"),
            format!("set the annotation in {object}"),
        ),
    };
    Note::new(format!("{}: {who} manages it, and may undo a repair.", names(items)))
        .remedy(Remedy::new().comment(format!("For a lasting fix, {fix}.")))
}

fn about_stacks_alone(items: &[&Item]) -> Option<Note> {
    items
        .iter()
        .find(|item| item.wanted.source == Source::Stack && item.judgement.status == Status::Missing)?;
    let note = Note::new(
        "Stacks do not record roleOnly or labels, so a chart may be meant to create a missing ServiceAccount.",
    );
    Some(note.remedy(Remedy::new().comment("If so, pass the eksctl config file with -f, or add --existing-only.")))
}
