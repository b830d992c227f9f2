//! Kubeconfigs, merged as kubectl merges them, and what a context says about its EKS cluster.

mod clues;
mod file;

use std::path::{Path, PathBuf};

use kube::config::{AuthInfo, Cluster, ExecConfig};

use self::file::{Entries, Entry};
use crate::arn::RoleArn;
use crate::error::{Error, Result};
use crate::flags::Flags;

#[derive(Clone, Default)]
pub struct Kubeconfig {
    entries: Entries,
    overrides: Overrides,
}

/// Entries that kubectl's `--user` and `--cluster` put in the place of a context's own.
#[derive(Clone, Default)]
pub(crate) struct Overrides {
    pub user: Option<String>,
    pub cluster: Option<String>,
}

#[derive(Clone)]
pub struct Context {
    pub name: String,
    /// The kubeconfig's name for the cluster. kOps uses the cluster's own.
    pub cluster_entry: String,
    pub server: String,
    pub clues: Clues,
    /// `None` in a pod.
    entries: Option<Box<(Cluster, AuthInfo)>>,
    overrides: Overrides,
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
            (None, None) => default_file().into_iter().collect(),
        };
        paths.retain(|path| explicit.is_some() || path.try_exists().unwrap_or(true));
        let mut merged = Self::default();
        paths.iter().try_for_each(|path| merged.entries.add_file(path))?;
        Ok(merged)
    }

    /// With `--user`, and with `--cluster` where that is an ARN which names an entry.
    #[must_use]
    pub fn overridden(&self, user: Option<&str>, flags: &Flags) -> Self {
        let cluster = flags
            .cluster
            .clone()
            .filter(|name| flags.cluster_arn().is_some() && find(&self.entries.clusters, name).is_some());
        Self {
            entries: self.entries.clone(),
            overrides: Overrides {
                user: user.map(str::to_owned),
                cluster,
            },
        }
    }

    pub fn context_names(&self) -> Vec<String> {
        self.entries
            .contexts
            .iter()
            .map(|context| context.name.clone())
            .collect()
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
        let Some(name) = name.or(self.entries.current_context.as_deref()) else {
            return Ok(kube::Config::incluster().ok().map(|config| Context {
                name: "in-cluster".to_owned(),
                cluster_entry: String::new(),
                server: config.cluster_url.to_string(),
                clues: Clues::default(),
                entries: None,
                overrides: Overrides::default(),
                namespace: Some(config.default_namespace),
                impersonate,
            }));
        };

        let broken = |what: String| {
            Error::new(what).hint("kubectl config get-contexts lists the contexts; choose one with --context")
        };
        let context = find(&self.entries.contexts, name)
            .ok_or_else(|| broken(format!("the kubeconfig has no context {name:?}")))?;
        let cluster_entry = self
            .overrides
            .cluster
            .as_deref()
            .or(context.text("cluster"))
            .unwrap_or_default();
        let cluster = find(&self.entries.clusters, cluster_entry)
            .map(cluster)
            .transpose()?
            .unwrap_or_default();
        let server = cluster
            .server
            .clone()
            .ok_or_else(|| broken(format!("the kubeconfig has no server for context {name:?}")))?;
        let user = match &self.overrides.user {
            Some(name) => Some(find(&self.entries.users, name).ok_or_else(|| {
                Error::new(format!("the kubeconfig has no user {name:?}")).hint("kubectl config get-users lists them")
            })?),
            None => context.text("user").and_then(|name| find(&self.entries.users, name)),
        };
        let user = user.map(self::user).transpose()?.unwrap_or_default();
        Ok(Some(Context {
            name: name.to_owned(),
            cluster_entry: cluster_entry.to_owned(),
            namespace: context.text("namespace").map(str::to_owned),
            clues: Clues::find(cluster_entry, name, &server, user.exec.as_ref()),
            server,
            entries: Some((cluster, user).into()),
            overrides: self.overrides.clone(),
            impersonate,
        }))
    }
}

