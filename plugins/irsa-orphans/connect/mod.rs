//! The account, and the cluster behind each context.

mod rules;
#[cfg(test)]
mod tests;

use common::arn::Account;
use common::connect::{self, Clues};
use common::error::{Error, Result};
use common::inventory::{ClusterIdentity, EksName, Listing};
use common::observed::{Failure, Kind, Observed};
use common::read::{AccountReader, ClusterReader};
use common::report::{self, ClusterRef, Destination, Progress};
use futures::future::join_all;

pub use self::rules::Doubt;
use self::rules::{Claim, Expectation, Identified, Named};
use crate::settings::Settings;

/// The clients, before anything has been checked.
pub struct Clients {
    pub aws: AccountReader,
    contexts: Vec<Candidate>,
}

/// A context, and the EKS cluster that it is thought to be.
struct Candidate {
    reader: ClusterReader,
    eks: Option<EksName>,
}

/// The account and the clusters that a run reads.
pub struct Fleet {
    pub aws: AccountReader,
    pub account: Account,
    /// The account, in no context.
    pub destination: Destination,
    pub members: Vec<Member>,
    /// Contexts that could not be read far enough to learn which cluster they are.
    pub unidentified: Vec<Failure>,
}

pub struct Member {
    pub reader: ClusterReader,
    pub identity: ClusterIdentity,
    pub doubt: Option<Doubt>,
    pub shown_as: ClusterRef,
}

impl Clients {
    pub fn regions_named(&self) -> impl Iterator<Item = &str> {
        self.contexts
            .iter()
            .filter_map(|candidate| Some(candidate.eks.as_ref()?.region.as_str()))
    }
}

impl Fleet {
    pub fn member(&self, context: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.identity.context == context)
    }

    pub fn destination_in(&self, context: &str) -> Destination {
        match self.member(context) {
            Some(member) => self
                .destination
                .in_context(member.reader.context(), member.identity.eks.as_ref()),
            None => self.destination.clone(),
        }
    }
}

pub async fn open(settings: &Settings) -> Result<Clients> {
    let (flags, given) = (&settings.args.flags, &settings.given);
    let chosen = &settings.contexts.chosen;
    let readers: Vec<_> = chosen
        .iter()
        .map(|context| connect::open_cluster(flags, context.clone()))
        .collect();
    let first = chosen
        .iter()
        .find(|context| context.clues.region.is_some())
        .or(chosen.first());
    let mut home: Clues = first.map(|context| context.clues.clone()).unwrap_or_default();
    if let [only] = readers.as_slice()
        && given.region.is_none()
        && home.region.is_none()
        && let Ok(issuer) = only.issuer().await
    {
        home.region = issuer.eks_region().map(str::to_owned);
    }
    let aws = connect::open_account(flags, given.region.clone(), &home).await?;

    readers.iter().for_each(|reader| reader.learn_identity_from(&aws));
    // Among several contexts, some may be of deleted clusters, and need none.
    if let [only] = readers.as_slice() {
        only.start_login();
    }
    let must_be_at_home = settings.is_about_one_cluster() || given.cluster.is_some();
    let candidate = |reader: ClusterReader| {
        let clues = &reader.context().clues;
        let region = clues
            .region
            .as_deref()
            .filter(|_| !must_be_at_home)
            .unwrap_or(aws.region());
        let eks = given
            .cluster
            .as_ref()
            .or(clues.cluster.as_ref())
            .map(|name| EksName::new(name, region));
        let reader = if settings.request.ignore_mentions {
            reader
        } else {
            reader.finding_mentions()
        };
        Candidate { reader, eks }
    };
    Ok(Clients {
        contexts: readers.into_iter().map(candidate).collect(),
        aws,
    })
}

