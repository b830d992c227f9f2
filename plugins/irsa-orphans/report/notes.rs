//! What needs saying about each role, with the command that would settle it.

use std::collections::BTreeMap;

use common::output::terminal::{Note, hint, say};
use common::output::text::{config_file, count, quote};

use super::evidence;
use crate::apply::{Deletion, Fault, Skip, Stop};
use crate::decide::{Change, Evidence, Hold, Item, KEEP_TAG, Plan, Reason, Subject, Verdict};
use crate::settings::Settings;

/// Healthy roles are left out, unless they were asked for by name.
pub(super) fn is_notable(settings: &Settings, item: &Item) -> bool {
    let misspelt = item.evidence.iter().any(|it| matches!(it, Evidence::Annotated { misspelt: Some(_), .. }));
    item.reason != Reason::Used || misspelt || item.spared || !settings.request.named.is_empty()
}

pub(super) fn print(settings: &Settings, plan: &Plan, items: &[(&Item, Option<&Deletion>)]) {
    // One unread cluster can leave hundreds of roles unknown for the same reason. It is said once.
    let mut unknown = BTreeMap::<_, Vec<_>>::new();
    for (item, deletion) in items.iter().filter(|(item, _)| is_notable(settings, item)) {
        if item.reason.verdict() == Verdict::Unknown && !item.spared {
            unknown.entry(evidence::sentences(item)).or_default().push(*item);
        } else {
            paragraph(settings, item.arn.name(), item, *deletion);
        }
    }
    for alike in unknown.values() {
        let others =
            if alike.len() > 1 { format!(" and {}", count(alike.len() - 1, "other role")) } else { String::new() };
        paragraph(settings, &format!("{}{others}", alike[0].arn.name()), alike[0], None);
    }
    let is_listed = |name: &&String| plan.items.iter().any(|item| item.arn.name() == *name);
    for name in settings.request.backed_up.iter().filter(|name| settings.request.selects(name) && !is_listed(name)) {
        say("");
        say(&format!("{name} has been deleted already, and has a backup."));
    }
    for dangling in &plan.dangling {
        say("");
        say(&format!("ServiceAccount {} names {}, which does not exist.", dangling.account, dangling.role_arn));
        let place = format!(
            "{} -n {}{}",
            quote(&dangling.account.name),
            quote(&dangling.account.namespace),
            settings.pointers(Some(&dangling.context)).kubectl
        );
        hint(&format!(
            "create the role, or drop the annotation: kubectl annotate serviceaccount {place} eks.amazonaws.com/role-arn-"
        ));
    }
    for provider in plan.dead_providers.iter().flatten() {
        say("");
        say(&format!("The cluster of OIDC provider {provider} is gone."));
        let aws = settings.pointers(None).aws;
        hint(&format!(
            "once no role trusts it: aws iam delete-open-id-connect-provider --open-id-connect-provider-arn {} {aws}",
            quote(provider)
        ));
    }
}

fn paragraph(settings: &Settings, title: &str, item: &Item, deletion: Option<&Deletion>) {
    say("");
    say(&format!("{title}:"));
    evidence::sentences(item).iter().for_each(|sentence| say(&format!("  {sentence}")));
    let deleted = deletion
        .filter(|it| it.result.is_ok())
        .map(|it| Note::new("deleted").hint(format!("to bring it back: {}", undo(settings, it))));
    let held = item.hold.map(|hold| held(settings, item, hold));
    for note in [held, deleted, not_deleted(settings, item, deletion)].into_iter().flatten() {
        say(&format!("  {}", note.message));
        note.hints.iter().for_each(|text| hint(text));
    }
    item.evidence
        .iter()
        .filter(|it| it.reason() == item.reason)
        .find_map(|it| next_step(settings, item, it))
        .iter()
        .for_each(|text| hint(text));
}

