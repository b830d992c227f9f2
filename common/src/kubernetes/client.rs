//! From a context's entries to a client, with kubectl's choice of identity and route.
//!
//! kube's own loader differs on both, and fails on a `NO_PROXY` that it cannot parse.

use std::error::Error;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{HeaderValue, USER_AGENT};
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::{Connect, HttpConnector, proxy::SocksV5};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::config::{AuthInfo, Cluster};
use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use secrecy::ExposeSecret;
use tower::{BoxError, ServiceBuilder};
use tower_http::decompression::DecompressionLayer;

use super::kubeconfig::Context;
use super::{exec, proxy};

const OUR_NAME: &str = concat!("kubectl-eks-plugins/", env!("CARGO_PKG_VERSION"));

type Built<T> = Result<T, Box<dyn Error + Send + Sync>>;

pub(super) async fn sign_in(context: &Context, time_limit: Duration) -> Result<kube::Client, String> {
    let unusable = |error| format!("context {} cannot be used: {error}", context.name);
    let mut config = route(context).map_err(unusable)?;
    if let Some((cluster, user)) = context.entries() {
        config.auth_info = AuthInfo {
            exec: None,
            ..user.clone()
        };
        if let Some(plugin) = user.exec.as_ref().filter(|_| context.signs_in_by_plugin()) {
            exec::sign_in(plugin, cluster, &mut config.auth_info, time_limit).await?;
        }
        choose_token(&mut config.auth_info).map_err(unusable)?;
    }
    if let Some((user, groups)) = context.impersonation() {
        config.auth_info.impersonate = Some(user.clone());
        config.auth_info.impersonate_groups = Some(groups.clone());
    }
    config.headers.push((USER_AGENT, HeaderValue::from_static(OUR_NAME)));
    config.default_retry = false;
    config.connect_timeout = Some(time_limit);
    connect(config).map_err(|error| unusable(error.into()))
}

/// kube's own client leaves `TCP_NODELAY` off, so the first request of a connection can wait 40 ms, and it drops the
/// password of a SOCKS proxy. It still serves for HTTP proxies.
fn connect(config: kube::Config) -> kube::Result<kube::Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    let Some(proxy) = config.proxy_url.clone() else {
        let connector = config.rustls_https_connector_with_connector(tcp)?;
        return client_over(connector, config);
    };
    if !matches!(proxy.scheme_str(), Some("socks5" | "socks5h")) {
        return kube::Client::try_from(config);
    }
    let mut socks = SocksV5::new(proxy.clone(), tcp);
    if let Some((login, _)) = proxy.authority().and_then(|it| it.as_str().rsplit_once('@')) {
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let [user, password] = [user, password].map(|it| percent_decode_str(it).decode_utf8_lossy().into_owned());
        socks = socks.with_auth(user, password);
    }
    client_over(config.rustls_https_connector_with_connector(socks)?, config)
}

fn client_over(
    connector: impl Connect + Clone + Send + Sync + 'static,
    config: kube::Config,
) -> kube::Result<kube::Client> {
    let connections = legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(DecompressionLayer::new().gzip(!config.disable_compression))
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(connections);
    Ok(kube::Client::new(service, config.default_namespace))
}

fn route(context: &Context) -> Built<kube::Config> {
    let cluster = context.entries().map(|(cluster, _)| cluster);
    let mut config = match cluster {
        None => kube::Config::incluster()?,
        Some(cluster) => {
            let mut config = kube::Config::new(context.server.parse()?);
            config.root_cert = authorities(cluster)?;
            config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
            config.disable_compression = cluster.disable_compression == Some(true);
            config.tls_server_name = cluster.tls_server_name.clone();
            config
        }
    };
    let proxy = proxy::choose(
        &config.cluster_url,
        cluster.and_then(|it| it.proxy_url.as_deref()),
        |name| std::env::var(name).ok(),
    );
    config.proxy_url = proxy.map_err(|_| "the address of its proxy, in proxy-url or HTTPS_PROXY, is not a URL")?;
    Ok(config)
}

fn authorities(cluster: &Cluster) -> Built<Option<Vec<Vec<u8>>>> {
    let pem = match (&cluster.certificate_authority_data, &cluster.certificate_authority) {
        (Some(data), _) => BASE64_STANDARD
            .decode(data)
            .map_err(|_| "its certificate-authority-data is not base64")?,
        (None, Some(path)) => std::fs::read(path).map_err(|error| format!("{path} cannot be read: {error}"))?,
        (None, None) => return Ok(None),
    };
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(&pem)
        .flatten()
        .map(|it| it.to_vec())
        .collect();
    if certificates.is_empty() {
        return Err("its certificate authority holds no PEM certificate".into());
    }
    Ok(Some(certificates))
}

/// The file outranks the token, unless it cannot be read. Either may end in a newline.
fn choose_token(user: &mut AuthInfo) -> Built<()> {
    if let Some(path) = user.token_file.take() {
        match std::fs::read_to_string(&path) {
            Ok(token) => user.token = Some(token.into()),
            Err(_) if user.token.is_some() => {}
            Err(error) => return Err(format!("{path} cannot be read: {error}").into()),
        }
    }
    let Some(token) = &user.token else { return Ok(()) };
    let token = token.expose_secret().trim();
    // kube panics on a token that cannot be a header.
    HeaderValue::from_str(token).map_err(|_| "its token has a line break or a control character in it")?;
    user.token = Some(token.into());
    Ok(())
}
