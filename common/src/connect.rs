//! Finding the cluster and the account, and making sure that AWS and the kubeconfig mean the same one.
//!
//! It has two steps, so that a plugin can start its longest reads while the second is still checking.

use futures::join;

use crate::arn::Account;
use crate::error::{Error, Result};
use crate::flags::Flags;
use crate::input::cluster_config::ClusterConfig;
use crate::inventory::{ClusterIdentity, EksCluster, EksName};
use crate::issuer::Issuer;
use crate::kubernetes::Kube;
pub use crate::kubernetes::kubeconfig::{Clues, Context, Kubeconfig};
use crate::observed::{Failure, Read};
use crate::read::{AccountReader, ClusterReader};
use crate::report::Destination;
use crate::target::{self, Identity, Target};
pub use crate::target::{Given, announce, no_cluster_with, no_context, no_such_cluster};

/// What the flags and the user's files say about the cluster. Making it calls no service.
pub struct Choice {
    flags: Flags,
    context: Option<Context>,
    given: Given,
}

impl Choice {
    pub fn read(flags: &Flags, context: Option<&str>, config: Option<&ClusterConfig>) -> Result<Self> {
        let given = Given::new(flags, config)?;
        Self::within(&Kubeconfig::load(flags.kubeconfig.as_deref())?, flags, context, given)
    }

    /// For a plugin that has read the kubeconfig itself.
    pub fn within(kubeconfig: &Kubeconfig, flags: &Flags, context: Option<&str>, given: Given) -> Result<Self> {
        let context = kubeconfig.context(context, flags)?;
        Ok(Self {
            flags: flags.clone(),
            context,
            given,
        })
    }

    /// The first step. It calls a service only if nothing names the cluster.
    pub async fn open(&self) -> Result<Connection> {
        Ok(self.connection(Target::behind(&self.flags, self.context.clone(), self.given.clone()).await?))
    }

    /// For a plugin that checks what it can without AWS. Also gives the failure that left the cluster unnamed.
    pub async fn open_if_need_be_without_aws(&self) -> Result<(Connection, Option<Failure>)> {
        let (target, failure) = Target::behind_leniently(&self.flags, self.context.clone(), self.given.clone()).await?;
        Ok((self.connection(target), failure))
    }

    pub fn context(&self) -> Result<&Context> {
        self.context.as_ref().ok_or_else(no_context)
    }

    fn connection(&self, Target { aws, kube, cluster }: Target) -> Connection {
        let aws = AccountReader(aws);
        let (eks, issuer) = match cluster {
            Identity::Eks(name) => (Some(EksName::new(&name, aws.region())), None),
            Identity::Other(issuer) => (None, Some(issuer)),
        };
        let mut destination = Destination::new(&self.flags, &aws);
        if let Some(context) = &self.context {
            destination = destination.in_context(context, eks.as_ref());
        }
        Connection {
            aws,
            cluster: kube.map(ClusterReader::new),
            eks,
            issuer,
            destination,
        }
    }
}

/// The way to one cluster and its account.
#[non_exhaustive]
pub struct Connection {
    pub aws: AccountReader,
    /// `None` without a kubeconfig.
    pub cluster: Option<ClusterReader>,
    /// `None` for kOps and other self-hosted clusters, which are known by their issuer alone.
    pub eks: Option<EksName>,
    pub issuer: Option<Issuer>,
    pub destination: Destination,
}

impl Connection {
    pub fn reader(&self) -> Result<&ClusterReader> {
        self.cluster.as_ref().ok_or_else(no_context)
    }

    /// The second step: says whose production this is, and refuses a context that leads elsewhere.
    pub async fn confirm(&self) -> Result<(Account, ClusterIdentity)> {
        let Confirmed {
            account,
            identity,
            unconfirmed,
        } = self.confirm_what_can_be().await?;
        let account = account?;
        unconfirmed.map_or(Ok((account, identity)), |failure| Err(failure.into()))
    }

    /// The same, where a read that fails is no error. A context that is shown to lead elsewhere still is.
    pub async fn confirm_what_can_be(&self) -> Result<Confirmed> {
        let reader = self.reader()?;
        let mut identity = reader.identity(self.issuer.clone(), self.eks.clone());
        let account = async {
            let account = self.aws.account().await;
            if let Ok(account) = &account {
                announce(identity.name(), self.aws.region(), account, Some(&identity.context));
            }
            account
        };
        let Some(eks) = &self.eks else {
            return Ok(Confirmed {
                account: account.await,
                identity,
                unconfirmed: None,
            });
        };

        let (account, described) = join!(account, self.aws.0.describe_cluster(&eks.region, &eks.name));
        let unconfirmed = match (described.read(), &account) {
            (_, Err(failure)) => Some(failure.clone()),
            (Err(failure), _) => Some(failure),
            (Ok(None), Ok(account)) => return Err(no_such_cluster(&eks.name, &eks.region, account)),
            (Ok(Some(described)), _) => match guard(reader, &described.cluster).await {
                Guard::OtherCluster(error) => return Err(error),
                Guard::Unchecked(failure) => Some(failure),
                Guard::SameCluster => {
                    identity.issuer = described.cluster.issuer;
                    identity.is_auto_mode = described.is_auto_mode;
                    None
                }
            },
        };
        Ok(Confirmed {
            account,
            identity,
            unconfirmed,
        })
    }
}

#[non_exhaustive]
pub struct Confirmed {
    pub account: Read<Account>,
    pub identity: ClusterIdentity,
    /// Why the context was not shown to lead to the EKS cluster. Its issuer is then not known.
    pub unconfirmed: Option<Failure>,
}

/// Whether a context leads to an EKS cluster. These three cases are for good.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Guard {
    SameCluster,
    OtherCluster(Error),
    Unchecked(Failure),
}

pub async fn guard(reader: &ClusterReader, cluster: &EksCluster) -> Guard {
    match target::guard(&reader.kube, cluster).await {
        Ok(Ok(())) => Guard::SameCluster,
        Ok(Err(error)) => Guard::OtherCluster(error),
        Err(failure) => Guard::Unchecked(failure),
    }
}

/// For a plugin that reads several contexts, or none. Neither of these makes a call.
pub fn open_cluster(flags: &Flags, context: Context) -> ClusterReader {
    ClusterReader::new(Kube::new(context, flags.request_timeout))
}

pub async fn open_account(flags: &Flags, region: Option<String>, clues: &Clues) -> Result<AccountReader> {
    target::configure(flags, region, clues).await.map(AccountReader)
}

/// For an undo. The kubeconfig is asked only for the profile, which the run to be undone may have taken from it too.
pub async fn open_account_of_context(
    flags: &Flags,
    context: Option<&str>,
    region: Option<&str>,
) -> Result<(AccountReader, Account)> {
    let kubeconfig = Kubeconfig::load(flags.kubeconfig.as_deref());
    let clues = kubeconfig
        .and_then(|it| it.context(context, flags))
        .ok()
        .flatten()
        .map(|context| context.clues);
    let aws = open_account(flags, region.map(str::to_owned), &clues.unwrap_or_default()).await?;
    let account = aws.account().await?;
    crate::report::announce(&format!("account {} ({})", account.id, aws.region()));
    Ok((aws, account))
}