fn next_step(settings: &Settings, item: &Item, evidence: &Evidence) -> Option<String> {
    let aws = settings.pointers(None).aws;
    let restore = |Subject { context, account, .. }: &Subject| {
        let source = if item.stacked_account.as_ref() == Some(account) { "" } else { " --from-trust-policies" };
        format!(
            "kubectl irsa restore{}{source} -n {} --name {}",
            settings.pointers(Some(context)).plugin,
            quote(&account.namespace),
            quote(&account.name)
        )
    };
    let show_trust =
        format!("aws iam get-role --role-name {} --query Role.AssumeRolePolicyDocument {aws}", quote(item.arn.name()));
    Some(match evidence {
        Evidence::TrustBroken { .. } => format!("mend the trust policy, which this shows: {show_trust}"),
        Evidence::ProviderMissing { subject } => {
            format!("eksctl utils associate-iam-oidc-provider --cluster {} {aws} --approve", quote(&subject.cluster))
        }
        Evidence::Annotated { subject, misspelt: Some(_) }
        | Evidence::Wanted { subject, .. }
        | Evidence::Unannotated { subject } => format!("{} --approve", restore(subject)),
        Evidence::Declared { kops: true, .. } => {
            "kops update cluster puts it to use; drop it from the manifest if it is not needed".to_owned()
        }
        Evidence::Declared { file, .. } => {
            let only = item
                .stacked_account
                .as_ref()
                .map(|account| format!(" --include {}", quote(account)))
                .unwrap_or_default();
            format!(
                "kubectl irsa restore{} -f {}{only} --approve",
                settings.pointers(settings.args.context.first().map(String::as_str)).plugin,
                config_file(Some(file))
            )
        }
        Evidence::Unreadable { .. } => "close the gaps below, and run this again".to_owned(),
        Evidence::IndirectVariable { .. } => {
            "see which role that variable holds, and write it into the template".to_owned()
        }
        Evidence::OtherPrincipal(_) => {
            format!("ask who uses that principal; if nobody does, take it out of the trust policy: {show_trust}")
        }
        Evidence::UnreadCluster { name, region } => format!(
            "aws eks update-kubeconfig --name {} --region {}, then add --all-contexts",
            quote(name),
            quote(region)
        ),
        Evidence::ForeignIssuer(issuer) => format!(
            "add its cluster with --context, or if that is gone, --issuer-gone {}",
            quote(format!("https://{issuer}"))
        ),
        Evidence::Wildcard { .. } | Evidence::UnsupportedTrust => {
            format!("name its ServiceAccounts exactly in the trust policy, or judge it by hand: {show_trust}")
        }
        _ => return None,
    })
}

fn held(settings: &Settings, item: &Item, hold: Hold) -> Note {
    let (role, aws) = (quote(item.arn.name()), settings.pointers(None).aws);
    let by_name = format!("name it: {} {role} --delete", again(settings));
    let note = |why: &str| Note::new(format!("held: {why}"));
    match hold {
        Hold::KeepTag => note(&format!("it is tagged {KEEP_TAG}"))
            .hint(format!("to release it: aws iam untag-role --role-name {role} --tag-keys {KEEP_TAG} {aws}")),
        Hold::System => note("it is for aws-node, without which pods get no addresses")
            .hint("this tool never deletes it while its cluster lives"),
        Hold::RecentlyUsed => note("it was used within --unused-for")
            .hint("CloudTrail shows who assumed it; or wait, or shorten --unused-for"),
        Hold::TooNew => note("it was created within --unused-for, and its app may be on the way")
            .hint("wait, or shorten --unused-for"),
        Hold::ForeignStack => note(&format!("stack {} owns it", item.stack.as_deref().unwrap_or_default()))
            .hint("take it out of that stack's template"),
        Hold::Incomplete => note("a cluster or region that could not be read may need it")
            .hint("close the gaps below, or leave that context out"),
        Hold::NoOwner => note("neither eksctl nor kOps made it, so Terraform or the like may")
            .hint(format!("remove it where it is defined, or {by_name}")),
        Hold::Unconfirmed => note("it may be waiting for a restore, or for a job that runs rarely")
            .hint(format!("if not, pass the cluster's file with -f, or {by_name}")),
    }
}

