//! The command line. The doc comments are the help.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser as NonEmpty;
use common::flags::{ContextFlags, FailOn, Flags};
use common::report::FindingsFormat;
use common::select::SelectionFlags;

use crate::decide::Code;

const EXAMPLES: &str = "\
Examples:
  # Why does this pod get no AWS credentials?
  kubectl irsa explain pod/checkout-7d9f-x2 -n shop

  # Ask STS itself, and ask IAM's simulator about one action
  kubectl irsa explain deploy/checkout --verify --action s3:GetObject --resource arn:aws:s3:::invoices/1

  # Explain an error from a log store or a ticket
  kubectl irsa explain deploy/checkout --error - < error.txt

  # Check a chart before it is installed
  helm template shop ./chart | kubectl irsa explain -f - -n shop

  # Check every ServiceAccount that has a role, or should
  kubectl irsa explain

Exit status: 0 no error or warning, 1 an error or warning, 2 could not run, 3 a read failed.";

/// Find out why a pod gets no AWS credentials, and how to cure it
#[derive(Debug, clap::Parser)]
#[command(name = "kubectl irsa explain", bin_name = "kubectl irsa explain", version, after_help = EXAMPLES, args_override_self = true)]
pub struct Args {
    #[command(flatten)]
    pub selection: SelectionFlags,

    /// Check the objects of this file, folder or - (stdin), as if they were applied; may be repeated
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["targets", "selector", "error", "logs", "verify", "cloudtrail"])]
    pub filename: Vec<PathBuf>,

    /// Check the files alone, without the cluster and AWS
    #[arg(long, requires = "filename", conflicts_with_all = ["action", "role"])]
    pub offline: bool,

    /// An error to explain, or - to read it from stdin. Without a target, it finds who has the role in the text
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub error: Option<String>,

    /// In a sweep too, read the log of one pod of each workload that has a role
    #[arg(long, overrides_with = "no_logs")]
    pub logs: bool,

    /// Do not read a target's logs and events
    #[arg(long, overrides_with = "logs")]
    pub no_logs: bool,

    /// How far back logs and events count
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = common::duration::parse)]
    pub since: Duration,

    /// Ask STS itself, with a ten-minute token. CloudTrail records it, and it may count as a use of the role
    #[arg(long)]
    pub verify: bool,

    /// Look up in CloudTrail when a target last signed in, and with which SDK
    #[arg(long)]
    pub cloudtrail: bool,

    /// Ask IAM's simulator whether the role may do this; may be repeated
    #[arg(long, value_delimiter = ',')]
    pub action: Vec<String>,

    /// The resource for --action; may be repeated
    #[arg(long, value_name = "ARN", requires = "action")]
    pub resource: Vec<String>,

    /// Turn findings with this code into notes; may be repeated
    #[arg(long, value_name = "CODE", value_delimiter = ',', hide_possible_values = true)]
    pub ignore: Vec<Code>,

    /// The least severity that gives exit status 1
    #[arg(long, value_name = "SEVERITY", default_value = "warning")]
    pub fail_on: FailOn,

    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub output: FindingsFormat,

    #[command(flatten)]
    pub kube: ContextFlags,

    /// An AWS profile for another account that has roles; may be repeated
    #[arg(long, value_name = "NAME", value_parser = NonEmpty::new(), help_heading = "Connection")]
    pub role_profile: Vec<String>,

    #[command(flatten)]
    pub flags: Flags,
}

impl AsRef<Flags> for Args {
    fn as_ref(&self) -> &Flags {
        &self.flags
    }
}
