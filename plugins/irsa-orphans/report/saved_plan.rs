//! Writing a plan for review, and saying what a saved one rests on.

use std::collections::BTreeMap;
use std::path::Path;

use common::arn::RoleKey;
use common::inventory::RoleDefinition;
use common::observed::Observed;
use common::report::{Note, Remedy, announce, code, count, some_names};
use common::write::PlannedRole;

use super::Wording;
use super::evidence::{self, Detail};
use crate::connect::Fleet;
use crate::decide::{Item, Lapse, Plan};
use crate::saved_plan::{Decision, PIPE, RecordedCluster, SavedPlan, Scope, Vouched};
use crate::settings::{Settings, recorded_path};

/// A role whose policies could not be read cannot be reviewed, and is left out.
pub fn plan_file(
    settings: &Settings,
    fleet: &Fleet,
    plan: &Plan,
    definitions: &BTreeMap<RoleKey, Observed<RoleDefinition>>,
) -> SavedPlan {
    let planned = |item: &Item| {
        let decision = Decision {
            verdict: item.reason.verdict(),
            reason: item.reason,
            evidence: evidence::sentences(item, Detail::Full),
            stack: item.stack.clone(),
        };
        let definition = definitions.get(&item.arn.key())?.present()?;
        Some(PlannedRole::new(&item.details.as_ref()?.role, definition, decision))
    };
    let request = &settings.request;
    let scope = Scope {
        region: fleet.aws.region().to_owned(),
        all_clusters: request.all_clusters,
        all_contexts: settings.args.all_contexts,
        pod_identity: request.pod_identity,
        clusters: fleet
            .members
            .iter()
            .filter_map(|member| RecordedCluster::of(&member.identity))
            .collect(),
        config_files: settings
            .args
            .config_file
            .iter()
            .map(|path| recorded_path(path))
            .collect(),
        vouched: Vouched {
            names: request.named.clone(),
            issuers_gone: request.issuers_gone.clone(),
            ignore_mentions: request.ignore_mentions,
            unused_for_seconds: request.unused_for.as_secs(),
            max_deletions: settings.max_deletions,
        },
    };
    SavedPlan::new(&fleet.account, scope, plan.items.iter().filter_map(planned).collect())
}

/// Before anything is written, since the file lifts holds as flags would.
pub(super) fn announce_plan(plan: &SavedPlan) {
    let Vouched {
        names,
        issuers_gone,
        ignore_mentions,
        unused_for_seconds,
        max_deletions,
    } = &plan.scope.vouched;
    let saved = plan.saved_at.strftime("%F %R UTC");
    announce(&format!(
        "plan of {saved} for {}, made with:",
        count(plan.items.len(), "role")
    ));
    announce(&format!(
        "  --unused-for {}d --max-deletions {max_deletions}",
        *unused_for_seconds as f64 / 86_400.0
    ));
    if *ignore_mentions {
        announce("  --ignore-mentions");
    }
    for issuer in issuers_gone {
        announce(&format!("  --issuer-gone https://{issuer}"));
    }
    if !names.is_empty() {
        announce(&format!(
            "  these names, which lift the no-owner and unconfirmed holds: {}",
            names.join(" ")
        ));
    }
}

pub(super) fn why_lapsed(lapse: &Lapse) -> String {
    match lapse {
        Lapse::ClusterUnread(RecordedCluster { name, context, .. }) => {
            format!("the plan rests on cluster {name} (context {context}), which was not found or not read whole")
        }
        Lapse::NotAsReviewed(how) => how.clone(),
        Lapse::Gone => "it has been deleted since the plan was saved".to_owned(),
        Lapse::Departed(departure) => format!("{departure} since the plan was saved"),
        Lapse::OutOfScope => "it no longer belongs to the clusters of the plan".to_owned(),
        Lapse::OtherReason(reason) => format!("the plan has it as {}, which is no longer so", code(reason)),
        Lapse::Held => "it is held now, and a plan lifts no hold".to_owned(),
    }
}

pub(super) fn for_lapse(lapse: &Lapse) -> Remedy {
    match lapse {
        Lapse::ClusterUnread(_) => Remedy::saying(
            "Fix any failed reads. If your contexts have other names, give each with --context. \
             If the cluster was deleted or rebuilt, save a new plan.",
        ),
        Lapse::Gone => Remedy::new(),
        _ => Remedy::saying("If it should still go, save a new plan and have that reviewed."),
    }
}

impl Wording<'_> {
    pub(super) fn about_saved_plan(&self, path: &Path, roles: usize) -> Note {
        let args = &self.settings.args;
        let note = Note::new(format!(
            "The plan for {} is saved in {}.",
            count(roles, "role"),
            path.display()
        ));
        if roles == 0 {
            return note;
        }
        let piped = args
            .config_file
            .iter()
            .filter(|file| recorded_path(file) == Path::new(PIPE));
        let piped: Vec<_> = piped.map(|file| file.display()).collect();
        let command = self
            .fleet
            .destination
            .plugin("irsa orphans")
            .option("--plan", path.display());
        let command = command
            .options("--backup-dir", args.backup_dir.iter().map(|it| it.display()))
            .flag("--approve");
        let remedy = Remedy::saying("To spare a role, delete its item from the file. Once it is reviewed:");
        let reminder =
            (!piped.is_empty()).then(|| format!("{} cannot be read again, so --plan will need -f", some_names(piped)));
        note.details(reminder).remedy(remedy.offer(command))
    }
}
