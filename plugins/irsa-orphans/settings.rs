//! Arguments, checked once and resolved against the config files and the kubeconfig.

use std::collections::HashSet;

use common::arn::RoleArn;
use common::connect::{Context, Given, Kubeconfig, no_context};
use common::error::{Error, Result};
use common::filter::{Exclusions, Filter};

use crate::args::Args;
use crate::backup::Store;
use crate::decide::Request;
use crate::declared;

pub struct Settings {
    pub mode: Mode,
    pub request: Request,
    pub max_deletions: usize,
    pub backups: Store,
    pub contexts: Contexts,
    /// The cluster that a lone context must be, and the region, as flags or a lone file give them.
    pub given: Given,
    pub args: Args,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Report,
    /// `--delete`.
    Plan,
    /// `--delete --approve`.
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
    pub fn resolve(args: Args) -> Result<Self> {
        let flags = &args.flags;
        let (mut files, mut configs) = (Vec::new(), Vec::new());
        for path in &args.config_file {
            let (declared, its_configs) = declared::read(path)?;
            files.extend(declared);
            configs.extend(its_configs);
        }
        let contexts = choose_contexts(&args)?;

        // A lone file says which cluster a lone context must be. Among several, each goes by its name.
        let lone_config = configs
            .first()
            .filter(|_| configs.len() == 1 && contexts.chosen.len() <= 1);
        let mut given = Given::new(flags, lone_config)?;
        if args.all_clusters {
            given.cluster = flags.cluster.clone();
        }
        let name_of = |role: &String| RoleArn::parse(role).map_or(role.clone(), |arn| arn.name().to_owned());
        let request = Request {
            all_clusters: args.all_clusters,
            named: args.roles.iter().map(name_of).collect(),
            named_arns: args.roles.iter().filter_map(|role| RoleArn::parse(role)).collect(),
            included: Filter::new(&flags.include, &[])?,
            excluded: Exclusions::new(&flags.exclude)?,
            files,
            issuers_gone: args.issuer_gone.clone(),
            unused_for: args.unused_for,
            ignore_mentions: args.ignore_mentions,
        };
        let mode = match (args.delete, args.approve) {
            (false, _) => Mode::Report,
            (true, false) => Mode::Plan,
            (true, true) => Mode::Apply,
        };
        let backups = Store::new(args.backup_dir.clone());
        Ok(Self {
            mode,
            request,
            max_deletions: args.max_deletions,
            backups,
            contexts,
            given,
            args,
        })
    }

    /// The run is about one cluster, so a context that leads elsewhere is a mistake.
    pub fn is_about_one_cluster(&self) -> bool {
        self.contexts.chosen.len() == 1 && !self.request.all_clusters
    }
}

fn choose_contexts(args: &Args) -> Result<Contexts> {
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
    if args.all_contexts {
        contexts.chosen.extend(current.ok().flatten());
        contexts.chosen.extend(contexts.known.clone());
        contexts.broken = broken;
    } else if args.context.is_empty() {
        contexts.chosen.extend(current?);
    }
    for name in &args.context {
        contexts.chosen.extend(kubeconfig.context(Some(name), flags)?);
    }
    let mut seen = HashSet::new();
    contexts.chosen.retain(|context| seen.insert(context.name.clone()));

    if contexts.chosen.is_empty() && !args.all_clusters {
        return Err(no_context().hint("or add --all-clusters, which needs no kubeconfig"));
    }
    if contexts.chosen.len() > 1 && flags.cluster.is_some() {
        return Err(
            Error::new("--cluster names one cluster, but there are several contexts")
                .hint("drop --cluster; each context names its own"),
        );
    }
    Ok(contexts)
}
