//! Links accounts on a host to users, so that their reviews count as those users' approvals.

use jiff::Timestamp;
use serde_json::json;

use super::checks::token;
use super::hosts::{account_named, token_holder};
use crate::protocol::Secret;
use crate::server::authz::{Action, Principal, Resource, authorize, may};
use crate::server::base::{AuditEntry, ConnectionId, Context, Db, Failure, Result, UserId};
use crate::server::features::git_hosts::queries::{accounts, connections};
use crate::server::features::git_hosts::records::{Account, LinkedAccount};
use crate::server::features::users;
use crate::server::model::{TokenOwner, User};

/// How it is known that an account is a user's.
pub enum Claim {
    /// An operator says so.
    Name(String),
    /// The user has a token of the account. It is used once, and not kept.
    Token(Secret),
}

/// The user of that name, or else the caller, if the caller may link accounts for them.
async fn subject(context: &Context, principal: &Principal, name: Option<&str>) -> Result<User> {
    let own = &principal.person()?.user;
    let key = name.unwrap_or(own.id.as_str());
    if key == own.name || key == own.id.as_str() {
        let owner = TokenOwner::User(own.id.clone());
        authorize(principal, Action::LinkOwnGitAccount, Resource::TokensOf(&owner))?;
    } else {
        authorize(principal, Action::ManageGitConnections, Resource::Site)?;
    }
    users::service::get_user(context, key).await
}

/// Replaces the user's earlier link on this connection.
pub async fn link_account(
    context: &Context,
    principal: &Principal,
    id: &ConnectionId,
    user: Option<&str>,
    claim: Claim,
) -> Result<LinkedAccount> {
    let user = subject(context, principal, user).await?;
    let connection = connections::get(&mut context.store.read(), id).await?;
    let account = match claim {
        Claim::Token(given) => token_holder(context, &connection, token(&given)?).await,
        Claim::Name(_) if !may(principal, Action::ManageGitConnections, Resource::Site) => {
            return Err(Failure::forbidden(
                "only an operator links an account by its name; show that it is yours with one of \
                 its tokens, as in `outrider git link --token-file`",
            ));
        }
        Claim::Name(name) => account_named(context, &connection, &name).await,
    };
    let account = account.map_err(|failure| Failure::invalid(failure.detail))?;

    let mut db = context.store.write().await?;
    connections::hold(&mut db).await?;
    connections::get(&mut db, id).await?;
    accounts::delete(&mut db, id, &user.id).await?;
    let taken = accounts::find(&mut db, id, Some(("account_id", vec![&account.id]))).await?;
    if let Some(other) = taken.first() {
        return Err(Failure::conflict(format!(
            "{} is linked to the user {}, who or an operator must unlink it first",
            account.name, other.user_name
        )));
    }
    let link = LinkedAccount {
        connection: connection.id,
        account,
        user: user.id,
        user_name: user.name,
        created_at: Timestamp::now(),
    };
    accounts::add(&mut db, &link).await?;
    db.audit(principal, entry("git-account.link", &link)).await?;
    db.commit().await.map(|()| link)
}

pub async fn unlink_account(
    context: &Context,
    principal: &Principal,
    id: &ConnectionId,
    user: &str,
) -> Result<()> {
    connections::get(&mut context.store.read(), id).await?;
    let user = subject(context, principal, Some(user)).await?;
    let mut db = context.store.write().await?;
    let link = accounts::delete(&mut db, id, &user.id).await?;
    let link = link.ok_or_else(|| Failure::not_found("linked account"))?;
    db.audit(principal, entry("git-account.unlink", &link)).await?;
    db.commit().await
}

fn entry(what: &str, link: &LinkedAccount) -> AuditEntry {
    let details = json!({"user": link.user_name, "account": link.account.name, "account-id": link.account.id});
    AuditEntry::new(what, &link.connection, details)
}

/// An operator sees all links, and anyone else their own.
pub async fn linked_accounts(
    context: &Context,
    principal: &Principal,
    id: &ConnectionId,
) -> Result<Vec<LinkedAccount>> {
    let mut db = context.store.read();
    connections::get(&mut db, id).await?;
    let own = ("user_id", vec![principal.person()?.user.id.as_str()]);
    let sees_all = may(principal, Action::ManageGitConnections, Resource::Site);
    accounts::find(&mut db, id, (!sees_all).then_some(own)).await
}

/// The users to whom any of these accounts are linked.
pub async fn linked_users(
    db: &mut Db,
    connection: &ConnectionId,
    of: &[Account],
) -> Result<Vec<UserId>> {
    let ids = of.iter().map(|account| account.id.as_str()).collect();
    let links = accounts::find(db, connection, Some(("account_id", ids))).await?;
    Ok(links.into_iter().map(|link| link.user).collect())
}