/// This command with the same view of the account, before any narrowing.
fn again(settings: &Settings) -> String {
    let args = &settings.args;
    let mut words = vec![format!("kubectl irsa orphans{}", settings.pointers(None).plugin)];
    words.extend(args.context.iter().map(|context| format!("--context {}", quote(context))));
    words.extend(
        [(args.all_contexts, "--all-contexts"), (args.all_clusters, "--all-clusters")]
            .iter()
            .filter(|it| it.0)
            .map(|it| it.1.to_owned()),
    );
    words.extend(args.config_file.iter().map(|file| format!("-f {}", config_file(file.to_str()))));
    words.extend(args.issuer_gone.iter().map(|issuer| format!("--issuer-gone {}", quote(issuer))));
    words.join(" ")
}

fn undo(settings: &Settings, deletion: &Deletion) -> String {
    let profile = settings.aws.profile().map(|profile| format!(" --profile {}", quote(profile))).unwrap_or_default();
    let backup = deletion.backup.as_ref().map(|path| quote(path.display())).unwrap_or_default();
    format!("kubectl irsa orphans{profile} --undo {backup} --approve")
}

/// Why a deletion that was planned did not happen.
pub(super) fn not_deleted(settings: &Settings, item: &Item, deletion: Option<&Deletion>) -> Option<Note> {
    let Some(deletion) = deletion else {
        return item.spared.then(|| Note::new("skipped: a second look at the clusters spared it"));
    };
    let stack = item.stack.as_deref().unwrap_or_default();
    let either_way = format!("run this again to finish, or make it whole: {}", undo(settings, deletion));
    Some(match deletion.result.as_ref().err()? {
        Stop::Skipped(skip) => skipped(skip, stack),
        Stop::Failed(Fault::Whole(failure)) => {
            Note { message: format!("not deleted, and as it was: {failure}"), ..failure.clone().into() }
        }
        Stop::Failed(Fault::NoBackup(error)) => Note { message: format!("not deleted: {error}"), ..error.clone() },
        Stop::Failed(Fault::HalfDone(first, second)) => {
            Note::new(format!("half deleted: {first}; and in putting it back, {second}")).hint(either_way)
        }
        Stop::Failed(Fault::StackFailed(why)) => {
            Note::new(format!("stack {stack} is DELETE_FAILED: {why}")).hint(format!("mend that and {either_way}"))
        }
        Stop::Failed(Fault::Unfinished(failure)) => {
            let why = failure.as_ref().map(|failure| format!(": {failure}")).unwrap_or_default();
            Note::new(format!("the deletion of stack {stack} was started, but its end was not seen{why}"))
                .hint("run this again to see where it stands")
        }
    })
}

fn skipped(skip: &Skip, stack: &str) -> Note {
    let note = |why: &str| Note::new(format!("skipped: {why}"));
    let judge_again = "run this again to judge it afresh";
    match skip {
        Skip::Interrupted => note("the run was interrupted before its turn").hint("run this again to go on"),
        Skip::AlreadyGone => note("somebody else has deleted it"),
        Skip::Changed(Change::Id) => note("it has just been re-created").hint(judge_again),
        Skip::Changed(Change::Trust) => note("its trust policy has just changed").hint(judge_again),
        Skip::Changed(Change::LastUse) => note("it has just been used").hint("CloudTrail shows by whom"),
        Skip::Changed(Change::KeepTag) => note(&format!("it has just been tagged {KEEP_TAG}")),
        Skip::InInstanceProfile(profile) => note(&format!("instance profile {profile} holds it"))
            .hint("if no instance needs it, take it out of that profile"),
        Skip::StackGone => note(&format!("stack {stack} has just been deleted")).hint(judge_again),
        Skip::StackBusy(status) => {
            note(&format!("stack {stack} is {status}")).hint("run this again when that has ended")
        }
        Skip::StackHolds(resource) => {
            note(&format!("stack {stack} also holds {resource}")).hint("if that can go too, delete the stack by hand")
        }
        Skip::StackRetainsRole => {
            note(&format!("stack {stack} would retain the role")).hint("delete the stack by hand, then name the role")
        }
        Skip::StackNotUnderstood => note(&format!("stack {stack} is not as eksctl makes them"))
            .hint("look at its template, and delete it by hand"),
    }
}
