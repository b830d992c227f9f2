//! The flags that every plugin takes. The doc comments are the help.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser as NonEmpty;

use crate::arn::ClusterArn;
use crate::duration;
use crate::error::Result;
use crate::filter::Filter;
use crate::issuer::Issuer;

#[derive(Clone, Debug, clap::Args)]
pub struct Flags {
    /// Only what matches these globs (comma-separated, as in eksctl)
    #[arg(long, value_name = "GLOBS")]
    pub include: Vec<String>,

    /// Nothing that matches these globs; beats --include
    #[arg(long, value_name = "GLOBS")]
    pub exclude: Vec<String>,

    /// Leave out the table's header
    #[arg(long)]
    pub no_headers: bool,

    /// Log each request on stderr; kubectl's -v=6 works too
    #[arg(short, long, value_name = "LEVEL", num_args = 0..=1, require_equals = true, default_missing_value = "1")]
    pub verbose: Option<u8>,

    /// EKS cluster name or ARN [default: from the config file, then the kubeconfig]
    #[arg(short, long, value_name = "NAME", value_parser = NonEmpty::new(), help_heading = "Connection")]
    pub cluster: Option<String>,

    /// AWS region [default: from the config file, the kubeconfig, then the AWS environment]
    #[arg(short, long, value_parser = NonEmpty::new(), help_heading = "Connection")]
    pub region: Option<String>,

    /// AWS profile [default: from the kubeconfig, then the AWS environment]
    #[arg(short, long, value_parser = NonEmpty::new(), help_heading = "Connection")]
    pub profile: Option<String>,

    /// Kubeconfig file [default: the KUBECONFIG list, then ~/.kube/config]
    #[arg(long, value_name = "FILE", help_heading = "Connection")]
    pub kubeconfig: Option<PathBuf>,

    /// Kubernetes user to impersonate
    #[arg(long = "as", value_name = "USER", help_heading = "Connection")]
    pub as_user: Option<String>,

    /// Kubernetes group to impersonate; may be repeated
    #[arg(long, value_name = "GROUP", requires = "as_user", help_heading = "Connection")]
    pub as_group: Vec<String>,

    /// Time limit of each request, to AWS too; 0 is none
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration::parse_timeout, help_heading = "Connection")]
    pub request_timeout: Duration,
}

impl Flags {
    pub fn filter(&self) -> Result<Filter> {
        Filter::new(&self.include, &self.exclude)
    }

    /// The name in `--cluster`, which may be an ARN.
    pub fn cluster_name(&self) -> Option<&str> {
        self.cluster_arn().map(|arn| arn.name).or(self.cluster.as_deref())
    }

    pub fn cluster_arn(&self) -> Option<ClusterArn<'_>> {
        ClusterArn::parse(self.cluster.as_deref()?)
    }
}

/// The flags that choose entries of the kubeconfig, for the plugins that work on one cluster.
#[derive(Clone, Debug, Default, clap::Args)]
#[non_exhaustive]
pub struct ContextFlags {
    /// Kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME", help_heading = "Connection")]
    pub context: Option<String>,

    /// Kubeconfig user [default: the context's]
    #[arg(long, value_name = "NAME", help_heading = "Connection")]
    pub user: Option<String>,
}

/// `--fail-on`, for the plugins whose findings are warnings and errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum FailOn {
    Warning,
    Error,
}

/// Parses `--issuer-gone`, which takes a provider's ARN too.
pub fn issuer(text: &str) -> std::result::Result<Issuer, &'static str> {
    let issuer = Issuer::from_provider_arn(text)
        .or_else(|| Issuer::parse(text))
        .filter(|it| it.as_str().contains('.'));
    // EKS's issuers never end in a slash, so there it is a slip of the hand.
    let issuer = issuer.and_then(|it| match it.eks_region() {
        Some(_) => Issuer::parse(it.without_final_slash()),
        None => Some(it),
    });
    issuer.ok_or("expected an issuer's URL, as in https://oidc.eks.REGION.amazonaws.com/id/ID")
}
