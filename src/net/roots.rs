//! Trusted roots that are read when a handshake first needs them, since many jobs need none.

use std::sync::{Arc, OnceLock};

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

/// `None` if there is no root at all.
type Verifier = OnceLock<Option<Arc<WebPkiServerVerifier>>>;

/// The usual verifier, over the private roots and, if those do not do, the system's too.
#[derive(Debug)]
pub struct LazyRoots {
    private: Vec<CertificateDer<'static>>,
    provider: Arc<CryptoProvider>,
    of_private: Verifier,
    of_all: Verifier,
}

impl LazyRoots {
    pub fn new(private: Vec<CertificateDer<'static>>, provider: Arc<CryptoProvider>) -> Self {
        Self { private, provider, of_private: OnceLock::new(), of_all: OnceLock::new() }
    }

    fn verifier_with(&self, more: Vec<CertificateDer<'_>>) -> Option<Arc<WebPkiServerVerifier>> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(more);
        roots.add_parsable_certificates(self.private.iter().cloned());
        WebPkiServerVerifier::builder_with_provider(roots.into(), self.provider.clone())
            .build()
            .ok()
    }
}

impl ServerCertVerifier for LazyRoots {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let verify = |verifier: &Option<Arc<WebPkiServerVerifier>>| {
            let verifier = verifier.as_ref().ok_or(CertificateError::UnknownIssuer)?;
            verifier.verify_server_cert(certificate, intermediates, name, ocsp_response, now)
        };
        let all = || self.verifier_with(rustls_native_certs::load_native_certs().certs);
        verify(self.of_private.get_or_init(|| self.verifier_with(Vec::new())))
            .or_else(|_| verify(self.of_all.get_or_init(all)))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls12_signature(message, certificate, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls13_signature(message, certificate, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
