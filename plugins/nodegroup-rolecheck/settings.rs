//! Arguments, checked once and resolved against the config file and the kubeconfig.

use common::connect::{Choice, Given};
use common::error::Result;
use common::input::cluster_config::ClusterConfig;
use common::report::Destination;

use crate::args::{Args, Format};
use crate::decide::{Request, Severity};
use crate::declared;
use crate::nodes::Mode;

pub struct Settings {
    pub source: Source,
    pub request: Request,
    pub file: Option<ConfigFile>,
    pub replace: Option<String>,
    pub fail_on: Severity,
    pub format: Format,
    pub headers: bool,
}

pub enum Source {
    /// `--offline`.
    FileAlone(Box<Place>),
    Cluster(Box<Choice>),
}

/// The cluster that remedies act on.
#[derive(Clone)]
pub struct Place {
    pub cluster: String,
    pub destination: Destination,
    /// Whether the context was shown to lead to it. If not, no remedy may run `kubectl`.
    pub has_context: bool,
}

pub struct ConfigFile {
    pub name: String,
    /// It counts while there is no cluster to ask.
    pub mode: Mode,
}

impl Settings {
    pub fn resolve(args: Args) -> Result<Self> {
        let flags = &args.flags;
        let mut request = Request {
            declared: Vec::new(),
            named: args.groups.clone(),
            filter: flags.filter()?,
        };
        let (mut config, mut file) = (None, None);
        if let Some(path) = &args.config_file {
            let read = ClusterConfig::read(path, flags.cluster.as_deref())?;
            request.declared = declared::groups(&read)?;
            file = Some(ConfigFile {
                name: read.root.file().to_owned(),
                mode: declared::mode(&read)?,
            });
            config = Some(read);
        }
        let source = if args.offline {
            let given = Given::new(flags, config.as_ref())?;
            let destination = Destination::offline(flags, given.region.as_deref());
            Source::FileAlone(
                Place {
                    cluster: given.cluster.unwrap_or_default(),
                    destination,
                    has_context: false,
                }
                .into(),
            )
        } else {
            Source::Cluster(Choice::read(flags, args.context.as_deref(), config.as_ref())?.into())
        };
        Ok(Self {
            source,
            request,
            file,
            replace: args.print_replacement.clone(),
            fail_on: args.fail_on,
            format: args.output,
            headers: !flags.no_headers,
        })
    }
}
