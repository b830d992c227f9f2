//! The two ways in which a cluster admits a role: access entries and `aws-auth`.

use common::inventory::{Listing, SYSTEM_NAMESPACE};
use futures::future::join_all;

use crate::aws_auth::AwsAuth;
use crate::connect::{ApiServer, Live};
use crate::decide::{Entry, may_be_for_nodes};
use crate::nodes::Mode;

pub async fn entries(live: &Live) -> Listing<Vec<Entry>> {
    if live.mode == Mode::ConfigMap {
        return Listing::Whole(Vec::new());
    }
    let (aws, eks) = (&live.link.connection.aws, &live.link.eks);
    let roles = aws.access_entry_roles(eks).await;
    let described = roles.seen().filter(|arn| may_be_for_nodes(arn)).map(|arn| async move {
        Some(Entry {
            arn: arn.clone(),
            details: Listing::unless_absent(aws.access_entry(eks, arn).await)?,
        })
    });
    let entries = join_all(described).await;
    roles.map(|_| entries.into_iter().flatten().collect())
}

pub async fn aws_auth(live: &Live) -> Listing<AwsAuth> {
    let data = match &live.api_server {
        ApiServer::None => Ok(None),
        _ if live.mode == Mode::Api => Ok(None),
        ApiServer::Confirmed(reader) => reader.config_map(SYSTEM_NAMESPACE, "aws-auth").await.read(),
        ApiServer::Unusable(failure) => Err(failure.clone()),
    };
    Listing::from(data).map(|data| AwsAuth::parse(&data.unwrap_or_default()))
}
