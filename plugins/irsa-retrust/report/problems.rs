//! Why a role is blocked, skipped or failed, and what to do about it.

use common::report::{Command, Note, Remedy, by_cause, remedies, some_names};

use super::Wording;
use crate::decide::{Fate, Fault, Item, Left, Life, Reason, Skip, Verdict};

pub(super) fn names(items: &[&Item]) -> String {
    some_names(items.iter().map(|item| item.arn.name()))
}

pub(super) fn problem(item: &Item) -> Option<String> {
    let blocked = if let Verdict::Blocked(reason) = &item.verdict {
        Some(why_blocked(reason))
    } else {
        None
    };
    match (&item.fate, blocked) {
        (Some(Fate::Skipped(skip)), Some(blocked)) => Some(format!("skipped: {}; {blocked}.", why_skipped(skip))),
        (Some(Fate::Skipped(skip)), None) => Some(format!("skipped: {}.", why_skipped(skip))),
        (Some(Fate::Failed(fault)), _) => Some(format!("{}.", why_failed(fault))),
        (_, blocked) => blocked.map(|why| format!("{why}.")),
    }
}

fn why_blocked(reason: &Reason) -> String {
    match reason {
        Reason::ProviderMissing(_) => "IAM has no OIDC provider for this cluster".to_owned(),
        Reason::Unsupported(why) => why.to_string(),
        Reason::WideTrust => "a ServiceAccount of any namespace here could assume it".to_owned(),
        Reason::NotCarried(_) => {
            "it is wanted here, and the old cluster's grant is the only one that its ServiceAccount has".to_owned()
        }
        Reason::LastStatement => "it trusts nothing else, and a role cannot trust nobody".to_owned(),
        Reason::ClusterAlive(Life::Cluster(name)) => format!("the cluster {name} is alive, and may have that issuer"),
        Reason::ClusterAlive(Life::Unproven(issuer)) => {
            format!("nothing shows that the cluster of {issuer} is gone, and not alive in another account")
        }
        Reason::ClusterAlive(Life::Unreadable) => "a read failed, so it is not known that the issuer can go".to_owned(),
        Reason::SourceNeeded(source) => format!("it is wanted here, but trusts {} instead", source.issuer),
    }
}

fn why_skipped(skip: &Skip) -> String {
    match skip {
        Skip::Changed(departure) => format!("{departure} since it was read"),
        Skip::ChangedSincePlan(departure) => format!("{departure} since the plan was saved"),
        Skip::Gone => "it has been deleted".to_owned(),
        Skip::Outdated => "IAM still shows the policy that a run of the last minutes has replaced".to_owned(),
        Skip::NotAsReviewed(how) => how.clone(),
        Skip::Interrupted => "the run was interrupted before its turn".to_owned(),
        Skip::NotPlannedToday => "this change would not be planned today".to_owned(),
        Skip::ClusterUnread => "the plan's cluster was not found, or not read whole".to_owned(),
    }
}

fn why_failed(fault: &Fault) -> String {
    match fault {
        Fault::Unreadable(failure) => format!("not touched: {failure}"),
        Fault::NoBackup(error) => format!("not touched: {error}"),
        Fault::NotAsWritten(None) => "not put back: the role has been deleted".to_owned(),
        Fault::NotAsWritten(Some(departure)) => format!("not put back: {departure} since the backup was made"),
        Fault::Write { why, left } => {
            let left = match left {
                Left::AsItWas => "it has its old policy",
                Left::OtherPolicy => "it has neither its old policy nor the new one, so somebody else is at work on it",
                Left::Unknown => "the write may have landed, though no read has shown it",
            };
            why.as_ref()
                .map_or(format!("the write was not seen to take effect; {left}"), |failure| {
                    format!("{left}: {failure}")
                })
        }
    }
}

