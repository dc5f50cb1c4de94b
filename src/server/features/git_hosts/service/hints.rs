//! A webhook's event is only a hint that its repository wants a look. Nothing in it is read.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::repositories::{repository, want_look};
use crate::server::base::{Context, Failure, RepositoryId, Result, fingerprint};
use crate::server::features::git_hosts::queries::connections;
use crate::server::features::git_hosts::records::Kind;

/// Checks that an event comes from a repository's host, while its body streams past.
pub struct WebhookCheck {
    repository: RepositoryId,
    /// The HMAC so far, and what it must come to. GitLab sends the secret itself, and signs nothing.
    signature: Option<(Hmac<Sha256>, Vec<u8>)>,
}

fn not_genuine() -> Failure {
    Failure::forbidden("the event is not signed with this repository's secret")
}

impl WebhookCheck {
    pub async fn begin(
        context: &Context,
        id: RepositoryId,
        signature: Option<&str>,
        token: Option<&str>,
    ) -> Result<Self> {
        let mut db = context.store.read();
        let repository = repository(&mut db, &id).await?;
        let secret = db.unseal(id.as_str(), &repository.webhook_secret)?;
        if connections::get(&mut db, &repository.connection).await?.kind() == Kind::GitLab {
            // The time that it takes to compare two hashes tells nothing of the secret.
            let is_genuine = token.map(fingerprint) == Some(fingerprint(secret.expose()));
            return is_genuine
                .then_some(Self { repository: id, signature: None })
                .ok_or_else(not_genuine);
        }
        let expected = signature.and_then(|text| hex::decode(text.strip_prefix("sha256=")?).ok());
        let mac = Hmac::new_from_slice(secret.expose().as_bytes()).expect("HMAC takes any key");
        Ok(Self { repository: id, signature: Some((mac, expected.ok_or_else(not_genuine)?)) })
    }

    pub fn update(&mut self, chunk: &[u8]) {
        if let Some((mac, _)) = &mut self.signature {
            mac.update(chunk);
        }
    }
}

/// Records the hint, if the whole body has passed `check`.
pub async fn take_hint(context: &Context, check: WebhookCheck) -> Result<()> {
    if let Some((mac, expected)) = check.signature {
        mac.verify_slice(&expected).map_err(|_| not_genuine())?;
    }
    let mut db = context.store.write().await?;
    want_look(&mut db, &check.repository).await?;
    db.commit().await
}
