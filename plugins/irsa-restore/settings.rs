//! Arguments, checked once and resolved against the config file and the kubeconfig.

use common::connect::Choice;
use common::error::{Error, Result};
use common::input::cluster_config::ClusterConfig;
use common::service_account::is_namespace;

use crate::args::{Args, Format};
use crate::decide::Request;

pub struct Settings {
    pub cluster: Choice,
    pub request: Request,
    pub role_checks: bool,
    pub approve: bool,
    pub format: Format,
    pub headers: bool,
    pub file_name: Option<String>,
}

impl Settings {
    pub fn resolve(args: Args) -> Result<Self> {
        let flags = &args.flags;
        if let Some(namespace) = args.namespace.as_deref().filter(|namespace| !is_namespace(namespace)) {
            let error = Error::new(format!("{namespace:?} is not a namespace's name"));
            return Err(error.hint("for patterns, use --include"));
        }
        let config = match &args.config_file {
            Some(path) => Some(ClusterConfig::read_for_service_accounts(
                path,
                flags.cluster.as_deref(),
            )?),
            None => None,
        };
        let request = Request {
            declared: config.as_ref().map(ClusterConfig::service_accounts).transpose()?,
            namespace: args.namespace.clone(),
            name: args.name.clone(),
            filter: flags.filter()?,
            from_trust_policies: args.from_trust_policies,
            override_existing: args.override_existing_serviceaccounts,
            create_namespace: args.create_namespace,
            existing_only: args.existing_only,
            restart: args.restart,
        };
        Ok(Self {
            cluster: Choice::read(flags, args.context.as_deref(), config.as_ref())?,
            request,
            role_checks: !args.skip_role_checks,
            approve: args.approve,
            format: args.output,
            headers: !flags.no_headers,
            file_name: config.map(|config| config.root.file().to_owned()),
        })
    }
}
