//! Managing users and their rights.

use serde_json::{Value, json};

use crate::server::authz::Caller;
use crate::server::base::{
    Act, Control, Failure, Page, Result, check_free, check_label, check_name, name_taken,
};
use crate::server::model::{Rights, User};

const MAX_RIGHTS: usize = 1000;
/// The audit trail and the routes would take such a name for an id.
const ID_PREFIXES: [&str; 2] = ["user-", "run-"];

/// What is unset stays as it is.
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
    if rights.0.len() > MAX_RIGHTS {
        let detail =
            format!("`rights` has at most {MAX_RIGHTS} entries; cover many names with `*`");
        return Err(Failure::invalid(detail));
    }
    rights.0.keys().filter(|pattern| *pattern != "*").try_for_each(|pattern| {
        let name = pattern.strip_suffix('*').unwrap_or(pattern);
        check_name("a key of `rights` is a workspace's name that may end in `*`, and", name)
    })
}

fn check_user_name(name: &str) -> Result<()> {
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

fn last_way_in() -> Failure {
    Failure::invalid(
        "the user admin stays an operator, so that there is always a way in; revoke its tokens \
         instead",
    )
}

impl Control {
    pub async fn create_user(
        &self,
        caller: &Caller,
        name: String,
        changes: UserChanges,
    ) -> Result<User> {
        caller.require_operator()?;
        check_user_name(&name)?;
        let mut user = User::new(name);
        changes.apply_to(&mut user)?;
        let mut db = self.store.write().await?;
        db.exclusive("user names").await?;
        let alike = db.users(&user.name, Page::ALL).await?.items;
        check_free(&user.name, None, alike.iter().map(|other| other.name.as_str()))?;
        if !db.add_user(&user).await? {
            return Err(name_taken(&user.name));
        }
        db.audit(caller, Act::new("user.create", &user.id, described(&user))).await?;
        db.commit().await.map(|()| user)
    }

    /// `user` is an id or a name.
    pub async fn update_user(
        &self,
        caller: &Caller,
        user: &str,
        changes: UserChanges,
    ) -> Result<User> {
        caller.require_operator()?;
        let mut db = self.store.write().await?;
        let mut user = db.lock_user(user).await?;
        changes.apply_to(&mut user)?;
        if user.is_built_in() && (user.suspended || !user.operator) {
            return Err(last_way_in());
        }
        db.save_user(&user).await?;
        db.audit(caller, Act::new("user.update", &user.id, described(&user))).await?;
        db.commit().await.map(|()| user)
    }

    pub async fn delete_user(&self, caller: &Caller, user: &str) -> Result<()> {
        caller.require_operator()?;
        let mut db = self.store.write().await?;
        let user = db.lock_user(user).await?;
        if user.is_built_in() {
            return Err(last_way_in());
        }
        db.delete_user(&user.id).await?;
        db.audit(caller, Act::new("user.delete", &user.id, json!({"name": user.name}))).await?;
        db.commit().await
    }
}
