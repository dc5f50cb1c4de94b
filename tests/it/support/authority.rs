//! A private certificate authority.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Self {
        let mut own = CertificateParams::default();
        own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        own.distinguished_name.push(DnType::CommonName, format!("CA {}", rand::random::<u32>()));
        Self(CertifiedIssuer::self_signed(own, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate for a host name or an address, and its key, both in PEM.
    pub fn issue(&self, name: &str) -> [String; 2] {
        self.sign(CertificateParams::new([name.to_owned()]).unwrap())
    }

    pub fn sign(&self, request: CertificateParams) -> [String; 2] {
        let key = KeyPair::generate().unwrap();
        [request.signed_by(&key, &self.0).unwrap().pem(), key.serialize_pem()]
    }
}
