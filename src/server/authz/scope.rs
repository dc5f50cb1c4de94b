//! Says which workspaces a principal may read, so that a list can leave out the others in SQL.

use super::action::{Action, Rule};
use super::principal::Principal;
use crate::server::model::Scope;

/// The workspaces on which `authorize` allows `principal` [`Action::ReadWorkspace`].
pub fn read_scope(principal: &Principal) -> Scope {
    match (principal, Action::ReadWorkspace.rule()) {
        (Principal::Server, _) => Scope::all(),
        (Principal::Person(person), Rule::Right(needed)) => {
            let of_user = if person.is_operator() {
                Scope::all()
            } else {
                Scope::granted(person.patterns(), needed)
            };
            let limit = person.token.limit.as_ref();
            let bound = limit.map_or_else(Scope::all, |limit| Scope::granted([limit], needed));
            let named = if limit.is_some() { of_user.within(&bound) } else { of_user };
            // Every grant allows reading.
            let holders = person.holdings.grants.iter().map(|grant| grant.holder.id().to_owned());
            named.with_grants_of(holders.collect(), bound)
        }
        _ => Scope::none(),
    }
}
