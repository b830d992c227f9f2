//! The command line. The doc comments are the help.

use std::path::PathBuf;

use common::flags::{ContextFlags, FailOn, Flags};
use common::report::FindingsFormat;

use crate::nodes::Mode;

const EXAMPLES: &str = "\
Examples:
  # Check every node role of the current cluster
  kubectl nodegroup rolecheck

  # Check a config file before its groups are made; needs no credentials
  kubectl nodegroup rolecheck -f cluster.yaml --offline

  # Who would lose access if aws-auth were switched off?
  kubectl nodegroup rolecheck --mode API

  # Get the input for a copy of a group that has the full ARN
  kubectl nodegroup rolecheck --print-replacement web > web.json

Exit status: 0 no error or warning, 1 an error or warning, 2 could not run, 3 a read failed.";

/// Check that node role ARNs keep their IAM path, and show where one was lost
#[derive(Debug, clap::Parser)]
#[command(name = "kubectl nodegroup rolecheck", bin_name = "kubectl nodegroup rolecheck", version, after_help = EXAMPLES, args_override_self = true)]
pub struct Args {
    /// Only these node groups, Fargate profiles or node classes
    #[arg(value_name = "GROUP")]
    pub groups: Vec<String>,

    /// An eksctl ClusterConfig, whose groups need not exist yet; - is stdin; may be repeated
    #[arg(short = 'f', long, value_name = "FILE")]
    pub config_file: Vec<PathBuf>,

    /// Check each config file alone, without credentials, kubeconfig or network
    #[arg(long, requires = "config_file")]
    pub offline: bool,

    /// Judge the cluster as if it had this authentication mode; it changes nothing
    #[arg(long, ignore_case = true, conflicts_with = "print_replacement")]
    pub mode: Option<Mode>,

    /// The least severe finding that makes the exit status 1
    #[arg(long, value_name = "SEVERITY", default_value = "warning")]
    pub fail_on: FailOn,

    /// Print `aws eks create-nodegroup --cli-input-json` input for a copy of this group with the full ARN
    #[arg(long, value_name = "GROUP", conflicts_with_all = ["offline", "groups"])]
    pub print_replacement: Option<String>,

    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub output: FindingsFormat,

    #[command(flatten)]
    pub kube: ContextFlags,

    #[command(flatten)]
    pub flags: Flags,
}

impl AsRef<Flags> for Args {
    fn as_ref(&self) -> &Flags {
        &self.flags
    }
}
