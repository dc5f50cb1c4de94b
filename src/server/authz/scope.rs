//! Says which workspaces a principal may read, so that a list can leave out the others in SQL.

use super::action::{Action, Rule};
use super::principal::{Person, Principal};
use crate::server::model::Scope;

/// The workspaces on which `authorize` allows `principal` [`Action::ReadWorkspace`].
pub fn read_scope(principal: &Principal) -> Scope {
    match (principal, Action::ReadWorkspace.rule()) {
        (Principal::Server, _) => Scope::all(),
        (Principal::Person(person), Rule::Right(needed)) => {
            let Person { user, token } = &**person;
            let of_user =
                if user.operator { Scope::all() } else { Scope::granted(&user.rights, needed) };
            match &token.limit {
                Some(limit) => of_user.within(&Scope::granted(limit, needed)),
                None => of_user,
            }
        }
        _ => Scope::none(),
    }
}
