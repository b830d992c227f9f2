//! Arguments, checked once and resolved against a saved plan, the config files and the kubeconfig.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use common::arn::RoleArn;
use common::connect::{Context, Given, Kubeconfig, no_context};
use common::error::{Error, Result};
use common::filter::{Exclusions, Filter};
use common::write::{Store, stored};

use crate::args::{Args, MAX_DELETIONS};
use crate::decide::{Request, Review};
use crate::declared;
use crate::saved_plan::{PIPE, RecordedCluster, SavedPlan};

pub struct Settings {
    pub mode: Mode,
    pub request: Request,
    pub max_deletions: usize,
    pub backups: Store,
    pub contexts: Contexts,
    /// The cluster that a lone context must be, and the region, as flags or a lone file give them.
    pub given: Given,
    /// From `--plan`. What it records is in `args` too, as if it had been typed.
    pub saved_plan: Option<SavedPlan>,
    pub args: Args,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Report,
    /// `--delete` or `--plan`.
    Plan,
    /// Either, with `--approve`.
    Apply,
}

#[derive(Default)]
pub struct Contexts {
    /// Those to read. The current one comes first, as the first that names a region chooses it and the profile.
    pub chosen: Vec<Context>,
    /// Those under `--all-contexts` that the kubeconfig does not describe in full.
    pub broken: Vec<Error>,
    /// Every usable context, for hints that suggest one more.
    pub known: Vec<Context>,
    pub has_current: bool,
}

impl Settings {
    pub fn resolve(mut args: Args) -> Result<Self> {
        if let Some(path) = &args.save_plan {
            SavedPlan::check_destination(path)?;
        }
        let saved_plan = args.plan.as_deref().map(stored::load::<SavedPlan>).transpose()?;
        if let Some(plan) = &saved_plan {
            take_from_plan(&mut args, plan)?;
        }
        let flags = &args.flags;
        let (mut files, mut configs) = (Vec::new(), Vec::new());
        for path in &args.config_file {
            let (declared, its_configs) = declared::read(path)?;
            files.extend(declared);
            configs.extend(its_configs);
        }
        let recorded = saved_plan.as_ref().map(|plan| plan.scope.clusters.as_slice());
        let contexts = choose_contexts(&args, recorded)?;

        // A lone file says which cluster a lone context must be. Among several, each goes by its name.
        let lone_config = configs
            .first()
            .filter(|_| configs.len() == 1 && contexts.chosen.len() <= 1);
        let mut given = Given::new(flags, lone_config)?;
        if args.all_clusters || saved_plan.is_some() {
            given.cluster = flags.cluster_name().map(str::to_owned);
        }
        if let Some(plan) = &saved_plan {
            given.region = flags.region.clone().or(Some(plan.scope.region.clone()));
        }
        let name_of = |role: &String| RoleArn::parse(role).map_or(role.clone(), |arn| arn.name().to_owned());
        let request = Request {
            all_clusters: args.all_clusters,
            pod_identity: args.pod_identity,
            deletes_providers: args.providers,
            named: args.roles.iter().map(name_of).collect(),
            named_arns: args.roles.iter().filter_map(|role| RoleArn::parse(role)).collect(),
            included: Filter::new(&flags.include, &[])?,
            excluded: Exclusions::new(&flags.exclude)?,
            files,
            issuers_gone: args.issuer_gone.clone(),
            unused_for: args.unused_for,
            ignore_mentions: args.ignore_mentions,
            review: saved_plan.as_ref().map(|plan| Review {
                roles: plan.items.clone(),
                clusters: plan.scope.clusters.clone(),
            }),
        };
        let mode = if args.approve {
            Mode::Apply
        } else if args.delete || saved_plan.is_some() {
            Mode::Plan
        } else {
            Mode::Report
        };
        Ok(Self {
            mode,
            request,
            max_deletions: args.max_deletions.unwrap_or(MAX_DELETIONS),
            backups: Store::new(args.backup_dir.as_deref()),
            contexts,
            given,
            saved_plan,
            args,
        })
    }

    /// The run is about one cluster, so a context that leads elsewhere is a mistake.
    /// A saved plan has its own rule: a cluster of the plan that is not found skips every role.
    pub fn is_about_one_cluster(&self) -> bool {
        self.contexts.chosen.len() == 1 && !self.request.all_clusters && self.saved_plan.is_none()
    }
}

