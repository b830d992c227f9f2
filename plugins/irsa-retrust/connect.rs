//! This cluster, and the issuers of those that `--from` and `--drop` name.

use std::collections::BTreeSet;

use common::arn::Account;
use common::connect::{Confirmed, Connection, Context, open_cluster};
use common::error::{Error, Result};
use common::inventory::{ClusterIdentity, EksName};
use common::issuer::Issuer;
use common::observed::Failure;
use common::read::AccountReader;
use common::standing::tagged_cluster;
use futures::future::join_all;

use crate::decide::Request;
use crate::settings::{OtherCluster, Settings};

pub struct Place {
    pub account: Account,
    pub identity: ClusterIdentity,
    /// Only under `--plan`, which then skips every role.
    pub unconfirmed: Option<Failure>,
}

pub async fn confirm(settings: &Settings, connection: &Connection) -> Result<(Place, Request)> {
    let Confirmed {
        account,
        identity,
        unconfirmed,
        ..
    } = connection.confirm_what_can_be().await?;
    let (account, mut request) = (account?, settings.request.clone());
    match (&settings.saved_plan, &unconfirmed, &identity.issuer) {
        (Some(plan), ..) => plan.require_account(&account)?,
        (None, Some(failure), _) => return Err(failure.clone().into()),
        (None, _, None) => {
            return Err(
                Error::new(format!("cluster {} has no OIDC issuer yet", identity.name()))
                    .hint("wait until it is active"),
            );
        }
        (None, _, Some(own)) => {
            let finder = Finder {
                settings,
                aws: &connection.aws,
                account: &account,
                own,
            };
            for (flag, other, issuer) in [
                ("--from", &settings.from, &mut request.from),
                ("--drop", &settings.drop, &mut request.drop),
            ] {
                if let Some(other) = other {
                    *issuer = Some(finder.issuer(flag, other, &mut request.answering).await?);
                }
            }
        }
    }
    Ok((
        Place {
            account,
            identity,
            unconfirmed,
        },
        request,
    ))
}

struct Finder<'a> {
    settings: &'a Settings,
    aws: &'a AccountReader,
    account: &'a Account,
    own: &'a Issuer,
}

impl Finder<'_> {
    /// A context that answers is added to `answering`.
    async fn issuer(&self, flag: &str, other: &OtherCluster, answering: &mut Vec<(Issuer, String)>) -> Result<Issuer> {
        let typed = &other.typed;
        // In another account or region, the same name is another cluster.
        let (region, account) = other.whereabouts();
        let is_in_this_account = account.is_none_or(|id| id == self.account.id);
        let eks_name = other.eks_name(self.aws.region()).filter(|_| is_in_this_account);
        let mut found = BTreeSet::from_iter(other.issuer.clone());
        if let Some(name) = &eks_name {
            found.extend(
                self.aws
                    .eks_cluster(name)
                    .await
                    .read()?
                    .and_then(|cluster| cluster.issuer),
            );
        }
        let mut unreachable = None;
        if let Some(context) = &other.context {
            match self.of_context(context).await {
                Ok(issuer) => {
                    answering.push((issuer.clone(), context.name.clone()));
                    found.insert(issuer);
                }
                Err(failure) => unreachable = Some(failure),
            }
        }

        // A rebuilt cluster has the name of the one that is meant.
        let is_this_cluster = found.iter().any(|it| it.same_cluster(self.own));
        found.retain(|it| !it.same_cluster(self.own));
        let name = eks_name
            .map(|eks| eks.name)
            .or_else(|| other.context.as_ref()?.clues.cluster.clone());
        if let Some(name) = name.filter(|_| found.is_empty() && is_in_this_account) {
            found = self.deleted_clusters_named(&name).await?;
            found.retain(|issuer| region.is_none() || issuer.eks_region() == region);
        }

        let urls = found.iter().map(|issuer| format!("{flag} https://{issuer}"));
        if is_this_cluster && self.has_live_namesake(&found).await? {
            let error = Error::new(format!(
                "{flag} {typed} is this cluster's name, and that of a live cluster in another region"
            ));
            return Err(urls.fold(
                error.hint("choose by the issuer, if it is among these:"),
                Error::command,
            ));
        }
        match (found.first(), unreachable) {
            (Some(only), _) if found.len() == 1 => Ok(only.clone()),
            (Some(_), _) => Err(urls.fold(
                Error::new(format!("{flag} {typed} may mean several clusters")).hint("choose one by its issuer:"),
                Error::command,
            )),
            (None, _) if is_this_cluster => Err(Error::new(format!("{flag} {typed} is this cluster"))
                .hint("name the old one; a run without the flag shows its issuer")),
            (None, _) if !is_in_this_account => Err(Error::new(format!(
                "{flag} {typed} is in another account, and no context reaches it"
            ))
            .hint("give its issuer's URL")),
            (None, failure) => Err(self.not_found(flag, typed, failure).await),
        }
    }

    async fn has_live_namesake(&self, issuers: &BTreeSet<Issuer>) -> Result<bool> {
        for issuer in issuers {
            if let Some(region) = issuer
                .eks_region()
                .filter(|region| Some(*region) != self.own.eks_region())
                && self
                    .aws
                    .eks_clusters(region)
                    .await
                    .required()?
                    .seen()
                    .any(|cluster| cluster.has_issuer(issuer))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// EKS is asked first, since the server of a deleted cluster may take long not to answer.
    async fn of_context(&self, context: &Context) -> std::result::Result<Issuer, Failure> {
        let clues = &context.clues;
        if let Some(name) = &clues.cluster {
            let described = self
                .aws
                .eks_cluster(&EksName::new(
                    name,
                    clues.region.as_deref().unwrap_or(self.aws.region()),
                ))
                .await;
            if let Some(issuer) = described
                .present()
                .filter(|it| it.is_served_at(&context.server))
                .and_then(|it| it.issuer.clone())
            {
                return Ok(issuer);
            }
        }
        open_cluster(&self.settings.args.flags, context.clone()).issuer().await
    }

    /// By eksctl's tag on their providers. A provider that cannot be read may be one more, so that is an error.
    async fn deleted_clusters_named(&self, name: &str) -> Result<BTreeSet<Issuer>> {
        let providers = self.aws.providers().await.required()?;
        let others: Vec<_> = providers
            .seen()
            .filter(|it| it.issuer.eks_region().is_some() && !it.issuer.same_cluster(self.own))
            .collect();
        let mut found = BTreeSet::new();
        for (provider, tags) in others
            .iter()
            .zip(join_all(others.iter().map(|it| self.aws.provider_tags(it))).await)
        {
            if tags.read()?.is_some_and(|tags| tagged_cluster(&tags) == Some(name)) {
                found.insert(provider.issuer.clone());
            }
        }
        Ok(found)
    }

    async fn not_found(&self, flag: &str, typed: &str, unreachable: Option<Failure>) -> Error {
        let why = unreachable
            .map(|failure| format!(", and its context does not answer ({failure})"))
            .unwrap_or_default();
        let error = Error::new(format!(
            "{flag} {typed}: no EKS cluster in {} has that name, no OIDC provider is tagged with it{why}",
            self.aws.region()
        ));
        let providers = self.aws.providers().await;
        let others = providers
            .seen()
            .filter(|it| it.issuer.eks_region().is_some() && !it.issuer.same_cluster(self.own));
        let error =
            error.hint("give its issuer's URL; a run without the flag shows those that this cluster's roles trust");
        others.fold(error, |error, provider| {
            error.command(format!("{flag} https://{}", provider.issuer))
        })
    }
}
