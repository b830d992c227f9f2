//! The proxy that kubectl would use for a server.

use std::net::IpAddr;

use http::Uri;
use http::uri::InvalidUri;
use hyper_util::client::proxy::matcher::Matcher;

/// `of_cluster` is the kubeconfig's `proxy-url`, which outranks the environment.
pub(super) fn choose(
    server: &Uri,
    of_cluster: Option<&str>,
    environment: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>, InvalidUri> {
    if let Some(url) = of_cluster {
        return url.parse().map(Some);
    }
    let variable = |name: &str| {
        [name.to_owned(), name.to_lowercase()]
            .iter()
            .filter_map(|name| environment(name))
            .find(|value| !value.is_empty())
    };
    let proxy = variable(if server.scheme_str() == Some("http") {
        "HTTP_PROXY"
    } else {
        "HTTPS_PROXY"
    });
    let proxy =
        proxy.filter(|_| !is_loopback(server) && !is_excepted(server, &variable("NO_PROXY").unwrap_or_default()));
    proxy
        .map(|url| {
            if url.contains("://") {
                url
            } else {
                format!("http://{url}")
            }
            .parse()
        })
        .transpose()
}

fn is_loopback(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// Beyond what the matcher knows, Go takes `*` for addresses too, `*.name` and `name:port`.
fn is_excepted(server: &Uri, no_proxy: &str) -> bool {
    let port = format!(
        ":{}",
        server
            .port_u16()
            .unwrap_or(if server.scheme_str() == Some("http") { 80 } else { 443 })
    );
    let entries = || no_proxy.split(',').map(str::trim);
    let hosts: Vec<_> = entries()
        .map(|entry| entry.strip_suffix(&port).unwrap_or(entry).trim_start_matches('*'))
        .collect();
    entries().any(|entry| entry == "*")
        || Matcher::builder()
            .all("http://proxy")
            .no(hosts.join(","))
            .build()
            .intercept(server)
            .is_none()
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        const EKS: &str = "https://a.gr7.us-west-2.eks.amazonaws.com";
        for (server, no_proxy, is_proxied) in [
            (EKS, "", true),
            (EKS, "example.com,,<local>,", true),
            (EKS, "amazonaws.com:8443,zonaws.com", true),
            (EKS, "example.com, EKS.amazonaws.com", false),
            (EKS, "*.amazonaws.com", false),
            (EKS, ".amazonaws.com:443", false),
            ("https://10.1.2.3", "10.0.0.0/8", false),
            ("https://10.1.2.3", "a,*", false),
            ("https://[::1]:6443", "", false),
            ("https://localhost:6443", "", false),
        ] {
            let environment = |name: &str| {
                [("https_proxy", "proxy:3128"), ("NO_PROXY", no_proxy)]
                    .iter()
                    .find(|it| it.0 == name)
                    .map(|it| it.1.to_owned())
            };
            let proxy = super::choose(&server.parse().unwrap(), None, environment).unwrap();
            assert_eq!(
                proxy,
                is_proxied.then(|| "http://proxy:3128".parse().unwrap()),
                "{server} {no_proxy}"
            );
        }
    }
}
