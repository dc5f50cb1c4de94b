//! A CA, and the certificates of a Nomad cluster with mutual TLS.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::support::Scratch;

/// Writes `ca.pem`, and `NAME.pem` with `NAME.key` for `server`, `client` and `cli`, into `dir`.
pub fn write_certificates(scratch: &Scratch, dir: &str) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, format!("test CA in {dir}"));
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    scratch.write(&format!("{dir}/ca.pem"), authority.pem());
    for role in ["server", "client", "cli"] {
        let key = KeyPair::generate().unwrap();
        let names = [format!("{role}.global.nomad"), "127.0.0.1".into(), "localhost".into()];
        let certificate = CertificateParams::new(names).unwrap().signed_by(&key, &authority);
        scratch.write(&format!("{dir}/{role}.pem"), certificate.unwrap().pem());
        scratch.write(&format!("{dir}/{role}.key"), key.serialize_pem());
    }
}
