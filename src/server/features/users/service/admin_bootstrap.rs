//! The admin's first token: the one that the operator gave, or one that the server makes.

use crate::protocol::Secret;
use crate::server::base::{Result, Store};
use crate::server::features::users::queries;

/// The name of a key whose presence says that a given token has been taken.
const TAKEN: &str = "admin token taken";

pub struct AdminBootstrap<'a> {
    /// The server's URL.
    pub address: String,
    pub hostname: Option<&'a str>,
    pub given_token: Option<Secret>,
    /// Revokes all earlier tokens of the admin.
    pub reset: bool,
}

impl AdminBootstrap<'_> {
    /// Returns the token for `cli.tfrc`, which now holds `written`. A given one is written nowhere.
    pub(crate) async fn admit(
        &self,
        store: &Store,
        written: Option<Secret>,
    ) -> Result<Option<Secret>> {
        let mut db = store.write().await?;
        db.exclusive(TAKEN).await?;
        if self.reset {
            queries::revoke_admin_tokens(&mut db).await?;
        }
        let mut own = None;
        if let Some(token) = written
            && queries::is_admin_token(&mut db, token.expose()).await?
        {
            own = Some(token);
        }
        match &self.given_token {
            // A given token is stored only once, so that a restart does not bring back a token that was revoked.
            Some(given) => {
                if db.add_key(TAKEN, &Secret::random()).await? || self.reset {
                    queries::add_admin_token(&mut db, given).await?;
                    tracing::info!("took the admin's token from OUTRIDER_ADMIN_TOKEN");
                } else if !queries::is_admin_token(&mut db, given.expose()).await? {
                    tracing::warn!(
                        "OUTRIDER_ADMIN_TOKEN is ignored, since the admin was made earlier\n\
                         hint: unset it, or start once with OUTRIDER_RESET_ADMIN_TOKEN=true"
                    );
                }
            }
            None if own.is_none() && (self.reset || db.key(TAKEN).await?.is_none()) => {
                queries::add_admin_token(&mut db, own.insert(Secret::random())).await?;
                tracing::info!("made a new admin token, which is in cli.tfrc and nowhere else");
            }
            None => {}
        }
        db.commit().await.map(|()| own)
    }
}

/// Makes `token` good in a restored database too, if it is one of the admin's. Whoever restores is
/// then not locked out by a backup that is older than their token.
pub async fn carry_admin_token(from: &Store, to: &Store, token: &Secret) -> Result<()> {
    if !queries::is_admin_token(&mut from.read(), token.expose()).await? {
        return Ok(());
    }
    let mut db = to.write().await?;
    queries::add_admin_token(&mut db, token).await?;
    db.commit().await
}
