//! Mutual TLS on both sides, as between the engine and a provider: each end knows the other's one
//! certificate. Without it, whoever could reach a socket could use the provider's credentials.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error, ServerConfig,
    SignatureScheme,
};
use serde::{Deserialize, Serialize};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::problem::Result;

/// The name that the engine expects in a provider's certificate.
pub const HOST: &str = "localhost";

/// One relay's certificate and key, in PEM.
#[derive(Serialize, Deserialize)]
pub struct Identity {
    pub certificate: String,
    key: String,
}

impl Identity {
    pub fn new() -> Result<Self> {
        let made = rcgen::generate_simple_self_signed([HOST.to_owned()])?;
        Ok(Self { certificate: made.cert.pem(), key: made.signing_key.serialize_pem() })
    }

    fn key(&self) -> Result<PrivateKeyDer<'static>> {
        Ok(PrivateKeyDer::from_pem_slice(self.key.as_bytes())?)
    }

    pub fn accepting(&self, engine: CertificateDer<'static>) -> Result<TlsAcceptor> {
        let mut config = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(Pinned::to(engine))
            .with_single_cert(vec![from_pem(&self.certificate)?], self.key()?)?;
        config.alpn_protocols = vec![b"h2".into()];
        Ok(Arc::new(config).into())
    }

    pub fn connecting(&self, provider: CertificateDer<'static>) -> Result<TlsConnector> {
        let mut config = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Pinned::to(provider))
            .with_client_auth_cert(vec![from_pem(&self.certificate)?], self.key()?)?;
        config.alpn_protocols = vec![b"h2".into()];
        Ok(Arc::new(config).into())
    }
}

pub fn from_pem(certificate: &str) -> Result<CertificateDer<'static>> {
    Ok(CertificateDer::from_pem_slice(certificate.as_bytes())?)
}

/// Accepts exactly one certificate. The usual verifier would refuse the peers', which are marked as
/// CA certificates.
#[derive(Debug)]
struct Pinned {
    certificate: CertificateDer<'static>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Pinned {
    fn to(certificate: CertificateDer<'static>) -> Arc<Self> {
        let algorithms = default_provider().signature_verification_algorithms;
        Arc::new(Self { certificate, algorithms })
    }

    fn check(&self, presented: &CertificateDer) -> Result<(), Error> {
        (*presented == self.certificate).then_some(()).ok_or(CertificateError::UnknownIssuer.into())
    }
}

/// The methods that both verifier traits require.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls12_signature(message, certificate, signature, &self.algorithms)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls13_signature(message, certificate, signature, &self.algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.algorithms.supported_schemes()
        }
    };
}

impl ServerCertVerifier for Pinned {
    signature_checks!();

    fn verify_server_cert(
        &self,
        presented: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(presented).map(|()| ServerCertVerified::assertion())
    }
}

impl ClientCertVerifier for Pinned {
    signature_checks!();

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        presented: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(presented).map(|()| ClientCertVerified::assertion())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn each_end_admits_the_one_certificate_that_it_was_told_of() {
        let [server, client, stranger] = [(); 3].map(|()| Identity::new().unwrap());
        let of = |identity: &Identity| from_pem(&identity.certificate).unwrap();
        for (serving, calling, admitted) in
            [(&server, &client, true), (&server, &stranger, false), (&stranger, &client, false)]
        {
            let (near, far) = tokio::io::duplex(64 << 10);
            let connecting =
                calling.connecting(of(&server)).unwrap().connect(HOST.try_into().unwrap(), near);
            let (accepted, connected) =
                tokio::join!(serving.accepting(of(&client)).unwrap().accept(far), connecting);
            assert_eq!(accepted.is_ok() && connected.is_ok(), admitted);
        }
    }
}
