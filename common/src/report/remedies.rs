//! Remedies that more than one plugin gives.

use super::{Command, Destination, Remedy};
use crate::inventory::EksName;
use crate::issuer::Issuer;
use crate::service_account::ServiceAccountName;

pub fn create_provider(destination: &Destination, eks: Option<&EksName>, issuer: &Issuer) -> Remedy {
    if eks.is_none() && issuer.eks_region().is_none() {
        return Remedy::new().comment(format!(
            "Create an IAM OIDC provider for https://{issuer}, with the audience of the pods."
        ));
    }
    let create = destination.aws("iam create-open-id-connect-provider");
    let create = create
        .option("--url", format!("https://{issuer}"))
        .option("--client-id-list", "sts.amazonaws.com");
    // eksctl tags it so, and `orphans` goes by the tag once the cluster is gone.
    let tag = eks.map(|eks| format!("Key=alpha.eksctl.io/cluster-name,Value={}", eks.name));
    Remedy::new()
        .comment("Create the provider:")
        .run(create.options("--tags", tag))
}

/// Narrows a `kubectl irsa restore` to these ServiceAccounts.
pub fn only(restore: Command, service_accounts: &[&ServiceAccountName]) -> Command {
    match service_accounts {
        [one] => restore.option("-n", &one.namespace).option("--name", &one.name),
        several => {
            let names: Vec<_> = several.iter().map(ToString::to_string).collect();
            restore.option("--include", names.join(","))
        }
    }
}
