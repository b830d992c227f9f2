//! The cluster to repair.

use common::connect::Connection;
use common::error::{Error, Result};

use crate::settings::Settings;

pub async fn open(settings: &Settings) -> Result<Connection> {
    let connection = settings.cluster.open().await?;
    let context = &connection.reader()?.context().name;
    if let Some(issuer) = &connection.issuer
        && !settings.request.from_trust_policies
    {
        let message =
            format!("context {context} is not an EKS cluster (its issuer is {issuer}), so it has no eksctl stacks");
        return Err(Error::new(message).hint("add --from-trust-policies, or choose another context with --context"));
    }
    Ok(connection)
}
