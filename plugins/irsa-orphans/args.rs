//! The command line. The doc comments are the help.

use std::path::PathBuf;
use std::time::Duration;

use common::flags::Flags;
use common::issuer::Issuer;
use common::report::Format;

pub const UNUSED_FOR: &str = "90d";
pub const MAX_DELETIONS: usize = 25;

/// A saved plan has its own record of these.
const SET_BY_PLAN: [&str; 8] = [
    "roles",
    "pod_identity",
    "all_clusters",
    "issuer_gone",
    "ignore_mentions",
    "unused_for",
    "include",
    "exclude",
];
const NOT_FOR_UNDO: [&str; 10] = [
    "delete",
    "pod_identity",
    "plan",
    "save_plan",
    "roles",
    "config_file",
    "all_clusters",
    "all_contexts",
    "include",
    "exclude",
];

const EXAMPLES: &str = "\
Examples:
  # See which of this cluster's roles nothing needs, and why
  kubectl irsa orphans

  # Take in the whole account, with its deleted clusters
  kubectl irsa orphans --all-clusters --all-contexts

  # See the plan, then delete; each role is backed up first
  kubectl irsa orphans --delete
  kubectl irsa orphans --delete --approve

  # Have the plan reviewed, then delete only what is in it and still holds
  kubectl irsa orphans --delete --save-plan plan.json
  kubectl irsa orphans --plan plan.json --approve

  # Bring a role back, from its newest backup
  kubectl irsa orphans --undo shop-checkout --approve

Exit status: 0 nothing to do, 1 something to do, 2 could not run or a write failed, 3 a read failed.";

/// Find IAM roles for ServiceAccounts that nothing needs, and delete them safely
#[derive(Debug, clap::Parser)]
#[command(name = "kubectl irsa orphans", bin_name = "kubectl irsa orphans", version, after_help = EXAMPLES, args_override_self = true)]
#[command(group = clap::ArgGroup::new("writes").args(["delete", "plan", "undo"]).multiple(true))]
pub struct Args {
    /// Only these roles; naming one lifts its no-owner and unconfirmed holds
    #[arg(value_name = "ROLE")]
    pub roles: Vec<String>,

    /// Plan the deletion of every orphan that is not held
    #[arg(long)]
    pub delete: bool,

    /// With --delete: also delete the OIDC providers of deleted clusters that no role trusts any more
    #[arg(long, requires = "delete", requires = "all_clusters", conflicts_with_all = ["save_plan", "plan"])]
    pub providers: bool,

    /// With --delete: also write the plan to a file, for review
    #[arg(long, value_name = "FILE", requires = "delete", conflicts_with_all = ["approve", "plan"])]
    pub save_plan: Option<PathBuf>,

    /// Plan the deletion of the roles in a saved plan, as far as each would still be deleted today
    #[arg(long, value_name = "FILE", conflicts_with_all = SET_BY_PLAN)]
    pub plan: Option<PathBuf>,

    /// Plan to bring roles or providers back; each is a backup file, - for stdin, or a role's name for its newest backup
    #[arg(long, value_name = "BACKUP", num_args = 1.., conflicts_with_all = NOT_FOR_UNDO)]
    pub undo: Vec<PathBuf>,

    /// With --undo: vouch that the role with this unique ID was made by an earlier undo, whose note is lost
    #[arg(long, value_name = "ROLE_ID", requires = "undo")]
    pub finish: Option<String>,

    /// Carry out --delete, --plan or --undo
    #[arg(long, requires = "writes")]
    pub approve: bool,

    /// Take in every role of the account that trusts a Kubernetes issuer
    #[arg(long)]
    pub all_clusters: bool,

    /// Also take every role that trusts Pod Identity. This reads the associations of every cluster in every region
    #[arg(long)]
    pub pod_identity: bool,

    /// An eksctl ClusterConfig or kOps Cluster that says what should exist; may be repeated; - is stdin
    #[arg(short = 'f', long, value_name = "FILE")]
    pub config_file: Vec<PathBuf>,

    /// Vouch that the cluster with this issuer no longer exists; may be repeated
    #[arg(long, value_name = "URL", value_parser = common::flags::issuer)]
    pub issuer_gone: Vec<Issuer>,

    /// Do not hold a role whose ARN only stands somewhere in a cluster, and skip the search for those
    #[arg(long)]
    pub ignore_mentions: bool,

    /// Hold roles that were used or created within this time
    #[arg(long, value_name = "DURATION", default_value = UNUSED_FOR, value_parser = common::duration::parse)]
    pub unused_for: Duration,

    /// Refuse to delete more roles and providers than this [default: 25, or what a saved plan has]
    #[arg(long, value_name = "COUNT")]
    pub max_deletions: Option<usize>,

    /// Where backups go [default: kubectl-irsa/backups in the user's state directory]
    #[arg(long, value_name = "DIR")]
    pub backup_dir: Option<PathBuf>,

    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub output: Format,

    /// Kubeconfig context; may be repeated [default: the current one]
    #[arg(long, value_name = "NAME", help_heading = "Connection")]
    pub context: Vec<String>,

    /// Kubeconfig user, for one context [default: the context's]
    #[arg(long, value_name = "NAME", help_heading = "Connection")]
    pub user: Option<String>,

    /// Read every context of the kubeconfig, side by side
    #[arg(long, conflicts_with_all = ["context", "cluster"], help_heading = "Connection")]
    pub all_contexts: bool,

    #[command(flatten)]
    pub flags: Flags,
}

impl AsRef<Flags> for Args {
    fn as_ref(&self) -> &Flags {
        &self.flags
    }
}
