//! Arguments, checked once and resolved against the config file and the kubeconfig.

use std::time::Duration;

use common::connect::Choice;
use common::error::{Error, Result};
use common::input::cluster_config::ClusterConfig;
use common::service_account::{ServiceAccountName, is_namespace};

use crate::args::{Args, Format};
use crate::decide::Request;

pub struct Settings {
    pub cluster: Choice,
    pub request: Request,
    pub role_checks: bool,
    pub approve: bool,
    pub wait: Option<Duration>,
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
            Some(path) => Some(ClusterConfig::read_for_service_accounts(path, flags.cluster_name())?),
            None => None,
        };
        let (namespace, name) = selection(&args)?;
        let request = Request {
            declared: config.as_ref().map(ClusterConfig::service_accounts).transpose()?,
            namespace,
            name,
            filter: flags.filter()?,
            from_trust_policies: args.from_trust_policies,
            override_existing: args.override_existing_serviceaccounts,
            create_namespace: args.create_namespace,
            existing_only: args.existing_only,
            restart: args.restart,
            check_policies: args.check_policies,
        };
        Ok(Self {
            cluster: Choice::read(flags, &args.kube, config.as_ref())?.in_any_account(),
            request,
            role_checks: !args.skip_role_checks,
            approve: args.approve,
            wait: args.wait,
            format: args.output,
            headers: !flags.no_headers,
            file_name: config.map(|config| config.root.file().to_owned()),
        })
    }
}

/// The namespace and the name, from the argument or from their flags.
fn selection(args: &Args) -> Result<(Option<String>, Option<String>)> {
    let Some(text) = &args.service_account else {
        return Ok((args.namespace.clone(), args.name.clone()));
    };
    let parsed = ServiceAccountName::parse(text).or_else(|| ServiceAccountName::new(args.namespace.as_ref()?, text));
    let Some(ServiceAccountName { namespace, name }) = parsed else {
        let is_duration = args.wait.is_some() && common::duration::parse(text).is_ok();
        let hint = if is_duration {
            format!("for a time limit, write --wait={text}")
        } else {
            "write it as shop/checkout; for patterns, use --include".to_owned()
        };
        return Err(Error::new(format!("{text:?} is not a ServiceAccount's namespace/name")).hint(hint));
    };
    if let Some(flag) = args.namespace.as_ref().filter(|flag| **flag != namespace) {
        return Err(Error::new(format!("{text} is not in the namespace {flag}")).hint("drop -n, or give only the name"));
    }
    Ok((Some(namespace), Some(name)))
}
