//! The command line. The doc comments are the help.

use std::path::PathBuf;
use std::time::Duration;

use common::flags::{ContextFlags, Flags};

const EXAMPLES: &str = "\
Examples:
  # See what is broken; nothing is changed
  kubectl irsa restore

  # Repair one ServiceAccount, roll the workloads that run without credentials, and wait until they work
  kubectl irsa restore shop/checkout --restart --wait --approve

  # Also find policies that were taken from a role by hand
  kubectl irsa restore --check-policies

  # Repair what an eksctl config file lists, with its labels and annotations
  kubectl irsa restore -f cluster.yaml --approve

Exit status: 0 nothing to do, 1 something to do, 2 could not run or a write failed, 3 a read failed.";

/// Put deleted or overwritten IRSA ServiceAccounts back from their CloudFormation stacks
#[derive(Debug, clap::Parser)]
#[command(name = "kubectl irsa restore", bin_name = "kubectl irsa restore", version, after_help = EXAMPLES, args_override_self = true)]
pub struct Args {
    /// Only this ServiceAccount
    #[arg(value_name = "NAMESPACE/NAME", conflicts_with = "name")]
    pub service_account: Option<String>,
    /// Make the changes; without it, only the plan is shown
    #[arg(long)]
    pub approve: bool,

    /// Only this namespace [default: all]
    #[arg(short, long)]
    pub namespace: Option<String>,

    /// Accepted out of habit: all namespaces is the default
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    pub all_namespaces: bool,

    /// Only ServiceAccounts of this name
    #[arg(long)]
    pub name: Option<String>,

    /// An eksctl ClusterConfig that says what should exist; - is stdin
    #[arg(short = 'f', long, value_name = "FILE")]
    pub config_file: Option<PathBuf>,

    /// Add ServiceAccounts that only a trust policy names; written only if --name or --include selects them
    #[arg(long, conflicts_with = "skip_role_checks")]
    pub from_trust_policies: bool,

    /// Replace an annotation that names another role
    #[arg(long)]
    pub override_existing_serviceaccounts: bool,

    /// Create missing namespaces, as -f does
    #[arg(long)]
    pub create_namespace: bool,

    /// Never create a ServiceAccount
    #[arg(long)]
    pub existing_only: bool,

    /// Roll the Deployments, StatefulSets and DaemonSets whose pods lack credentials
    #[arg(long)]
    pub restart: bool,

    /// Wait until those workloads have their pods ready and with the role [default: 5m]
    #[arg(long, value_name = "DURATION", num_args = 0..=1, require_equals = true, default_missing_value = "5m")]
    #[arg(requires = "approve", value_parser = common::duration::parse)]
    pub wait: Option<Duration>,

    /// Compare each role's policies and boundary with its stack's template
    #[arg(long, conflicts_with = "skip_role_checks")]
    pub check_policies: bool,

    /// Make no IAM call: do not check that a role exists and trusts its ServiceAccount
    #[arg(long)]
    pub skip_role_checks: bool,

    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub output: Format,

    #[command(flatten)]
    pub kube: ContextFlags,

    #[command(flatten)]
    pub flags: Flags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Wide,
    Json,
    Yaml,
    Name,
    Manifest,
}

impl AsRef<Flags> for Args {
    fn as_ref(&self) -> &Flags {
        &self.flags
    }
}
