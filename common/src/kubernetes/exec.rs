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
use tokio::io::{AsyncRead, AsyncReadExt};

/// A credential is a few kilobytes. A plugin that prints without end must not fill the memory.
const MAX_OUTPUT: u64 = 1 << 20;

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
        .envs(
            exec.env
                .iter()
                .flatten()
                .filter_map(|entry| entry.get("name").zip(entry.get("value"))),
        )
        .env(
            "KUBERNETES_EXEC_INFO",
            json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": spec}).to_string(),
        )
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        .stdout(Stdio::piped())
        .stderr(if interactive { Stdio::inherit() } else { Stdio::piped() })
        .kill_on_drop(true);
    let output = tokio::time::timeout(time_limit, run(command))
        .await
        .map_err(|_| format!("{plugin} did not finish in {time_limit:?}"))?
        .map_err(|error| format!("{plugin} cannot be run: {error}"))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let last_words = said
            .trim()
            .lines()
            .last()
            .map_or(output.status.to_string(), str::to_owned);
        return Err(format!("{plugin} failed: {last_words}"));
    }
    let reply: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let field = |name: &str| reply["status"][name].as_str();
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

async fn run(mut command: tokio::process::Command) -> std::io::Result<std::process::Output> {
    let mut child = command.spawn()?;
    let (stdout, stderr) = futures::try_join!(read_limited(child.stdout.take()), read_limited(child.stderr.take()))?;
    Ok(std::process::Output {
        status: child.wait().await?,
        stdout,
        stderr,
    })
}

async fn read_limited(pipe: Option<impl AsyncRead + Unpin>) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(MAX_OUTPUT + 1).read_to_end(&mut bytes).await?;
    }
    if bytes.len() as u64 > MAX_OUTPUT {
        return Err(std::io::Error::other("it prints more than the limit of 1 MiB"));
    }
    Ok(bytes)
}
