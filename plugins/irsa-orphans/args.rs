//! The command line. The doc comments are the help.

use std::path::PathBuf;
use std::time::Duration;

use common::flags::Flags;
use common::issuer::Issuer;
use common::report::Format;

pub const UNUSED_FOR: &str = "90d";

const EXAMPLES: &str = "\
Examples:
  # See which of this cluster's roles nothing needs, and why
  kubectl irsa orphans

  # Take in the whole account, with its deleted clusters
  kubectl irsa orphans --all-clusters --all-contexts

  # See the plan, then delete; each role is backed up first
  kubectl irsa orphans --delete
  kubectl irsa orphans --delete --approve

  # Bring a role back
  kubectl irsa orphans --undo BACKUP.json --approve

Exit status: 0 nothing to do, 1 something to do, 2 could not run or a write failed, 3 a read failed.";

/// Find IAM roles for ServiceAccounts that nothing needs, and delete them safely
#[derive(Debug, clap::Parser)]
#[command(name = "kubectl irsa orphans", bin_name = "kubectl irsa orphans", version, after_help = EXAMPLES, args_override_self = true)]
#[command(group = clap::ArgGroup::new("writes").args(["delete", "undo"]))]
pub struct Args {
    /// Only these roles; naming one lifts its no-owner and unconfirmed holds
    #[arg(value_name = "ROLE")]
    pub roles: Vec<String>,

    /// Plan the deletion of every orphan that is not held
    #[arg(long)]
    pub delete: bool,

    /// Plan to bring a role back from its backup
    #[arg(long, value_name = "BACKUP", conflicts_with_all = ["roles", "config_file", "all_clusters", "all_contexts", "include", "exclude"])]
    pub undo: Option<PathBuf>,

    /// Carry out --delete or --undo
    #[arg(long, requires = "writes")]
    pub approve: bool,

    /// Take in every role of the account that trusts a Kubernetes issuer
    #[arg(long)]
    pub all_clusters: bool,

    /// An eksctl ClusterConfig or kOps Cluster that says what should exist; may be repeated; - is stdin
    #[arg(short = 'f', long, value_name = "FILE")]
    pub config_file: Vec<PathBuf>,

    /// Vouch that the cluster with this issuer no longer exists; may be repeated
    #[arg(long, value_name = "URL", value_parser = issuer)]
    pub issuer_gone: Vec<Issuer>,

    /// Do not hold a role whose ARN only stands somewhere in a cluster, and skip the search for those
    #[arg(long)]
    pub ignore_mentions: bool,

    /// Hold roles that were used or created within this time
    #[arg(long, value_name = "DURATION", default_value = UNUSED_FOR, value_parser = common::duration::parse)]
    pub unused_for: Duration,

    /// Refuse to delete more roles than this
    #[arg(long, value_name = "COUNT", default_value_t = 25)]
    pub max_deletions: usize,

    /// Where backups go [default: kubectl-irsa/backups in the user's state directory]
    #[arg(long, value_name = "DIR")]
    pub backup_dir: Option<PathBuf>,

    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub output: Format,

    /// Kubeconfig context; may be repeated [default: the current one]
    #[arg(long, value_name = "NAME", help_heading = "Connection")]
    pub context: Vec<String>,

    /// Read every context of the kubeconfig, side by side
    #[arg(long, conflicts_with_all = ["context", "cluster"], help_heading = "Connection")]
    pub all_contexts: bool,

    #[command(flatten)]
    pub flags: Flags,
}

fn issuer(text: &str) -> Result<Issuer, &'static str> {
    let issuer = Issuer::from_provider_arn(text)
        .or_else(|| Issuer::parse(text))
        .filter(|it| it.as_str().contains('.'));
    issuer.ok_or("expected an issuer's URL, as in https://oidc.eks.REGION.amazonaws.com/id/ID")
}

impl AsRef<Flags> for Args {
    fn as_ref(&self) -> &Flags {
        &self.flags
    }
}
