//! The server's certificate.

use std::path::Path;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::problem::{Explain, Problem, Result};

fn read_pem(path: &Path) -> Result<Vec<u8>> {
    let pem = fs_err::read(path)?;
    Ok(pem.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&pem).to_vec())
}

/// At least one.
pub fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(&read_pem(path)?)
        .collect::<Result<_, _>>()
        .explain(format_args!("cannot read the certificates in `{}`", path.display()))?;
    match certificates.is_empty() {
        true => Err(Problem::new(format!("`{}` holds no PEM certificate", path.display()))),
        false => Ok(certificates),
    }
}
