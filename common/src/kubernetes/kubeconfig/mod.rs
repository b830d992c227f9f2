//! Kubeconfigs, merged as kubectl merges them, and what a context says about its EKS cluster.

mod clues;
mod file;

use std::path::{Path, PathBuf};
use std::time::Duration;

use kube::config::{self as raw, KubeConfigOptions};

use secrecy::ExposeSecret;

use self::file::{invalid, read};
use super::exec;
use crate::error::{Error, Result};
use crate::flags::Flags;

#[derive(Default)]
pub struct Kubeconfig(raw::Kubeconfig);

#[derive(Clone)]
pub struct Context {
    pub name: String,
    /// The kubeconfig's name for the cluster. kOps uses the cluster's own.
    pub cluster_entry: String,
    pub server: String,
    pub clues: Clues,
    /// `None` in a pod.
    file: Option<raw::Kubeconfig>,
    impersonate: Option<(String, Vec<String>)>,
    namespace: Option<String>,
}

/// What eksctl and the AWS CLI leave in a kubeconfig.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Clues {
    pub cluster: Option<String>,
    pub region: Option<String>,
    pub profile: Option<String>,
    pub account: Option<String>,
}

impl Kubeconfig {
    /// As with kubectl, a missing file is an error only when `--kubeconfig` names it.
    pub fn load(explicit: Option<&Path>) -> Result<Self> {
        let listed = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
        let mut paths: Vec<PathBuf> = match (explicit, listed) {
            (Some(path), _) => vec![path.to_owned()],
            (None, Some(list)) => std::env::split_paths(&list).collect(),
            (None, None) => std::env::home_dir()
                .map(|home| home.join(".kube").join("config"))
                .into_iter()
                .collect(),
        };
        paths.retain(|path| explicit.is_some() || path.try_exists().unwrap_or(true));
        let mut merged = raw::Kubeconfig::default();
        for path in &paths {
            merged = merged.merge(read(path)?).map_err(|error| invalid(path, &error))?;
        }
        Ok(Self(merged))
    }

    pub fn context_names(&self) -> Vec<String> {
        self.0.contexts.iter().map(|context| context.name.clone()).collect()
    }

    /// Those that the file describes in full.
    pub fn usable_contexts(&self, flags: &Flags) -> Vec<Context> {
        self.context_names()
            .iter()
            .filter_map(|name| self.context(Some(name), flags).ok()?)
            .collect()
    }

    /// The named context, else the current one, else the pod's own. `None` if there is no such thing.
    pub fn context(&self, name: Option<&str>, flags: &Flags) -> Result<Option<Context>> {
        let impersonate = flags.as_user.clone().map(|user| (user, flags.as_group.clone()));
        let Some(name) = name.or(self.0.current_context.as_deref()) else {
            return Ok(kube::Config::incluster().ok().map(|config| Context {
                name: "in-cluster".to_owned(),
                cluster_entry: String::new(),
                server: config.cluster_url.to_string(),
                clues: Clues::default(),
                file: None,
                namespace: Some(config.default_namespace),
                impersonate,
            }));
        };
        let broken = |what: String| {
            Error::new(what).hint("kubectl config get-contexts lists the contexts; choose one with --context")
        };
        let named = self.0.contexts.iter().find(|context| context.name == name);
        let (named, context) = named
            .and_then(|named| Some((named, named.context.as_ref()?)))
            .ok_or_else(|| broken(format!("the kubeconfig has no context {name:?}")))?;
        let cluster = self.0.clusters.iter().find(|cluster| cluster.name == context.cluster);
        let server = cluster.and_then(|cluster| cluster.cluster.as_ref()?.server.clone());
        let server = server.ok_or_else(|| broken(format!("the kubeconfig has no server for context {name:?}")))?;
        let user = self
            .0
            .auth_infos
            .iter()
            .find(|user| Some(&user.name) == context.user.as_ref());
        let exec = user.and_then(|user| user.auth_info.as_ref()?.exec.as_ref());
        Ok(Some(Context {
            name: name.to_owned(),
            cluster_entry: context.cluster.clone(),
            namespace: context.namespace.clone().filter(|name| !name.is_empty()),
            clues: Clues::find(&context.cluster, name, &server, exec),
            server,
            file: Some(raw::Kubeconfig {
                current_context: Some(name.to_owned()),
                contexts: vec![named.clone()],
                clusters: cluster.into_iter().cloned().collect(),
                auth_infos: user.into_iter().cloned().collect(),
                ..raw::Kubeconfig::default()
            }),
            impersonate,
        }))
    }
}

/// A token that was pasted, or saved by `echo`, ends in a newline. kube panics on any that cannot be a header.
fn tidy_token(user: &mut raw::AuthInfo) -> std::result::Result<(), &'static str> {
    let Some(token) = &user.token else { return Ok(()) };
    let token = token.expose_secret().trim();
    if http::HeaderValue::from_str(token).is_err() {
        return Err("its token has a line break or a control character in it");
    }
    user.token = Some(token.into());
    Ok(())
}

impl Context {
    /// The one that kubectl takes without `-n`.
    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }
    /// In a pod, there is no kubeconfig and so no context to name.
    pub(crate) fn is_in_kubeconfig(&self) -> bool {
        self.file.is_some()
    }

    pub(super) fn has_exec(&self) -> bool {
        let mut users = self.file.iter().flat_map(|file| &file.auth_infos);
        users.any(|user| user.auth_info.as_ref().is_some_and(|user| user.exec.is_some()))
    }

    pub(super) async fn sign_in(&self, time_limit: Duration) -> std::result::Result<kube::Client, String> {
        let unusable =
            |error: &(dyn std::error::Error + 'static)| format!("context {} cannot be used: {error}", self.name);
        let mut config = match self.file.clone() {
            Some(file) => kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default())
                .await
                .map_err(|error| unusable(&error))?,
            None => kube::Config::incluster().map_err(|error| unusable(&error))?,
        };
        exec::resolve(&mut config.auth_info, time_limit).await?;
        tidy_token(&mut config.auth_info).map_err(|why| format!("context {} cannot be used: {why}", self.name))?;
        if let Some((user, groups)) = self.impersonate.clone() {
            config.auth_info.impersonate = Some(user);
            config.auth_info.impersonate_groups = Some(groups);
        }
        config.default_retry = false;
        config.connect_timeout = Some(time_limit);
        kube::Client::try_from(config).map_err(|error| unusable(&error))
    }
}
