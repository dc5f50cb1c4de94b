//! A site's certificate and CAs: reading them, checking them, and trusting two sets at once.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use x509_parser::parse_x509_certificate;

use crate::checks::Finding;
use crate::net::read_pem;
use crate::problem::{Problem, Result};
use crate::server::{CertificateFiles, read_certificates, write_private_file};

/// A certificate with its chain, and its key, in PEM.
#[derive(Clone, PartialEq)]
pub struct Pair {
    pub chain: String,
    pub key: String,
}

/// Whatever is read is written anew, so that nothing else of a file reaches a job's template.
fn pem(label: &str, der: &[u8]) -> String {
    let lines: String = der.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}

fn certificates_in(text: &str) -> impl Iterator<Item = CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(text.as_bytes()).flatten()
}

impl Pair {
    pub fn read(chain: &Path, key: &Path) -> Result<Self> {
        let key = read_pem::<PrivateKeyDer>(key, "private key without a password")?.swap_remove(0);
        let label = match key {
            PrivateKeyDer::Pkcs1(_) => "RSA PRIVATE KEY",
            PrivateKeyDer::Sec1(_) => "EC PRIVATE KEY",
            _ => "PRIVATE KEY",
        };
        Ok(Self { chain: Self::read_certificates(chain)?, key: pem(label, key.secret_der()) })
    }

    pub fn read_certificates(file: &Path) -> Result<String> {
        Ok(read_certificates(file)?.iter().map(|der| pem("CERTIFICATE", der)).collect())
    }

    pub(super) fn items(&self) -> BTreeMap<String, String> {
        [("cert".to_owned(), self.chain.clone()), ("key".to_owned(), self.key.clone())].into()
    }

    pub(super) fn leaf(&self) -> Option<CertificateDer<'static>> {
        certificates_in(&self.chain).next()
    }

    /// Makes the server's own checks. Here a chain that leads to no trusted CA is a failure.
    pub(super) fn check(&self, hostname: &str, ca: &str) -> Result<Vec<Finding>> {
        let folder = tempfile::tempdir()?;
        let save = |name: &str, text: &str| {
            let file = folder.path().join(name);
            write_private_file(&file, text).map(|()| file)
        };
        let files = CertificateFiles {
            chain: save("certificate", &self.chain)?,
            key: save("key", &self.key)?,
            host: hostname.split(':').next().unwrap_or(hostname).to_owned().try_into()?,
            ca_bundle: Some(save("ca", ca)?),
        };
        let reword = |problem: &Problem, remedy: &str| {
            let message = problem.message().replace(&format!(" `{}`", files.chain.display()), "");
            Problem::new(message.replace(&format!(" `{}`", files.key.display()), "")).hint(remedy)
        };
        let mut findings = Vec::new();
        for finding in files.check() {
            findings.push(match finding {
                Finding::Failed(problem) => Finding::failed(reword(&problem, "give a current certificate for the site's host name, and its key")),
                Finding::Warning(problem) if files.require_trust().is_err_and(|it| it == problem) => {
                    Finding::failed(reword(&problem, "append its intermediates to it, and name a private CA in `tls.ca` or with --ca"))
                }
                Finding::Warning(problem) => Finding::warning(reword(&problem, "renew it with `outrider site certificate`")),
                passed => passed,
            });
        }
        Ok(findings)
    }

    /// The system's CAs that have issued a certificate of the chain.
    fn public_roots(&self) -> Vec<CertificateDer<'static>> {
        let issuer = |der: CertificateDer| {
            Some(parse_x509_certificate(&der).ok()?.1.issuer().as_raw().to_vec())
        };
        let issuers: Vec<_> = certificates_in(&self.chain).filter_map(issuer).collect();
        let mut roots = rustls_native_certs::load_native_certs().certs;
        roots.retain(|der| {
            parse_x509_certificate(der)
                .is_ok_and(|(_, root)| issuers.iter().any(|it| it == root.subject().as_raw()))
        });
        roots
    }
}

/// The CAs with which each of these certificates is good. The proxy trusts the system's CAs only
/// while it is given no others, so a public one is named too.
pub fn joint_trust(sides: [(&Pair, &str); 2]) -> String {
    let of_side = |(pair, ca): (&Pair, &str)| {
        certificates_in(ca).chain(pair.public_roots()).collect::<Vec<_>>()
    };
    let all: BTreeSet<_> =
        sides.into_iter().flat_map(of_side).map(|der| pem("CERTIFICATE", &der)).collect();
    all.into_iter().collect()
}