/// Every context is kept, even one that looks like another: behind a gateway, one address can be many clusters.
pub async fn identify(settings: &Settings, clients: Clients) -> Result<Fleet> {
    let _progress = Progress::start("Finding the clusters");
    let Clients { aws, contexts } = clients;
    let account = aws.account().await?;
    if let Some(plan) = &settings.saved_plan {
        plan.require_account(&account)?;
    }
    let flags = &settings.args.flags;
    if let Some(error) = connect::in_other_account(flags, None, &account) {
        return Err(error);
    }
    let identities = join_all(contexts.iter().map(|it| identify_one(settings, &aws, &account, it))).await;

    let broken = |error: &Error| Failure::new("read kubeconfig", Kind::Other, &error.message);
    let mut unidentified: Vec<_> = settings.contexts.broken.iter().map(broken).collect();
    let mut members = Vec::new();
    for (Candidate { reader, .. }, identified) in contexts.into_iter().zip(identities) {
        let context = &reader.context().name;
        match identified
            .map_err(|error| connect::in_other_account(flags, Some(reader.context()), &account).unwrap_or(error))?
        {
            Identified::Cluster { issuer, eks, doubt } => {
                let region = issuer.eks_region().unwrap_or(aws.region()).to_owned();
                let is_ours = eks.is_some() || issuer.eks_region().is_none();
                let its_account = if is_ours {
                    Some(&account.id)
                } else {
                    reader.context().clues.account.as_ref()
                };
                let identity = reader.identity(Some(issuer), eks);
                let shown_as = ClusterRef::new(
                    Some(context),
                    identity.name(),
                    Some(&region),
                    its_account.map(String::as_str),
                );
                connect::announce_cluster(&shown_as);
                members.push(Member {
                    reader,
                    identity,
                    doubt,
                    shown_as,
                });
            }
            Identified::Deleted => {
                report::announce(&format!(
                    "context {context} is skipped: its EKS cluster has been deleted"
                ));
            }
            Identified::Unreadable(failure) => unidentified.push(in_context(failure, context)),
        }
    }
    if members
        .iter()
        .any(|member| member.shown_as.account.as_ref() != Some(&account.id))
    {
        report::announce(&format!(
            "Only the roles of account {} are judged. Choose another account with --profile.",
            account.id
        ));
    }
    if members.is_empty() {
        if !settings.request.all_clusters && settings.saved_plan.is_none() {
            let nothing =
                Error::new("no context leads to a cluster").hint("--all-clusters finds the roles of deleted clusters");
            return Err(unidentified.pop().map_or(nothing, Error::from));
        }
        report::announce(&format!(
            "account {} ({}), no cluster is read",
            account.id,
            aws.region()
        ));
    }
    let destination = Destination::new(&settings.args.flags, &aws);
    Ok(Fleet {
        aws,
        account,
        destination,
        members,
        unidentified,
    })
}

pub fn in_context(failure: Failure, context: &str) -> Failure {
    Failure {
        message: format!("context {context}: {}", failure.message),
        ..failure
    }
}

/// Asks only what the rules still need to know.
async fn identify_one(
    settings: &Settings,
    aws: &AccountReader,
    account: &Account,
    Candidate { reader, eks }: &Candidate,
) -> Result<Identified> {
    let expectation = Expectation {
        account,
        is_only_cluster: settings.is_about_one_cluster(),
        is_named_by_flag: settings.args.flags.cluster.is_some(),
        claim: Claim::of(&reader.context().clues, account),
    };
    let named = match eks.as_ref().filter(|_| expectation.name_is_worth_looking_up()) {
        None => Named::NotLookedUp,
        Some(eks) => match aws.eks_cluster(eks).await {
            Observed::Present(cluster) => Named::Described(connect::guard(reader, &cluster).await, cluster.into()),
            Observed::Absent => Named::Missing(eks.clone()),
            Observed::Unreadable(failure) => Named::Unreadable(failure),
        },
    };
    if let Some(identified) = rules::by_name(&expectation, &named)? {
        return Ok(identified);
    }
    let issuer = match reader.issuer().await {
        Ok(issuer) => issuer,
        Err(failure) => return Ok(rules::without_issuer(&expectation, &named, failure)),
    };
    let in_region = match rules::region_to_search(&named, &issuer) {
        Some(region) => aws.eks_clusters(region).await,
        None => Listing::NotRead,
    };
    rules::by_issuer(&expectation, named, issuer, &in_region)
}
