//! The command line. The doc comments are the help.

use common::flags::{ContextFlags, Flags};
use common::report::Format;
use common::select::SelectionFlags;

const EXAMPLES: &str = "\
Examples:
  # How far is each ServiceAccount, and what stands in its way?
  kubectl irsa migration

  # The next step for one, after a look at the SDKs that it signs in with
  kubectl irsa migration deploy/checkout -n shop --cloudtrail

The stages are irsa, trusted, associated, switched and done. It changes nothing.

Exit status: 0 all are done, 1 one is not, 2 could not run, 3 a read failed.";

/// Move ServiceAccounts from IRSA to Pod Identity, one safe step at a time
#[derive(Debug, clap::Parser)]
#[command(name = "kubectl irsa migration", bin_name = "kubectl irsa migration", version, after_help = EXAMPLES, args_override_self = true)]
pub struct Args {
    #[command(flatten)]
    pub selection: SelectionFlags,

    /// Look up in CloudTrail which SDKs have signed in. It takes over a second for each ServiceAccount
    #[arg(long)]
    pub cloudtrail: bool,

    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub output: Format,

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
