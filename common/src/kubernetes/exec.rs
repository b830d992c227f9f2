//! Exec credential plugins.
//!
//! kube would run one three times for each client, blocking and without a time limit, and
//! `aws eks get-token` takes about as long as a whole plan. So it is run once, here.

use std::io::IsTerminal;
use std::process::Stdio;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{AuthInfo, Cluster, ExecAuthCluster, ExecConfig, ExecInteractiveMode};
use serde_json::json;

use crate::input::{Source, yaml};
use crate::login::{self, LoginError};

/// Gives `user` the credentials that the plugin prints.
pub(super) async fn sign_in(
    exec: &ExecConfig,
    cluster: &Cluster,
    user: &mut AuthInfo,
    time_limit: Duration,
) -> Result<(), String> {
    let plugin = format!(
        "the kubeconfig's credential plugin ({})",
        exec.command.as_deref().unwrap_or_default()
    );
    let output = run(exec, cluster, time_limit)
        .await
        .map_err(|error| match (&error, &exec.install_hint) {
            (LoginError::NotInstalled, Some(hint)) => format!("{plugin} {error}. {}", hint.trim()),
            _ => format!("{plugin} {error}"),
        })?;

    // As kubectl does, it takes YAML too. No error of the parser is passed on, since it could quote the token.
    let text = Source::decode(String::new(), output)
        .map(|it| it.text)
        .unwrap_or_default();
    let documents = yaml::parse(&text).unwrap_or_default();
    let status = documents.first().and_then(|it| it.get_ignoring_case("status"));
    let field = |name: &str| status?.get_ignoring_case(name)?.text().filter(|text| !text.is_empty());
    if let Some((certificate, key)) = field("clientCertificateData").zip(field("clientKeyData")) {
        user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
        user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
    } else if field("token").is_none() {
        return Err(format!(
            "{plugin} printed no ExecCredential with a token or a certificate"
        ));
    }
    user.token = field("token").map(Into::into);
    Ok(())
}

async fn run(exec: &ExecConfig, cluster: &Cluster, time_limit: Duration) -> Result<Vec<u8>, LoginError> {
    let interactive = exec.interactive_mode != Some(ExecInteractiveMode::Never) && std::io::stdin().is_terminal();
    let mut spec = json!({"interactive": interactive});
    if exec.provide_cluster_info {
        let told = ExecAuthCluster::try_from(cluster).map_err(|error| LoginError::Failed(error.to_string()))?;
        spec["cluster"] = json!(told);
    }
    let variables = exec
        .env
        .iter()
        .flatten()
        .filter_map(|entry| Some((entry.get("name")?, entry.get("value").map_or("", String::as_str))));

    let mut command = login::command(exec.command.as_deref().unwrap_or_default())?;
    command
        .args(exec.args.iter().flatten())
        .envs(variables)
        .env(
            "KUBERNETES_EXEC_INFO",
            json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": spec}).to_string(),
        )
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() });
    login::run(&mut command, time_limit).await
}
