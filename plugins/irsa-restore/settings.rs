//! Arguments, checked once and resolved against the config file and the kubeconfig.

use common::aws::Aws;
use common::error::{Error, Result};
use common::input::cluster_config::ClusterConfig;
use common::kubernetes::Kube;
use common::service_account::is_namespace;
use common::target::{Given, Identity, Pointers, Target, no_context};

use crate::args::{Args, Format};
use crate::decide::Request;

pub struct Settings {
    pub aws: Aws,
    pub kube: Kube,
    pub cluster: Identity,
    pub request: Request,
    pub role_checks: bool,
    pub approve: bool,
    pub format: Format,
    pub headers: bool,
    pub file_name: Option<String>,
    pub pointers: Pointers,
}

impl Settings {
    pub async fn resolve(args: Args) -> Result<Self> {
        let Args { flags, context, .. } = &args;
        if let Some(namespace) = args.namespace.as_deref().filter(|namespace| !is_namespace(namespace)) {
            return Err(
                Error::new(format!("{namespace:?} is not a namespace's name")).hint("for patterns, use --include")
            );
        }
        let config = args
            .config_file
            .as_deref()
            .map(|path| ClusterConfig::read_for_service_accounts(path, flags.cluster.as_deref()))
            .transpose()?;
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
        let Target { aws, kube, cluster } =
            Target::find(flags, context.as_deref(), Given::new(flags, config.as_ref())?).await?;
        let kube = kube.ok_or_else(no_context)?;
        if let (Identity::Other(issuer), false) = (&cluster, request.from_trust_policies) {
            let message = format!(
                "context {} is not an EKS cluster (its issuer is {issuer}), so it has no eksctl stacks",
                kube.context().name
            );
            return Err(Error::new(message).hint("add --from-trust-policies, or choose another context with --context"));
        }
        Ok(Self {
            pointers: Pointers::new(flags, &aws, context.as_deref()),
            aws,
            kube,
            cluster,
            request,
            role_checks: !args.skip_role_checks,
            approve: args.approve,
            format: args.output,
            headers: !flags.no_headers,
            file_name: config.map(|config| config.root.file().to_owned()),
        })
    }

    /// An EKS cluster's name, or the kubeconfig's name for any other.
    pub fn cluster_name(&self) -> &str {
        match &self.cluster {
            Identity::Eks(name) => name,
            Identity::Other(_) => &self.kube.context().cluster_entry,
        }
    }
}
