//! The command line. The doc comments are the help.

use common::error::{Error, Result};
use common::flags::{ContextFlags, FailOn, Flags};
use common::report::FindingsFormat;
use common::select::NamedRole;
use common::service_account::is_namespace;

use crate::decide::{Code, Request};

const EXAMPLES: &str = "\
Examples:
  # Every role that this cluster can get, and what is open too wide
  kubectl irsa access

  # Who can get this role?
  kubectl irsa access payments-writer

  # What can someone get who may create pods and ServiceAccounts in sandbox?
  kubectl irsa access -n sandbox

  # Who can write to this bucket?
  kubectl irsa access --action s3:PutObject --resource arn:aws:s3:::invoices/1

Exit status: 0 no error or warning, 1 an error or warning, 2 could not run, 3 a read failed.";

/// Show who can get each IAM role, and what is open too wide
#[derive(Debug, clap::Parser)]
#[command(name = "kubectl irsa access", bin_name = "kubectl irsa access", version, after_help = EXAMPLES, args_override_self = true)]
pub struct Args {
    /// Roles, by name or ARN [default: all that trust this cluster, or have an association in it]
    #[arg(value_name = "ROLE")]
    pub roles: Vec<String>,

    /// Only the roles that a ServiceAccount of this namespace could get, whether or not it exists
    #[arg(short, long)]
    pub namespace: Option<String>,

    /// Accepted out of habit: all namespaces is the default
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    pub all_namespaces: bool,

    /// Only the roles that IAM's simulator allows this; if repeated, any of them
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

    #[command(flatten)]
    pub flags: Flags,
}

impl Args {
    pub fn request(&self) -> Result<Request> {
        common::iam_action::check(&self.action, &self.resource)?;
        if let Some(text) = self.namespace.as_ref().filter(|it| !is_namespace(it)) {
            return Err(
                Error::new(format!("{text:?} is not a namespace's name")).hint("give -n one name, without a pattern")
            );
        }
        Ok(Request {
            roles: self
                .roles
                .iter()
                .map(|text| NamedRole::parse(text))
                .collect::<Result<_>>()?,
            filter: self.flags.filter()?,
            namespace: self.namespace.clone(),
            actions: self.action.clone(),
            resources: self.resource.clone(),
            ignored: self.ignore.clone(),
        })
    }
}

impl AsRef<Flags> for Args {
    fn as_ref(&self) -> &Flags {
        &self.flags
    }
}
