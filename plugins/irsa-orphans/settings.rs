//! Arguments, checked once and resolved against the config files and the kubeconfig.

use common::arn::RoleArn;
use common::aws::Aws;
use common::error::{Error, Result};
use common::kubernetes::Kube;
use common::kubernetes::kubeconfig::{Context, Kubeconfig};
use common::output::text::count;
use common::target::{Given, Pointers, configure, no_context};

use crate::args::Args;
use crate::backup::Store;
use crate::decide::Request;
use crate::declared;

pub struct Settings {
    pub aws: Aws,
    pub contexts: Vec<Reach>,
    /// Contexts under `--all-contexts` that the kubeconfig does not describe in full.
    pub broken_contexts: Vec<Error>,
    pub current_context: Option<String>,
    pub request: Request,
    pub backups: Store,
    pub args: Args,
}

/// A context to read, and the name and region of the EKS cluster that it is thought to be.
pub struct Reach {
    pub kube: Kube,
    pub eks: Option<(String, String)>,
}

impl Settings {
    pub async fn resolve(args: Args) -> Result<Self> {
        let flags = &args.flags;
        let (mut files, mut configs) = (Vec::new(), Vec::new());
        for path in &args.config_file {
            let (declared, its_configs) = declared::read(path)?;
            files.extend(declared);
            configs.extend(its_configs);
        }
        let kubeconfig = match flags.kubeconfig.as_deref() {
            Some(path) if args.all_clusters && matches!(path.try_exists(), Ok(false)) => Kubeconfig::default(),
            path => Kubeconfig::load(path)?,
        };
        let current = kubeconfig.context(None, flags);
        let current_context = current.as_ref().ok().and_then(|context| Some(context.as_ref()?.name.clone()));
        let (contexts, broken_contexts) = choose_contexts(&args, &kubeconfig, current)?;
        if contexts.len() > 1 && flags.cluster.is_some() {
            return Err(Error::new("--cluster names one cluster, but there are several contexts")
                .hint("drop --cluster; each context names its own"));
        }

        // A lone file says which cluster a lone context must be. Among several, each goes by its name.
        let lone_config = configs.first().filter(|_| configs.len() == 1 && contexts.len() <= 1);
        let given = Given::new(flags, lone_config)?;
        let cluster = if args.all_clusters { flags.cluster.clone() } else { given.cluster };
        let clues = contexts.iter().map(|context| &context.clues);
        let mut home =
            clues.clone().find(|clues| clues.region.is_some()).or(clues.clone().next()).cloned().unwrap_or_default();
        let kubes: Vec<_> = contexts.into_iter().map(|context| Kube::new(context, flags.request_timeout)).collect();
        if let (None, None, [kube]) = (&given.region, &home.region, kubes.as_slice()) {
            home.region = kube.issuer().await.ok().and_then(|issuer| issuer.eks_region().map(str::to_owned));
        }
        let aws = configure(flags, given.region, &home).await?;
        let lone = kubes.len() == 1 && (!args.all_clusters || cluster.is_some());
        let reach = |kube: Kube| {
            let clues = &kube.context().clues;
            let region = clues.region.as_deref().filter(|_| !lone).unwrap_or(aws.region()).to_owned();
            Reach { eks: cluster.clone().or(clues.cluster.clone()).map(|name| (name, region)), kube }
        };

        let backups = Store::new(args.backup_dir.clone());
        let named: Vec<_> = args
            .roles
            .iter()
            .map(|role| RoleArn::parse(role).map_or(role.clone(), |arn| arn.name().to_owned()))
            .collect();
        Ok(Self {
            contexts: kubes.into_iter().map(reach).collect(),
            aws,
            broken_contexts,
            current_context,
            request: Request {
                all_clusters: args.all_clusters,
                named_arns: args.roles.iter().filter_map(|role| RoleArn::parse(role)).collect(),
                backed_up: named.iter().flat_map(|name| backups.roles_named(name)).collect(),
                named,
                filter: flags.filter()?,
                files,
                issuers_gone: args.issuer_gone.clone(),
                unused_for: args.unused_for,
            },
            backups,
            args,
        })
    }

    /// Whether there is anything to delete; an error if there is too much.
    pub fn allows_deleting(&self, planned: usize) -> Result<bool> {
        if self.args.delete && planned > self.args.max_deletions {
            return Err(Error::new(format!(
                "{} to delete is more than --max-deletions {}; nothing was changed",
                count(planned, "role"),
                self.args.max_deletions
            ))
            .hint(format!("if the list is right, add --max-deletions {planned}; or name the roles")));
        }
        Ok(self.args.delete && planned > 0)
    }

    pub fn pointers(&self, context: Option<&str>) -> Pointers {
        Pointers::new(&self.args.flags, &self.aws, context.filter(|name| self.current_context.as_deref() != Some(name)))
    }
}

/// The current context comes first, as the first one that names a region chooses it and the profile.
fn choose_contexts(
    args: &Args,
    kubeconfig: &Kubeconfig,
    current: Result<Option<Context>>,
) -> Result<(Vec<Context>, Vec<Error>)> {
    let (mut contexts, mut broken) = (Vec::new(), Vec::new());
    if args.all_contexts {
        contexts.extend(current.ok().flatten());
        for name in kubeconfig.context_names() {
            match kubeconfig.context(Some(&name), &args.flags) {
                Ok(context) => contexts.extend(context),
                Err(error) => broken.push(error),
            }
        }
    } else if args.context.is_empty() {
        contexts.extend(current?);
    }
    for name in &args.context {
        contexts.extend(kubeconfig.context(Some(name), &args.flags)?);
    }
    let mut seen = std::collections::HashSet::new();
    contexts.retain(|context| seen.insert(context.name.clone()));
    if contexts.is_empty() && !args.all_clusters {
        return Err(no_context().hint("or add --all-clusters, which needs no kubeconfig"));
    }
    Ok((contexts, broken))
}
