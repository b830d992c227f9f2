//! What eksctl and the AWS CLI leave in a kubeconfig about a context's EKS cluster.

use kube::config::ExecConfig;

use super::Clues;
use crate::arn::{ClusterArn, RoleArn};

impl Clues {
    /// The context's name comes last, since people rename it.
    pub(super) fn find(cluster_entry: &str, context: &str, server: &str, exec: Option<&ExecConfig>) -> Self {
        let region = server
            .split_once(".eks.amazonaws.com")
            .and_then(|(host, _)| host.rsplit('.').next());
        let from_server = Self {
            region: region.map(str::to_owned),
            ..Self::default()
        };
        let sources = [
            Self::in_name(cluster_entry),
            exec.map(Self::in_exec).unwrap_or_default(),
            from_server,
            Self::in_name(context),
        ];
        sources.into_iter().fold(Self::default(), |first, next| Self {
            cluster: first.cluster.or(next.cluster),
            region: first.region.or(next.region),
            profile: first.profile.or(next.profile),
            account: first.account.or(next.account),
        })
    }

    fn in_name(name: &str) -> Self {
        let (cluster, region, account) = match ClusterArn::parse(name) {
            Some(arn) => (Some(arn.name), Some(arn.region), Some(arn.account)),
            None => {
                let place = name
                    .rsplit('@')
                    .next()
                    .and_then(|name| name.strip_suffix(".eksctl.io")?.rsplit_once('.'));
                (place.map(|place| place.0), place.map(|place| place.1), None)
            }
        };
        let owned = |text: Option<&str>| text.map(str::to_owned);
        Self {
            cluster: owned(cluster),
            region: owned(region),
            account: owned(account),
            profile: None,
        }
    }

    fn in_exec(exec: &ExecConfig) -> Self {
        let flag = |name| flag(exec, name);
        let variable = |name: &str| {
            let entry = exec
                .env
                .iter()
                .flatten()
                .find(|entry| entry.get("name").is_some_and(|it| it == name));
            entry?.get("value").filter(|value| !value.is_empty()).cloned()
        };
        let cluster = cluster(exec);
        Self {
            region: cluster
                .as_ref()
                .and_then(|_| flag("--region"))
                .or_else(|| variable("AWS_REGION"))
                .or_else(|| variable("AWS_DEFAULT_REGION")),
            profile: cluster
                .as_ref()
                .and_then(|_| flag("--profile"))
                .or_else(|| variable("AWS_PROFILE")),
            cluster,
            account: None,
        }
    }
}

fn flag(exec: &ExecConfig, name: &str) -> Option<String> {
    let args = exec.args.as_deref().unwrap_or_default();
    let separate = args
        .windows(2)
        .find(|pair| pair[0] == name)
        .map(|pair| pair[1].as_str());
    separate
        .or(args.iter().find_map(|arg| arg.strip_prefix(name)?.strip_prefix('=')))
        .map(str::to_owned)
}

/// Other clouds' plugins have flags of the same names. kOps can use aws-iam-authenticator too, with a DNS name for an
/// ID, which no EKS cluster has.
pub(super) fn cluster(exec: &ExecConfig) -> Option<String> {
    let has = |word: &str| exec.args.iter().flatten().any(|arg| arg == word);
    if has("get-token") && has("eks") {
        flag(exec, "--cluster-name")
    } else if has("token") {
        flag(exec, "-i")
            .or_else(|| flag(exec, "--cluster-id"))
            .filter(|id| !id.contains('.'))
    } else {
        None
    }
}

pub(super) fn role(exec: &ExecConfig) -> Option<RoleArn> {
    ["--role-arn", "--role", "-r"]
        .into_iter()
        .find_map(|name| RoleArn::parse(&flag(exec, name)?))
}
