//! The cluster to check. With a config file, it need not exist yet.

use common::arn::Account;
use common::connect::{Choice, Connection, Guard, guard, no_such_cluster};
use common::error::{Error, Result};
use common::inventory::{EksCluster, EksName};
use common::observed::{Failure, Kind};
use common::read::ClusterReader;
use common::report;
use futures::{FutureExt, try_join};

use crate::nodes::Mode;
use crate::settings::{Place, Settings};

pub struct Link {
    pub connection: Connection,
    pub eks: EksName,
}

pub struct Live {
    pub link: Link,
    pub account: Account,
    /// `None` if it does not exist yet.
    pub cluster: Option<EksCluster>,
    /// Of its Kubernetes.
    pub version: Option<String>,
    pub mode: Mode,
    pub api_server: ApiServer,
}

pub enum ApiServer {
    /// The cluster does not exist yet.
    None,
    Confirmed(ClusterReader),
    Unusable(Failure),
}

impl Live {
    pub fn place(&self) -> Place {
        let connection = &self.link.connection;
        let has_context = matches!(self.api_server, ApiServer::Confirmed(_));
        let mut destination = connection.destination.clone();
        let mut cluster = connection.cluster_ref();
        if !has_context {
            cluster.context = None;
            destination = destination.without_context(&self.link.eks);
        }
        Place {
            cluster,
            destination,
            has_context,
        }
    }
}

pub fn announce_offline(place: &Place, mode: Mode) {
    report::announce(&format!(
        "cluster {}, offline, authentication mode {}",
        place.cluster.name,
        mode.as_str()
    ));
}

pub async fn open(choice: &Choice) -> Result<Link> {
    let connection = choice.open().await?;
    let Some(eks) = connection.eks.clone() else {
        let issuer = connection.issuer.map(|issuer| issuer.to_string()).unwrap_or_default();
        let error = Error::new(format!("the context is not an EKS cluster (its issuer is {issuer})"));
        return Err(error.hint("choose one with --context or --cluster"));
    };
    Ok(Link { connection, eks })
}

pub async fn confirm(settings: &Settings, link: Link) -> Result<Live> {
    let (account, cluster, version) = describe(&link).await?;
    let mode = cluster
        .as_ref()
        .map(|cluster| Mode::of_cluster(cluster.authentication_mode.as_deref()));
    let reader = link.connection.cluster.as_ref();
    let api_server = match &cluster {
        Some(cluster) => {
            let needs_no_rows = mode == Some(Mode::Api) && settings.mode.is_none_or(|it| it == Mode::Api);
            api_server(reader, cluster, needs_no_rows).await
        }
        None => Ok(ApiServer::None),
    };
    let context = reader
        .filter(|_| matches!(api_server, Ok(ApiServer::Confirmed(_))))
        .map(|reader| reader.context().name.as_str());
    link.connection.announce(&link.eks.name, &account, context);

    let mode = match (
        mode,
        settings
            .files
            .iter()
            .min_by_key(|file| file.mode == Mode::ApiAndConfigMap),
    ) {
        (Some(mode), _) => mode,
        (None, Some(file)) => {
            report::announce("The cluster does not exist yet, so the file is checked against IAM alone.");
            settings.mode.unwrap_or(file.mode)
        }
        (None, None) => return Err(no_such_cluster(&link.eks.name, &link.eks.region, &account)),
    };
    Ok(Live {
        api_server: api_server?,
        link,
        account,
        cluster,
        version,
        mode,
    })
}

/// For work that needs no API server. Gives the cluster's Kubernetes version.
pub async fn confirm_in_aws(link: &Link) -> Result<Option<String>> {
    let (account, cluster, version) = describe(link).await?;
    link.connection.announce(&link.eks.name, &account, None);
    cluster
        .map(|_| version)
        .ok_or_else(|| no_such_cluster(&link.eks.name, &link.eks.region, &account))
}

async fn describe(link: &Link) -> Result<(Account, Option<EksCluster>, Option<String>)> {
    let aws = &link.connection.aws;
    let (account, described) = try_join!(aws.account(), aws.eks_cluster_and_version(&link.eks).map(Ok))?;
    link.connection
        .require_account(&account, described.present().map(|(cluster, _)| cluster))?;
    let (cluster, version) = described.read()?.unzip();
    Ok((account, cluster, version.flatten()))
}

/// An error only if the context is another cluster, and there is an `aws-auth` to read.
async fn api_server(reader: Option<&ClusterReader>, cluster: &EksCluster, is_optional: bool) -> Result<ApiServer> {
    let unusable = |why: String| {
        let action = if is_optional {
            "list node classes"
        } else {
            "get configmaps"
        };
        Ok(ApiServer::Unusable(Failure::new(action, Kind::Other, why)))
    };
    let Some(reader) = reader else {
        return unusable(
            "there is no kubeconfig to reach the cluster with; aws eks update-kubeconfig writes one".to_owned(),
        );
    };
    match guard(reader, cluster).await {
        Guard::SameCluster => Ok(ApiServer::Confirmed(reader.clone())),
        Guard::OtherCluster(_) if is_optional => unusable(format!(
            "context {} is another cluster; choose this one's with --context",
            reader.context().name
        )),
        Guard::OtherCluster(error) => Err(error),
        Guard::Unchecked(failure) => Ok(ApiServer::Unusable(failure)),
    }
}
