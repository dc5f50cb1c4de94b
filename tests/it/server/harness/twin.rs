//! Which storage a test gets. The tests in `on_postgres` are the same code as those beside it, so
//! only a test's name tells, and that is the name of its thread.

use std::thread::{self, Scope};

/// `None` on a thread that does not bear a test's name.
pub(super) fn is_on_postgres() -> Option<bool> {
    let is_benchmark = env!("CARGO_CRATE_NAME") != "it";
    let thread = thread::current();
    let test = thread.name().filter(|name| is_benchmark || name.contains("::"))?;
    Some(test.contains("::on_postgres::"))
}

/// Starts a thread that may start a site, since it bears the test's name and then `case`.
pub fn spawn_case<'scope>(
    scope: &'scope Scope<'scope, '_>,
    case: &str,
    work: impl FnOnce() + Send + 'scope,
) {
    let name = format!("{} ({case})", thread::current().name().unwrap());
    thread::Builder::new().name(name).spawn_scoped(scope, work).unwrap();
}
