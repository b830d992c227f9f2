//! Finding the cluster, and making sure that AWS and the kubeconfig mean the same one.

use crate::arn::Account;
use crate::aws::eks::EksCluster;
use crate::aws::{Aws, Profile};
use crate::error::{Error, Result};
use crate::flags::Flags;
use crate::input::cluster_config::ClusterConfig;
use crate::issuer::Issuer;
use crate::kubernetes::Kube;
use crate::kubernetes::kubeconfig::{Clues, Context, Kubeconfig};
use crate::observed::{Failure, Read};
use crate::output::terminal;
use crate::output::text::quote;

/// The cluster that a run is about, before AWS has been asked about it.
pub struct Target {
    pub aws: Aws,
    /// `None` without a kubeconfig.
    pub kube: Option<Kube>,
    pub cluster: Identity,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Identity {
    Eks(String),
    /// kOps, or self-hosted.
    Other(Issuer),
}

/// The cluster's name and region as the user gave them, by flag or file.
#[derive(Clone, Debug, Default)]
pub struct Given {
    pub cluster: Option<String>,
    pub region: Option<String>,
}

impl Given {
    pub fn new(flags: &Flags, config: Option<&ClusterConfig>) -> Result<Self> {
        let agree = |flag: &str, typed: &Option<String>, filed: Option<&String>| match (typed, filed, config) {
            (Some(typed), Some(filed), Some(config)) if typed != filed => Err(Error::new(format!(
                "{flag} {typed} contradicts {}, which says {filed}",
                config.root.file()
            ))
            .hint(format!("drop {flag}, or use that cluster's file"))),
            _ => Ok(typed.as_ref().or(filed).cloned()),
        };
        let of_arn = flags.cluster_arn().map(|arn| arn.region.to_owned());
        if let Some((typed, of_arn)) = flags
            .region
            .as_ref()
            .zip(of_arn.as_ref())
            .filter(|(typed, of_arn)| typed != of_arn)
        {
            return Err(
                Error::new(format!("--region {typed} contradicts --cluster, which is in {of_arn}"))
                    .hint("drop --region"),
            );
        }
        Ok(Self {
            cluster: agree(
                "--cluster",
                &flags.cluster_name().map(str::to_owned),
                config.map(|config| &config.name),
            )?,
            region: agree(
                "--region",
                &flags.region.clone().or(of_arn),
                config.and_then(|config| config.region.as_ref()),
            )?,
        })
    }
}

impl Target {
    pub async fn find(flags: &Flags, context: Option<&str>, given: Given) -> Result<Self> {
        Self::behind(
            flags,
            Kubeconfig::load(flags.kubeconfig.as_deref())?.context(context, flags)?,
            given,
        )
        .await
    }

    pub(crate) async fn behind(flags: &Flags, context: Option<Context>, given: Given) -> Result<Self> {
        match Self::behind_leniently(flags, context, given).await? {
            (target, None) => Ok(target),
            (_, Some(failure)) => Err(failure.into()),
        }
    }

    /// Where EKS cannot be asked for the cluster's name, it is known by its issuer alone. The failure says why.
    pub(crate) async fn behind_leniently(
        flags: &Flags,
        context: Option<Context>,
        given: Given,
    ) -> Result<(Self, Option<Failure>)> {
        let clues = context
            .as_ref()
            .map(|context| context.clues.clone())
            .unwrap_or_default();
        let kube = context.map(|context| Kube::new(context, flags.request_timeout));
        if let Some(name) = given.cluster.or(clues.cluster.clone()) {
            let aws = configure(flags, given.region, &clues).await?;
            return Ok((
                Self {
                    aws,
                    kube,
                    cluster: Identity::Eks(name),
                },
                None,
            ));
        }

        let issuer = kube.as_ref().ok_or_else(no_context)?.issuer().await;
        let issuer =
            issuer.map_err(|failure| Error::from(failure).hint("if this is an EKS cluster, name it with --cluster"))?;
        let aws = configure(flags, given.region.or(issuer.eks_region().map(str::to_owned)), &clues).await?;
        let (cluster, failure) = match issuer.eks_region() {
            None => (Identity::Other(issuer), None),
            Some(_) => match cluster_with_issuer(&aws, aws.region(), &issuer).await {
                Ok(Some(cluster)) => (Identity::Eks(cluster.name), None),
                Ok(None) => return Err(no_cluster_with(&issuer, aws.region())),
                Err(failure) => (Identity::Other(issuer), Some(failure)),
            },
        };
        Ok((Self { aws, kube, cluster }, failure))
    }
}

const OTHER_ACCOUNT: &str = "check that the credentials are for the cluster's account (--profile), and check --region";

/// Flags and the file come first, then the kubeconfig, then the AWS environment.
pub async fn configure(flags: &Flags, region: Option<String>, clues: &Clues) -> Result<Aws> {
    let profile = flags
        .profile
        .as_deref()
        .map(Profile::Flag)
        .or(clues.profile.as_deref().map(Profile::Kubeconfig));
    Aws::configure(region.or(clues.region.clone()), profile, flags.request_timeout).await
}

pub async fn cluster_with_issuer(aws: &Aws, region: &str, issuer: &Issuer) -> Read<Option<EksCluster>> {
    Ok(aws
        .clusters(region)
        .await?
        .into_iter()
        .find(|cluster| cluster.has_issuer(issuer)))
}

impl EksCluster {
    pub fn is_served_at(&self, server: &str) -> bool {
        let plain = |url: &str| url.trim_end_matches('/').trim_end_matches(":443").to_ascii_lowercase();
        self.endpoint
            .as_deref()
            .is_some_and(|endpoint| plain(endpoint) == plain(server))
    }

