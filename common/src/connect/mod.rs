//! Finding the cluster and the account, and making sure that AWS and the kubeconfig mean the same one.
//!
//! It has two steps, so that a plugin can start its longest reads while the second is still checking.

mod accounts;

use futures::join;

pub use self::accounts::in_other_account;

use crate::arn::Account;
use crate::error::{Error, Result};
use crate::flags::{ContextFlags, Flags};
use crate::input::cluster_config::ClusterConfig;
use crate::inventory::{ClusterIdentity, EksCluster, EksName};
use crate::issuer::Issuer;
use crate::kubernetes::Kube;
pub use crate::kubernetes::kubeconfig::{Clues, Context, Kubeconfig};
use crate::observed::{Failure, Read};
use crate::read::{AccountReader, ClusterReader};
use crate::report::{ClusterRef, Destination};
use crate::target::{self, Identity, Target};
pub use crate::target::{Given, announce, no_cluster_with, no_context, no_such_cluster};

/// What the flags and the user's files say about the cluster. Making it calls no service.
pub struct Choice {
    flags: Flags,
    context: Option<Context>,
    given: Given,
    may_switch_identity: bool,
}

impl Choice {
    pub fn read(flags: &Flags, chosen: &ContextFlags, config: Option<&ClusterConfig>) -> Result<Self> {
        let given = Given::new(flags, config)?;
        let kubeconfig = Kubeconfig::load(flags.kubeconfig.as_deref())?.overridden(chosen.user.as_deref(), flags);
        Self::within(&kubeconfig, flags, chosen.context.as_deref(), given)
    }

    /// Reaches a cluster in another account as its context does. Not for a plugin that writes to AWS.
    #[must_use]
    pub fn in_any_account(self) -> Self {
        Self {
            may_switch_identity: true,
            ..self
        }
    }

    /// For a plugin that has read the kubeconfig itself.
    pub fn within(kubeconfig: &Kubeconfig, flags: &Flags, context: Option<&str>, given: Given) -> Result<Self> {
        let context = kubeconfig.context(context, flags)?;
        Ok(Self {
            flags: flags.clone(),
            context,
            given,
            may_switch_identity: false,
        })
    }

    /// The first step. It calls a service only if nothing names the cluster, or to choose between two identities.
    pub async fn open(&self) -> Result<Connection> {
        self.connection(Target::behind(&self.flags, self.context.clone(), self.given.clone()).await?)
            .await
    }

    /// For a plugin that checks what it can without AWS. Also gives the failure that left the cluster unnamed.
    pub async fn open_if_need_be_without_aws(&self) -> Result<(Connection, Option<Failure>)> {
        let (target, failure) = Target::behind_leniently(&self.flags, self.context.clone(), self.given.clone()).await?;
        Ok((self.connection(target).await?, failure))
    }

    pub fn context(&self) -> Result<&Context> {
        self.context.as_ref().ok_or_else(no_context)
    }

    async fn connection(&self, Target { mut aws, kube, cluster }: Target) -> Result<Connection> {
        kube.iter().for_each(|kube| kube.learn_identity_from(&aws));
        let mut signed_in_with = None;
        if let (true, Some(context), Identity::Eks(name)) = (self.may_switch_identity, &self.context, &cluster)
            && let Some((switched, how)) = accounts::of_context(&aws, &self.flags, context, name).await?
        {
            (aws, signed_in_with) = (switched, Some(how));
        }
        let aws = AccountReader(aws);
        let (eks, issuer) = match cluster {
            Identity::Eks(name) => (Some(EksName::new(&name, aws.region())), None),
            Identity::Other(issuer) => (None, Some(issuer)),
        };
        let mut destination = Destination::new(&self.flags, &aws);
        if let Some(context) = &self.context {
            destination = destination.in_context(context, eks.as_ref());
        }
        Ok(Connection {
            aws,
            cluster: kube.map(ClusterReader::new),
            eks,
            issuer,
            destination,
            flags: self.flags.clone(),
            signed_in_with,
        })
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
    flags: Flags,
    /// In words, if the run has taken the context's identity.
    signed_in_with: Option<String>,
}

impl Connection {
    /// The first line of a run: whose production this is.
    pub fn announce(&self, cluster: &str, account: &Account, context: Option<&str>) {
        let how = self
            .signed_in_with
            .as_ref()
            .map(|how| format!(", with {how}"))
            .unwrap_or_default();
        crate::report::announce(
            &(target::banner(cluster, self.aws.region(), &format!("account {}", account.id), context) + &how),
        );
    }

    /// A namesake in the credentials' own account must never pass for the cluster that an ARN names.
    pub fn require_account(&self, account: &Account, described: Option<&EksCluster>) -> Result<()> {
        let context = self.cluster.as_ref().map(ClusterReader::context).filter(|it| {
            self.eks
                .as_ref()
                .is_some_and(|eks| accounts::is_context_of(it, &self.flags, &eks.name, &eks.region))
        });
        let is_shown_to_be_here = self.flags.cluster_arn().is_none()
            && context
                .zip(described)
                .is_some_and(|(it, cluster)| cluster.is_served_at(&it.server));
        in_other_account(&self.flags, context, account)
            .filter(|_| !is_shown_to_be_here)
            .map_or(Ok(()), Err)
    }

    pub fn cluster_ref(&self) -> ClusterRef {
        let context = self.cluster.as_ref().map(ClusterReader::context);
        let name = self
            .eks
            .as_ref()
            .map(|eks| eks.name.as_str())
            .or(context.map(|it| it.cluster_entry.as_str()))
            .unwrap_or_default();
        let account = self
            .aws
            .0
            .known_account()
            .map(|it| it.id.as_str())
            .or_else(|| context?.clues.account.as_deref());
        ClusterRef::new(
            context.map(|it| it.name.as_str()),
            name,
            Some(self.aws.region()),
            account,
        )
    }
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
        let announce = |account: &Read<Account>| {
            account
                .iter()
                .for_each(|account| self.announce(identity.name(), account, Some(&identity.context)))
        };
        let Some(eks) = &self.eks else {
            let account = self.aws.account().await;
            announce(&account);
            return Ok(Confirmed {
                account,
                identity,
                unconfirmed: None,
            });
        };

        let (account, described) = join!(self.aws.account(), self.aws.0.describe_cluster(&eks.region, &eks.name));
        if let Ok(account) = &account {
            self.require_account(account, described.present().map(|it| &it.cluster))?;
        }
        announce(&account);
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

/// For a context whose cluster may not be in the credentials' account.
pub fn announce_cluster(cluster: &ClusterRef) {
    let account = cluster
        .account
        .as_ref()
        .map_or("account not known".to_owned(), |id| format!("account {id}"));
    crate::report::announce(&target::banner(
        &cluster.name,
        cluster.region.as_deref().unwrap_or_default(),
        &account,
        cluster.context.as_deref(),
    ));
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
