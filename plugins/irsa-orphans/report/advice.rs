//! What would mend a role, settle a doubt about it, or lift its hold.

use common::output::terminal::Note;
use common::output::text::{config_file, quote};
use common::target::Pointers;

use crate::decide::{Evidence, Hold, Item, KEEP_TAG, Reason, Subject};
use crate::settings::Settings;

pub(super) fn next_step(settings: &Settings, item: &Item, evidence: &Evidence) -> Option<String> {
    let Pointers { aws, profile, .. } = settings.pointers(None);
    let restore = |Subject { context, account, .. }: &Subject, source: &str| {
        let (place, namespace, name) =
            (settings.pointers(Some(context)).plugin, quote(&account.namespace), quote(&account.name));
        format!("kubectl irsa restore{place}{source} -n {namespace} --name {name} --approve")
    };
    let role = quote(item.arn.name());
    let show_trust = format!("aws iam get-role --role-name {role} --query Role.AssumeRolePolicyDocument {aws}");
    Some(match evidence {
        Evidence::TrustBroken { .. } => format!("mend the trust policy, which this shows: {show_trust}"),
        Evidence::ProviderMissing { subject, issuer } => match issuer.eks_region() {
            Some(region) => {
                let cluster = format!("--cluster {} --region {}{profile}", quote(&subject.cluster), quote(region));
                format!("eksctl utils associate-iam-oidc-provider {cluster} --approve")
            }
            None => format!("create an IAM OIDC provider for https://{issuer}"),
        },
        Evidence::Annotated { subject, misspelt: Some(_) }
        | Evidence::Wanted { subject, .. }
        | Evidence::Unannotated { subject } => {
            let has_stack = item.stacked_account.as_ref() == Some(&subject.account);
            restore(subject, if has_stack { "" } else { " --from-trust-policies" })
        }
        Evidence::Declared { file, subject: Some(subject) } => {
            restore(subject, &format!(" -f {}", config_file(Some(file))))
        }
        Evidence::Declared { file, .. } => format!("apply {file} to put it to use, or take it out of that file"),
        Evidence::Unreadable { .. } => "close the gaps below, and run this again".to_owned(),
        Evidence::IndirectVariable { .. } => "find which role that is, and write it into the template".to_owned(),
        Evidence::OtherPrincipal(_) => {
            format!("if nobody uses that principal, drop it from the trust policy: {show_trust}")
        }
        Evidence::UnreadCluster { name, region } => {
            let cluster = format!("--name {} --region {}{profile}", quote(name), quote(region));
            format!("aws eks update-kubeconfig {cluster}, then add --all-contexts")
        }
        Evidence::ForeignIssuer(issuer) => {
            let url = quote(format!("https://{issuer}"));
            format!("add its cluster with --context, or if that is gone, --issuer-gone {url}")
        }
        Evidence::Wildcard { .. } | Evidence::UnsupportedTrust => {
            format!("name its ServiceAccounts exactly in the trust policy, or judge it by hand: {show_trust}")
        }
        _ => return None,
    })
}

pub(super) fn held(settings: &Settings, item: &Item, hold: Hold) -> Note {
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
            .hint("close the gaps below; if a context's cluster is gone, choose others with --context")
            .hint("--all-clusters --kubeconfig /dev/null reads no context at all"),
        Hold::NoOwner => note("neither eksctl nor kOps claims it, so Terraform or the like may")
            .hint(format!("remove it where it is defined, or {by_name}")),
        Hold::Unconfirmed => {
            let file_helps = settings.request.files.is_empty() && item.reason != Reason::AddonGone;
            let by_file = if file_helps { "pass the cluster's file with -f, or " } else { "" };
            note("it may be waiting for a restore, or for a job that runs rarely")
                .hint(format!("if not, {by_file}{by_name}"))
        }
    }
}

/// This command with the same view of the account, before any narrowing.
fn again(settings: &Settings) -> String {
    let args = &settings.args;
    let mut words = vec![format!("kubectl irsa orphans{}", settings.pointers(None).plugin)];
    words.extend(args.context.iter().map(|context| format!("--context {}", quote(context))));
    words.extend(args.all_contexts.then(|| "--all-contexts".to_owned()));
    words.extend(args.all_clusters.then(|| "--all-clusters".to_owned()));
    words.extend(args.config_file.iter().map(|file| format!("-f {}", config_file(file.to_str()))));
    words.extend(args.issuer_gone.iter().map(|issuer| format!("--issuer-gone {}", quote(issuer))));
    let unusual = Some(args.unused_for).filter(|time| Ok(*time) != common::duration::parse(crate::args::UNUSED_FOR));
    words.extend(unusual.map(|time| format!("--unused-for {}d", time.as_secs_f64() / 86_400.0)));
    words.extend(args.backup_dir.iter().map(|directory| format!("--backup-dir {}", quote(directory.display()))));
    words.join(" ")
}
