//! Exec credential plugins.
//!
//! kube would run one three times for each client, blocking and without a time limit, and
//! `aws eks get-token` takes about as long as a whole plan. So it is run once, here.

use std::io::IsTerminal;
use std::process::Stdio;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{AuthInfo, ExecInteractiveMode};
use serde_json::{Value, json};

/// Replaces `user`'s exec plugin, if it has one, with the credentials that it prints.
pub(super) async fn resolve(user: &mut AuthInfo, time_limit: Duration) -> Result<(), String> {
    let Some(exec) = user.exec.take() else { return Ok(()) };
    let program = exec.command.as_deref().unwrap_or_default();
    let plugin = format!("the kubeconfig's credential plugin ({program})");
    let interactive = exec.interactive_mode != Some(ExecInteractiveMode::Never) && std::io::stdin().is_terminal();
    let mut spec = json!({"interactive": interactive});
    if exec.provide_cluster_info {
        spec["cluster"] = json!(exec.cluster);
    }
    let mut command = tokio::process::Command::new(program);
    command
        .args(exec.args.iter().flatten())
        .envs(exec.env.iter().flatten().filter_map(|entry| entry.get("name").zip(entry.get("value"))))
        .env(
            "KUBERNETES_EXEC_INFO",
            json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": spec}).to_string(),
        )
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        .stdout(Stdio::piped())
        .stderr(if interactive { Stdio::inherit() } else { Stdio::piped() })
        .kill_on_drop(true);
    let output = tokio::time::timeout(time_limit, async { command.spawn()?.wait_with_output().await })
        .await
        .map_err(|_| format!("{plugin} did not finish in {time_limit:?}"))?
        .map_err(|error| format!("{plugin} cannot be run: {error}"))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let last_words = said.trim().lines().last().map_or(output.status.to_string(), str::to_owned);
        return Err(format!("{plugin} failed: {last_words}"));
    }
    let reply: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let field = |name: &str| reply["status"][name].as_str();
    if let Some((certificate, key)) = field("clientCertificateData").zip(field("clientKeyData")) {
        user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
        user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
    } else if field("token").is_none() {
        return Err(format!("{plugin} printed no ExecCredential with a token or a certificate"));
    }
    user.token = field("token").map(Into::into);
    Ok(())
}
