//! Which cluster a context is. Its issuer decides; its name only leads to it. Nothing here makes a call.

use common::arn::Account;
use common::connect::{Clues, Guard, no_cluster_with, no_such_cluster};
use common::error::Result;
use common::inventory::{EksCluster, EksName, Listing};
use common::issuer::Issuer;
use common::observed::{Failure, Kind};

pub(super) struct Expectation<'a> {
    pub account: &'a Account,
    pub is_only_cluster: bool,
    pub is_named_by_flag: bool,
    pub claim: Claim,
}

/// The account that the kubeconfig puts the cluster in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Claim {
    ThisAccount,
    OtherAccount,
    None,
}

/// What EKS says about the cluster name that the context seems to have.
pub(super) enum Named {
    NotLookedUp,
    Missing(EksName),
    Unreadable(Failure),
    Described(Guard, Box<EksCluster>),
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Identified {
    /// `eks` is set for an EKS cluster of this account.
    Cluster {
        issuer: Issuer,
        eks: Option<EksName>,
        doubt: Option<Doubt>,
    },
    /// A context of this account whose EKS cluster is deleted, and whose server does not answer.
    Deleted,
    /// It could be any cluster.
    Unreadable(Failure),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// The context could not be shown to lead to this cluster, so its server is not asked what the cluster uses.
    Server(Failure),
    /// It may be an EKS cluster of this account, with associations and add-ons that cannot be read.
    EksName(Failure),
}

impl Claim {
    pub(super) fn of(clues: &Clues, account: &Account) -> Self {
        match &clues.account {
            Some(id) if *id == account.id => Self::ThisAccount,
            Some(_) => Self::OtherAccount,
            None => Self::None,
        }
    }
}

impl Expectation<'_> {
    /// Among many contexts, some belong to other accounts. They can use this one's roles, and are read.
    fn must_be_in_this_account(&self) -> bool {
        self.is_only_cluster || self.is_named_by_flag
    }

    pub(super) fn name_is_worth_looking_up(&self) -> bool {
        self.must_be_in_this_account() || self.claim != Claim::OtherAccount
    }
}

/// `None` if the name settles nothing, and the server must be asked for its issuer.
pub(super) fn by_name(expectation: &Expectation<'_>, named: &Named) -> Result<Option<Identified>> {
    let is_strict = expectation.must_be_in_this_account();
    let found = |cluster: &EksCluster, doubt| {
        let issuer = cluster.issuer.clone()?;
        Some(Identified::Cluster {
            issuer,
            eks: Some(cluster.into()),
            doubt,
        })
    };
    match named {
        Named::Described(Guard::SameCluster, cluster) => Ok(found(cluster, None)),
        Named::Described(Guard::Unchecked(failure), cluster) => {
            Ok(found(cluster, Some(Doubt::Server(failure.clone()))))
        }
        Named::Described(Guard::OtherCluster(error), _) if is_strict || expectation.claim == Claim::ThisAccount => {
            Err(error.clone())
        }
        Named::Missing(eks) if is_strict => Err(no_such_cluster(&eks.name, &eks.region, expectation.account)
            .hint("if it was deleted, --all-clusters finds its roles")),
        _ => Ok(None),
    }
}

pub(super) fn without_issuer(expectation: &Expectation<'_>, named: &Named, failure: Failure) -> Identified {
    match named {
        Named::Missing(_) if expectation.claim == Claim::ThisAccount => Identified::Deleted,
        _ => Identified::Unreadable(failure),
    }
}

/// The region whose clusters must be listed to find the one with this issuer.
pub(super) fn region_to_search<'a>(named: &Named, issuer: &'a Issuer) -> Option<&'a str> {
    match named {
        Named::Unreadable(_) | Named::Described(Guard::SameCluster, _) => None,
        _ => issuer.eks_region(),
    }
}

pub(super) fn by_issuer(
    expectation: &Expectation<'_>,
    named: Named,
    issuer: Issuer,
    in_region: &Listing<Vec<EksCluster>>,
) -> Result<Identified> {
    let (eks, doubt) = match (named, in_region) {
        (Named::Unreadable(failure), _) => (None, Some(failure)),
        // Its endpoint is the context's, though EKS did not tell its issuer.
        (Named::Described(Guard::SameCluster, cluster), _) => (Some(EksName::from(&*cluster)), None),
        (_, Listing::NotRead) => (None, None),
        (_, Listing::Unreadable(failure)) => (None, Some(failure.clone())),
        (_, Listing::Whole(clusters)) => match clusters.iter().find(|cluster| cluster.has_issuer(&issuer)) {
            Some(cluster) => (Some(cluster.into()), None),
            None => (
                None,
                clusters
                    .iter()
                    .find(|cluster| cluster.issuer.is_none())
                    .map(may_have_any_issuer),
            ),
        },
    };
    if let Some(region) = issuer.eks_region()
        && expectation.is_only_cluster
        && eks.is_none()
        && doubt.is_none()
    {
        return Err(no_cluster_with(&issuer, region).hint("for a cluster of another account, add --all-clusters"));
    }
    Ok(Identified::Cluster {
        issuer,
        eks,
        doubt: doubt.map(Doubt::EksName),
    })
}

fn may_have_any_issuer(cluster: &EksCluster) -> Failure {
    let why = format!(
        "cluster {} is described without an issuer, so it may be this one",
        cluster.name
    );
    Failure::new("eks:DescribeCluster", Kind::Other, why)
}
