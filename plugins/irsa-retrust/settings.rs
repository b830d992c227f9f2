//! Arguments, checked once and resolved against a saved plan and the kubeconfig.

use common::arn::{ClusterArn, RoleArn};
use common::connect::{Choice, Context, Given, Kubeconfig};
use common::error::{Error, Result};
use common::filter::{Exclusions, Filter};
use common::inventory::EksName;
use common::issuer::Issuer;
use common::write::{Store, stored};

use crate::args::Args;
use crate::decide::Request;
use crate::saved_plan::SavedPlan;

pub struct Settings {
    pub cluster: Choice,
    pub from: Option<OtherCluster>,
    pub drop: Option<OtherCluster>,
    /// Without its issuers, which only AWS or the other cluster can tell.
    pub request: Request,
    pub saved_plan: Option<SavedPlan>,
    pub backups: Store,
    pub args: Args,
}

/// What `--from` or `--drop` may mean.
pub struct OtherCluster {
    pub typed: String,
    pub issuer: Option<Issuer>,
    pub context: Option<Context>,
    /// An EKS cluster's name, and its region if that was given.
    pub name: Option<(String, Option<String>)>,
}

impl Settings {
    pub fn resolve(args: Args) -> Result<Self> {
        if let Some(path) = &args.save_plan {
            SavedPlan::check_destination(path)?;
        }
        let saved_plan = args.plan.as_deref().map(stored::load::<SavedPlan>).transpose()?;
        let flags = &args.flags;
        let kubeconfig = Kubeconfig::load(flags.kubeconfig.as_deref())?;
        let contexts = kubeconfig.usable_contexts(flags);

        let recorded = saved_plan
            .as_ref()
            .and_then(|plan| plan.scope.cluster.context_among(&contexts));
        let kubeconfig = kubeconfig.overridden(args.kube.user.as_deref(), flags);
        let context = args
            .kube
            .context
            .as_deref()
            .or(recorded.as_ref().map(|context| context.name.as_str()));
        let cluster = Choice::within(&kubeconfig, flags, context, Given::new(flags, None)?)?;

        let name_of = |role: &String| RoleArn::parse(role).map_or(role.clone(), |arn| arn.name().to_owned());
        let request = match &saved_plan {
            Some(plan) => crate::saved_plan::request(plan),
            None => Request {
                all_roles: args.all_roles,
                named: args.roles.iter().map(name_of).collect(),
                named_arns: args.roles.iter().filter_map(|role| RoleArn::parse(role)).collect(),
                included: Filter::new(&flags.include, &[])?,
                excluded: Exclusions::new(&flags.exclude)?,
                issuers_gone: args.issuer_gone.clone(),
                ..Request::default()
            },
        };
        Ok(Self {
            cluster,
            from: OtherCluster::parse("--from", &args.from, &contexts)?,
            drop: OtherCluster::parse("--drop", &args.drop, &contexts)?,
            request,
            saved_plan,
            backups: Store::new(args.backup_dir.as_deref()),
            args,
        })
    }

    /// A cluster that is gone has only the name that the user calls it by.
    pub fn typed_names(&self, request: &Request) -> Vec<(Issuer, String)> {
        let pairs = [(&request.from, &self.from), (&request.drop, &self.drop)];
        let named = pairs
            .into_iter()
            .filter_map(|(issuer, other)| Some((issuer.clone()?, other.as_ref()?.name.clone()?.0)));
        named.collect()
    }
}

impl OtherCluster {
    fn parse(flag: &str, values: &[String], contexts: &[Context]) -> Result<Option<Self>> {
        let typed = match values {
            [] => return Ok(None),
            [only] => only.trim(),
            _ => return Err(Error::new(format!("{flag} takes one cluster")).hint("run the command once for each")),
        };
        let context = contexts.iter().find(|context| context.name == typed).cloned();
        let name = match ClusterArn::parse(typed) {
            Some(arn) => Some((arn.name.to_owned(), Some(arn.region.to_owned()))),
            None => typed
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
                .then(|| (typed.to_owned(), None)),
        };
        let issuer = common::flags::issuer(typed)
            .ok()
            .filter(|_| context.is_none() && name.is_none());
        if issuer.is_none() && context.is_none() && name.is_none() {
            let error = Error::new(format!("{flag} {typed:?} is no cluster's name, context or issuer"));
            return Err(error.hint("run without it to see the issuers that roles trust"));
        }
        Ok(Some(Self {
            typed: typed.to_owned(),
            issuer,
            context,
            name,
        }))
    }

    /// The region and the account, as far as its ARN or its context tells them.
    pub fn whereabouts(&self) -> (Option<&str>, Option<&str>) {
        match (ClusterArn::parse(&self.typed), &self.context) {
            (Some(arn), _) => (Some(arn.region), Some(arn.account)),
            (_, Some(context)) => (context.clues.region.as_deref(), context.clues.account.as_deref()),
            _ => (None, None),
        }
    }

    pub fn eks_name(&self, home_region: &str) -> Option<EksName> {
        let (name, region) = self.name.as_ref()?;
        Some(EksName::new(name, region.as_deref().unwrap_or(home_region)))
    }
}
