//! Arguments, checked once and resolved against the config file and the kubeconfig.

use common::aws::Aws;
use common::error::{Error, Result};
use common::input::cluster_config::ClusterConfig;
use common::kubernetes::Kube;
use common::output::text::quote;
use common::target::{Given, Identity, Pointers, Target};

use crate::args::{Args, Format};
use crate::decide::{Mode, Request, Severity};
use crate::declared;

pub struct Settings {
    /// `None` under `--offline`.
    pub live: Option<Live>,
    pub cluster: String,
    pub request: Request,
    /// The file's name and its mode, which counts while there is no cluster to ask.
    pub file: Option<(String, Mode)>,
    pub replace: Option<String>,
    pub fail_on: Severity,
    pub format: Format,
    pub headers: bool,
    pub pointers: Pointers,
}

pub struct Live {
    pub aws: Aws,
    pub kube: Option<Kube>,
    pub cluster: String,
}

impl Settings {
    pub async fn resolve(args: Args) -> Result<Self> {
        let Args { flags, context, .. } = &args;
        let config =
            args.config_file.as_deref().map(|path| ClusterConfig::read(path, flags.cluster.as_deref())).transpose()?;
        let request = Request {
            declared: config.as_ref().map(declared::groups).transpose()?.unwrap_or_default(),
            named: args.groups.clone(),
            filter: flags.filter()?,
        };
        let file = config
            .as_ref()
            .map(|config| Result::Ok((config.root.file().to_owned(), declared::mode(config)?)))
            .transpose()?;
        let given = Given::new(flags, config.as_ref())?;
        let (cluster, live, pointers) = if args.offline {
            let aws = format!("--region {}", given.region.as_ref().map_or("<region>".to_owned(), quote));
            (given.cluster.unwrap_or_default(), None, Pointers { aws, ..Pointers::default() })
        } else {
            let Target { aws, kube, cluster } = Target::find(flags, context.as_deref(), given).await?;
            let cluster = match cluster {
                Identity::Eks(name) => name,
                Identity::Other(issuer) => {
                    return Err(Error::new(format!("the context is not an EKS cluster (its issuer is {issuer})"))
                        .hint("choose one with --context or --cluster"));
                }
            };
            let pointers = Pointers::new(flags, &aws, context.as_deref());
            (cluster.clone(), Some(Live { aws, kube, cluster }), pointers)
        };
        Ok(Self {
            live,
            cluster,
            request,
            file,
            replace: args.print_replacement.clone(),
            fail_on: args.fail_on,
            format: args.output,
            headers: !flags.no_headers,
            pointers,
        })
    }
}
