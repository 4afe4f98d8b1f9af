//! Outgoing requests. They check the host's certificate, follow no redirect, and end in time.

use std::{sync::Arc, sync::LazyLock, time::Duration};

use anyhow::{Result, anyhow};
use ureq::http::{Request, Response};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use url::{Host, Url};

pub static SYSTEM_ROOTS: LazyLock<RootCerts> = LazyLock::new(|| {
    let found = rustls_native_certs::load_native_certs().certs;
    found.iter().map(|der| Certificate::from_der(der).to_owned()).into()
});

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

pub async fn fetch(
    request: Request<Vec<u8>>,
    max_bytes: u64,
    limit: Duration,
) -> Result<Response<Vec<u8>>> {
    let url = Url::parse(&request.uri().to_string())?;
    let mut config = ureq::Agent::config_builder()
        .user_agent(concat!("webhook-ledger/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_global(Some(limit));
    if url.scheme() == "https" {
        #[allow(deprecated, reason = "the other provider takes minutes to compile")]
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .root_certs(SYSTEM_ROOTS.clone());
        config = config.tls_config(tls.build());
    }
    if is_loopback(&url) {
        config = config.proxy(None);
    }
    let agent = config.build().new_agent();
    let exchange = move || {
        let (head, mut body) = match request.method().as_str() {
            "GET" => agent.run(request.map(|_| ()))?.into_parts(),
            _ => agent.run(request)?.into_parts(),
        };
        Ok(Response::from_parts(head, body.with_config().limit(max_bytes).read_to_vec()?))
    };
    tokio::task::spawn_blocking(exchange).await?.map_err(|error| match error {
        ureq::Error::Timeout(_) => anyhow!("it took over {} s", limit.as_secs_f64()),
        ureq::Error::BodyExceedsLimit(_) => anyhow!("it is over {max_bytes} bytes"),
        ureq::Error::Io(error) => anyhow!("{error}"),
        error => anyhow!("{error}"),
    })
}
