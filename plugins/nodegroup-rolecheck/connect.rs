//! The cluster to check. With a config file, it need not exist yet.

use common::arn::Account;
use common::connect::{Choice, Connection, Guard, announce, guard, no_such_cluster};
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
    pub mode: Mode,
    pub api_server: ApiServer,
}

pub enum ApiServer {
    /// In `API` mode there is no `aws-auth` to read.
    NotNeeded,
    Confirmed(ClusterReader),
    Unusable(Failure),
}

impl Live {
    pub fn place(&self) -> Box<Place> {
        let connection = &self.link.connection;
        let both = connection.cluster.as_ref().zip(self.cluster.as_ref());
        let is_at_endpoint = both.is_some_and(|(reader, cluster)| cluster.is_served_at(&reader.context().server));
        let has_context = is_at_endpoint || matches!(self.api_server, ApiServer::Confirmed(_));
        let mut destination = connection.destination.clone();
        if !has_context {
            destination = destination.without_context(&self.link.eks);
        }
        Place {
            cluster: self.link.eks.name.clone(),
            destination,
            has_context,
        }
        .into()
    }
}

/// The mode to check the file in.
pub fn offline(settings: &Settings, place: &Place) -> Mode {
    let mode = settings.file.as_ref().map_or(Mode::ApiAndConfigMap, |file| file.mode);
    report::announce(&format!(
        "cluster {}, offline, authentication mode {}",
        place.cluster,
        mode.as_str()
    ));
    mode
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
    let (account, cluster) = describe(&link).await?;
    let mode = cluster
        .as_ref()
        .map(|cluster| Mode::of_cluster(cluster.authentication_mode.as_deref()));
    let with_aws_auth = cluster.as_ref().filter(|_| mode != Some(Mode::Api));
    let reader = link.connection.cluster.as_ref().filter(|_| with_aws_auth.is_some());
    announce(
        &link.eks.name,
        &link.eks.region,
        &account,
        reader.map(|reader| reader.context().name.as_str()),
    );

    let mode = match (mode, &settings.file) {
        (Some(mode), _) => mode,
        (None, Some(file)) => {
            report::announce("The cluster does not exist yet, so the file is checked against IAM alone.");
            file.mode
        }
        (None, None) => return Err(no_such_cluster(&link.eks.name, &link.eks.region, &account)),
    };
    let api_server = match with_aws_auth {
        Some(cluster) => api_server(reader, cluster).await?,
        None => ApiServer::NotNeeded,
    };
    Ok(Live {
        link,
        account,
        cluster,
        mode,
        api_server,
    })
}

/// For work that needs no API server.
pub async fn confirm_in_aws(link: &Link) -> Result<()> {
    let (account, cluster) = describe(link).await?;
    announce(&link.eks.name, &link.eks.region, &account, None);
    cluster
        .map(drop)
        .ok_or_else(|| no_such_cluster(&link.eks.name, &link.eks.region, &account))
}

async fn describe(link: &Link) -> Result<(Account, Option<EksCluster>)> {
    let aws = &link.connection.aws;
    let (account, cluster) = try_join!(aws.account(), aws.eks_cluster(&link.eks).map(Ok))?;
    Ok((account, cluster.read()?))
}

/// An error only if the context is another cluster.
async fn api_server(reader: Option<&ClusterReader>, cluster: &EksCluster) -> Result<ApiServer> {
    let Some(reader) = reader else {
        let why = "there is no kubeconfig to read aws-auth with; aws eks update-kubeconfig writes one";
        return Ok(ApiServer::Unusable(Failure::new("get configmaps", Kind::Other, why)));
    };
    match guard(reader, cluster).await {
        Guard::SameCluster => Ok(ApiServer::Confirmed(reader.clone())),
        Guard::OtherCluster(error) => Err(error),
        Guard::Unchecked(failure) => Ok(ApiServer::Unusable(failure)),
    }
}
