//! From a pod's or a template's spec to its [`PodSetup`].

use crate::inventory::setup::{
    AGENT_ADDRESS, AGENT_ADDRESS_VARIABLE, AGENT_AUDIENCE, AGENT_HOSTS, AGENT_TOKEN_VARIABLE, ContainerSetup, Mount,
    PodSetup, ProjectedToken, ROLE_VARIABLE, SdkSettings, StaticKeys, TOKEN_PLACES, TOKEN_VARIABLE, Text, Variable,
    Volume,
};
use crate::kubernetes::workloads::object::{self, Object, RawContainer};
use crate::kubernetes::workloads::{keys, opts_out};
use crate::service_account::STS_AUDIENCE;

pub(super) fn setup(pod: &Object) -> PodSetup {
    let opts_out = opts_out(pod);
    let all = pod.spec.containers.iter().chain(&pod.spec.init_containers);
    let containers: Vec<_> = all.map(|raw| container(raw, opts_out(&raw.name))).collect();
    let is_mounted = |name: &str| containers.iter().flat_map(|it| &it.mounts).any(|it| it.volume == name);
    let volumes = pod
        .spec
        .volumes
        .iter()
        .filter(|it| is_the_webhooks(&it.name) || is_mounted(&it.name));
    PodSetup {
        volumes: exactly(volumes.map(volume)),
        containers,
        token_seconds: pod
            .metadata
            .annotations
            .get(keys::TOKEN_EXPIRATION)
            .and_then(|it| it.parse().ok()),
    }
}

fn container(raw: &RawContainer, opts_out: bool) -> ContainerSetup {
    let has = |name| raw.variable(name).is_some();
    let [token_file, agent_token_file] =
        [TOKEN_VARIABLE, AGENT_TOKEN_VARIABLE].map(|name| variable(raw, name, linux_path));
    let matters = |mount: &Mount| {
        let mut files = [&token_file, &agent_token_file].into_iter().filter_map(Variable::text);
        is_the_webhooks(&mount.volume)
            || TOKEN_PLACES.iter().any(|place| mount.path.starts_with(place.folder))
            || files.any(|file| mount.path_in_volume(file).is_some())
    };
    let mounts = raw.volume_mounts.iter().map(|mount| Mount {
        volume: text(&mount.name),
        path: linux_path(mount.mount_path.trim_end_matches('/')),
        sub_path: mount.sub_path.trim_matches('/').into(),
    });
    ContainerSetup {
        name: raw.name.as_str().into(),
        opts_out,
        role: variable(raw, ROLE_VARIABLE, text),
        agent_address: variable(raw, AGENT_ADDRESS_VARIABLE, text),
        has_regional_settings: (has("AWS_REGION") || has("AWS_DEFAULT_REGION")) && has("AWS_STS_REGIONAL_ENDPOINTS"),
        has_env_from: raw.env_from.is_some(),
        keys: static_keys(raw),
        settings: sdk_settings(raw),
        mounts: exactly(mounts.filter(matters)),
        token_file,
        agent_token_file,
    }
}

fn variable(container: &RawContainer, name: &str, convert: fn(&str) -> Text) -> Variable {
    match container.variable(name) {
        None => Variable::Unset,
        Some(it) if it.value_from.is_some() || it.value.contains("$(") => Variable::Hidden,
        Some(it) => Variable::Is(convert(&it.value)),
    }
}

fn sdk_settings(container: &RawContainer) -> SdkSettings {
    let value = |name| variable(container, name, text);
    let first_of = |names: &[&'static str]| names.iter().copied().find(|name| value(name).has_value());
    // Which of the two spellings wins differs from SDK to SDK, so each that is set must have the address.
    let exceptions: Vec<_> = ["NO_PROXY", "no_proxy"]
        .map(value)
        .into_iter()
        .filter(Variable::has_value)
        .collect();
    let lacks_agent = |list: &Variable| list.text().is_some_and(|list| !spares_the_agent(list));
    // The agent speaks plain HTTP.
    let has_plain_proxy = first_of(&["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"]).is_some();
    SdkSettings {
        endpoint_variable: first_of(&["AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"]),
        profile_variable: first_of(&["AWS_PROFILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"]),
        has_proxy: first_of(&["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"]).is_some(),
        is_agent_proxied: has_plain_proxy
            && (exceptions.iter().any(lacks_agent) || (exceptions.is_empty() && container.env_from.is_none())),
    }
}

/// Whether a `NO_PROXY` has the agent's address, or a range with it.
fn spares_the_agent(list: &str) -> bool {
    let bits = |address: &str| address.parse().ok().map(std::net::Ipv4Addr::to_bits);
    let is_its_range = |entry: &str| {
        let (start, length) = entry.split_once('/')?;
        Some((bits(start)? ^ bits(AGENT_HOSTS[0])?).leading_zeros() >= length.parse().ok()?)
    };
    list.split([',', ' ']).any(|entry| {
        let host = entry.trim_end_matches(":80").trim_matches(['[', ']']);
        entry == "*" || AGENT_HOSTS.contains(&host) || is_its_range(entry) == Some(true)
    })
}

pub(super) fn static_keys(container: &RawContainer) -> Option<StaticKeys> {
    let variable = container.variable("AWS_ACCESS_KEY_ID")?;
    let is_optional = variable
        .value_from
        .as_ref()
        .is_some_and(|it| it.secret_key_ref.optional);
    (variable.value_from.is_some() || !variable.value.is_empty()).then_some(StaticKeys { is_optional })
}

fn volume(raw: &object::Volume) -> Volume {
    let sources = raw.projected.sources.iter().flatten();
    let tokens = sources
        .filter_map(|it| it.service_account_token.as_ref())
        .map(|token| ProjectedToken {
            file_name: text(&token.path),
            // Without one, the token is for the API server. In the webhook's volume that is an empty annotation's doing.
            audience: (!token.audience.is_empty() || is_the_webhooks(&raw.name)).then(|| text(&token.audience)),
        });
    Volume {
        name: text(&raw.name),
        tokens: exactly(tokens),
    }
}

fn is_the_webhooks(volume: &str) -> bool {
    TOKEN_PLACES.iter().any(|place| place.volume == volume)
}

/// On Windows the webhook writes `C:\var\run\…` in the variable, and `/var/run/…` in the mount.
fn linux_path(path: &str) -> Text {
    match path.strip_prefix("C:").or(path.strip_prefix("c:")) {
        Some(rest) => text(&rest.replace('\\', "/")),
        None => text(path),
    }
}

/// What the webhook writes takes no memory.
fn text(text: &str) -> Text {
    let of_tokens = TOKEN_PLACES
        .iter()
        .flat_map(|it| [it.volume, it.folder, it.file_name, it.file]);
    let mut usual = of_tokens.chain([STS_AUDIENCE, AGENT_AUDIENCE, AGENT_ADDRESS]);
    usual
        .find(|it| *it == text)
        .map_or_else(|| text.to_owned().into(), Text::Borrowed)
}

/// A `Vec` would otherwise keep room for four.
fn exactly<T>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.collect::<Box<[T]>>().into()
}