/// On Windows too, kubectl tries `HOME` first.
fn default_file() -> Option<PathBuf> {
    let homes = std::env::var_os("HOME")
        .filter(|home| !home.is_empty())
        .map(PathBuf::from)
        .into_iter()
        .chain(std::env::home_dir());
    homes
        .map(|home| home.join(".kube").join("config"))
        .find(|path| path.try_exists().unwrap_or(true))
}

fn find<'a>(entries: &'a [Entry], name: &str) -> Option<&'a Entry> {
    entries.iter().find(|entry| entry.name == name)
}

fn cluster(entry: &Entry) -> Result<Cluster> {
    let mut cluster: Cluster = entry.parse()?;
    // kubectl takes a bare `host:port` too.
    cluster.server = cluster.server.as_deref().map(str::trim).map(|server| {
        if server.contains("://") {
            server.to_owned()
        } else {
            format!("https://{server}")
        }
    });
    cluster
        .certificate_authority
        .iter_mut()
        .for_each(|path| entry.locate(path));
    Ok(cluster)
}

fn user(entry: &Entry) -> Result<AuthInfo> {
    let mut user: AuthInfo = entry.parse()?;
    let program = user
        .exec
        .as_mut()
        .and_then(|exec| exec.command.as_mut())
        .filter(|it| it.contains(std::path::is_separator));
    let paths = [
        user.client_certificate.as_mut(),
        user.client_key.as_mut(),
        user.token_file.as_mut(),
        program,
    ];
    paths.into_iter().flatten().for_each(|path| entry.locate(path));
    Ok(user)
}

impl Context {
    /// The one that kubectl takes without `-n`.
    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }

    /// In a pod, there is no kubeconfig and so no context to name.
    pub(crate) fn is_in_kubeconfig(&self) -> bool {
        self.entries.is_some()
    }

    pub(crate) fn overrides(&self) -> &Overrides {
        &self.overrides
    }

    /// The role that its credential plugin assumes.
    pub(crate) fn role(&self) -> Option<RoleArn> {
        clues::role(self.plugin()?)
    }

    pub(super) fn entries(&self) -> Option<&(Cluster, AuthInfo)> {
        self.entries.as_deref()
    }

    pub(super) fn impersonation(&self) -> Option<&(String, Vec<String>)> {
        self.impersonate.as_ref()
    }

    /// kubectl runs the plugin only if the user has no other credentials.
    pub(super) fn signs_in_by_plugin(&self) -> bool {
        self.entries().is_some_and(|(_, user)| {
            let has_certificate = user.client_certificate.is_some() || user.client_certificate_data.is_some();
            user.exec.is_some()
                && user.token.is_none()
                && user.token_file.is_none()
                && user.username.is_none()
                && !has_certificate
        })
    }

    /// Such a file is replaced from time to time.
    pub(super) fn has_token_file(&self) -> bool {
        self.entries().is_some_and(|(_, user)| user.token_file.is_some())
    }

    /// Whether the plugin is the AWS CLI or the authenticator itself, with no credentials of its own.
    pub(super) fn signs_in_with_aws(&self) -> bool {
        const OWN_CREDENTIALS: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"];
        self.plugin().is_some_and(|exec| {
            let is_wrapped = exec.args.iter().flatten().any(|arg| arg == "--");
            let mut variables = exec.env.iter().flatten().filter_map(|entry| entry.get("name"));
            clues::cluster(exec).is_some()
                && !is_wrapped
                && !variables.any(|name| OWN_CREDENTIALS.contains(&name.as_str()))
        })
    }

    /// The cluster that the plugin makes tokens for, if that is not the context's own.
    pub(super) fn other_cluster_of_tokens(&self) -> Option<String> {
        clues::cluster(self.plugin()?).filter(|name| Some(name) != self.clues.cluster.as_ref())
    }

    fn plugin(&self) -> Option<&ExecConfig> {
        self.entries()?.1.exec.as_ref()
    }
}
