//! `outrider install`, and the commands of the second day.

mod day_two;
mod mistakes;
mod single;

use serde_json::Value;

use super::harness::*;
use crate::support::{External, Launch, POSTGRES_PASSWORD, S3_KEY_ID, S3_SECRET_KEY};

/// The secrets that an operator exports before installing on an `External`.
const SECRETS: [(&str, &str); 3] = [
    ("TFE_DATABASE_PASSWORD", POSTGRES_PASSWORD),
    ("TFE_OBJECT_STORAGE_S3_ACCESS_KEY_ID", S3_KEY_ID),
    ("TFE_OBJECT_STORAGE_S3_SECRET_ACCESS_KEY", S3_SECRET_KEY),
];

/// The lines of a site file for this name, with the certificate in `tls/`.
fn with_tls(hostname: &str) -> String {
    format!(
        "hostname = {hostname:?}\ntls {{\n certificate = \"tls/server.pem\"\n key = \"tls/server.key\"\n ca = \"tls/ca.pem\"\n}}\n"
    )
}

fn with_storage(External { database, bucket }: &External) -> String {
    let (host, name, endpoint) = (database.address(), &database.name, bucket.endpoint());
    format!(
        "database {{\n host = {host:?}\n name = {name:?}\n user = {name:?}\n parameters = \"sslmode=disable\"\n}}\n\
         bucket {{\n name = {:?}\n endpoint = {endpoint:?}\n}}\n",
        bucket.name
    )
}

fn secret(cluster: &Cluster, name: &str) -> String {
    text(&cluster.get("var/nomad/jobs/outrider-server?namespace=outrider")["Items"][name])
}

/// The ids of the site's live allocations, which change whenever a task is replaced.
fn tasks(cluster: &Cluster) -> Vec<String> {
    let live = cluster.allocations("outrider").into_iter().filter(is_live);
    live.map(|allocation: Value| text(&allocation["ID"])).collect()
}

fn shown(cluster: &Cluster) -> String {
    cluster.outrider("site show").finish().succeeds().stdout
}