impl Wording<'_> {
    pub(super) fn about_problems(&self, items: &[&Item]) -> Vec<Note> {
        let groups = by_cause(items.iter().filter_map(|item| Some((problem(item)?, *item))));
        let note = |(problem, items): (String, Vec<&Item>)| {
            Note::new(format!("{}: {problem}", names(&items))).remedy(self.cure(&items))
        };
        groups.into_iter().map(note).collect()
    }

    fn cure(&self, items: &[&Item]) -> Remedy {
        let Some(first) = items.first() else {
            return Remedy::new();
        };
        match (&first.fate, &first.verdict) {
            (Some(Fate::Skipped(Skip::Gone)), _) => Remedy::new(),
            (Some(Fate::Skipped(Skip::Changed(_) | Skip::Interrupted)), _) => Remedy::saying("Run this again."),
            (Some(Fate::Skipped(Skip::Outdated)), _) => Remedy::saying(
                "Its reads trail its writes. Run this again in a minute, or in five if somebody has put that policy back.",
            ),
            (Some(Fate::Skipped(Skip::ClusterUnread)), _) => {
                Remedy::saying("Fix any failed reads. If your context has another name, give it with --context.")
            }
            (Some(Fate::Skipped(_)), _) => {
                Remedy::saying("If it still needs the change, save a new plan and have that reviewed.")
            }
            (Some(Fate::Failed(fault)), _) => self.after_failure(fault, items),
            (_, Verdict::Blocked(reason)) => self.unblock(reason, first, items),
            _ => Remedy::new(),
        }
    }

    fn after_failure(&self, fault: &Fault, items: &[&Item]) -> Remedy {
        match fault {
            Fault::Write { why: Some(failure), .. } if failure.is_over_quota() => self.for_full_policy(items),
            Fault::Unreadable(failure) | Fault::Write { why: Some(failure), .. } => failure
                .hint()
                .map(Remedy::saying)
                .unwrap_or_default()
                .comment("Then run this again."),
            Fault::Write { .. } => Remedy::saying("Run this again to see where it stands, or to finish."),
            Fault::NoBackup(error) => Remedy::saying(error.hints.join(" ")),
            Fault::NotAsWritten(_) => Remedy::saying(
                "If a later run changed it, give that backup too. Otherwise edit the policy by hand. The backup has the old one under before.",
            ),
        }
    }

    pub(super) fn for_full_policy(&self, items: &[&Item]) -> Remedy {
        let raise = Remedy::saying("Raise the IAM quota Role trust policy length, in Service Quotas.");
        match self.request.from.as_ref().filter(|_| self.request.drop.is_none()) {
            Some(old) => raise
                .comment("Or, once the old cluster is gone, replace its statements:")
                .offer(self.again(items).option("--drop", format!("https://{old}"))),
            None => raise,
        }
    }

    fn unblock(&self, reason: &Reason, first: &Item, items: &[&Item]) -> Remedy {
        let destination = self.destination;
        match reason {
            Reason::ProviderMissing(cluster) => {
                let create = cluster
                    .issuer
                    .as_ref()
                    .map(|issuer| remedies::create_provider(destination, cluster.eks.as_ref(), issuer));
                create.unwrap_or_default().comment("Then run this again.")
            }
            Reason::Unsupported(_) => {
                let which = if items.len() == 1 {
                    "To see it:"
                } else {
                    "To see the first one:"
                };
                Remedy::saying(format!("Edit the trust policy by hand. {which}"))
                    .offer(remedies::show_trust(destination, &first.arn))
            }
            Reason::WideTrust => {
                Remedy::saying("The roles of add-ons are often made so. If that is as it should be, name it:")
                    .offer(self.again(items))
            }
            Reason::NotCarried(source) | Reason::SourceNeeded(source) => remedies::retrust(destination, source),
            Reason::LastStatement => Remedy::saying("If nothing needs the role, delete it. This shows the evidence:")
                .offer(
                    destination
                        .plugin("irsa orphans")
                        .flag("--all-clusters")
                        .args(items.iter().map(|item| item.arn.name())),
                ),
            Reason::ClusterAlive(Life::Cluster(_)) => Remedy::saying("Run this again once that cluster is deleted."),
            Reason::ClusterAlive(Life::Unproven(issuer)) => Remedy::saying("If you know that it is gone:").offer(
                self.again(&[])
                    .args(&self.request.named)
                    .option("--issuer-gone", format!("https://{issuer}")),
            ),
            Reason::ClusterAlive(Life::Unreadable) => Remedy::saying("Fix the failed reads, and run this again."),
        }
    }

    /// This command without `--approve`, for these roles.
    fn again(&self, items: &[&Item]) -> Command {
        let url = |issuer| format!("https://{issuer}");
        let (request, flags) = (self.request, &self.args.flags);
        let command = self
            .destination
            .plugin("irsa retrust")
            .options("--from", request.from.iter().map(url))
            .options("--drop", request.drop.iter().map(url));
        let command = command
            .flag_if(request.all_roles, "--all-roles")
            .options("--issuer-gone", request.issuers_gone.iter().map(url));
        let command = command
            .options("--include", &flags.include)
            .options("--exclude", &flags.exclude);
        self.with_backup_folder(command)
            .args(items.iter().map(|item| item.arn.name()))
    }
}
