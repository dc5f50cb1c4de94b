//! The site's proxies and CAs, and an HTTP client that honours them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, NoProxy, Proxy};
use rustls::pki_types::CertificateDer;

use super::tls::read_pem;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::Secret;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default)]
pub struct Network {
    /// A proxy's URL may hold a password.
    pub https_proxy: Option<Secret>,
    pub http_proxy: Option<Secret>,
    pub no_proxy: Option<String>,
    /// PEM certificates that are trusted in addition to the system's.
    pub ca_file: Option<PathBuf>,
}

impl Network {
    /// Requests have no overall deadline, since transfers may be large; callers set their own.
    pub fn client(&self) -> Result<Client> {
        self.builder()?.build().explain("cannot set up the HTTP client")
    }

    /// Like [`Self::client`], for requests that carry a token. reqwest drops the token when a redirect
    /// leaves its origin, but sends it again if the next redirect stays within the new one.
    pub(crate) fn client_for_tokens(&self) -> Result<Client> {
        let policy = Policy::custom(|attempt| match attempt.previous() {
            [first, .., last]
                if last.origin() == attempt.url().origin() && last.origin() != first.origin() =>
            {
                attempt.error("a redirect within another server would give the token to it")
            }
            _ => Policy::default().redirect(attempt),
        });
        self.builder()?.redirect(policy).build().explain("cannot set up the HTTP client")
    }

    pub fn builder(&self) -> Result<ClientBuilder> {
        let mut builder = Client::builder()
            .user_agent(concat!("outrider/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            // A `Referer` header would give a signed URL away to the target of a redirect.
            .referer(false)
            .no_proxy()
            .tls_backend_preconfigured(self.tls()?);
        let exceptions = self.no_proxy.as_deref().and_then(NoProxy::from_string);
        let https =
            self.https_proxy.as_ref().map(|url| ("HTTPS_PROXY", Proxy::https(url.expose())));
        let http = self.http_proxy.as_ref().map(|url| ("HTTP_PROXY", Proxy::http(url.expose())));
        for (name, proxy) in https.into_iter().chain(http) {
            let proxy = proxy.map_err(|_| {
                Problem::new(format!("{name} is not a URL")).hint("write it as http://HOST:PORT")
            })?;
            builder = builder.proxy(proxy.no_proxy(exceptions.clone()));
        }
        Ok(builder)
    }

    /// The proxy settings, under the names that other programs read them by.
    pub fn proxy_variables(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let https = self.https_proxy.as_ref().map(|url| ("HTTPS_PROXY", url.expose()));
        let http = self.http_proxy.as_ref().map(|url| ("HTTP_PROXY", url.expose()));
        https
            .into_iter()
            .chain(http)
            .chain(self.no_proxy.as_deref().map(|hosts| ("NO_PROXY", hosts)))
    }

    /// Whether the trusted roots are other than those in the system's usual place.
    pub fn has_own_roots(&self) -> bool {
        let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        self.ca_file.is_some() || is_set("SSL_CERT_FILE") || is_set("SSL_CERT_DIR")
    }

    /// The system's roots, followed by the private ones.
    pub fn trusted_roots(&self) -> Result<Vec<CertificateDer<'static>>> {
        let mut roots = rustls_native_certs::load_native_certs().certs;
        roots.extend(self.private_roots()?);
        Ok(roots)
    }

    /// [`Self::trusted_roots`], for another program.
    pub(crate) fn trusted_roots_as_pem(&self) -> Result<impl Iterator<Item = String> + use<>> {
        let as_pem = |certificate: CertificateDer| {
            let lines = certificate.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n");
            let lines = String::from_iter(lines);
            format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
        };
        Ok(self.trusted_roots()?.into_iter().map(as_pem))
    }

    pub(crate) fn private_roots(&self) -> Result<Vec<CertificateDer<'static>>> {
        let Some(path) = &self.ca_file else { return Ok(Vec::new()) };
        read_pem(path, "certificate").hint("point OUTRIDER_CA_FILE at a file of PEM certificates")
    }

    /// Unlike reqwest's default, this accepts a system without roots, where plain HTTP still works.
    pub(crate) fn tls(&self) -> Result<rustls::ClientConfig> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(self.trusted_roots()?);
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        Ok(rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth())
    }
}
