//! The server's certificate: reading it, checking it, and replacing it while the server runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::RwLock;
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

use super::metrics::METRICS;
use crate::checks::Finding;
use crate::net::read_pem;
use crate::problem::{Explain, Problem, Result};

const RENEWAL_NOTICE: Duration = Duration::from_secs(14 * 24 * 60 * 60);
const CHAIN_HINT: &str =
    "point TFE_TLS_CERT_FILE at the server's certificate and its chain, in PEM";
const KEY_HINT: &str = "point TFE_TLS_KEY_FILE at the certificate's key, in PEM without a password";

type Chain = Vec<CertificateDer<'static>>;

/// Reads the certificates in a PEM file, and fails if there is none.
pub fn read_certificates(path: &Path) -> Result<Chain> {
    read_pem(path, "PEM certificate")
}

pub struct CertificateFiles {
    pub chain: PathBuf,
    pub key: PathBuf,
    /// The name that clients expect in the certificate.
    pub host: ServerName<'static>,
    pub ca_bundle: Option<PathBuf>,
}

/// The certificate that new connections get.
pub struct Certificate {
    files: CertificateFiles,
    current: RwLock<TlsAcceptor>,
}

struct Usable {
    acceptor: TlsAcceptor,
    expires: Timestamp,
}

impl CertificateFiles {
    pub fn check(&self) -> Vec<Finding> {
        self.examine().1
    }

    /// Fails unless the chain leads to one of the system's CAs, or to one in the bundle.
    pub(crate) fn require_trust(&self) -> Result<()> {
        self.is_trusted(&self.read_chain()?.0)
    }

    fn examine(&self) -> (Option<Usable>, Vec<Finding>) {
        let (chain, key) = (self.read_chain(), self.read_key());
        let mut findings = Vec::new();
        let (chain, [from, expires]) = match chain {
            Ok(found) => found,
            Err(problem) => {
                findings.extend([Some(problem), key.err()].into_iter().flatten());
                return (None, findings.into_iter().map(Finding::failed).collect());
            }
        };
        let acceptor = key.and_then(|key| self.acceptor(chain.clone(), key));
        findings.extend(acceptor.as_ref().err().cloned());
        findings.extend(self.names_host(&chain).err());
        let now = Timestamp::now();
        if !(from..=expires).contains(&now) {
            let problem = self.flaw(format!("is valid only from {from} to {expires}"));
            findings.push(problem.hint("renew it, or set this machine's clock"));
        }
        if !findings.is_empty() {
            return (None, findings.into_iter().map(Finding::failed).collect());
        }
        let verdict = format!("the certificate serves {} until {expires}", self.host.to_str());
        let mut findings = vec![Finding::passed(verdict)];
        if expires < now + RENEWAL_NOTICE {
            let problem = self.flaw(format!("expires at {expires}"));
            findings.push(Finding::warning(problem.hint("renew it, and send the server SIGHUP")));
        }
        findings.extend(self.is_trusted(&chain).err().map(Finding::warning));
        (acceptor.ok().map(|acceptor| Usable { acceptor, expires }), findings)
    }

    fn flaw(&self, flaw: String) -> Problem {
        Problem::new(format!("the certificate `{}` {flaw}", self.chain.display()))
    }

    /// Returns the chain, and the times between which its first certificate is valid.
    fn read_chain(&self) -> Result<(Chain, [Timestamp; 2])> {
        let chain = read_certificates(&self.chain).hint(CHAIN_HINT)?;
        let (_, own) = x509_parser::parse_x509_certificate(&chain[0])
            .map_err(|error| self.flaw(format!("is malformed: {error}")).hint(CHAIN_HINT))?;
        // The year 9999, which stands for never, ends a day after the last timestamp.
        let validity = [own.validity().not_before, own.validity().not_after]
            .map(|time| Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX));
        Ok((chain, validity))
    }

    fn read_key(&self) -> Result<PrivateKeyDer<'static>> {
        Ok(read_pem(&self.key, "private key").hint(KEY_HINT)?.swap_remove(0))
    }

    fn acceptor(&self, chain: Chain, key: PrivateKeyDer<'static>) -> Result<TlsAcceptor> {
        let config = ServerConfig::builder_with_provider(Arc::new(default_provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key);
        config.map(|config| Arc::new(config).into()).map_err(|error| {
            let key = self.key.display();
            self.flaw(format!("does not go with the key `{key}`: {error}")).hint(KEY_HINT)
        })
    }

    fn names_host(&self, chain: &Chain) -> Result<()> {
        ParsedCertificate::try_from(&chain[0])
            .and_then(|own| verify_server_name(&own, &self.host))
            .map_err(|error| self.flaw(format!("does not serve {}: {error}", self.host.to_str())))
            .hint(
                "correct TFE_HOSTNAME, or get a certificate with it as a subject alternative name",
            )
    }

    fn is_trusted(&self, chain: &Chain) -> Result<()> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        // A bundle that cannot be read is a finding of its own.
        let private = self.ca_bundle.iter().flat_map(|file| read_certificates(file));
        roots.add_parsable_certificates(private.flatten());
        verify_server_cert_signed_by_trust_anchor(
            &ParsedCertificate::try_from(&chain[0])?,
            &roots,
            &chain[1..],
            UnixTime::now(),
            default_provider().signature_verification_algorithms.all,
        )
        .map_err(|error| {
            self.flaw(format!(
                "is not trusted here, so agents and the proxy may refuse it: {error}"
            ))
        })
        .hint("append its intermediates to it, and put a private CA in TFE_TLS_CA_BUNDLE_FILE")
    }

    fn load(&self) -> Result<TlsAcceptor> {
        let (usable, mut findings) = self.examine();
        findings.retain(|finding| matches!(finding, Finding::Failed(_)));
        crate::checks::enforce(&findings)?;
        let usable = usable.ok_or_else(|| self.flaw("cannot be used".to_owned()))?;
        METRICS.certificate_expiry.set(usable.expires.as_second());
        Ok(usable.acceptor)
    }
}

impl Certificate {
    pub fn load(files: CertificateFiles) -> Result<Self> {
        Ok(Self { current: RwLock::new(files.load()?), files })
    }

    /// Reads the files again, for new connections. If they are unusable, the old certificate stays.
    pub fn reload(&self) {
        match self.files.load() {
            Ok(new) => {
                *self.current.write() = new;
                tracing::info!("reloaded the certificate");
                if let Err(problem) = self.files.require_trust() {
                    tracing::error!("{problem}");
                }
            }
            Err(problem) => tracing::error!("keeping the earlier certificate: {problem}"),
        }
    }

    pub(crate) fn acceptor(&self) -> TlsAcceptor {
        self.current.read().clone()
    }
}
