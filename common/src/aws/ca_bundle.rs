//! `AWS_CA_BUNDLE` and `ca_bundle`, which the AWS CLI has and the SDK lacks.

use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};
use aws_smithy_http_client::{Builder, ConnectorBuilder};
use aws_smithy_runtime_api::client::http::SharedHttpClient;
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::error::{Error, Result};

/// The SDK's usual client, but that it trusts only the certificates of this file, as the AWS CLI does.
pub(super) fn client_trusting(path: &str) -> Result<SharedHttpClient> {
    let unusable = |why: String| {
        Error::new(format!("the CA bundle {path} cannot be used: {why}"))
            .hint("check AWS_CA_BUNDLE, or ca_bundle in the AWS profile")
    };
    let pem = std::fs::read(path).map_err(|error| unusable(error.to_string()))?;
    // The SDK panics on a certificate that it cannot parse.
    let usable: Vec<_> = CertificateDer::pem_slice_iter(&pem)
        .flatten()
        .filter(|it| RootCertStore::empty().add(it.clone()).is_ok())
        .collect();
    if usable.is_empty() {
        return Err(unusable("it holds no PEM certificate".to_owned()));
    }
    let as_pem = |certificate| {
        format!(
            "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
            BASE64_STANDARD.encode(certificate)
        )
    };
    let store = TrustStore::empty().with_pem_certificate(usable.iter().map(as_pem).collect::<String>());
    let tls = TlsContext::builder()
        .with_trust_store(store)
        .build()
        .map_err(|error| unusable(error.to_string()))?;

    Ok(Builder::new().build_with_connector_fn(move |settings, components| {
        let mut connector = ConnectorBuilder::default()
            .tls_provider(Provider::Rustls(CryptoMode::AwsLc))
            .tls_context(tls.clone());
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(components.and_then(|it| it.sleep_impl()));
        connector.proxy_config(ProxyConfig::from_env()).build()
    }))
}