    pub fn has_issuer(&self, issuer: &Issuer) -> bool {
        self.issuer.as_ref().is_some_and(|own| own.same_cluster(issuer))
    }
}

pub fn no_context() -> Error {
    Error::new("there is no kubeconfig, or it has no current context")
        .hint("aws eks update-kubeconfig writes one; or pass --kubeconfig or --context")
}

pub fn no_cluster_with(issuer: &Issuer, region: &str) -> Error {
    Error::new(format!(
        "no EKS cluster of this account in {region} has the context's issuer, {issuer}"
    ))
    .hint(OTHER_ACCOUNT)
}

pub fn no_such_cluster(name: &str, region: &str, account: &Account) -> Error {
    Error::new(format!("account {} has no EKS cluster {name} in {region}", account.id)).hint(OTHER_ACCOUNT)
}

/// The right-cluster guard. The outer error is "could not check", the inner one "it is another cluster".
pub async fn guard(kube: &Kube, cluster: &EksCluster) -> Read<Result<()>> {
    let context = kube.context();
    if cluster.is_served_at(&context.server) {
        return Ok(Ok(()));
    }
    // Behind a tunnel the address differs, but the issuer does not.
    let issuer = kube.issuer().await?;
    if cluster.has_issuer(&issuer) {
        return Ok(Ok(()));
    }
    let message = format!(
        "context {} is not the EKS cluster {}: the context is {} with issuer {issuer}, and the cluster is {} with issuer {}",
        context.name,
        cluster.name,
        context.server,
        cluster.endpoint.as_deref().unwrap_or("not yet active"),
        cluster.issuer.as_ref().map_or("none", Issuer::as_str),
    );
    Ok(Err(Error::new(message)
        .hint("choose the cluster's context with --context; aws eks update-kubeconfig makes one, and switches to it")
        .hint(OTHER_ACCOUNT)))
}

/// The first line of a run: whose production this is.
pub fn announce(cluster: &str, region: &str, account: &Account, context: Option<&str>) {
    terminal::say(&banner(cluster, region, &format!("account {}", account.id), context));
}

pub(crate) fn banner(cluster: &str, region: &str, account: &str, context: Option<&str>) -> String {
    let context = context.map(|name| format!(", context {name}")).unwrap_or_default();
    format!("cluster {cluster} ({region}, {account}){context}")
}

/// The flags that point a suggested command at the same account and cluster as this run.
#[derive(Clone, Debug, Default)]
pub struct Pointers {
    /// For `aws` and `eksctl`.
    pub aws: String,
    /// For another region. Like those below, it is empty or starts with a space.
    pub profile: String,
    /// For `kubectl`.
    pub kubectl: String,
    /// For these plugins, which find the rest by themselves.
    pub plugin: String,
}

impl Pointers {
    /// `context` is given only if it is not the current one.
    pub fn new(flags: &Flags, aws: &Aws, context: Option<&str>) -> Self {
        let flag = |name: &str, value: Option<&str>| {
            value
                .map(|value| format!(" {name} {}", quote(value)))
                .unwrap_or_default()
        };
        let kubeconfig = flags.kubeconfig.as_ref().map(|path| path.display().to_string());
        let groups: String = flags
            .as_group
            .iter()
            .map(|group| flag("--as-group", Some(group)))
            .collect();
        let kubectl = [
            flag("--kubeconfig", kubeconfig.as_deref()),
            flag("--context", context),
            flag("--as", flags.as_user.as_deref()),
            groups,
        ];
        let typed = [
            ("--cluster", &flags.cluster),
            ("--region", &flags.region),
            ("--profile", &flags.profile),
        ];
        let profile = flag("--profile", aws.profile());
        Self {
            aws: format!("--region {}{profile}", aws.region()),
            profile,
            plugin: kubectl.concat() + &typed.map(|(name, value)| flag(name, value.as_deref())).concat(),
            kubectl: kubectl.concat(),
        }
    }
}
