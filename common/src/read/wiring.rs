//! The variables, tokens and keys of a pod or template.

use crate::inventory::setup::TOKEN_VARIABLE;
use crate::inventory::{MisplacedKey, Oddity, Platform, Wiring};
use crate::kubernetes::workloads::keys::{COMPUTE_TYPE, FARGATE_PROFILE, Keys, OPERATING_SYSTEM};
use crate::kubernetes::workloads::object::{Object, RawContainer, Spec, TokenSource};
use crate::service_account::TOKEN_FILE;

pub(super) fn wiring(object: &Object) -> Wiring {
    let pod = object.pod();
    let spec = &pod.spec;
    let containers = || spec.containers.iter().chain(&spec.init_containers);
    let oddities = containers().flat_map(|container| {
        let found = [half_set(spec, container), static_keys(container)]
            .into_iter()
            .flatten();
        found.map(|oddity| (container.name.clone(), oddity))
    });
    let misplaced_key = [&object.metadata, &pod.metadata].into_iter().find_map(|metadata| {
        MisplacedKey::among(&metadata.annotations.0, false).or_else(|| MisplacedKey::among(&metadata.labels.0, true))
    });
    let is_windows = spec.os.name == "windows";
    Wiring {
        token_audience: containers().find_map(|container| token_audience(spec, container)),
        reads_webhook_token: containers()
            .any(|it| it.variable(TOKEN_VARIABLE).is_some_and(|file| file.value == TOKEN_FILE)),
        mounts_sts_token: tokens(spec).any(|(_, token)| is_for_sts(&token.audience)),
        platform: platform(&pod.metadata.labels)
            .or(platform(&spec.node_selector))
            .or(is_windows.then_some(Platform::Windows)),
        oddities: oddities.collect(),
        misplaced_key: misplaced_key.map(Box::new),
    }
}

/// By the labels of a Node or a pod, or by a node selector.
pub(super) fn platform(labels: &Keys) -> Option<Platform> {
    match (labels.get(COMPUTE_TYPE), labels.get(OPERATING_SYSTEM)) {
        _ if labels.get(FARGATE_PROFILE).is_some() => Some(Platform::Fargate),
        (Some("fargate"), _) => Some(Platform::Fargate),
        (_, Some("windows")) => Some(Platform::Windows),
        (Some("auto"), _) => Some(Platform::AutoMode),
        _ => None,
    }
}

/// kOps' audience is `amazonaws.com`.
fn is_for_sts(audience: &str) -> bool {
    audience == "amazonaws.com" || (audience.starts_with("sts.") && audience.contains("amazonaws"))
}

/// The projected tokens that have an audience of their own, each with its volume's name.
fn tokens(spec: &Spec) -> impl Iterator<Item = (&str, &TokenSource)> {
    let all = spec.volumes.iter().flat_map(|volume| {
        let sources = volume.projected.sources.iter().flatten();
        sources.filter_map(|source| Some((volume.name.as_str(), source.service_account_token.as_ref()?)))
    });
    all.filter(|(_, token)| !token.audience.is_empty())
}

/// The volume that holds a file, and the file's path in it.
fn volume_of<'a>(container: &'a RawContainer, file: &'a str) -> Option<(&'a str, &'a str)> {
    let within = container.volume_mounts.iter().filter_map(|mount| {
        let rest = file.strip_prefix(mount.mount_path.trim_end_matches('/'))?;
        (rest.is_empty() || rest.starts_with('/')).then_some((mount.name.as_str(), rest.trim_start_matches('/')))
    });
    within.min_by_key(|(_, path)| path.len())
}

fn token_audience(spec: &Spec, container: &RawContainer) -> Option<String> {
    let (volume, path) = volume_of(container, &container.variable(TOKEN_VARIABLE)?.value)?;
    // An empty path means that the file itself is mounted.
    let (_, token) = tokens(spec).find(|(name, token)| *name == volume && (token.path == path || path.is_empty()))?;
    Some(token.audience.clone())
}

fn half_set(spec: &Spec, container: &RawContainer) -> Option<Oddity> {
    match (container.variable("AWS_ROLE_ARN"), container.variable(TOKEN_VARIABLE)) {
        (None, None) => None,
        (Some(_), None) => Some(Oddity::RoleWithoutToken),
        // The role may come from a ConfigMap or Secret, which is not read.
        (None, Some(_)) => container.env_from.is_none().then_some(Oddity::TokenWithoutRole),
        (Some(_), Some(file)) => {
            let is_known = file.value_from.is_none() && !file.value.contains("$(");
            // Admission mounts this folder, so no template shows it.
            let is_api_token = file.value.starts_with("/var/run/secrets/kubernetes.io/");
            let is_lacking = volume_of(container, &file.value).is_none()
                && !tokens(spec).any(|(_, token)| is_for_sts(&token.audience));
            (is_known && !is_api_token && is_lacking).then_some(Oddity::TokenNotMounted {
                is_where_the_webhook_mounts: file.value == TOKEN_FILE,
            })
        }
    }
}

fn static_keys(container: &RawContainer) -> Option<Oddity> {
    super::setup::static_keys(container).map(|keys| Oddity::StaticKeys {
        is_optional: keys.is_optional,
    })
}
