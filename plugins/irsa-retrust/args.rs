//! The command line. The doc comments are the help.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser as NonEmpty;
use common::flags::{ContextFlags, Flags};
use common::issuer::Issuer;
use common::report::Format;

/// A saved plan and a backup have their own record of what to do.
const SELECTING: [&str; 8] = [
    "roles",
    "from",
    "drop",
    "all_roles",
    "issuer_gone",
    "include",
    "exclude",
    "save_plan",
];

const EXAMPLES: &str = "\
Examples:
  # Which other clusters do the roles that are wanted here trust?
  kubectl irsa retrust

  # Let this cluster do what blue may: see the plan, then carry it out
  kubectl irsa retrust --from blue
  kubectl irsa retrust --from blue --approve

  # Once blue is deleted, take it out of every trust policy
  kubectl irsa retrust --drop blue --approve

Exit status: 0 nothing to do, 1 something to do, 2 could not run or a write failed, 3 a read failed.";

/// Make IAM roles trust a rebuilt cluster, and stop them trusting a deleted one
#[derive(Debug, clap::Parser)]
#[command(name = "kubectl irsa retrust", bin_name = "kubectl irsa retrust", version, after_help = EXAMPLES, args_override_self = true)]
#[command(group = clap::ArgGroup::new("writes").args(["from", "drop", "plan", "undo"]).multiple(true))]
#[command(group = clap::ArgGroup::new("changes").args(["from", "drop"]).multiple(true))]
pub struct Args {
    /// Only these roles; naming one lets it be open to every namespace
    #[arg(value_name = "ROLE")]
    pub roles: Vec<String>,

    /// Carry this cluster's grants over: an EKS cluster's name, a context, or an issuer's URL
    #[arg(long, value_name = "CLUSTER", value_parser = NonEmpty::new(), action = clap::ArgAction::Append)]
    pub from: Vec<String>,

    /// Take this deleted cluster out of the trust policies; with --from, only out of its roles
    #[arg(long, value_name = "CLUSTER", value_parser = NonEmpty::new(), action = clap::ArgAction::Append)]
    pub drop: Vec<String>,

    /// With --from: take every role that trusts that cluster, not only those that are wanted here
    #[arg(long, requires = "from")]
    pub all_roles: bool,

    /// With --drop: vouch that the cluster with this issuer no longer exists
    #[arg(long, value_name = "URL", requires = "drop", value_parser = common::flags::issuer)]
    pub issuer_gone: Vec<Issuer>,

    /// Also write the plan to a file, for review
    #[arg(long, value_name = "FILE", requires = "changes", conflicts_with = "approve")]
    pub save_plan: Option<PathBuf>,

    /// Plan the changes of a saved plan, as far as each would still be made today
    #[arg(long, value_name = "FILE", conflicts_with_all = SELECTING)]
    pub plan: Option<PathBuf>,

    /// Plan to put trust policies back from these backup files
    #[arg(long, value_name = "BACKUP", num_args = 1.., conflicts_with_all = SELECTING, conflicts_with = "plan")]
    pub undo: Vec<PathBuf>,

    /// Carry out --from, --drop, --plan or --undo
    #[arg(long, requires = "writes")]
    pub approve: bool,

    /// Where backups go [default: kubectl-irsa/backups in the user's state directory]
    #[arg(long, value_name = "DIR")]
    pub backup_dir: Option<PathBuf>,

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
