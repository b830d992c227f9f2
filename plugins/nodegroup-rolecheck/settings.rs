//! Arguments, checked once and resolved against the config files and the kubeconfig.

use common::connect::{Choice, Given};
use common::error::{Error, Result};
use common::flags::{FailOn, Flags};
use common::input::cluster_config::ClusterConfig;
use common::report::{ClusterRef, Destination, FindingsFormat};

use crate::args::Args;
use crate::decide::Request;
use crate::declared::{self, DeclaredGroup};
use crate::nodes::Mode;

pub struct Settings {
    pub source: Source,
    pub request: Request,
    pub files: Vec<ConfigFile>,
    /// `--mode`.
    pub mode: Option<Mode>,
    pub replace: Option<String>,
    pub fail_on: FailOn,
    pub format: FindingsFormat,
    pub headers: bool,
}

pub enum Source {
    /// `--offline`. Each file has a place of its own.
    FilesAlone(Vec<Place>),
    Cluster(Box<Choice>),
}

/// The cluster that remedies act on.
#[derive(Clone)]
pub struct Place {
    pub cluster: ClusterRef,
    pub destination: Destination,
    /// Whether the context was shown to lead to it. If not, no remedy may run `kubectl`.
    pub has_context: bool,
}

pub struct ConfigFile {
    pub name: String,
    /// It counts while there is no cluster to ask.
    pub mode: Mode,
    pub groups: Vec<DeclaredGroup>,
}

impl Settings {
    pub fn resolve(args: Args) -> Result<Self> {
        let flags = &args.flags;
        let request = Request {
            named: args.groups.clone(),
            filter: flags.filter()?,
        };
        let configs = args
            .config_file
            .iter()
            .map(|path| ClusterConfig::read(path, flags.cluster_name()))
            .collect::<Result<Vec<_>>>()?;
        let files = configs.iter().map(ConfigFile::of).collect::<Result<_>>()?;
        let source = if args.offline {
            Source::FilesAlone(
                configs
                    .iter()
                    .map(|config| Place::of_file(flags, config))
                    .collect::<Result<_>>()?,
            )
        } else {
            Source::Cluster(
                Choice::read(flags, &args.kube, for_one_cluster(&configs)?)?
                    .in_any_account()
                    .into(),
            )
        };
        Ok(Self {
            source,
            request,
            files,
            mode: args.mode,
            replace: args.print_replacement.clone(),
            fail_on: args.fail_on,
            format: args.output,
            headers: !flags.no_headers,
        })
    }
}

impl ConfigFile {
    fn of(config: &ClusterConfig) -> Result<Self> {
        Ok(Self {
            name: config.root.file().to_owned(),
            groups: declared::groups(config)?,
            mode: declared::mode(config)?,
        })
    }
}

impl Place {
    fn of_file(flags: &Flags, config: &ClusterConfig) -> Result<Self> {
        let given = Given::new(flags, Some(config))?;
        Ok(Self {
            destination: Destination::offline(flags, given.region.as_deref()),
            cluster: ClusterRef::new(None, &config.name, given.region.as_deref(), None),
            has_context: false,
        })
    }
}

/// The file that says most about where their one cluster is.
fn for_one_cluster(configs: &[ClusterConfig]) -> Result<Option<&ClusterConfig>> {
    let Some(first) = configs.iter().min_by_key(|config| config.region.is_none()) else {
        return Ok(None);
    };
    match configs
        .iter()
        .find(|it| it.name != first.name || (it.region.is_some() && it.region != first.region))
    {
        None => Ok(Some(first)),
        Some(other) => Err(Error::new(format!(
            "{} and {} are for different clusters",
            first.root.file(),
            other.root.file()
        ))
        .hint("check each cluster in a run of its own, or add --offline")),
    }
}
