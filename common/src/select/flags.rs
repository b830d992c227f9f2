//! The arguments that select. The doc comments are the help.

use std::collections::BTreeSet;

use clap::builder::NonEmptyStringValueParser as NonEmpty;

use super::Selection;
use super::targets::{self, NamedRole};
use crate::error::{Error, Result};
use crate::flags::Flags;
use crate::service_account::is_namespace;

#[derive(Clone, Debug, clap::Args)]
pub struct SelectionFlags {
    /// As in kubectl (pod/NAME, deploy/NAME, sts, ds, job, cronjob, sa, or a bare name), a ServiceAccount's
    /// NAMESPACE/NAME, or the ARN of a role or session [default: all]
    #[arg(value_name = "TARGET")]
    pub targets: Vec<String>,

    /// The targets' namespace [default: the context's; without targets, all]
    #[arg(short, long)]
    pub namespace: Option<String>,

    /// Accepted out of habit: without targets, all namespaces is the default
    #[arg(short = 'A', long, conflicts_with_all = ["namespace", "targets"])]
    pub all_namespaces: bool,

    /// Only ServiceAccounts with these labels, or that a pod or workload with them runs as
    #[arg(short = 'l', long, value_name = "LABELS", value_parser = NonEmpty::new())]
    pub selector: Option<String>,

    /// Only ServiceAccounts that have this role: its name, its ARN or a session's
    #[arg(long, value_name = "NAME", value_parser = NonEmpty::new())]
    pub role: Option<String>,
}

impl SelectionFlags {
    /// `usual_namespace` is the context's.
    pub fn resolve(&self, flags: &Flags, usual_namespace: &str) -> Result<Selection> {
        let narrows =
            self.selector.is_some() || self.role.is_some() || !flags.include.is_empty() || !flags.exclude.is_empty();
        if narrows && !self.targets.is_empty() {
            let error = Error::new("-l, --role, --include and --exclude are for a run without targets");
            return Err(error.hint("drop them, or the targets"));
        }
        let namespace = self.namespace.as_deref().filter(|name| !name.is_empty());
        if let Some(namespace) = namespace.filter(|name| !is_namespace(name)) {
            return Err(
                Error::new(format!("{namespace:?} is not a namespace's name")).hint("for patterns, use --include")
            );
        }
        let (arns, words): (Vec<_>, Vec<_>) = self
            .targets
            .iter()
            .map(String::as_str)
            .partition(|it| it.starts_with("arn:"));
        if !arns.is_empty() && !words.is_empty() {
            return Err(Error::new("an ARN cannot stand beside other targets").hint("give each sort a run of its own"));
        }
        let targets = targets::parse(&words, namespace, usual_namespace)?;
        let namespaces: BTreeSet<_> = targets
            .iter()
            .map(|it| it.namespace.as_str())
            .chain(namespace)
            .collect();
        Ok(Selection {
            namespace: namespaces
                .first()
                .filter(|_| namespaces.len() == 1)
                .map(|it| (*it).to_owned()),
            labels: self.selector.clone(),
            are_roles_targets: !arns.is_empty(),
            roles: arns
                .into_iter()
                .chain(self.role.as_deref())
                .map(NamedRole::parse)
                .collect::<Result<_>>()?,
            filter: flags.filter()?,
            planned: None,
            targets,
        })
    }
}
