//! Grants: signed, expiring rights to do one thing to one object. Signed URLs and run tokens are grants.

use std::str::FromStr;

use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::failure::{Failure, Result};
use crate::protocol::{Phase, Secret};

/// Returns the hash by which a random token is stored and compared.
pub fn fingerprint(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}

/// The one thing that a grant allows.
#[derive(Clone, Copy, Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum UrlPurpose {
    #[strum(serialize = "configuration-upload")]
    UploadConfiguration,
    #[strum(serialize = "policy-set-upload")]
    UploadPolicySet,
    #[strum(serialize = "state-upload")]
    UploadState,
    #[strum(serialize = "json-state-upload")]
    UploadJsonState,
    #[strum(serialize = "state")]
    DownloadState,
    #[strum(serialize = "outputs")]
    DownloadOutputs,
    #[strum(serialize = "configuration")]
    DownloadConfiguration,
    #[strum(serialize = "plan-log")]
    ReadPlanLog,
    #[strum(serialize = "apply-log")]
    ReadApplyLog,
    #[strum(serialize = "module-upload")]
    UploadModule,
    #[strum(serialize = "module")]
    DownloadModule,
    JobConfiguration,
    JobSnapshot,
    JobLog,
    JobModuleList,
    JobJsonPlan,
    JobProviderSchemas,
    JobChangeList,
    JobRedactedPlan,
    JobFindings,
    RunToken,
    RunCodeToken,
}

impl UrlPurpose {
    pub fn read_log(phase: Phase) -> Self {
        match phase {
            Phase::Plan => Self::ReadPlanLog,
            Phase::Apply => Self::ReadApplyLog,
        }
    }

    /// The purpose's name, which is part of the URL and of what is signed.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

pub struct Signer(Hmac<Sha256>);

impl Signer {
    pub fn new(key: &Secret) -> Self {
        Self(Hmac::new_from_slice(key.expose().as_bytes()).expect("HMAC takes any key"))
    }

    fn mac(&self, purpose: UrlPurpose, claim: &str) -> Hmac<Sha256> {
        self.0.clone().chain_update(purpose.name()).chain_update("/").chain_update(claim)
    }

    /// Makes a grant, in the form `ID.EXPIRY.SIGNATURE`.
    pub fn grant(&self, purpose: UrlPurpose, id: &str, expiry: Timestamp) -> String {
        let claim = format!("{id}.{}", expiry.as_second());
        format!("{claim}.{}", hex::encode(self.mac(purpose, &claim).finalize().into_bytes()))
    }

    /// Makes a signed URL. The grant is in the path, since the CLI replaces the query of a log's
    /// URL.
    pub fn url(&self, origin: &str, purpose: UrlPurpose, id: &str, expiry: Timestamp) -> String {
        format!("{origin}/signed/{}/{}", purpose.name(), self.grant(purpose, id, expiry))
    }

    /// Checks that `grant` is genuine, unexpired and for `purpose`, and returns the id of its
    /// object.
    pub fn verify<Id: FromStr>(&self, purpose: UrlPurpose, grant: &str) -> Result<Id> {
        let genuine = || {
            let (claim, signature) = grant.rsplit_once('.')?;
            let canonical = !signature.bytes().any(|byte| byte.is_ascii_uppercase());
            let signature = hex::decode(signature).ok().filter(|_| canonical)?;
            self.mac(purpose, claim).verify_slice(&signature).ok()?;
            let (id, expiry) = claim.split_once('.')?;
            Some((id.parse().ok()?, expiry.parse::<i64>().ok()?))
        };
        match genuine() {
            Some((id, expiry)) if Timestamp::now().as_second() <= expiry => Ok(id),
            Some(_) => Err(Failure::forbidden("this URL has expired; ask the API for a new one")),
            None => {
                Err(Failure::forbidden("this URL's signature is wrong; use it as it was given"))
            }
        }
    }
}
