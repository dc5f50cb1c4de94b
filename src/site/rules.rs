//! Which values go together, and which changes a site can take.

use std::collections::BTreeSet;

use super::keys::fits;
use super::record::{REGISTRY_PASSWORD, Site};
use crate::problem::{Problem, Result};

const REGISTRY_HINT: &str =
    "run `outrider install --set registry_username=NAME`, with OUTRIDER_REGISTRY_PASSWORD set";
const STORAGE: [&str; 4] = ["database.host", "database.name", "bucket.name", "bucket.endpoint"];

/// Fails if a value would have no effect, or another one is missing.
pub fn check(site: &Site, namespace: &str) -> Result<()> {
    let values = &site.values;
    let has = |key| values.get(key).is_some();
    let (is_docker, is_single) = (values.driver() == "docker", values.is_single());
    let needs: [(&[&str], bool, &str); 8] = [
        (
            &["image", "registry_username", "proxy.image", "pool.*.network_mode"],
            is_docker,
            "the driver docker",
        ),
        (&["binary"], !is_docker, "another driver than docker"),
        (
            &["server.host_volume", "pool.*.host_volume"],
            values.driver() != "raw_exec",
            "the driver exec or docker",
        ),
        (
            &["server.node", "server.port", "server.data_dir", "server.host_volume"],
            is_single,
            "a site without a `database`",
        ),
        (&["server.replicas", "bucket.*"], has("database.host"), "`database.host`"),
        (
            &["database.*"],
            has("database.host") && has("bucket.name") && has("hostname"),
            "`database.host`, `bucket.name` and `hostname`",
        ),
        (&["proxy.*"], has("hostname"), "`hostname`"),
        (&["driver"], !is_docker || has("image"), "`image`"),
    ];
    for (patterns, _, need) in needs.iter().filter(|(_, is_met, _)| !is_met) {
        if let Some((key, _)) =
            values.iter().find(|(key, _)| patterns.iter().any(|it| fits(it, key)))
        {
            return Err(
                Problem::new(format!("`{key}` needs {need}")).hint("set that, or leave it out")
            );
        }
    }
    if has("hostname") != site.certificate.is_some() {
        return Err(Problem::new("`hostname` and a certificate need each other")
            .hint("give `hostname`, and a `tls` block with `certificate` and `key`"));
    }
    if has("registry_username") && !site.secrets.contains_key(REGISTRY_PASSWORD) {
        return Err(Problem::new("`registry_username` has no password").hint(REGISTRY_HINT));
    }
    let names_database = |name| site.secrets.contains_key(name);
    if is_single && ["TFE_DATABASE_HOST", "OUTRIDER_DATABASE_URL"].into_iter().any(names_database) {
        return Err(Problem::new("the secrets name a database, and the values name none")
            .hint("describe it in a `database` block, and its bucket in a `bucket` block"));
    }
    let mut namespaces = BTreeSet::from([namespace]);
    if let Some(pool) =
        values.pools().into_iter().find(|pool| !namespaces.insert(values.namespace_of(pool)))
    {
        return Err(Problem::new(format!("the pool {pool} shares its namespace"))
            .hint("give it one of its own, since a capability covers all of a namespace"));
    }
    Ok(())
}

/// Fails if going from `previous` to `site` would leave data behind, or agents out of sight.
pub fn check_change(previous: &Site, site: &Site, is_move: bool) -> Result<()> {
    let (old, new) = (&previous.values, &site.values);
    let refuse = |what: &str, remedy: &str| Err(Problem::new(what).hint(remedy));
    match (previous.is_installed.then(|| (old.is_single(), new.is_single())), is_move) {
        (Some((true, false)), true) if old.driver() != new.driver() => {
            return refuse("a move keeps the driver", "change the driver before or after it");
        }
        (Some((true, false)), false) => {
            return refuse(
                "the site's data is in SQLite, and this names a database",
                "take the data along with `outrider site move FILE`",
            );
        }
        (Some((false, true)), _) => {
            return refuse(
                "the site's data is in PostgreSQL, and this names no database",
                "begin with the file that `outrider site show` prints",
            );
        }
        (None | Some((false, false) | (true, true)), true) => {
            return refuse(
                "a move goes from a site on SQLite to a file with a `database`",
                "use `outrider install`",
            );
        }
        _ => {}
    }
    let password = site.secrets.get(REGISTRY_PASSWORD);
    if new.get("registry_username").is_none()
        && password.is_some()
        && password != previous.secrets.get(REGISTRY_PASSWORD)
    {
        return refuse("the registry's password has no user", REGISTRY_HINT);
    }
    let is_moved = |pool: &&str| {
        new.pools().contains(pool) && old.namespace_of(pool) != new.namespace_of(pool)
    };
    if let Some(pool) = old.pools().into_iter().find(is_moved) {
        return refuse(
            &format!("the pool {pool} cannot change its namespace, which may have agents at work"),
            "keep it, or add another pool",
        );
    }
    Ok(())
}

/// Fails if the replicas are sent to other storage. A copy passes every other check, and lacks what
/// was written after it was made.
pub fn check_storage_stays(previous: &Site, site: &Site) -> Result<()> {
    let (old, new) = (&previous.values, &site.values);
    match STORAGE.iter().find(|key| !old.is_single() && old.get(key) != new.get(key)) {
        None => Ok(()),
        Some(key) => Err(Problem::new(format!(
            "another `{key}` may lead to a copy, which would lack the newest states"
        ))
        .hint("if it is the same storage by another name, pass --same-storage; to go to other storage, back up and use `outrider install --from-backup`")),
    }
}

/// Fails if a site file would undo what a command has done since the last one.
pub fn check_overwrites(previous: &Site, site: &Site) -> Result<()> {
    let mut changed = previous.values.keys_that_differ(&site.values);
    changed.extend(
        ((&previous.certificate, &previous.ca) != (&site.certificate, &site.ca)).then_some("tls"),
    );
    let undone: Vec<_> = changed.into_iter().filter(|key| previous.edited.contains(*key)).collect();
    if undone.is_empty() {
        return Ok(());
    }
    Err(Problem::new(format!(
        "this file would undo what a later command did to {}",
        undone.join(", ")
    ))
    .hint("bring it up to date from `outrider site show`, or pass --overwrite"))
}