/// The profile, the kubeconfig and the backup folder never come from the file.
fn take_from_plan(args: &mut Args, plan: &SavedPlan) -> Result<()> {
    let (scope, vouched) = (&plan.scope, &plan.scope.vouched);
    args.roles = vouched.names.clone();
    args.issuer_gone = vouched.issuers_gone.clone();
    args.ignore_mentions = vouched.ignore_mentions;
    args.unused_for = Duration::from_secs(vouched.unused_for_seconds);
    args.max_deletions.get_or_insert(vouched.max_deletions);
    args.all_clusters = scope.all_clusters;
    args.pod_identity = scope.pod_identity;
    args.all_contexts |= scope.all_contexts && args.context.is_empty();
    let (readable, lost): (Vec<_>, Vec<_>) = scope
        .config_files
        .iter()
        .cloned()
        .partition(|path| can_be_read_again(path));
    let given: Vec<_> = args.config_file.iter().map(|path| recorded_path(path)).collect();
    let stand_ins = given.iter().filter(|path| !readable.contains(path)).count();
    if let Some(lost) = lost.get(stand_ins).filter(|_| !plan.items.is_empty()) {
        let what = if lost == Path::new(PIPE) {
            "from a pipe".to_owned()
        } else {
            format!("{}, which is not here", lost.display())
        };
        return Err(Error::new(format!("the plan was made with a config file {what}"))
            .hint("pass today's copy of each file that is not here with -f"));
    }
    args.config_file
        .extend(readable.into_iter().filter(|path| !given.contains(path)));
    Ok(())
}

fn can_be_read_again(path: &Path) -> bool {
    path != Path::new(PIPE) && path.is_file() && !path.starts_with("/dev")
}

/// How a saved plan names a config file.
pub fn recorded_path(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path)
        .ok()
        .filter(|it| can_be_read_again(path) && it.to_str().is_some());
    absolute.unwrap_or(PIPE.into())
}

fn choose_contexts(args: &Args, recorded: Option<&[RecordedCluster]>) -> Result<Contexts> {
    let flags = &args.flags;
    let kubeconfig = match flags.kubeconfig.as_deref() {
        Some(path) if args.all_clusters && matches!(path.try_exists(), Ok(false)) => Kubeconfig::default(),
        path => Kubeconfig::load(path)?,
    };
    let current = kubeconfig.context(None, flags);
    let mut contexts = Contexts {
        has_current: matches!(current, Ok(Some(_))),
        ..Contexts::default()
    };
    let mut broken = Vec::new();
    for name in kubeconfig.context_names() {
        match kubeconfig.context(Some(&name), flags) {
            Ok(context) => contexts.known.extend(context),
            Err(error) => broken.push(error),
        }
    }
    if args.context.is_empty() {
        let of_plan = recorded.into_iter().flatten();
        contexts.chosen = of_plan
            .filter_map(|cluster| cluster.context_among(&contexts.known))
            .collect();
    }
    if args.all_contexts {
        contexts.chosen.extend(current.ok().flatten());
        contexts.chosen.extend(contexts.known.clone());
        contexts.broken = broken;
    } else if args.context.is_empty() && contexts.chosen.is_empty() {
        contexts.chosen.extend(current?);
    }
    for name in &args.context {
        contexts.chosen.extend(kubeconfig.context(Some(name), flags)?);
    }
    let mut seen = HashSet::new();
    contexts.chosen.retain(|context| seen.insert(context.name.clone()));

    if contexts.chosen.is_empty() && !args.all_clusters && recorded.is_none() {
        return Err(no_context().hint("or add --all-clusters, which needs no kubeconfig"));
    }
    if contexts.chosen.len() > 1 && flags.cluster.is_some() {
        return Err(
            Error::new("--cluster names one cluster, but there are several contexts")
                .hint("drop --cluster; each context names its own"),
        );
    }
    if contexts.chosen.len() > 1 && args.user.is_some() {
        return Err(Error::new("--user names one user, but there are several contexts")
            .hint("drop --user; each context names its own"));
    }
    if let [only] = contexts.chosen.as_mut_slice()
        && contexts.known.iter().any(|known| known.name == only.name)
        && let Some(overridden) = kubeconfig
            .overridden(args.user.as_deref(), flags)
            .context(Some(&only.name), flags)?
    {
        *only = overridden;
    }
    Ok(contexts)
}
