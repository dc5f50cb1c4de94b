//! Managing users and their rights.

use serde_json::{Value, json};

use crate::server::authz::{Action, Principal, Resource, authorize};
use crate::server::base::{
    AuditEntry, Context, Failure, Listing, Page, Result, check_free, check_label, name_taken,
};
use crate::server::features::users::queries;
use crate::server::model::{Rights, User};

const MAX_RIGHTS: usize = 1000;
/// No name may begin with one of these, or the audit trail and the routes would take it for an id.
const ID_PREFIXES: [&str; 2] = ["user-", "run-"];

/// Changes to a user. A field that is unset keeps its value.
#[derive(Default)]
pub struct UserChanges {
    pub operator: Option<bool>,
    pub suspended: Option<bool>,
    pub rights: Option<Rights>,
}

impl UserChanges {
    fn apply_to(self, user: &mut User) -> Result<()> {
        self.rights.iter().try_for_each(check_rights)?;
        user.operator = self.operator.unwrap_or(user.operator);
        user.suspended = self.suspended.unwrap_or(user.suspended);
        user.rights = self.rights.unwrap_or_else(|| user.rights.clone());
        Ok(())
    }
}

pub fn check_rights(rights: &Rights) -> Result<()> {
    rights.check(MAX_RIGHTS)
}

pub(super) fn check_user_name(name: &str) -> Result<()> {
    check_label("a `username`", name)?;
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.@+".contains(c);
    let is_plain = name.chars().all(allowed) && !name.starts_with('.');
    if is_plain && !ID_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
        return Ok(());
    }
    Err(Failure::invalid(
        "a `username` has ASCII letters, digits and `-_.@+`, and does not begin with `.`, `user-` \
         or `run-`",
    ))
}

fn described(user: &User) -> Value {
    let User { name, operator, suspended, rights, .. } = user;
    json!({"name": name, "operator": operator, "suspended": suspended, "rights": rights})
}

fn must_stay_operator() -> Failure {
    Failure::invalid(
        "the user admin stays an operator, so that there is always a way in; revoke its tokens \
         instead",
    )
}

pub async fn create_user(
    context: &Context,
    principal: &Principal,
    name: String,
    changes: UserChanges,
) -> Result<User> {
    authorize(principal, Action::ManageUsers, Resource::Site)?;
    check_user_name(&name)?;
    let mut user = User::new(name);
    changes.apply_to(&mut user)?;
    let mut db = context.store.write().await?;
    db.exclusive("user names").await?;
    let alike = queries::users(&mut db, &user.name, Page::ALL).await?.items;
    check_free(&user.name, None, alike.iter().map(|other| other.name.as_str()))?;
    if !queries::add_user(&mut db, &user).await? {
        return Err(name_taken(&user.name));
    }
    db.audit(principal, AuditEntry::new("user.create", &user.id, described(&user))).await?;
    db.commit().await.map(|()| user)
}

/// `user` is an id or a name.
pub async fn update_user(
    context: &Context,
    principal: &Principal,
    user: &str,
    changes: UserChanges,
) -> Result<User> {
    authorize(principal, Action::ManageUsers, Resource::Site)?;
    let mut db = context.store.write().await?;
    let mut user = queries::lock_user(&mut db, user).await?;
    changes.apply_to(&mut user)?;
    if user.is_built_in() && (user.suspended || !user.operator) {
        return Err(must_stay_operator());
    }
    queries::save_user(&mut db, &user).await?;
    db.audit(principal, AuditEntry::new("user.update", &user.id, described(&user))).await?;
    db.commit().await.map(|()| user)
}

pub async fn delete_user(context: &Context, principal: &Principal, user: &str) -> Result<()> {
    authorize(principal, Action::ManageUsers, Resource::Site)?;
    let mut db = context.store.write().await?;
    let user = queries::lock_user(&mut db, user).await?;
    if user.is_built_in() {
        return Err(must_stay_operator());
    }
    queries::delete_user(&mut db, &user.id).await?;
    db.audit(principal, AuditEntry::new("user.delete", &user.id, json!({"name": user.name})))
        .await?;
    db.commit().await
}

/// `key` is an id or a name.
pub async fn get_user(context: &Context, key: &str) -> Result<User> {
    queries::user(&mut context.store.read(), key).await
}

pub async fn search_users(context: &Context, part: &str, page: Page) -> Result<Listing<User>> {
    queries::users(&mut context.store.read(), part, page).await
}
